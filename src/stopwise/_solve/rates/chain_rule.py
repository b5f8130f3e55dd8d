"""A kernel's matrix as a function of the columns' rates, with its vector-Jacobian product."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse

from stopwise._features.kernel import Kernel
from stopwise._operators.arrays import dense_columns
from stopwise._operators.devices import HOST, Device, fetch
from stopwise._operators.kernels import TRANSLATION_INVARIANT, kernel_function
from stopwise._operators.scaling import Scaling
from stopwise._types import Array, Matrix

# The relative steps of finite differences. A user's kernel may round more than ours do.
_STEP, _USERS_STEP = 1e-6, 1e-3

#: Takes a symmetric gradient in the kernel's matrix to the gradient in the rates' logarithms.
Pullback: TypeAlias = Callable[[Array], Array]


def kernel_and_pullback(
    kernel: Kernel, X: Matrix, rates: Array, device: Device = HOST
) -> tuple[Array, Pullback]:
    """Return the matrix of standardised rows at these rates. A user's kernel runs on `device`."""
    function = kernel_function(kernel.name, kernel.gamma, kernel.params)

    def terms() -> Iterator[Array]:
        pairs = zip(rates, dense_columns(X), strict=True)
        return (rate * function(x[:, None], x[:, None]) for rate, x in pairs)

    def users(Z: Matrix) -> Array:
        return np.asarray(fetch(function(placed := device.put(Z), placed)))

    if kernel.name == "additive":
        return np.asarray(sum(terms())), lambda G: np.array([np.vdot(G, term) for term in terms()])
    Z = Scaling(np.sqrt(rates)).rows(X)
    if callable(kernel.name):
        return (K := users(Z)), partial(_by_differences, users, Z, K)
    K = function(Z, Z)
    if kernel.name == "laplacian":
        return K, lambda G: -kernel.gamma / 2 * _summed_distances(G * K, Z)
    return K, partial(_of_rotation_invariant, function, kernel.name in TRANSLATION_INVARIANT, Z, K)


def _of_rotation_invariant(
    function: Callable[[Matrix, Matrix], Array], is_radial: bool, Z: Matrix, K: Array, G: Array
) -> Array:
    """For a function of |x|², |z|² and x·z, whose partial derivatives serve every column."""
    # A new column adds h to |x|² if only x has it, and to all three arguments if both rows do.
    h, ones = _STEP * Z.shape[1], np.ones((len(K), 1))
    stack = partial(sparse.hstack, format="csr") if sparse.issparse(Z) else np.hstack
    with_it, without = (stack([Z, value * ones]) for value in (np.sqrt(h), 0))
    by_norm = function(with_it, without) - K
    by_product = (0 if is_radial else function(with_it, with_it) - K) - by_norm - by_norm.T
    of_norms = 2 * np.sum(G * by_norm, axis=1) @ (Z * Z)
    return np.asarray((of_norms + (Z * ((G * by_product) @ Z)).sum(axis=0)) / h)


def _summed_distances(W: Array, Z: Matrix) -> Array:
    """Return, for each column z, the sum over i and k of W[i, k] |z[i] - z[k]|."""
    return np.array([np.vdot(W, np.abs(z[:, None] - z)) for z in dense_columns(Z)])


def _by_differences(matrix: Callable[[Matrix], Array], Z: Matrix, K: Array, G: Array) -> Array:
    """For any kernel. It computes the matrix again for each column, so it is the slowest."""
    steps = (_USERS_STEP * (np.arange(Z.shape[1]) == column) for column in range(Z.shape[1]))
    moved = (matrix(Scaling(np.exp(step / 2)).rows(Z)) for step in steps)
    return np.array([np.vdot(G, values - K) for values in moved]) / _USERS_STEP
