"""Plain and Nesterov steps, taken by all fits together."""

import math

import numpy as np
from scipy.integrate import solve_ivp

from stopwise._engines.descent.objectives import Objectives, Observer
from stopwise._engines.descent.step_sizes import StepSizes
from stopwise._engines.precision import check_semidefinite
from stopwise._types import Array, Mask

# A gradient that has shrunk to this share of the first is rounding.
_STILL = 1e-13
# A change of slope is clear of rounding if it is this share of the slope.
_CLEAR = 1e-6
# The full fit lags if its gradient is this many times any fold's.
_LAG = 5.0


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
