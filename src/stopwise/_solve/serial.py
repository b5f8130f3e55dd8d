"""Detecting rows that depend on their neighbours, which flatters a score from shuffled folds.

The dependence shows in one of two ways. A model that cannot follow it has held-out errors that are
serially correlated. A model that can, such as a kernel, interpolates between a row's neighbours,
and its errors may be uncorrelated. But then the targets are serially correlated, and the rows that
are nearest in X are the adjacent ones.

Sorting independent rows can have the same effects, so sorted rows are not reported.
"""

import numpy as np
from scipy import sparse

from stopwise._data.data import Data
from stopwise._diagnostics import Diagnostic
from stopwise._engines.model import Average
from stopwise._memory import blocks
from stopwise._operators.arrays import as_dense, fetched_rows
from stopwise._operators.linear import LinearFeatures
from stopwise._operators.matrix_free import Products
from stopwise._solve.engines import Outcome
from stopwise._types import Array, Indices, Mask, Matrix

# The sample is this many runs of adjacent rows, of this length, and at most this many targets.
_RUNS, _RUN_LENGTH, _MOST_TARGETS = 16, 64, 8
# A weaker correlation hardly biases the score. It must also be this many standard errors from 0.
_STRONG, _SIGNIFICANT = 0.2, 4.0
# Errors with less than this share of the targets' variance are those of an exact fit.
_EXACT_FIT = 1e-8
# Nearest rows are found for this many rows, and are adjacent if at most this many places away.
_SEARCHES, _ADJACENT = 32, 3
# A column that is the same in all but this share of the rows can be in order by chance.
_RARE = 0.02
# A sorted column counts time if this share of its steps are equal. Working days reach 0.8.
_EVEN = 0.7
# A column that turns at a smaller share of the rows may be just a function of a sorted column.
_ROUGH = 0.1
_ADVICE = (
    "If the rows are in time order, use cv=TimeSeriesSplit(). If they come in batches, pass "
    "groups= to fit. If they are independent, shuffle them."
)


def serial_diagnostics(data: Data, outcome: Outcome, average: Average) -> list[Diagnostic]:
    """Return a diagnostic if the rows that we chose to hold out depend on their neighbours."""
    rule, problem = outcome.rule, outcome.problem
    has_rows = not (data.summarised or isinstance(data.X, Products))
    if not (has_rows and rule._holds_out and rule._assumes_independent_rows):
        return []
    path, rows = outcome.path, rows_examined(data.weights)
    # Descent's outputs may be coupled by the loss, as a softmax's are.
    some = slice(None if path.checkpoints.size else _MOST_TARGETS)
    # The loss's slope is the residual for least squares, and is bounded for classes and outliers.
    predictions = path.sampled_predictions(average, rows, some)
    errors = problem.loss._gradient(path.targets[some, rows], predictions)
    is_kernel = problem.operator.is_kernel
    fact = serial_dependence(data.X, data.weights, path.targets, errors, is_kernel=is_kernel)
    return [Diagnostic("serial_correlation", fact, _ADVICE)] if fact else []


def serial_dependence(
    X: Matrix,
    weights: Array,
    all_targets: Array,
    errors: Array,
    *,
    is_kernel: bool,
) -> str | None:
    """Describe the evidence that rows depend on their neighbours, if there is any.

    `errors` has those of the first targets, on the `rows_examined`.
    """
    used, rows, some = np.flatnonzero(weights), rows_examined(weights), slice(len(errors))
    targets = all_targets[some, rows].astype(np.float64)
    errors[np.isnan(errors)] = 0  # rows that no fold holds out
    errors[errors.var(axis=1) < _EXACT_FIT * targets.var(axis=1)] = 0

    if correlation := _autocorrelation(errors):
        evidence = f"Errors on neighbouring rows are alike (correlation {correlation:.2f})"
    elif (target_correlation := _autocorrelation(targets)) and (
        is_kernel or _linear_model_can_interpolate(X.shape[1], all_targets[some, used])
    ):
        evidence = (
            "The model interpolates between neighbouring rows, which have similar features and "
            f"targets (correlation {target_correlation:.2f})"
        )
    else:
        return None
    if is_sorted_by_target(all_targets[:, rows]):
        return None
    if _sorting_explains(fetched_rows(X, rows), errors if correlation else targets):
        return None
    if not (correlation or _nearest_are_adjacent(X, weights, used)):
        return None
    return (
        f"{evidence}, so shuffled rows are easier to predict than new ones will be, and the "
        "held-out score is likely too good."
    )


