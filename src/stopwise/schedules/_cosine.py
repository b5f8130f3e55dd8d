"""Cosine annealing."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stopwise._checks import check_count, check_number
from stopwise._types import Array, Mask
from stopwise.schedules._walk import DecayingSchedule

# With rate * eigenvalue at most 3/4, the Fourier coefficients of log(1 - rate_i * eigenvalue)
# fall at least threefold from one harmonic to the next.
_SERIES_RADIUS = 0.75
_HARMONICS = np.arange(1.0, 37.0)


@dataclass(repr=False, eq=False)
class Cosine(DecayingSchedule):
    """Cosine annealing, which ends after `period` steps.

    Step k has size ``floor + (rate - floor) * (1 + cos(pi * (k - 1) / period)) / 2``.
    For warm restarts, wrap it in `Cyclic`.

    Parameters
    ----------
    rate : float
        Size of the first step.
    period : int
        Number of steps.
    floor : float, default=0.0
        Size that the steps approach, at most `rate`.
    relative : bool, default=False
        Whether `rate` and `floor` are multiples of 1 / curvature.

    Examples
    --------
    >>> from stopwise.schedules import Cosine
    >>> Cosine(1.0, 3).rates(3)
    array([1.  , 0.75, 0.25])
    """

    rate: float
    period: int
    floor: float = 0.0
    relative: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("period", self.period)
        check_number("floor", self.floor, at_most=self.rate)

    @property
    def _n_steps(self) -> float:
        return float(self.period)

    def _absolute_params(self, curvature: float) -> dict[str, Any]:
        return super()._absolute_params(curvature) | {"floor": self.floor / curvature}

    def _rates(self, steps: Array) -> Array:
        # As a squared sine, the small last steps keep their relative precision.
        remaining = (self._n_steps - steps + 1) / self._n_steps
        swing: Array = np.sin(np.pi / 2 * remaining) ** 2
        return self.floor + (self.rate - self.floor) * swing

    def _elapsed(self, steps: Array) -> Array:
        swing = self._cosine_sums(steps, _HARMONICS[:1])[:, 0]
        return np.asarray((steps * (self.rate + self.floor) + swing * (self.rate - self.floor)) / 2)

    def _series_applies(self, done: int, eigenvalues: Array) -> Mask:
        return self.rate * eigenvalues <= _SERIES_RADIUS

    def _log_tail(self, done: int, steps: Array, eigenvalues: Array) -> Array:
        # The series applies from the first step or never, so `done` is zero.
        first, last = np.sqrt(1 - self.rate * eigenvalues), np.sqrt(1 - self.floor * eigenvalues)
        mean_log = 2 * np.log1p(
            -eigenvalues / 2 * (self.rate / (1 + first) + self.floor / (1 + last))
        )
        ratio = eigenvalues * (self.rate - self.floor) / (first + last) ** 2
        fourier = -2 * ratio ** _HARMONICS[:, None] / _HARMONICS[:, None]
        waves = self._cosine_sums(steps, _HARMONICS) @ fourier
        return np.asarray(np.outer(steps, mean_log) + waves)

    def _cosine_sums(self, steps: Array, harmonics: Array) -> Array:
        """Return the sums of cos(pi * harmonic * i / period) over 0 <= i < step."""
        turns = harmonics / (2 * self._n_steps)
        turns -= np.round(turns)
        k = steps[:, None]
        return np.asarray(k * np.sinc(k * turns) / np.sinc(turns) * np.cos(np.pi * (k - 1) * turns))
