"""Numba loops that multiply a large matrix by a few vectors, limited only by memory bandwidth.

Numba is optional, and takes half a second to load. So this is imported only for large data.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import config, njit

from stopwise._operators.lanes import fma, load, prefetch, store, zeros
from stopwise._types import Array, Indices

#: False if Numba's JIT is off, as under coverage tools. The SIMD intrinsics cannot run in Python.
IS_ENABLED = not config.DISABLE_JIT
# The CPU cannot predict a sparse row's columns, so they are prefetched this many entries ahead.
_AHEAD = np.uintp(96)
#: Vectors as columns, or None to skip a product.
Side = Array | None


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that compiles a function when it is first called, and caches that."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(function, nogil=True, cache=True, **options)
        except RuntimeError:  # nowhere to write a cache, as in a read-only container
            return njit(function, nogil=True, **options)

    return decorate


@compiled()
def dense(
    matrix: Array, lanes: tuple[int, ...], right: Side, by_right: Side, left: Side, by_left: Side
) -> None:
    """Add matrix @ right to `by_right`, and matrix' @ left to `by_left`, reading the matrix once.

    `lanes` matters only for its length, the SIMD width, which a tuple makes known when compiling.
    Numba drops the code for a side that is None.
    """
    zero, last = zeros(lanes), len(matrix) - 1
    if right is not None:
        width = right.shape[1]
    if left is not None:
        width = left.shape[1]
    # Four rows share each load of a vector. Rows past the end repeat the last, and are ignored.
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for v in range(0, width, len(lanes)):
            ra = rb = rc = rd = la = lb = lc = ld = zero
            if left is not None:
                la = load(left, a, v, zero)
                lb = load(left, b, v, zero) if b > a else zero
                lc = load(left, c, v, zero) if c > b else zero
                ld = load(left, d, v, zero) if d > c else zero
            for j in range(matrix.shape[1]):
                ma, mb, mc, md = matrix[a, j], matrix[b, j], matrix[c, j], matrix[d, j]
                if right is not None:
                    r = load(right, j, v, zero)
                    ra, rb, rc, rd = fma(ma, r, ra), fma(mb, r, rb), fma(mc, r, rc), fma(md, r, rd)
                if by_left is not None:
                    total = fma(ma, la, fma(mb, lb, load(by_left, j, v, zero)))
                    store(by_left, j, v, fma(mc, lc, fma(md, ld, total)))
            if by_right is not None:
                for row, total in enumerate((ra, rb, rc, rd), a):
                    if row <= last:
                        store(by_right, row, v, fma(1.0, total, load(by_right, row, v, zero)))


@compiled()
def sparse(
    csr: tuple[Indices, Indices, Array],
    lanes: tuple[int, ...],
    right: Side,
    by_right: Side,
    left: Side,
    by_left: Side,
) -> None:
    """Do as `dense` does for a CSR matrix, with exactly as many vectors as `lanes`."""
    (starts, columns, entries), zero = csr, zeros(lanes)
    last = np.uintp(len(columns) - 1)
    for row in range(len(starts) - 1):
        # With unsigned indices, Numba omits its check for negative ones.
        first, end = np.uintp(starts[row]), np.uintp(starts[row + 1])
        if by_right is not None:
            total = load(by_right, row, 0, zero)
            for k in range(first, end):
                prefetch(right, columns[min(k + _AHEAD, last)], 0, zero)
                total = fma(entries[k], load(right, columns[k], 0, zero), total)
            store(by_right, row, 0, total)
        if by_left is not None:
            factors = load(left, row, 0, zero)
            for k in range(first, end):
                prefetch(by_left, columns[min(k + _AHEAD, last)], 0, zero)
                before = load(by_left, columns[k], 0, zero)
                store(by_left, columns[k], 0, fma(entries[k], factors, before))
