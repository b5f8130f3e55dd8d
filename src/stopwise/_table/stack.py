"""Fitting the members of a stack, and the weights that combine them."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._table.combiners import Combiner, CombinerFit, Softmax
from stopwise._table.features import Features
from stopwise._table.members.additive import Additive, Fitted, fit_additive, fit_linear
from stopwise._table.members.kernels import KernelAverage, fit_kernel
from stopwise._table.progress import OutOfTimeError, Progress
from stopwise._table.training import Training
from stopwise._types import Array, Mask

Member: TypeAlias = Additive | KernelAverage


class Recipe(NamedTuple):
    """How to fit a member."""

    fit: Callable[[Training, Features, Progress], Fitted]
    cost: float  # roughly, beside the others


#: In the order of fitting, which puts the quick ones first.
RECIPES = {
    "linear": Recipe(fit_linear, 1),
    "additive": Recipe(fit_additive, 5),
    "matern": Recipe(partial(fit_kernel, "matern"), 25),
    "laplacian": Recipe(partial(fit_kernel, "laplacian"), 25),
}
_WEIGHT_FOLDS = 5
_MOST_VALUES = 100_000  # the weights are fitted to about this many predictions of each member


@dataclass(frozen=True)
class Stack:
    """Some members, and how they are combined."""

    members: Mapping[str, Member]
    combiner: Combiner
    n_targets: int

    def __call__(self, X: Array) -> Array:
        """Return a column of standardised predictions, or each class's log probabilities."""
        return self.combiner(self.outputs(X))

    def outputs(self, X: Array) -> Array:
        """Return each member's outputs, or zeros for one that has no weight."""
        outputs = np.zeros((len(self.members), len(X), self.n_targets))
        for own, (name, member) in zip(outputs, self.members.items(), strict=True):
            if name in self.used:
                own[:] = member(X)
        return outputs

    @property
    def used(self) -> list[str]:
        """The members that have any weight."""
        slopes = self.combiner.slopes
        slopes = slopes + self.combiner.log_slopes if isinstance(self.combiner, Softmax) else slopes
        return [name for name, slope in zip(self.members, slopes, strict=True) if slope]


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
    diagnostics: Sequence[Diagnostic]


def fit_stack(
    names: Sequence[str],
    fit_combiner: CombinerFit,
    features: Features,
    training: Training,
    progress: Progress,
) -> Stacked:
    """Fit the members until time runs out. If none is done by then, fit the linear one."""
    fits, seconds = _fit_members(names, training, features, progress)
    if not fits:
        fits, seconds = _fit_members(["linear"], training, features, progress.portion(0))
    outputs = np.array([fit.held_out for fit in fits.values()])
    is_scored = ~np.isnan(outputs).any(axis=(0, 2))
    is_additive = np.array([isinstance(fit.member, Additive) for fit in fits.values()])
    outputs, rows = outputs[:, is_scored], training.as_observed().take(np.flatnonzero(is_scored))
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
    alone = (slice(index, index + 1) for index in range(len(fits)))
    losses = [loss(combiner(one, turns >= 0)(outputs[one])) for one in alone]
    constant = np.broadcast_to(rows.mean, outputs[:1].shape)
    baseline = fit_combiner(constant, rows.targets, rows.weights, np.ones(1, dtype=bool))(constant)
    held_out = np.full((len(training), predictions.shape[1]), np.nan)
    held_out[is_scored] = predictions
    return Stacked(
        Stack({name: fit.member for name, fit in fits.items()}, best, outputs.shape[2]),
        Scores(loss(predictions), loss(baseline), np.array(losses), best.shares(outputs), seconds),
        held_out,
        [diagnostic for fit in fits.values() for diagnostic in fit.diagnostics],
    )


def _fit_members(
    names: Sequence[str], training: Training, features: Features, progress: Progress
) -> tuple[dict[str, Fitted], Array]:
    """Return the members that were fitted in time, and the seconds that each took."""
    recipes = {name: recipe for name, recipe in RECIPES.items() if name in names}
    fits, seconds, total = {}, [], sum(recipe.cost for recipe in recipes.values())
    for name, (fit, cost) in recipes.items():
        start, own = time.monotonic(), replace(progress.portion(cost / total), name=name)
        try:
            fits[name] = fit(training, features, own)
        except OutOfTimeError:
            break
        seconds.append(time.monotonic() - start)
    return fits, np.array(seconds)
