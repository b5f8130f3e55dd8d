"""Finding the rows whose target cannot be meant: a mistyped number, or a second header."""

import numpy as np

from stopwise._columns.column import MISSING_CODES, Column
from stopwise._columns.subheaders import ROWS_COMPARED, count_subheaders
from stopwise._columns.table import Table
from stopwise._diagnostics import Diagnostic
from stopwise._table.arguments import Targets
from stopwise._text import listed_rows
from stopwise._types import Array, Mask

_MOST_SLIPS = 3
# The tail is judged from at most this many rows, which are at most a third of all.
_TAIL, _SHORTEST_TAIL = 20, 5
# A slip is this many times as far out as the next row, and the tail gives it under this chance.
_FAR, _CHANCE = 5.0, 1e-3


def mistyped(y: Array, weights: Array) -> Mask:
    """Mark the few targets that outweigh all others, and lie beyond what the tail makes likely.

    A rate over a short exposure is large by chance, so a slip must also stand out when weighted.
    """
    if not ((is_used := weights > 0).any() and np.isfinite(y).all()):  # which is an error later
        return np.zeros(len(y), dtype=bool)
    distances = np.where(is_used, np.abs(y - np.median(y[is_used])), 0)
    is_far = _beyond_tail(distances)
    return is_far & _beyond_tail(distances * weights) if is_far.any() else is_far


def _beyond_tail(distances: Array) -> Mask:
    """Test the largest distances against a Pareto tail, with Hill's (1975) estimate of its index.

    In such a tail, the logarithm of the ratio of the j-th largest to the next, times j, is
    exponential, with one mean for every j.
    """
    size = min(_TAIL, int(np.count_nonzero(distances)) // 3)
    if size >= _SHORTEST_TAIL:
        count = _MOST_SLIPS + size + 1
        largest = np.sort(np.partition(distances, -count)[-count:])[::-1]
        spacings = np.arange(1, count) * np.log(largest[:-1] / largest[1:])
        for last in reversed(range(_MOST_SLIPS)):
            tail = spacings[last + 1 :][:size].sum()
            is_unlikely = (tail / (tail + spacings[last] or 1)) ** size < _CHANCE
            if is_unlikely and largest[last] > _FAR * largest[last + 1]:
                squares = np.square(distances / largest[0])
                if squares[is_far := distances >= largest[last]].sum() > squares.sum() / 2:
                    return np.asarray(is_far)
    return np.zeros(len(distances), dtype=bool)


def slip_diagnostic(target: Column, is_slip: Mask) -> Diagnostic:
    fact = f"{target.describe_rows(is_slip)}, far beyond all other targets. Such rows are left out."
    advice = "If it is a slip, correct it. If it is right, pass keep_outliers=True."
    return Diagnostic("target_outlier", fact, advice)


def n_header_rows(table: Table, targets: Targets) -> int:
    """Count the first rows of a frame that hold a survey's questions, and not its answers."""
    labels = targets.values
    if table.is_file or labels.dtype.kind not in "OU" or np.sum(labels == labels[0]) > 2:
        return 0
    head = table.take(np.arange(len(table)) < ROWS_COMPARED)
    cells = zip(map(str, labels), *(each.as_written() for each in head.columns), strict=False)
    return count_subheaders(list(map(list, cells)), {"", *MISSING_CODES})


def header_diagnostic(count: int) -> Diagnostic:
    fact = f"Left out {listed_rows(list(range(count)))} of X, as questions or descriptions."
    return Diagnostic("skipped_rows", fact, "If that is data, move it further down.")
