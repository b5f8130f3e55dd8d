"""What can be asked of an engine, and the interface that all engines have."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import ClassVar

from stopwise._engines.path import Path
from stopwise._engines.problem import Problem
from stopwise._types import Array
from stopwise.schedules import Schedule


class Need(Flag):
    """What a rule, a loss or a kind of data can require of an engine."""

    NOTHING = 0
    STEPS = auto()  # iterate step by step, as momentum and losses other than the squared one need
    CONJUGATE = auto()  # take the steps of conjugate gradients
    FOLDS = auto()  # refit on each fold, and score its held-out rows
    VALIDATION = auto()  # score the full fit on the user's validation rows
    TRAINING_ERROR = auto()  # score the full fit on its own rows
    LEAVE_ONE_OUT = auto()
    SEQUENCE_MODEL = auto()  # give all eigenvalues, and the targets' squared component along each
    OPERATOR = auto()  # work with nothing but products with X
    SUMMARY = auto()  # work on the few rows that summarise streamed or distributed data


def silent(message: str) -> None:
    """Report no progress."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How an engine is to take the steps, and what it must compute beside the iterates."""

    schedule: Schedule | None = None
    max_steps: float = math.inf
    momentum: bool = False
    needs: Need = Need.NOTHING
    stops: Array | None = None  # steps that must be on the path, if they are known beforehand
    error_goal: Array | None = None  # the path must have the first step with this training error
    is_rough: bool = False  # whether only the least held-out error matters, to a few digits
    report: Callable[[str], None] = silent


class Engine(ABC):
    """Computes the path of one problem, and extends it on request."""

    provides: ClassVar[Need]

    def __init__(self, problem: Problem, plan: Plan) -> None:
        self._problem, self._plan = problem, plan

    @abstractmethod
    def path(self) -> Path:
        """Return the path as far as it is known."""

    def extend(self, factor: float, *, is_required: bool) -> bool:
        """Try to extend the path to `factor` times its elapsed time, and say whether it grew.

        Unless `is_required`, an engine may decline once it has reached its usual limit on work.
        """
        return False
