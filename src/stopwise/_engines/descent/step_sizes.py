"""The size of each step: from a schedule, or from the curvature that descent has just met."""

import math
from array import array
from typing import Protocol

import numpy as np

from stopwise._engines.descent.objectives import Objectives
from stopwise._engines.dynamics import Dynamics, divergence
from stopwise._engines.engine import Plan
from stopwise._engines.precision import EPSILON
from stopwise.schedules import Chain, Constant, Explicit, Schedule
from stopwise.schedules._base import MAX_STEP

# Nesterov's steps diverge once the rate times the curvature passes this, and plain ones at 2.
_NESTEROV_LIMIT = 4 / 3
# That product for the adaptive rates: at first, when a weak signal is soon overshot, and later.
_FIRST, _SAFE = 0.5, 0.9
# They climb a ladder, one rung a step, so that rounding in the curvature cannot change them.
_RUNG = math.sqrt(2)
_HIGHEST_RUNG = 2 * 53
# A rate that is too large for one row, while that crosses a bend of the loss, does no harm. One
# that stays so for this many steps does, as does one that is this many times too large.
_PERSISTENT, _GROSS = 10, 30.0
_LOOKAHEAD = 1024


class StepSizes(Protocol):
    """Chooses the steps, one after another."""

    #: The schedule's last step, and the last that passes any time.
    end: float
    last_useful: float

    def step(self, number: int, curvature: float) -> tuple[float, bool]:
        """Return a step's rate, and whether it is a flow, given the curvature just measured."""

    def schedule(self, *, is_endless: bool) -> Schedule:
        """Return a schedule that would take the same steps again."""


def step_sizes_for(plan: Plan, objectives: Objectives, ridge: float, inflation: float) -> StepSizes:
    """Return the pace that a plan asks for, unless it is sure to diverge."""
    if plan.momentum:
        if plan.schedule is None:
            return _Adaptive(objectives, ridge)
        return _Watched(plan.schedule, objectives, ridge)
    dynamics = Dynamics.plan(
        plan.schedule or Constant(1 / (objectives.exact_top + ridge or 1.0)),
        ridge=ridge,
        max_steps=plan.max_steps,
        top=objectives.top,
        inflation=inflation,
        exact_top=lambda: objectives.exact_top,
    )
    return _Scheduled(dynamics.schedule)


class _Scheduled:
    """The steps of a schedule in absolute rates."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self.end = schedule, schedule._n_steps
        duration = schedule._elapsed(np.array([min(self.end, MAX_STEP)]))
        self.last_useful = float(schedule._step_at(duration * (1 - EPSILON))[0])
        self._ahead: list[tuple[float, bool]] = []

    def step(self, number: int, curvature: float) -> tuple[float, bool]:
        if not self._ahead:
            steps = np.arange(min(number + _LOOKAHEAD, self.end), number - 1, -1.0)
            rates, flows = self._schedule._rates(steps), self._schedule._flows(steps)
            self._ahead = list(zip(rates.tolist(), flows.tolist(), strict=True))
        return self._ahead.pop()

    def schedule(self, *, is_endless: bool) -> Schedule:
        return self._schedule


class _Watched(_Scheduled):
    """A schedule for Nesterov's steps, which may pass the worst case while the data allows it.

    Otherwise the adaptive rates could not be replayed.
    """

    def __init__(self, schedule: Schedule, objectives: Objectives, ridge: float) -> None:
        self._objectives, self._ridge = objectives, ridge
        self._n_unstable = 0
        self._full_curvature = objectives.top + ridge or 1.0
        super().__init__(schedule.resolve(self._full_curvature))

    def step(self, number: int, curvature: float) -> tuple[float, bool]:
        rate, is_flow = super().step(number, curvature)
        if is_flow:
            raise ValueError("Flow takes no steps that momentum could extend. Set momentum=False.")
        excess = rate * curvature / _NESTEROV_LIMIT
        self._n_unstable = self._n_unstable + 1 if excess > 1 else 0
        if self._n_unstable >= min(number, _PERSISTENT) or excess > _GROSS:
            worst = self._objectives.exact_top + self._ridge
            if rate * worst > _NESTEROV_LIMIT:
                raise divergence(self._schedule, _NESTEROV_LIMIT, worst, self._full_curvature)
        return rate, is_flow


class _Adaptive:
    """Rates that follow the curvature down, which is far below its worst case once most rows fit.

    All fits share them, so that a fold is a true refit under one schedule.
    """

    end = last_useful = math.inf

    def __init__(self, objectives: Objectives, ridge: float) -> None:
        self._objectives, self._ridge = objectives, ridge
        self._first = _FIRST / float(objectives.first_curvatures.max() or 1.0)
        self._rung = -1
        self._rates = array("d")

    def step(self, number: int, curvature: float) -> tuple[float, bool]:
        if curvature * self._first > _SAFE:
            # Near a minimum, rounding can pass for more curvature than is possible.
            curvature = min(curvature, self._objectives.exact_top + self._ridge)
        room = math.log(_SAFE / (curvature * self._first), _RUNG) if curvature > 0 else math.inf
        self._rung = math.floor(min(self._rung + 1, room, _HIGHEST_RUNG))
        self._rates.append(self._first * _RUNG**self._rung)
        return self._rates[-1], False

    def schedule(self, *, is_endless: bool) -> Schedule:
        if not self._rates:
            return Constant(self._first)
        taken = Explicit(np.array(self._rates))
        if not is_endless:
            return taken
        return Chain([(taken, len(self._rates)), (Constant(min(self._rates)), math.inf)])
