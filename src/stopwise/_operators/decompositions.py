"""Every singular value and eigenvalue decomposition, with a second method for when one fails.

Unlike QR or Cholesky, these iterate. LAPACK's fast drivers, which divide and conquer, fail to
converge on a few ordinary matrices, and which ones depends on the processor and on the number of
threads. QR iteration is several times slower, and takes over then.
"""

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError

from stopwise._operators.devices import fetch, namespace
from stopwise._types import Array, Matrix

# Columns whose lengths differ more than this need Jacobi's method to keep the short ones exact.
_GRADED = 1e3
# Jacobi's method is ten times slower. With over 100 rows and columns, try the ordinary SVD first.
# Keep it if each singular value is over 1e-6 of the largest, so that ten digits are correct, or is
# within rounding of zero.
_LARGE, _RESOLVED, _ZERO = 100, 1e-6, 1e-15


def svd(matrix: Array) -> tuple[Array, Array, Array]:
    """Return U, the singular values and V', each as small as it can be."""
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except LinAlgError:
        return tuple(scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd"))


def accurate_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """Return the `svd`, to an accuracy that the columns' units do not spoil."""
    if not matrix.size:
        return np.empty((len(matrix), 0)), np.empty(0), np.empty((0, matrix.shape[1]))
    lengths = np.linalg.norm(matrix, axis=0)
    if lengths.max() <= _GRADED * lengths.min():
        return svd(matrix)
    if min(matrix.shape) > _LARGE and lengths.min() > _RESOLVED * lengths.max():
        left, values, right = svd(matrix)
        values[values < _ZERO * values[0]] = 0
        if values[values > 0][-1] > _RESOLVED * values[0]:
            return left, values, right
    if matrix.shape[0] >= matrix.shape[1]:
        return _jacobi_svd(matrix)
    right, values, left = _jacobi_svd(matrix.T)
    return left.T, values, right.T


def _jacobi_svd(tall: Array) -> tuple[Array, Array, Array]:
    # joba=2 pivots rows and columns, which keeps relative accuracy under any scaling of either.
    values, left, right, scaling, _, status = scipy.linalg.lapack.dgejsv(tall, joba=2, jobp=0)
    return svd(tall) if status else (left, values * (scaling[0] / scaling[1]), right.T)


def eigenpairs(matrix: Matrix) -> tuple[Array, Array]:
    """Return a symmetric matrix's eigenvalues, descending, and its eigenvectors as rows."""
    linalg = namespace(matrix).linalg
    try:
        values, vectors = map(fetch, linalg.eigh(matrix))
    except getattr(linalg, "LinAlgError", LinAlgError):  # PyTorch has its own
        values, vectors = scipy.linalg.eigh(fetch(matrix), driver="ev")
    return values[::-1], vectors.T[::-1]


def tridiagonal_eigenpairs(diagonal: Array, off_diagonal: Array) -> tuple[Array, Array]:
    """Return a tridiagonal matrix's eigenvalues, ascending, and its eigenvectors as rows."""
    try:
        values, vectors = scipy.linalg.eigh_tridiagonal(diagonal, off_diagonal)
    except LinAlgError:
        values, vectors = scipy.linalg.eigh_tridiagonal(
            diagonal, off_diagonal, lapack_driver="stev"
        )
    return values, vectors.T


def eigenvalues(matrix: Array) -> Array:
    """Return a symmetric matrix's eigenvalues, descending. Without vectors, LAPACK uses QR."""
    return np.asarray(np.linalg.eigvalsh(matrix)[::-1])


def spectral_radius(matrix: Array) -> float:
    """Return the largest size of any square matrix's eigenvalues, which LAPACK finds by QR."""
    return float(np.abs(np.linalg.eigvals(matrix)).max(initial=0))
