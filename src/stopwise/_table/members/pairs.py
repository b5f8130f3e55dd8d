"""The member for categories of many levels: a value for each level, and each pair of levels."""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy import sparse

from stopwise._caching import cached_property
from stopwise._columns.column import FEWEST_SHARING
from stopwise._graph import positions_in, take
from stopwise._progress import Progress
from stopwise._records import record
from stopwise._table.features import MOST_LEVELS, Features
from stopwise._table.members.base import Fitted, Member
from stopwise._table.members.descent import descend, stopped
from stopwise._table.members.likelihood import Likelihood, single
from stopwise._table.training import Training
from stopwise._types import Array, Indices, Mask

_MOST_COLUMNS = 12  # those with the most levels are read
_MOST_ENTRIES = 10_000_000
_STEPS = 40
_PRIOR_ROWS = 100.0  # a term that has more rows than this learns no faster for them
_RADIX = 2**20  # which exceeds the levels of any category


@record
@dataclass(frozen=True, repr=False)
class Pairs(Member):
    """A linear function of indicators. A pair has one only if three rows or more share it."""

    cost: ClassVar[float] = 5
    pairs: Indices  # (pairs, 2) features. A feature paired with itself gives its own levels.
    keys: Indices  # ascending
    coef: Array  # (keys, targets)
    intercept: Array

    @classmethod
    def suits(cls, features: Features) -> bool:
        """Ask for a category of many levels, which the other members read only in part."""
        return len(features.codes) > 1 and features.n_levels.max() > MOST_LEVELS

    @classmethod
    def fit(cls, training: Training, features: Features, progress: Progress) -> Fitted:
        read = features.codes[np.argsort(-features.n_levels, kind="stable")[:_MOST_COLUMNS]]
        pairs = np.array([*itertools.combinations_with_replacement(read, 2)], dtype=np.intp)
        pairs = pairs.reshape(-1, 2)
        sample, rows = training.thinned(_MOST_ENTRIES // (1 + len(pairs)))
        keys, counts = np.unique(_keys(sample.distinct()[0].X, pairs), return_counts=True)
        keys = keys[(counts >= FEWEST_SHARING) & (keys >= 0)]
        progress.check()
        indicators = _indicators(sample.X, pairs, keys)
        likelihood = Likelihood.of(sample, sample.small_folds)
        curvatures = (
            likelihood.weights[-1] @ indicators + _PRIOR_ROWS
        ) * likelihood.first_curvature
        scales = single((curvatures * len(pairs) / 4) ** -0.5)
        path = descend(sparse.csc_array((indicators * scales).T), likelihood, _STEPS)
        weights, outputs = stopped(sample, [likelihood], path.held_out)
        coefs = single(likelihood.averaged(path.coefs, weights) * scales[:, None])
        *of_folds, member = map(partial(cls, pairs, keys), coefs, likelihood.constants)
        progress.advance()
        return Fitted(member, outputs, of_folds=of_folds).extended(training, rows)

    def __call__(self, X: Array) -> Array:
        places = positions_in(self.keys, _keys(X, self.pairs))
        outputs: Array = take(self._padded, places).sum(axis=1) + self.intercept
        return outputs

    @cached_property
    def _padded(self) -> Array:
        """The coefficients, and lastly zeros for a pair that has none."""
        return np.vstack([self.coef, np.zeros(len(self.intercept))])

    def refit(self, training: Training, features: Features, part: int) -> Member:
        return self.fit(training, features, Progress()).member

    def reads(self, features: Mask) -> bool:
        return bool(features[self.pairs].any())


def _keys(X: Array, pairs: Indices) -> Indices:
    """Return a (rows, pairs) number for each pair of levels, or -1 if either is unknown."""
    first, second = (np.rint(X[:, own]).astype(np.int64) for own in pairs.T)
    keys = (np.arange(len(pairs)) * _RADIX + first) * _RADIX + second
    return np.where((first > 0) & (second > 0), keys, -1)


def _indicators(X: Array, pairs: Indices, keys: Indices) -> sparse.csr_array:
    is_known = (places := positions_in(keys, _keys(X, pairs))) >= 0
    starts = np.append(0, np.cumsum(is_known.sum(axis=1)))
    entries = np.ones(starts[-1], np.float32), places[is_known], starts
    return sparse.csr_array(entries, (len(X), len(keys)))
