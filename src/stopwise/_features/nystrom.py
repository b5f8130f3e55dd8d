"""A kernel's feature space, cut down to the span of a few rows by Nyström's method.

Those rows are the centres. If LL' is their kernel matrix, L⁻¹ k(centres, x) is the projection of x
on their span, in orthonormal coordinates. Descent on these is kernel descent within that span.

Centres are drawn at random. Those of randomly pivoted Cholesky take longer, and predict no better.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.linalg import lapack

from stopwise._caching import cached_property
from stopwise._diagnostics import Diagnostic
from stopwise._features.bandwidth import Spread
from stopwise._features.base import ChunkedRows, Kind, Options
from stopwise._features.kernel import Kernel
from stopwise._features.late_whitening import LateWhitening
from stopwise._features.means import local_means
from stopwise._memory import even_blocks
from stopwise._operators.arrays import (
    as_dense,
    fetched_rows,
    float_type,
    pivoted_cholesky,
    rows_of,
    squared_norms,
)
from stopwise._operators.base import Operator
from stopwise._operators.devices import HOST, Device, device_of, fetch
from stopwise._operators.feature_matrix import Blockwise, ExplicitFeatures
from stopwise._operators.kernel_matrix import KernelFeatures, TiledGram
from stopwise._operators.kernels import TRANSLATION_INVARIANT
from stopwise._operators.linear import LinearFeatures
from stopwise._random import seed_from, uniform_by_position
from stopwise._types import Array, Indices, Matrix

# n_centers="auto" is exact up to this many rows, and beyond it draws this many centres.
_MOST_EXACT_ROWS, _CENTRES = 20_000, 2_000
# Thresholds on a centre's squared distance from the others' span, relative to the largest kernel
# value. Below the first the centre is dropped as redundant; below the second, K is indefinite.
_REDUNDANT, _INDEFINITE = 1e-14, -1e-6
# L⁻¹ is triangular. Multiplying by it in this many column blocks skips nearly all its zeros.
_PANELS = 8
_ROWS_SEARCHED = 10  # for each mean


@dataclass(frozen=True)
class Nystrom(Kernel):
    """A kernel whose centres are a random sample of the training rows."""

    n_centres: int | None = None  # by default, the kernel is exact unless the rows are many
    sample: "_Sample | None" = None

    def fitted(self, X: Matrix, weights: Array, random_state: Any) -> Kernel:
        """Return the map with its gamma and centres, or else the exact kernel."""
        if self.sample:
            return self
        if self.n_centres is None and np.count_nonzero(weights) <= _MOST_EXACT_ROWS:
            exact = Kernel(self.name, self.gamma, self.params, rates=self.rates)
            return exact.fitted(X, weights, random_state)
        sample = _Sample.of(X, weights, 0, self.n_centres or _CENTRES, seed_from(random_state))
        return Kernel.fitted(replace(self, sample=sample), X, weights, random_state)

    def fitted_to_chunks(
        self, rows: ChunkedRows, random_state: Any, options: Options
    ) -> tuple["Nystrom", "NystromFeatures"]:
        """Find gamma and the centres in one pass over the rows."""
        if self.gamma == "search":
            raise ValueError(
                "gamma='search' would take many passes over a Dask array. Search on a sample that "
                "fits in memory, and give that model's gamma_ here."
            )
        if options.has_start:
            _refuse_start()
        size, seed = self.n_centres or _CENTRES, seed_from(random_state)
        spread, sample = rows.total_of_rows(partial(_spread_and_sample, size=size, seed=seed))
        fitted = replace(self, sample=sample)
        if self.gamma == "scale":
            fitted = fitted._scaled(spread, rows.shape[1])
        return fitted, fitted._features(HOST, options)

    def size(self, X: Matrix) -> tuple[Kind, int]:
        assert self.sample
        return "nystrom", len(self.sample.indices)

    def operator(self, X: Matrix, weights: Array, options: Options) -> Operator:
        return self._features(device_of(X), options).operator(X)

    def start(self, coef_init: ArrayLike, shape: tuple[int, int], ridge: float) -> Array:
        _refuse_start()

    @property
    def attributes(self) -> dict[str, Any]:
        assert self.sample
        (indices := self.sample.indices.copy()).setflags(write=False)
        return {"gamma_": self.gamma, "n_centers_": len(indices), "center_indices_": indices}

    @property
    def taken_from_rows(self) -> list[str]:
        drawn = "the centres were drawn from the rows; set n_centers=None"
        return [*super().taken_from_rows, drawn]

    def _features(self, device: Device, options: Options) -> "NystromFeatures":
        assert self.sample
        rows, count = self.sample.rows, len(self.sample.indices)
        purpose = f"Orthonormalising {count:,} centres"
        options.budget.require(5 * count**2, purpose, "Lower n_centers.")
        may_shift = self.name in TRANSLATION_INVARIANT
        columns = LinearFeatures.of(rows, np.ones(count), may_shift=may_shift)
        if self.name == "linear" and options.fit_intercept:
            columns = LinearFeatures(as_dense(rows[:1])[0])
        return NystromFeatures.of(self._with_centres(rows, columns), device)


@dataclass(frozen=True)
class MeanCentres(Nystrom):
    """A kernel whose centres are means of nearby rows, so that the model holds none of them."""

    owners: Indices | None = field(default=None, compare=False)  # of the training rows

    @classmethod
    def like(cls, kernel: Kernel, owners: Indices | None) -> "MeanCentres":
        """Take any kernel that has centres. An exact one gets as many as there can be."""
        count = kernel.n_centres if isinstance(kernel, Nystrom) else sys.maxsize
        return cls(kernel.name, kernel.gamma, kernel.params, n_centres=count, owners=owners)

    def fitted(self, X: Matrix, weights: Array, random_state: Any) -> Kernel:
        if self.sample:
            return self
        generator, used = np.random.default_rng(seed_from(random_state)), np.flatnonzero(weights)
        most = self.n_centres or _CENTRES
        pool = np.sort(generator.permutation(used)[: min(most, len(used)) * _ROWS_SEARCHED])
        # A trial fit to some of the rows is not kept, so its centres need no owners.
        owners = (
            None if self.owners is None or len(self.owners) != len(weights) else self.owners[pool]
        )
        count = (means := local_means(X[pool], most, generator, owners)).shape[0]
        sample = _Sample(count, np.zeros(count), np.arange(count), means)
        return Kernel.fitted(replace(self, sample=sample), X, weights, random_state)

    @property
    def attributes(self) -> dict[str, Any]:
        return super().attributes | {"center_indices_": None}

    @property
    def taken_from_rows(self) -> list[str]:
        return ["the centres are means of rows; set keep_rows=True"]


@dataclass(frozen=True)
class NystromFeatures(ExplicitFeatures):
    """Orthonormal coordinates on the span of the centres of `expansion`."""

    expansion: KernelFeatures
    spanning: Indices  # the centres that are not redundant
    whitening: Array  # L⁻¹ for those: each coordinate's dual coefficients, lower triangular
    has_centres = True

    @classmethod
    def of(cls, expansion: KernelFeatures, device: Device) -> "NystromFeatures":
        """Orthonormalise the centres, evaluating the kernel on that device."""
        matrix = fetch(TiledGram(expansion, device).whole())
        largest = np.abs(matrix).max()
        root, spanning = pivoted_cholesky(matrix, _REDUNDANT * largest)
        if np.min(matrix.diagonal() - squared_norms(root.T)) < _INDEFINITE * largest or (
            largest > matrix.diagonal().max() * (1 - _INDEFINITE)
        ):
            raise ValueError(
                "The kernel is indefinite, so gradient descent on it diverges. Use a positive "
                "semidefinite kernel."
            )
        if not spanning.size:  # the kernel is zero: represent it by one feature that is always zero
            return cls(expansion, np.zeros(1, dtype=np.intp), np.zeros((1, 1)))
        return cls(expansion, spanning, lapack.dtrtri(root[:, spanning])[0].T)

    @property
    def n_coefs(self) -> int:
        return len(self.spanning)

    @property
    def n_dimensions(self) -> int:
        """The feature space's dimension: X's columns for a linear kernel, otherwise the centres."""
        n_centres, n_columns = self.expansion.centres.shape
        return int(n_columns if self.expansion.name == "linear" else n_centres)

    def operator(self, X: Matrix) -> "_Operator":
        return _Operator(X, self)

    def plain(self, coefs: Array) -> tuple[KernelFeatures, Array]:
        dual = np.zeros((len(coefs), self.expansion.centres.shape[0]))
        dual[:, self.spanning] = coefs @ self.whitening
        if self.origin is not None:
            # The rows were shifted by the first centre, so it is zero and its coefficient is free.
            # Make the coefficients sum to zero, so that they also hold for the unshifted centres.
            dual[:, 0] -= dual.sum(axis=1)
        return self.expansion, dual

    def apply(self, coefs: Array, X: Matrix) -> Array:
        return self.expansion.apply(self.plain(coefs)[1], X)

    @property
    def origin(self) -> Array | None:
        return self.expansion.origin

    @property
    def kernel_bound(self) -> float | None:
        """The kernel's own bound, since a projection lengthens no row."""
        return self.expansion.kernel_bound

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return self.expansion.diagnostics


