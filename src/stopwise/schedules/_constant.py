"""Steps of one size, and their continuous limit."""

from dataclasses import dataclass, field

import numpy as np

from stopwise._types import Array, Mask
from stopwise.schedules._base import MAX_STEP, RateSchedule
from stopwise.schedules._product import Product


@dataclass(repr=False, eq=False)
class _FixedRate(RateSchedule):
    """The base of `Constant` and `Flow`. Each step adds `rate` to the elapsed time."""

    rate: float
    relative: bool = field(default=False, kw_only=True)

    def _rates(self, steps: Array) -> Array:
        return np.full(steps.shape, float(self.rate))

    def _elapsed(self, steps: Array) -> Array:
        return self.rate * steps

    def _step_at(self, times: Array) -> Array:
        return np.minimum(np.ceil(times / self.rate), MAX_STEP)


class Constant(_FixedRate):
    """Steps of one size: Φ_k(s) = (1 - rate * s) ** k.

    Parameters
    ----------
    rate : float
        Size of every step.
    relative : bool, default=False
        Whether `rate` is a multiple of 1 / curvature.

    Examples
    --------
    >>> from stopwise.schedules import Constant
    >>> Constant(0.5).residual_factor(2, [1.0, 0.0])
    array([0.25, 1.  ])
    """

    def _product(self, steps: Array, eigenvalues: Array) -> Product:
        return Product.one_minus(self.rate * eigenvalues).repeated(steps)

    def _gain(self, steps: Array, eigenvalues: Array) -> Array:
        # Every fit's search spends its time here. With no sign to track, it takes half as long.
        shares = self.rate * eigenvalues
        if not (shares.size and 0 < shares.min() <= shares.max() < 1):
            return super()._gain(steps, eigenvalues)
        gain = steps[:, None] * np.log1p(-shares)
        return np.divide(np.expm1(gain, out=gain), -eigenvalues, out=gain)


class Flow(_FixedRate):
    """Gradient flow, observed at equal intervals: Φ_k(s) = exp(-s * rate * k).

    Parameters
    ----------
    rate : float
        Time that passes in one step. Flow is stable at any rate.
    relative : bool, default=False
        Whether `rate` is a multiple of 1 / curvature.
    """

    @property
    def _peak(self) -> float:
        return 0.0

    def _flows(self, steps: Array) -> Mask:
        return np.ones(steps.shape, dtype=bool)

    def _product(self, steps: Array, eigenvalues: Array) -> Product:
        return Product.positive(-self.rate * eigenvalues).repeated(steps)
