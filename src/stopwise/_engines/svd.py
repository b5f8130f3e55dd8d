"""The singular value decomposition of a matrix whose columns may differ greatly in length."""

import numpy as np
from scipy.linalg import lapack

from stopwise._types import Array

# Columns whose lengths differ more than this need Jacobi's method to keep the short ones exact.
_GRADED = 1e3
# Jacobi's method is ten times slower. With over 100 rows and columns, try the ordinary SVD first.
# Keep it if each singular value is over 1e-6 of the largest, so that ten digits are correct, or is
# within rounding of zero.
_LARGE, _RESOLVED, _ZERO = 100, 1e-6, 1e-15


def accurate_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """Return U, the singular values and V', to an accuracy that columns' units do not spoil."""
    if not matrix.size:
        return np.empty((len(matrix), 0)), np.empty(0), np.empty((0, matrix.shape[1]))
    lengths = np.linalg.norm(matrix, axis=0)
    if lengths.max() <= _GRADED * lengths.min():
        return np.linalg.svd(matrix, full_matrices=False)
    if min(matrix.shape) > _LARGE and lengths.min() > _RESOLVED * lengths.max():
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        values[values < _ZERO * values[0]] = 0
        if values[values > 0][-1] > _RESOLVED * values[0]:
            return left, values, right
    if matrix.shape[0] >= matrix.shape[1]:
        return _jacobi_svd(matrix)
    right, values, left = _jacobi_svd(matrix.T)
    return left.T, values, right.T


def _jacobi_svd(tall: Array) -> tuple[Array, Array, Array]:
    # joba=2 pivots rows and columns, which keeps relative accuracy under any scaling of either.
    values, left, right, scaling, _, status = lapack.dgejsv(tall, joba=2, jobp=0)
    if status:
        raise np.linalg.LinAlgError("The SVD of X did not converge. Standardise its columns.")
    return left, values * (scaling[0] / scaling[1]), right.T
