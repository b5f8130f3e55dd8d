"""The ways in which a run can fall outside the lecture's stability theorem."""

import math

import numpy as np

from stopwise._engines.path import Plan
from stopwise._engines.problem import Problem


def obstacles_in(problem: Problem, plan: Plan, rule: str, kernel_bound: float | None) -> list[str]:
    """Return the theorem's conditions that a run breaks, whatever the estimator."""
    weights = problem.weights[problem.weights > 0]
    has_obstacle = {
        "the squared loss is not Lipschitz": problem.loss.lipschitz == math.inf,
        "the stop was chosen from the data; use stop='stability' or a number of steps": (
            rule not in ("stability", "fixed")
        ),
        "the steps have momentum": plan.momentum,
        "the rates were scaled to the data; give a schedule in absolute rates": (
            plan.schedule is None or plan.schedule._is_relative
        ),
        "the rule took its bound from the longest row; give StabilityBound a kernel_bound": (
            rule == "stability" and kernel_bound is None
        ),
        "the model has an intercept; set fit_intercept=False": problem.fit_intercept,
        "the rows have unequal weights": (
            stood_for.is_weighted
            if (stood_for := problem.stood_for)
            else np.ptp(weights) > 1e-12 * weights[0]
        ),
        "descent started from coef_init, not from zero": problem.start is not None,
        "the objective has a ridge": problem.ridge > 0,
    }
    return [obstacle for obstacle, applies in has_obstacle.items() if applies]
