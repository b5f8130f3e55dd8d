"""Smooth convex losses, which know their value, their gradient and their constants.

Pass one to an estimator as ``loss=``. Regressors take `Huber` and `Quantile`; classifiers take
`Logistic` and `SmoothHinge`, or their names ``"logistic"`` and ``"smooth_hinge"``. Both take
`Squared`, or ``"squared"``, which alone runs on the exact engines.
"""

from stopwise.losses._base import Loss
from stopwise.losses._classification import Logistic, Multinomial, SmoothHinge
from stopwise.losses._regression import Huber, Quantile, Squared

__all__ = ["Huber", "Logistic", "Loss", "Multinomial", "Quantile", "SmoothHinge", "Squared"]
