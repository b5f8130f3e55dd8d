"""The checked data of a fit, whole or in chunks."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stopwise._checks import check_magnitude
from stopwise._engines.problem import Fold, StoodFor, Validation
from stopwise._estimators.classes import Classes
from stopwise._operators.arrays import within_range
from stopwise._operators.devices import Device
from stopwise._operators.matrix_free import Products
from stopwise._operators.summary import StandIns
from stopwise._types import Array, Matrix


class Guides(NamedTuple):
    """The arguments of `fit` that say how to choose the stop."""

    groups: Any = None
    validation: Validation | None = None
    target_rows: Matrix | None = None


class Chunk(NamedTuple):
    """Some of the training rows, checked."""

    X: Matrix
    y: Array
    weights: Array  # on the user's scale, and possibly all zero
    is_weighted: bool
    groups: Any


class Summarised(NamedTuple):
    """What goes with rows that only stand in for the user's."""

    operator: StandIns
    folds: list[Fold]
    level: Array  # which has been subtracted from y
    stood_for: StoodFor


@dataclass(frozen=True)
class Sample:
    """The checked data of one fit."""

    X: Matrix
    y: Array  # shaped as the user gave it; for classes, signs that are shaped as scores
    weights: Array  # summing to one
    total_weight: float  # before they were normalised
    dtype: np.dtype[Any]  # of the results
    device: Device  # of the results
    guides: Guides = field(default_factory=Guides)
    classes: Classes | None = None
    summarised: Summarised | None = None

    @cached_property
    def targets(self) -> Array:
        """The targets as (targets, rows)."""
        return by_target(self.y)

    @property
    def labels(self) -> NDArray[Any]:
        """The user's y."""
        return self.classes.decide(self.y) if self.classes else self.y

    @property
    def n_targets(self) -> int:
        """The number of targets."""
        return self.y.size // len(self.y)


def check_range(X: Matrix, y: Array, *, is_whole: bool) -> None:
    """Require rows and targets whose products float64 can hold. Those of a part may be tiny."""
    if not isinstance(X, Products):
        within_range(X, is_whole=is_whole)
    check_magnitude("y", np.maximum(y.max(axis=0), -y.min(axis=0)), is_whole=is_whole)


def by_target(y: Array) -> Array:
    """Return (rows,) or (rows, targets) values as (targets, rows)."""
    return np.ascontiguousarray(y.reshape(len(y), -1).T)
