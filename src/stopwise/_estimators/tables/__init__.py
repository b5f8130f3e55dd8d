"""The estimators that take a raw table."""

from stopwise._estimators.tables.classifier import TableClassifier
from stopwise._estimators.tables.regressor import TableRegressor

__all__ = ["TableClassifier", "TableRegressor"]
