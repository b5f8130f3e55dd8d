"""Following the mean and the variance of the iterate, along each eigenvector of X'X/n.

The mean follows full-batch descent, exactly. Gradient noise adds variance. Its size comes from the
rows' own fourth moments, and the one approximation is that directions are uncorrelated.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq

from stopwise._memory import blocks
from stopwise._operators.decompositions import spectral_radius
from stopwise._types import Array, Indices
from stopwise.theory._sgd.mean import remaining_shares
from stopwise.theory._sgd.optimiser import Optimiser
from stopwise.theory._sgd.run import Noise, Run

_OVERFLOW = 1e300
# A step takes three calls, as their overhead is most of its cost. So one array has its inputs:
_MOMENTS = slice(0, 4)  # ee, ev, ee again and vv, of the error e and the velocity v
_PRODUCTS = slice(4, 7)  # eg, vg and gg, of the gradient g without its noise
_NOISE = slice(7, 10)  # what the variance feeds back, and the source at both ends of the interval


def expected_errors(
    runs: Sequence[Run], optimiser: Optimiser, rates: Array, steps: Indices
) -> Array:
    """Return (2, runs, steps) training and test errors. `steps` ascend, from 0 to the last.

    Between `steps`, the mean iterate's part of the gradient noise is interpolated.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        curvatures = [run.curvatures for run in runs]
        remaining = remaining_shares(np.concatenate(curvatures), optimiser, rates, steps)
        ends = np.cumsum(list(map(len, curvatures)))
        pairs = list(zip(runs, np.split(remaining, ends[:-1], axis=1), strict=True))
        train, by_bin = zip(*(run.training_errors(own) for run, own in pairs), strict=True)
        errors = np.array([train, [run.test_errors(own) for run, own in pairs]])
        if optimiser.has_noise:
            noise = Noise._make(map(np.array, zip(*(run.noise for run in runs), strict=True)))
            if optimiser.reshuffle:  # sampling without replacement has the sample's variance
                factor = optimiser.n_rows / (optimiser.n_rows - 1)
                noise = noise._replace(floor=factor * noise.floor, coupling=factor * noise.coupling)
            sources = noise.floor + (np.array(by_bin) @ noise.coupling.swapaxes(1, 2)).swapaxes(
                0, 1
            )
            variances = _variances(noise, runs[0].ridge, optimiser, rates, steps, sources)
            errors += variances.sum(axis=2).T, np.vecdot(variances, noise.test_ratios).T
    return np.where(errors < _OVERFLOW, errors, np.inf)


def stable_rate(run: Run, optimiser: Optimiser) -> float:
    """Return the largest constant rate at which `expected_errors` stay bounded."""
    if not (top := run.curvatures.max(initial=0)):
        return np.inf
    limit = optimiser.limit / top
    if not optimiser.has_noise:
        return float(limit)
    noise, sizes = run.noise, optimiser.batch_sizes(np.arange(optimiser.epoch))
    is_used = noise.eigenvalues > 0
    curvatures = noise.eigenvalues[is_used] + run.ridge
    coupling = noise.coupling[np.ix_(is_used, is_used)] * np.mean(
        1 / sizes - optimiser.reshuffle / optimiser.n_rows
    )

    def excess(log_rate: float) -> float:
        """Return the factor by which variance feeds back on itself, less one."""
        # Solving for the steady state of `second_moments` gives this response to noise.
        rate, momentum, (_, gain) = np.exp(log_rate), optimiser.momentum, optimiser.move
        steps, lag = rate * curvatures, momentum * optimiser.nesterov
        memory = momentum - lag * steps  # the product of the two roots of the recursion
        first = 1 + momentum - gain * steps
        spread = (gain**2 + lag**2) * (1 + memory) - 2 * gain * lag * first
        response = rate * spread / ((1 - memory) * curvatures * (1 + memory + first))
        return spectral_radius(response[:, None] * coupling) - 1

    highest = np.log(limit) - 1e-9
    return float(limit if excess(highest) < 0 else np.exp(brentq(excess, highest - 60, highest)))


def _variances(
    noise: Noise, ridge: float, optimiser: Optimiser, rates: Array, steps: Indices, sources: Array
) -> Array:
    """Return the (steps, runs, bins) training error that the iterate's variance adds.

    `sources` has the variance of a row's gradient at the mean iterate, in the same shape.
    """
    curvatures, results = noise.eigenvalues + ridge, np.zeros_like(sources)
    factors = np.array([curvatures, curvatures, curvatures**2])
    state, after = np.zeros((10, *curvatures.shape)), np.empty((4, curvatures.size))
    flat, products, noises = state.reshape(10, -1), state[_PRODUCTS], state[_NOISE]
    moments, first, feedback = flat[_MOMENTS], state[_MOMENTS][:3], noises[0, ..., None]
    variance, flat_noises = state[0, ..., None], flat[_NOISE]
    epochs = _Epochs(curvatures, optimiser) if optimiser.reshuffle else None
    for row, (start, end) in enumerate(pairwise(steps.tolist()), start=1):
        noises[1:] = sources[row - 1 : row + 1]
        for number, (step, shares) in enumerate(_step_maps(optimiser, rates, start, end), start):
            np.multiply(factors, first, products)
            np.matmul(noise.coupling, variance, feedback)
            moments[...] = step.dot(flat, after)
            if epochs:
                variance = epochs.advance(state, shares.dot(flat_noises), number, rates[number])
        results[row] = variance[..., 0]
    return results


def _step_maps(
    optimiser: Optimiser, rates: Array, start: int, end: int
) -> Iterator[tuple[Array, Array]]:
    """Yield each step's map of the state, and the weights of the state's three rows of noise."""
    for block in blocks(end - start, 40):
        numbers = np.arange(start + block.start, start + block.stop)
        done = (numbers - start) / (end - start)
        shares = np.column_stack([np.ones_like(done), 1 - done, done])
        maps = optimiser.second_moments(rates[numbers])[:, [0, 1, 0, 2]]
        by_noise = maps[..., -1:] * (shares / optimiser.batch_sizes(numbers)[:, None])[:, None]
        yield from zip(np.dstack([np.insert(maps, 2, 0, axis=2), by_noise]), shares, strict=True)


class _Epochs:
    """Corrects for reshuffling: an epoch uses no row twice, so its noise tends to cancel.

    Any two of its batches then have the covariance -1/n of a row's variance. So the iterate's
    variance is that of independent batches, less 1/n of the squared response to a constant noise.
    """

    def __init__(self, curvatures: Array, optimiser: Optimiser) -> None:
        self._curvatures, self._optimiser = curvatures, optimiser
        self._response = np.zeros((2, *curvatures.shape))

    def advance(self, state: Array, row_noise: Array, number: int, rate: float) -> Array:
        """Follow a step that `state` has just taken, and return the error's variance as columns."""
        optimiser, (error, velocity) = self._optimiser, self._response
        gradient = np.sqrt(np.abs(row_noise) / optimiser.n_rows).reshape(error.shape)
        gradient += self._curvatures * error
        error -= rate * (optimiser.move[0] * velocity + optimiser.move[1] * gradient)
        velocity[:] = optimiser.momentum * velocity + gradient
        if (number + 1) % optimiser.epoch == 0:
            state[_MOMENTS] -= error**2, error * velocity, error**2, velocity**2
            self._response[:] = 0
        return np.asarray(state[0] - error**2)[..., None]
