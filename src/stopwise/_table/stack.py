"""Fitting the members of a stack, and the weights that combine them."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._progress import OutOfTimeError, Progress
from stopwise._records import record
from stopwise._table.combiners import Blend, Combiner
from stopwise._table.features import Features
from stopwise._table.members import RECIPES
from stopwise._table.members.base import Fitted, Member, Recipe
from stopwise._table.responses import Response
from stopwise._table.training import Training
from stopwise._text import counted
from stopwise._types import Array, Mask, Matrix

_WEIGHT_FOLDS = 5
_MOST_VALUES = 100_000  # the weights are fitted to about this many predictions of each member


@record
@dataclass(frozen=True)
class Stack:
    """Some members, and how they are combined."""

    members: Mapping[str, Member]
    combiner: Combiner
    n_targets: int

    def __call__(self, X: Matrix) -> Array:
        """Return a column of standardised predictions, or a score for each class."""
        return self.combiner(self.outputs(X))

    def outputs(self, X: Matrix) -> Array:
        """Return each member's outputs, or zeros for one that has no weight."""
        outputs = np.zeros((len(self.members), X.shape[0], self.n_targets))
        for index, member in self.used:
            outputs[index] = member(X)
        return outputs

    @property
    def used(self) -> list[tuple[int, Member]]:
        """The members that have any weight, with their positions."""
        return [pair for pair in enumerate(self.members.values()) if self.combiner.is_used[pair[0]]]

    @property
    def estimator(self) -> Any:
        """The single estimator whose outputs are the stack's own, or None."""
        first, *others = self.members.values()
        return None if others or not isinstance(self.combiner, Blend) else first.public

    def refitted(self, training: Training, features: Features, part: int) -> "Stack | None":
        """Return a stack whose members have seen only the training rows of a part, if it can."""
        if not (rows := np.flatnonzero(training.parts[part].train)).size:
            return None
        members, names, own = dict(self.members), list(self.members), training.take(rows)
        for index, member in self.used:
            if (refit := member.refit(own, features, part)) is None:
                return None
            members[names[index]] = refit
        return replace(self, members=members)


@record
@dataclass(frozen=True)
class Scores:
    """The held-out loss of a stack and of a constant, and each member's loss, weight and time."""

    loss: float
    constant_loss: float
    losses: Array
    weights: Array
    seconds: Array


class Stacked(NamedTuple):
    """A fitted stack, with its held-out predictions."""

    stack: Stack
    scores: Scores
    held_out: Array  # as the stack's outputs; NaN for a row that was not held out
    simplest: Array  # the same for the first member alone, which follows the least of any drift
    diagnostics: Sequence[Diagnostic]


def fit_stack(
    recipes: Mapping[str, Recipe], response: Response, training: Training, progress: Progress
) -> Stacked:
    """Fit the members until time runs out. If none is done by then, fit the quickest of all."""
    features, fit_combiner = response.features, response.fit_combiner
    fits, seconds = _fit_members(recipes, training, features, progress)
    if not fits:
        quickest = dict(list(RECIPES.items())[:1])
        fits, seconds = _fit_members(quickest, training, features, progress.portion(0))
    stack_of = partial(Stack, {name: fit.member for name, fit in fits.items()})
    outputs = np.array([fit.held_out for fit in fits.values()])
    is_additive = np.array([fit.member.as_sum is not None for fit in fits.values()])
    # A single estimator's rule may hold out no rows. All rows then score only the constant.
    has_scores = (is_scored := ~np.isnan(outputs).any(axis=(0, 2))).any()
    scored = np.flatnonzero(is_scored | ~has_scores)
    outputs = outputs[:, scored] if has_scores else np.zeros_like(outputs)
    rows = training.as_observed().with_features(np.empty((len(training), 0))).take(scored)
    # Rows take turns in a random order, which spreads each class, group and time over the folds.
    turns = np.random.default_rng(training.seed).permutation(len(rows))

    def combiner(members: slice, among: Mask) -> Combiner:
        among = among & (turns < _MOST_VALUES // outputs.shape[2])
        own = outputs[members][:, among], rows.targets[among], rows.weights[among]
        return fit_combiner(*own, is_additive[members])

    def loss(predictions: Array) -> float:
        return float(np.average(best.losses(predictions, rows.targets), weights=rows.weights))

    best = combiner(slice(None), turns >= 0)
    predictions = best(outputs)
    for fold in range(_WEIGHT_FOLDS if len(rows) > _WEIGHT_FOLDS else 0):
        is_held = turns % _WEIGHT_FOLDS == fold
        predictions[is_held] = combiner(slice(None), ~is_held)(outputs[:, is_held])
    each = (slice(index, index + 1) for index in range(len(fits)))
    alone = [combiner(one, turns >= 0)(outputs[one]) for one in each]
    constant = np.broadcast_to(response.constant, outputs[:1].shape)
    baseline = fit_combiner(constant, rows.targets, rows.weights, np.ones(1, dtype=bool))(constant)
    held_out = np.full((2, len(training), predictions.shape[1]), math.nan)
    losses = np.full(1 + len(fits), math.nan)
    if has_scores:
        held_out[:, scored], losses[:] = (
            (predictions, alone[0]),
            [*map(loss, [predictions, *alone])],
        )
    scores = Scores(float(losses[0]), loss(baseline), losses[1:], best.shares(outputs), seconds)
    diagnostics = [diagnostic for fit in fits.values() for diagnostic in fit.diagnostics]
    return Stacked(stack_of(best, outputs.shape[2]), scores, held_out[0], held_out[1], diagnostics)


def _fit_members(
    recipes: Mapping[str, Recipe], training: Training, features: Features, progress: Progress
) -> tuple[dict[str, Fitted], Array]:
    """Return the members that were fitted in time, and the seconds that each took."""
    fits, seconds, total = {}, [], sum(recipe.cost for recipe in recipes.values())
    for name, recipe in recipes.items():
        start, stage = time.monotonic(), f"Fitting {counted(len(training), 'row')}, {name}"
        try:
            own = progress.portion(recipe.cost / total).begin(stage)
            fits[name] = recipe.fit(training, features, own)
        except OutOfTimeError:
            continue
        seconds.append(time.monotonic() - start)
    return fits, np.array(seconds)
