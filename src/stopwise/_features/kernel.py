"""An exact kernel, which has a coefficient for each training row."""

import math
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from stopwise._features.base import FeatureMap, Kind, Options, starting_coefs
from stopwise._operators.base import Operator
from stopwise._operators.devices import device_of
from stopwise._operators.gram import Gram
from stopwise._operators.kernel_matrix import KernelFeatures, PrecomputedFeatures, exact_kernel
from stopwise._operators.kernels import TRANSLATION_INVARIANT
from stopwise._operators.linear import LinearFeatures
from stopwise._types import Array, Matrix


@dataclass(frozen=True)
class Kernel(FeatureMap):
    """An exact kernel: every training row is a centre, with its own coefficient."""

    name: str | Callable[..., Any]
    gamma: Any = None  # a number; "scale" or "search" until fitted; None if the kernel has none
    params: Mapping[str, Any] = field(default_factory=dict)
    is_gamma_fitted: bool = False

    def fitted(self, X: Matrix, weights: Array, random_state: Any) -> "Kernel":
        """Return the map with gamma scaled to the rows, unless it is a number already."""
        if not isinstance(self.gamma, str):
            return self
        assert self.gamma == "scale", "A search for gamma calls solve with numbers."
        return self._scaled(EntryMoments.of(X, weights).variance, X.shape[1])

    def size(self, X: Matrix) -> tuple[Kind, int]:
        return "kernel", X.shape[0]

    def operator(self, X: Matrix, weights: Array, options: Options) -> Operator:
        """Return the kernel matrix, of which as much is stored as memory allows."""
        # Shifting X, for precision, changes a linear kernel's model unless its duals sum to zero.
        sums_to_zero = self.name == "linear" and options.fit_intercept and not options.has_start
        may_shift = sums_to_zero or self.name in TRANSLATION_INVARIANT
        features = self._with_centres(X, LinearFeatures.of(X, weights, may_shift=may_shift))
        device, is_decomposed = device_of(X), options.is_decomposed
        operator = exact_kernel(features, device, options.budget, is_decomposed=is_decomposed)
        operator.n_dimensions = X.shape[1] if self.name == "linear" else None
        return operator

    def start(self, coef_init: ArrayLike, shape: tuple[int, int], ridge: float) -> Array:
        """Return a checked copy of dual coefficients, which users give as (rows, targets)."""
        if ridge:
            raise ValueError(
                "A kernel model cannot take both coef_init and a ridge: the ridge would pull on "
                "held-out rows' coefficients. Set ridge=0, or leave coef_init out."
            )
        return starting_coefs(coef_init, shape, is_transposed=True)

    @property
    def attributes(self) -> dict[str, Any]:
        return {"gamma_": self.gamma, "n_centers_": None, "center_indices_": None}

    @property
    def taken_from_rows(self) -> list[str]:
        return ["gamma was scaled to the data; give a number"] if self.is_gamma_fitted else []

    def _scaled(self, variance: float, n_columns: int) -> Self:
        """Return the map with gamma = 1 / (n_columns * variance), as in scikit-learn's SVC."""
        # The Laplacian kernel's distance is not squared, so it takes the standard deviation.
        spread = math.sqrt(variance) if self.name == "laplacian" else variance
        gamma = 1 / (n_columns * spread) if spread > 0 else 1.0
        return replace(self, gamma=gamma, is_gamma_fitted=True)

    def _with_centres(self, X: Matrix, columns: LinearFeatures) -> KernelFeatures:
        centres = columns.operator(X).copy()
        return KernelFeatures(self.name, self.gamma, self.params, columns.shift, centres)


@dataclass(frozen=True)
class Precomputed(Kernel):
    """A kernel whose values the user passes as X."""

    name: str = "precomputed"

    def operator(self, X: Matrix, weights: Array, options: Options) -> Operator:
        return Gram.precomputed(X, PrecomputedFeatures())


@dataclass(frozen=True)
class EntryMoments:
    """The weighted mean and variance of all entries of X. `+` pools those of two chunks."""

    weight: float
    level: float  # an entry of X, subtracted first so that a constant X has exactly zero variance
    mean: float  # relative to `level`
    variance: float

    @classmethod
    def of(cls, X: Matrix, weights: Array) -> "EntryMoments":
        """Compute the moments. At least one weight must be positive."""
        columns = LinearFeatures.of(X, weights, may_shift=True)
        operator, shares = columns.operator(X), weights / weights.sum()
        means = operator.mean_row(shares)
        variances = np.maximum(operator.mean_squares(shares) - means**2, 0)
        each = np.full_like(means, weights.sum() / len(means))
        return cls._pooled(each, columns.shift, means, variances)

    def __add__(self, other: "EntryMoments") -> "EntryMoments":
        return self._pooled(*np.transpose([astuple(self), astuple(other)]))

    @classmethod
    def _pooled(
        cls, weights: Array, levels: Array, means: Array, variances: Array
    ) -> "EntryMoments":
        means = (levels - levels[0]) + means
        mean = np.average(means, weights=weights)
        variance = np.average(variances + (means - mean) ** 2, weights=weights)
        return cls(*map(float, (weights.sum(), levels[0], mean, variance)))
