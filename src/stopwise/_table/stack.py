"""Fitting the members of a stack, and the weights that combine them."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from stopwise._caching import cached_property
from stopwise._diagnostics import Diagnostic
from stopwise._graph import is_traced
from stopwise._progress import OutOfTimeError, Progress
from stopwise._records import record
from stopwise._table.backtest import Backtest, backtest, next_periods
from stopwise._table.combiners import Blend, Combiner, Factors
from stopwise._table.features import Features
from stopwise._table.members import RECIPES
from stopwise._table.members.base import Fitted, Member, Recipe
from stopwise._table.members.sums import Sum
from stopwise._table.responses import Response
from stopwise._table.training import Training
from stopwise._table.weighing import Weighing
from stopwise._text import counted
from stopwise._threads import thread_map
from stopwise._types import Array, Indices, Matrix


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

    def scores(self, X: Matrix) -> Array:
        """Return (rows, targets) values on the scale on which the members add up."""
        scores = self.combiner.sum(self.outputs(X))
        return scores - scores.mean(axis=1, keepdims=True) if self.n_targets > 1 else scores

    def outputs(self, X: Matrix) -> Array:
        """Return each member's outputs, or zeros for one that has no weight."""
        if is_traced(X):
            each = {index: member(X) for index, member in self.used}
            zeros = (X @ np.zeros((X.shape[1], self.n_targets)),) * len(self.members)
            return np.stack([each.get(index, own) for index, own in enumerate(zeros)])
        outputs = np.zeros((len(self.members), X.shape[0], self.n_targets))
        for index, member in self.used:
            outputs[index] = member(X)
        return outputs

    @cached_property
    def used(self) -> list[tuple[int, Member]]:
        """The members that have any weight, with their positions."""
        return [pair for pair in enumerate(self.members.values()) if self.combiner.is_used[pair[0]]]

    @property
    def sums(self) -> dict[str, Sum]:
        """The members that are sums over the features."""
        return {name: own for name, member in self.members.items() if (own := member.as_sum)}

    @cached_property
    def is_additive(self) -> bool:
        """Whether all that is explained is a sum over the columns."""
        return self.combiner.is_linear(self.n_targets) and all(own.as_sum for _, own in self.used)

    @property
    def estimator(self) -> Any:
        """The single estimator whose outputs are the stack's own, or None."""
        first, *others = self.members.values()
        is_alone = first.is_given and not others and isinstance(self.combiner, Blend)
        return first.public if is_alone else None

    @property
    def is_rating_table(self) -> bool:
        """Whether each prediction is exactly a base rate times a factor for each column."""
        return isinstance(self.combiner, Factors)

    def pruned(self) -> "Stack":
        """Return the stack without the named members that have no weight."""
        members, is_used = list(self.members.values()), self.combiner.is_used
        is_kept = is_used | [member.is_given for member in members]
        is_kept[0] |= not is_kept.any()
        kept = dict(compress(self.members.items(), is_kept))
        return Stack(
            kept, replace(self.combiner, slopes=self.combiner.slopes[is_kept]), self.n_targets
        )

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
    names: list[str]  # of all that were fitted


class Stacked(NamedTuple):
    """A fitted stack, with its held-out predictions."""

    stack: Stack
    scores: Scores
    criteria: Array  # the losses by which to choose between stacks: one, or one for each period
    held_out: Array  # as the stack's outputs; NaN for a row that was not held out
    simplest: Array  # the same for the first member alone, which follows the least of any drift
    forecasts: Sequence[Backtest]  # if the rows have times
    diagnostics: Sequence[Diagnostic]
    #: The pruned stack without each of the training's `small_folds`, if its members kept that.
    of_folds: Sequence[Stack]

    def among(self, rows: Indices, n_rows: int) -> "Stacked":
        """Given that the stack was fitted to these of so many rows, describe them all."""
        both = np.full((2, n_rows, self.held_out.shape[1]), np.nan)
        both[:, rows] = self.held_out, self.simplest
        forecasts = [own._replace(rows=rows[own.rows]) for own in self.forecasts]
        return self._replace(held_out=both[0], simplest=both[1], forecasts=forecasts, of_folds=())


