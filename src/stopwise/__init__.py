"""Regression and classification tuned by early stopping, for the price of one fit."""

from stopwise import losses, plots, schedules, stopping, theory
from stopwise._estimators.classifiers import KernelStopClassifier, StopClassifier
from stopwise._estimators.regressors import KernelStopRegressor, StopRegressor

__version__ = "0.1.0"
__all__ = [
    "KernelStopClassifier",
    "KernelStopRegressor",
    "StopClassifier",
    "StopRegressor",
    "losses",
    "plots",
    "schedules",
    "stopping",
    "theory",
]
