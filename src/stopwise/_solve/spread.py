"""Adaptive intervals for a single model, by solving once more for the size of its residuals."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stopwise._data.data import Data, check_data
from stopwise._data.folds import is_shuffled
from stopwise._features.base import FeatureMap
from stopwise._features.kernel import Precomputed
from stopwise._solve.calibration import Forecasts, calibrate
from stopwise._solve.rates import solve_with_rates
from stopwise._solve.settings import Settings
from stopwise._solve.solution import Curve, Solution
from stopwise._types import Array

# The spread is a least-squares fit of its own. It keeps only these of the model's settings.
_SHARED = "feature_rates", "feature_groups", "per_target", "memory_limit", "random_state"


def solve_with_intervals(data: Data, features: FeatureMap, settings: Settings) -> Solution:
    """Solve, and then make the intervals that the settings ask for."""
    if settings.intervals == "constant":
        return solve_with_rates(data, features, settings)
    if isinstance(settings.cv, Iterator):  # which is read twice
        settings = replace(settings, cv=list(settings.cv))
    solution = solve_with_rates(data, features, settings)
    if solution.curve.residuals is None:
        return solution
    is_validated, models = solution.rule == "validation", []
    rows = data.validation if data.validation and is_validated else data
    forecasts = Forecasts.of(rows.targets, _held_out(solution, data), rows.weights)

    def correct(values: Array) -> Array:
        targets = np.zeros_like(rows.targets)
        targets[:, forecasts.rows] = values
        own = check_data(rows.X, targets.T, rows.weights, groups=data.groups)
        shared = {name: getattr(settings, name) for name in _SHARED}
        spread = solve_with_rates(own, features, Settings(cv=settings.cv, **shared))
        models.append(spread.fit.model.plain())
        return _held_out(spread, own)[:, forecasts.rows]

    # Folds that leave rows unscored, as in time, could not score the spread of the others either.
    is_whole = is_shuffled(settings.cv) or len(forecasts.rows) == np.count_nonzero(rows.weights)
    can_correct = is_whole and not (is_validated and isinstance(features, Precomputed))
    intervals = calibrate(
        forecasts,
        "adaptive",
        has_log_link=solution.fit.loss._has_log_link,
        correct=correct if can_correct else None,
    )
    return replace(solution, calibrated=intervals, spread=models[0] if models else None)


def _held_out(solution: Solution, data: Data) -> Array:
    """Return the predictions for the validation rows, or else for the training rows."""
    curve, is_validated = solution.curve, solution.rule == "validation"
    if isinstance(curve, Curve) and (scored := curve.path.scored):
        values = curve.cross_fitted
        values = values if is_validated else scored.by_row(values, len(data.y))
    elif data.validation and is_validated:
        values = solution.fit.model.predict(data.validation.X)
    else:
        values = np.asarray(curve.held_out_predictions)
    return np.asarray(solution.fit.loss._mean(values))
