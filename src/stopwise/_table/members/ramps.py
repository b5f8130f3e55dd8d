"""A basis of piecewise linear functions of single features."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from stopwise._caching import cached_property
from stopwise._columns.column import FEWEST_SHARING
from stopwise._memory import blocks
from stopwise._records import record
from stopwise._types import Array, Indices, Matrix

_ROWS_RANKED = 20_000


@record
@dataclass(frozen=True)
class Ramps:
    """Functions that each rise with one feature from `low` to `high`, and are constant outside."""

    features: Indices  # in order
    low: Array
    high: Array

    @classmethod
    def unbounded(cls, n_features: int) -> "Ramps":
        """Return the features themselves. Only these ramps take sparse rows."""
        return cls(np.arange(n_features), *np.outer([-np.inf, np.inf], np.ones(n_features)))

    @classmethod
    def linear(cls, X: Array, features: Indices) -> "Ramps":
        """Return one ramp for each feature, over its range and as far again on either side."""
        low, high = X.min(axis=0)[features], X.max(axis=0)[features]
        return cls(features, 2 * low - high, 2 * high - low)

    @classmethod
    def in_bins(
        cls, X: Array, features: Indices, most_in_all: int = 600, most_bins: int = 12
    ) -> "Ramps":
        """Return ramps that add up to each feature, within its range.

        A number has up to `most_bins`, and fewer if all would then have over `most_in_all`.
        """
        X = X[:: 1 + len(X) // _ROWS_RANKED]
        distinct = [np.unique(X[:, feature]) for feature in features]
        n_numbers = sum(len(values) > 2 for values in distinct)
        n_bins = int(np.clip(most_in_all // max(n_numbers, 1), 1, most_bins))
        knots = [_knots(X[:, f], own, n_bins) for f, own in zip(features, distinct, strict=True)]
        low, high = np.concatenate([k[:-1] for k in knots]), np.concatenate([k[1:] for k in knots])
        return cls(np.repeat(features, [len(own) - 1 for own in knots]), low, high)

    @classmethod
    def joined(cls, parts: Iterable["Ramps"]) -> "Ramps":
        return cls(
            *map(
                np.concatenate,
                zip(*((own.features, own.low, own.high) for own in parts), strict=True),
            )
        )

    @property
    def wholes(self) -> "Ramps":
        """One ramp for each feature, which is the sum of its own."""
        last = np.append(self.starts[1:], len(self.features)) - 1
        return Ramps(self.features[self.starts], self.low[self.starts], self.high[last])

    def __call__(self, X: Matrix) -> Matrix:
        """Return each ramp's values. They are zero where the feature is."""
        if sparse.issparse(X):
            return X[:, self.features]
        values: Array = np.maximum(X[:, self.features], self.low)
        values = np.minimum(values, self.high, out=values)
        values -= self.at_zero
        return values

    @cached_property
    def at_zero(self) -> Array:
        """What is subtracted from each clipped feature."""
        return np.asarray(np.clip(0.0, self.low, self.high))

    def blocks(self, X: Matrix) -> Iterable[slice]:
        """Cut the rows into blocks whose values fit in the cache."""
        return blocks(X.shape[0], 1 if sparse.issparse(X) else len(self.low))

    def means(self, X: Matrix, shares: Array) -> Array:
        """Return each ramp's weighted mean."""
        return np.asarray(sum(shares[rows] @ self(X[rows]) for rows in self.blocks(X)))

    @property
    def starts(self) -> Indices:
        """The position of each feature's first ramp."""
        return np.flatnonzero(np.diff(self.features, prepend=-1))

    def knots(self, feature: int) -> Array:
        """Return the values of a feature at which any ramp starts or ends."""
        return np.union1d(self.low[own := self.features == feature], self.high[own])

    def sums(self, values: Array) -> Array:
        """Add up the (rows, ramps) values of each feature."""
        return np.asarray(np.add.reduceat(values, self.starts, axis=1))


def _knots(values: Array, distinct: Array, n_bins: int) -> Array:
    """Space the knots by rows and by distinct values alike, so that a common value takes few."""
    by_rows = np.sort(values).searchsorted(distinct)
    if len(distinct) <= n_bins + 1:  # A stray value between two others gets no knot.
        is_shared = np.diff(by_rows[1:]) >= FEWEST_SHARING
        return np.concatenate([distinct[:1], distinct[1:-1][is_shared], distinct[-1:]])
    levels = by_rows / by_rows[-1] + np.linspace(0, 1, len(distinct))
    return np.unique(distinct[levels.searchsorted(np.linspace(0, levels[-1], n_bins + 1))])
