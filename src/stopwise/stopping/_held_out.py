"""Stopping where the loss on held-out rows is least."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stopwise._engines.engine import Need, Plan
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.interpolation import can_interpolate, interpolated_losses
from stopwise._engines.model import Average
from stopwise._engines.path import Path
from stopwise._engines.problem import Problem
from stopwise._search import interpolated_minimum
from stopwise.stopping._averaging import MOST_PREDICTIONS, best_average
from stopwise.stopping._least import checked_choice, has_many_stops, least
from stopwise.stopping._patience import best_checkpoint
from stopwise.stopping._rule import Choice, Rule

MOST_TARGETS_AVERAGED = 10  # by average="auto", since each target's weights are a separate search
_NEEDS = {"loo": Need.LEAVE_ONE_OUT, "cv": Need.FOLDS, "validation": Need.VALIDATION}
_TITLE = "held-out error"


@dataclass(frozen=True)
class HeldOutLoss(Rule):
    """Searches the path, step 0 included, for the least pooled loss on held-out rows."""

    _name: str  # "loo", "cv" or "validation"; or "auto", until an engine is chosen
    average: bool | str
    has_user_folds: bool  # whether the user gave groups or explicit splits
    _holds_out = True

    @property
    def _needs(self) -> Need:
        return _NEEDS.get(self._name, Need.NOTHING)

    @property
    def _assumes_independent_rows(self) -> bool:
        return self._name != "validation" and not self.has_user_folds

    def _choose(self, path: Any, problem: Problem, plan: Plan) -> Choice:
        if not isinstance(path, FilterPath):
            return best_checkpoint(path, problem, is_averaged=self._is_averaged(path, problem))
        if not (has_many_stops(path, per_target=problem.per_target) and can_interpolate(path)):
            return least(_TITLE, path.losses, path, per_target=problem.per_target)
        grid = path.dynamics.grid(path.search_end, per_decade=12)
        losses = interpolated_losses(path, grid)
        stop = interpolated_minimum(grid, losses, digits=2)
        return checked_choice(_TITLE, path, grid, losses, stop, np.union1d(grid, stop))

    def _average(self, path: Path, problem: Problem, choice: Choice) -> Average:
        if not self._is_averaged(path, problem):
            return Average.single(choice.stop)
        return best_average(path, choice, self._n_held_out(problem))

    def _is_averaged(self, path: Path, problem: Problem) -> bool:
        if self.average != "auto":
            return bool(self.average)
        is_large = problem.targets.size > MOST_PREDICTIONS and len(problem.folds) != 1
        if is_large and not isinstance(path, FilterPath):
            return False
        return problem.loss._n_curves(len(problem.targets)) <= MOST_TARGETS_AVERAGED

    def _n_held_out(self, problem: Problem) -> float:
        """Return about how many of the user's rows are held out."""
        if problem.validation:
            return float(np.count_nonzero(problem.validation.weights))
        is_held_out = np.full(len(problem.weights), self._name == "loo")
        for fold in problem.folds:
            is_held_out[fold.test] = True
        return max(problem.n_used * float(problem.held_out_weights @ is_held_out), 1.0)
