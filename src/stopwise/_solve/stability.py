"""Whether the theorem behind `theory.Stability` applies to a fit, and the bounds that it gives."""

import math
from dataclasses import dataclass

import numpy as np

from stopwise._checks import check_number
from stopwise._data.data import Data
from stopwise._features.base import FeatureMap
from stopwise._records import record
from stopwise._solve.engines import Outcome
from stopwise._solve.settings import Settings
from stopwise.losses import Loss, Quantile
from stopwise.schedules import Preconditioned, Schedule
from stopwise.stopping import StabilityBound
from stopwise.theory import Guarantee, Stability
from stopwise.theory._conditions import rate_within

# Relative slack on kernel_bound: rows normalised in float32 can exceed it by a rounding error.
_LENGTH_ROUNDING = 1 + 1e-6


@record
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
        reasons = []
        if self.longest_row > bound * _LENGTH_ROUNDING:
            reasons.append(
                f"a training row has length {self.longest_row:.7g}, over kernel_bound={bound:g}"
            )
        if needed := rate_within(self.schedule._peak, 2, self.loss.smoothness * bound**2):
            reasons.append(f"the theorem needs {needed}")
        if self.stop == math.inf:
            reasons.append("the bound grows with the steps, and stop is infinite")
        return reasons


def premises_of(data: Data, features: FeatureMap, settings: Settings, outcome: Outcome) -> Premises:
    """List the conditions that a fit breaks. Only if there are none, measure its longest row."""
    _, rule, problem, plan, path, choice = outcome
    weights = data.weights[data.weights > 0]
    bound = problem.operator.features.kernel_bound
    if is_by_stability := isinstance(rule, StabilityBound):
        bound = rule.kernel_bound or bound
    name = type(problem.loss).__name__ if problem.loss._power else "squared"
    is_preconditioned = isinstance(plan.schedule, Preconditioned)
    is_broken = {
        f"the {name} loss is not Lipschitz": problem.loss.lipschitz == math.inf,
        "the stop was chosen from the data; use stop='stability' or a number of steps": (
            plan.stops is None
        ),
        "the steps have momentum": plan.momentum,
        "the steps were preconditioned by the rows": is_preconditioned,
        "the rates were scaled to the data; give a schedule in absolute rates": (
            not is_preconditioned and (plan.schedule is None or plan.schedule._is_relative)
        ),
        "the rule took its bound from the longest row; give StabilityBound a kernel_bound": (
            is_by_stability and bound is None
        ),
        "the model has an intercept; set fit_intercept=False": problem.fit_intercept,
        "the rows have unequal weights": (
            data.summarised.is_weighted if data.summarised else np.ptp(weights) > 1e-12 * weights[0]
        ),
        "descent started from coef_init, not from zero": problem.start is not None,
        "the rows have offsets": problem.offsets is not None,
        "the steps are projected": problem.positive,
        "the objective has a ridge": problem.ridge > 0,
        **dict.fromkeys(features.taken_from_rows, True),
        "the loss's smoothing was scaled to the data; give a number": (
            isinstance(settings.loss, Quantile) and settings.loss.smoothing is None
        ),
        "class_weight makes a row's weight follow its label": data.schema.class_weight,
        "a class has a single row, so replacing it would change the classes": (
            data.schema.classes
            and not data.summarised
            and np.unique_counts(data.labels[data.weights > 0]).counts.min() == 1
        ),
    }
    obstacles = tuple(condition for condition, applies in is_broken.items() if applies)
    longest = math.nan if obstacles else problem.longest_row
    schedule, stop = path.schedule, choice.stop.max()
    return Premises(obstacles, problem.loss, problem.n_used, schedule, stop, bound, longest)
