"""Kernel matrices: between new rows and the centres to predict, and among the centres to fit."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stopwise._diagnostics import Diagnostic
from stopwise._graph import Blocks, NoGraphError
from stopwise._memory import Budget, blocks, pieces
from stopwise._operators.arrays import as_dense, columns_of, require_finite, rows_of, squared_norms
from stopwise._operators.base import Features
from stopwise._operators.devices import HOST, Device, device_of, fetch
from stopwise._operators.gram import Dual, Gram, require_room_to_decompose, require_symmetric
from stopwise._operators.kernel_graphs import GRAPHS
from stopwise._operators.kernels import TRANSLATION_INVARIANT, kernel_function
from stopwise._operators.linear import LinearFeatures
from stopwise._operators.multiply import is_large, multiplier
from stopwise._operators.numba_loops import has_compiled_loops
from stopwise._operators.scaling import Scaling
from stopwise._records import record
from stopwise._types import Array, Indices, Matrix

# The operations that one value of a kernel takes, with its exponential.
_VALUE_COST = 10
_COLUMN_SCALES = Diagnostic(
    "column_scales",
    "The columns of X differ so much in scale that the linear kernel loses the smallest in "
    "rounding.",
    "Standardise them, or use StopRegressor or StopClassifier.",
)
# The width of tiles if all of them fit in memory. Long rows are the fastest to read.
_KEPT_WIDTH = 2048
# The share of the memory that kernel values may take. The engine needs the rest.
_MEMORY_SHARE = 0.75
# A kernel gives whole matrices, so its diagonal is read from squares of this many rows.
_DIAGONAL_ROWS = 64


@record
@dataclass
class KernelFeatures(Features):
    """Kernel values between rows and `centres`, a copy of some rows.

    Both have been multiplied by any `factors`, and then have `shift` removed.
    """

    name: str | Callable[..., Any]  # or the user's function
    gamma: float | None
    params: Mapping[str, Any]
    shift: Array
    centres: Matrix
    factors: Array | None = None
    rates: Array | None = None  # of an additive kernel's terms
    has_centres = True

    def __post_init__(self) -> None:
        self.kernel = kernel_function(self.name, self.gamma, self.params)
        if self.rates is not None:
            self.kernel = partial(self.kernel, rates=self.rates)  # type: ignore[call-arg]
        self._columns = LinearFeatures(self.shift)

    def centres_at(self, device: Device) -> Matrix:
        """Return the centres on that device."""
        return self.centres if device is HOST else device.put(as_dense(self.centres))

    def values(self, X: Matrix, rows: Indices | slice, centres: Matrix) -> Matrix:
        """Return the kernel between some of the user's rows and centres on the same device."""
        stored = sparse.csr_array if sparse.issparse(centres) else as_dense
        return require_finite(self.kernel(stored(self._as_centres(rows_of(X, rows))), centres))

    def squared_lengths(self, X: Matrix) -> Array:
        parts = (self._as_centres(X[rows]) for rows in blocks(X.shape[0], 1, _DIAGONAL_ROWS))
        return np.concatenate([np.diagonal(self.kernel(part, part)) for part in parts])

    def _as_centres(self, X: Matrix) -> Matrix:
        """Scale and shift the user's rows, as the centres were."""
        scaled = X if self.factors is None else Scaling(self.factors).rows(X)
        return self._columns.operator(scaled).take(slice(None))

    def work(self, n_values: int) -> int:
        """Estimate the operations, or 0 for a user's function, which may not be thread-safe."""
        n_terms = len(self.shift) if self.name == "additive" else 1
        return 0 if callable(self.name) else _VALUE_COST * n_terms * n_values

    def width(self, X: Matrix, n_centres: int) -> int:
        """Return the most values that are held for one row of X while its kernel is computed."""
        stays_sparse = sparse.issparse(X) and sparse.issparse(self.centres)
        return n_centres if stays_sparse else max(n_centres, int(X.shape[1]))

    def apply(self, coefs: Array, X: Matrix) -> Array:
        device, n_rows, n_centres = device_of(X), X.shape[0], self.centres.shape[0]
        placed, centres = device.put(coefs), self.centres_at(device)

        def predict(block: slice) -> Any:
            return fetch(placed @ self.values(X, block, centres).T)

        row_blocks = device.blocks(n_rows, self.width(X, n_centres))
        return np.hstack(device.map(predict, row_blocks, self.work(n_rows * n_centres)))

    def graph(self, coefs: Array, X: Any) -> Any:
        if self.name not in GRAPHS:
            name = (
                "A function as the kernel" if callable(self.name) else f"The kernel {self.name!r}"
            )
            raise NoGraphError(f"{name} has no ONNX graph. Fit with one of {', '.join(GRAPHS)}.")
        rows = (X.take() if isinstance(X, Blocks) else X) * (
            1.0 if self.factors is None else self.factors
        )
        params = dict(self.params) | ({} if self.rates is None else {"rates": self.rates})
        kernel = GRAPHS[self.name](rows - self.shift, as_dense(self.centres), self.gamma, **params)
        return kernel @ coefs.T

    def unscaled(self, coefs: Array, scaling: Scaling) -> tuple["KernelFeatures", Array]:
        assert scaling.kept is None
        return replace(self, factors=scaling.factors), coefs

    def terms(self, coefs: Array, X: Matrix, columns: Indices) -> Array:
        assert self.name == "additive"
        each = {name: getattr(self, name) for name in ("shift", "factors", "rates")}
        own = {name: values[columns] for name, values in each.items() if values is not None}
        some = replace(self, centres=columns_of(self.centres, columns), **own)
        return some.apply(coefs, columns_of(X, columns))

    @property
    def origin(self) -> Array | None:
        """The zero row, if shifting the rows has changed the kernel's values."""
        is_changed = self.shift.any() and self.name not in TRANSLATION_INVARIANT
        return self._columns.origin if is_changed else None

    @property
    def kernel_bound(self) -> float | None:
        """For the kernels of distance alone, the square root of their value at distance zero."""
        if self.name == "additive":
            return math.sqrt(len(self.shift) if self.rates is None else self.rates.sum())
        return 1.0 if self.name in TRANSLATION_INVARIANT else None

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """A warning if some columns are too small to show in the linear kernel's rounded values."""
        squares = squared_norms(self.centres.T) if self.name == "linear" else np.zeros(1)
        return [_COLUMN_SCALES] if np.any((squares > 0) & (squares < 1e-11 * squares.max())) else []


