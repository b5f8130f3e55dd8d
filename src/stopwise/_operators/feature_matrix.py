"""Operators whose rows have explicit features, and so a coefficient for each."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from stopwise._caching import cached_property
from stopwise._memory import blocks, pieces
from stopwise._operators.arrays import (
    as_dense,
    inner_products,
    require_finite,
    squared_norms,
    triangularise,
)
from stopwise._operators.base import Curvature, Features, StoredOperator
from stopwise._operators.devices import HOST, Device, fetch
from stopwise._operators.gram import Gram
from stopwise._operators.multiply import is_large, multiplier
from stopwise._threads import ELEMENTWISE
from stopwise._types import Array, Indices, Matrix

# The error that a factorisation leaves in a column, relative to its length.
_FACTORISING_ERROR = 1e-12
# The input's rounding is never taken to exceed this share of a column, however coarse its dtype.
_COARSEST_ROUNDING = 1e-3
# A block for X'X has two rows for each column, or adding up its result would cost more than its
# product. Its rows are clipped to this range: the first fits in cache, and the second caps memory.
_GRAM_BLOCK_ROWS = 1024, 4096
# Up to this many vectors are multiplied singly, as BLAS copies its operands for a matrix product.
_FEW_VECTORS = 3
#: Many targets are multiplied in groups of this size, which bounds the temporary arrays.
TARGETS_AT_ONCE = 512
# Copied rows come in blocks of this many values (2 MB), to still be in cache when multiplied.
_GATHERED_SIZE = 2**18
# `sweep` reads a block's predictions about ten times, so it keeps them to this many (1 MB) for the
# cache. Each block also reads all the coefficients, so it has at least this many rows.
_SWEEP_BLOCK_SIZE, _SWEEP_BLOCK_ROWS = 2**17, 256


class ExplicitFeatures(Features):
    """A fixed number of features, which can be computed for any rows."""

    @property
    @abstractmethod
    def n_coefs(self) -> int:
        """How many features there are."""

    @property
    def n_dimensions(self) -> int:
        """The dimension of the feature space, as formulas for risk should count it."""
        return self.n_coefs

    @abstractmethod
    def operator(self, X: Matrix) -> "FeatureMatrix":
        """Wrap the rows of X."""


class FeatureMatrix(StoredOperator):
    """A matrix of features, less `shift`. `dtype` is the precision of the user's own values."""

    is_dual = False

    def __init__(
        self,
        n_rows: int,
        features: ExplicitFeatures,
        shift: Array,
        dtype: np.dtype[Any],
        device: Device,
    ) -> None:
        self.features, self.shift, self.dtype, self.device = features, shift, dtype, device
        self.n_rows, self.n_coefs, self.n_dimensions = n_rows, len(shift), features.n_dimensions
        self.is_kernel = features.has_centres
        self.n_entries = n_rows * self.n_coefs
        #: The operations needed to read all rows, and the number of values held for each row.
        self._work, self._width = self.n_entries, self.n_coefs
        self._dual: Gram | None = None
        self._is_large = is_large(self.n_entries, device)

    def noise(self, lengths: Array) -> Array:
        """Return the rounding error, ours and the input's, in shifted columns of these lengths.

        A combination of columns that is no longer than its noise is an exact dependence.
        """
        rounding: Array = np.finfo(self.dtype).eps * (lengths + np.abs(self.shift))
        return _FACTORISING_ERROR * lengths + np.minimum(rounding, _COARSEST_ROUNDING * lengths)

    @abstractmethod
    def take(self, rows: Indices | slice) -> Matrix:
        """Return shifted rows in float64, possibly as a view of the caller's array."""

    @abstractmethod
    def copy(self) -> Matrix:
        """Return all shifted rows in float64, in NumPy memory that the caller does not share."""

    @abstractmethod
    def _products(self, rows: Indices, roots: Array, targets: Matrix) -> tuple[Array, Array]:
        """Return the `moments`, given the roots of the weights."""

    @abstractmethod
    def _sweep_blocks(self, n_vectors: int) -> list[Iterable[tuple[slice, Matrix]]]:
        """Return each thread's blocks of shifted rows, for a `sweep` with this many vectors."""

    @abstractmethod
    def mean_squares(self, weights: Array) -> Array:
        """Return the weighted mean square of each shifted column."""

    def sweep(self, coefs: Array, respond: Callable[[slice, Array], Array]) -> tuple[Array, Array]:
        """Fuse `forward`, `respond` and `adjoint` into one pass. Also sum the responses over rows.

        `respond` maps a block's rows and predictions, which it may overwrite, to its responses.
        """

        def total(share: Iterable[tuple[slice, Matrix]]) -> tuple[Array, Array]:
            gradients, sums = device.zeros(*coefs.shape), np.zeros(len(coefs))
            for rows, block in share:
                predictions = fetch(by.forward(placed, block))
                responses = respond(rows, np.ascontiguousarray(predictions))
                gradients += by.adjoint(device.put(responses), block)
                sums += responses.sum(axis=1)
            return fetch(gradients), sums

        device, by = self.device, multiplier(len(coefs), is_large=self._is_large)
        placed, work = device.put(coefs), len(coefs) * (self._work // 4 + ELEMENTWISE * self.n_rows)
        totals = device.map(total, self._sweep_blocks(len(coefs)), work)
        gradients, sums = zip(*totals, strict=True)
        return sum(gradients[1:], gradients[0]), sum(sums[1:], sums[0])

    def project(self, by_target: Matrix, vectors: Matrix) -> Matrix:
        """Return the (targets, vectors) inner products, computed in this operator's `precision`."""
        return (vectors @ by_target.T).T

    @property
    def is_wide(self) -> bool:
        """Whether to prefer XX': it is smaller than X'X, and the features are not a kernel's."""
        return self.n_coefs > self.n_rows and not self.is_kernel

    def dual(self) -> Gram:
        """Return the operator of XX', which is computed once."""
        if self._dual is None:
            rows = self.take(slice(None))
            self._dual = Gram(require_finite(inner_products(rows, rows)), self.features)
        return self._dual

    def squared_distances(self, rows: Indices) -> Array:
        return self._dual.squared_distances(rows) if self._dual else super().squared_distances(rows)

    def curvature(self, weights: Array, centring: Array) -> Curvature:
        def multiply(coefs: Array) -> tuple[Array, Array]:
            def respond(rows: slice, block: Array) -> Array:
                np.subtract(block, centres, out=predictions[:, rows])
                return np.multiply(predictions[:, rows], weights[:, rows], out=block)

            centres, predictions = np.vecdot(coefs, means)[:, None], np.empty(weights.shape)
            gradients, sums = self.sweep(coefs, respond)
            return predictions, gradients - sums[:, None] * means

        means = self.adjoint(centring)
        return multiply

    def moments(self, rows: Indices, weights: Array, targets: Matrix) -> tuple[Array, Array]:
        """Return the weighted sums of x x' and [1, targets] x'. Arguments cover only `rows`.

        The targets are read only by blocks, so they need not be a stored array.
        """
        gram, cross = self._products(rows, np.sqrt(weights), targets)
        return require_finite(gram), cross

    def triangle(
        self, rows: Indices, weights: Array, targets: Array, *, with_ones: bool
    ) -> tuple[Array, Array, Array]:
        """Return `triangularise` of the weighted `rows`, by a QR that takes a block at a time.

        `weights` and `targets` cover only `rows`. `with_ones` puts a column of ones in front.
        """
        xp, put = self.device.xp, self.device.put
        triangle, rotated = np.empty((0, with_ones + self.n_coefs)), np.empty((0, len(targets)))
        unexplained = np.zeros(len(targets))
        for block in blocks(len(rows), 1, self._block_rows(max(8 * self.n_coefs, 4096))):
            roots = np.sqrt(weights[block])[:, None]
            columns = [put(roots)] * with_ones + [put(roots) * as_dense(self.take(rows[block]))]
            triangle, rotated, more = triangularise(
                xp.concat([put(triangle), xp.concat(columns, axis=1)]),
                np.vstack([rotated, roots * targets[:, block].T]),
            )
            unexplained += more
        return triangle, rotated, unexplained

    def _block_rows(self, in_cache: int) -> int:
        """Return the rows in a block: `in_cache` on a CPU, and more on a GPU."""
        device = self.device
        return in_cache if device.name == "cpu" else max(in_cache, device.block_size // self._width)


class Blockwise(FeatureMatrix):
    """Dense rows that are read, or made, a block at a time."""

    @abstractmethod
    def _read(self, rows: Indices | slice, buffer: Array | None = None) -> Matrix:
        """Return rows as products use them. Indexed rows are a copy, possibly into `buffer`."""

    def take(self, rows: Indices | slice, buffer: Array | None = None) -> Matrix:
        return self._read(rows, buffer)

    def copy(self) -> Array:
        rows = np.empty((self.n_rows, self.n_coefs))
        for block in self._blocks:
            rows[block] = fetch(self.take(block))
        return rows

    def forward(self, coefs: Array, rows: Indices | None = None) -> Array:
        placed = self.device.put(coefs)
        predictions = np.empty((len(coefs), self.n_rows if rows is None else len(rows)))

        def fill(block: slice) -> None:
            values = self._read(block if rows is None else rows[block])
            predictions[:, block] = fetch(placed @ values.T)

        length = self._block_rows(max(_GATHERED_SIZE // self._width, min(8 * len(coefs), 256)))
        self.device.map(fill, pieces(slice(0, predictions.shape[1]), length), self._work)
        return predictions

    def adjoint(self, residuals: Array) -> Array:
        def total(share: slice) -> Any:
            gradient = device.zeros(len(residuals), self.n_coefs)
            for block in self._blocks[share]:
                gradient += placed[:, block] @ self._read(block)
            return fetch(gradient)

        device, placed = self.device, self.device.put(residuals)
        totals = device.map(total, device.shares(len(self._blocks)), self._work)
        return np.asarray(np.sum(totals, axis=0))

    def mean_squares(self, weights: Array) -> Array:
        def total(rows: slice) -> Any:
            return fetch(placed[rows] @ self.take(rows) ** 2)

        placed = self.device.put(weights)
        return np.asarray(sum(self.device.map(total, self._blocks, self._work)))

    def squared_lengths(self) -> Array:
        return np.concatenate([fetch(squared_norms(self.take(rows))) for rows in self._blocks])

    @cached_property
    def _blocks(self) -> list[slice]:
        return list(self.device.blocks(self.n_rows, self._width))

    def inner_products(self, rows: Indices) -> Array:
        return self.forward(fetch(self.take(rows)))

    def _sweep_blocks(self, n_vectors: int) -> list[Iterable[tuple[slice, Matrix]]]:
        def read(share: slice) -> Iterable[tuple[slice, Matrix]]:
            return ((rows, self._read(rows)) for rows in pieces(share, length))

        in_cache = _SWEEP_BLOCK_SIZE // max(n_vectors, self._width // 2)
        length = self._block_rows(max(in_cache, _SWEEP_BLOCK_ROWS))
        return list(map(read, self.device.shares(self.n_rows)))

    def _products(self, rows: Indices, roots: Array, targets: Matrix) -> tuple[Array, Array]:
        return self._products_of(self.take, rows, roots, targets)

    def _products_of(
        self, take: Callable[..., Matrix], rows: Indices, roots: Array, targets: Matrix
    ) -> tuple[Array, Array]:
        def total(share: slice) -> tuple[Array, Array]:
            gram, cross = device.zeros(width, width), device.zeros(1 + len(targets), width)
            # Reuse one buffer. Where the allocator returns freed memory to the system at once, as
            # on Dask's workers, allocating each block would cost more than multiplying it.
            buffer = np.empty((min(length, len(rows)), width)) if device is HOST else None
            for block in pieces(share, length):
                scaled = take(rows[block], buffer)
                if is_uneven:
                    scaled *= device.put(roots[block, None])
                gram += inner_products(scaled.T, scaled.T)
                cross[:1, :] += device.put(factors[None, block]) @ scaled
                for group in groups:
                    weighted = device.put(targets[group, block] * factors[block])
                    cross[1 + group.start : 1 + group.stop, :] += self.project(weighted, scaled.T)
            return fetch(gram), fetch(cross)

        device, width = self.device, self.n_coefs
        length = self._block_rows(int(np.clip(2 * width, *_GRAM_BLOCK_ROWS)))
        # Even weights are left out of the rows, which saves a pass over them.
        factors = roots if (is_uneven := np.ptp(roots) > 0) else roots**2
        groups = list(
            blocks(len(targets), 1, 1 if len(targets) < _FEW_VECTORS else TARGETS_AT_ONCE)
        )
        # Copying rows is single-threaded, so each thread copies and multiplies its own share.
        parts = device.shares(len(rows)) if len(rows) > length // 2 else [slice(0, len(rows))]
        work = (self._work + len(targets) * self.n_entries // 8) * len(rows) // self.n_rows
        gram, cross = (
            reduce(iadd, terms) for terms in zip(*device.map(total, parts, work), strict=True)
        )
        return gram if is_uneven else factors[0] * gram, cross
