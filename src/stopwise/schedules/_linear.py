"""Steps that fall by a fixed amount."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import bernoulli, comb

from stopwise._checks import check_number
from stopwise._types import Array
from stopwise.schedules._walk import DecayingSchedule

# The series is in a ratio of at most 1/7, and has only even terms.
_EVEN_ORDERS = range(2, 22, 2)
_BERNOULLI_AT_HALF = bernoulli(20) * (2.0 ** (1 - np.arange(21)) - 1)


@dataclass(repr=False, eq=False)
class Linear(DecayingSchedule):
    """Step k has size ``rate - (k - 1) * decay``. The schedule ends at its last positive step.

    Parameters
    ----------
    rate : float
        Size of the first step.
    decay : float
        Amount by which each step is smaller than the one before.
    relative : bool, default=False
        Whether `rate` and `decay` are multiples of 1 / curvature.

    Examples
    --------
    >>> from stopwise.schedules import Linear
    >>> Linear(1.0, 0.25).rates(4)
    array([1.  , 0.75, 0.5 , 0.25])
    """

    rate: float
    decay: float
    relative: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("decay", self.decay)

    @property
    def _n_steps(self) -> float:
        if self.decay == 0:
            return math.inf
        # A last step that is positive only by rounding, as in Linear(0.9, 0.3), is no step.
        return float(np.ceil(self.rate / self.decay * (1 - 1e-15)))

    def _absolute_params(self, curvature: float) -> dict[str, Any]:
        return super()._absolute_params(curvature) | {"decay": self.decay / curvature}

    def _rates(self, steps: Array) -> Array:
        return self.rate - (steps - 1) * self.decay

    def _elapsed(self, steps: Array) -> Array:
        if self.decay == 0:
            return self.rate * steps
        return np.where(steps > 0, steps * self._rates((steps + 1) / 2), 0)

    def _log_tail(self, done: int, steps: Array, eigenvalues: Array) -> Array:
        # Expand about the mean rate, where the odd terms cancel.
        counts = (steps - done)[:, None]
        centre = np.outer(self._rates((done + 1 + steps) / 2), eigenvalues)
        half_range = np.where(counts > 1, counts * self.decay / 2, 0) * eigenvalues / (1 - centre)
        mean_log = np.log1p(-centre)
        for order in _EVEN_ORDERS:
            mean_log -= _midpoint_moment(counts, order) * half_range**order / order
        return counts * mean_log


def _midpoint_moment(counts: Array, order: int) -> Array:
    """Return the mean of x ** order over the midpoints of `counts` equal parts of [-1, 1]."""
    weights = comb(order + 1, np.arange(order + 1)) * _BERNOULLI_AT_HALF[: order + 1]
    return np.asarray(polyval(2 / counts, weights) / (order + 1))
