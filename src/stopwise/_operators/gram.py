"""Rows known only through their inner products: kernels, and the dual form of wide data."""

from abc import ABC
from typing import Any

import numpy as np

from stopwise._memory import Budget, blocks
from stopwise._operators.arrays import as_dense, require_finite, rows_of
from stopwise._operators.base import Features, StoredOperator
from stopwise._operators.kernel_features import KernelFeatures, PrecomputedFeatures
from stopwise._operators.places import HOST, Place, fetch, namespace, place_of
from stopwise._threads import shares, thread_map
from stopwise._types import Array, Indices, Matrix

# Up to this many vectors, one matrix-vector product each beats a matrix product.
_FEW_VECTORS = 8
_PANEL_ROWS = 4
# The share of the memory that kernel values may take. The engine needs the rest.
_ROOM = 0.75


class Dual(StoredOperator, ABC):
    """A symmetric matrix of inner products, with a coefficient for each row."""

    is_dual = is_kernel = True

    def adjoint(self, residuals: Array) -> Array:
        """Return the residuals, which are the gradient's dual coefficients already."""
        return residuals

    def mean_row(self, weights: Array) -> Array:
        """Return the weighted mean of the matrix's rows."""
        return np.asarray(self.forward(weights[None])[0])


class Gram(Dual):
    """The matrix, held whole."""

    def __init__(self, matrix: Matrix, features: Features) -> None:
        self._matrix, self.place, self.features = matrix, place_of(matrix), features
        self.n_rows = self.n_coefs = matrix.shape[0]

    @classmethod
    def precomputed(cls, matrix: Matrix) -> "Gram":
        """Wrap the user's kernel matrix of the training rows."""
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(
                f"With kernel='precomputed', X must be the square matrix of kernel values "
                f"between the training rows; got shape {tuple(matrix.shape)}."
            )
        return cls(require_symmetric(as_dense(matrix)), PrecomputedFeatures())

    def forward(self, coefs: Array, rows: Indices | None = None) -> Array:
        """Return the predictions for `rows`, by default all."""
        matrix = self._matrix
        if rows is not None or len(coefs) > _FEW_VECTORS or self.place is not HOST:
            columns = matrix if rows is None else rows_of(matrix, rows).T
            return np.asarray(fetch(self.place.put(coefs) @ columns))
        # BLAS repacks its whole operand for a matrix product, which costs more than a few
        # vectors do. Instead, apply every vector to a panel of rows while that is in cache.
        n_panels = self.n_rows // _PANEL_ROWS
        whole = n_panels * _PANEL_ROWS
        panels = matrix[:whole].reshape(n_panels, 1, _PANEL_ROWS, self.n_rows)
        vectors = np.ascontiguousarray(coefs)[:, :, None]
        parts = thread_map(lambda share: panels[share] @ vectors, shares(n_panels), panels.size)
        products = np.concatenate(parts).transpose(1, 0, 2, 3).reshape(len(coefs), whole)
        return np.hstack([products, coefs @ matrix[whole:].T])

    def among(self, rows: Indices) -> Matrix:
        """Return a copy of the inner products of `rows` with each other."""
        return self.place.xp.take(rows_of(self._matrix, rows), self.place.put(rows), axis=1)

    def squared_lengths(self) -> Array:
        """Return the matrix's diagonal."""
        return np.asarray(fetch(self.place.xp.linalg.diagonal(self._matrix)))

    def _inner_products(self, rows: Indices) -> Array:
        return np.asarray(fetch(rows_of(self._matrix, rows)))


class TiledGram(Dual):
    """A kernel matrix as the tiles of its lower half. Those that do not fit are recomputed."""

    features: KernelFeatures

    def __init__(self, features: KernelFeatures, place: Place, n_values_kept: float = 0) -> None:
        self.features, self.place = features, place
        self._centres = features.centres_at(place)
        self.n_rows = self.n_coefs = self._centres.shape[0]
        bands = blocks(self.n_rows, 1, place.tile)
        self._bands = [(band, rows_of(self._centres, band)) for band in bands]
        self._n_tiles_kept = n_values_kept // place.tile**2
        self._kept: dict[tuple[int, int], Matrix] = {}
        self._work = features.work(self.n_rows**2)

    def whole(self) -> Matrix:
        """Return the matrix."""
        matrix = self.place.zeros(self.n_rows, self.n_rows)

        def fill(i: int) -> None:
            for j in range(i + 1):
                rows, columns, tile = self._bands[i][0], self._bands[j][0], self._tile(i, j)
                matrix[rows, columns], matrix[columns, rows] = tile, tile.T

        self.place.map(fill, reversed(range(len(self._bands))), self._work)
        return matrix

    def forward(self, coefs: Array, rows: Indices | None = None) -> Array:
        """Return the predictions for `rows`, by default all."""

        def total(first: int) -> Any:
            products = place.zeros(*coefs.shape)
            # Bands grow longer, so each thread takes them in turn.
            for i in range(first, len(self._bands), n_threads):
                for j in range(i + 1):
                    own, other, tile = self._bands[i][0], self._bands[j][0], self._tile(i, j)
                    products[:, other] += placed[:, own] @ tile
                    if j < i:
                        products[:, own] += placed[:, other] @ tile.T
            return fetch(products)

        place, placed = self.place, self.place.put(coefs)
        n_threads = len(place.shares(len(self._bands)))
        predictions: Array = np.sum(place.map(total, range(n_threads), self._work), axis=0)
        return predictions if rows is None else predictions[:, rows]

    def squared_lengths(self) -> Array:
        """Return the matrix's diagonal."""
        diagonal = self.place.xp.linalg.diagonal
        return np.concatenate([fetch(diagonal(self._tile(i, i))) for i in range(len(self._bands))])

    def _inner_products(self, rows: Indices) -> Array:
        return np.asarray(fetch(self.features.kernel(rows_of(self._centres, rows), self._centres)))

    def _tile(self, i: int, j: int) -> Matrix:
        if (tile := self._kept.get((i, j))) is None:
            tile = require_finite(self.features.kernel(self._bands[i][1], self._bands[j][1]))
            if i == j and self.features.name is None:
                tile = require_symmetric(tile)
            if i * (i + 1) // 2 + j < self._n_tiles_kept:
                self._kept[i, j] = tile
        return tile


def exact_kernel(features: KernelFeatures, place: Place, budget: Budget) -> Dual:
    """Return the kernel between all centres, with as much of it held as memory allows."""
    room = _ROOM * place.budget(budget).limit / 8
    if features.centres.shape[0] ** 2 > room:
        return TiledGram(features, place, room)
    return Gram(TiledGram(features, place).whole(), features)


def require_symmetric(matrix: Matrix) -> Matrix:
    """Return a kernel matrix that is symmetric to rounding as one that is exactly so."""
    xp, bands = namespace(matrix), place_of(matrix).blocks(*matrix.shape)
    largest = max(float(xp.max(matrix)), -float(xp.min(matrix)))
    gap = max(float(xp.max(xp.abs(matrix[band, :] - matrix[:, band].T))) for band in bands)
    if gap > 1e-5 * largest:
        raise ValueError(
            f"The kernel matrix is not symmetric: K[i, j] and K[j, i] differ by up to {gap:.3g}. "
            "Check that its rows and columns are the same samples in the same order."
        )
    matrix = (matrix + matrix.T) / 2 if gap > 1e-14 * largest else matrix
    return np.ascontiguousarray(matrix) if xp is np else matrix
