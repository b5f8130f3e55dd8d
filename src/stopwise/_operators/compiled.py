"""Loops that multiply a large matrix by a few vectors, at the speed at which it can be read.

Only `thin` imports this, and only for large data, since loading Numba takes most of a second.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from stopwise._operators import lanes
from stopwise._types import Array, Indices


def _compiled(function: Callable[..., Any]) -> Any:
    options = {"nogil": True, "fastmath": {"reassoc", "contract"}}
    try:
        return njit(function, cache=True, **options)
    except RuntimeError:  # nowhere to write a cache, as in a read-only container
        return njit(function, **options)


@_compiled
def dense(matrix: Array, right: Array | None, left: Array | None) -> tuple[Array, Array]:
    """Return right @ matrix' and left @ matrix. Numba drops the code for a side that is None."""
    n_rows, n_columns = matrix.shape
    n_right, n_left = 0 if right is None else len(right), 0 if left is None else len(left)
    # Four rows at a time share each load of a vector. Past the end, the last repeats with no weight.
    by_right, by_left = np.empty((n_right, n_rows + 3)), np.zeros((n_left, n_columns))
    factors, last = np.zeros((max(n_right, n_left), n_rows + 3)), n_rows - 1
    if left is not None:
        factors[:, :n_rows] = left
    for i in range(0, n_rows, 4):
        a, b = matrix[i], matrix[min(i + 1, last)]
        c, d = matrix[min(i + 2, last)], matrix[min(i + 3, last)]
        for v in range(len(factors)):
            fa, fb, fc, fd = factors[v, i], factors[v, i + 1], factors[v, i + 2], factors[v, i + 3]
            sa = sb = sc = sd = 0.0
            for j in range(n_columns):
                aj, bj, cj, dj = a[j], b[j], c[j], d[j]
                if right is not None:
                    x = right[v, j]
                    sa, sb, sc, sd = sa + aj * x, sb + bj * x, sc + cj * x, sd + dj * x
                if left is not None:
                    by_left[v, j] += fa * aj + fb * bj + fc * cj + fd * dj
            if right is not None:
                by_right[v, i], by_right[v, i + 1] = sa, sb
                by_right[v, i + 2], by_right[v, i + 3] = sc, sd
    return by_right[:, :n_rows], by_left


@_compiled
def sparse_forward(
    starts: Indices, columns: Indices, entries: Array, vectors: Array, template: tuple[int, ...]
) -> Array:
    """Return a CSR matrix times (columns, few) `vectors`, given a tuple of that few."""
    products, zero = np.empty((len(starts) - 1, len(template))), lanes.zeros(template)
    for row in range(len(products)):
        total = zero
        # Unsigned indices spare Numba its test for negative ones.
        for k in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            total = lanes.add_multiple(total, entries[k], lanes.load(vectors, columns[k], zero))
        lanes.store(products, row, total)
    return products


@_compiled
def sparse_adjoint(
    starts: Indices,
    columns: Indices,
    entries: Array,
    vectors: Array,
    template: tuple[int, ...],
    n_columns: int,
) -> Array:
    """Return a CSR matrix's transpose times (rows, few) `vectors`, given a tuple of that few."""
    products, zero = np.zeros((n_columns, len(template))), lanes.zeros(template)
    for row in range(len(vectors)):
        factors = lanes.load(vectors, row, zero)
        for k in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            total = lanes.load(products, columns[k], zero)
            lanes.store(products, columns[k], lanes.add_multiple(total, entries[k], factors))
    return products
