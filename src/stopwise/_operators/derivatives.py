"""The derivatives of a kernel model, f(x) = Σ coefs[i] k(x, Z[i]), with respect to each column.

Each function returns their squares, summed over the rows of X and the outputs, up to a factor.
"""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from stopwise._operators.arrays import as_dense, dense_columns, inner_products, squared_norms
from stopwise._operators.kernels import squared_distances
from stopwise._types import Array, Matrix

KernelFunction: TypeAlias = Callable[[Matrix, Matrix], Matrix]

# Finite differences take a step of this share of a typical value. A kernel's coefficients can be
# huge and cancel, so rounding is a greater danger than a long step.
_STEP = 1e-3


def of_rbf(kernel: KernelFunction, coefs: Array, X: Matrix, Z: Matrix) -> Array:
    """For k = exp(-gamma |x - z|²), whose gradient is -2 gamma k (x - z)."""
    return _along_differences(kernel(X, Z), coefs, X, Z)


def of_distances(kernel: KernelFunction, coefs: Array, X: Matrix, Z: Matrix) -> Array:
    """For k = φ(|x - z|²), whose gradient is 2 φ' (x - z)."""
    origin = np.zeros((1, 1))
    slopes = _slopes(lambda squares: kernel(np.sqrt(squares), origin), squared_distances(X, Z))
    return _along_differences(slopes, coefs, X, Z)


def of_products(kernel: KernelFunction, coefs: Array, X: Matrix, Z: Matrix) -> Array:
    """For k = φ(x·z), whose gradient is φ' z."""
    slopes = _slopes(lambda products: kernel(products, np.ones((1, 1))), inner_products(X, Z))
    return _summed_squares((slopes * each) @ Z for each in coefs)


def of_laplacian(kernel: KernelFunction, coefs: Array, X: Matrix, Z: Matrix) -> Array:
    """For k = exp(-gamma |x - z|₁), whose gradient is -gamma k sign(x - z)."""
    values, pairs = kernel(X, Z), zip(dense_columns(X), dense_columns(Z), strict=True)
    return np.array([np.sum(((np.sign(x[:, None] - z) * values) @ coefs.T) ** 2) for x, z in pairs])


def by_differences(predict: Callable[[Array], Array], X: Array) -> Array:
    """For any model. It predicts once for each column, so it is the slowest."""
    start, step = predict(X), _STEP * np.sqrt(X.var(axis=0).mean() or 1)
    moves = (step * np.eye(1, X.shape[1], column) for column in range(X.shape[1]))
    return np.array([np.sum((predict(X + move) - start) ** 2) for move in moves])


def _along_differences(slopes: Array, coefs: Array, X: Matrix, Z: Matrix) -> Array:
    rows, weighted = as_dense(X), (slopes * each for each in coefs)
    return _summed_squares(each.sum(axis=1)[:, None] * rows - each @ Z for each in weighted)


def _summed_squares(gradients: Iterable[Array]) -> Array:
    return np.asarray(sum(squared_norms(each.T) for each in gradients))


def _slopes(function: Callable[[Array], Array], arguments: Array) -> Array:
    """Return the finite differences of a function that takes one column of numbers."""
    column, step = arguments.reshape(-1, 1), _STEP * (np.abs(arguments).mean() or 1)
    return (function(column + step) - function(column)).reshape(arguments.shape)


#: By the kernel's name. The others need `by_differences`.
ANALYTIC = {
    "rbf": of_rbf,
    "matern": of_distances,
    "laplacian": of_laplacian,
    "linear": of_products,
    "polynomial": of_products,
    "poly": of_products,
}
