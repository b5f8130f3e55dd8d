"""A stack's prediction intervals, and the threshold for its sets of classes."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._engines.path import ScoredRows
from stopwise._ensemble.additive import Additive
from stopwise._ensemble.combiners import Mean, Softmax
from stopwise._ensemble.features import Features
from stopwise._ensemble.kernels import KernelAverage, fit_leaves
from stopwise._ensemble.progress import Progress
from stopwise._ensemble.ramps import Ramps
from stopwise._ensemble.refits import refitted
from stopwise._ensemble.responses import Response, Target
from stopwise._ensemble.stack import Member, Stack
from stopwise._ensemble.training import Training
from stopwise._features.base import Columns
from stopwise._solve.calibration import Forecasts, calibrate, drift_diagnostics
from stopwise._solve.intervals import Intervals
from stopwise._solve.residuals import Residuals
from stopwise._types import Array, Mask

_MOST_ROWS = 20_000  # that the intervals are made from


class Calibrated(NamedTuple):
    """Intervals, and the stack that corrects their spread for each row, if there is one."""

    intervals: Intervals
    spread: Stack | None
    diagnostics: list[Diagnostic]


def class_residuals(training: Training, held_out: Array) -> Residuals:
    """Return minus the held-out log probability of each row's class."""
    rows = np.flatnonzero(~np.isnan(held_out[:, 0]))
    sizes = Softmax.losses(held_out[rows], training.targets[rows])[None]
    return Residuals.of(ScoredRows(rows, training.weights[rows], sizes), sizes)


def fit_intervals(target: Target, response: Response, stack: Stack, held_out: Array) -> Calibrated:
    """Make intervals from the stack's held-out outputs, or in time, from its forecasts."""
    is_logged = bool(response.transform) or target.power == 2
    calibrated = partial(
        calibrate, kind=target.intervals, is_logged=is_logged, has_log_link=bool(target.power)
    )
    if target.is_in_time:
        forecasts, is_late = _backtest(response, stack)
        return Calibrated(
            calibrated(forecasts), None, drift_diagnostics(forecasts, is_late, calibrated)
        )
    training, spreads = response.training.as_observed(), []
    is_scored = ~np.isnan(held_out[:, 0])
    count = _MOST_ROWS if target.intervals == "adaptive" else len(training)
    sample = training.take(rows := training.random_rows(count, is_scored))

    def correct(values: Array) -> Array:
        spread, predictions = _fit_spread(
            replace(sample, targets=values.T), response.features, stack
        )
        spreads.append(spread)
        return predictions.T

    intervals = calibrated(_in_units(response, sample, held_out[rows]), correct=correct)
    return Calibrated(intervals, spreads[0] if spreads else None, [])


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
    return Stack(members, combiner, 1), combiner(outputs)


def _backtest(response: Response, stack: Stack) -> tuple[Forecasts, Mask]:
    """Predict all later rows from each part's earlier ones. Also mark those of the last period."""
    training, parts, late = response.training, [], []
    training = training.take(training.random_rows(_MOST_ROWS))
    for number, part in enumerate(training.parts):
        if part.train.any() and not part.train.all():
            later = training.as_observed().take(rows := np.flatnonzero(~part.train))
            outputs = refitted(stack, number, training, response.features)(later.X)
            parts.append(_in_units(response, later, outputs)._replace(rows=rows))
            late.append((later.folds or ())[-1].test)
    return Forecasts.joined(parts), np.concatenate(late)


def _in_units(response: Response, training: Training, outputs: Array) -> Forecasts:
    values = (response.centre + response.unit * own.T for own in (training.targets, outputs))
    return Forecasts.of(next(values), next(values), training.weights)
