"""Fitting a stack's weights to its members' held-out outputs, and scoring those weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stopwise._table.combiners import Combiner, CombinerFit
from stopwise._table.training import Training
from stopwise._types import Array, Indices, Mask

_FOLDS = 5
_MOST_VALUES = 100_000  # the weights are fitted to about this many predictions of each member


@dataclass(frozen=True)
class Weighing:
    """The members' outputs for the rows that all of them held out."""

    fit: CombinerFit
    outputs: Array  # (members, rows, targets)
    targets: Array
    weights: Array
    turns: Indices  # a random order, which spreads each class, group and time over the folds
    periods: Indices | None = None  # of forecasts, numbered in time

    @classmethod
    def of(
        cls,
        fit: CombinerFit,
        outputs: Array,
        training: Training,
        rows: Indices,
        periods: Indices | None = None,
    ) -> Self:
        observed, turns = training.as_observed(), np.random.default_rng(training.seed).permutation
        own = np.nan_to_num(outputs[:, rows]), observed.targets[rows], observed.weights[rows]
        return cls(fit, *own, turns(len(rows)), None if periods is None else periods[rows])

    @property
    def credence(self) -> Array:
        """The weights, by which choices are made. Forecasts from more rows count for more."""
        return self.weights if self.periods is None else self.weights * (1 + self.periods) ** 2

    def combiner(self, members: slice = slice(None), among: Mask | bool = True) -> Combiner:
        """Fit the weights of some members, on some rows."""
        rows = among & (self.turns < _MOST_VALUES // self.outputs.shape[2])
        own = self.outputs[members][:, rows], self.targets[rows], self.credence[rows]
        return self.fit(*own)

    def cross_fitted(self) -> Array:
        """Return each row's prediction, by weights that were fitted without it."""
        if len(self.turns) <= _FOLDS:
            return self.combiner()(self.outputs)
        has_periods = self.periods is not None and self.periods.min() < self.periods.max()
        labels = np.asarray(self.periods if has_periods else self.turns % _FOLDS)
        folds = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        parts = [
            self.combiner(among=labels != labels[rows[0]])(self.outputs[:, rows]) for rows in folds
        ]
        return np.vstack(parts)[np.argsort(np.concatenate(folds))]

    def alone(self, member: int) -> Array:
        """Return the predictions of a stack of only this member."""
        one = slice(member, member + 1)
        return self.combiner(one)(self.outputs[one])

    def constant(self, output: Array) -> Array:
        """Return the predictions of a stack whose only member always gives this output."""
        outputs = np.broadcast_to(output, self.outputs[:1].shape)
        return self.fit(outputs, self.targets, self.weights)(outputs)

    def loss(self, combiner: Combiner, predictions: Array) -> float:
        return float(np.average(combiner.losses(predictions, self.targets), weights=self.weights))
