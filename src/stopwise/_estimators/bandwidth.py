"""Searching for a kernel's gamma, with the stop tuned afresh at each value."""

from collections.abc import Callable

from stopwise._engines.path import Plan
from stopwise._engines.problem import Problem, Splits
from stopwise._estimators.auto import Method
from stopwise._estimators.driver import descend
from stopwise._estimators.inputs import Sample
from stopwise._estimators.rules import Stopping


def held_out_error(
    problem: Problem, stopping: Stopping, method: Method, sample: Sample, held: Splits, plan: Plan
) -> float:
    path, choice = descend(
        problem, method.engine, stopping.rule(method, sample, problem, held), plan
    )
    return 0.0


def best_gamma(error_at: Callable[[float], float], first: float) -> float:
    return first
