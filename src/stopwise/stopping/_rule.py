"""The protocol that stopping rules follow."""

import math
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from stopwise._engines.model import Average
from stopwise._engines.path import Path
from stopwise._engines.problem import Splits
from stopwise._types import Array
from stopwise.theory._variances import Variances

AnyPath = TypeVar("AnyPath", bound=Path, contravariant=True)
_UNKNOWN = Variances(np.array([np.nan]), np.array([np.nan]))


@dataclass(frozen=True)
class Extension:
    """A wish to see `factor` times as much time. Engines try harder if it `is_required`."""

    factor: float
    is_required: bool


@dataclass(frozen=True)
class Choice:
    """Where to stop, judging by the path so far."""

    stop: Array  # (targets,), or (1,) if shared
    steps: Array  # the ascending steps that were considered, the stops among them
    extension: Extension | None = None
    warning: str | None = None  # what the user should hear if the path goes no further
    scores: Array | None = None  # (targets or 1, steps), if the rule did not read the path's losses
    variances: Variances = _UNKNOWN  # that the rule assumed
    n_rows: float = math.inf  # of the user's, from which held-out errors were measured


class Rule(Protocol[AnyPath]):
    """A way to choose the model, from the kind of path that it can read."""

    @property
    def splits(self) -> Splits:
        """What the rule reads."""

    def choose(self, path: AnyPath) -> Choice:
        """Return the best single steps."""

    def blend(self, path: AnyPath, choice: Choice) -> Average:
        """Return the model to hand over, once the choice is final."""
