"""A schedule applied to least squares: its filters, its stability, and the steps to evaluate."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stopwise._engines.filters import Descent
from stopwise._types import Array
from stopwise.schedules import Constant, Schedule
from stopwise.schedules._base import MAX_STEP

# The default rate, times the curvature. Closed forms make any number of steps free, so it is small
# enough that step 1 cannot pass the best model, as a rate of 1 / curvature does on a weak signal.
_DEFAULT_RATE = 0.01
# After this many time constants, exp(-t) is below float64's rounding.
SETTLING_TIME = 40.0
# An oscillating curve cannot be searched on a grid, so it is scored at every step up to this one.
OSCILLATING_STEPS = 2**12
# Large steps may amplify the error for a while, but beyond this factor descent would lose digits.
_TOLERABLE_GROWTH = 1e4
# A margin on the curvature, so that rounding it down cannot admit a rate at the stability limit.
_ROUNDING = 1 + 1e-9


@dataclass(frozen=True)
class Dynamics:
    """A schedule in absolute rates, on objectives of bounded curvature."""

    schedule: Schedule
    ridge: float
    top: float  # no fit or refit has a larger eigenvalue
    max_steps: float

    @classmethod
    def plan(
        cls,
        schedule: Schedule | None,
        *,
        ridge: float,
        max_steps: float,
        top: float,
        inflation: float,
        exact_top: Callable[[], float],
    ) -> "Dynamics":
        """Scale the schedule to a full fit whose largest eigenvalue is `top`.

        No refit's largest eigenvalue exceeds `inflation` times `top`. `exact_top` computes the true
        maximum, which is costly, so it is called only if a step overshoots under that bound.
        """
        curvature = top + ridge or 1.0
        resolved = schedule.resolve(curvature) if schedule else Constant(_DEFAULT_RATE / curvature)
        dynamics = cls(resolved, ridge, top * inflation, max_steps)
        if dynamics.overshoots:
            dynamics = replace(dynamics, top=exact_top())
        if schedule is None and dynamics.overshoots:
            dynamics = replace(dynamics, schedule=Constant(1 / (2 * dynamics.curvature)))
        dynamics._check_stable(curvature)
        return dynamics

    @property
    def curvature(self) -> float:
        """The largest curvature of any objective, or 1 if all are flat."""
        return self.top + self.ridge or 1.0

    @property
    def overshoots(self) -> bool:
        """Whether some step passes the minimum in some direction, so that Φ can oscillate."""
        return self.schedule._peak * (self.top + self.ridge) > 1

    @property
    def end(self) -> float:
        """The schedule's last step."""
        return self.schedule.n_steps

    @property
    def last_step(self) -> float:
        """The last step that the schedule and the user allow."""
        return min(self.end, self.max_steps)

    def filter(self, steps: Array, weights: Array | None = None) -> Descent:
        """Return the filter of the iterates at `steps`, or of their average with `weights`."""
        return Descent(self.schedule, steps, self.ridge, weights)

    def times(self, steps: Array) -> Array:
        """Return the time that has elapsed at each of `steps`."""
        return self.schedule._elapsed(steps.ravel()).reshape(steps.shape)

    def time(self, step: float) -> float:
        """Return the time that has elapsed at `step`."""
        return float(self.times(np.array([step], dtype=np.float64))[0])

    def step_at(self, time: float) -> float:
        """Return the first step at or after `time`, or else where time stops advancing."""
        reachable = min(time, self.time(min(self.last_step, MAX_STEP)))
        return min(float(self.schedule._step_at(np.array([reachable]))[0]), self.last_step)

    def last_accurate_step(self, time_limit: float) -> float:
        """Return the last step within `time_limit`, or infinity if that limit never binds."""
        # A ridge makes old errors decay, so they accumulate only for a time of 1 / ridge.
        is_damped = self.ridge > 0 and self.ridge * time_limit >= 1
        if is_damped or self.time(self.last_step) <= time_limit:
            return math.inf
        return max(self.step_at(time_limit) - 1, 0)

    def settling_step(self, slowest: float) -> float:
        """Return the step of convergence, given `slowest`, the least eigenvalue that matters."""
        decay = slowest + self.ridge
        duration = SETTLING_TIME / decay if decay > 0 else math.inf
        if self.time(min(self.last_step, MAX_STEP)) < min(duration, self.time(self.last_step)):
            return math.inf  # time keeps growing, but is still too short at MAX_STEP
        step = self.step_at(duration)
        if self.overshoots:
            # An oscillation in the steepest directions can outlast the slowest decay.
            last = min(self.last_step, MAX_STEP)
            while step < last and self._largest_factors(np.array([step]))[0] > 1e-16:
                step = min(2 * step + 1, last)
        return step

    def grid(self, last: float, per_decade: int) -> Array:
        """Return steps from 0 to `last`, evenly spaced in the logarithm of elapsed time."""
        first, end = 1e-3 / self.curvature, self.time(min(last, MAX_STEP))
        decades = math.log10(end) - math.log10(first) if end > first else 0
        # Offset by half a grid point: a round time could fall on a step, and rounding would decide.
        times = 10 ** (math.log10(first) + np.arange(0.5, decades * per_decade) / per_decade)
        steps = np.concatenate([[0, min(last, MAX_STEP), last], self.schedule._step_at(times)])
        if self.overshoots:
            # Odd and even steps differ, and early ones follow no smooth curve.
            steps = np.concatenate([steps, steps + 1, np.arange(16.0 * per_decade)])
        return np.unique(steps[steps <= last])

    def oscillating_steps(self, last: float, most: int = OSCILLATING_STEPS) -> Array:
        """Return every step from 0 until oscillations have died out, but none after `most`."""
        if not self.overshoots:
            return np.empty(0)
        steps = self.grid(min(last, most), per_decade=4)
        # The threshold allows for |Φ| growing within a cycle of rates, between the grid's steps.
        is_large = self._largest_factors(steps) > 1e-9 / _TOLERABLE_GROWTH
        n_oscillating = np.flatnonzero(is_large)[-1] + 1
        return np.arange(steps[min(n_oscillating, len(steps) - 1)] + 1)

    def _check_stable(self, full_curvature: float) -> None:
        """Raise if descent amplifies the error of any fit or refit."""
        if self.schedule._peak * (self.top + self.ridge) * _ROUNDING < 2:
            return
        growth = self._largest_factors(self.grid(min(self.last_step, MAX_STEP), per_decade=4))
        if not (growth[-1] < 1 and growth.max() < _TOLERABLE_GROWTH):
            raise divergence(self.schedule, 2, self.curvature, full_curvature)

    def _largest_factors(self, steps: Array) -> Array:
        """Return the largest |Φ_k| over the curvatures at which a step can overshoot."""
        lowest = max(1 / self.schedule._peak, self.ridge)
        curvatures = np.linspace(lowest, self.curvature * _ROUNDING, 257)
        product = self.schedule._product(steps, curvatures)
        return np.asarray(np.abs(product.value()).max(axis=1))


def divergence(schedule: Schedule, limit: float, worst: float, full: float) -> ValueError:
    """Return the error for rates past `limit` / `worst`, the largest curvature of any fit."""
    refits = ", held-out refits included" if worst > full else ""
    return ValueError(
        f"Gradient descent diverges with {schedule._short_name}: on this data{refits}, rates must "
        f"stay below {limit / worst:.7g}, which is {limit * full / worst:.4g} with "
        "relative=True. Lower the rates, or end the path before the large ones with max_steps."
    )
