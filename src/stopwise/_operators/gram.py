"""Rows known only through their inner products: kernels, and the dual form of wide data."""

import itertools
import math
from abc import ABC
from typing import Any, NamedTuple

import numpy as np

from stopwise._memory import Budget, blocks
from stopwise._operators.arrays import as_dense, require_finite, rows_of
from stopwise._operators.base import Features, StoredOperator
from stopwise._operators.kernel_features import KernelFeatures, PrecomputedFeatures
from stopwise._operators.places import HOST, Place, fetch, namespace, place_of
from stopwise._operators.thin import Multiplier
from stopwise._threads import shares, thread_map
from stopwise._types import Array, Indices, Matrix

# Up to this many vectors, one matrix-vector product each beats a matrix product.
_FEW_VECTORS = 8
_PANEL_ROWS = 4
# Long rows are read fastest, as long as the vectors beside them stay in cache.
_TILE_WIDTH = 4096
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


class _Tile(NamedTuple):
    """Part of the lower half of a symmetric matrix: a square on its diagonal, or else below it."""

    rows: slice
    columns: slice

    @property
    def is_mirrored(self) -> bool:
        """Whether its transpose stands for part of the upper half."""
        return self.rows != self.columns


class TiledGram(Dual):
    """A kernel matrix as the tiles of its lower half. Those that do not fit are recomputed."""

    features: KernelFeatures

    def __init__(self, features: KernelFeatures, place: Place, n_values_kept: float = 0) -> None:
        self.features, self.place = features, place
        self._centres = features.centres_at(place)
        self.n_rows = self.n_coefs = self._centres.shape[0]
        self._bands = [
            [_Tile(rows, columns) for columns in (*blocks(rows.start, 1, _TILE_WIDTH), rows)]
            for rows in blocks(self.n_rows, 1, place.tile)
        ]
        # Until the band that would pass the limit.
        self._n_rows_kept = math.sqrt(2 * n_values_kept) - place.tile
        self._kept: dict[tuple[int, int], Matrix] = {}
        self._work, self._multiplier = features.work(self.n_rows**2), Multiplier.of(self.n_rows**2)

    def whole(self) -> Matrix:
        """Return the matrix."""
        matrix = self.place.zeros(self.n_rows, self.n_rows)

        def fill(band: list[_Tile]) -> None:
            for tile in band:
                values = self._values(tile)
                matrix[tile.rows, tile.columns], matrix[tile.columns, tile.rows] = values, values.T

        self.place.map(fill, reversed(self._bands), self._work)
        return matrix

    def forward(self, coefs: Array, rows: Indices | None = None) -> Array:
        """Return the predictions for `rows`, by default all."""

        def total(first: int) -> Any:
            products = place.zeros(*coefs.shape)
            # Bands grow longer, so threads take them in turn, there and back to even things out.
            bands = self._bands[::-1]
            turns = bands[first :: 2 * n_threads] + bands[2 * n_threads - 1 - first :: 2 * n_threads]
            for tile in itertools.chain(*turns):
                right, left = placed[:, tile.columns], placed[:, tile.rows]
                if tile.is_mirrored:
                    by_right, by_left = self._multiplier.both(right, left, self._values(tile))
                    products[:, tile.columns] += by_left
                else:
                    by_right = self._multiplier.forward(right, self._values(tile))
                products[:, tile.rows] += by_right
            return fetch(products)

        place, placed = self.place, self.place.put(coefs)
        n_threads = len(place.shares(len(self._bands)))
        predictions: Array = np.sum(place.map(total, range(n_threads), self._work), axis=0)
        return predictions if rows is None else predictions[:, rows]

    def squared_lengths(self) -> Array:
        """Return the matrix's diagonal."""
        diagonal = self.place.xp.linalg.diagonal
        return np.concatenate([fetch(diagonal(self._values(band[-1]))) for band in self._bands])

    def _inner_products(self, rows: Indices) -> Array:
        return np.asarray(fetch(self.features.kernel(rows_of(self._centres, rows), self._centres)))

    def _values(self, tile: _Tile) -> Matrix:
        if (values := self._kept.get(corner := (tile.rows.start, tile.columns.start))) is None:
            values = require_finite(self.features.kernel(*(rows_of(self._centres, s) for s in tile)))
            if self.features.name is None and not tile.is_mirrored:
                values = require_symmetric(values)
            if tile.rows.stop <= self._n_rows_kept:
                self._kept[corner] = values
        return values


def exact_kernel(
    features: KernelFeatures, place: Place, budget: Budget, *, is_decomposed: bool
) -> Dual:
    """Return the kernel between all centres, with as much of it held as memory allows."""
    room, size = _ROOM * place.budget(budget).limit / 8, features.centres.shape[0] ** 2
    # A pass takes as long as reading does, and only compiled loops can read half instead.
    is_halved = place is HOST and Multiplier.of(size).is_large and not is_decomposed
    if is_halved or size > room:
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
