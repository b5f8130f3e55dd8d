"""Orthogonal factorisations of the data itself, for spectra that a Gram matrix would blur."""

import numpy as np
from scipy.linalg import lapack

from stopwise._types import Array

# Singular values below this share of the columns that they combine are exact dependences.
RANK_TOLERANCE = 1e-12
# Columns whose lengths differ more than this need Jacobi's method to keep the short ones exact.
_GRADED = 1e3


def triangularise(matrix: Array, right_sides: Array) -> tuple[Array, Array]:
    """Return R and Q' `right_sides`, where `matrix` = QR with as few rows in R as possible."""
    size = min(matrix.shape)
    reflectors, block_factors, _ = lapack.dgeqrt(min(size, 64), matrix)
    rotated, _ = lapack.dgemqrt(reflectors[:, :size], block_factors, right_sides, trans="T")
    return np.triu(reflectors[:size]), rotated[:size].copy()


def thin_svd(matrix: Array, column_lengths: Array) -> tuple[Array, Array, Array]:
    """Return U, the singular values and V', without the null directions.

    Rank and accuracy do not depend on the units of the columns. `column_lengths` are their
    lengths before centring, which set the size of their rounding errors.
    """
    if not matrix.size:
        return np.empty((len(matrix), 0)), np.empty(0), np.empty((0, matrix.shape[1]))
    if column_lengths.max() <= _GRADED * column_lengths.min():
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
    elif matrix.shape[0] >= matrix.shape[1]:
        left, values, right = _jacobi_svd(matrix)
    else:
        right, values, left = (factor.T for factor in _jacobi_svd(matrix.T))
    keep = values > RANK_TOLERANCE * np.linalg.norm(right * column_lengths, axis=1)
    return left[:, keep], values[keep], right[keep]


def _jacobi_svd(tall: Array) -> tuple[Array, Array, Array]:
    # joba=2 pivots rows and columns, which keeps relative accuracy under any scaling of either.
    values, left, right, scaling, _, status = lapack.dgejsv(tall, joba=2, jobp=0)
    if status:
        raise np.linalg.LinAlgError("The SVD of X did not converge. Standardise its columns.")
    return left, values * (scaling[0] / scaling[1]), right.T
