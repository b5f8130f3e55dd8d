"""A stack's prediction intervals, and the thresholds for its sets of classes."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._engines.path import ScoredRows
from stopwise._features.base import Columns
from stopwise._solve.calibration import Forecasts, calibrate, drift_diagnostics
from stopwise._solve.intervals import Intervals
from stopwise._solve.residuals import Residuals
from stopwise._table.combiners import Mean
from stopwise._table.features import Features
from stopwise._table.members.additive import Additive
from stopwise._table.members.kernels import KernelAverage, fit_leaves
from stopwise._table.members.ramps import Ramps
from stopwise._table.progress import Progress
from stopwise._table.refits import refitted
from stopwise._table.responses import Response, Target
from stopwise._table.stack import Member, Stack
from stopwise._table.training import Training
from stopwise._types import Array, Indices, Mask

_MOST_ROWS = 20_000  # that the intervals are made from


class Calibrated(NamedTuple):
    """Intervals, and the stack that corrects their spread for each row, if there is one."""

    intervals: Intervals
    spread: Stack | None
    diagnostics: list[Diagnostic]


def class_residuals(training: Training, held_out: Array) -> Residuals:
    """Return minus the held-out log probability of each row's class."""
    rows = np.flatnonzero(~np.isnan(held_out[:, 0]))
    targets = training.targets[rows]
    classes = targets.argmax(axis=1) if targets.shape[1] > 1 else targets[:, 0].astype(np.intp)
    sizes = -held_out[rows, classes][None]
    return Residuals.of(ScoredRows(rows, training.weights[rows], sizes), sizes, classes=classes)


def fit_intervals(target: Target, response: Response, stack: Stack, held_out: Array) -> Calibrated:
    """Make intervals from the stack's held-out outputs, or in time, from its forecasts."""
    is_logged = bool(response.transform) or target.power == 2
    fit = partial(calibrate, kind=target.intervals, power=target.power, is_logged=is_logged)
    if target.is_in_time:
        forecasts, is_late = _backtest(response, stack)
        forecasts = forecasts.in_counts(target.exposure)
        return Calibrated(*fit(forecasts), drift_diagnostics(forecasts, is_late, fit))
    training, is_scored = response.training.as_observed(), ~np.isnan(held_out[:, 0])
    count = _MOST_ROWS if target.intervals == "adaptive" else len(training)
    rows = training.random_rows(count, is_scored)

    def correct(values: Array) -> tuple[Stack, Array]:
        return _fit_spread(replace(training.take(rows), targets=values.T), response.features, stack)

    forecasts = _forecasts(response, rows, held_out[rows]).in_counts(target.exposure)
    # The features lack the exposure, on which the spread of a count mostly depends.
    return Calibrated(*fit(forecasts, correct=correct if target.exposure is None else None), [])


def _fit_spread(training: Training, features: Features, stack: Stack) -> tuple[Stack, Array]:
    """Stack an additive model, and a kernel in the coordinates that one of the members learned."""
    ramps = Ramps.in_bins(training.X, features.warped, min(len(training) // 10, 200))
    model, predictions, _ = training.with_features(ramps(training.X)).solve(Columns())
    members: dict[str, Member] = {"additive": Additive(ramps, model.coef.T, model.intercept)}
    held_out = [predictions]
    kernels = {name: m for name, m in stack.members.items() if isinstance(m, KernelAverage)}
    for name in list(kernels)[-1:]:
        fits, own = fit_leaves(name, [kernels[name].fits[0].embedding], training, Progress())
        members[name], held_out = KernelAverage(fits, np.ones(1)), held_out + own
    outputs = np.nan_to_num(held_out)
    combiner = Mean.fit(outputs, training.targets, training.weights, np.zeros(0, dtype=bool))
    return Stack(members, combiner, 1), combiner(outputs).T


def _backtest(response: Response, stack: Stack) -> tuple[Forecasts, Mask]:
    """Predict all later rows from each part's earlier ones. Also mark those of the last period."""
    kept, parts, late = response.training.random_rows(_MOST_ROWS), [], []
    training = response.training.take(kept)
    for number, part in enumerate(training.parts):
        if part.train.any() and (is_later := ~part.train).any():
            outputs = refitted(stack, number, training, response.features)(training.X[is_later])
            parts.append(_forecasts(response, kept[is_later], outputs))
            late.append((training.folds or ())[-1].test[is_later])
    return Forecasts.joined(parts), np.concatenate(late)


def _forecasts(response: Response, rows: Indices, outputs: Array) -> Forecasts:
    """Return the stack's outputs for some rows, in the target's units."""
    predictions = response.centre + response.unit * outputs
    weights = response.training.as_observed().weights
    return Forecasts(rows, response.exact[rows].T, predictions.T, weights[rows])