@record
@dataclass(frozen=True)
class PrecomputedFeatures(Features):
    """Rows that already hold kernel values against the training rows."""

    has_centres = True

    def apply(self, coefs: Array, X: Matrix) -> Array:
        return LinearFeatures(np.zeros(X.shape[1])).apply(coefs, X)


class _Tile(NamedTuple):
    """A block of a symmetric matrix: either a square on the diagonal, or a block below it."""

    rows: slice
    columns: slice
    span: slice  # the position of its values in the flat array that stores all tiles


class TiledGram(Dual):
    """A kernel matrix as tiles of its lower triangle. Tiles beyond the memory are recomputed."""

    features: KernelFeatures

    def __init__(self, features: KernelFeatures, device: Device, n_values_kept: float = 0) -> None:
        self.features, self.device = features, device
        self._centres = features.centres_at(device)
        self.n_rows = self.n_coefs = self._centres.shape[0]
        width = _KEPT_WIDTH if 2 * n_values_kept > self.n_rows**2 else 0
        self._bands, size = _lower_half(self.n_rows, device.tile, max(width, device.tile))
        # One large allocation gets huge pages, which are much faster both to fill and to read.
        self._store = device.zeros(int(min(size, n_values_kept)))
        self._kept: dict[int, Matrix] = {}
        self._work, self._is_large = features.work(self.n_rows**2), is_large(self.n_rows**2, device)

    def whole(self) -> Matrix:
        """Return the matrix."""
        matrix = self.device.zeros(self.n_rows, self.n_rows)

        def fill(band: list[_Tile]) -> None:
            for tile in band:
                values = self._values(tile)
                matrix[tile.rows, tile.columns], matrix[tile.columns, tile.rows] = values, values.T

        self.device.map(fill, reversed(self._bands), self._work)
        return matrix

    def forward(self, coefs: Array, rows: Indices | None = None) -> Array:
        def total(first: int) -> Any:
            products, unwanted = (device.zeros(*vectors.shape) for _ in range(2))
            # Bands differ in length, so give them to the threads back and forth, for equal work.
            bands, turn = self._bands[::-1], 2 * n_threads
            for tile in itertools.chain(*bands[first::turn], *bands[turn - 1 - first :: turn]):
                # A tile below the diagonal also stands for its transpose above it.
                mirrored = products if tile.rows != tile.columns else unwanted
                by.add(
                    self._values(tile),
                    right=vectors[tile.columns, :],
                    by_right=products[tile.rows, :],
                    left=vectors[tile.rows, :],
                    by_left=mirrored[tile.columns, :],
                )
            return fetch(products).T[: len(coefs)]

        device, by = self.device, multiplier(len(coefs), is_large=self._is_large, fewest=1)
        vectors, n_threads = by.columns(device.put(coefs)), len(device.shares(len(self._bands)))
        is_whole = len(self._kept) == sum(map(len, self._bands))
        work = self.n_rows**2 if is_whole else self._work
        predictions: Array = np.sum(device.map(total, range(n_threads), work), axis=0)
        return predictions if rows is None else predictions[:, rows]

    def squared_lengths(self) -> Array:
        diagonal = self.device.xp.linalg.diagonal
        return np.concatenate([fetch(diagonal(self._values(band[-1]))) for band in self._bands])

    def inner_products(self, rows: Indices) -> Array:
        return np.asarray(fetch(self.features.kernel(rows_of(self._centres, rows), self._centres)))

    def _values(self, tile: _Tile) -> Matrix:
        if (values := self._kept.get(tile.span.start)) is not None:
            return values
        centres = rows_of(self._centres, tile.rows), rows_of(self._centres, tile.columns)
        values = require_finite(self.features.kernel(*centres))
        if callable(self.features.name) and tile.rows == tile.columns:
            values = require_symmetric(values)
        if tile.span.stop <= self._store.shape[0]:
            reshape = self.device.xp.reshape
            self._store[tile.span] = reshape(values, (-1,))
            self._kept[tile.span.start] = reshape(self._store[tile.span], values.shape)
        return values


