"""Stopping where the user's own score of the held-out rows is best."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from stopwise._engines.engine import Plan
from stopwise._engines.model import Average
from stopwise._engines.path import Path, ScoredRows
from stopwise._engines.problem import Problem
from stopwise._search import TIE
from stopwise._types import Array
from stopwise.stopping._held_out import HeldOutLoss
from stopwise.stopping._least import MARGIN, pooled
from stopwise.stopping._rule import Choice, Extension


@dataclass
class BestScore(HeldOutLoss):
    """Scores the steps that the search on the loss considers, and takes the best.

    A score may be jagged and of any scale, so the loss still decides how much path is enough.
    """

    #: Maps the scored rows' predictions to a score for each curve. Higher is better.
    score: Callable[[ScoredRows, Array], Array]
    _known: dict[float, Array] = field(default_factory=dict, init=False)

    def _choose(self, path: Path, problem: Problem, plan: Plan) -> Choice:
        choice, scored = super()._choose(path, problem, plan), path.scored
        assert scored is not None
        for step in set(choice.steps) - set(self._known):
            self._known[step] = self.score(
                scored, path.predictions(Average.single(np.array([step])))
            )
        negated = -np.column_stack([self._known[step] for step in choice.steps])
        losses = np.nan_to_num(
            pooled(negated, per_target=problem.per_target), nan=np.inf, posinf=np.inf
        )
        lowest = losses.min(axis=1, keepdims=True)
        if not np.isfinite(lowest).all():
            raise ValueError(
                "scoring gives no finite score at any step. Check that it suits these targets, "
                "and that the held-out rows include every class that it needs."
            )
        stop = choice.steps[np.argmax(losses <= lowest + TIE * np.abs(lowest), axis=1)]
        extension = choice.extension
        if extension is None and MARGIN * path.time(stop.max()) > path.time(path.search_end):
            extension = Extension(MARGIN, is_required=False)
        return Choice(stop, choice.steps, extension, choice.warning, negated)
