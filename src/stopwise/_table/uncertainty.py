"""A stack's prediction intervals, and the thresholds for its sets of classes."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from stopwise._diagnostics import Diagnostic
from stopwise._engines.path import ScoredRows
from stopwise._estimators.base import solution_of
from stopwise._solve.calibration import Forecasts, calibrate, drift_diagnostics
from stopwise._solve.intervals import Intervals
from stopwise._solve.residuals import Residuals
from stopwise._table.combiners import Mean
from stopwise._table.features import Features
from stopwise._table.members.additive import Additive
from stopwise._table.members.estimator import Spread
from stopwise._table.members.ramps import Ramps
from stopwise._table.plan import Plan
from stopwise._table.responses import Response
from stopwise._table.stack import Stack
from stopwise._table.training import Training
from stopwise._types import Array, Indices

_MOST_ROWS = 20_000  # that the intervals are made from


class Calibrated(NamedTuple):
    """Intervals, and the model that corrects their spread for each row, if there is one."""

    intervals: Intervals | None  # None if no rows were held out
    spread: Stack | Spread | None = None
    diagnostics: tuple[Diagnostic, ...] = ()

    @classmethod
    def of_estimator(cls, estimator: Any) -> "Calibrated":
        """Take the intervals that a single estimator has made for itself."""
        solution = solution_of(estimator)
        if not (solution.calibrated or solution.curve.residuals):
            return cls(None)
        return cls(solution.intervals, Spread(solution.spread) if solution.spread else None)


def class_residuals(training: Training, held_out: Array) -> Residuals | None:
    """Return minus the held-out log probability of each row's class, if any was held out."""
    if not (rows := np.flatnonzero(~np.isnan(held_out[:, 0]))).size:
        return None
    classes = training.labels[rows]
    sizes = -log_softmax(held_out[rows], axis=1)[np.arange(len(rows)), classes][None]
    return Residuals.of(ScoredRows(rows, training.weights[rows], sizes), sizes, classes=classes)


def fit_intervals(plan: Plan, response: Response, stack: Stack, held_out: Array) -> Calibrated:
    """Make intervals from the stack's held-out outputs, or in time, from its forecasts."""
    training, is_scored = response.training.as_observed(), ~np.isnan(held_out[:, 0])
    power, has_exposure = plan.loss._power, training.given.exposure is not None
    is_logged = bool(response.transform) or power == 2
    fit = partial(calibrate, kind=plan.intervals, power=power, is_logged=is_logged)
    if training.given.times is not None and (parts := _backtest(response, stack)):
        forecasts = Forecasts.joined(parts)
        is_late = (training.folds or ())[-1].is_test[forecasts.rows]
        return Calibrated(*fit(forecasts), (*drift_diagnostics(forecasts, is_late, fit),))
    if not is_scored.any():
        return Calibrated(None)
    if plan.is_single and not has_exposure:
        return Calibrated.of_estimator(stack.estimator)
    count = _MOST_ROWS if plan.intervals == "adaptive" else len(training)
    rows = training.random_rows(count, is_scored)

    def correct(values: Array) -> tuple[Stack, Array]:
        return _fit_spread(replace(training.take(rows), targets=values.T), response.features, stack)

    # The features lack the exposure, on which the spread of a count mostly depends.
    can_correct = plan.names and not has_exposure
    forecasts = _forecasts(response, rows, held_out[rows])
    return Calibrated(*fit(forecasts, correct=correct if can_correct else None))


def _fit_spread(training: Training, features: Features, stack: Stack) -> tuple[Stack, Array]:
    """Stack an additive model with the last of the members that can fit a spread."""
    ramps = Ramps.in_bins(training.X, features.warped, min(len(training) // 10, 200))
    fits = {"curves": Additive.on_ramps(ramps, training)}
    for name, member in reversed(list(stack.members.items())):
        if fitted := member.fit_spread(training):
            fits[name] = fitted
            break
    outputs = np.nan_to_num([fit.held_out for fit in fits.values()])
    combiner = Mean.fit(outputs, training.targets, training.weights, np.zeros(0, dtype=bool))
    return Stack({name: fit.member for name, fit in fits.items()}, combiner, 1), combiner(outputs).T


def _backtest(response: Response, stack: Stack) -> list[Forecasts]:
    """Predict all later rows from each part's earlier ones."""
    kept, parts = response.training.random_rows(_MOST_ROWS), []
    training = response.training.take(kept)
    if response.features.are_unchanged:  # then no member has learned anything for the parts
        training = replace(training, parts=training.folds or ())
    for number, part in enumerate(training.parts):
        later = np.flatnonzero(~part.train)
        if later.size and (refit := stack.refitted(training, response.features, number)):
            parts.append(_forecasts(response, kept[later], refit(training.X[later])))
    return parts


def _forecasts(response: Response, rows: Indices, outputs: Array) -> Forecasts:
    """Return the stack's outputs for some rows, as the numbers or counts that the user gave."""
    given = response.training.given
    rates = Forecasts(rows, given.y[None, rows], response.in_units(outputs).T, given.weights[rows])
    return rates.in_counts(given.exposure)
