"""Plain and Nesterov steps, taken by all fits together, and the size of each step."""

import math
from array import array
from functools import partial
from typing import Protocol

import numpy as np
from scipy.integrate import solve_ivp

from stopwise._engines.descent.objectives import Objectives
from stopwise._engines.dynamics import Dynamics, divergence
from stopwise._engines.engine import Plan
from stopwise._engines.precision import EPSILON, check_semidefinite
from stopwise._types import Array, Mask
from stopwise.schedules import Chain, Constant, Explicit, Schedule
from stopwise.schedules._base import MAX_STEP

# Descent has converged once the gradient is this share of the first, which is within rounding.
_CONVERGED = 1e-13
# A secant estimate of curvature is only rounding unless the slope changes by this share of itself.
_LEAST_CHANGE = 1e-6
# The folds do not represent the full fit while its gradient is this many times the largest fold's.
_LAG = 5.0
# Steps diverge once the rate times the curvature passes this.
_NESTEROV_LIMIT, _PLAIN_LIMIT = 4 / 3, 2.0
# That product for adaptive rates: at step 1, which could overshoot a weak signal, and afterwards.
_FIRST, _SAFE = 0.5, 0.9
# Adaptive rates are the first rate times a power of this ratio, so that rounding in the curvature
# cannot change them. The exponent rises by at most one a step, up to a factor of 2**53.
_RATIO, _HIGHEST_EXPONENT = math.sqrt(2), 2 * 53
# The curvature spikes briefly when a row crosses a bend of the loss. So a rate counts as diverging
# only if it is over the limit for this many steps in a row, or by this factor.
_MOST_UNSTABLE_STEPS, _MOST_EXCESS = 10, 30.0
# How many of a schedule's rates are computed in one call.
_LOOKAHEAD = 1024


class StepSizes(Protocol):
    """Chooses the rate of each step in turn."""

    #: The schedule's last step, and the last step that adds more than rounding to the elapsed time.
    end: float
    last_useful: float

    def step(self, number: int, curvature: float) -> tuple[float, bool]:
        """Return a step's rate, and whether it is gradient flow, given the latest curvature."""

    def shortened(self) -> float | None:
        """Return a lower rate in place of the last one, unless the rates are the user's."""

    def schedule(self, *, is_endless: bool) -> Schedule:
        """Return a schedule that would take the same steps again."""


def step_sizes_for(plan: Plan, objectives: Objectives) -> StepSizes:
    """Return the step sizes that a plan asks for, or raise if they are sure to diverge."""
    if plan.momentum or not objectives.is_smooth:
        if plan.schedule is None:
            return _Adaptive(objectives)
        return _Monitored(plan.schedule, objectives, momentum=plan.momentum)
    ridge = objectives.problem.ridge
    dynamics = Dynamics.plan(
        plan.schedule or Constant(1 / (objectives.exact_top + ridge or 1.0)),
        ridge=ridge,
        max_steps=plan.max_steps,
        top=objectives.top,
        inflation=objectives.problem.inflation(),
        exact_top=lambda: objectives.exact_top,
    )
    return _Scheduled(dynamics.schedule)


