"""Adaptive intervals for a single model, by solving once more for the size of its residuals."""

from dataclasses import replace

import numpy as np

from stopwise._data.data import Data
from stopwise._data.folds import is_shuffled, make_folds
from stopwise._engines.model import Model
from stopwise._features.base import FeatureMap
from stopwise._features.kernel import Precomputed
from stopwise._memory import Budget
from stopwise._solve.calibration import Forecasts, calibrate
from stopwise._solve.rates import solve_with_rates
from stopwise._solve.settings import Settings
from stopwise._solve.solution import Curve, Solution
from stopwise._types import Array

# The spread is a least-squares fit of its own. It keeps only these of the model's settings.
_SHARED = (
    *("cv", "intervals", "feature_rates", "feature_groups", "per_target"),
    *("memory_limit", "random_state"),
)


def solve_with_intervals(data: Data, features: FeatureMap, settings: Settings) -> Solution:
    """Solve, and then make the intervals that the settings ask for."""
    if settings.intervals == "constant":
        return solve_with_rates(data, features, settings)
    if data.folds is None and not is_shuffled(settings.cv):
        # Both fits take the same folds, since the user's splitter may need y, or work only once.
        data = replace(
            data, folds=make_folds(data, settings.cv, 0, 0, Budget.of(settings.memory_limit))
        )
    solution = solve_with_rates(data, features, settings)
    if solution.curve.residuals is None:
        return solution
    rows = replace(data, coef_init=None, validation=None)
    if (is_validated := solution.rule == "validation") and (own := data.validation):
        rows = replace(rows, X=own.X, y=own.targets.T, weights=own.weights / own.weights.sum())
        rows = replace(rows, summarised=None, folds=None)
    forecasts = Forecasts.of(rows.targets, _held_out(solution, data), rows.weights)

    def correct(values: Array) -> tuple[Model, Array]:
        targets = np.zeros_like(rows.targets)
        targets[:, forecasts.rows] = values
        own = replace(rows, y=targets.T, offsets=None)
        shared = Settings(**{name: getattr(settings, name) for name in _SHARED})
        spread = solve_with_rates(own, features, shared)
        return spread.fit.model.plain(), _held_out(spread, own)[:, forecasts.rows]

    # Folds that leave rows unscored, as in time, could not score the spread of the others either.
    is_whole = len(forecasts.rows) == np.count_nonzero(rows.weights)
    can_correct = is_whole and not (is_validated and isinstance(features, Precomputed))
    power = solution.fit.loss._power
    intervals, spread = calibrate(
        forecasts, "adaptive", power=power, correct=correct if can_correct else None
    )
    return replace(solution, calibrated=intervals, spread=spread)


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
