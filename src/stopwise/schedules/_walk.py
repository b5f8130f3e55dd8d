"""Φ for steps that vary: multiply factors one by one until a series can finish the job.

While rate * eigenvalue is large, each factor shrinks Φ by a fixed ratio, so Φ underflows
within a few thousand steps. Once it is small, log Φ has a fast series. Either way the cost
does not depend on the number of steps asked for.
"""

from abc import abstractmethod

import numpy as np

from stopwise._memory import BLOCK_SIZE
from stopwise._types import Array, Mask
from stopwise.schedules._base import MAX_STEP, RateSchedule, Schedule
from stopwise.schedules._product import Product

# exp() of more than this in magnitude is zero or infinite in float64.
_LOG_RANGE = 750.0
FIRST_STRIDE = 64
# With rate * eigenvalue at most 1/4, this many terms of log(1 - x) reach float64 precision.
SERIES_RADIUS = 0.25
ORDERS = np.arange(1.0, 31.0)


class WalkedSchedule(Schedule):
    """A schedule whose Φ is found by walking its steps."""

    def _peak_after(self, done: int) -> float:
        """Return a bound on the rates that follow step `done`."""
        return self._peak

    def _finish(self, done: int, steps: Array, eigenvalues: Array) -> tuple[Mask, Product]:
        """Return the eigenvalues that need no more walking, and their factors after `done`."""
        return np.zeros(len(eigenvalues), dtype=bool), Product.empty(len(steps), 0)

    def _product(self, steps: Array, eigenvalues: Array) -> Product:
        product = Product.empty(len(steps), len(eigenvalues))
        walking = np.flatnonzero(eigenvalues)
        so_far = Product.empty(len(walking))
        done = 0
        while walking.size and (ahead := np.flatnonzero(steps > done)).size:
            is_stable = self._peak_after(done) * eigenvalues[walking] <= 2
            is_over = np.where(is_stable, so_far.log < -_LOG_RANGE, so_far.log > _LOG_RANGE)
            product[np.ix_(ahead, walking[is_over])] = so_far[is_over]
            walking, so_far = walking[~is_over], so_far[~is_over]

            is_finished, rest = self._finish(done, steps[ahead], eigenvalues[walking])
            product[np.ix_(ahead, walking[is_finished])] = so_far[is_finished] * rest
            walking, so_far = walking[~is_finished], so_far[~is_finished]

            stride = max(FIRST_STRIDE, min(done, BLOCK_SIZE // max(1, walking.size)))
            end = int(min(done + stride, steps.max()))
            rates = self._rates(np.arange(done + 1.0, end + 1))
            walked = so_far * Product.one_minus(np.outer(rates, eigenvalues[walking])).running()
            passed = ahead[steps[ahead] <= end]
            product[np.ix_(passed, walking)] = walked[steps[passed].astype(np.intp) - done - 1]
            so_far, done = walked[-1], end
        return product


class DecayingSchedule(RateSchedule, WalkedSchedule):
    """A schedule whose steps never grow, and whose small steps have a series."""

    @abstractmethod
    def _log_tail(self, done: int, steps: Array, eigenvalues: Array) -> Array:
        """Return log Φ over the steps after `done`, for eigenvalues where the series applies."""

    def _series_applies(self, done: int, eigenvalues: Array) -> Mask:
        return self._peak_after(done) * eigenvalues <= SERIES_RADIUS

    def _peak_after(self, done: int) -> float:
        return float(self._rates(np.array([done + 1.0]))[0])

    def _finish(self, done: int, steps: Array, eigenvalues: Array) -> tuple[Mask, Product]:
        applies = self._series_applies(done, eigenvalues)
        if not applies.any():
            return super()._finish(done, steps, eigenvalues)
        return applies, Product.positive(self._log_tail(done, steps, eigenvalues[applies]))

    def _product(self, steps: Array, eigenvalues: Array) -> Product:
        last_rate = self._rates(np.array([min(self._n_steps, MAX_STEP)], dtype=np.float64))[0]
        if last_rate == self.rate:
            return Product.one_minus(self.rate * eigenvalues).repeated(steps)
        return super()._product(steps, eigenvalues)


def log_series(power_sums: Array, x: Array) -> Array:
    """Return the sum over i of log(1 - u_i * x), given the sums of u_i ** ORDERS in each row."""
    is_endless = np.isinf(power_sums[:, :1])
    terms = x ** ORDERS[:, None] / ORDERS[:, None]
    return np.where(is_endless, -np.inf, -np.where(is_endless, 0, power_sums) @ terms)
