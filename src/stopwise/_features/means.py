"""Points that stand for rows without being any of them, so that a model can be passed on."""

import numpy as np
from scipy import sparse

from stopwise._memory import blocks
from stopwise._operators.arrays import as_dense, squared_norms
from stopwise._operators.kernels import squared_distances
from stopwise._types import Array, Indices, Mask, Matrix

#: Each point is a mean of this many rows.
ROWS_PER_MEAN = 3
# Equal rows count as one, as they may be one person entered again. From this many on they describe
# nobody in particular, and are their own mean.
_COMMON = 10
_ALMOST = 0.05  # of the rows' usual distance from their mean


class Neighbourhoods:
    """Finds the rows that are nearest to others.

    If rows have `owners`, such as patients, a neighbourhood has one row of each. Otherwise it would
    be one patient's visits, whose mean has the patient's age and height.
    """

    def __init__(self, X: Matrix, owners: Indices | None = None) -> None:
        keys = X @ np.random.default_rng(0).standard_normal(X.shape[1])
        # The product's rounding depends on a row's place, and single precision hides that.
        _, self.distinct, self._codes = np.unique(keys.astype(np.float32), True, True)
        if owners is None or len(np.unique(owners[self.distinct])) < ROWS_PER_MEAN:
            owners = np.arange(len(keys))
        shared = np.unique(self._codes + len(keys) * owners) % len(keys)
        self._X, self._owners = X[self.distinct], owners[self.distinct]
        self._is_common = np.bincount(shared) >= _COMMON

    def seeds(self, most: int, generator: np.random.Generator) -> Indices:
        """Draw the common rows, and a third of the others. Their means seldom overlap."""
        rare = generator.permutation(np.sort(self.distinct[~self._is_common]))
        common = generator.permutation(np.sort(self.distinct[self._is_common]))
        return np.append(common, rare[: max(len(rare) // ROWS_PER_MEAN, 1)])[:most]

    def are_rare_rows(self, points: Matrix) -> Mask:
        """Mark the points that equal a row which few share."""
        is_equal = squared_distances(points, self._X) < 1e-9
        return np.asarray(is_equal[:, ~self._is_common].any(axis=1))

    def shares(self, seeds: Indices) -> sparse.csr_array:
        """Return a matrix that averages each of these rows with its nearest ones."""
        own, count = self._codes[seeds], min(ROWS_PER_MEAN, len(self.distinct))
        X = self._X if sparse.issparse(self._X) else self._X - self._X.mean(axis=0)
        halves, nearest = squared_norms(X) / 2, np.empty((len(own), count), dtype=np.intp)
        for block in blocks(len(own), len(halves), 2**20):
            distances: Array = halves - as_dense(X[own[block]] @ X.T)
            for rank in range(count):  # which is quicker than a partial sort
                nearest[block, rank] = distances.argmin(axis=1)
                distances[self._owners[nearest[block, rank], None] == self._owners] = np.inf
        rows = self.distinct[np.where(self._is_common[own, None], own[:, None], nearest)]
        places = np.repeat(np.arange(len(own)), count), rows.ravel()
        # The plain mean of evenly spaced rows is the middle one, so those get unequal shares.
        unequal = np.arange(count, 0, -1)
        shares = np.where(_have_middle(X, nearest)[:, None], unequal / unequal.sum(), 1 / count)
        return sparse.csr_array((shares.ravel(), places), (len(own), len(self._codes)))


def _have_middle(X: Matrix, sets: Indices) -> Mask:
    """Mark the sets of rows whose mean is almost one of them."""
    each = [X[rows] for rows in sets.T]
    mean = sum(each[1:], each[0]) / len(each)
    distances = np.array([squared_norms(rows - mean) for rows in each])
    return np.asarray(distances.min(axis=0) < _ALMOST**2 * distances.mean(axis=0))


def local_means(
    X: Matrix, most: int, generator: np.random.Generator, owners: Indices | None = None
) -> Matrix:
    """Return at most so many means of neighbouring rows, which are spread as the rows are."""
    rows = Neighbourhoods(X, owners)
    return rows.shares(rows.seeds(most, generator)) @ X
