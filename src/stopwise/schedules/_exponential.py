"""Steps that fall by a fixed ratio."""

import math
from dataclasses import dataclass, field

import numpy as np

from stopwise._checks import check_number
from stopwise._types import Array
from stopwise.schedules._walk import ORDERS, DecayingSchedule, log_series


@dataclass(repr=False, eq=False)
class Exponential(DecayingSchedule):
    """Step k has size ``rate * factor**(k - 1)``.

    The steps sum to ``rate / (1 - factor)``, so descent stops short of least squares.

    Parameters
    ----------
    rate : float
        Size of the first step.
    factor : float
        Ratio of each step to the one before, in (0, 1].
    relative : bool, default=False
        Whether `rate` is a multiple of 1 / curvature.

    Examples
    --------
    >>> import math
    >>> from stopwise.schedules import Exponential
    >>> print(Exponential(1.0, 0.5).elapsed(math.inf))
    2.0
    """

    rate: float
    factor: float
    relative: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("factor", self.factor, above=0, at_most=1)

    def _rates(self, steps: Array) -> Array:
        return self.rate * float(self.factor) ** (steps - 1)

    def _elapsed(self, steps: Array) -> Array:
        if self.factor == 1:
            return self.rate * steps
        return self.rate * self._power_sums(steps, ORDERS[:1])[:, 0]

    def _log_tail(self, done: int, steps: Array, eigenvalues: Array) -> Array:
        sums = self._power_sums(steps - done, ORDERS)
        return log_series(sums, self._peak_after(done) * eigenvalues)

    def _power_sums(self, counts: Array, orders: Array) -> Array:
        """Return the sums of factor ** (i * order) over 0 <= i < count."""
        log_ratio = orders * math.log(self.factor)
        return np.expm1(np.outer(counts, log_ratio)) / np.expm1(log_ratio)
