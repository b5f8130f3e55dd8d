"""Spectral filters: what an estimator does along each eigenvector, as a function of its eigenvalue.

Descent, any average of its iterates, and ridge are all filters. Predictions, risks, degrees of
freedom and plots are computed from the `Filter` protocol, so they serve each of these alike.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from stopwise._memory import blocks
from stopwise._types import Array
from stopwise.schedules import Schedule
from stopwise.schedules._product import Product

# The largest log |Φ| allowed. Larger factors would overflow once they are scaled and squared.
_LARGEST_LOG = np.log(1e100)
# A schedule evaluates every step at every eigenvalue. When each eigenvalue has its own steps, most
# of that is wasted, so only this many eigenvalues are taken at once.
_EIGENVALUES_AT_ONCE = 32


class Factors(NamedTuple):
    """Three factors for each eigenvalue s, such that ``residual + shrunk + s * gain`` is one.

    Each is computed directly, since subtracting the others from one would lose digits.
    """

    residual: Array  # Φ, the share of the start that remains
    shrunk: Array  # λG, the share that the ridge λ has shrunk away
    gain: Array  # G, or zero where there is no curvature, and so no gradient

    @property
    def unlearnt(self) -> Array:
        """The share of the least-squares solution that the estimator lacks, 1 - sG."""
        return self.residual + self.shrunk


class Filter(Protocol):
    """A batch of spectral filters. Results have a last axis for the eigenvalues."""

    def gain(self, eigenvalues: Array) -> Array:
        """Return G, the factor that turns the first gradient into the change in coefficients."""

    def factors(self, eigenvalues: Array) -> Factors:
        """Return Φ, λG and G, from which bias and variance are computed."""

    def truncated(self, last_step: float) -> Self:
        """Return the filter with any step after `last_step` replaced by that one."""


@dataclass(frozen=True)
class Descent:
    """The iterates at `steps`, or with `weights`, their average over the last axis of `steps`."""

    schedule: Schedule  # in absolute rates
    steps: Array
    ridge: float = 0.0
    weights: Array | None = None

    def gain(self, eigenvalues: Array) -> Array:
        """Return G. The eigenvalues are shared, or else have a row for each row of `steps`."""
        if eigenvalues.ndim == 1:
            return self._averaged(self._gain(self.steps, eigenvalues))
        steps = np.broadcast_to(self.steps, (len(eigenvalues), self.steps.shape[1]))
        return self._averaged(np.stack(list(map(self._gain, steps, eigenvalues))))

    def factors(self, eigenvalues: Array) -> Factors:
        curvatures = eigenvalues + self.ridge
        product = self._product(curvatures)
        if not np.all(product.log < _LARGEST_LOG):
            raise ValueError(
                "Gradient descent diverges: by this step it has overflowed, or it has no limit. "
                "Take fewer steps, or keep the rates below 2 / curvature, as relative=True does "
                "for rates below 2."
            )
        gain = product.complement() / np.where(curvatures > 0, curvatures, 1)
        return Factors(*map(self._averaged, (product.value(), self.ridge * gain, gain)))

    def truncated(self, last_step: float) -> Self:
        return replace(self, steps=np.minimum(self.steps, last_step))

    def _gain(self, steps: Array, eigenvalues: Array) -> Array:
        gain = self.schedule._gain(steps.ravel(), eigenvalues + self.ridge)
        return gain.reshape(*steps.shape, len(eigenvalues))

    def _product(self, curvatures: Array) -> Product:
        product = self.schedule._product(self.steps.ravel(), curvatures)
        return product.reshape(*self.steps.shape, len(curvatures))

    def _averaged(self, values: Array) -> Array:
        return values if self.weights is None else self.weights[:, None, :] @ values


class DescentByDirection(Descent):
    """Descent in which each eigenvalue stops at its own step: `steps` is (count, eigenvalues)."""

    def gain(self, eigenvalues: Array) -> Array:
        return self.factors(eigenvalues).gain

    def _product(self, curvatures: Array) -> Product:
        product = Product.empty(*self.steps.shape)
        for block in blocks(len(curvatures), 1, _EIGENVALUES_AT_ONCE):
            distinct, rows = np.unique(self.steps[:, block], return_inverse=True)
            square = self.schedule._product(distinct, curvatures[block])
            product[:, block] = square[rows, np.arange(block.stop - block.start)]
        return product


@dataclass(frozen=True)
class Ridge:
    """The minimum-norm ridge solution at each of `penalties`."""

    penalties: Array

    def gain(self, eigenvalues: Array) -> Array:
        """Return 1 / (eigenvalue + penalty), or zero where both are zero."""
        curvatures = eigenvalues[..., None, :] + self.penalties[..., None]
        return np.divide(1, curvatures, out=np.zeros_like(curvatures), where=curvatures > 0)

    def factors(self, eigenvalues: Array) -> Factors:
        gain = self.gain(eigenvalues)
        shrunk = np.ones_like(gain)
        np.multiply(self.penalties[..., None], gain, out=shrunk, where=gain > 0)
        return Factors(np.zeros_like(gain), shrunk, gain)

    def truncated(self, last_step: float) -> Self:
        return self
