"""A linear function of ramps, which is a sum of a piecewise linear curve in each feature."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from stopwise._caching import cached_property
from stopwise._operators.arrays import as_dense
from stopwise._operators.numba_loops import MANY_ROWS, TILE, ran, tiled
from stopwise._records import record
from stopwise._table.members.ramps import Ramps
from stopwise._types import Array, Indices, Matrix


@record
@dataclass(frozen=True, repr=False)
class Sum:
    """Ramps, with their coefficients."""

    ramps: Ramps
    coef: Array  # (ramps, targets)
    intercept: Array

    def __call__(self, X: Matrix, n_rows: int = 0) -> Array:
        """Return the (rows, targets) sums. X may be a block of `n_rows` rows in all."""
        if max(X.shape[0], n_rows) >= MANY_ROWS and not sparse.issparse(X):
            sums, X = np.empty((len(X), len(self._pieces[-1]) * TILE)), np.ascontiguousarray(X)
            if ran("compiled_models.piecewise_linear", X, *self._pieces, sums):
                return sums[:, : len(self.intercept)]
        if X.shape[0] == 1:  # which is also how a graph is traced
            return self._of_block(X)
        return np.vstack([self._of_block(X[rows]) for rows in self.ramps.blocks(X)])

    def terms(self, values: Matrix, columns: Indices, wanted: slice = slice(None)) -> Array:
        """Return what some columns add, as (rows, columns, targets), given the ramps' values."""
        start, stop, _ = wanted.indices(columns.max() + 1)
        owners, n_targets = columns[self.ramps.features] - start, self.coef.shape[1]
        own = np.flatnonzero((owners >= 0) & (owners < stop - start))
        places = (
            np.repeat(own, n_targets),
            np.add.outer(n_targets * owners[own], range(n_targets)).ravel(),
        )
        coef = sparse.csr_array(
            (self.coef[own].ravel(), places), (len(owners), (stop - start) * n_targets)
        )
        return np.reshape(as_dense(values @ coef), (values.shape[0], -1, n_targets))

    def _of_block(self, X: Matrix) -> Array:
        sums: Array = self.ramps(X) @ self.coef
        sums += self.intercept
        return sums

    @cached_property
    def _pieces(self) -> tuple[Indices, Indices, Array, Array]:
        """The arguments of the compiled loop, which looks up one line for each feature."""
        ramps, knots, lines, of_all = self.ramps, [], [], tiled(self.coef)
        for feature in (features := np.unique(ramps.features)):
            own = ramps.features == feature
            low, high, coef = ramps.low[own], ramps.high[own], of_all[own]
            ends = np.unique([*low[low > -np.inf], *high, np.inf])[:, None]
            # On each piece, a ramp is at one of its ends, or else is the feature itself.
            levels = np.where(ends <= low, low, np.where(ends > high, high, 0)) - ramps.at_zero[own]
            knots.append(ends[:, 0])
            lines.append(np.stack([levels @ coef, ((low < ends) & (ends <= high)) @ coef], axis=1))
        starts = np.cumsum([0, *map(len, knots)])
        table = np.concatenate([*lines, tiled(np.outer([1, 0], self.intercept))[None]])
        by_tile = np.stack(np.split(table, table.shape[2] // TILE, axis=2))
        return features, starts, np.concatenate(knots), by_tile.reshape(-1, len(table), 2 * TILE)