class _Operator(Blockwise):
    """The Nyström features of the training rows, computed a block at a time and never stored.

    Applying L⁻¹ to a block costs far more than its kernel values, so products apply it to vectors.
    """

    features: NystromFeatures

    def __init__(self, X: Matrix, features: NystromFeatures) -> None:
        width, expansion = features.n_coefs, features.expansion
        super().__init__(X.shape[0], features, np.zeros(width), float_type(X), device_of(X))
        self._X = X
        self._work, self._width = expansion.work(self.n_entries), expansion.width(X, width)
        self._centres = rows_of(expansion.centres_at(self.device), features.spanning)
        self._whitening = self.device.put(features.whitening)

    def take(self, rows: Indices | slice, buffer: Array | None = None) -> Matrix:
        values = self._read(rows)
        # In place, from right to left: each block reads only itself and the columns to its left.
        for panel in reversed(even_blocks(self.n_coefs, _PANELS)):
            values[:, panel] = values[:, : panel.stop] @ self._whitening[panel, : panel.stop].T
        return values

    def forward(self, coefs: Array, rows: Indices | None = None) -> Array:
        return super().forward(coefs @ self.features.whitening, rows)

    def adjoint(self, residuals: Array) -> Array:
        return super().adjoint(residuals) @ self.features.whitening.T

    def sweep(self, coefs: Array, respond: Callable[[slice, Array], Array]) -> tuple[Array, Array]:
        gradients, sums = super().sweep(coefs @ self.features.whitening, respond)
        return gradients @ self.features.whitening.T, sums

    def _read(self, rows: Indices | slice, buffer: Array | None = None) -> Matrix:
        return self.features.expansion.values(self._X, rows, self._centres)

    def _products(self, rows: Indices, roots: Array, targets: Matrix) -> tuple[Array, Array]:
        # Whitening a Gram matrix takes as long as whitening four rows for each of its own.
        if len(rows) < 8 * self.n_coefs or self.device is not HOST or not (late := self._late):
            return super()._products(rows, roots, targets)
        products = self._products_of(lambda r, _: late.scaled(self._read(r)), rows, roots, targets)
        return late.moments(*products)

    @cached_property
    def _late(self) -> LateWhitening | None:
        matrix = self.features.expansion.kernel(self._centres, self._centres)
        return LateWhitening.of(matrix, self.features.whitening)


