"""Convex losses, with their values, gradients, and Lipschitz and smoothness constants.

Pass one to an estimator as ``loss=``. Regressors take `Huber` and `Quantile`, and with a log link,
`Poisson`, `Gamma` and `Tweedie`. Classifiers take `Logistic` and `SmoothHinge`. Both take
`Squared`, the only loss that runs on the spectral and Krylov engines. Those with no parameters
also have names: ``"squared"``, ``"poisson"``, ``"gamma"``, ``"logistic"`` and ``"smooth_hinge"``.
"""

from stopwise.losses._base import Loss
from stopwise.losses._classification import Logistic, Multinomial, SmoothHinge
from stopwise.losses._deviances import Gamma, Poisson, Tweedie
from stopwise.losses._regression import Huber, Quantile, Squared

__all__ = [
    "Gamma",
    "Huber",
    "Logistic",
    "Loss",
    "Multinomial",
    "Poisson",
    "Quantile",
    "SmoothHinge",
    "Squared",
    "Tweedie",
]
