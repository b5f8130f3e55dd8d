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
    """Things that only some engines can do. All can score folds and a validation set."""

    NOTHING = 0
    STEPS = auto()  # really take the steps, as other losses than the squared one and momentum need
    TRAINING_ERROR = auto()  # score the full fit on its own rows
    LEAVE_ONE_OUT = auto()
    SEQUENCE_MODEL = auto()  # give all the eigenvalues, and the targets' energy along each
    OPERATOR = auto()  # work with nothing but products with X
    SUMMARY = auto()  # work on a summary of the rows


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
    is_rough: bool = False  # whether only the least held-out error matters, to a few digits
    report: Callable[[str], None] = silent


class Engine(ABC):
    """Computes the path of one problem, a stretch at a time."""

    provides: ClassVar[Need]

    def __init__(self, problem: Problem, plan: Plan) -> None:
        self._problem, self._plan = problem, plan

    @abstractmethod
    def path(self) -> Path:
        """Return the path as far as it is known."""

    def extend(self, factor: float, *, is_required: bool) -> bool:
        """Work towards a path of `factor` times the elapsed time, and say whether it got longer.

        If the extension is not required, an engine may decline once it has done its usual work.
        """
        return False