@dataclass(frozen=True, eq=False)
class _Sample:
    """A weighted sample without replacement: the rows with the smallest keys Exp(1) / weight.

    A key depends only on its row's position, so `+` merges chunks' samples into that of all rows.
    """

    size: int
    keys: Array
    indices: Indices  # ascending
    rows: Matrix

    @classmethod
    def of(cls, X: Matrix, weights: Array, first: int, size: int, seed: int) -> "_Sample":
        used = np.flatnonzero(weights)
        with np.errstate(over="ignore"):
            keys = -np.log1p(-uniform_by_position(seed, first, len(weights))[used]) / weights[used]
        drawn = _smallest(keys, size)
        return cls(size, keys[drawn], first + used[drawn], fetched_rows(X, used[drawn]))

    def __add__(self, later: "_Sample") -> "_Sample":
        drawn = _smallest(keys := np.append(self.keys, later.keys), self.size)
        stack = sparse.vstack if sparse.issparse(self.rows) else np.vstack
        indices, rows = np.append(self.indices, later.indices), stack([self.rows, later.rows])
        return _Sample(self.size, keys[drawn], indices[drawn], rows[drawn])


def _smallest(keys: Array, count: int) -> Indices:
    return np.sort(np.argpartition(keys, min(count, len(keys)) - 1)[:count])


def _spread_and_sample(X: Matrix, weights: Array, first: int, *, size: int, seed: int) -> Any:
    # An array of objects adds element by element, which a tuple does not.
    return np.array([Spread.of(X, weights, first), _Sample.of(X, weights, first, size, seed)])


def _refuse_start() -> NoReturn:
    raise ValueError(
        "coef_init needs an exact kernel, as drawn centres are not known beforehand. Set "
        "n_centers=None, with X in memory."
    )
