"""How far to trust what an entity's own rows say of it."""

from typing import NamedTuple, Self

import numpy as np

from stopwise._data.groups import sums_by
from stopwise._table.cases.base import Scale
from stopwise._table.judge import Judge
from stopwise._types import Array, Indices, Mask

_PRIORS = np.geomspace(0.003, 1_000, 23)
_NO_ROWS = 1e-9  # what rounding may leave of a total, when all its rows are taken away


class Credibility(NamedTuple):
    """Each entity's offset, shrunk as if it also had `prior` rows that were predicted exactly.

    This is the credibility formula of Bühlmann (1967). On a log scale, and for each class, the
    offset is the logarithm of the actual total over the expected one.
    """

    terms: Array  # (rows, 2 * outputs): what each row adds to a numerator and a denominator
    codes: Indices  # of each row's entity
    scale: Scale
    prior: float = 1.0

    @classmethod
    def of(cls, judge: Judge, codes: Indices) -> Self:
        """Take a stack's held-out errors, and choose the prior by leaving out one row at a time."""
        weights, means = judge.weights[:, None], judge.scale.means(judge.held_out)
        if judge.scale.kind == "log":  # as in the deviance's estimating equation
            weights = weights * means ** (1 - (judge.power or 2))
        actual, expected = weights * judge.targets, weights * means
        if judge.scale.kind == "identity":
            actual, expected = actual - expected, weights
        terms = np.where(np.isnan(means[:, :1]), 0, np.hstack([actual, expected]))
        own, rows = cls(terms / np.nanmean(expected), codes, judge.scale), judge.scored
        others = own.without(judge.training.copy_codes)[rows]
        choices = (own._replace(prior=prior) for prior in _PRIORS)
        return min(choices, key=lambda own: judge.loss(rows, own(judge.held_out[rows], others)))

    def __call__(self, outputs: Array, totals: Array) -> Array:
        """Move outputs by the offsets that these totals give."""
        return self.scale.moved(outputs, self.offsets(totals))

    def totals(self, among: Mask | None = None) -> Array:
        """Add up the terms of each entity, among some rows."""
        return sums_by(self.codes, self.terms if among is None else self.terms * among[:, None])

    def without(self, copies: Indices) -> Array:
        """Return the totals of each row's entity, without that row and its copies."""
        together = np.unique(copies * (self.codes.max() + 1) + self.codes, return_inverse=True)[1]
        return np.asarray(self.totals()[self.codes] - sums_by(together, self.terms)[together])

    def held_out(self, judge: Judge) -> Array:
        """Return each row's outputs, moved by its entity's other rows, or NaN if it has none."""
        others = self.without(judge.training.copy_codes)
        return np.where(others[:, -1:] > _NO_ROWS, self(judge.held_out, others), np.nan)

    def offsets(self, totals: Array) -> Array:
        above, below = np.split(totals, 2, axis=1)
        if self.scale.kind == "identity":
            return np.asarray(above / (self.prior + below))
        return np.asarray(np.log((self.prior + above) / (self.prior + below)))

    def doubts(self, totals: Array) -> Array:
        """Return how an offset's own error widens an interval, as a correction of its spread."""
        return np.asarray((1 + 1 / (self.prior + totals[:, -1])) ** 0.25 - 1)
