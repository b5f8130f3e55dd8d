"""Regression tuned by early stopping, for the price of one fit."""

from stopwise import plots, schedules, stopping, theory
from stopwise._estimators.kernel import KernelStopRegressor
from stopwise._estimators.linear import StopRegressor

__version__ = "0.1.0"
__all__ = ["KernelStopRegressor", "StopRegressor", "plots", "schedules", "stopping", "theory"]
