"""Numba loops that predict for many rows. Each has a NumPy twin, in the file that calls it.

They keep a tile of running sums in registers, so the widths of some arrays are multiples of TILE.
"""

import math

import numpy as np

from stopwise._operators.compiled import compiled
from stopwise._operators.lanes import fma, load, plus_gap, store, zeros
from stopwise._operators.numba_loops import TILE
from stopwise._types import Array, Indices

_WHOLE, _HALF = (0,) * TILE, (0,) * (TILE // 2)
_ROWS = 64  # that share a tile's table while it is in the cache
# A sum may be taken in any order, so that it takes SIMD instructions.
_REORDERED = {"reassoc", "contract", "nsz"}
_TAYLOR = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_LOG_2, _FAR = math.log(2), 700.0


@compiled()
def curves(X: Array, features: Indices, starts: Indices, points: Array, out: Array) -> None:
    """Interpolate a curve of each of these features.

    `points` has the knots, the values there, and the slopes up to them. Each feature's are from its
    place in `starts` on.
    """
    knots, values, slopes = points[0], points[1], points[2]
    for row in range(len(X)):
        for place in range(len(features)):
            first, last = starts[place], starts[place + 1] - 1
            x = min(X[row, features[place]], knots[last])
            piece = first + _below(x, knots[first:last])
            out[row, place] = values[piece] + slopes[piece] * (x - knots[piece])


@compiled()
def piecewise_linear(
    X: Array, features: Indices, starts: Indices, knots: Array, lines: Array, out: Array
) -> None:
    """Set each row of `out` to a sum of functions of these features, each 0 where its feature is.

    A feature's `knots`, from its place in `starts` on, are the upper ends of its pieces. For each
    tile of outputs and each piece, `lines` has the intercepts and then the slopes. A last piece has
    the constants.
    """
    values, counts = np.empty((_ROWS, len(features))), np.empty(_ROWS, np.intp)
    pieces, zero = np.empty(values.shape, np.intp), zeros(_WHOLE)
    for first in range(0, len(X), _ROWS):
        n_rows = min(_ROWS, len(X) - first)
        for row in range(n_rows):
            count = 0
            for place in range(len(features)):
                x, start = X[first + row, features[place]], starts[place]
                values[row, count] = x
                pieces[row, count] = start + _below(x, knots[start : starts[place + 1] - 1])
                count += x != 0
            counts[row] = count
        for tile in range(len(lines)):
            own = lines[tile]
            for row in range(n_rows):
                level, rise = load(own, len(own) - 1, 0, zero), zero
                for term in range(counts[row]):
                    level = fma(1.0, load(own, pieces[row, term], 0, zero), level)
                    rise = fma(values[row, term], load(own, pieces[row, term], TILE, zero), rise)
                store(out, first + row, tile * TILE, fma(1.0, rise, level))


@compiled(fastmath=_REORDERED)
def upper_layers(sums: Array, second: Array, biases: Array, last: Array, out: Array) -> None:
    """Add the outputs of networks to `out`, given the sums of each one's TILE lower units."""
    upper, zero = np.empty((2, len(second) * TILE)), zeros(_WHOLE)
    for a in range(0, len(sums), 2):  # Two rows share each load of the weights.
        b = min(a + 1, len(sums) - 1)
        for network in range(len(second)):
            weights, start = second[network], network * TILE
            of_a = of_b = load(biases, network, 0, zero)
            for unit in range(TILE):
                own = load(weights, unit, 0, zero)
                of_a = fma(max(sums[a, start + unit], 0.0), own, of_a)
                of_b = fma(max(sums[b, start + unit], 0.0), own, of_b)
            store(upper, 0, start, of_a)
            store(upper, 1, start, of_b)
        for row in range(a, b + 1):
            units = upper[row - a]
            for unit in range(len(units)):
                units[unit] = max(units[unit], 0.0)
            _add_products(last, units, out[row])


@compiled(fastmath=_REORDERED)
def kernel_sums(Z: Array, centres: Array, coef: Array, is_matern: bool, out: Array) -> None:
    """Add kernel(Z, centres) @ coef to `out`, given the transposes of `centres` and `coef`.

    The kernel is (1 + r) exp(-r) of the distance r, or else exp(-r) of the L1 distance.
    """
    sums, zero, last = np.empty((4, centres.shape[1])), zeros(_HALF), len(Z) - 1
    norms = (centres * centres).sum(axis=0)
    for a in range(0, len(Z), 4):  # Four rows share each load of the centres.
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for k in range(0, centres.shape[1], len(_HALF)):
            of_a = of_b = of_c = of_d = zero
            for j in range(len(centres)):
                own = load(centres, j, k, zero)
                if is_matern:
                    of_a, of_b = fma(Z[a, j], own, of_a), fma(Z[b, j], own, of_b)
                    of_c, of_d = fma(Z[c, j], own, of_c), fma(Z[d, j], own, of_d)
                else:
                    of_a, of_b = plus_gap(Z[a, j], own, of_a), plus_gap(Z[b, j], own, of_b)
                    of_c, of_d = plus_gap(Z[c, j], own, of_c), plus_gap(Z[d, j], own, of_d)
            for place, lanes in enumerate((of_a, of_b, of_c, of_d)):
                store(sums, place, k, lanes)
        for row in range(a, d + 1):
            values = sums[row - a]
            if is_matern:
                norm = _dot(Z[row], Z[row])
                for k in range(len(values)):
                    r = math.sqrt(abs(norm + norms[k] - 2 * values[k]))
                    values[k] = (1 + r) * _decay(r)
            else:
                for k in range(len(values)):
                    values[k] = _decay(values[k])
            _add_products(coef, values, out[row])


@compiled(inline="always")
def _below(x: float, knots: Array) -> int:
    """Count the knots below x. That is faster than a search, which branches."""
    count = 0
    for index in range(len(knots)):
        count += 1 if knots[index] < x else 0
    return count


@compiled(inline="always")
def _add_products(matrix: Array, vector: Array, out: Array) -> None:
    for index in range(len(matrix)):
        out[index] += _dot(matrix[index], vector)


@compiled(inline="always")
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@compiled(fastmath={"contract"}, inline="always")
def _decay(r: float) -> float:
    """Return exp(-r), to 14 digits. The C library's function cannot take SIMD instructions."""
    r = min(r, _FAR)
    halvings = np.int32(r * (1 / _LOG_2) + 0.5)
    rest, value = halvings * _LOG_2 - r, 0.0
    for term in _TAYLOR:
        value = value * rest + term
    return value * np.int64((1023 - halvings) << 52).view(np.float64)
