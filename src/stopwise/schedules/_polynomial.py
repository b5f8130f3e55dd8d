"""Steps that fall as a power of their number."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import poch

from stopwise._checks import check_number
from stopwise._types import Array, Mask
from stopwise.schedules._walk import FIRST_STRIDE, ORDERS, DecayingSchedule, log_series

# B_{i+1} / (i+1)!, which weighs the i-th derivative in the Euler-Maclaurin formula.
_EULER_MACLAURIN = {1: 1 / 12, 3: -1 / 720, 5: 1 / 30240}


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
        head = np.concatenate([[0], self._rates(np.arange(1.0, FIRST_STRIDE + 1))])
        tail = self._power_sums(FIRST_STRIDE, np.maximum(steps, FIRST_STRIDE), ORDERS[:1])[:, 0]
        walked = np.minimum(steps, FIRST_STRIDE).astype(np.intp)
        return np.asarray(np.cumsum(head)[walked] + head[-1] * tail)

    def _series_applies(self, done: int, eigenvalues: Array) -> Mask:
        # Euler-Maclaurin needs rates that change slowly from one step to the next.
        if done < FIRST_STRIDE:
            return np.zeros(len(eigenvalues), dtype=bool)
        return super()._series_applies(done - 1, eigenvalues)

    def _log_tail(self, done: int, steps: Array, eigenvalues: Array) -> Array:
        last_walked = self._peak_after(done - 1)
        return log_series(self._power_sums(done, steps, ORDERS), last_walked * eigenvalues)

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
