"""Feature matrices, dense or sparse.

An intercept absorbs any shift of a column, so columns far from zero are shifted towards it
before they are multiplied. That keeps offsets such as timestamps out of every rounding error.
The shift need not be the mean: engines finish the centring, separately for each fold.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from stopwise._caching import cached_property
from stopwise._memory import blocks, pieces
from stopwise._operators.arrays import (
    as_dense,
    columns_of,
    fetched_rows,
    float_type,
    inner_products,
    rows_of,
    squared_norms,
)
from stopwise._operators.devices import HOST, device_of
from stopwise._operators.feature_matrix import Blockwise, ExplicitFeatures, FeatureMatrix
from stopwise._operators.matrix_free import Products
from stopwise._operators.multiply import is_large
from stopwise._operators.scaling import Scaling
from stopwise._records import record
from stopwise._threads import shares, thread_map
from stopwise._types import Array, Indices, Matrix

# A column's shift is the median of this many rows. The number is odd, so that is one of its values.
_SAMPLE_SIZE = 31
# A block's predictions should stay in the cache, but it must have rows enough to repay its sums.
_SWEPT_VALUES, _FEWEST_SWEPT = 2**17, 512


@record
@dataclass(frozen=True)
class LinearFeatures(ExplicitFeatures):
    """The columns of X, less `shift`."""

    shift: Array

    @classmethod
    def of(cls, X: Matrix, weights: Array, *, may_shift: bool) -> "LinearFeatures":
        """Shift each column that is far from zero by a typical one of its own values.

        A constant column then becomes exactly zero, and a mostly empty one stays sparse.
        """
        shift = np.zeros(X.shape[1])
        if not may_shift:
            return cls(shift)
        quantiles = (np.arange(_SAMPLE_SIZE) + 0.5) / _SAMPLE_SIZE
        if weights.min() == weights.max():
            rows = (quantiles * len(weights)).astype(np.intp)
        else:
            rows = np.searchsorted(np.cumsum(weights), quantiles * weights.sum())
        sample = fetched_rows(X, rows)
        columns = np.unique(sample.indices) if sparse.issparse(X) else np.arange(X.shape[1])
        ordered = np.sort(as_dense(sample[:, columns]), axis=0)
        is_off_zero = (ordered[1] > 0) | (ordered[-2] < 0)
        shift[columns] = np.where(is_off_zero, ordered[_SAMPLE_SIZE // 2], 0)
        return cls(shift)

    @property
    def n_coefs(self) -> int:
        return len(self.shift)

    def operator(self, X: Matrix) -> FeatureMatrix:
        return Sparse(X, self) if sparse.issparse(X) else Dense(X, self)

    def apply(self, coefs: Array, X: Matrix) -> Array:
        if isinstance(X, Products):
            return X.forward(coefs) - (coefs @ self.shift)[:, None]
        if not sparse.issparse(X):
            return Dense(X, self).forward(coefs)
        # Columns that were full in training may be empty here, and shifting would fill them.
        is_full = np.bincount(X.indices, minlength=X.shape[1]) > X.shape[0] / 2
        rows = Sparse(X, LinearFeatures(self.shift * is_full))
        return rows.centred(coefs, self.shift * ~is_full)

    def graph(self, coefs: Array, X: Any) -> Any:
        return X @ coefs.T - coefs @ self.shift

    @property
    def origin(self) -> Array:
        return np.zeros((1, len(self.shift)))

    def unscaled(self, coefs: Array, scaling: Scaling) -> tuple["LinearFeatures", Array]:
        shift = scaling.divided(scaling.widened(self.shift))
        return LinearFeatures(shift), scaling.widened(coefs) * scaling.factors

    def squared_lengths(self, X: Matrix) -> Array:
        return self.operator(X).squared_lengths()

    def terms(self, coefs: Array, X: Matrix, columns: Indices) -> Array:
        if isinstance(X, Products):
            return X.forward(coefs * np.isin(np.arange(X.shape[1]), columns))
        unshifted = LinearFeatures(np.zeros(len(columns)))
        return unshifted.apply(coefs[:, columns], columns_of(X, columns))


class Dense(Blockwise):
    """A dense matrix, which is never copied whole."""

    def __init__(self, X: Matrix, features: LinearFeatures) -> None:
        super().__init__(X.shape[0], features, features.shift, float_type(X), device_of(X))
        self._X = X
        self._subtracted = self.device.put(self.shift) if self.shift.any() else None

    def _read(self, rows: Indices | slice, buffer: Array | None = None) -> Matrix:
        block = as_dense(rows_of(self._X, rows, buffer))
        if self._subtracted is None:
            return block
        if isinstance(rows, slice):
            return block - self._subtracted
        block -= self._subtracted  # gathering made a copy
        return block


class SingleDense(Dense):
    """A matrix of float32 in NumPy's memory, whose largest products are in float32 too."""

    precision = np.dtype(np.float32)

    @staticmethod
    def suits(X: Matrix) -> bool:
        """Say whether X is such a matrix, in units whose squares float32 can hold."""
        is_single = isinstance(X, np.ndarray) and X.dtype == np.float32
        return is_single and bool(1e-12 < np.abs(X[:: 1 + len(X) // 1_000]).max() < 1e12)

    def project(self, by_target: Matrix, vectors: Matrix) -> Array:
        # Rows of length 1 neither overflow nor underflow, whatever the targets' units.
        lengths = np.sqrt(squared_norms(by_target))[:, None]
        units = np.empty(by_target.shape, self.precision)
        np.divide(by_target, np.where(lengths > 0, lengths, 1), out=units)
        return np.asarray(units @ vectors.astype(self.precision).T * lengths)

    def sweep(self, coefs: Array, respond: Callable[[slice, Array], Array]) -> tuple[Array, Array]:
        def total(share: slice) -> tuple[Array, Array]:
            gradients, sums = np.zeros_like(coefs), np.zeros(len(coefs))
            for rows in pieces(share, max(_SWEPT_VALUES // len(coefs), _FEWEST_SWEPT)):
                block = self._X[rows] - shift if shift.any() else self._X[rows]
                responses = respond(rows, coefs @ block.T)
                gradients += responses @ block
                sums += responses @ np.ones(len(block), coefs.dtype)
            return gradients, sums

        coefs, shift = coefs.astype(self.precision), self.shift.astype(self.precision)
        gradients, sums = zip(*thread_map(total, shares(self.n_rows)), strict=True)
        return np.sum(gradients, axis=0, dtype=np.float64), np.sum(sums, axis=0)


class Sparse(FeatureMatrix):
    """A sparse matrix. Shifting fills a column, so only nearly dense columns are shifted."""

    def __init__(self, X: Matrix, features: LinearFeatures) -> None:
        super().__init__(X.shape[0], features, features.shift, float_type(X), HOST)
        self.n_entries = self._work = X.nnz
        self._is_large = is_large(X.nnz, HOST, is_sparse=True)
        self._X = sparse.csr_array(X, dtype=np.float64)
        if features.shift.any():
            ones = sparse.csr_array(np.ones((self.n_rows, 1)))
            self._X = self._X - ones @ sparse.csr_array(features.shift[None])

    @cached_property
    def _bands(self) -> list[tuple[slice, Matrix]]:
        """A band of rows for each thread, as SciPy's sparse products use only one."""
        return [(share, _view(self._X, share)) for share in shares(self.n_rows)]

    def take(self, rows: Indices | slice) -> Matrix:
        """Return shifted rows, still sparse."""
        return self._X[rows]

    def copy(self) -> Matrix:
        return self._X.copy()

    def forward(self, coefs: Array, rows: Indices | None = None) -> Array:
        if rows is not None:
            return np.asarray(coefs @ self._X[rows].T)
        predictions = np.empty((len(coefs), self.n_rows))

        def fill(band: tuple[slice, Matrix]) -> None:
            predictions[:, band[0]] = coefs @ band[1].T

        thread_map(fill, self._bands, self._X.nnz * len(coefs))
        return predictions

    def adjoint(self, residuals: Array) -> Array:
        work = self._work * len(residuals)
        parts = thread_map(lambda band: residuals[:, band[0]] @ band[1], self._bands, work)
        return np.ascontiguousarray(sum(parts[1:], parts[0]))

    def mean_squares(self, weights: Array) -> Array:
        return np.asarray(sum(weights[rows] @ band.power(2) for rows, band in self._bands))

    def squared_lengths(self) -> Array:
        return np.asarray(squared_norms(self._X))

    def inner_products(self, rows: Indices) -> Array:
        return np.asarray(inner_products(self._X, self._X[rows])).T

    def _sweep_blocks(self, n_vectors: int) -> list[Iterable[tuple[slice, Matrix]]]:
        return [[band] for band in self._bands]

    def _products(self, rows: Indices, roots: Array, targets: Matrix) -> tuple[Array, Array]:
        scaled = sparse.diags_array(roots) @ self._X[rows]
        cross = np.empty((1 + len(targets), self.n_coefs))
        cross[0] = roots @ scaled
        for group in blocks(len(targets), len(rows)):
            cross[1:][group] = (targets[group] * roots) @ scaled
        return inner_products(scaled.T, scaled.T), cross


def _view(X: Matrix, rows: slice) -> Matrix:
    """Return rows of a CSR matrix. Slicing it would copy them, and so can its constructor."""
    starts = X.indptr[rows.start : rows.stop + 1]
    view, entries = sparse.csr_array((len(starts) - 1, X.shape[1])), slice(starts[0], starts[-1])
    view.data, view.indices, view.indptr = X.data[entries], X.indices[entries], starts - starts[0]
    return view
