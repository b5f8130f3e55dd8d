"""The rows that every member of a stack is fitted to, and the one way in which they are fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from stopwise._data.data import check_data
from stopwise._diagnostics import Diagnostic
from stopwise._engines.model import Model
from stopwise._engines.problem import Fold
from stopwise._features.base import FeatureMap
from stopwise._solve.rates import solve_with_rates
from stopwise._solve.settings import Settings
from stopwise._types import Array, Indices, Mask, Matrix

# Folds are merged into one part for as long as this share of each one's training rows is left.
_SHARE_LEFT = 0.65


class Split(NamedTuple):
    """Rows to learn from, and rows to hold out."""

    train: Mask
    test: Mask

    def take(self, rows: Indices) -> "Split":
        return Split(self.train[rows], self.test[rows])


class Stopped(NamedTuple):
    """An early-stopped least-squares fit."""

    model: Model
    held_out: Array  # (rows, targets); NaN for a row that was not held out
    diagnostics: Sequence[Diagnostic]


@dataclass(frozen=True)
class Training:
    """Features, targets and weights, with the ways in which rows may be held out."""

    X: Matrix
    targets: Array  # (rows, targets): a standardised number, or indicators of the classes
    weights: Array  # all positive
    #: What cannot be refitted for each row, such as a metric, is learned once for each of these.
    parts: Sequence[Split]
    folds: Sequence[Split] | None  # None if rows are independent, so that any may be left out
    seed: int
    #: The user's targets and weights, if the members fit others, such as logarithms.
    observed: tuple[Array, Array] | None = None

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def mean(self) -> Array:
        """The best constant prediction of the targets."""
        return np.asarray(np.average(self.targets, axis=0, weights=self.weights))

    def take(self, rows: Indices) -> Self:
        parts = [part.take(rows) for part in self.parts]
        folds = None if self.folds is None else [fold.take(rows) for fold in self.folds]
        arrays = self.X[rows], self.targets[rows], self.weights[rows]
        observed = self.observed and (self.observed[0][rows], self.observed[1][rows])
        return type(self)(*arrays, parts, folds, self.seed, observed)

    def as_observed(self) -> Self:
        """Return the rows with the user's targets and weights."""
        targets, weights = self.observed or (self.targets, self.weights)
        return replace(self, targets=targets, weights=weights, observed=None)

    def sample(self, count: int, among: Mask | None = None) -> Self:
        return self.take(self.random_rows(count, among))

    def random_rows(self, count: int, among: Mask | None = None) -> Indices:
        """Return at most `count` rows, in their order."""
        rows = np.arange(len(self)) if among is None else np.flatnonzero(among)
        if len(rows) > count:
            rows = np.sort(np.random.default_rng(self.seed).choice(rows, count, replace=False))
        return rows

    def with_features(self, X: Matrix) -> Self:
        return replace(self, X=X)

    def solve(self, features: FeatureMap, **options: Any) -> Stopped:
        """Fit the targets with one stop. The options are those of `Settings`."""
        data, settings = check_data(self.X, self.targets, self.weights), Settings(**options)
        settings = replace(settings, per_target=False, random_state=self.seed)
        folds = [
            Fold(self.weights * train / self.weights[train].sum(), np.flatnonzero(test))
            for train, test in self.folds or ()
            if train.any() and test.any()
        ]
        if len(self) < 2:
            settings = replace(settings, stop=0, feature_rates=None)
        elif folds:
            data, settings = replace(data, folds=folds), replace(settings, cv=self.folds)
        solution = solve_with_rates(data, features, settings)
        held_out = solution.curve.held_out_predictions
        # Without a usable fold, single rows chose the stop, and their predictions may flatter it.
        if held_out is None or (self.folds and not folds):
            held_out = np.full(self.targets.T.shape, np.nan)
        return Stopped(solution.fit.model.plain(), held_out.T, solution.diagnostics)


def merged(folds: Sequence[Split]) -> list[Split]:
    """Merge neighbouring folds into fewer, and put those with the most training rows first."""
    parts = [folds[0]]
    for fold in folds[1:]:
        train = parts[-1].train & fold.train
        if train.sum() >= _SHARE_LEFT * fold.train.sum():
            parts[-1] = Split(train, parts[-1].test | fold.test)
        else:
            parts.append(fold)
    return sorted(parts, key=lambda part: -part.train.sum())


def pooled(predictions: Sequence[Array], parts: Sequence[Split]) -> Array:
    """Return each row's mean prediction over the parts that hold it out, or NaN if none does."""
    total, count = np.zeros_like(predictions[0]), np.zeros((len(predictions[0]), 1))
    for values, part in zip(predictions, parts, strict=True):
        total[part.test] += values[part.test]
        count[part.test] += 1
    return np.asarray(total / np.where(count > 0, count, np.nan))
