"""What descent or ridge does to each direction, as three shares that lose no digits."""

from dataclasses import dataclass

import numpy as np

from stopwise._engines.model import Average
from stopwise._memory import blocks
from stopwise._types import Array
from stopwise.schedules import Schedule
from stopwise.schedules._product import Product

# Errors that have grown this much overflow once they are scaled and squared.
_LARGEST_LOG = np.log(1e100)
# Schedules evaluate every step at every eigenvalue, so pairs are cut from small squares.
_PAIRED_DIRECTIONS = 32


@dataclass(frozen=True)
class Filters:
    """Arrays whose last axis runs over directions. ``residual + shrunk + s * gain`` is one."""

    residual: Array  # Φ, the share of the start that remains
    shrunk: Array  # λG, the share that the ridge has pulled to zero
    gain: Array  # G, or zero where there is no curvature, and so no gradient

    @classmethod
    def of_descent(
        cls, schedule: Schedule, steps: Array, eigenvalues: Array, ridge: float
    ) -> "Filters":
        """Return the filters at each of `steps`, shaped steps.shape + eigenvalues.shape."""
        product = schedule._product(steps.ravel(), eigenvalues + ridge)
        return cls._of(product.reshape(*steps.shape, len(eigenvalues)), eigenvalues, ridge)

    @classmethod
    def of_pairs(
        cls, schedule: Schedule, steps: Array, eigenvalues: Array, ridge: float
    ) -> "Filters":
        """Return the filters when each direction has its own steps, (count, directions)."""
        product = Product.empty(*steps.shape)
        for block in blocks(len(eigenvalues), 1, _PAIRED_DIRECTIONS):
            distinct, rows = np.unique(steps[:, block], return_inverse=True)
            square = schedule._product(distinct, eigenvalues[block] + ridge)
            product[:, block] = square[rows, np.arange(block.stop - block.start)]
        return cls._of(product, eigenvalues, ridge)

    @classmethod
    def of_blend(
        cls, schedule: Schedule, blend: Average, eigenvalues: Array, ridge: float
    ) -> "Filters":
        """Return the filters of an average of iterates, a row for each of its targets."""
        each = cls.of_descent(schedule, blend.steps, eigenvalues, ridge)
        parts = each.residual, each.shrunk, each.gain
        return cls(*((blend.weights[:, None, :] @ part)[:, 0] for part in parts))

    @classmethod
    def of_ridge(cls, penalties: Array, eigenvalues: Array) -> "Filters":
        """Return the filters of the minimum-norm ridge solutions, a row for each penalty."""
        curvatures = eigenvalues + penalties[:, None]
        gain = np.divide(1, curvatures, out=np.zeros_like(curvatures), where=curvatures > 0)
        shrunk = np.multiply(penalties[:, None], gain, out=np.ones_like(gain), where=gain > 0)
        return cls(np.zeros_like(gain), shrunk, gain)

    @property
    def unlearnt(self) -> Array:
        """The share of the data's evidence that the iterate lacks, 1 - sG."""
        return self.residual + self.shrunk

    @classmethod
    def _of(cls, product: Product, eigenvalues: Array, ridge: float) -> "Filters":
        curvatures = eigenvalues + ridge
        if not np.all(product.log < _LARGEST_LOG):
            raise ValueError(
                "Gradient descent diverges: by this step it has overflowed, or it has no limit. "
                "Take fewer steps, or keep the rates below 2 / curvature, as relative=True does "
                "for rates below 2."
            )
        gain = product.complement() / np.where(curvatures > 0, curvatures, 1)
        return cls(product.value(), ridge * gain, gain)
