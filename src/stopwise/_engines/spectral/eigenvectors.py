"""Eigenvectors held as Householder reflectors and the eigenvectors of a tridiagonal matrix.

Multiplying those out is most of the cost of a symmetric eigendecomposition, and a fit needs only
a few combinations of the eigenvectors.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from stopwise._operators.decompositions import tridiagonal_eigenpairs
from stopwise._threads import blas_held
from stopwise._types import Array, Mask

# The workspace of LAPACK's dormqr: its largest block size for each column, and a fixed amount.
_BLOCK, _FIXED = 64, 65 * 64


@dataclass(frozen=True)
class ImplicitEigenvectors:
    """Eigenvectors as the rows of a matrix, which multiplies from either side."""

    inner: Array  # the tridiagonal matrix's eigenvectors, as rows
    reflectors: Array
    scales: Array

    ndim = 2
    __array_ufunc__ = None  # so that NumPy leaves products to us

    @classmethod
    def eigenpairs(cls, matrix: Array) -> tuple[Array, "ImplicitEigenvectors"]:
        """Return the eigenvalues, descending, and eigenvectors of a matrix of 2 rows or more."""
        workspace = int(lapack.dsytrd_lwork(len(matrix))[0])
        packed, diagonal, coupling, scales, _ = lapack.dsytrd(matrix.T, lower=1, lwork=workspace)
        values, vectors = tridiagonal_eigenpairs(diagonal, coupling)
        return values[::-1], cls(vectors[::-1], np.asfortranarray(packed[1:, :-1]), scales)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.inner.shape

    def __getitem__(self, rows: Mask) -> "ImplicitEigenvectors":
        return replace(self, inner=self.inner[rows])

    def __matmul__(self, columns: Array) -> Array:
        return self.inner @ self._reflect(columns, "T")

    def __rmatmul__(self, rows: Array) -> Array:
        return self._reflect((rows @ self.inner).T, "N").T

    def toarray(self) -> Array:
        """Return the eigenvectors as an explicit matrix."""
        return self._reflect(self.inner.T, "N").T

    def _reflect(self, columns: Array, transposition: str) -> Array:
        matrix = columns.reshape(len(columns), -1)
        size = _BLOCK * matrix.shape[1] + _FIXED
        with blas_held():  # SciPy's BLAS threads would busy-wait afterwards, slowing NumPy's
            rest = lapack.dormqr("L", transposition, self.reflectors, self.scales, matrix[1:], size)
        return np.vstack([matrix[:1], rest[0]]).reshape(columns.shape)
