"""Whether the lecture's stability theorem covers a fitted model, and what it then says."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from stopwise._checks import check_number
from stopwise._engines.path import Plan
from stopwise._engines.problem import Problem
from stopwise._estimators.auto import Method
from stopwise.losses import Loss
from stopwise.schedules import Schedule
from stopwise.theory import Stability

# Rows that were scaled to a length exceed it by their rounding, in float32 too.
_ROUNDING = 1 + 1e-6


@dataclass(frozen=True)
class Guarantee:
    """What replacing one training row can do to a model. It is true if it `holds`.

    Attributes
    ----------
    holds : bool
        Whether the theorem's conditions are met.
    reasons : tuple of str
        Each condition that is not.
    bound : float or None
        The most that the loss of any row, seen or not, can change. It also bounds the expected
        gap between test loss and training loss. With several targets, or with classes each
        fitted against the rest, it is for each one's own loss.
    distance : float or None
        The most that the model can move, in the norm of its coefficients or kernel.
    norm : float or None
        The most that the model's own norm can be.
    """

    holds: bool
    reasons: tuple[str, ...] = ()
    bound: float | None = None
    distance: float | None = None
    norm: float | None = None

    def __bool__(self) -> bool:
        return self.holds

    def __str__(self) -> str:
        if self.holds:
            return (
                f"Replacing one training row changes no row's loss by more than {self.bound:.4g}."
            )
        return "\n- ".join(["No stability guarantee:", *self.reasons])


@dataclass(frozen=True)
class Premises:
    """What the theorem needs to know about a fit."""

    obstacles: tuple[str, ...]  # the conditions that the estimator's settings break
    loss: Loss
    n_rows: int
    schedule: Schedule
    stop: float
    kernel_bound: float | None  # if one is known without looking at the rows
    longest_row: float

    @classmethod
    def of(
        cls, model: Any, problem: Problem, method: Method, plan: Plan, ran: Schedule, stop: float
    ) -> "Premises":
        """Note what a fit did, and which of its model's settings break the theorem's conditions."""
        weights, is_by_bound = problem.weights[problem.weights > 0], method.rule == "stability"
        bound = getattr(model.stop, "kernel_bound", None) or model._kernel_bound
        conditions = {
            "the squared loss is not Lipschitz": problem.loss.lipschitz < math.inf,
            "the stop was chosen from the data; use stop='stability' or a number of steps": (
                is_by_bound or method.rule == "fixed"
            ),
            "the steps have momentum": not plan.momentum,
            "the rates were scaled to the data; give a schedule in absolute rates": (
                plan.schedule is not None and not plan.schedule._is_relative
            ),
            "the rule took its bound from the longest row; give StabilityBound a kernel_bound": (
                not is_by_bound or bound is not None
            ),
            "the model has an intercept; set fit_intercept=False": not problem.fit_intercept,
            "gamma was scaled to the data; give a number": not model._scales_gamma,
            "the loss's smoothing was scaled to the data; give a number": (
                getattr(model.loss, "smoothing", 0) is not None
            ),
            "the rows or classes have unequal weights": (
                np.ptp(weights) <= 1e-12 * weights[0]
                and getattr(model, "class_weight", None) is None
            ),
            "descent started from coef_init, not from zero": problem.start is None,
            "the objective has a ridge": not problem.ridge,
        }
        obstacles = tuple(reason for reason, is_met in conditions.items() if not is_met)
        longest = math.nan if obstacles else problem.longest_row
        return cls(obstacles, problem.loss, len(weights), ran, stop, bound, longest)

    def guarantee(self, kernel_bound: float | None) -> Guarantee:
        """Return the theorem's bounds for this κ, or why there are none."""
        if kernel_bound is not None:
            check_number("kernel_bound", kernel_bound, above=0)
        reasons, bound = list(self.obstacles), kernel_bound or self.kernel_bound
        if bound is None:
            reasons.append(
                "no bound on the length of a row is known beforehand; pass kernel_bound= to "
                "stability()"
            )
        elif not reasons:
            reasons += self._broken_by(bound)
        if reasons or bound is None:
            return Guarantee(False, tuple(reasons))
        # Only the sum of the rates enters the proof, and the bounds are proportional to it.
        time = float(self.schedule.elapsed(self.stop))
        bounds = Stability(self.loss, n_samples=self.n_rows, kernel_bound=bound)
        each = bounds.uniform_stability, bounds.iterate_distance, bounds.iterate_norm
        return Guarantee(True, (), *(float(of(1)) * time / bounds.rate for of in each))

    def _broken_by(self, bound: float) -> list[str]:
        reasons, limit = [], 2 / (self.loss.smoothness * bound**2)
        if self.longest_row > bound * _ROUNDING:
            reasons.append(
                f"a training row has length {self.longest_row:.7g}, over kernel_bound={bound:g}"
            )
        if self.schedule._peak > limit * (1 + 1e-9):
            reasons.append(
                f"the rates reach {self.schedule._peak:.7g}, over 2 / (M₀κ²), which is {limit:.7g}"
            )
        if self.stop == math.inf:
            reasons.append("the bound grows with the steps, and stop is infinite")
        return reasons
