"""Small fits that settle what the whole fit spends its time on: the transform, and the members."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stopwise._columns.encoders.base import Encoder
from stopwise._progress import Progress
from stopwise._table.judge import Judge
from stopwise._table.members import CHOOSE_TRANSFORM, TRIED_FIRST
from stopwise._table.members.base import Recipe
from stopwise._table.plan import Plan
from stopwise._table.responses import Response, transforms
from stopwise._table.training import Training
from stopwise._threads import thread_map
from stopwise._types import Array

# A few large targets dominate the loss, so a smaller sample often chooses wrongly.
_TRANSFORM_ROWS = 1_500
_BENEFIT_OF_DOUBT = 2.0  # times the loss
_TRYING_FROM, _TRYING_ROWS = 40_000, 6_000
_LEAST_WEIGHT = 0.1


@dataclass(frozen=True)
class Tryouts:
    """Fits stacks of a plan's members."""

    plan: Plan
    encoders: Sequence[Encoder]
    recipes: Mapping[str, Recipe]
    fit_members: Callable[[Mapping[str, Recipe], Response, Progress], Judge]

    def best_fit(self, training: Training, progress: Progress) -> Judge:
        """Choose the transform, and fit."""
        if len(choices := transforms(self.plan, training)) == 1:
            return self.fit(choices[0], training, progress)
        share = _TRANSFORM_ROWS / (3 * _TRANSFORM_ROWS + len(training))
        best = self._best_transform(choices, training, progress.portion(share).with_time(share))
        return self.fit(best, training, progress.portion(1 - share))

    def fit(self, transform: str | None, training: Training, progress: Progress) -> Judge:
        """Fit the members that the user named, or else those that are likely to help."""
        response, recipes = Response.of(self.plan, transform, self.encoders, training), self.recipes
        if self.plan.is_auto:
            recipes = {name: own for name, own in recipes.items() if own.suits(response.features)}
        if self.plan.is_auto and self.plan.names and len(training) > _TRYING_FROM:
            share = _TRYING_ROWS / len(training)
            sample = response._replace(training=response.training.sample(_TRYING_ROWS))
            tried = self.fit_members(recipes, sample, progress.portion(share).with_time(share))
            scores, progress = tried.stacked.scores, progress.portion(1 - share)
            weights = zip(scores.names, scores.weights, strict=True)
            idle = {
                name for name, weight in weights if name in TRIED_FIRST and weight < _LEAST_WEIGHT
            }
            recipes = {name: own for name, own in recipes.items() if name not in idle}
        return self.fit_members(recipes, response, progress)

    def _best_transform(
        self, choices: Sequence[str | None], training: Training, progress: Progress
    ) -> str | None:
        """Return the plain or the logged target, whichever has the lower held-out loss."""
        quick = {name: own for name, own in self.recipes.items() if name in CHOOSE_TRANSFORM}
        recipes, sample = (
            quick if self.plan.is_auto else self.recipes,
            training.sample(_TRANSFORM_ROWS),
        )

        def losses(transform: str | None) -> Array:
            response = Response.of(self.plan, transform, self.encoders, sample)
            criteria = self.fit_members(recipes, response, progress.portion(0.5)).stacked.criteria
            return np.asarray(response.training.link.unit ** (2 - self.plan.loss._power) * criteria)

        plain, logged = thread_map(losses, choices)
        # A few periods are weak evidence, and a logarithm is the safer guess for a positive series.
        is_mixed = len(plain) == len(logged) and np.count_nonzero(plain > logged) > 1
        return choices[int(logged.sum() < plain.sum() * (_BENEFIT_OF_DOUBT if is_mixed else 1))]
