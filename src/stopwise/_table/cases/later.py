"""Judging rows that come after the training period by forecasts, if the errors drift."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stopwise._columns.column import Column
from stopwise._columns.encoders.base import Encoder
from stopwise._columns.encoders.date import day_in
from stopwise._columns.inputs import Traced
from stopwise._graph import Blocks
from stopwise._records import record
from stopwise._solve.calibration import FEWEST_ROWS
from stopwise._solve.intervals import Intervals
from stopwise._solve.residuals import Residuals
from stopwise._table.cases.base import Calibration, Case, Marks, Met, widened
from stopwise._table.judge import Judge
from stopwise._types import Array, Indices, Mask, Matrix

CLEARLY_WORSE = 1.1  # times the loss
_ROUNDING = 1e-9  # days
_STRAYS = 0.02  # the largest share of the rows, at either end


@record
@dataclass(frozen=True)
class Later(Case):
    """Adds to a later row's interval the variance that forecasts had beyond shuffled rows'."""

    column: int  # among the encoders
    encoder: Encoder
    last: float  # the last day of training
    reach: float  # the days ahead that the forecasts stand for
    forward: Calibration
    shuffled: Calibration  # of the same rows

    @classmethod
    def fit(
        cls,
        judge: Judge,
        position: int,
        encoder: Encoder,
        days: Array,
        origins: Sequence[tuple[Indices, Array]],
        shuffled: Array,
    ) -> "Later | None":
        """Take each origin's rows and forecasts. Return None unless those are clearly worse."""
        if not origins:
            return None
        rows, forecasts = map(np.concatenate, zip(*origins, strict=True))
        is_worse = judge.loss(rows, forecasts) > CLEARLY_WORSE * judge.loss(rows, shuffled[rows])
        if len(once := np.unique(rows)) < FEWEST_ROWS or not is_worse:
            return None
        forward: Calibration
        if judge.plan.has_classes:
            forward = judge.residuals(rows, forecasts)
        else:
            forward, _ = judge.intervals(judge.pooled(origins))
        first, last = _period(days[~np.isnan(days)])
        return cls(
            position,
            encoder,
            last,
            (last - first) / 2,
            forward,
            judge.calibrated(once, shuffled[once]),
        )

    def meet(self, column_at: Callable[[int], Column], X: Matrix) -> Met:
        column = column_at(self.column)
        is_later, ahead = self._ahead(self.encoder.values(column), self.encoder.lacks(column))
        return Met(np.flatnonzero(is_later), ahead[is_later])

    def meet_plain(self, cells_at: Callable[[int], Sequence[Any]]) -> Met | None:
        days = np.array(list(map(day_in, cells_at(self.column))))
        is_later, ahead = self._ahead(days, np.zeros(len(days), dtype=bool))
        return None if np.isnan(days).any() else Met(np.flatnonzero(is_later), ahead[is_later])

    def traced(self, columns: Sequence[Traced], X: Blocks) -> tuple[Any, Any]:
        return self._ahead(columns[self.column].values, columns[self.column].lacks)

    def _ahead(self, days: Array, lacks: Mask) -> tuple[Mask, Array]:
        # A row with no date may well be later, unless training had such rows too.
        return (days > self.last + _ROUNDING) | lacks, np.nan_to_num(days - self.last)

    def bounds(
        self, marks: Marks, X: Matrix, predictions: Array, bounds: Array, coverage: float
    ) -> Array:
        assert isinstance(self.forward, Intervals)
        assert isinstance(self.shuffled, Intervals)
        forward, shuffled = (
            (own.bounds(predictions[None], coverage)[:, 0] - predictions) ** 2
            for own in (self.forward, self.shuffled)
        )
        # Further ahead, the variance is taken to grow as that of a random walk does.
        drift = np.maximum(forward - shuffled, 0) * np.maximum(marks / (self.reach or np.inf), 1)
        return widened(bounds, predictions, drift)

    def sets(self, marks: Marks, outputs: Array, sets: Mask, coverage: float) -> Mask:
        assert isinstance(self.forward, Residuals)
        return sets | self.forward.sets(outputs, coverage)


def _period(days: Array) -> tuple[float, float]:
    """Return the first and last days, but for a few strays such as mistyped ones."""
    low, high = np.quantile(days, [_STRAYS, 1 - _STRAYS], method="nearest")
    usual = days[np.abs(days - days.clip(low, high)) <= (high - low) / 4]
    return float(usual.min()), float(usual.max())
