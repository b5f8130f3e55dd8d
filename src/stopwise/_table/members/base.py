"""What a stack needs of its members."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._progress import Progress
from stopwise._table.features import Features
from stopwise._table.members.sums import Sum
from stopwise._table.training import Training
from stopwise._types import Array, Indices, Mask, Matrix


class Fitted(NamedTuple):
    """A member, with its predictions for the rows that it held out."""

    member: "Member"
    held_out: Array  # (rows, targets); NaN for a row that was not held out
    diagnostics: Sequence[Diagnostic] = ()
    #: What the member was without each of the training's `small_folds`, if the fit kept that.
    of_folds: Sequence["Member"] = ()

    def extended(self, training: Training, rows: Indices) -> "Fitted":
        """Given that the member was fitted to these rows, let it predict the others unseen."""
        if len(rows) == len(training):
            return self
        is_tested = np.any([part.is_test for part in training.parts], axis=0)
        outputs = np.where(is_tested[:, None], self.member(training.X), np.nan)
        outputs[rows] = self.held_out
        return self._replace(held_out=outputs)


class Recipe(Protocol):
    """How to fit a member. For a member with no settings, this is its own class."""

    @property
    def cost(self) -> float:
        """How long the fit takes, roughly, beside the others."""

    @property
    def needs_times(self) -> bool:
        """Whether it is only for rows that the user has put in time."""

    @property
    def obeys(self) -> bool:
        """Whether it keeps to the features' `signs`. If not, it reads only the `free` ones."""

    def suits(self, features: Features) -> bool:
        """Say whether it is worth fitting to such features, unless the user asked for it."""

    def fit(self, training: Training, features: Features, progress: Progress) -> Fitted:
        """Fit the rows, holding them out as `training` says."""


class Member(ABC):
    """One early-stopped model in a stack. It is saved by being a dataclass marked as a `record`."""

    needs_times: ClassVar[bool] = False
    obeys: ClassVar[bool] = False
    is_given: ClassVar[bool] = False  # whether the user set it up, and so expects to find it

    def __repr__(self) -> str:
        return f"<{type(self).__name__} member>"

    @classmethod
    def suits(cls, features: Features) -> bool:
        return True

    @abstractmethod
    def __call__(self, X: Matrix) -> Array:
        """Return the (rows, targets) outputs for some features, which may be a graph's."""

    @abstractmethod
    def refit(self, training: Training, features: Features, part: int) -> "Member | None":
        """Fit the training rows of a part, reusing what was slow to learn. None if it cannot."""

    @property
    def as_sum(self) -> Sum | None:
        """The member as a sum over the features, if it is one. Its explanations are then exact."""
        return None

    def reads(self, features: Mask) -> bool:
        """Say whether the outputs depend on any of these features."""
        return True

    @property
    def most_rows_refitted(self) -> int:
        """The size of the sample on which importances are measured."""
        return 10_000

    @property
    def public(self) -> Any:
        """What users find in ``members_``."""
        return self
