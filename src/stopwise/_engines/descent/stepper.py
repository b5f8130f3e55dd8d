"""Plain and Nesterov steps, taken by all fits together, and the size of each step."""

import math
from array import array
from typing import Protocol

import numpy as np
from scipy.integrate import solve_ivp

from stopwise._engines.descent.objectives import Objectives, Observer
from stopwise._engines.dynamics import Dynamics, divergence
from stopwise._engines.engine import Plan
from stopwise._engines.precision import EPSILON, check_semidefinite
from stopwise._types import Array, Mask
from stopwise.schedules import Chain, Constant, Explicit, Schedule
from stopwise.schedules._base import MAX_STEP

# A gradient that has shrunk to this share of the first is rounding.
_STILL = 1e-13
# A change of slope is clear of rounding if it is this share of the slope.
_CLEAR = 1e-6
# The full fit lags if its gradient is this many times any fold's.
_LAG = 5.0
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


class Stepper:
    """The current iterates, with their gradients.

    With momentum, the iterate is the look-ahead point at which Nesterov's method takes its
    gradient, so that the one pass over the data also gives its held-out predictions.
    """

    def __init__(
        self,
        objectives: Objectives,
        step_sizes: StepSizes,
        observe: Observer | None,
        *,
        momentum: bool,
        ridge: float,
    ) -> None:
        self._objectives, self._step_sizes = objectives, step_sizes
        self._momentum, self._ridge = momentum, ridge
        self.step = 0
        self.points = self._landed = objectives.start
        #: How far a constant force of 1 would have moved a point: plain steps' sum of rates.
        self.time = self._landed_time = 0.0
        self.gradients = objectives.gradients(self.points, observe)
        self._first_squares = objectives.inner(self.gradients, self.gradients).max(axis=0)
        self._run_up = np.zeros_like(objectives.first_curvatures)  # steps since momentum started
        self._curvature = self._first_curvature = float(objectives.first_curvatures.max())

    @property
    def is_settled(self) -> bool:
        """Whether more steps would move nothing."""
        inner, coasting = self._objectives.inner, self.points - self._landed
        squares = inner(self.gradients, self.gradients)
        check_semidefinite(squares, np.abs(self._first_squares).max())
        is_still = bool(np.all(squares <= _STILL**2 * self._first_squares))
        if is_still and self._momentum:
            sizes = np.abs(inner(self.points, self.points)).max(axis=0)
            is_still = bool(np.all(inner(coasting, coasting) <= _STILL**2 * sizes))
        return is_still or self.step >= self._step_sizes.last_useful

    @property
    def is_lagging(self) -> Mask:
        """For each curve, whether the full fit is far from rest while every fold is near it."""
        full, *folds = np.abs(self._objectives.inner(self.gradients, self.gradients))
        return np.asarray(full > _LAG**2 * np.max(folds or [full], axis=0))

    def advance(self, observe: Observer | None) -> None:
        """Take a step."""
        self.step += 1
        rate, is_flow = self._step_sizes.step(self.step, self._curvature)
        points = self._flow(rate) if is_flow else self.points - rate * self.gradients
        time = self.time + rate
        if self._momentum:
            velocity, self._landed = points - self._landed, points
            # Momentum that has begun to carry a fit uphill starts afresh, or it would ring.
            is_downhill = self._objectives.inner(self.gradients, velocity) <= 0
            self._run_up = 1 + self._run_up * is_downhill
            points = points + self._inertia(self._run_up, rate)[..., None] * velocity
            gained, self._landed_time = time - self._landed_time, time
            time += float(self._inertia(np.array(self.step), rate)) * gained
        gradients = self._objectives.gradients(points, observe)
        if self._momentum:
            self._curvature = self._secant(points - self.points, gradients - self.gradients)
        self.points, self.gradients, self.time = points, gradients, time

    def _inertia(self, run_up: Array, rate: float) -> Array:
        # A ridge makes the objective strongly convex, and more momentum than this only rings.
        root = math.sqrt(min(rate * self._ridge, 1))
        return np.minimum((run_up - 1) / (run_up + 2), (1 - root) / (1 + root))

    def _secant(self, move: Array, change: Array) -> float:
        """Return the largest curvature that a step has shown, by the `change` in the gradient.

        By co-coercivity that measure is at most the objective's smoothness. It favours the
        steepest directions, and so reveals one as soon as it starts to oscillate.
        """
        inner = self._objectives.inner
        squares, products = inner(change, change), inner(change, move)
        slopes = inner(self.gradients, move)
        is_clear = (squares > _STILL**2 * self._first_squares) & (products > _CLEAR * abs(slopes))
        return float(np.max(squares[is_clear] / products[is_clear], initial=0))

    def _flow(self, duration: float) -> Array:
        def velocity(_: float, state: Array) -> Array:
            return -self._objectives.gradients(state.reshape(self.points.shape)).ravel()

        # Coordinates are on several scales, and some stay at zero.
        brief = duration / max(duration * self._first_curvature, 1)
        reach = np.abs(self.points) + brief * np.abs(self.gradients)
        tolerance = 1e-12 * (reach + reach.mean(axis=2, keepdims=True)).ravel() + 1e-300
        span, state = (0, duration), self.points.ravel()
        flow = solve_ivp(velocity, span, state, "DOP853", [duration], rtol=1e-11, atol=tolerance)
        return np.asarray(flow.y).reshape(self.points.shape)
