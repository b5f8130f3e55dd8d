"""Making prediction intervals from held-out predictions.

The spread of a residual is learned by least squares on the square root of its size, which is close
to Gaussian. That is a curve in the prediction, and a model of X then corrects it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stopwise._data.data import check_data
from stopwise._data.weights import effective_rows
from stopwise._diagnostics import Diagnostic
from stopwise._engines.path import ScoredRows
from stopwise._features.base import Columns
from stopwise._solve.intervals import LEAST_ROOT, Adaptive, Intervals, rounded_back, spreads_of
from stopwise._solve.residuals import Residuals
from stopwise._solve.settings import Settings
from stopwise._solve.solve import solve
from stopwise._types import Array, Indices, Mask

_KNOTS = 13
# Predictions are blurred by the mean absolute residual, times this over the number of rows.
_BLUR, _MOST_BLUR = 60.0, 0.6
FEWEST_ROWS = 20  # with fewer, no spread is learned
# The least or greatest value is a limit of the target if this share of the rows, and five, have it.
_AT_LIMIT, _FEWEST_AT_LIMIT = 0.02, 5
_COARSE = 1.0  # Under this mean absolute error, the quantiles of whole numbers are whole too.
#: Intervals for 90% that cover less than this have been defeated by drift.
LOW_COVERAGE = 0.85


class Forecasts(NamedTuple):
    """Predictions for rows that a model had not seen. A row may appear more than once."""

    rows: Indices
    targets: Array  # (targets, forecasts)
    predictions: Array
    weights: Array  # positive
    #: Forecasts in time have these two: each row's period, and the mean error from its origin.
    periods: Indices | None = None
    biases: Array | None = None  # as the targets are, on the scale of the residuals

    @classmethod
    def of(cls, targets: Array, predictions: Array, weights: Array) -> "Forecasts":
        """Keep the rows that have a weight and a prediction."""
        known = (weights > 0) & ~np.isnan(predictions[0])
        return cls(np.arange(len(weights)), targets, predictions, weights).take(known)

    @classmethod
    def joined(cls, parts: Sequence["Forecasts"]) -> "Forecasts":
        fields = zip(*parts, strict=True)
        return cls._make(None if own[0] is None else np.concatenate(own, axis=-1) for own in fields)

    @property
    def n_rows(self) -> float:
        return effective_rows(self.weights, self.rows)

    def in_counts(self, exposure: Array | None) -> "Forecasts":
        """Turn rates that are weighted by their exposures into counts, if rows have exposures."""
        if exposure is None:
            return self
        counts = (sizes := exposure[self.rows]) * self.targets
        counts = rounded_back(counts, np.abs(counts))
        return Forecasts(self.rows, counts, sizes * self.predictions, self.weights / sizes)

    def take(self, chosen: Indices | Mask) -> "Forecasts":
        return Forecasts._make(None if own is None else own[..., chosen] for own in self)


def calibrate(
    forecasts: Forecasts,
    kind: str,
    *,
    power: float = 0.0,
    is_logged: bool = False,
    correct: Callable[[Array], tuple[Any, Array]] | None = None,
) -> tuple[Intervals, Any]:
    """Return intervals of this kind, and the model of X that corrects their spread, or None.

    `power` is that of the loss's Tweedie deviance, if it has one. `correct` is given the share by
    which each root exceeds its curve, as (targets, forecasts). It fits a model of X to that, and
    returns it with its held-out predictions.
    """
    if forecasts.biases is not None:  # The next drift may go either way.
        kept = forecasts._replace(biases=0 * forecasts.biases)
        forecasts = Forecasts.joined([kept, forecasts._replace(biases=2 * forecasts.biases)])
    rows, targets, predictions, weights, periods, removed = forecasts
    centres = np.log(predictions) if is_logged else predictions
    errors, weights = (np.log(targets) if is_logged else targets) - centres, weights / weights.sum()
    errors -= 0 if removed is None else removed
    if kind == "constant":
        sizes = np.vstack([-errors, errors]) if is_logged else np.abs(errors)
        residuals = Residuals.of(ScoredRows(rows, weights, targets), sizes)
        return Intervals(residuals, 0.0 if power else -np.inf, is_logged=is_logged), None
    units = (np.abs(errors) @ weights)[:, None]
    # Leaving a row out moves its prediction away from its target. Where predictions are otherwise
    # equal, as within a category, their order would be that of the residuals. Noise hides that.
    blur = min(_BLUR / effective_rows(weights, rows), _MOST_BLUR) * units
    centres = centres + blur * np.random.default_rng(0).standard_normal(len(weights))
    roots = np.sqrt(np.abs(errors) / np.where(units > 0, units, 1))
    curves = [_curve(*own, weights, periods) for own in zip(centres, roots, strict=True)]
    expected = np.maximum([curve.held_out for curve in curves], LEAST_ROOT)
    model, corrections = None, np.zeros_like(roots)
    if correct and len(weights) >= FEWEST_ROWS:
        model, corrections = correct(roots / expected - 1)
    each, scores = [], errors / spreads_of(expected, np.nan_to_num(corrections))
    for target, (knots, values, _) in enumerate(curves):
        order = np.argsort(centres[target], kind="stable")
        uneven = weights[order] if np.ptp(weights) else None
        is_zero = targets[target, order] == 0 if power else None
        held_out = centres[target, order], scores[target, order], uneven, is_zero
        growth = 0.0 if is_logged else power / 2
        each.append(Adaptive(knots, np.maximum(values, LEAST_ROOT), *held_out, growth))
    lowest = _limit(targets, np.where(targets.min(axis=1, keepdims=True) >= 0, 0, -np.inf))
    is_coarse = (
        not np.any(targets % 1) and np.max(np.abs(targets - predictions) @ weights) < _COARSE
    )
    return Intervals(each, lowest, -_limit(-targets, -np.inf), is_logged, bool(is_coarse)), model


def drift_diagnostics(
    forecasts: Forecasts, is_late: Mask, fit: Callable[[Forecasts], tuple[Intervals, Any]]
) -> list[Diagnostic]:
    """Calibrate on the earlier forecasts, and warn if that covers too few of the late ones."""
    early, late = forecasts.take(~is_late), forecasts.take(is_late)
    if min(early.n_rows, late.n_rows) < FEWEST_ROWS:
        return []
    lower, upper = fit(early)[0].bounds(late.predictions, 0.9)
    share = np.average(((lower <= late.targets) & (late.targets <= upper))[0], weights=late.weights)
    if not is_low(share, late.n_rows):
        return []
    fact = (
        "The errors drift over time: 90% intervals that were made from the earlier periods hold "
        f"{share:.0%} of the last one. The model's intervals include that period, but may fall "
        "short again."
    )
    return [Diagnostic("drift", fact, "Refit often, and check the intervals on new rows.")]


def is_low(coverage: float, n_rows: float) -> bool:
    """Say whether intervals for 90% cover clearly too few of so many rows."""
    return bool(coverage < min(LOW_COVERAGE, 0.9 - 3 * np.sqrt(0.09 / n_rows)))


class _Curve(NamedTuple):
    knots: Array
    values: Array
    held_out: Array


def _curve(predictions: Array, roots: Array, weights: Array, periods: Indices | None) -> _Curve:
    """Fit a piecewise linear function of the prediction, which early stopping keeps smooth."""
    knots = np.unique(np.quantile(predictions, np.linspace(0, 1, _KNOTS)))
    if len(knots) < 2 or len(roots) < FEWEST_ROWS:
        return _Curve(knots[:1], np.ones(1), np.ones_like(roots))

    def ramps(values: Array) -> Array:
        return np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1)

    # Under a trend, a prediction tells the period. A curve must then hold in other periods too.
    groups = periods if periods is not None and np.ptp(periods) else None
    data = check_data(ramps(predictions), roots, weights, groups=groups)
    solution = solve(data, Columns(), Settings())
    held_out = solution.curve.held_out_predictions
    assert held_out is not None
    return _Curve(knots, solution.fit.model.predict(ramps(knots))[0], held_out[0])


def _limit(targets: Array, otherwise: Array | float) -> Array:
    least = targets.min(axis=1, keepdims=True)
    count = np.sum(targets == least, axis=1, keepdims=True)
    return np.where(count >= max(_AT_LIMIT * targets.shape[1], _FEWEST_AT_LIMIT), least, otherwise)
