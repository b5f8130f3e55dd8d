"""An exact kernel, which has a coefficient for each training row."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from stopwise._diagnostics import Diagnostic
from stopwise._features.bandwidth import ColumnMoments, Spread
from stopwise._features.base import FeatureMap, Kind, Options, starting_coefs
from stopwise._operators.base import Operator
from stopwise._operators.devices import device_of
from stopwise._operators.gram import Gram
from stopwise._operators.kernel_matrix import KernelFeatures, PrecomputedFeatures, exact_kernel
from stopwise._operators.kernels import TRANSLATION_INVARIANT
from stopwise._operators.linear import LinearFeatures
from stopwise._operators.scaling import Scaling
from stopwise._types import Array, Matrix


@dataclass(frozen=True)
class Kernel(FeatureMap):
    """An exact kernel: every training row is a centre, with its own coefficient."""

    name: str | Callable[..., Any]
    gamma: Any = None  # a number; "scale" or "search" until fitted; None if the kernel has none
    params: Mapping[str, Any] = field(default_factory=dict)
    spread: Spread | None = field(default=None, compare=False)  # if gamma was scaled to the rows
    rates: Array | None = field(default=None, compare=False)  # of an additive kernel's terms

    def fitted(self, X: Matrix, weights: Array, random_state: Any) -> "Kernel":
        """Return the map with gamma scaled to the rows, unless it is a number already."""
        if not isinstance(self.gamma, str):
            return self
        assert self.gamma == "scale", "A search for gamma calls solve with numbers."
        return self._scaled(Spread.of(X, weights), X.shape[1])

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

    def with_rates(self, rates: Array, units: Array | None = None) -> tuple["Kernel", Scaling]:
        """Return the kernel for the scaled rows. For learned rates, also set gamma from them."""
        is_additive = self.name == "additive"
        # An additive kernel weighs its terms. Dropped columns become zero, so gamma ignores them.
        factors = np.sign(rates) if is_additive else np.sqrt(rates)
        kernel = replace(self, rates=rates) if is_additive else self
        if units is None:
            return kernel, Scaling(factors)
        if isinstance(self.gamma, str):
            # One over the sum of the columns' spreads. Unlike "scale", that ignores their means.
            total = 1 if is_additive else np.sum(factors if self.name == "laplacian" else rates)
            gamma = 1 / float(total) if self.name in TRANSLATION_INVARIANT else "scale"
            kernel = replace(kernel, gamma=gamma)
        return kernel, Scaling(factors / units)

    @property
    def attributes(self) -> dict[str, Any]:
        return {"gamma_": self.gamma, "n_centers_": None, "center_indices_": None}

    @property
    def taken_from_rows(self) -> list[str]:
        return ["gamma was scaled to the data; give a number"] if self.spread else []

    def row_diagnostics(self, names: Sequence[str] | None) -> list[Diagnostic]:
        return self.spread.diagnostics(names) if self.spread else []

    def _scaled(self, spread: Spread, n_columns: int) -> Self:
        """Return the map with gamma = 1 / (n_columns * variance)."""
        if is_additive := self.name == "additive":  # each term sees one column, and not its mean
            of_all, of_inliers = _centred(spread.of_all), _centred(spread.of_inliers)
            spread = replace(spread, of_all=of_all, of_inliers=of_inliers)
        # A kernel of distances ignores a far row. In the others, its values grow with gamma.
        is_trimmed = spread.has_extremes and self.name in TRANSLATION_INVARIANT
        moments = spread.of_inliers if is_trimmed else spread.of_all
        variance = moments.pooled_variance
        if is_additive:
            is_used = None if self.rates is None else self.rates > 0
            n_columns, variance = 1, float(np.average(moments.variances, weights=is_used))
        # The Laplacian kernel's distance is not squared, so it takes the standard deviation.
        size = math.sqrt(variance) if self.name == "laplacian" else variance
        return replace(self, gamma=1 / (n_columns * size) if size > 0 else 1.0, spread=spread)

    def _with_centres(self, X: Matrix, columns: LinearFeatures) -> KernelFeatures:
        centres = columns.operator(X).copy()
        kernel = self.name, self.gamma, self.params
        return KernelFeatures(*kernel, columns.shift, centres, rates=self.rates)


@dataclass(frozen=True)
class Precomputed(Kernel):
    """A kernel whose values the user passes as X."""

    name: str = "precomputed"

    def operator(self, X: Matrix, weights: Array, options: Options) -> Operator:
        return Gram.precomputed(X, PrecomputedFeatures())

    def with_rates(self, rates: Array, units: Array | None = None) -> NoReturn:
        raise ValueError(
            "feature_rates needs the features, but a precomputed kernel has only its values. Pass "
            "the features with a named kernel, or scale them before you compute the kernel."
        )


def _centred(moments: ColumnMoments) -> ColumnMoments:
    zeros = np.zeros_like(moments.means)
    return replace(moments, levels=zeros, means=zeros)
