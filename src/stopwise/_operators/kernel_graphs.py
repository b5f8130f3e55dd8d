"""Kernels between a graph's rows and some centres. The memory does not grow with the columns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stopwise._graph import NoGraphError, fold, take
from stopwise._operators.kernels import HALF_INTEGERS, matern_of
from stopwise._types import Array


def summed_over_columns(
    term: Callable[..., Any], X: Any, centres: Array, sets: Any = None, *by_column: Array
) -> Any:
    """Add up a function of each column's differences between the rows and the centres.

    If each row is compared with one of several `sets` of centres, those are along the first axis.
    """
    if sets is None:
        centres, sets = centres[None], np.full_like(X[:, 0], 0)

    def step(total: Any, values: Any, own: Any, *others: Any) -> Any:
        return total + term(values[:, None] - take(own.astype(float), others[-1]), *others[:-1])

    zeros = np.zeros_like(X[:, :1]) + np.zeros(centres.shape[1])
    return fold(step, zeros, [X.T, centres.transpose(2, 0, 1), *by_column], sets)


def _squared_distances(X: Any, Z: Array) -> Any:
    return np.maximum((X * X).sum(1, keepdims=True) + np.sum(Z**2, axis=1) - X @ (2 * Z.T), 0.0)


def _matern(r: Any, nu: float) -> Any:
    if nu not in HALF_INTEGERS:
        raise NoGraphError(
            f"The Matérn kernel with {nu=} needs a Bessel function, which ONNX lacks. Fit with a "
            "nu of 0.5, 1.5 or 2.5."
        )
    return matern_of(r, nu)


def matern(X: Any, Z: Array, gamma: float, nu: float = 1.5) -> Any:
    return _matern(np.sqrt(4 * nu * gamma * _squared_distances(X, Z)), nu)


def additive(X: Any, Z: Array, gamma: float, rates: Array | None = None, nu: float = 1.5) -> Any:
    def term(gaps: Any, rate: Any) -> Any:
        return rate * _matern(math.sqrt(4 * nu * gamma) * np.abs(gaps), nu)

    return summed_over_columns(term, X, Z, None, np.ones(Z.shape[1]) if rates is None else rates)


def polynomial(X: Any, Z: Array, gamma: float, degree: int = 3, coef0: float = 1) -> Any:
    return (X @ (gamma * Z.T) + float(coef0)) ** float(degree)


#: By the names, and with the parameters, of `kernels.KERNELS`.
GRAPHS: dict[Any, Callable[..., Any]] = {
    "linear": lambda X, Z, gamma: X @ Z.T,
    "rbf": lambda X, Z, gamma: np.exp(-gamma * _squared_distances(X, Z)),
    "laplacian": lambda X, Z, gamma: np.exp(-gamma * summed_over_columns(np.abs, X, Z)),
    "matern": matern,
    "polynomial": polynomial,
    "poly": polynomial,
    "additive": additive,
}
