"""Searching for a kernel's gamma, or for a ridge, by solving at each value that is tried."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from stopwise._data.data import Data
from stopwise._diagnostics import Diagnostic
from stopwise._engines.engine import silent
from stopwise._features.base import FeatureMap
from stopwise._features.kernel import Kernel
from stopwise._solve.method import method_for, with_folds
from stopwise._solve.settings import Settings
from stopwise._solve.solution import Curve, Solution
from stopwise._solve.solve import solve

# The factor between neighbouring gammas, and the most such steps that the search takes either way.
_FACTOR, _MOST_STEPS = 3.0, 8
# Relative to the least error: a difference below _TIE is a tie; a rise over _CLEAR_RISE is the end.
_TIE, _CLEAR_RISE = 1e-3, 1e-2
# Trial fits need only this many held-out rows, because all are compared on the same rows.
_ROWS_TO_COMPARE = 500
# On nearly separable classes, the best penalty is about this over the best time of plain descent.
_RIDGE_TIME = 0.1
# By default it is tried from this accuracy on the training rows, if a pass takes no more than this.
_SEPARABLE, _FEWEST_COLUMNS, _CHEAP = 0.97, 32, 2e7


def solve_with_search(data: Data, features: FeatureMap, settings: Settings) -> Solution:
    """Solve, with any search that the features or the settings ask for."""
    if searches_gamma := isinstance(features, Kernel) and features.gamma == "search":
        features, cause = replace(features, gamma="scale"), "gamma='search'"
    elif settings.searches_ridge:
        cause = "ridge='auto'"
    else:
        if settings.may_add_ridge:  # whose fit must have the same folds
            data = with_folds(data, method_for(data, features, settings), settings)
        plain = solve(data, features, settings)
        is_tried = settings.may_add_ridge and _is_nearly_separable(plain, data, settings)
        return _with_better_ridge(plain, data, features, settings) if is_tried else plain
    # Choose any centres and make the folds once, so that every trial is scored on the same rows.
    features = features.fitted(data.X, data.weights, settings.random_state)
    method = method_for(data, features, settings)
    if not method.rule._holds_out:
        instead = "gamma as a number or 'scale'" if searches_gamma else "ridge as a number"
        raise ValueError(
            f"{cause} compares held-out errors, but stop={settings.stop!r} holds no rows out. Use "
            f"stop='auto', or give {instead}."
        )
    data, diagnostics = with_folds(data, method, settings), list[Diagnostic]()
    if searches_gamma:
        assert isinstance(features, Kernel)
        gamma, diagnostics = _search_gamma(data, features, settings)
        features = replace(features, gamma=gamma)
    solution = solve(data, features, settings)
    if settings.searches_ridge:
        solution = _with_better_ridge(solution, data, features, settings)
    return replace(solution, diagnostics=(*diagnostics, *solution.diagnostics))


def _is_nearly_separable(plain: Solution, data: Data, settings: Settings) -> bool:
    """Say whether a small classifier of many columns, with default steps, fits all its rows."""
    if plain.rule not in ("cv", "validation") or not isinstance(data.X, np.ndarray):
        return False
    is_ours = settings.schedule is None and settings.momentum == "auto" and plain.momentum
    is_small = data.X.shape[1] >= _FEWEST_COLUMNS and data.X.size * len(data.targets) <= _CHEAP
    if (
        not (is_ours and is_small and plain.fit.loss._gives_probabilities)
        or data.offsets is not None
    ):
        return False
    classes = plain.fit.classes
    predicted = classes.positions(plain.fit.per_target(plain.fit.model.predict(data.X)))
    return bool(data.weights @ (predicted == classes.positions(data.y)) >= _SEPARABLE)


def _with_better_ridge(
    plain: Solution, data: Data, features: FeatureMap, settings: Settings
) -> Solution:
    """Try the penalty that the plain fit's stop suggests, and keep the fit with the lower error."""
    curve = curve_of(plain)
    if not (time := curve.path.time(curve.choice.stop.max())):
        return plain
    penalised = solve(data, features, replace(settings, ridge=_RIDGE_TIME / time))
    return penalised if curve_of(penalised).least_error < curve.least_error else plain


def _search_gamma(data: Data, kernel: Kernel, settings: Settings) -> tuple[float, list[Diagnostic]]:
    """Return the gamma with the least held-out error, starting from the fitted kernel's own."""
    # Trials use only the first folds, unless the user's cv or groups may make them unalike.
    if data.folds and settings.cv is None and data.groups is None:
        n_scored = np.cumsum([np.count_nonzero(data.weights[fold.test]) for fold in data.folds])
        data = replace(data, folds=data.folds[: int(n_scored.searchsorted(_ROWS_TO_COMPARE)) + 1])
    rough = replace(settings, is_rough=True, report=silent)

    def error_at(gamma: float) -> float:
        error = curve_of(solve(data, replace(kernel, gamma=gamma), rough)).least_error
        settings.report(f"gamma {gamma:.4g}: held-out error {error:.5g}")
        return error

    return best_gamma(error_at, kernel.gamma)


def curve_of(solution: Solution) -> Curve:
    """Return the curve of a solution that has just been computed."""
    assert isinstance(solution.curve, Curve)
    return solution.curve


def best_gamma(error_at: Callable[[float], float], first: float) -> tuple[float, list[Diagnostic]]:
    """Step from `first` until the error has risen on both sides, and interpolate its minimum."""

    @cache
    def error(power: int) -> float:
        return error_at(first * _FACTOR**power)

    def excess(power: int) -> float:
        return (error(power) - error(best)) / (abs(error(best)) or 1.0)

    # Search upwards even through ties: all kernels too wide for a fine signal have the same error.
    best = 0
    for power in range(1, _MOST_STEPS + 1):
        if excess(power) > _CLEAR_RISE:
            break
        if excess(power) < -_TIE:
            best = power
    # Stop downwards at a tie: ever wider kernels tend to the same polynomial model.
    while -_MOST_STEPS < best <= 0 and excess(best - 1) < -_TIE:
        best -= 1

    gamma = first * _FACTOR**best
    if best == _MOST_STEPS:
        fact = "The held-out error was still falling at the largest gamma that is searched, "
        fact += f"{gamma:.3g}."
        advice = "Standardise the features, or give a larger gamma."
        return gamma, [Diagnostic("largest_gamma", fact, advice, ConvergenceWarning)]
    if best == -_MOST_STEPS:
        return gamma, []
    # The vertex of the parabola through the best value and its neighbours.
    below, above = excess(best - 1), excess(best + 1)
    offset = (below - above) / (below + above) / 2 if below + above > _TIE else 0.0
    return float(first * _FACTOR ** (best + np.clip(offset, -0.5, 0.5))), []