def fit_stack(
    recipes: Mapping[str, Recipe], response: Response, training: Training, progress: Progress
) -> Stacked:
    """Fit the members until time runs out. If none is done by then, fit the quickest of all."""
    fits, seconds = _fit_members(recipes, training, response.features, progress)
    if not fits:
        quickest = dict(list(RECIPES.items())[:1])
        fits, seconds = _fit_members(quickest, training, response.features, progress.portion(0))
    members = {name: fit.member for name, fit in fits.items()}
    outputs = np.array([fit.held_out for fit in fits.values()])
    times, periods = training.given.times, None
    forecasts = (
        []
        if times is None
        else backtest(members, response.features, training, times, training.cycle)
    )
    if times is not None and not response.features.are_unchanged:  # estimators' own are forecasts
        outputs, periods = next_periods(forecasts, outputs.shape)
    # A single estimator's rule may hold out no rows. All rows then score only the constant.
    is_scored = ~np.isnan(outputs).any(axis=(0, 2))
    rows = np.flatnonzero(is_scored | ~is_scored.any())
    weighing = Weighing.of(response.fit_combiner, outputs, training, rows, periods)
    stack = Stack(members, weighing.combiner(), outputs.shape[2])
    # A single estimator has no weights to fit.
    own = stack.combiner(weighing.outputs) if stack.estimator else weighing.cross_fitted()
    held_out = np.full((2, len(training), own.shape[1]), math.nan)
    scores, alone = _scores(stack, weighing, own, response.constant, seconds)
    if is_scored.any():
        held_out[:, rows] = own, alone[0]
    else:
        scores = replace(scores, loss=math.nan, losses=scores.losses * math.nan)
    diagnostics = [diagnostic for fit in fits.values() for diagnostic in fit.diagnostics]
    losses = (
        stack.combiner.losses(own, weighing.targets) * weighing.credence / weighing.credence.sum()
    )
    criteria = losses.sum(keepdims=True) if periods is None else np.bincount(periods[rows], losses)
    return Stacked(
        stack,
        scores,
        np.asarray(criteria, dtype=np.float64),
        held_out[0],
        held_out[1],
        forecasts,
        diagnostics,
        () if forecasts else _of_folds(stack.pruned(), fits, len(training.small_folds)),
    )


def _of_folds(stack: Stack, fits: Mapping[str, Fitted], count: int) -> list[Stack]:
    each = [fits[name].of_folds for name in stack.members]
    if any(len(own) != count for own in each):
        return []
    members = (dict(zip(stack.members, own, strict=True)) for own in zip(*each, strict=True))
    return [replace(stack, members=own) for own in members]


def rescored(
    stacked: Stacked, response: Response, forecasts: Sequence[Backtest]
) -> tuple[Scores, Array]:
    """Score a stack on forecasts, with its weights as they are. Also return its outputs, or NaN."""
    outputs, _ = next_periods(
        forecasts, (len(stacked.stack.members), *response.training.targets.shape)
    )
    stack, rows = stacked.stack, np.flatnonzero(~np.isnan(outputs[0, :, 0]))
    weighing = Weighing.of(response.fit_combiner, outputs, response.training, rows)
    held_out = np.full_like(stacked.held_out, math.nan)
    held_out[rows] = stack.combiner(weighing.outputs)
    scores, _ = _scores(stack, weighing, held_out[rows], response.constant, stacked.scores.seconds)
    return replace(stacked.scores, loss=scores.loss, losses=scores.losses), held_out


def _scores(
    stack: Stack, weighing: Weighing, own: Array, constant: Array, seconds: Array
) -> tuple[Scores, list[Array]]:
    """Score the stack's `own` outputs, each member's alone, and a constant. Return the members'."""
    alone = [own] if stack.estimator else list(map(weighing.alone, range(len(stack.members))))
    each = own, weighing.constant(constant), *alone
    loss, constant_loss, *losses = (weighing.loss(stack.combiner, outputs) for outputs in each)
    shares = stack.combiner.shares()
    return Scores(
        loss, constant_loss, np.array(losses), shares, seconds, list(stack.members)
    ), alone


def _fit_members(
    recipes: Mapping[str, Recipe], training: Training, features: Features, progress: Progress
) -> tuple[dict[str, Fitted], Array]:
    """Return the members that were fitted in time, and the seconds that each took."""
    total = sum(recipe.cost for recipe in recipes.values())

    def fit(name: str) -> tuple[Fitted, float] | None:
        start, stage = time.monotonic(), f"Fitting {counted(len(training), 'row')}, {name}"
        try:
            own = progress.portion(recipes[name].cost / total).begin(stage)
            return recipes[name].fit(training, features, own), time.monotonic() - start
        except OutOfTimeError:
            return None

    # The named members' matrices are small, so the threads take one each.
    each = thread_map(fit, recipes, 0 if features.are_unchanged else math.inf)
    done = {name: own for name, own in zip(recipes, each, strict=True) if own}
    return {name: own[0] for name, own in done.items()}, np.array([own[1] for own in done.values()])
