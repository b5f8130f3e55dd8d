"""Hiding each column in held-out rows, to see what a stack then misses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stopwise._columns.encoders.base import Encoder
from stopwise._features.base import Columns
from stopwise._records import record
from stopwise._table.cases.base import Scale
from stopwise._table.features import Features
from stopwise._table.training import Training
from stopwise._table.trials import Trial, Trials
from stopwise._types import Array, Indices
from stopwise.losses import Loss, Quantile

#: The levels of the quantiles of errors. They are closer together in the tails.
LEVELS = np.sin(np.linspace(0, np.pi / 2, 41)) ** 2
# Each column is hidden in about this many rows, or in fewer if all would need over _MOST_IN_ALL.
_ROWS, _FEWEST_ROWS, _MOST_IN_ALL = 1_200, 300, 20_000
_ROWS_COMPARED, _FEWEST_OF_CLASS = 200, 30
_USEFUL = 0.9  # the share of what is missed that the other columns may leave unexplained


@record
@dataclass(frozen=True)
class Repair:
    """What to add to the outputs of a row that lacks a column, and the error that remains."""

    intercept: Array  # (outputs,)
    coef: Array | None  # (features, outputs), if the other columns stand in for it
    variance: float  # of what is still missed of each output
    #: Quantiles at the LEVELS. A regressor has one row, which on a log scale is of shares of the
    #: prediction. A classifier has a row for each pool of classes, of minus their log probability.
    errors: Array


class Hidden(NamedTuple):
    """Held-out rows, and what a stack says of them with and without each column."""

    rows: Training
    features: Features
    scale: Scale
    loss: Loss
    whole: Array  # (rows, outputs)
    #: (columns + 1, rows, outputs): the steps to those, from the outputs without a column, or all.
    missed: Array
    is_corrected: bool  # false for an estimator or a rating table, whose predictions are its own

    @classmethod
    def of(
        cls, encoders: Sequence[Encoder], trials: Trials, scale: Scale, loss: Loss
    ) -> "Hidden | None":
        """Return None if no row can be held out."""
        count = max(min(_ROWS, _MOST_IN_ALL // len(encoders)), _FEWEST_ROWS)
        if not (samples := trials.samples(count)):
            return None
        # Every encoder writes zeros for a cell that it does not know.
        zeros = sparse.csr_array if sparse.issparse(trials.training.X) else np.zeros
        blank = trials.features(zeros((1, sum(own.width for own in encoders))))
        link, final = trials.training.link, Trial(trials.stack, None, trials.features.columns)

        def hide(trial: Trial, rows: Indices) -> tuple[Array, Array]:
            X, blanks = trials.training.X[rows], blank[np.zeros(len(rows), dtype=np.intp)]
            # A row of only blanks has nothing that the final stack could have seen.
            each = np.concatenate([*trial.changed(X, blanks), final.stack(blanks)[None]])
            whole = link.centre + link.unit * trial.stack(X)
            return whole, scale.steps(link.centre + link.unit * each, whole)

        def hide_from_final(sample: tuple[Trial, Indices]) -> tuple[Array, Array]:
            # It is the final stack that is repaired. Few rows are near a blank, so it may differ.
            (whole, steps), compared = hide(*sample), 1 + _ROWS_COMPARED // len(samples)
            apart = hide(final, sample[1][:compared])[1] - steps[:, :compared]
            steps[:-1] += apart[:-1].mean(axis=1, keepdims=True)
            return whole, steps

        whole, missed = zip(*trials.map(hide_from_final, samples), strict=True)
        own = trials.training.as_observed().take(np.concatenate([rows for _, rows in samples]))
        is_own = trials.features.are_unchanged or trials.stack.is_rating_table
        outputs = np.vstack(whole), np.concatenate(missed, axis=1)
        return cls(own, trials.features, scale, loss, *outputs, is_corrected=not is_own)

    def repair(self, column: int, steps: Array | float = 0.0) -> Repair:
        """Complete some steps by the constant that gives the predictions their right mean."""
        left, shares = self.missed[column] - steps, self.rows.weights / self.rows.weights.sum()
        if isinstance(self.loss, Quantile):  # which rises with the spread
            errors = self.rows.given.y[:, None] - self.whole
            without, whole = (
                self.loss._best_constant(own.T, shares, None) for own in (errors + left, errors)
            )
            constant = without - whole
        elif not self.is_corrected:
            constant = np.zeros(left.shape[1])
        elif self.scale.kind == "log":
            constant = np.log(shares @ self.whole / (shares @ self.scale.moved(self.whole, -left)))
        else:
            constant = shares @ left
        variance = float(np.mean(shares @ (left - shares @ left) ** 2))
        return Repair(constant, None, variance, self.errors(constant - left, variance))

    def stand_in(self, column: int) -> Repair | None:
        """Regress what is missed of a column on the other columns' features, if that helps."""
        missed, owners = self.missed[column], self.features.columns
        warped = self.features.free(self.features.warped)
        if not self.is_corrected or not (others := warped[owners[warped] != column]).size:
            return None
        rows = self.rows.with_features(self.rows.X[:, others]).with_targets(missed)
        model, steps = rows.solve(Columns())
        if not np.mean((missed - steps) ** 2) < _USEFUL * missed.var(axis=0).mean():
            return None
        own, coef = self.repair(column, steps), np.zeros((len(owners), missed.shape[1]))
        coef[others] = model.coef.T
        return Repair(own.intercept + model.intercept, coef, own.variance, own.errors)

    @property
    def pools(self) -> Indices:
        """A number for each class that has rows enough to be covered alone, and 0 for the rest."""
        if self.scale.kind != "classes":
            return np.zeros(1, dtype=np.intp)
        is_common = np.bincount(self.rows.labels, minlength=self.whole.shape[1]) >= _FEWEST_OF_CLASS
        return np.where(is_common, np.cumsum(is_common), 0)

    def errors(self, steps: Array, variance: float) -> Array:
        """Return quantiles of the errors, if the outputs were moved by steps of this noise."""
        outputs, weights = self.scale.moved(self.whole, steps), self.rows.weights
        if self.scale.kind != "classes":
            errors = (self.rows.given.y - outputs[:, 0]) / self.scale.units(outputs[:, 0])
            return _quantiles(errors, weights)[None]
        outputs = self.scale.flattened(outputs, 0.0 if self.features.are_unchanged else variance)
        errors, pools = -outputs[np.arange(len(outputs)), self.rows.labels], self.pools
        members = (pools[self.rows.labels] == pool for pool in range(pools.max() + 1))
        each = (own | (own.sum() < _FEWEST_OF_CLASS) for own in members)
        return np.array([_quantiles(errors[own], weights[own]) for own in each])


def _quantiles(errors: Array, weights: Array) -> Array:
    return np.asarray(np.quantile(errors, LEVELS, weights=weights, method="inverted_cdf"))
