"""Products of a block of the data with a few vectors, which every pass over the data is made of.

BLAS repacks a matrix before multiplying, which a few vectors do not repay, and SciPy's sparse
products do not use SIMD on so few. So large data in NumPy's memory goes to compiled loops.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from stopwise._types import Array, Matrix

# With fewer entries than these, all the passes of a fit take less time than loading Numba does.
LARGE_DENSE, LARGE_SPARSE = 4_000_000, 500_000
# For one vector, and for more than this, BLAS and SciPy do as well.
_FEW = 12


@dataclass(frozen=True)
class Multiplier:
    """Multiplies blocks of one matrix by vectors, which are rows in the same place."""

    is_large: bool

    @classmethod
    def of(cls, n_entries: int, *, is_sparse: bool = False) -> "Multiplier":
        """Return the one for a matrix of this many stored entries."""
        return cls(n_entries >= (LARGE_SPARSE if is_sparse else LARGE_DENSE))

    def forward(self, vectors: Matrix, block: Matrix) -> Matrix:
        """Return vectors @ block'."""
        if not self._suits(vectors, block):
            return vectors @ block.T
        if sparse.issparse(block):
            return _loops().sparse_forward(*_sparse_arguments(block, vectors)).T
        if block.flags.c_contiguous:
            return _loops().dense(block, np.ascontiguousarray(vectors), None)[0]
        return self.adjoint(vectors, block.T)

    def adjoint(self, vectors: Matrix, block: Matrix) -> Matrix:
        """Return vectors @ block."""
        if not self._suits(vectors, block):
            return vectors @ block
        if sparse.issparse(block):
            return _loops().sparse_adjoint(*_sparse_arguments(block, vectors), block.shape[1]).T
        if block.flags.c_contiguous:
            return _loops().dense(block, None, np.ascontiguousarray(vectors))[1]
        return self.forward(vectors, block.T)

    def both(self, right: Matrix, left: Matrix, block: Matrix) -> tuple[Matrix, Matrix]:
        """Return right @ block' and left @ block, if possible from one reading of a dense block."""
        if self._suits(right, block, fewest=1) and block.flags.c_contiguous:
            return _loops().dense(block, *map(np.ascontiguousarray, (right, left)))  # type: ignore[no-any-return]
        return self.forward(right, block), self.adjoint(left, block)

    def _suits(self, vectors: Matrix, block: Matrix, fewest: int = 2) -> bool:
        is_readable = block.flags.forc if isinstance(block, np.ndarray) else sparse.issparse(block)
        return bool(self.is_large and is_readable and fewest <= vectors.shape[0] <= _FEW)


def _sparse_arguments(block: Matrix, vectors: Array) -> tuple[Any, ...]:
    template = (0,) * len(vectors)
    return block.indptr, block.indices, block.data, np.ascontiguousarray(vectors.T), template


def _loops() -> Any:
    return import_module("stopwise._operators.compiled")
