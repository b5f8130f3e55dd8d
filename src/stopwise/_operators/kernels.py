"""Kernel functions. Each maps two blocks of float64 rows to the matrix of their values."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import gammaln, kve
from sklearn.metrics.pairwise import manhattan_distances

from stopwise._checks import check_count, check_number
from stopwise._memory import blocks
from stopwise._operators.linear import inner_products, squared_norms
from stopwise._types import Array, Matrix

Kernel: TypeAlias = Callable[[Matrix, Matrix], Array]

# Up to this many columns, taking differences is as fast as a matrix product.
_FEW_COLUMNS = 16


def squared_distances(X: Matrix, Z: Matrix) -> Array:
    """Return squared Euclidean distances, accurate even between rows that nearly coincide."""
    if X.shape[1] <= _FEW_COLUMNS and not sparse.issparse(X):
        return np.asarray(cdist(X, Z, "sqeuclidean"))
    norms = squared_norms(X)[:, None] + squared_norms(Z)
    distances: Array = norms - 2 * inner_products(X, Z)
    # That subtraction cancels for close pairs, so take their differences instead.
    left, right = np.nonzero(distances < 1e-3 * norms)
    for block in blocks(len(left), X.size // X.shape[0]):
        distances[left[block], right[block]] = squared_norms(X[left[block]] - Z[right[block]])
    return distances


def linear(X: Matrix, Z: Matrix, gamma: None) -> Array:
    """Return x·z. There is no bandwidth."""
    return inner_products(X, Z)


def rbf(X: Matrix, Z: Matrix, gamma: float) -> Array:
    """Return exp(-gamma |x - z|²)."""
    exponents = squared_distances(X, Z)
    exponents *= -gamma
    return np.exp(exponents, out=exponents)


def laplacian(X: Matrix, Z: Matrix, gamma: float) -> Array:
    """Return exp(-gamma |x - z|₁)."""
    if sparse.issparse(X):
        # scikit-learn's sparse distances take 32-bit indices only.
        X, Z = (
            sparse.csr_array((A.data, *sparse.safely_cast_index_arrays(A, np.int32)), A.shape)
            for A in (X, Z)
        )
    return np.asarray(np.exp(-gamma * manhattan_distances(X, Z)))


def matern(X: Matrix, Z: Matrix, gamma: float, *, nu: float = 1.5) -> Array:
    """Return the Matérn kernel whose limit for large `nu` is `rbf` at the same gamma."""
    r = np.sqrt(4 * nu * gamma * squared_distances(X, Z))
    if nu in (0.5, 1.5, 2.5):
        return np.asarray((1 + (nu > 1) * r + (nu > 2) * r**2 / 3) * np.exp(-r))
    with np.errstate(divide="ignore", invalid="ignore"):
        log = (1 - nu) * math.log(2) - gammaln(nu) + nu * np.log(r) + np.log(kve(nu, r)) - r
    # The Bessel function overflows only where r is so small that the kernel is 1.
    return np.exp(np.where(np.isfinite(log), log, np.where(r < 1, 0, -np.inf)))


def polynomial(X: Matrix, Z: Matrix, gamma: float, *, degree: int = 3, coef0: float = 1) -> Array:
    """Return (gamma x·z + coef0) ** degree."""
    with np.errstate(over="ignore"):
        return (gamma * inner_products(X, Z) + coef0) ** int(degree)


def ntk(X: Matrix, Z: Matrix, gamma: float, *, depth: int = 1, coef0: float = 1) -> Array:
    """Return the tangent kernel of an infinitely wide ReLU network with `depth` hidden layers.

    The first layer's covariance is gamma x·z + coef0, and later layers preserve its diagonal.
    """
    (x_norms, x_units), (z_norms, z_units) = (_on_sphere(A, gamma, coef0) for A in (X, Z))
    # Carry 1 - cos(angle): the arccosine of a number near 1 would lose half its digits.
    versine = squared_distances(x_units, z_units) / 2
    tangent = 1 - versine
    for _ in range(int(depth)):
        angle = 2 * np.arcsin(np.sqrt(np.clip(versine / 2, 0, 1)))
        versine = versine - (np.sin(angle) - angle * np.cos(angle)) / np.pi
        tangent = tangent * (1 - angle / np.pi) + (1 - versine)
    return np.outer(x_norms, z_norms) * tangent


def _on_sphere(X: Matrix, gamma: float, coef0: float) -> tuple[Array, Matrix]:
    """Return the lengths and directions of the rows [sqrt(gamma) x, sqrt(coef0)]."""
    columns = [math.sqrt(gamma) * X, np.full((X.shape[0], 1), math.sqrt(coef0))]
    rows = sparse.hstack(columns, format="csr") if sparse.issparse(X) else np.hstack(columns)
    norms = np.sqrt(squared_norms(rows))
    return norms, sparse.diags_array(1 / np.where(norms > 0, norms, 1)) @ rows


KERNELS: dict[str, Callable[..., Array]] = {
    "linear": linear,
    "rbf": rbf,
    "laplacian": laplacian,
    "matern": matern,
    "polynomial": polynomial,
    "poly": polynomial,
    "ntk": ntk,
}
TRANSLATION_INVARIANT = ("rbf", "laplacian", "matern")

_PARAMETER_CHECKS: dict[str, Callable[[str, object], None]] = {
    # Past 30 the Bessel function overflows at distances where the kernel is not yet 1.
    "nu": partial(check_number, above=0, at_most=30),
    "degree": check_count,
    "depth": check_count,
    "coef0": check_number,
}


def named_kernel(name: str, gamma: float | None, params: Mapping[str, Any]) -> Kernel:
    """Return the kernel of this name, with its parameters checked and bound."""
    known = list(inspect.signature(KERNELS[name]).parameters)[3:]
    for key, value in params.items():
        if key not in known:
            raise ValueError(
                f"kernel_params has {key!r}, but kernel={name!r} takes "
                f"{' and '.join(map(repr, known)) or 'none'}. The bandwidth is set by gamma=."
            )
        _PARAMETER_CHECKS[key](f"kernel_params[{key!r}]", value)
    return partial(KERNELS[name], gamma=gamma, **params)


def scale_gamma(name: str, X: Matrix, weights: Array) -> float:
    """Return 1 / (n_features * variance of all entries of X), with rows weighted.

    The Laplacian kernel's distance is not squared, so it takes the standard deviation instead.
    """
    n_features = X.shape[1]
    if sparse.issparse(X):
        stored = np.diff(X.indptr)
        values = np.append(X.data, 0.0)
        shares = np.append(np.repeat(weights, stored), weights @ (n_features - stored))
    else:
        values, shares = X.ravel(), np.repeat(weights, n_features)
    # Measuring from one of the values gives a constant X a variance of exactly zero.
    values = np.subtract(values, values[np.argmax(shares)], dtype=np.float64)
    variance = np.average((values - np.average(values, weights=shares)) ** 2, weights=shares)
    spread = math.sqrt(variance) if name == "laplacian" else variance
    return float(1 / (n_features * spread)) if spread > 0 else 1.0
