"""Products of a block of the data with a few vectors, which every pass over the data is made of.

BLAS copies a matrix into its own layout before multiplying, which costs more than a few vectors
do, and SciPy's sparse products do not use SIMD on so few. So large data in NumPy's memory goes to
compiled loops, if Numba is installed and works.
"""

import numpy as np
from scipy import sparse

from stopwise._operators.devices import HOST, Device
from stopwise._operators.numba_loops import has_compiled_loops, ran
from stopwise._types import Array, Matrix

# With fewer entries than these, all the passes of a fit take less time than loading Numba does.
_LARGE_DENSE, _LARGE_SPARSE = 4_000_000, 500_000
# For one vector, and for more than this, BLAS and SciPy do as well.
_FEW = 16
# The float64 values in a cache line.
_LINE = 8


class Multiplier:
    """Multiplies blocks by vectors with `@`, in whichever array library holds them."""

    def forward(self, vectors: Matrix, block: Matrix) -> Matrix:
        """Return vectors @ block'."""
        return vectors @ block.T

    def adjoint(self, vectors: Matrix, block: Matrix) -> Matrix:
        """Return vectors @ block."""
        return vectors @ block

    def columns(self, vectors: Matrix) -> Matrix:
        """Return the vectors as columns for `add`, possibly padded with columns of zeros."""
        return vectors.T

    def add(
        self, block: Matrix, right: Matrix, by_right: Matrix, left: Matrix, by_left: Matrix
    ) -> None:
        """Add block @ right to `by_right`, and block' @ left to `by_left`. A pair may be None."""
        if right is not None:
            by_right += block @ right
        if left is not None:
            by_left += block.T @ left


class _Compiled(Multiplier):
    """Multiplies in Numba loops, with one SIMD lane for each vector."""

    def forward(self, vectors: Array, block: Matrix) -> Array:
        products = _zero_columns(block.shape[0], len(vectors))
        self.add(block, self.columns(vectors), products, None, None)
        return products.T[: len(vectors)]

    def adjoint(self, vectors: Array, block: Matrix) -> Array:
        products = _zero_columns(block.shape[1], len(vectors))
        self.add(block, None, None, self.columns(vectors), products)
        return products.T[: len(vectors)]

    def columns(self, vectors: Array) -> Array:
        columns = _zero_columns(vectors.shape[1], len(vectors))
        columns[:, : len(vectors)] = vectors.T
        return columns

    def add(
        self, block: Matrix, right: Matrix, by_right: Matrix, left: Matrix, by_left: Matrix
    ) -> None:
        if not _ran_loops(block, right, by_right, left, by_left):
            super().add(block, right, by_right, left, by_left)


def _ran_loops(block: Matrix, *sides: Matrix) -> bool:
    width = next(side for side in sides if side is not None).shape[1]
    # The loops do not check bounds.
    for side, length in zip(sides, (*block.shape[::-1], *block.shape), strict=True):
        assert side is None or (side.shape == (length, width) and side.flags.c_contiguous)
    if sparse.issparse(block):
        csr = block.indptr, block.indices, block.data
        return ran("compiled.sparse", csr, (0,) * width, *sides)
    if block.strides[0] < block.strides[1]:  # stored by column
        block, sides = block.T, (*sides[2:], *sides[:2])
    # Take as many columns at once as there are registers for.
    at_once = 8 if any(side is None for side in sides) else 4
    return ran("compiled.dense", block, (0,) * min(width, at_once), *sides)


def is_large(n_entries: int, device: Device, *, is_sparse: bool = False) -> bool:
    """Say whether data with this many stored entries is worth compiled loops."""
    return device is HOST and n_entries >= (_LARGE_SPARSE if is_sparse else _LARGE_DENSE)


def multiplier(n_vectors: int, *, is_large: bool, fewest: int = 2) -> Multiplier:
    """Return the fastest way to multiply by this many vectors."""
    is_compiled = is_large and fewest <= n_vectors <= _FEW and has_compiled_loops()
    return _Compiled() if is_compiled else Multiplier()


def _zero_columns(length: int, count: int) -> Array:
    """Return zeros with `count` columns or more, padded for SIMD and aligned to cache lines."""
    width = max(4, 1 << (count - 1).bit_length())
    buffer = np.zeros(length * width + _LINE)
    first = -buffer.ctypes.data // buffer.itemsize % _LINE
    return buffer[first : first + length * width].reshape(length, width)
