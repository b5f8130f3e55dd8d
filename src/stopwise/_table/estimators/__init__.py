"""The estimators that take a raw table."""

from stopwise._table.estimators.classifier import TableClassifier
from stopwise._table.estimators.regressor import TableRegressor

__all__ = ["TableClassifier", "TableRegressor"]
