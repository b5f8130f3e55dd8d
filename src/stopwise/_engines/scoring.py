"""Scoring held-out predictions by a loss."""

from typing import NamedTuple

from stopwise._engines.path import ScoredRows
from stopwise._types import Array
from stopwise.losses import Loss


class Scores(NamedTuple):
    """How good some predictions are. Each field has a value for each held-out curve."""

    loss: Array  # the weighted mean over the rows
    change: Array  # in that mean, since the first predictions that were scored
    typical: Array  # the size of loss beside which a change counts as large or small


class HeldOutScorer:
    """Scores one set of predictions after another, for the same rows."""

    def __init__(self, loss: Loss, rows: ScoredRows) -> None:
        self._loss, self._rows = loss, rows
        self._first: Array | None = None

    def __call__(self, predictions: Array) -> Scores:
        """Score (outputs, rows) predictions."""
        by_row, weights = self._loss._score(self._rows.targets, predictions), self._rows.weights
        if self._first is None:
            self._first = by_row
        # Subtract row by row, or the huge loss of one outlier would round the change away.
        change = (by_row - self._first) @ weights
        return Scores(by_row @ weights, change, self._loss._typical(by_row, weights))
