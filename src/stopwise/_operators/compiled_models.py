"""Numba loops that predict for many rows. Each has a NumPy twin, in the file that calls it."""

import math

import numpy as np

from stopwise._operators.compiled import compiled
from stopwise._types import Array, Indices

# A sum may be taken in any order, so that it takes SIMD instructions.
_REORDERED = {"reassoc", "contract", "nsz"}
_TAYLOR = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_LOG_2, _FAR = math.log(2), 700.0


@compiled(fastmath=_REORDERED)
def piecewise_linear(
    X: Array, features: Indices, starts: Indices, knots: Array, lines: Array, out: Array
) -> None:
    """Add to each row of `out` a function of each of these features, which is 0 where that is.

    A feature's `knots`, from its place in `starts` on, are the upper ends of its pieces. For each
    piece, `lines` has a vector of intercepts and one of slopes.
    """
    for row in range(len(X)):
        total = out[row]
        for place in range(len(features)):
            x = X[row, features[place]]
            if x == 0:
                continue
            own, below = knots[starts[place] : starts[place + 1]], 0
            for index in range(len(own)):  # Counting is faster than a search, which branches.
                below += 1 if own[index] < x else 0
            intercepts, slopes = lines[starts[place] + below, 0], lines[starts[place] + below, 1]
            for output in range(len(total)):
                total[output] += intercepts[output] + slopes[output] * x


@compiled(fastmath=_REORDERED)
def kernel_sums(Z: Array, centres: Array, coef: Array, is_matern: bool, out: Array) -> None:
    """Add kernel(Z, centres) @ coef to `out`, given the transposes of `centres` and `coef`.

    The kernel is (1 + r) exp(-r) of the distance r, or else exp(-r) of the L1 distance. The number
    of coordinates must be a multiple of four, which share each load of the running sums.
    """
    values = np.empty(centres.shape[1])
    for row in range(len(Z)):
        values[:] = 0
        for j in range(0, len(centres), 4):
            z0, z1, z2, z3 = Z[row, j], Z[row, j + 1], Z[row, j + 2], Z[row, j + 3]
            c0, c1, c2, c3 = centres[j], centres[j + 1], centres[j + 2], centres[j + 3]
            for k in range(len(values)):
                a, b, c, d = z0 - c0[k], z1 - c1[k], z2 - c2[k], z3 - c3[k]
                if is_matern:
                    values[k] += a * a + b * b + c * c + d * d
                else:
                    values[k] += abs(a) + abs(b) + abs(c) + abs(d)
        if is_matern:
            for k in range(len(values)):
                r = math.sqrt(values[k])
                values[k] = (1 + r) * _decay(r)
        else:
            for k in range(len(values)):
                values[k] = _decay(values[k])
        for target in range(len(coef)):
            total, own = 0.0, coef[target]
            for k in range(len(values)):
                total += own[k] * values[k]
            out[row, target] += total


@compiled(fastmath={"contract"}, inline="always")
def _decay(r: float) -> float:
    """Return exp(-r), to 14 digits. The C library's function cannot take SIMD instructions."""
    r = min(r, _FAR)
    halvings = np.int32(r * (1 / _LOG_2) + 0.5)
    rest, value = halvings * _LOG_2 - r, 0.0
    for term in _TAYLOR:
        value = value * rest + term
    return value * np.int64((1023 - halvings) << 52).view(np.float64)
