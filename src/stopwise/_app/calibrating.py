"""A single model's intervals under --time or --exposure, which the estimator does not know of."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from stopwise._app.diagnostics import caught_diagnostics, with_command_advice
from stopwise._app.training import Training
from stopwise._columns.times import forward_folds
from stopwise._diagnostics import Diagnostic
from stopwise._estimators.base import solution_of
from stopwise._solve.calibration import Forecasts, calibrate, drift_diagnostics

_FEWEST_ROWS = 5


def recalibrate(
    training: Training, estimator: Any, held_out: Forecasts, kind: str
) -> list[Diagnostic]:
    """Replace the estimator's intervals by those of counts, or of forecasts far ahead."""
    power, folds, drift = estimator.loss_._power, training.forward_folds(), []
    fit = partial(calibrate, kind=kind, power=power, is_logged=power == 2)
    forecasts = Forecasts.joined(_backtest(training, estimator) or [held_out])
    forecasts = forecasts.in_counts(training.exposure)
    if folds:
        drift = drift_diagnostics(forecasts, np.isin(forecasts.rows, folds[-1][1]), fit)
    estimator.set_params(intervals=kind)
    estimator._set_solution(replace(solution_of(estimator), calibrated=fit(forecasts)[0]))
    return list(map(with_command_advice, drift))


def _backtest(training: Training, estimator: Any) -> list[Forecasts]:
    """Forecast all later rows, by a new fit at the start of each period."""
    if (times := training.times()) is None:
        return []
    X, y, weights, parts = training.X, training.y, training.weights, []
    for earlier, _ in forward_folds(times):
        if len(earlier) < _FEWEST_ROWS or not np.ptp(y[earlier]):
            continue
        later = np.setdiff1d(np.arange(len(times)), earlier, assume_unique=True)
        cv = forward_folds(times[earlier]) if np.ptp(times[earlier]) else None
        with caught_diagnostics():
            refit = clone(estimator).set_params(cv=cv).fit(X[earlier], y[earlier], weights[earlier])
        parts.append(
            Forecasts(later, y[None, later], refit.predict(X[later])[None], weights[later])
        )
    return parts
