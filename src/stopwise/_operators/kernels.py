"""Kernel functions. Each maps two blocks of float64 rows to their values, on the same device."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import gammaln, kve
from sklearn.metrics.pairwise import manhattan_distances

from stopwise._checks import check_count, check_number
from stopwise._graph import is_traced
from stopwise._operators.arrays import (
    as_dense,
    dense_columns,
    inner_products,
    rows_of,
    squared_norms,
)
from stopwise._operators.devices import device_of, fetch, is_on_device, namespace
from stopwise._types import Array, Matrix

# Up to this many columns, taking differences is as fast as a matrix product.
_FEW_COLUMNS = 16
# Up to this gamma |x|², expanding |x - z|² into inner products loses about one digit of an RBF.
_NEAR_ORIGIN = 8.0
#: For these values of nu, the Matérn kernel is a polynomial times an exponential.
HALF_INTEGERS = 0.5, 1.5, 2.5


def squared_distances(X: Matrix, Z: Matrix) -> Matrix:
    """Return squared Euclidean distances, accurate even between rows that nearly coincide."""
    if X.shape[1] <= _FEW_COLUMNS and isinstance(X, np.ndarray):
        return cdist(X, Z, "sqeuclidean")
    norms = squared_norms(X)[:, None] + squared_norms(Z)
    distances = norms - 2 * inner_products(X, Z)
    # That subtraction cancels for close pairs, so take their differences instead.
    xp, is_close = namespace(X), distances < 1e-3 * norms
    left, right = xp.nonzero(is_close)
    width = X.nnz // X.shape[0] if sparse.issparse(X) else X.shape[1]
    if pairs := list(device_of(X).blocks(left.shape[0], width)):
        gaps = (rows_of(X, left[block]) - rows_of(Z, right[block]) for block in pairs)
        distances[is_close] = xp.concat(list(map(squared_norms, gaps)))
    return distances


def laplacian(X: Matrix, Z: Matrix, gamma: float) -> Matrix:
    """Return exp(-gamma |x - z|₁)."""
    if is_on_device(X):
        xp, row_blocks = namespace(X), device_of(X).blocks(X.shape[0], math.prod(Z.shape))
        distances = [xp.sum(xp.abs(X[rows, None, :] - Z), axis=2) for rows in row_blocks]
        return _exp(-gamma * xp.concat(distances))
    if sparse.issparse(X):
        # scikit-learn's sparse distances take 32-bit indices only.
        X, Z = (
            sparse.csr_array((A.data, *sparse.safely_cast_index_arrays(A, np.int32)), A.shape)
            for A in (X, Z)
        )
    return _exp(-gamma * manhattan_distances(X, Z))


def linear(X: Matrix, Z: Matrix, gamma: None) -> Matrix:
    """Return x·z. There is no bandwidth."""
    return inner_products(X, Z)


def rbf(X: Matrix, Z: Matrix, gamma: float) -> Matrix:
    """Return exp(-gamma |x - z|²)."""
    if sparse.issparse(X):
        return _exp(-gamma * squared_distances(X, Z))
    xp, x, z = namespace(X), gamma * squared_norms(X)[:, None], gamma * squared_norms(Z)[:, None]
    left = xp.concat([2 * gamma * X, -x, -xp.ones_like(x)], axis=1)
    exponents = inner_products(left, xp.concat([Z, xp.ones_like(z), z], axis=1))
    # That product suffers cancellation for close pairs far from the origin, so redo those rows.
    if xp.any(is_far := x[:, 0] > _NEAR_ORIGIN):
        exponents[is_far] = -gamma * squared_distances(X[is_far], Z)
    return _exp(exponents)


def _exp(exponents: Matrix) -> Matrix:
    if not is_traced(exponents) and is_on_device(exponents):
        return namespace(exponents).exp(exponents)
    return np.exp(exponents, out=exponents)


def matern(X: Matrix, Z: Matrix, gamma: float, *, nu: float = 1.5) -> Matrix:
    """Return the Matérn kernel whose limit for large `nu` is `rbf` at the same gamma."""
    return matern_of(namespace(X).sqrt(4 * float(nu) * gamma * squared_distances(X, Z)), float(nu))


def additive(
    X: Matrix, Z: Matrix, gamma: float, rates: Array | None = None, *, nu: float = 1.5
) -> Matrix:
    """Return the sum of each column's own Matérn kernel, weighted by its rate."""
    xp, total = namespace(X), device_of(X).zeros(X.shape[0], Z.shape[0])
    rates, factor = np.ones(X.shape[1]) if rates is None else rates, math.sqrt(4 * nu * gamma)
    for rate, x, z in zip(rates.tolist(), dense_columns(X), dense_columns(Z), strict=True):
        if rate:
            # Columns of tables often have few distinct values, so compute each one's row once.
            values, inverse = xp.unique_inverse(x)
            rows = rate * matern_of(xp.abs(factor * values[:, None] - factor * z), float(nu))
            total += xp.take(rows, inverse, axis=0)
    return total


