"""Finding the rows whose target is mistyped."""

from collections.abc import Iterable

import numpy as np

from stopwise._columns.column import Column
from stopwise._diagnostics import Diagnostic
from stopwise._types import Array, Mask

# A slip is this many times as far out as the next row. Two or three far rows are more often a real
# kind of row, so they must be further out.
_FAR = 8.0, 50.0, 50.0
# The tail is judged from at most this many rows, which are at most half of all.
_TAIL, _SHORTEST_TAIL = 20, 5
# It must give a slip under this chance. The second is for a target that is mostly one value, as
# claims are mostly 0. Such amounts often have a few of a quite different size.
_CHANCE, _CHANCE_FOR_CLAIMS = 1e-3, 1e-5
_SURELY_FAR = 500.0  # needs no test, for which a small table has too short a tail
_APART = 2.0  # a row's feature explains it if that is this many times as far out as any other's


def mistyped(y: Array, weights: Array, columns: Iterable[Column] = ()) -> Mask:
    """Mark the few targets that lie beyond what the tail makes likely, and that no column explains.

    A rate over a short exposure is large by chance, so a slip must also stand out when weighted.
    """
    if not ((is_used := weights > 0).any() and np.isfinite(y).all()):  # which is an error later
        return np.zeros(len(y), dtype=bool)
    distances = np.where(is_used, np.abs(y - np.median(y[is_used])), 0)
    chance = _CHANCE if 2 * np.count_nonzero(distances) > is_used.sum() else _CHANCE_FOR_CLAIMS
    if (is_far := _beyond_tail(distances, chance)).any():
        is_far &= _beyond_tail(distances * weights, chance)
    if is_far.any() and any(_sets_apart(column, is_far) for column in columns):
        is_far[:] = False
    return is_far


def _sets_apart(column: Column, rows: Mask) -> bool:
    """Say whether these rows alone share a label, or are far out in a column's numbers too."""
    if column.is_temporal or column.cells.dtype == object:
        return False
    if column.is_numeric:
        values = column.stored_numbers.values
    else:
        codes = column.labels.codes
        if rows.sum() > 1 and np.array_equal(codes == codes[rows][0], rows):
            return True
        values = column.labels.by_row(column.label_numbers)
    if not np.isfinite(values[rows]).all():
        return False
    distances = np.abs(values - np.median(values[np.isfinite(values)]))
    return bool(distances[rows].min() > _APART * np.fmax.reduce(distances[~rows], initial=0))


def _beyond_tail(distances: Array, chance: float) -> Mask:
    """Test the largest distances against a Pareto tail, with Hill's (1975) estimate of its index.

    In such a tail, the logarithm of the ratio of the j-th largest to the next, times j, is
    exponential, with one mean for every j.
    """
    size = min(_TAIL, int(np.count_nonzero(distances)) // 2)
    if size >= _SHORTEST_TAIL:
        count = len(_FAR) + size + 1
        largest = np.sort(np.partition(distances, -count)[-count:])[::-1]
        spacings = np.arange(1, count) * np.log(largest[:-1] / largest[1:])
        for last in reversed(range(len(_FAR))):
            tail = spacings[last + 1 :][:size].sum()
            is_unlikely = (tail / (tail + spacings[last] or 1)) ** size < chance
            if largest[last] > (_FAR[last] if is_unlikely else _SURELY_FAR) * largest[last + 1]:
                squares = np.square(distances / largest[0])
                if squares[is_far := distances >= largest[last]].sum() > squares.sum() / 2:
                    return np.asarray(is_far)
    return np.zeros(len(distances), dtype=bool)


def slip_diagnostic(target: Column, is_slip: Mask) -> Diagnostic:
    advice = "If it is a slip, correct it. If it is right, pass keep_outliers=True."
    fact = f"{target.describe_rows(is_slip)}, far beyond all other targets. Such rows are left out."
    return Diagnostic("target_outlier", fact, advice)