def rows_examined(weights: Array) -> Indices:
    """Return all the rows that have weight if they are few, or else evenly spread runs of them."""
    if len(rows := np.flatnonzero(weights)) <= _RUNS * _RUN_LENGTH:
        return rows
    starts = np.linspace(0, len(rows) - _RUN_LENGTH, _RUNS).astype(np.intp)
    return rows[np.add.outer(starts, np.arange(_RUN_LENGTH)).ravel()]


def _autocorrelation(series: Array) -> float:
    """Return the largest lag-1 autocorrelation that is strong and significant, or else 0."""
    series = series[np.ptp(series, axis=1) > 0]
    if not len(series):
        return 0.0
    series -= series.mean(axis=1, keepdims=True)
    series /= np.abs(series).max(axis=1, keepdims=True)  # so that squares do not overflow
    products = series[:, 1:] * series[:, :-1] / np.vecdot(series, series)[:, None]
    # Take the standard error from the products, so that two adjacent outliers are not evidence.
    thresholds = np.maximum(_STRONG, _SIGNIFICANT * np.linalg.norm(products, axis=1))
    correlations = products.sum(axis=1)
    return float(correlations[correlations > thresholds].max(initial=0))


def _linear_model_can_interpolate(n_columns: int, targets: Array) -> bool:
    """Say whether the model has enough coefficients to fit each stretch of equal targets."""
    # Cover's theorem: a hyperplane separates about two points per coefficient, whatever the labels.
    return 1 + int(np.count_nonzero(_changes(targets))) <= 2 * (n_columns + 1)


def _changes(targets: Array) -> Mask:
    """Mark the rows whose targets differ from the next row's."""
    return np.asarray(np.any(targets[:, 1:] != targets[:, :-1], axis=0))


def is_sorted_by_target(targets: Array) -> bool:
    """Say whether the rows are in the order of a target, or each class is in one stretch."""
    # Classes in any order: no stretch of equal rows repeats an earlier one's class.
    firsts = targets[:, np.append(True, _changes(targets))]
    is_by_class = np.all(np.abs(targets) == 1) and np.all(np.sum(firsts > 0, axis=1) <= 1)
    return bool(is_by_class or _are_sorted(targets.T).any())


def _sorting_explains(X: Matrix, series: Array) -> bool:
    """Say whether the series are correlated only because the rows are sorted by columns of X.

    A column with long stretches of one value, such as a year, explains nothing within a stretch.
    """
    if sparse.issparse(X):
        X = as_dense(X[:, np.flatnonzero((X != 0).sum(axis=0) > _RARE * X.shape[0])])
    steps = np.diff(X, axis=0)
    # A grid is evenly spaced as time is, but then every column is a smooth function of it.
    directions = np.sign(steps)
    is_rough = np.mean(directions[1:] * directions[:-1] < 0, axis=0) > _ROUGH
    is_tied = np.ones(len(steps), dtype=bool)  # adjacent rows that are equal in every key so far
    while (keys := steps[is_tied][:, _are_sorted(X, is_tied)]).size:
        typical = np.median(keys, axis=0)
        is_even = np.mean(np.abs(keys - typical) < 0.1 * np.abs(typical), axis=0) > _EVEN
        if is_even.any() and is_rough.any():
            break
        is_tied[is_tied] = ~keys.any(axis=1)
        if is_tied.mean() < 0.5:
            return True
    if is_tied.all():
        return False
    starts = np.flatnonzero(np.append(True, ~is_tied))
    sizes = np.diff(starts, append=len(X))
    # Subtracting a stretch's first value makes a constant one exactly zero.
    series = series - series[:, starts].repeat(sizes, axis=1)
    means = np.add.reduceat(series, starts, axis=1) / sizes
    return not _autocorrelation(series - means.repeat(sizes, axis=1))


def _are_sorted(table: Array, pairs: Mask | slice = slice(None)) -> Mask:
    """Mark the columns that ascend or descend over some adjacent rows, unless nearly constant."""
    later, earlier = table[1:][pairs], table[:-1][pairs]
    is_sorted = np.all(later >= earlier, axis=0) ^ np.all(later <= earlier, axis=0)
    return np.asarray(is_sorted & (np.mean(table != table[len(table) // 2], axis=0) > _RARE))


def _nearest_are_adjacent(X: Matrix, weights: Array, used: Indices) -> bool:
    """Say whether, for most rows, the nearest other row in X is only a few places away."""
    operator = LinearFeatures.of(X, weights, may_shift=True).operator(X)
    places = np.unique(np.linspace(0, len(used) - 1, _SEARCHES).astype(np.intp))
    count = 0
    for block in blocks(len(places), len(weights), size=2**22):
        own = places[block]
        distances = operator.squared_distances(used[own])[:, used]
        distances[np.arange(len(own)), own] = np.inf
        count += int(np.count_nonzero(np.abs(distances.argmin(axis=1) - own) <= _ADJACENT))
    return 2 * count > len(places)
