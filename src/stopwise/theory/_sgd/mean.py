"""Full-batch descent with momentum, along many eigenvectors at once.

The effect of a few steps is a polynomial in the eigenvalue. So it is computed at Chebyshev points,
for all stretches of steps together, and a matrix product gives it exactly at every eigenvalue.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.polynomial import chebyshev

from stopwise._memory import blocks
from stopwise._types import Array, Indices
from stopwise.theory._sgd.optimiser import Optimiser

_STRETCH = 48  # the most steps in one polynomial
_CONVERGED = 1e-100  # a smaller value is set to zero, as subnormal numbers are slow to multiply


def remaining_shares(
    curvatures: Array, optimiser: Optimiser, rates: Array, steps: Indices
) -> Array:
    """Return Φ, the share of the first error that is left, as (steps, curvatures)."""
    pieces = [np.arange(first, last, _STRETCH) for first, last in pairwise(steps)]
    starts = np.concatenate([*pieces, steps[-1:]])
    lengths, top = np.diff(starts), curvatures.max(initial=0) or 1.0
    degree = int(lengths.max(initial=1))
    points = chebyshev.chebpts2(degree + 1)
    at_points = chebyshev.chebvander(points, degree)
    spread = np.linalg.solve(at_points.T, chebyshev.chebvander(2 * curvatures / top - 1, degree).T)

    results, state = np.empty((len(steps), len(curvatures))), np.zeros((2, len(curvatures)))
    results[0], state[0], rows = 1, 1, {step: row for row, step in enumerate(steps.tolist())}
    maps = _maps(top * (points + 1) / 2, optimiser, rates, starts, np.asarray(spread, np.float64))
    for end, own in zip(starts[1:].tolist(), maps, strict=True):
        state = np.einsum("ijk,jk->ik", own, state)
        if (row := rows.get(end)) is not None:
            state[np.abs(state) < _CONVERGED] = 0
            results[row] = state[0]
    return results


def _maps(
    points: Array, optimiser: Optimiser, rates: Array, starts: Indices, spread: Array
) -> Iterator[Array]:
    """Yield each stretch's (2, 2, curvatures) map of the error and the velocity."""
    for some in blocks(len(starts) - 1, 6 * len(points), 2**16):
        first, ends = starts[:-1][some], starts[1:][some]
        state = np.zeros((len(first), 3, 2 * len(points)))
        state[:, :2], curvatures = np.eye(2).repeat(len(points), axis=1), np.tile(points, 2)
        for numbers in np.arange(max(ends - first))[:, None] + first:
            step = optimiser.first_moments(rates.take(numbers, mode="clip"))
            step[numbers >= ends] = np.eye(2, 3)  # a shorter stretch has ended
            state[:, 2] = curvatures * state[:, 0]
            state[:, :2] = step @ state
        for part in blocks(len(first), 4 * spread.shape[1], 2**20):
            values = state[part, :2].reshape(-1, len(points)) @ spread
            yield from values.reshape(part.stop - part.start, 2, 2, -1)
