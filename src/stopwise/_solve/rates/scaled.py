"""Moving a fit's data to scaled columns, and its solution back."""

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from stopwise._data.data import Data
from stopwise._features.bandwidth import ColumnMoments
from stopwise._features.base import Columns, FeatureMap, Options, starting_coefs
from stopwise._features.kernel import Kernel
from stopwise._memory import Budget
from stopwise._operators.feature_matrix import FeatureMatrix
from stopwise._operators.scaling import Scaling
from stopwise._solve.rates.parameters import Groups
from stopwise._solve.search import solve_with_search
from stopwise._solve.settings import Settings
from stopwise._solve.solution import Curve, Solution
from stopwise._types import Array

# A column is constant if its standard deviation is below this share of its mean, as in rounding.
_CONSTANT = 1e-14


def solve_scaled(
    data: Data, features: FeatureMap, settings: Settings, groups: Groups, rates: Array
) -> Solution:
    """Solve with this rate for each group of columns."""
    features, scaling = features.with_rates(rates[groups.labels])
    solution = solve_with_search(scaled(data, features, scaling), features, settings)
    return unscaled(with_scaling(solution, scaling, rates))


def column_units(data: Data, *, is_centred: bool = True) -> Array:
    """Return each column's root mean square, after any centring, or a constant column's size."""
    options = Options(fit_intercept=True, has_start=False, budget=Budget.of(None))
    operator = Columns().operator(data.X, data.weights, options)
    moments = reduce(add, filter(None, operator.beside(data.weights)(_moments)))
    deviations, sizes = np.sqrt(moments.variances), np.abs(moments.levels + moments.means)
    units = deviations if is_centred else np.hypot(deviations, sizes)
    return np.where(units > _CONSTANT * sizes, units, np.where(sizes > 0, sizes, 1))


def _moments(chunk: FeatureMatrix, weights: Array) -> ColumnMoments | None:
    return ColumnMoments.of(chunk, weights) if weights.any() else None


def scaled(data: Data, features: FeatureMap, scaling: Scaling) -> Data:
    """Return the data with a scaled copy of each set of rows."""
    validation, rows, start = data.validation, data.target_rows, data.coef_init
    if start is not None and not isinstance(features, Kernel):
        start = scaling.divided(starting_coefs(start, (len(data.targets), data.X.shape[1])))
    return replace(
        data,
        X=scaling.rows(data.X),
        validation=validation and replace(validation, X=scaling.rows(validation.X)),
        target_rows=None if rows is None else scaling.rows(rows),
        coef_init=start,
    )


def with_scaling(solution: Solution, scaling: Scaling, rates: Array) -> Solution:
    """Record the rates and the scaling of the rows that a solution was computed on."""
    assert isinstance(solution.curve, Curve)
    curve, smoother = replace(solution.curve, scaling=scaling), solution.smoother
    smoother = smoother and replace(smoother, scaling=scaling)
    return replace(solution, curve=curve, smoother=smoother, feature_rates=rates)


def unscaled(solution: Solution) -> Solution:
    """Given a solution `with_scaling`, return the one whose model takes the user's rows."""
    assert isinstance(solution.curve, Curve)
    fit = replace(solution.fit, model=solution.fit.model.unscaled(solution.curve.scaling))
    return replace(solution, fit=fit, curve=replace(solution.curve, fit=fit))
