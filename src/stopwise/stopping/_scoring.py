"""Stopping where the user's own score of the held-out rows is best."""

from dataclasses import dataclass, field

import numpy as np

from stopwise._engines.engine import Plan
from stopwise._engines.model import Average
from stopwise._engines.path import Path
from stopwise._engines.problem import Problem
from stopwise._search import TIE
from stopwise._types import Array
from stopwise.stopping._held_out import HeldOutLoss
from stopwise.stopping._least import MARGIN, pooled
from stopwise.stopping._rule import Choice, Extension
from stopwise.stopping._scorer import Scorer


@dataclass(frozen=True)
class BestScore(HeldOutLoss):
    """Applies the user's scorer at the steps that `HeldOutLoss` considers, and takes the best.

    A score may be noisy and on any scale, so the loss still decides how far to extend the path.
    """

    score: Scorer
    _cache: dict[float, Array] = field(default_factory=dict, init=False)

    def _choose(self, path: Path, problem: Problem, plan: Plan) -> Choice:
        choice, scored = super()._choose(path, problem, plan), path.scored
        assert scored is not None
        # Holding out a row of high y lowers its refit's intercept. Ranking the pooled predictions
        # would count that against the model, so give all refits the same intercept at step 0.
        is_levelled = scored.rows is not None and self.score.is_ranking(scored)
        intercepts = _start_intercepts(path, problem) if is_levelled else None
        for step in set(choice.steps) - set(self._cache):
            predictions = path.predictions(Average.single(np.array([step])))
            if intercepts is not None:
                predictions = predictions - intercepts + (intercepts @ scored.weights)[:, None]
            self._cache[step] = self.score(scored, problem.loss._mean(predictions))
        negated = -np.column_stack([self._cache[step] for step in choice.steps])
        losses = pooled(negated, per_target=problem.per_target)
        losses = np.nan_to_num(losses, nan=np.inf, posinf=np.inf)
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


def _start_intercepts(path: Path, problem: Problem) -> Array:
    """Return, for each scored row, the intercept at step 0 of the refit that held it out."""
    assert path.scored is not None
    predictions = path.predictions(Average.single(np.zeros(1)))
    if problem.start is None:
        return predictions
    return predictions - problem.start_outputs[:, path.scored.rows]
