"""The intervals that only the command can make, in time or in counts, and how well any cover."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from stopwise._app.diagnostics import caught_diagnostics
from stopwise._app.scores import Outcomes
from stopwise._app.training import Training
from stopwise._diagnostics import Diagnostic
from stopwise._solve.calibration import Forecasts, calibrate, drift_diagnostics, is_low
from stopwise._solve.intervals import Intervals
from stopwise._solve.residuals import Residuals
from stopwise._tables.times import forward_folds
from stopwise._types import Array, Indices, Mask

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
        if not is_low(self.share, self.weights.sum() ** 2 / (self.weights @ self.weights)):
            return []
        fact = (
            f"The intervals for 90% hold only {self.share:.0%} of these rows, which differ from "
            "the held-out ones more than those did from each other."
        )
        advice = "Refit with recent rows. If rows are in time or in groups, give --time or --group."
        return [Diagnostic("low_coverage", fact, advice)]


def in_counts(outcomes: Outcomes, rows: Indices, kind: str) -> Intervals:
    """Calibrate on the held-out counts, since a rate is noisier where its exposure is small."""
    return calibrate(_forecasts(outcomes, rows), kind, has_log_link=True)


def in_time(
    training: Training, estimator: Any, kind: str
) -> tuple[Intervals | None, list[Diagnostic]]:
    """Calibrate on forecasts of all later rows, by a new fit at the start of each period."""
    times, folds, parts = training.times(), training.forward_folds(), []
    assert times is not None
    assert folds
    for earlier, _ in folds:
        later = np.setdiff1d(np.arange(len(times)), earlier, assume_unique=True)
        cv = forward_folds(times[earlier]) if np.ptp(times[earlier]) else None
        # The first periods may be too little to fit: one row, say, or counts that are all 0.
        with caught_diagnostics(), suppress(ValueError):
            refit = clone(estimator).set_params(cv=cv)
            refit.fit(training.X[earlier], training.y[earlier], training.weights[earlier])
            outputs = refit.predict(training.X[later])
            parts.append(
                _forecasts(training.outcomes(later, outputs, training.weights[later]), later)
            )
    if not parts:
        return None, []
    forecasts = Forecasts.joined(parts)
    calibrated = partial(calibrate, kind=kind, has_log_link=estimator.loss_._has_log_link)
    is_late = np.isin(forecasts.rows, folds[-1][1])
    return calibrated(forecasts), drift_diagnostics(forecasts, is_late, calibrated)


def _forecasts(outcomes: Outcomes, rows: Indices) -> Forecasts:
    return Forecasts(rows, outcomes.y[None], outcomes.outputs[None], outcomes.weights)