def matern_of(r: Matrix, nu: float) -> Matrix:
    """Return the Matérn kernel of scaled distances."""
    if nu in HALF_INTEGERS:
        return (1 if nu < 1 else 1 + r if nu < 2 else 1 + r + r * r / 3) * _exp(-r)
    if is_on_device(r):
        raise ValueError(
            f"The Matérn kernel with {nu=} needs SciPy's Bessel function, and so NumPy arrays. "
            "On a device, nu can be 0.5, 1.5 or 2.5."
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        log = (1 - nu) * math.log(2) - gammaln(nu) + nu * np.log(r) + np.log(kve(nu, r)) - r
    # The Bessel function overflows only where r is so small that the kernel is 1.
    return np.exp(np.where(np.isfinite(log), log, np.where(r < 1, 0, -np.inf)))


def polynomial(X: Matrix, Z: Matrix, gamma: float, *, degree: int = 3, coef0: float = 1) -> Matrix:
    """Return (gamma x·z + coef0) ** degree."""
    with np.errstate(over="ignore"):
        return (gamma * inner_products(X, Z) + float(coef0)) ** int(degree)


def ntk(X: Matrix, Z: Matrix, gamma: float, *, depth: int = 1, coef0: float = 1) -> Matrix:
    """Return the tangent kernel of an infinitely wide ReLU network with `depth` hidden layers.

    The first layer's covariance is gamma x·z + coef0, and later layers preserve its diagonal.
    """
    xp = namespace(X)
    (x_norms, x_units), (z_norms, z_units) = (_on_sphere(A, gamma, coef0) for A in (X, Z))
    # Carry 1 - cos(angle): the arccosine of a number near 1 would lose half its digits.
    versine = squared_distances(x_units, z_units) / 2
    tangent = 1 - versine
    for _ in range(int(depth)):
        angle = 2 * xp.asin(xp.sqrt(xp.clip(versine / 2, 0.0, 1.0)))
        versine = versine - (xp.sin(angle) - angle * xp.cos(angle)) / math.pi
        tangent = tangent * (1 - angle / math.pi) + (1 - versine)
    return x_norms[:, None] * z_norms * tangent


def _on_sphere(X: Matrix, gamma: float, coef0: float) -> tuple[Matrix, Matrix]:
    """Return the lengths and directions of the rows [sqrt(gamma) x, sqrt(coef0)]."""
    xp = namespace(X)
    columns = [math.sqrt(gamma) * X, device_of(X).zeros(X.shape[0], 1) + math.sqrt(coef0)]
    rows = sparse.hstack(columns, "csr") if sparse.issparse(X) else xp.concat(columns, axis=1)
    norms = xp.sqrt(squared_norms(rows))
    factors = 1 / xp.where(norms > 0, norms, xp.ones_like(norms))
    units = sparse.diags_array(factors) @ rows if sparse.issparse(X) else factors[:, None] * rows
    return norms, units


KERNELS: dict[str, Callable[..., Matrix]] = {
    "linear": linear,
    "rbf": rbf,
    "laplacian": laplacian,
    "matern": matern,
    "polynomial": polynomial,
    "poly": polynomial,
    "ntk": ntk,
    "additive": additive,
}
TRANSLATION_INVARIANT = ("rbf", "laplacian", "matern", "additive")

_PARAMETER_CHECKS: dict[str, Callable[[str, object], None]] = {
    # Past 30 the Bessel function overflows at distances where the kernel is not yet 1.
    "nu": partial(check_number, above=0, at_most=30),
    "degree": check_count,
    "depth": check_count,
    "coef0": check_number,
}


def kernel_function(
    name: str | Callable[..., Any], gamma: float | None, params: Mapping[str, Any]
) -> Callable[[Matrix, Matrix], Matrix]:
    """Return the kernel of this name, or the user's function, with its parameters bound."""
    if callable(name):
        return partial(_checked_values, partial(name, **params))
    known = inspect.getfullargspec(KERNELS[name]).kwonlyargs
    for key, value in params.items():
        if key not in known:
            raise ValueError(
                f"kernel_params has {key!r}, but kernel={name!r} takes "
                f"{' and '.join(map(repr, known)) or 'none'}. The bandwidth is set by gamma=."
            )
        _PARAMETER_CHECKS[key](f"kernel_params[{key!r}]", value)
    return partial(KERNELS[name], gamma=gamma, **params)


def _checked_values(function: Callable[..., Any], X: Matrix, Z: Matrix) -> Matrix:
    """Call the user's kernel, check its values, and return a copy of them."""
    # The function may work in place, and X may be a view of the caller's array.
    values = 1 * as_dense(function(1 * X, Z))
    if (shape := tuple(values.shape)) != (expected := (X.shape[0], Z.shape[0])):
        raise ValueError(
            f"The kernel returned shape {shape}, not {expected}. It must take two "
            "matrices and return its value for every pair of rows. For a function f of two "
            "single rows, pass functools.partial(sklearn.metrics.pairwise_kernels, metric=f)."
        )
    if not (xp := namespace(values)).all(xp.isfinite(values)):
        raise ValueError("The kernel returned NaN or infinity. Check it on the rows of X.")
    return values if xp is namespace(X) else device_of(X).put(fetch(values))
