"""Rows known only through their inner products: kernels, and the dual form of wide data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from stopwise._memory import blocks
from stopwise._operators.base import Features, StoredOperator, require_finite
from stopwise._operators.kernels import TRANSLATION_INVARIANT, Kernel
from stopwise._operators.linear import LinearFeatures, as_dense
from stopwise._threads import shares, thread_map
from stopwise._types import Array, Indices, Matrix

# Square tiles of this side, with their temporaries, stay in a core's cache.
_TILE = 256
# Up to this many vectors, one matrix-vector product each beats a matrix product.
_FEW_VECTORS = 8
_PANEL_ROWS = 4


class Gram(StoredOperator):
    """A symmetric matrix of inner products, with a coefficient for each row."""

    is_dual = True

    def __init__(self, matrix: Array, features: Features) -> None:
        self.matrix = matrix
        self.features = features
        self.n_rows = self.n_coefs = len(matrix)

    def forward(self, coefs: Array, rows: Indices | None = None) -> Array:
        """Return the predictions for `rows`, by default all."""
        if rows is not None:
            return coefs @ self.matrix[rows].T
        if len(coefs) > _FEW_VECTORS:
            return coefs @ self.matrix
        # BLAS repacks its whole operand for a matrix product, which costs more than a few
        # vectors do. Instead, apply every vector to a panel of rows while that is in cache.
        n_panels = self.n_rows // _PANEL_ROWS
        whole = n_panels * _PANEL_ROWS
        panels = self.matrix[:whole].reshape(n_panels, 1, _PANEL_ROWS, self.n_rows)
        vectors = np.ascontiguousarray(coefs)[:, :, None]
        parts = thread_map(lambda share: panels[share] @ vectors, shares(n_panels), panels.size)
        products = np.concatenate(parts).transpose(1, 0, 2, 3).reshape(len(coefs), whole)
        return np.hstack([products, coefs @ self.matrix[whole:].T])

    def adjoint(self, residuals: Array) -> Array:
        """Return the residuals, which are the gradient's dual coefficients already."""
        return residuals

    def mean_row(self, weights: Array) -> Array:
        """Return the weighted mean of the matrix's rows."""
        return np.asarray(self.forward(weights[None])[0])

    def squared_lengths(self) -> Array:
        """Return the matrix's diagonal."""
        return self.matrix.diagonal()

    def _inner_products(self, rows: Indices) -> Array:
        return self.matrix[rows]


@dataclass(frozen=True)
class KernelFeatures:
    """A built-in kernel's values against the training rows, of which it owns a copy."""

    name: str
    kernel: Kernel
    columns: LinearFeatures
    centres: Matrix

    def operator(self) -> Gram:
        """Evaluate the kernel between all training rows."""
        n_rows = self.centres.shape[0]
        matrix = np.empty((n_rows, n_rows))
        bands = [(band, self.centres[band]) for band in blocks(n_rows, 1, _TILE)]

        def fill(count: int) -> None:
            rows, X = bands[count - 1]
            for columns, Z in bands[:count]:
                tile = require_finite(self.kernel(X, Z))
                matrix[rows, columns], matrix[columns, rows] = tile, tile.T

        thread_map(fill, range(len(bands), 0, -1), 10 * matrix.size)
        return Gram(matrix, self)

    def apply(self, coefs: Array, X: Matrix) -> Array:
        """Return each coefficient vector's predictions for the rows of X."""
        n_rows, n_centres = X.shape[0], self.centres.shape[0]
        as_centres = sparse.csr_array if sparse.issparse(self.centres) else as_dense

        def predict(block: slice) -> Array:
            rows = as_centres(self.columns.operator(X[block]).copy())
            return coefs @ require_finite(self.kernel(rows, self.centres)).T

        work = 10 * n_rows * n_centres
        return np.hstack(thread_map(predict, blocks(n_rows, n_centres), work))

    @property
    def origin(self) -> Array | None:
        """The zero row, if shifting the rows has changed the kernel's values."""
        is_changed = self.columns.shift.any() and self.name not in TRANSLATION_INVARIANT
        return self.columns.origin if is_changed else None


@dataclass(frozen=True)
class CallableFeatures:
    """The user's kernel against the training rows, of which it owns a copy."""

    kernel: Callable[[Matrix, Matrix], Any]
    centres: Matrix
    origin = None

    def operator(self) -> Gram:
        """Evaluate the kernel between all training rows."""
        return Gram(_require_symmetric(self._values(self.centres)), self)

    def apply(self, coefs: Array, X: Matrix) -> Array:
        """Return each coefficient vector's predictions for the rows of X."""
        row_blocks = blocks(X.shape[0], self.centres.shape[0])
        return np.hstack([coefs @ self._values(X[block]).T for block in row_blocks])

    def _values(self, X: Matrix) -> Array:
        values = as_dense(self.kernel(X.astype(np.float64), self.centres))
        if values.shape != (expected := (X.shape[0], self.centres.shape[0])):
            raise ValueError(
                f"The kernel returned shape {values.shape}, not {expected}. It must take two "
                "matrices and return its value for every pair of rows. For a function f of two "
                "single rows, pass functools.partial(sklearn.metrics.pairwise_kernels, metric=f)."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel returned NaN or infinity. Check it on the rows of X.")
        return values


@dataclass(frozen=True)
class PrecomputedFeatures:
    """Rows that already hold kernel values against the training rows."""

    origin = None

    def operator(self, matrix: Matrix) -> Gram:
        """Wrap the training rows' kernel matrix."""
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(
                f"With kernel='precomputed', X must be the square matrix of kernel values "
                f"between the training rows; got shape {matrix.shape}."
            )
        return Gram(_require_symmetric(as_dense(matrix)), self)

    def apply(self, coefs: Array, X: Matrix) -> Array:
        """Return each coefficient vector's predictions for the rows of X."""
        return np.asarray(coefs @ X.T)


def _require_symmetric(matrix: Array) -> Array:
    """Return a kernel matrix that is symmetric to rounding as one that is exactly so."""
    largest = max(matrix.max(), -matrix.min())
    gap = max(np.abs(matrix[band] - matrix[:, band].T).max() for band in blocks(*matrix.shape))
    if gap > 1e-5 * largest:
        raise ValueError(
            f"The kernel matrix is not symmetric: K[i, j] and K[j, i] differ by up to {gap:.3g}. "
            "Check that its rows and columns are the same samples in the same order."
        )
    return np.ascontiguousarray((matrix + matrix.T) / 2 if gap > 1e-14 * largest else matrix)