class _Scheduled:
    """The steps of a schedule in absolute rates."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self.end = schedule, schedule.n_steps
        duration = schedule._elapsed(np.array([min(self.end, MAX_STEP)]))
        self.last_useful = float(schedule._step_at(duration * (1 - EPSILON))[0])
        self._ahead: list[tuple[float, bool]] = []

    def step(self, number: int, curvature: float) -> tuple[float, bool]:
        if not self._ahead:
            steps = np.arange(min(number + _LOOKAHEAD, self.end), number - 1, -1.0)
            rates, flows = self._schedule._rates(steps), self._schedule._flows(steps)
            self._ahead = list(zip(rates.tolist(), flows.tolist(), strict=True))
        return self._ahead.pop()

    def shortened(self) -> None:
        return None

    def schedule(self, *, is_endless: bool) -> Schedule:
        return self._schedule


class _Monitored(_Scheduled):
    """A schedule that is checked against the curvature that its steps actually meet.

    The worst-case bound may be infinite. If not, it would still reject the rates that `_Adaptive`
    chose, if a user passed them back.
    """

    def __init__(self, schedule: Schedule, objectives: Objectives, *, momentum: bool) -> None:
        self._objectives, self._momentum, self._n_unstable = objectives, momentum, 0
        self._full_curvature = objectives.top + objectives.problem.ridge or 1.0
        super().__init__(schedule.resolve(self._full_curvature))

    def step(self, number: int, curvature: float) -> tuple[float, bool]:
        rate, is_flow = super().step(number, curvature)
        if is_flow and self._momentum:
            raise ValueError("Flow takes no steps that momentum could extend. Set momentum=False.")
        limit = _NESTEROV_LIMIT if self._momentum else _PLAIN_LIMIT
        excess = 0 if is_flow else rate * curvature / limit
        self._n_unstable = self._n_unstable + 1 if excess > 1 else 0
        if self._n_unstable >= min(number, _MOST_UNSTABLE_STEPS) or excess > _MOST_EXCESS:
            if not self._objectives.is_smooth:
                raise ValueError(
                    f"Gradient descent diverges with {self._schedule._short_name}: this loss's "
                    f"curvature has no bound, and by step {number:,} the rates are too large for "
                    "it. Lower them, or use schedule=None, whose rates adapt."
                )
            worst = self._objectives.exact_top + self._objectives.problem.ridge
            if rate * worst > limit:
                raise divergence(self._schedule, limit, worst, self._full_curvature)
        return rate, is_flow


class _Adaptive:
    """Rates that grow as the measured curvature falls, as it does once most rows are fitted well.

    All fits share them, so that a fold is a true refit under one schedule. With many classes, the
    curvature that descent meets is about a twentieth of its worst case.
    """

    end = last_useful = math.inf

    def __init__(self, objectives: Objectives) -> None:
        self._objectives, self._exponent = objectives, -1
        self._first = _FIRST / float(objectives.first_curvatures.max() or 1.0)
        self._rates = array("d")

    def step(self, number: int, curvature: float) -> tuple[float, bool]:
        if curvature * self._first > _SAFE:
            # Near a minimum, rounding can make the estimate exceed the true bound.
            curvature = min(curvature, self._objectives.exact_top + self._objectives.problem.ridge)
        safe = math.log(_SAFE / (curvature * self._first), _RATIO) if curvature > 0 else math.inf
        self._exponent = math.floor(min(self._exponent + 1, safe, _HIGHEST_EXPONENT))
        self._rates.append(self._first * _RATIO**self._exponent)
        return self._rates[-1], False

    def shortened(self) -> float:
        self._exponent -= 2
        self._rates[-1] = self._first * _RATIO**self._exponent
        return self._rates[-1]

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
        self, objectives: Objectives, sizes: StepSizes, held_out: Array | None, *, momentum: bool
    ) -> None:
        self._objectives, self._step_sizes, self._momentum = objectives, sizes, momentum
        self.step = 0
        # `_base` is where the last gradient step ended, before momentum extrapolated from it.
        self.points = self._base = objectives.start
        #: How far a constant gradient of 1 would have moved a point. Without momentum, Σ rates.
        self.time = self._base_time = 0.0
        #: `gradients` has only the parts of these that the points can follow.
        self._whole_gradients = objectives.gradients(self.points, held_out)
        self.gradients = objectives.unblocked(self.points, self._whole_gradients)
        self._first_squares = objectives.inner(*[self._whole_gradients] * 2).max(axis=0)
        self._since_restart = np.zeros_like(objectives.first_curvatures)
        self._curvature = self._first_curvature = float(objectives.first_curvatures.max())

    @property
    def is_settled(self) -> bool:
        """Whether more steps would move nothing."""
        inner, ahead = self._objectives.inner, self.points - self._base
        squares = inner(self.gradients, self.gradients)
        error_of = partial(self._objectives.error_of_squares, self.gradients)
        if self.step == 0 and np.abs(squares).max() < error_of():
            return True  # a constant kernel, whose gradient is only rounding
        error = error_of(self._objectives.problem.operator.entry_error)
        check_semidefinite(squares, np.abs(self._first_squares).max(), error)
        is_converged = bool(np.all(squares <= _CONVERGED**2 * self._first_squares))
        if is_converged and self._momentum:
            sizes = np.abs(inner(self.points, self.points)).max(axis=0)
            is_converged = bool(np.all(inner(ahead, ahead) <= _CONVERGED**2 * sizes))
        return is_converged or self.step >= self._step_sizes.last_useful

    @property
    def is_lagging(self) -> Mask:
        """For each curve, whether the full fit's gradient is far larger than every fold's."""
        full, *folds = np.abs(self._objectives.inner(self.gradients, self.gradients))
        return np.asarray(full > _LAG**2 * np.max(folds or [full], axis=0))

    def advance(self, held_out: Array | None) -> None:
        self.step += 1
        objectives = self._objectives
        rate, is_flow = self._step_sizes.step(self.step, self._curvature)
        before, slopes = self.points, self._whole_gradients
        while True:
            base = self._flow(rate) if is_flow else objectives.projected(before - rate * slopes)
            points, since_restart = self._extrapolated(base, rate)
            gradients = objectives.gradients(points, held_out)
            # Backtracking, for a loss whose curvature can be far larger at the end of a step.
            if objectives.is_smooth or self._is_safe(rate, points - before, gradients - slopes):
                break
            if (shorter := self._step_sizes.shortened()) is None:
                break
            rate = shorter
        time = self.time + rate
        if self._momentum:
            gained, self._base_time = time - self._base_time, time
            time += float(self._momentum_factor(np.array(self.step), rate)) * gained
        if self._momentum or not objectives.is_smooth:
            self._curvature = self._secant(points - before, gradients - slopes)
        self._base, self._since_restart = base, since_restart
        self.points, self._whole_gradients, self.time = points, gradients, time
        self.gradients = objectives.unblocked(points, gradients)

    def _extrapolated(self, base: Array, rate: float) -> tuple[Array, Array]:
        """Return the points that momentum leads to, and each fit's steps since it was reset."""
        if not self._momentum:
            return base, self._since_restart
        velocity = base - self._base
        # Adaptive restart: reset the momentum of a fit that moves uphill, to stop oscillation.
        is_downhill = self._objectives.inner(self.gradients, velocity) <= 0
        n_steps = 1 + self._since_restart * is_downhill
        ahead = base + self._momentum_factor(n_steps, rate)[..., None] * velocity
        return self._objectives.projected(ahead), n_steps

    def _is_safe(self, rate: float, move: Array, change: Array) -> bool:
        """Say whether the mean curvature along each move was at most 1 / rate.

        A plain step has then not passed the minimum on its line, so it has lowered the objective.
        """
        inner = self._objectives.inner
        is_rounding = inner(change, change) <= _CONVERGED**2 * self._first_squares
        return bool(np.all(is_rounding | (rate * inner(change, move) <= abs(inner(move, move)))))

    def _momentum_factor(self, n_steps: Array, rate: float) -> Array:
        """Return Nesterov's factor, capped at the optimum for the ridge's strong convexity."""
        root = math.sqrt(min(rate * self._objectives.problem.ridge, 1))
        return np.minimum((n_steps - 1) / (n_steps + 2), (1 - root) / (1 + root))

    def _secant(self, move: Array, change: Array) -> float:
        """Return the largest secant estimate of curvature, |change|² / (change · move).

        `change` is that of the gradient. By co-coercivity the estimate is at most the objective's
        smoothness. It favours steep directions, so it shows one as soon as that oscillates.
        """
        inner = self._objectives.inner
        squares, products = inner(change, change), inner(change, move)
        slopes = inner(self.gradients, move)
        is_valid = squares > _CONVERGED**2 * self._first_squares
        is_valid &= products > _LEAST_CHANGE * abs(slopes)
        return float(np.max(squares[is_valid] / products[is_valid], initial=0))

    def _flow(self, duration: float) -> Array:
        def velocity(_: float, state: Array) -> Array:
            return -self._objectives.gradients(state.reshape(self.points.shape)).ravel()

        if self._objectives.problem.positive:
            raise ValueError("positive=True projects each step, and Flow takes no steps.")
        # Coordinates differ in scale, and some stay at zero, so each has its own tolerance.
        short_time = duration / max(duration * self._first_curvature, 1)
        sizes = np.abs(self.points) + short_time * np.abs(self.gradients)
        tolerance = 1e-12 * (sizes + sizes.mean(axis=2, keepdims=True)).ravel() + 1e-300
        span, state = (0, duration), self.points.ravel()
        flow = solve_ivp(velocity, span, state, "DOP853", [duration], rtol=1e-11, atol=tolerance)
        return np.asarray(flow.y).reshape(self.points.shape)
