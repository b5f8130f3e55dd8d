"""Rows known only through their inner products: kernels, and the dual form of wide data."""

from decimal import Decimal

import numpy as np

from stopwise._memory import Budget
from stopwise._operators.arrays import as_dense, fetched_rows, float_type, rows_of
from stopwise._operators.base import Features, StoredOperator
from stopwise._operators.devices import HOST, Device, device_of, fetch, namespace
from stopwise._threads import shares, thread_map
from stopwise._types import Array, Indices, Matrix

# Up to this many vectors, one matrix-vector product each beats a matrix product.
_FEW_VECTORS = 8
# Those products take this many rows of the matrix at a time, so that the rows stay in cache.
_PANEL_ROWS = 4
# Entries count as rounded only if their last digit is at most this share of the largest of them.
_COARSEST_UNIT = 5e-3


class Dual(StoredOperator):
    """A symmetric matrix of inner products, with a coefficient for each row."""

    is_dual = is_kernel = True

    def adjoint(self, residuals: Array) -> Array:
        """Return the residuals, which are the gradient's dual coefficients already."""
        return residuals

    def mean_row(self, weights: Array) -> Array:
        return np.asarray(self.forward(weights[None])[0])


class Gram(Dual):
    """A Gram matrix that is stored whole."""

    def __init__(self, matrix: Matrix, features: Features) -> None:
        self._matrix, self.device, self.features = matrix, device_of(matrix), features
        self.n_rows = self.n_coefs = matrix.shape[0]

    @classmethod
    def precomputed(cls, matrix: Matrix, features: Features) -> "Gram":
        """Wrap the user's kernel matrix of the training rows."""
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(
                f"With kernel='precomputed', X must be the square matrix of kernel values "
                f"between the training rows; got shape {tuple(matrix.shape)}."
            )
        unit = _last_digit(matrix)
        gram = cls(require_symmetric(as_dense(matrix), unit), features)
        gram.entry_error = unit / 2
        return gram

    def forward(self, coefs: Array, rows: Indices | None = None) -> Array:
        matrix = self._matrix
        if rows is not None or self.device is not HOST:
            columns = matrix if rows is None else rows_of(matrix, rows).T
            return np.asarray(fetch(self.device.put(coefs) @ columns))
        if len(coefs) > _FEW_VECTORS:
            work = len(coefs) * matrix.size // 4
            return np.hstack(thread_map(lambda s: coefs @ matrix[s].T, shares(self.n_rows), work))
        # BLAS repacks its whole operand for a matrix product, which costs more than a few
        # vectors do. Instead, apply every vector to a panel of rows while that is in cache.
        n_panels = self.n_rows // _PANEL_ROWS
        whole = n_panels * _PANEL_ROWS
        panels = matrix[:whole].reshape(n_panels, 1, _PANEL_ROWS, self.n_rows)
        vectors = np.ascontiguousarray(coefs)[:, :, None]
        parts = thread_map(lambda share: panels[share] @ vectors, shares(n_panels), panels.size)
        products = np.concatenate(parts).transpose(1, 0, 2, 3).reshape(len(coefs), whole)
        return np.hstack([products, coefs @ matrix[whole:].T])

    def submatrix(self, rows: Indices) -> Matrix:
        """Return a copy of the inner products of `rows` with each other."""
        return self.device.xp.take(rows_of(self._matrix, rows), self.device.put(rows), axis=1)

    def squared_lengths(self) -> Array:
        return np.asarray(fetch(self.device.xp.linalg.diagonal(self._matrix)))

    def inner_products(self, rows: Indices) -> Array:
        return np.asarray(fetch(rows_of(self._matrix, rows)))


def _last_digit(matrix: Matrix) -> float:
    """Return the unit of the last decimal digit in the largest entries, such as 1e-4 for 0.1234.

    That covers rounding to a number of decimals, or of significant digits. It is 0 if the entries
    have so few digits that they are more likely exact, as counts are.
    """
    rows = as_dense(fetched_rows(matrix, slice(0, matrix.shape[0], 1 + matrix.shape[0] // 16)))
    largest = np.unique(np.abs(rows).astype(float_type(matrix)))[-101:]
    # NumPy prints the shortest decimal that gives back the same number, in float32 too.
    exponents = [Decimal(str(value)).normalize().as_tuple().exponent for value in largest]
    unit = 10.0 ** int(sorted(exponents)[len(exponents) // 2])
    return unit if unit <= _COARSEST_UNIT * largest[-1] else 0.0


def require_symmetric(matrix: Matrix, unit: float = 0.0) -> Matrix:
    """Make a kernel matrix exactly symmetric, or raise if its asymmetry is more than rounding.

    Two entries that were rounded separately can differ by one `unit` of their last digit.
    """
    xp, bands = namespace(matrix), device_of(matrix).blocks(*matrix.shape)
    largest = max(float(xp.max(matrix)), -float(xp.min(matrix)))
    gap = max(float(xp.max(xp.abs(matrix[band, :] - matrix[:, band].T))) for band in bands)
    if gap > 1e-5 * largest + unit:
        raise ValueError(
            f"The kernel matrix is not symmetric: K[i, j] and K[j, i] differ by up to {gap:.3g}. "
            "Check that its rows and columns are the same samples in the same order."
        )
    matrix = (matrix + matrix.T) / 2 if gap > 1e-14 * largest else matrix
    return np.ascontiguousarray(matrix) if xp is np else matrix


def require_room_to_decompose(size: int, device: Device, budget: Budget, n_more: int = 0) -> None:
    """Raise unless an eigendecomposition of this size fits, with `n_more` values on the host."""
    purpose = f"Decomposing a {size:,} by {size:,} matrix"
    advice = "Use engine='krylov' with stop='cv', which only multiplies by the data."
    budget.require(6 * size**2 + n_more, purpose, advice)
    device.budget(budget).require(6 * size**2, purpose, advice)
