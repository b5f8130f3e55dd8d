"""The interface of a feature map, and the simplest one: the columns of X as they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_array

from stopwise._checks import check_magnitude
from stopwise._diagnostics import Diagnostic
from stopwise._memory import Budget
from stopwise._operators.base import Operator
from stopwise._operators.distributed import Distributed, OnWorkers
from stopwise._operators.feature_matrix import ExplicitFeatures
from stopwise._operators.linear import LinearFeatures, SingleDense
from stopwise._operators.matrix_free import MatrixFree, Products
from stopwise._operators.scaling import Scaling
from stopwise._types import Array, Matrix

#: How the features are stored or computed, which decides what each engine would cost.
Kind = Literal["dense", "sparse", "kernel", "nystrom", "matrix-free", "summary"]


class Options(NamedTuple):
    """What a feature map may need to know about the fit that it is for."""

    fit_intercept: bool
    has_start: bool
    budget: Budget
    is_decomposed: bool = True  # False if the engine needs only products with the operator
    is_single: bool = False  # whether the largest products are in float32, if X is


class ChunkedRows(Protocol):
    """Rows that can only be read a chunk at a time."""

    shape: tuple[int, int]

    def total_of_rows(self, statistic: Callable[[Matrix, Array, int], Any]) -> Any:
        """Add up a function of each chunk's rows, weights and first position, in one pass."""


class FeatureMap(ABC):
    """The settings of a feature space. It is immutable, and keeps no rows except centres."""

    def fitted(self, X: Matrix, weights: Array, random_state: Any) -> "FeatureMap":
        """Return the map with its data-dependent settings filled in.

        A map that is fitted already stays as it is, so use the unfitted one for other rows.
        """
        return self

    def fitted_to_chunks(
        self, rows: ChunkedRows, random_state: Any, options: Options
    ) -> tuple["FeatureMap", ExplicitFeatures | None]:
        """Return the fitted map, and the features to summarise (None for X's own columns)."""
        raise ValueError(
            "An exact kernel needs all the rows at once, and X is a Dask array. Use a named "
            "kernel with n_centers='auto' or a number, or pass X.compute()."
        )

    @abstractmethod
    def size(self, X: Matrix) -> tuple[Kind, int]:
        """Return the kind of operator that these rows give, and its number of coefficients."""

    @abstractmethod
    def operator(self, X: Matrix, weights: Array, options: Options) -> Operator:
        """Return the features of the training rows. The map must be fitted."""

    def start(self, coef_init: ArrayLike, shape: tuple[int, int], ridge: float) -> Array:
        """Return a checked copy of `coef_init`, in the `shape` (targets, coefs)."""
        return starting_coefs(coef_init, shape)

    def with_rates(self, rates: Array, units: Array | None = None) -> tuple["FeatureMap", Scaling]:
        """Return the scaling that gives each column its rate, and the map for the scaled rows.

        Learned rates come with `units`, by which the columns are divided to standardise them.
        """
        if units is None:
            return self, Scaling(np.sqrt(rates))
        return self, Scaling(np.sqrt(rates) / units, None if rates.all() else np.flatnonzero(rates))

    @property
    def attributes(self) -> dict[str, Any]:
        """The fitted attributes that describe the map, by their names on an estimator."""
        return {}

    @property
    def taken_from_rows(self) -> list[str]:
        """A message for each setting that depends on the rows, and so voids the stability bound."""
        return []

    def row_diagnostics(self, names: Sequence[str] | None) -> list[Diagnostic]:
        """Return what fitting the map found wrong with the rows, given any names of the columns."""
        return []


def starting_coefs(
    coefs: ArrayLike, shape: tuple[int, int], *, is_transposed: bool = False
) -> Array:
    """Return a copy of `coefs` in the `shape` (targets, coefs). One vector serves all targets."""
    start = check_array(coefs, ensure_2d=False, dtype=np.float64, input_name="coef_init")
    check_magnitude("coef_init", np.abs(start).max(initial=1))
    one, each = shape[1:], shape[::-1] if is_transposed else shape
    if start.shape not in [one, each]:
        raise ValueError(f"coef_init must have shape {one} or {each}; got {start.shape}.")
    return np.broadcast_to(start.T if is_transposed else start, shape).copy()


@dataclass(frozen=True)
class Columns(FeatureMap):
    """The map of a linear model, which has a coefficient for each column."""

    def fitted_to_chunks(
        self, rows: ChunkedRows, random_state: Any, options: Options
    ) -> tuple[FeatureMap, None]:
        return self, None

    def size(self, X: Matrix) -> tuple[Kind, int]:
        if isinstance(X, Products):
            return "matrix-free", X.shape[1]
        return "sparse" if sparse.issparse(X) else "dense", X.shape[1]

    def operator(self, X: Matrix, weights: Array, options: Options) -> Operator:
        if isinstance(X, Distributed):
            return OnWorkers(X, LinearFeatures.of(X, weights, may_shift=options.fit_intercept))
        if isinstance(X, Products):
            return MatrixFree(X, LinearFeatures(np.zeros(X.shape[1])))
        features = LinearFeatures.of(X, weights, may_shift=options.fit_intercept)
        is_single = options.is_single and SingleDense.suits(X)
        return SingleDense(X, features) if is_single else features.operator(X)
