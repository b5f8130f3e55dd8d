"""Schedules whose rates fall: by a ratio, by a fixed amount, as a power, or along a cosine."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import bernoulli, comb, poch

from stopwise._checks import check_count, check_number
from stopwise._types import Array, Mask
from stopwise.schedules._varying import MIN_BLOCK, ORDERS, DecayingSchedule, log_series

# Cosine sums the Fourier series of log(1 - rate_i * eigenvalue). If rate * eigenvalue is at most
# 3/4, each coefficient is at most a third of the one before, so 36 terms reach float64 precision.
_COSINE_RADIUS = 0.75
_HARMONICS = np.arange(1.0, 37.0)
# Linear's series has only even powers, of a number that is at most 1/7, so ten terms are enough.
_EVEN_ORDERS = range(2, 22, 2)
_BERNOULLI_AT_HALF = bernoulli(20) * (2.0 ** (1 - np.arange(21)) - 1)
# Polynomial sums its rates by the Euler-Maclaurin formula. These are the weights of the i-th
# derivative in it: B_{i+1} / (i+1)!, where B is a Bernoulli number.
_EULER_MACLAURIN = {1: 1 / 12, 3: -1 / 720, 5: 1 / 30240}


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
    def n_steps(self) -> float:
        return float(self.period)

    def _absolute_params(self, curvature: float) -> dict[str, Any]:
        return super()._absolute_params(curvature) | {"floor": self.floor / curvature}

    def _rates(self, steps: Array) -> Array:
        # Use a squared sine, because 1 + cos() would lose the small last rates to cancellation.
        remaining = (self.n_steps - steps + 1) / self.n_steps
        swing: Array = np.sin(np.pi / 2 * remaining) ** 2
        return self.floor + (self.rate - self.floor) * swing

    def _elapsed(self, steps: Array) -> Array:
        swing = self._cosine_sums(steps, _HARMONICS[:1])[:, 0]
        return np.asarray((steps * (self.rate + self.floor) + swing * (self.rate - self.floor)) / 2)

    def _series_applies(self, done: int, eigenvalues: Array) -> Mask:
        return self.rate * eigenvalues <= _COSINE_RADIUS

    def _log_tail(self, done: int, steps: Array, eigenvalues: Array) -> Array:
        # `done` is always zero here, because `_series_applies` does not depend on it.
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
        turns = harmonics / (2 * self.n_steps)
        turns -= np.round(turns)
        k = steps[:, None]
        return np.asarray(k * np.sinc(k * turns) / np.sinc(turns) * np.cos(np.pi * (k - 1) * turns))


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
    def n_steps(self) -> float:
        if self.decay == 0:
            return math.inf
        # Do not count a last step that is positive only through rounding, as in Linear(0.9, 0.3).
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
        # Use the Taylor series of the logarithm about the mean rate, because its odd terms cancel.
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


@dataclass(repr=False, eq=False)
class Polynomial(DecayingSchedule):
    """Step k has size ``rate / k**power``.

    Parameters
    ----------
    rate : float
        Size of the first step.
    power : float
        Any non-negative number. Above 1 the steps have a finite sum, and descent stops
        short of least squares.
    relative : bool, default=False
        Whether `rate` is a multiple of 1 / curvature.

    Examples
    --------
    >>> from stopwise.schedules import Polynomial
    >>> Polynomial(1.0, 2).rates(2)
    array([1.  , 0.25])
    """

    rate: float
    power: float
    relative: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("power", self.power)

    def _rates(self, steps: Array) -> Array:
        return self.rate * steps ** -float(self.power)

    def _elapsed(self, steps: Array) -> Array:
        head = np.concatenate([[0], self._rates(np.arange(1.0, MIN_BLOCK + 1))])
        tail = self._power_sums(MIN_BLOCK, np.maximum(steps, MIN_BLOCK), ORDERS[:1])[:, 0]
        n_head = np.minimum(steps, MIN_BLOCK).astype(np.intp)
        return np.asarray(np.cumsum(head)[n_head] + head[-1] * tail)

    def _series_applies(self, done: int, eigenvalues: Array) -> Mask:
        # The Euler-Maclaurin formula is inaccurate on the first steps, where rates change quickly.
        if done < MIN_BLOCK:
            return np.zeros(len(eigenvalues), dtype=bool)
        return super()._series_applies(done - 1, eigenvalues)

    def _log_tail(self, done: int, steps: Array, eigenvalues: Array) -> Array:
        last_rate = self._peak_after(done - 1)
        return log_series(self._power_sums(done, steps, ORDERS), last_rate * eigenvalues)

    def _power_sums(self, done: int, steps: Array, orders: Array) -> Array:
        """Return the sums of (rate_i / rate_done) ** order over done < i <= step."""
        exponent = self.power * orders
        span = np.log1p((steps[:, None] - done) / done)
        with np.errstate(invalid="ignore"):
            integral = np.expm1((1 - exponent) * span) / (1 - exponent)
            sums = done * np.where(exponent == 1, span, integral)
            sums += np.where(exponent == 0, 0, np.expm1(-exponent * span)) / 2
        for i, weight in _EULER_MACLAURIN.items():
            sums -= weight * poch(exponent, i) / float(done) ** i * np.expm1(-(exponent + i) * span)
        return sums
