"""A stack's prediction intervals, and the thresholds for its sets of classes."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stopwise._diagnostics import Diagnostic
from stopwise._estimators.base import solution_of
from stopwise._solve.calibration import FEWEST_ROWS, drift_diagnostics
from stopwise._solve.intervals import Intervals
from stopwise._solve.residuals import Residuals
from stopwise._table.combiners import Mean
from stopwise._table.features import Features
from stopwise._table.judge import Judge
from stopwise._table.members.additive import Additive
from stopwise._table.members.estimator import Spread
from stopwise._table.members.kernels import KernelAverage
from stopwise._table.stack import Stack
from stopwise._table.training import Training
from stopwise._threads import thread_map
from stopwise._types import Array

_MOST_ROWS, _ENOUGH_OF_CLASS = 20_000, 1_000  # that intervals and sets are made from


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


def class_residuals(judge: Judge) -> Residuals | None:
    """Return the residuals of the held-out rows, if there are any."""
    if not judge.scored.size:
        return None
    rows = judge.training.generator().permutation(judge.scored)
    classes = pd.Series(judge.training.labels[rows])
    # Each class has a threshold of its own, so only the common ones are sampled.
    most = max(_MOST_ROWS // classes.nunique(), _ENOUGH_OF_CLASS)
    rows = np.sort(rows[classes.groupby(classes).cumcount() < most])
    return judge.residuals(rows, judge.held_out[rows])


def fit_intervals(judge: Judge) -> Calibrated:
    """Make intervals from the stack's held-out outputs, or in time, from its forecasts."""
    plan, response, stack, training = judge.plan, judge.response, judge.stack, judge.training
    held_out, backtest = judge.held_out, judge.stacked.forecasts
    is_scored, has_exposure = ~np.isnan(held_out[:, 0]), training.given.exposure is not None
    if backtest and (judge.scored.size >= FEWEST_ROWS or not judge.scored.size):
        forecasts = judge.pooled(list(map(judge.sampled, backtest)))
        is_late = np.isin(forecasts.rows, backtest[-1].rows)
        found = drift_diagnostics(forecasts, is_late, judge.intervals)
        return Calibrated(*judge.intervals(forecasts), tuple(found))
    if not is_scored.any():
        return Calibrated(None)
    if plan.is_single and not has_exposure:
        return Calibrated.of_estimator(stack.estimator)
    rows = training.random_rows(_MOST_ROWS, is_scored)

    def correct(values: Array) -> tuple[Stack, Array]:
        return _fit_spread(training.take(rows).with_targets(values.T), response.features, stack)

    # The features lack the exposure, on which the spread of a count mostly depends.
    can_correct = plan.names and not has_exposure
    forecasts = judge.forecasts(rows, held_out[rows])
    return Calibrated(*judge.intervals(forecasts, correct if can_correct else None))


def _fit_spread(training: Training, features: Features, stack: Stack) -> tuple[Stack, Array]:
    """Stack an additive model with a fit in the coordinates of the last kernel, if there is one."""
    # The errors are noisy, so a few folds are enough.
    training = replace(training, folds=training.parts) if not training.folds else training
    kernels = [(name, own) for name, own in stack.members.items() if isinstance(own, KernelAverage)]
    jobs = {"curves": partial(Additive.of_errors, training, features)}
    jobs |= {name: partial(own.fit_spread, training) for name, own in kernels[-1:]}
    fits = dict(zip(jobs, thread_map(lambda job: job(), jobs.values()), strict=True))
    outputs = np.nan_to_num([fit.held_out for fit in fits.values()])
    combiner = Mean.fit(outputs, training.targets, training.weights)
    return Stack({name: fit.member for name, fit in fits.items()}, combiner, 1), combiner(outputs).T