def _lower_half(n_rows: int, height: int, width: int) -> tuple[list[list[_Tile]], int]:
    """Return the tiles in each band of rows, and how many values they hold in all."""
    bands: list[list[_Tile]] = []
    size = 0
    for rows in blocks(n_rows, 1, height):
        bands.append([])
        below = pieces(slice(0, rows.start), width) if rows.start else []
        for columns in (*below, rows):
            first, size = size, size + (rows.stop - rows.start) * (columns.stop - columns.start)
            bands[-1].append(_Tile(rows, columns, slice(first, size)))
    return bands, size


def exact_kernel(
    features: KernelFeatures, device: Device, budget: Budget, *, is_decomposed: bool
) -> Dual:
    """Return the kernel between all centres, with as much of it held as memory allows."""
    if is_decomposed:  # the engine would refuse too, but only after the matrix is computed
        require_room_to_decompose(features.centres.shape[0], device, budget)
    capacity, size = _MEMORY_SHARE * device.budget(budget).limit / 8, features.centres.shape[0] ** 2
    # Products are limited by memory bandwidth, and only the compiled loops can read just one half.
    is_halved = is_large(size, device) and not is_decomposed and has_compiled_loops()
    if is_halved or size > capacity:
        return TiledGram(features, device, capacity)
    return Gram(TiledGram(features, device).whole(), features)
