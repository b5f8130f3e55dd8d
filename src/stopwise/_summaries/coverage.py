"""How many rows are within their 90% intervals."""

from typing import NamedTuple

import numpy as np

from stopwise._data.weights import effective_rows
from stopwise._diagnostics import Diagnostic
from stopwise._solve.calibration import is_low
from stopwise._solve.intervals import Intervals
from stopwise._solve.residuals import Residuals
from stopwise._table.outcomes import Outcomes
from stopwise._types import Array, Mask

_FEWEST_ROWS = 50  # for coverage by fifth


class Coverage(NamedTuple):
    """Which rows are within their 90% intervals."""

    predictions: Array
    is_inside: Mask
    weights: Array

    @classmethod
    def of(cls, outcomes: Outcomes, bounds: Array) -> "Coverage":
        lower, upper = bounds.reshape(2, -1)
        return cls(
            outcomes.outputs, (lower <= outcomes.y) & (outcomes.y <= upper), outcomes.weights
        )

    @classmethod
    def in_training(cls, intervals: Intervals, outcomes: Outcomes) -> "Coverage":
        """Check the held-out rows. An adaptive interval has a spread that its row did not teach."""
        if isinstance(intervals.calibration, Residuals):
            return cls.of(outcomes, intervals.bounds(outcomes.outputs[None], 0.9))
        (own,) = intervals.calibration
        predictions = np.exp(own.predictions) if intervals.is_logged else own.predictions
        weights = np.ones_like(predictions) if own.weights is None else own.weights
        return cls(predictions, own.are_covered(0.9), weights)

    @property
    def share(self) -> float:
        return float(np.average(self.is_inside, weights=self.weights))

    def by_fifth(self) -> list[tuple[float, ...]]:
        """Return each fifth's least and greatest prediction, and its coverage."""
        if len(order := np.argsort(self.predictions, kind="stable")) < _FEWEST_ROWS:
            return []
        return [
            (
                *self.predictions[rows[[0, -1]]],
                np.average(self.is_inside[rows], weights=self.weights[rows]),
            )
            for rows in np.array_split(order, 5)
        ]

    def diagnostics(self) -> list[Diagnostic]:
        """Warn if these are new rows, and clearly too few are covered."""
        if not is_low(self.share, effective_rows(self.weights)):
            return []
        fact = (
            f"The intervals for 90% hold only {self.share:.0%} of these rows, which differ from "
            "the held-out ones more than those did from each other."
        )
        advice = "Refit with recent rows. If rows are in time or in groups, pass times= or groups=."
        return [Diagnostic("low_coverage", fact, advice)]
