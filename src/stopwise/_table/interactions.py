"""How much of a prediction's variance each pair of columns holds beyond their single effects.

This is the total interaction index of Liu and Owen (2006). Two columns of a row are taken from
another row, singly and together. For a sum over the columns, the two changes add up exactly.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from stopwise._memory import blocks
from stopwise._operators.numba_loops import MANY_ROWS
from stopwise._table.features import mixed
from stopwise._types import Array, Indices, Mask, Matrix

#: Pairs are formed among this many columns.
MOST_PAIRED = 20
_PREDICTIONS, _FEWEST_DRAWS, _MOST_DRAWS, _VALUES = 30_000, 128, 1_024, 2**23


def pair_shares(
    scores: Callable[[Matrix], Array] | None, owners: Indices, rows: Matrix, columns: Indices
) -> dict[tuple[int, int], float]:
    """Return each pair's share of the variance of some scores, largest first. None means a sum."""
    pairs = list(combinations(range(len(columns)), 2))
    shares = np.zeros(len(pairs))
    if pairs and scores:
        count = int(np.clip(_PREDICTIONS // len(pairs), _FEWEST_DRAWS, _MOST_DRAWS))
        # Each row is changed about equally often, and never into itself.
        starts = np.arange(count) % (n_rows := rows.shape[0])
        ends = (starts + np.random.default_rng(0).integers(1, max(n_rows, 2), count)) % n_rows

        def changes(is_taken: Mask) -> Array:
            """Return the (sets, draws, targets) changes, if each set of features is taken."""
            each = []
            for block in blocks(
                len(is_taken) * count, 1, min(MANY_ROWS - 1, _VALUES // len(owners) + 1)
            ):
                sets, draws = np.divmod(np.arange(block.start, block.stop), count)
                X = mixed(rows[starts[draws]], rows[ends[draws]], is_taken[sets])
                each.append(scores(X) - before[starts[draws]])
            return np.vstack(each).reshape(len(is_taken), count, -1)

        before, is_own = scores(rows), owners == columns[:, None]
        (first, second), singly = np.transpose(pairs), changes(is_own)
        excess = changes(is_own[first] | is_own[second]) - singly[first] - singly[second]
        shares = np.mean(excess**2, axis=(1, 2)) / (4 * before.var(axis=0).mean() or 1)
    named = list(combinations(columns.tolist(), 2))
    return {named[own]: float(shares[own]) for own in np.argsort(-shares, kind="stable")}
