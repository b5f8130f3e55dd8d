"""Computing Φ, the product of the factors 1 - rate * eigenvalue, when the rate varies.

The first factors are multiplied one by one. While rate * eigenvalue is large, each factor shrinks
Φ by at least a fixed ratio, so Φ underflows within a few thousand steps. Once rate * eigenvalue is
small, a series gives the logarithm of all the remaining factors. In both cases, the cost does not
depend on the number of steps asked for. The first phase is longer only if rate * eigenvalue starts
within about 0.1% of 2, and decays very slowly.

The closed forms of Sonthalia, Lok and Rebrova use Gamma functions, which cancel catastrophically in
float64. So only the tests use those.
"""

from abc import abstractmethod

import numpy as np

from stopwise._memory import BLOCK_SIZE
from stopwise._types import Array, Mask
from stopwise.schedules._base import MAX_STEP, RateSchedule, Schedule
from stopwise.schedules._product import Product

# In float64, exp(x) underflows to zero or overflows if |x| is larger than this.
_LOG_RANGE = 750.0
# Factors are multiplied in blocks of at least this many steps.
MIN_BLOCK = 64
# With rate * eigenvalue at most 1/4, this many terms of log(1 - x) reach float64 precision.
SERIES_RADIUS = 0.25
ORDERS = np.arange(1.0, 31.0)


class VaryingSchedule(Schedule):
    """A schedule whose Φ is found by multiplying the factors of its steps in order."""

    def _peak_after(self, done: int) -> float:
        """Return an upper bound on the rates that follow step `done`."""
        return self._peak

    def _series_tail(self, done: int, steps: Array, eigenvalues: Array) -> tuple[Mask, Product]:
        """Say for which eigenvalues a series applies, and return their Φ after step `done`."""
        return np.zeros(len(eigenvalues), dtype=bool), Product.empty(len(steps), 0)

    def _product(self, steps: Array, eigenvalues: Array) -> Product:
        product = Product.empty(len(steps), len(eigenvalues))
        active = np.flatnonzero(eigenvalues)
        so_far = Product.empty(len(active))
        done = 0
        while active.size and (ahead := np.flatnonzero(steps > done)).size:
            # An eigenvalue is finished if its Φ has underflowed or overflowed for good.
            is_stable = self._peak_after(done) * eigenvalues[active] <= 2
            is_out_of_range = np.where(is_stable, so_far.log < -_LOG_RANGE, so_far.log > _LOG_RANGE)
            product[np.ix_(ahead, active[is_out_of_range])] = so_far[is_out_of_range]
            active, so_far = active[~is_out_of_range], so_far[~is_out_of_range]

            # It is also finished if a series gives all its remaining factors.
            is_finished, rest = self._series_tail(done, steps[ahead], eigenvalues[active])
            product[np.ix_(ahead, active[is_finished])] = so_far[is_finished] * rest
            active, so_far = active[~is_finished], so_far[~is_finished]

            # For the others, multiply in the next block of steps.
            block = max(MIN_BLOCK, min(done, BLOCK_SIZE // max(1, active.size)))
            end = int(min(done + block, steps.max()))
            rates = self._rates(np.arange(done + 1.0, end + 1))
            partial = so_far * Product.one_minus(np.outer(rates, eigenvalues[active])).running()
            passed = ahead[steps[ahead] <= end]
            product[np.ix_(passed, active)] = partial[steps[passed].astype(np.intp) - done - 1]
            so_far, done = partial[-1], end
        return product


class DecayingSchedule(RateSchedule, VaryingSchedule):
    """A schedule whose rates never grow, and which has a series for log Φ once they are small."""

    @abstractmethod
    def _log_tail(self, done: int, steps: Array, eigenvalues: Array) -> Array:
        """Return log Φ over the steps after `done`, for eigenvalues where the series applies."""

    def _series_applies(self, done: int, eigenvalues: Array) -> Mask:
        return self._peak_after(done) * eigenvalues <= SERIES_RADIUS

    def _peak_after(self, done: int) -> float:
        return float(self._rates(np.array([done + 1.0]))[0])

    def _series_tail(self, done: int, steps: Array, eigenvalues: Array) -> tuple[Mask, Product]:
        applies = self._series_applies(done, eigenvalues)
        if not applies.any():
            return super()._series_tail(done, steps, eigenvalues)
        return applies, Product.positive(self._log_tail(done, steps, eigenvalues[applies]))

    def _product(self, steps: Array, eigenvalues: Array) -> Product:
        last_rate = self._rates(np.array([min(self.n_steps, MAX_STEP)], dtype=np.float64))[0]
        if last_rate == self.rate:
            return Product.one_minus(self.rate * eigenvalues).repeated(steps)
        return super()._product(steps, eigenvalues)


def log_series(power_sums: Array, x: Array) -> Array:
    """Return the sum over i of log(1 - u_i * x), given the sums of u_i ** ORDERS in each row."""
    is_infinite = np.isinf(power_sums[:, :1])
    terms = x ** ORDERS[:, None] / ORDERS[:, None]
    return np.where(is_infinite, -np.inf, -np.where(is_infinite, 0, power_sums) @ terms)
