"""Gradient descent seen one eigendirection at a time: a filter on the spectrum."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stopwise._engines.filters import Descent
from stopwise._types import Array
from stopwise.schedules import Constant, Schedule
from stopwise.schedules._base import MAX_STEP

# Steps cost nothing here, so the default is small enough that the first cannot overshoot the
# best model, as a step of 1 / curvature does when the signal is weak.
_DEFAULT_RATE = 0.01
# After this many time constants, exp(-t) is below float64's rounding.
SETTLING_TIME = 40.0
# A curve that oscillates is searched at every step, at least up to this one.
OSCILLATING_STEPS = 2**12
# Large steps may let the error grow for a while, but past this it costs real descent digits.
_TOLERABLE_GROWTH = 1e4
# A rate at the limit of stability must not pass because the curvature was rounded down.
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

        Refits are at most `inflation` times as curved. `exact_top` gives the true figure,
        which is costly and needed only if that bound lets a step overshoot.
        """
        curvature = top + ridge or 1.0
        resolved = (schedule or Constant(_DEFAULT_RATE, relative=True)).resolve(curvature)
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
    def harmless_eigenvalue(self) -> float:
        """An eigenvalue whose filter is finite at every step, to pad arrays with."""
        return self.top if self.top + self.ridge else 1 / max(self.schedule._peak, 1)

    @property
    def end(self) -> float:
        """The schedule's last step."""
        return self.schedule._n_steps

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
        """Return how far a computation reaches whose error grows with time up to `time_limit`."""
        # A ridge damps errors as it does everything else, so time counts only up to 1 / ridge.
        is_damped = self.ridge > 0 and self.ridge * time_limit >= 1
        if is_damped or self.time(self.last_step) <= time_limit:
            return math.inf
        return max(self.step_at(time_limit) - 1, 0)

    def settling_step(self, slowest: float) -> float:
        """Return a step after which nothing moves, if no eigenvalue in play is below `slowest`."""
        decay = slowest + self.ridge
        duration = SETTLING_TIME / decay if decay > 0 else math.inf
        if self.time(min(self.last_step, MAX_STEP)) < min(duration, self.time(self.last_step)):
            return math.inf  # time never stops, but no countable step has had enough of it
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
        # Round times would fall right on a step, and rounding would then decide between two.
        times = 10 ** (math.log10(first) + np.arange(0.5, decades * per_decade) / per_decade)
        steps = np.concatenate([[0, min(last, MAX_STEP), last], self.schedule._step_at(times)])
        if self.overshoots:
            # Odd and even steps differ, and early ones follow no smooth curve.
            steps = np.concatenate([steps, steps + 1, np.arange(16.0 * per_decade)])
        return np.unique(steps[steps <= last])

    def oscillating_steps(self, last: float, most: int = OSCILLATING_STEPS) -> Array:
        """Return every step, up to `most`, for as long as overshooting makes a curve jagged."""
        if not self.overshoots:
            return np.empty(0)
        steps = self.grid(min(last, most), per_decade=4)
        # A cycle can amplify, within itself, a factor that looks negligible at its end.
        n_oscillating = (
            np.flatnonzero(self._largest_factors(steps) > 1e-9 / _TOLERABLE_GROWTH)[-1] + 1
        )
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
        f"Gradient descent diverges with {schedule!r}: on this data{refits}, rates must stay "
        f"below {limit / worst:.7g}, which is {limit * full / worst:.4g} with relative=True. "
        "Lower the rates, or end the path before the large ones with max_steps."
    )
