"""Tuning a kernel by the gradient of kernel ridge's leave-one-out error.

A few dozen steps of Adam (Kingma and Ba, 2015) lower the logarithm of that error on small batches
of rows. The error and its gradient in the kernel's values take one matrix inverse. The caller
supplies the chain rule, from those values to its own parameters.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stopwise._operators.arrays import inverse_root
from stopwise._types import Array, Indices

_NEIGHBOURHOODS = 16  # a batch of neighbours is the nearest 1/16 of a larger sample


class Tuning(NamedTuple):
    """How one array of parameters is learned."""

    step_size: float
    penalty: float = 0.0  # the weight of each squared entry, against the logarithm of the error
    #: Whether the entries share half of Adam's second moment, so that weak gradients move little.
    is_shared: bool = False


def descend(
    parameters: Sequence[Array],
    gradient: Callable[[int], Sequence[Array]],
    tunings: Sequence[Tuning],
    n_steps: int,
) -> None:
    """Update the parameters in place by Adam, given their gradient on each step's batch."""
    means, squares = ([np.zeros_like(value) for value in parameters] for _ in range(2))
    for step in range(n_steps):
        decay = min(1, 2 * (1 - step / n_steps))
        each = zip(parameters, gradient(step), tunings, means, squares, strict=True)
        for value, slope, tuning, mean, square in each:
            penalised = slope + 2 * tuning.penalty * value
            mean[:] = 0.8 * mean + 0.2 * penalised
            square[:] = 0.9 * square + 0.1 * penalised**2
            pooled = (square + square.mean()) / 2 if tuning.is_shared and square.size else square
            size = np.sqrt(pooled / (1 - 0.9 ** (step + 1))) + 1e-8
            value -= tuning.step_size * decay * mean / (1 - 0.8 ** (step + 1)) / size


def leave_one_out(K: Array, noise: float, targets: Array) -> tuple[float, Array]:
    """Return the summed squared leave-one-out residuals, and their logarithm's gradient in K."""
    # Adding 1 to the kernel gives it an intercept.
    system = K + 1
    system.flat[:: len(K) + 1] += noise
    try:
        root = inverse_root(system)
    except np.linalg.LinAlgError:  # the kernel's rounding errors exceed the noise
        return np.inf, np.zeros_like(K)
    diagonal = (A := root.T @ root).diagonal()[:, None].copy()
    dual = A @ targets
    residuals = dual / diagonal
    squares = np.sum(residuals**2, axis=1, keepdims=True)
    total = squares.sum() + 1e-9 * len(K)
    pulled = A @ (residuals / diagonal) / total
    A *= np.sqrt(2 * squares / (diagonal * total))
    gradient = A.T @ A
    gradient -= np.hstack([pulled, dual]) @ np.hstack([dual, pulled]).T
    return float(total), np.asarray(gradient)


class Batches:
    """Draws rows in proportion to their weights, and those of rare classes more often."""

    def __init__(self, targets: Array, weights: Array, size: int, seed: int) -> None:
        """Take (rows, targets) `targets`, which count as classes if they are all 0 or 1."""
        self._weights, self._size, self._generator = weights, size, np.random.default_rng(seed)
        if np.isin(targets, (0, 1)).all():
            codes = targets @ np.arange(1, targets.shape[1] + 1)
            _, classes = np.unique(codes, return_inverse=True)
            self._weights = weights / np.sqrt(np.bincount(classes, weights))[classes]

    def random(self, n_batches: int = 1) -> Indices:
        """Sample without replacement, by the keys of Efraimidis and Spirakis (2006)."""
        keys = self._generator.exponential(size=len(self._weights)) / self._weights
        count = min(n_batches * self._size, len(keys))
        return np.argpartition(keys, count - 1)[:count]

    def neighbours(self, coordinates: Callable[[Indices], Array]) -> Indices:
        """Return the rows that are nearest to a random one."""
        Z = coordinates(pool := self.random(_NEIGHBOURHOODS))
        distances = np.sum((Z - self._generator.choice(Z)) ** 2, axis=1)
        return pool[np.argpartition(distances, self._size)[: self._size]]
