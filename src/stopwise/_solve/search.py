"""Searching for a kernel's gamma, or for a ridge, by solving at each value that is tried."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TypeGuard

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from stopwise._data.data import Data
from stopwise._diagnostics import Diagnostic
from stopwise._engines.engine import silent
from stopwise._features.base import FeatureMap
from stopwise._features.kernel import Kernel
from stopwise._solve.method import Method, method_for, with_folds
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


def solve_with_search(data: Data, features: FeatureMap, settings: Settings) -> Solution:
    """Solve, with any search that the features or the settings ask for."""
    if not settings.searches_ridge:
        return _with_best_gamma(data, features, settings)
    settings = replace(settings, searches_ridge=False)
    first = replace(features, gamma="scale") if _searches_gamma(features) else features
    method = method_for(data, first.fitted(data.X, data.weights, 0), settings)
    _require_held_out_rows("ridge='auto'", "ridge as a number", method, settings)
    data = with_folds(data, method, settings)
    plain = _with_best_gamma(data, features, settings)
    assert isinstance(plain.curve, Curve)
    if not (time := plain.curve.path.time(plain.curve.choice.stop.max())):
        return plain
    if _searches_gamma(features):
        features = replace(features, gamma=plain.feature_attributes["gamma_"])
    penalised = solve(data, features, replace(settings, ridge=_RIDGE_TIME / time))
    assert isinstance(penalised.curve, Curve)
    return penalised if penalised.curve.least_error < plain.curve.least_error else plain


def _searches_gamma(features: FeatureMap) -> TypeGuard[Kernel]:
    return isinstance(features, Kernel) and features.gamma == "search"


def _require_held_out_rows(cause: str, instead: str, method: Method, settings: Settings) -> None:
    if not method.rule._holds_out:
        raise ValueError(
            f"{cause} compares held-out errors, but stop={settings.stop!r} holds no rows out. Use "
            f"stop='auto', or give {instead}."
        )


def _with_best_gamma(data: Data, features: FeatureMap, settings: Settings) -> Solution:
    """Solve, at the gamma with the least held-out error if the features ask for a search."""
    if not _searches_gamma(features):
        return solve(data, features, settings)
    kernel = replace(features, gamma="scale").fitted(data.X, data.weights, settings.random_state)
    method = method_for(data, kernel, settings)
    _require_held_out_rows("gamma='search'", "gamma as a number or 'scale'", method, settings)
    # Make the folds once, so that every gamma is scored on the same rows.
    data = trial = with_folds(data, method, settings)
    # Trials use only the first folds, unless the user's cv or groups may make them unalike.
    if data.folds and settings.cv is None and data.groups is None:
        n_scored = np.cumsum([np.count_nonzero(data.weights[fold.test]) for fold in data.folds])
        trial = replace(data, folds=data.folds[: int(n_scored.searchsorted(_ROWS_TO_COMPARE)) + 1])
    rough = replace(settings, is_rough=True, report=silent)

    def error_at(gamma: float) -> float:
        curve = solve(trial, replace(kernel, gamma=gamma), rough).curve
        assert isinstance(curve, Curve)
        error = curve.least_error
        settings.report(f"gamma {gamma:.4g}: held-out error {error:.5g}")
        return error

    gamma, diagnostics = best_gamma(error_at, kernel.gamma)
    solution = solve(data, replace(kernel, gamma=gamma), settings)
    return replace(solution, diagnostics=(*diagnostics, *solution.diagnostics))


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
