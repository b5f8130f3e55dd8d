"""Giving each column a rate, if default descent runs out of steps because their scales differ.

The largest column limits the size of a step, so a column 10,000 times smaller is not learnt in
any affordable number of steps. With rates of one over the variances, descent is that on
standardised columns. It is only a second choice, since scales may say which columns matter.
"""

from dataclasses import replace

import numpy as np

from stopwise._data.data import Data
from stopwise._features.base import Columns, FeatureMap
from stopwise._features.kernel import Kernel
from stopwise._memory import Budget
from stopwise._operators.arrays import n_stored, rows_of
from stopwise._operators.distributed import Distributed
from stopwise._operators.matrix_free import Products
from stopwise._random import spread_sample
from stopwise._solve.method import method_for
from stopwise._solve.rates.parameters import Groups
from stopwise._solve.rates.scaled import column_units, solve_scaled
from stopwise._solve.search import curve_of, solve_with_search
from stopwise._solve.settings import Settings
from stopwise._solve.solution import Solution
from stopwise._types import Array

# Variances that differ by less than the first factor are not why descent ran out of steps. Past the
# second, it is likely to, and on many rows or a cluster a sample finds that out far sooner.
_UNEQUAL, _FAR_APART = 1e3, 1e7
_MANY_ROWS, _SAMPLE_ROWS = 20_000, 2_000
# A held-out loss is clearly the lower if it is so by this many rows' worth, and by this share.
_CLEAR_ROWS, _CLEAR_SHARE = 4, 0.003


def solve_in_any_units(
    data: Data, features: FeatureMap, settings: Settings, groups: Groups
) -> Solution:
    """Solve with equal rates, or if that runs out of steps, with rates that undo the scales."""
    if not _may_rescale(data, features, settings):
        return solve_with_search(data, features, settings)
    is_slow = len(data.y) > _MANY_ROWS or isinstance(data.X, Distributed)
    if is_slow and _fails_on_a_sample(data, features, settings, groups):
        return solve_scaled(data, features, settings, groups, _rates(data, settings, groups))
    plain = solve_with_search(data, features, settings)
    if not (_may_be_unfinished(plain) and _has_room(data, settings)):
        return plain
    if (rates := _rates(data, settings, groups)).max() < _UNEQUAL * rates.min():
        return plain
    rescaled = solve_scaled(data, features, settings, groups, rates)
    # A fit with a warning is known to be unfinished, so it stays only if it is clearly the better.
    # One without had only no steps left to look for a further fall, and stays unless clearly worse.
    before, after = curve_of(plain), curve_of(rescaled)
    share = max(_CLEAR_ROWS / np.count_nonzero(data.weights), _CLEAR_SHARE)
    margin = (share if before.choice.warning else -share) * abs(before.least_error)
    return rescaled if after.least_error < before.least_error + margin else plain


def _may_rescale(data: Data, features: FeatureMap, settings: Settings) -> bool:
    """Say whether the model is linear in stored columns, and the user has left its steps to us."""
    is_linear = isinstance(features, Kernel) and features.name == "linear"
    has_entries = isinstance(data.X, Distributed) or not isinstance(data.X, Products)
    is_linear |= isinstance(features, Columns) and has_entries
    return is_linear and settings.schedule is None and settings.max_steps is None


def _may_be_unfinished(solution: Solution) -> bool:
    """Say whether a rule that holds rows out wanted a longer path than the engine would give."""
    if solution.engine == "spectral" or not (curve := curve_of(solution)).has_held_out_rows:
        return False
    # Through a kernel, descent cannot see that a small column is still to be learnt.
    is_blind = solution.fit.model.features.has_centres
    is_cut_short = solution.engine == "descent" and (is_blind or bool(curve.choice.extension))
    return is_cut_short or bool(curve.choice.warning)


def _has_room(data: Data, settings: Settings) -> bool:
    """Say whether a scaled copy of the rows fits in memory, as it may not if they are mapped."""
    is_lazy = isinstance(data.X, Distributed)
    return is_lazy or Budget.of(settings.memory_limit).allows(n_stored(data.X))


def _fails_on_a_sample(
    data: Data, features: FeatureMap, settings: Settings, groups: Groups
) -> bool:
    """Say whether the descent engine would end with a warning, as it does on some of the rows."""
    if not isinstance(features, Columns):
        return False
    method = method_for(data, features, settings)
    if not (method.engine == "descent" and method.rule._holds_out and _has_room(data, settings)):
        return False
    rows = spread_sample(np.flatnonzero(data.weights), _SAMPLE_ROWS)
    X, y, weights = rows_of(data.X, rows), data.y[rows], data.weights[rows]
    sample = replace(data, X=X, y=y, weights=weights / weights.sum())
    sample = replace(sample, groups=None, validation=None, folds=None, coef_init=None)
    sample = replace(sample, offsets=None if data.offsets is None else data.offsets[rows])
    if (rates := _rates(sample, settings, groups)).max() < _FAR_APART * rates.min():
        return False
    trial = replace(settings, stop="cv", cv=None, scoring=None, searches_ridge=False)
    try:
        return bool(curve_of(solve_with_search(sample, features, trial)).choice.warning)
    except ValueError:  # the sample has too few rows of each class, or no positive count
        return False


def _rates(data: Data, settings: Settings, groups: Groups) -> Array:
    """Return one over the mean variance of each group's columns."""
    squares = column_units(data, is_centred=settings.fit_intercept) ** 2
    return np.asarray(groups.sizes / np.bincount(groups.labels, squares))
