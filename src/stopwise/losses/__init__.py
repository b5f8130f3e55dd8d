"""Smooth convex losses, with their values, gradients, and Lipschitz and smoothness constants.

Pass one to an estimator as ``loss=``. Regressors take `Huber` and `Quantile`; classifiers take
`Logistic` and `SmoothHinge`, or their names ``"logistic"`` and ``"smooth_hinge"``. Both take
`Squared`, or ``"squared"``, the only loss that runs on the spectral and Krylov engines.
"""

from stopwise.losses._base import Loss
from stopwise.losses._classification import Logistic, Multinomial, SmoothHinge
from stopwise.losses._regression import Huber, Quantile, Squared

__all__ = ["Huber", "Logistic", "Loss", "Multinomial", "Quantile", "SmoothHinge", "Squared"]
