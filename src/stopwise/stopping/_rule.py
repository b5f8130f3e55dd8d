"""The interface of a stopping rule, and the simplest one: a number of steps."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stopwise._checks import as_steps, target_steps
from stopwise._engines.engine import Need, Plan
from stopwise._engines.model import Average
from stopwise._engines.path import Path
from stopwise._engines.problem import Problem
from stopwise._types import Array
from stopwise.losses import Loss
from stopwise.theory._variances import Variances

_UNKNOWN = Variances(np.array([np.nan]), np.array([np.nan]))


class Extension(NamedTuple):
    """A request for a path of `factor` times the elapsed time."""

    factor: float
    is_required: bool  # if False, an engine may decline once it has spent its usual budget


@dataclass(frozen=True)
class Choice:
    """Where to stop, judging by the path so far."""

    stop: Array  # (targets,), or (1,) if shared
    steps: Array  # the ascending steps that were considered, the stops among them
    extension: Extension | None = None  # if a better stop may lie beyond the path's end
    warning: str | None = None  # what to tell the user if the path is not extended
    scores: Array | None = None  # (targets or 1, steps), if the rule's score is not the loss
    variances: Variances = _UNKNOWN  # the noise and signal variances that the rule used
    searched: tuple[Array, Array] | None = None  # the first steps tried, and their rough scores


class Rule(ABC):
    """A way to choose the stop. Some rules are public classes, so all members are private."""

    #: What ``stop=`` and ``rule_`` call it.
    _name: str
    #: Whether it scores rows that a fit has not seen.
    _holds_out = False
    #: What plots call the curve that it scores, unless that is the held-out loss.
    _title: str | None = None

    @property
    def _needs(self) -> Need:
        """What the engine must be able to do."""
        return Need.NOTHING

    @property
    def _assumes_independent_rows(self) -> bool:
        """Whether near-duplicate rows would make the rule underestimate the noise."""
        return False

    def _check_loss(self, loss: Loss) -> None:  # noqa: B027
        """Raise if no engine could serve the rule with this loss."""

    def _plan(self, problem: Problem, plan: Plan) -> Plan:
        """Return the plan with anything that the rule decides before descent starts."""
        return plan

    @abstractmethod
    def _choose(self, path: Any, problem: Problem, plan: Plan) -> Choice:
        """Return the best single steps on a path from an engine that meets `_needs`."""

    def _average(self, path: Path, problem: Problem, choice: Choice) -> Average:
        """Return the iterates that make up the model, once the choice is final."""
        return Average.single(choice.stop)


class Planned(Rule):
    """A rule whose `_plan` sets the stops before descent starts."""

    def _choose(self, path: Path, problem: Problem, plan: Plan) -> Choice:
        """Return the plan's stops, or the end of the path if it does not reach them."""
        assert plan.stops is not None
        stop, last = np.minimum(plan.stops, path.horizon), plan.stops.max()
        steps = np.union1d(path.checkpoints, stop)
        if last <= path.horizon:
            return Choice(stop, steps)
        reached = path.time(path.horizon)
        factor = path.time(last) / reached if reached else math.inf
        warning = f"stop={last:.15g} is out of reach, so the model is an earlier iterate"
        return Choice(stop, steps, Extension(factor, is_required=True), warning)


class Fixed(Planned):
    """Stops at the user's step: one for all targets, or one for each."""

    _name = "fixed"

    def __init__(self, stop: Any, *, has_classes: bool) -> None:
        as_steps(stop, "stop")
        self._stop, self._has_classes = stop, has_classes

    def _plan(self, problem: Problem, plan: Plan) -> Plan:
        steps = target_steps(self._stop, "stop", 1 if self._has_classes else len(problem.targets))
        if not problem.per_target and len(np.unique(steps)) > 1:
            raise ValueError("per_target=False needs one stop for all targets, not one for each.")
        if steps.max() > plan.max_steps:
            raise ValueError(f"stop={self._stop!r} is past max_steps={plan.max_steps:.15g}.")
        if plan.schedule is not None:
            plan.schedule._check_reaches(steps.max())
        return replace(plan, stops=steps)
