"""What operators do to a matrix, whether it is dense, sparse or on a device."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from stopwise._checks import check_magnitude
from stopwise._memory import blocks
from stopwise._operators.devices import device_of, fetch, is_on_device, namespace
from stopwise._types import Array, Indices, Matrix

_SMALL_TRIANGLE = 48


def float_type(X: Matrix) -> np.dtype[Any]:
    """Return the dtype of results for X: float32 if X is, and otherwise float64."""
    return np.dtype(np.float32 if X.dtype == namespace(X).float32 else np.float64)


def n_stored(X: Matrix) -> int:
    """Return how many values a copy of X holds."""
    return int(X.nnz if sparse.issparse(X) else math.prod(X.shape))


def as_dense(X: Matrix) -> Matrix:
    """Return a matrix as a dense float64 one, on the same device."""
    if is_on_device(X):
        return (xp := namespace(X)).astype(X, xp.float64, copy=False)
    return np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=np.float64)


def rows_of(X: Matrix, rows: Indices | slice, buffer: Array | None = None) -> Matrix:
    """Return some rows of X: a view for a slice, and otherwise a copy, possibly into `buffer`."""
    if is_on_device(X):
        if isinstance(rows, slice):
            return X[rows, :]
        return namespace(X).take(X, rows if is_on_device(rows) else device_of(X).put(rows), axis=0)
    if isinstance(X, np.ndarray) and X.flags.forc and not isinstance(rows, slice):
        if not X.flags.c_contiguous:
            # Data frames are stored by column, and are gathered fastest that way.
            return X.T.take(rows, axis=1).T
        out = buffer[: len(rows)] if buffer is not None and buffer.dtype == X.dtype else None
        # The default mode checks the indices, which makes NumPy copy through a temporary array.
        return X.take(rows, axis=0, out=out, mode="clip")
    return X[rows]


def columns_of(X: Matrix, columns: Indices) -> Matrix:
    """Return a copy of some columns of X."""
    if sparse.issparse(X):
        return X[:, columns]
    return namespace(X).take(X, device_of(X).put(columns), axis=1)


def dense_columns(X: Matrix) -> Iterator[Matrix]:
    """Yield each column of X as a dense vector."""
    if not sparse.issparse(X):
        return (X[:, column] for column in range(X.shape[1]))
    by_column = X.T.tocsr()
    return (values for some in blocks(*by_column.shape) for values in as_dense(by_column[some]))


def fetched_rows(X: Matrix, rows: Indices | slice) -> Matrix:
    """Return a few rows of X in NumPy's memory: sparse if it is, and otherwise in float64."""
    block = rows_of(X, rows)
    return block if sparse.issparse(block) else fetch(as_dense(block))


def inner_products(X: Matrix, Z: Matrix) -> Matrix:
    """Return X Z' as a dense matrix."""
    with np.errstate(over="ignore", invalid="ignore"):
        return as_dense(X @ Z.T)


def squared_norms(X: Matrix) -> Matrix:
    """Return the squared length of each row."""
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X)
    return namespace(X).sum(X * X, axis=1)


def within_range(X: Matrix, *, is_whole: bool = True) -> Matrix:
    """Return rows unchanged, unless a sample of them is too large or too small to multiply."""
    sample = fetched_rows(X, slice(0, X.shape[0], 1 + X.shape[0] // 100))
    check_magnitude("X", abs(sample).max(), is_whole=is_whole)
    return X


def require_finite(products: Matrix) -> Matrix:
    """Return products of the data unchanged, unless they or their squares overflow."""
    xp = namespace(products)
    if 0 not in products.shape and not -1e150 < xp.min(products) <= xp.max(products) < 1e150:
        raise ValueError(
            "X holds values so large that their products overflow. "
            "Rescale it, for instance with StandardScaler."
        )
    return products


def inverse_root(matrix: Array) -> Array:
    """Return L⁻¹, where LL' is this matrix, in its precision. Raise if there is no such L."""
    factor, has_failed = lapack.get_lapack_funcs("potrf", [matrix])(matrix.T)
    if has_failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    _invert_triangle(factor.T)
    return np.asarray(factor.T)


def _invert_triangle(lower: Array) -> None:
    """Work by halves, since products are quicker than LAPACK here, and let other threads run."""
    if len(lower) <= _SMALL_TRIANGLE:
        lower[:] = lapack.get_lapack_funcs("trtri", [lower])(lower, lower=True)[0]
        return
    half = len(lower) // 2
    _invert_triangle(first := lower[:half, :half])
    _invert_triangle(last := lower[half:, half:])
    lower[half:, :half] = -last @ (lower[half:, :half] @ first)


def pivoted_cholesky(matrix: Array, tolerance: float) -> tuple[Array, Indices]:
    """Return R of low rank, such that no diagonal entry of matrix - R'R exceeds `tolerance`.

    Also returns the columns that were pivots, in the order that makes them upper triangular.
    """
    factor, order, rank, _ = lapack.dpstrf(matrix, tol=tolerance)
    # LAPACK takes its first pivot however small it is.
    rank *= bool(matrix.diagonal().max() > tolerance)
    return np.triu(factor[:rank])[:, np.argsort(order)], order[:rank].astype(np.intp) - 1


def triangularise(matrix: Matrix, right_sides: Array) -> tuple[Array, Array, Array]:
    """Factorise `matrix` as QR, with as few rows in R as possible.

    Returns R, Q' `right_sides`, and each right side's squared length outside the span of Q.
    """
    if is_on_device(matrix):
        basis, triangle = namespace(matrix).linalg.qr(matrix)
        sides = device_of(matrix).put(right_sides)
        rotated = basis.T @ sides
        return fetch(triangle), fetch(rotated), fetch(squared_norms((sides - basis @ rotated).T))
    size = min(matrix.shape)
    reflectors, block_factors, _ = lapack.dgeqrt(min(size, 64), matrix)
    rotated, _ = lapack.dgemqrt(reflectors[:, :size], block_factors, right_sides, trans="T")
    return np.triu(reflectors[:size]), rotated[:size].copy(), squared_norms(rotated[size:].T)
