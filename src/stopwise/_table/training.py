"""The rows that every member of a stack is fitted to, and the one way in which they are fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stopwise._caching import cached_property
from stopwise._data.data import Data, check_data
from stopwise._data.folds import make_folds
from stopwise._data.groups import firsts_of, sums_by
from stopwise._engines.model import Model
from stopwise._engines.problem import Fold
from stopwise._features.base import FeatureMap
from stopwise._memory import Budget
from stopwise._solve.rates import solve_with_rates
from stopwise._solve.settings import Settings
from stopwise._table.links import Link
from stopwise._types import Array, Indices, Mask, Matrix
from stopwise.losses import Loss, Squared

#: Past this many rows, what is slow to learn is learned for only one part.
MANY_ROWS = 100_000
_PARTS, _FOLDS, _SMALL_FOLDS, _MOST_FOLDS = 3, 5, 8, 12
# Folds are merged into one part for as long as this share of each one's training rows is left.
_SHARE_LEFT = 0.65


class Arguments(NamedTuple):
    """What the user gave for each row. With an exposure, y is a rate and the weights include it."""

    y: NDArray[Any]
    weights: Array
    groups: Indices | None = None  # only if they alone say how to hold rows out
    times: Array | None = None
    exposure: Array | None = None

    def take(self, rows: Indices | Mask) -> "Arguments":
        return Arguments._make(None if own is None else own[rows] for own in self)


@dataclass(frozen=True)
class Training:
    """Features, targets and weights, with the ways in which rows may be held out."""

    X: Matrix
    targets: Array  # (rows, targets): a standardised number, or indicators of the classes
    weights: Array  # all positive
    #: What cannot be refitted for each row, such as an encoding, is learned once for each of these.
    parts: Sequence[Fold]
    folds: Sequence[Fold] | None  # None if rows are independent, so that any may be left out
    seed: int
    given: Arguments
    link: Link = field(default_factory=Link)
    loss: Loss = field(default_factory=Squared)  # that the named members descend
    observed: Array | None = None  # the targets that score the stack, if members fit logarithms
    keeps_rows: bool = False  # whether a member may keep rows as its centres
    copies: Indices | None = None  # a number that each row shares with its copies
    owners: Indices | None = None  # the groups, or the entities, whether or not they are held out
    unread: str | None = None  # the column of the entities that are held out, if it is only a label
    cycle: float = 0.0  # the longest that the features of the times follow

    @classmethod
    def of(
        cls, X: Matrix, data: Data, given: Arguments, cv: Any, seed: int, copies: Indices | None
    ) -> Self:
        """Take the rows that have any weight, which are those of X, and split them as `cv` says."""
        are_independent, rows = cv is None and data.groups is None, np.flatnonzero(data.weights)
        if copies is not None and data.groups is None:
            data = data.with_groups(rows, copies)
        folds = make_folds(data, cv, _PARTS if are_independent else _FOLDS, seed, Budget.of(None))
        folds = [fold.take(rows) for fold in folds]
        parts, own = (folds, None) if are_independent else (_merged(folds), folds)
        targets = np.maximum(data.targets, 0) if data.schema.classes else data.targets
        own_rows = X, targets.T[rows], data.weights[rows]
        given = given.take(rows)
        return cls(*own_rows, parts, own, seed, given, copies=copies, owners=given.groups)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def mean(self) -> Array:
        """The best constant prediction of the targets."""
        return np.asarray(np.average(self.targets, axis=0, weights=self.weights))

    @property
    def labels(self) -> Indices:
        """The position of each row's class."""
        is_binary = self.targets.shape[1] == 1
        return self.targets[:, 0].astype(np.intp) if is_binary else self.targets.argmax(axis=1)

    @property
    def copy_codes(self) -> Indices:
        """The `copies`, numbered from 0. If there are none, each row has a number of its own."""
        if self.copies is None:
            return np.arange(len(self))
        return np.unique(self.copies, return_inverse=True)[1]

    @property
    def folds_for_all(self) -> Sequence[Fold]:
        """The folds or the parts. In time, the first period is also split within itself."""
        if self.given.times is None or not self.folds:
            return self.folds or self.parts
        return [*self.shuffled_parts(self.folds[0].train), *self.folds]

    @property
    def usable_folds(self) -> list[Fold]:
        """The folds that have rows on both sides, under the present weights."""
        usable = (fold for fold in self.folds or () if fold.train.any() and fold.test.size)
        return [Fold.of(self.weights * fold.train, fold.is_test) for fold in usable]

    @cached_property
    def small_folds(self) -> list[Fold]:
        """Folds that each leave out few rows, so that their fits are much like the whole one."""
        folds = self.folds if self.folds and len(self.folds) <= _MOST_FOLDS else self.parts
        return _usable(self._dealt(_SMALL_FOLDS) if self._may_deal else folds)

    @property
    def lessons(self) -> Sequence[Fold]:
        """The parts for which a member learns its rates. Halves teach nearly as much as more do."""
        return (self._may_deal and _usable(self._dealt(2))) or self.parts

    @property
    def _may_deal(self) -> bool:
        return not self.folds and len(self) <= MANY_ROWS

    def _dealt(self, count: int) -> list[Fold]:
        """Deal the rows into folds, class by class, and each with its copies."""
        codes = self.copy_codes
        # The next seed is unrelated to the one that made the parts.
        order = np.random.default_rng(self.seed + 1).permutation(codes.max() + 1)
        if self.loss._gives_probabilities:
            order = order[np.argsort(self.labels[firsts_of(codes)][order], kind="stable")]
        tests = np.argsort(order)[codes] % count == np.arange(count)[:, None]
        return [Fold.of(self.weights * ~is_test, is_test) for is_test in tests]

    def folds_within(self, part: Fold) -> dict[int, Fold]:
        """Return the `small_folds` that score rows of a part, and none that taught it."""
        each = enumerate(self.small_folds)
        return {number: fold for number, fold in each if part.is_test[fold.test].all()}

    def thinned(self, count: int) -> tuple[Self, Indices]:
        """Return a sample that is held out as all the rows are, and which rows it has."""
        if len(rows := self.random_rows(count)) == len(self):
            return self, rows
        return replace(self, parts=self.lessons, folds=self.small_folds).take(rows), rows

    def take(self, rows: Indices) -> Self:
        return replace(
            self,
            X=self.X[rows],
            targets=self.targets[rows],
            weights=self.weights[rows],
            parts=[part.take(rows) for part in self.parts],
            folds=self.folds and [fold.take(rows) for fold in self.folds],
            given=self.given.take(rows),
            observed=None if self.observed is None else self.observed[rows],
            copies=None if self.copies is None else self.copies[rows],
            owners=self.owners_of(rows),
        )

    def distinct(self) -> tuple[Self, Indices | slice]:
        """Return one row for each set of copies, and the one that stands for each present row.

        It has their summed weight and their mean target, which changes no least-squares fit.
        Leaving it out then leaves them all out.
        """
        if self.copies is None:
            return self, slice(None)
        weights = sums_by(codes := self.copy_codes, self.weights)
        targets = sums_by(codes, self.weights[:, None] * self.targets) / weights[:, None]
        own = self.take(firsts_of(codes))
        return replace(own, targets=targets, weights=weights, observed=None, copies=None), codes

    def unordered(self) -> Self:
        """Return rows in time as independent ones, which the members then learn all they can from.

        Forward folds would stop them early, as the first ones cannot show a long cycle. The stack
        weighs the members by their forecasts instead.
        """
        if self.given.times is None:
            return self
        return replace(self, parts=self.shuffled_parts(), folds=None)

    def shuffled_parts(self, among: Mask | bool = True) -> list[Fold]:
        """Split some rows at random, whatever their groups or times, but each with its copies."""
        codes = self.copy_codes
        turns = self.generator().permutation(codes.max() + 1)[codes] % _PARTS
        tests = (among & (turns == part) for part in range(_PARTS))
        return [Fold.of(self.weights * (among & ~is_test), is_test) for is_test in tests]

    def as_observed(self) -> Self:
        """Return the rows with the targets that score the stack."""
        return (
            self if self.observed is None else replace(self, targets=self.observed, observed=None)
        )

    def losses(self, outputs: Array) -> Array:
        """Return each row's `loss`, for a member's outputs."""
        y = 2 * self.targets - 1 if self.loss._gives_probabilities else self.targets
        return np.asarray(self.loss._score(y.T, outputs.T).sum(axis=0))

    def owners_of(self, rows: Indices) -> Indices | None:
        return None if self.owners is None else self.owners[rows]

    def generator(self) -> np.random.Generator:
        """Return a new generator, which always gives the same numbers."""
        return np.random.default_rng(self.seed)

    def sample(self, count: int, among: Mask | None = None) -> Self:
        return self.take(self.random_rows(count, among))

    def random_rows(self, count: int, among: Mask | None = None) -> Indices:
        """Return at most `count` rows, in their order."""
        rows = np.arange(len(self)) if among is None else np.flatnonzero(among)
        if len(rows) > count:
            rows = np.sort(self.generator().choice(rows, count, replace=False))
        return rows

    def with_features(self, X: Matrix) -> Self:
        return replace(self, X=X)

    def with_targets(self, targets: Array) -> Self:
        """Return the rows with other targets, which are to be fitted by least squares."""
        return replace(self, targets=targets, loss=Squared())

    def solve(self, features: FeatureMap, **options: Any) -> tuple[Model, Array]:
        """Fit the targets with one stop, under these `Settings`. Also return held-out predictions.

        Those are (rows, targets), with NaN for a row that was not held out.
        """
        if self.copies is not None:
            own, places = self.distinct()
            model, outputs = own.solve(features, **options)
            return model, outputs[places]
        data, settings = check_data(self.X, self.targets, self.weights), Settings(**options)
        settings = replace(settings, per_target=False, random_state=self.seed)
        folds = self.usable_folds
        if len(self) < 2:
            settings = replace(settings, stop=0, feature_rates=None)
        elif folds:
            data, settings = replace(data, folds=folds), replace(settings, cv=folds)
        solution = solve_with_rates(data, features, settings)
        held_out = solution.curve.held_out_predictions
        # Without a usable fold, single rows chose the stop, and their predictions may flatter it.
        if held_out is None or (self.folds and not folds):
            held_out = np.full(self.targets.T.shape, np.nan)
        return solution.fit.model.plain(), held_out.T


def _usable(folds: Sequence[Fold]) -> list[Fold]:
    return [fold for fold in folds if fold.train.any() and fold.test.size]


def _merged(folds: Sequence[Fold]) -> list[Fold]:
    """Merge neighbouring folds into fewer, and put those with the most training rows first."""
    parts = [folds[0]]
    for fold in folds[1:]:
        weights = parts[-1].weights * fold.train
        if np.count_nonzero(weights) >= _SHARE_LEFT * fold.train.sum():
            parts[-1] = Fold.of(weights, parts[-1].is_test | fold.is_test)
        else:
            parts.append(fold)
    return sorted(parts, key=lambda part: -part.train.sum())


def pooled(predictions: Sequence[Array], parts: Sequence[Fold]) -> Array:
    """Return each row's mean prediction over the parts that hold it out, or NaN if none does."""
    total, count = np.zeros_like(predictions[0]), np.zeros((len(predictions[0]), 1))
    for values, part in zip(predictions, parts, strict=True):
        total[part.test] += values[part.test]
        count[part.test] += 1
    return np.asarray(total / np.where(count > 0, count, np.nan))
