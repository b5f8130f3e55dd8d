"""Finding rows that are copies of each other, exactly or nearly, with no step over all pairs.

Rows are compared in a few random projections, which keep distances roughly as they are (Johnson
and Lindenstrauss, 1984). Equal rows are not always copies: in a few discrete columns, independent
rows are equal by chance, and new rows will be too.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from stopwise._data.groups import firsts_of, sums_by
from stopwise._memory import blocks
from stopwise._operators.arrays import fetched_rows
from stopwise._random import spread_sample
from stopwise._types import Array, Indices, Matrix

_DIMENSIONS, _SAMPLE, _NEIGHBOURS, _LINKS = 10, 128, 48, 4
_RESOLUTION = 2.0**-40  # of a projection's spread. Rows that differ by less are equal.
_GAP = 4.0  # near copies are this many times closer to each other than to any other row
# Fewer repeats than this share hardly flatter a score. Fewer sets of copies are no evidence.
_MANY_REPEATS, _FEWEST_SETS = 0.03, 5
_CLOSE = (
    0.04  # most copies' targets differ by under this share of what other near rows' do, squared
)
_CHANCE = 0.75  # the share of the repeats that chance may explain
_BUNDLES = 61  # many columns are shuffled in this many bundles, which leaves as few repeats
# Sets of more rows may be clusters that new rows join. They are copies only if their targets are
# equal, and they are this small beside the distance to the next set.
_MOST_COPIES, _TIGHT = 8, 0.05


def find_copies(
    X: Matrix, targets: Array, rows: Indices, columns: Indices | None = None
) -> Indices | None:
    """Give each of some rows a number that its copies share, or return None if few are copies.

    `targets` is (targets, rows of X). `columns` says which column of a table each feature is from,
    or has -1 for one to overlook.
    """
    directions = np.random.default_rng(0).standard_normal((X.shape[1], _DIMENSIONS))
    directions[[] if columns is None else columns < 0] = 0
    row_blocks = blocks(X.shape[0], 1 if sparse.issparse(X) else X.shape[1], 2**22)
    points = np.vstack([fetched_rows(X, block) @ directions for block in row_blocks])[rows]
    if len(rows) < 2 * _FEWEST_SETS or not 0 < (spread := points[:, 0].std()) < np.inf:
        return None
    equal = _codes(points[:, 0], spread)
    tree = KDTree(points[firsts_of(equal)], balanced_tree=False, compact_nodes=False)
    codes = _near_copies(tree)[equal]
    sizes = np.bincount(codes)
    if (n_repeats := len(rows) - len(sizes)) < _MANY_REPEATS * len(rows):
        return None
    # A class that is far from all others would look like one set of copies.
    if np.count_nonzero(sizes > 1) < max(_FEWEST_SETS, 2 * len(targets) + 1):
        return None
    within, between, tightness = _disagreements(points, targets[:, rows], codes)
    if within.mean() >= between / 2 or np.median(within) > _CLOSE * between:
        return None
    if np.median(sizes) > _MOST_COPIES and (within.any() or tightness > _TIGHT):
        return None
    shuffled = _with_shuffled_columns(fetched_rows(X, rows), directions[:, 0], columns)
    return None if len(rows) - _codes(shuffled, spread).max() - 1 > _CHANCE * n_repeats else codes


def _codes(values: Array, spread: float) -> Indices:
    return np.asarray(pd.factorize(np.round(values / (_RESOLUTION * spread)))[0])


def _near_copies(tree: KDTree) -> Indices:
    """Label the sets of points that are linked by distances far shorter than any others."""
    alone = np.arange(tree.n)
    if tree.n <= 2 * _FEWEST_SETS or not (radius := _radius(tree)):
        return alone
    _, others = tree.query(tree.data, 1 + _LINKS, distance_upper_bound=radius, workers=-1)
    starts, ranks = np.nonzero(others < tree.n)
    links = sparse.coo_array((np.ones(len(starts)), (starts, others[starts, ranks])), (tree.n,) * 2)
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)


def _radius(tree: KDTree) -> float:
    """Return a distance within which many points have a neighbour, and just past which few do.

    Among independent points, a ball that is four times as wide holds at least four times as many.
    """
    sample = tree.data[spread_sample(np.arange(tree.n), _SAMPLE)]
    distances = tree.query(sample, min(_NEIGHBOURS, tree.n))[0][:, 1:]
    radii = np.outer([1, 2], np.sort(distances[:, 0])[_FEWEST_SETS + 2 :: 6]).reshape(-1, 1)
    beyond = np.where(distances > radii[:, None], distances, distances[:, -1:]).min(axis=2)
    n_close, n_crowded = np.sum(distances[:, 0] <= radii, 1), np.sum(beyond < _GAP * radii, 1)
    return float(radii[4 * n_crowded < n_close].max(initial=0) * np.sqrt(_GAP))


def _disagreements(points: Array, targets: Array, codes: Indices) -> tuple[Array, float, float]:
    """Return the squared difference in target within some sets, and from their nearest rows.

    Also return the typical set's width, over the distance to that row.
    """
    sizes, firsts = np.bincount(codes), firsts_of(codes)
    sets = spread_sample(np.flatnonzero(sizes > 1), 8 * _SAMPLE)
    deviations = targets.T - targets.T[firsts][codes]  # which are exactly zero if copies agree
    squares = sums_by(codes, deviations**2) - sums_by(codes, deviations) ** 2 / sizes[:, None]
    tree = KDTree(points[firsts], balanced_tree=False, compact_nodes=False)
    distances, nearest = (own[:, 0] for own in tree.query(points[firsts[sets]], [2], eps=1))
    between = np.mean((targets[:, firsts[sets]] - targets[:, firsts[nearest]]) ** 2)
    lasts = len(codes) - 1 - firsts_of(codes[::-1])
    widths = np.linalg.norm(points[lasts[sets]] - points[firsts[sets]], axis=1)
    within = 2 * squares[sets].mean(axis=1) / (sizes[sets] - 1)
    return within, float(between), float(np.median(widths / distances))


def _with_shuffled_columns(X: Matrix, direction: Array, columns: Indices | None) -> Array:
    """Project the rows after shuffling each column by itself, so that any repeats are by chance."""
    X = X.tocsc() if sparse.issparse(X) else X
    if columns is None:  # Adjacent features that are never both set may be a category's levels.
        overlaps = ((X[:, 1:] != 0) * (X[:, :-1] != 0)).sum(axis=0) > 0
        columns = np.cumsum(np.append(0, overlaps))
    generator, total = np.random.default_rng(0), np.zeros(X.shape[0])
    for bundle in np.unique(bundles := columns % _BUNDLES):
        total += generator.permutation(X[:, bundles == bundle] @ direction[bundles == bundle])
    return total
