"""Stopping at a step that the user names."""

import math
from dataclasses import dataclass

import numpy as np

from stopwise._engines.model import Average
from stopwise._engines.path import Path
from stopwise._engines.problem import Splits
from stopwise._types import Array
from stopwise.stopping._rule import Choice, Extension


@dataclass(frozen=True)
class Fixed:
    """Stops at `steps`: one for all targets, or one for each."""

    steps: Array

    @property
    def splits(self) -> Splits:
        """What the rule reads."""
        return Splits(stops=self.steps)

    def choose(self, path: Path) -> Choice:
        """Return the steps, or as near to them as the path reaches."""
        stop, last = np.minimum(self.steps, path.horizon), self.steps.max()
        if last <= path.horizon:
            return Choice(stop, np.union1d(path.checkpoints, stop))
        reached = path.time(path.horizon)
        factor = path.time(last) / reached if reached else math.inf
        warning = f"stop={last:.15g} is out of reach, so the model is an earlier iterate"
        return Choice(
            stop, np.union1d(path.checkpoints, stop), Extension(factor, is_required=True), warning
        )

    def blend(self, path: Path, choice: Choice) -> Average:
        """Return the iterate itself."""
        return Average.single(choice.stop)
