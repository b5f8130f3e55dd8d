"""What each column adds to a prediction, or to a class's log odds.

Some members are sums over the columns, so their terms are read off. The rest is
split by Shapley values, sampled along orders of the columns (Štrumbelj and Kononenko, 2014).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import exprel

from stopwise._caching import cached_property
from stopwise._features.means import ROWS_PER_MEAN, Neighbourhoods
from stopwise._memory import blocks
from stopwise._operators.arrays import as_dense
from stopwise._records import record
from stopwise._table.features import Features, mixed
from stopwise._table.members.sums import Sum
from stopwise._table.stack import Stack
from stopwise._table.training import Training
from stopwise._threads import thread_map
from stopwise._types import Array, Indices, Matrix

_REFERENCE_ROWS, _ROWS_SEARCHED = 128, 20_000
# A row is explained by at most _MOST_ORDERS orders, and by fewer if they would take over
# _PREDICTIONS predictions.
_MOST_ORDERS, _PREDICTIONS = 64, 256
#: Past this many columns, those that matter least are changed together, and share their value.
_MOST_PLAYERS = 48
_BLOCK = 2**14  # predictions


@record
@dataclass(frozen=True)
class Reference:
    """What stands for the training rows, which a prediction is compared with."""

    rows: Matrix  # means of neighbouring rows, in order of their predictions
    term_means: dict[str, Array]  # the weighted mean of each ramp of each member that is a sum
    most_orders: int = 16  # It is saved, so that a model always explains a row in the same way.

    @classmethod
    def of(
        cls, stack: Stack, features: Features, training: Training, held_out: Array
    ) -> "Reference":
        """Sample at even steps of the predictions, so that the sample has their distribution."""
        shares, sums = training.weights / training.weights.sum(), _sums(stack)
        means = {name: own.ramps.means(training.X, shares) for name, own in sums.items()}
        if _is_additive(stack):  # any row then gives the constant
            return cls(np.zeros((1, training.X.shape[1])), means)
        rows = training.random_rows(_ROWS_SEARCHED)
        order = np.argsort(held_out[rows] @ np.arange(1, held_out.shape[1] + 1), kind="stable")
        # More means than this would overlap so much that the rows could be solved for.
        count = int(np.clip(len(rows) // ROWS_PER_MEAN, 1, _REFERENCE_ROWS))
        levels, X = (np.arange(count) + 0.5) / count * shares[rows].sum(), training.X[rows]
        seeds = order[np.cumsum(shares[rows][order]).searchsorted(levels)]
        near = Neighbourhoods(
            X if features.are_unchanged else X[:, features.warped], training.owners_of(rows)
        )
        return cls(features.means(near.shares(seeds), X), means, _MOST_ORDERS)


@dataclass(frozen=True)
class Explainer:
    """Explains one output of a stack."""

    stack: Stack
    columns: Indices  # of each feature
    reference: Reference
    reference_outputs: Array  # the stack's, which the explainers of all classes share
    label: int  # the position of the class; 0 for a regressor
    #: How much each column matters. It is called only if there are over _MOST_PLAYERS.
    sensitivities: Callable[[], Array]

    @cached_property
    def baseline(self) -> float:
        """The output for an average training row."""
        total = float(self._mean_terms.sum() + self._mean_rest)
        return math.exp(total) if self.stack.combiner.explains_logarithm else total

    def contributions(self, X: Matrix) -> Array:
        """Return (rows, columns) values. Each row's add up to its output, less the baseline."""
        values = self._terms(X) - self._mean_terms
        if not self._is_additive:
            values += self._shapley(X) - self._mean_shapley
        return self._unlogged(values, values.sum(axis=1, keepdims=True))

    def effects(self, column: int, X: Array) -> Array:
        """Return the mean change in the output, if a column is set as it is in each row of X."""
        values, rows = self._terms(X)[:, column] - self._mean_terms[column], self.reference.rows
        if not self._is_additive:
            sources, own = np.indices((len(X), rows.shape[0])).reshape(2, -1)
            others = sparse.csr_array(X) if sparse.issparse(rows) else X
            changed = mixed(rows[own], others[sources], self.columns == column)
            values += self._rest(changed).reshape(len(X), -1).mean(axis=1) - self._mean_rest
        return self._unlogged(values, values)

    def _unlogged(self, parts: Array, totals: Array) -> Array:
        """Share a change in a prediction as the change in its logarithm is shared."""
        is_logged = self.stack.combiner.explains_logarithm
        return parts * self.baseline * exprel(totals) if is_logged else parts

    @cached_property
    def _additive(self) -> dict[str, Sum]:
        """The members that are sums over the columns, each with one output: its part of ours."""
        if (mix := self.stack.combiner.mix(self.label, self.stack.n_targets)) is None:
            return {}
        slopes = dict(zip(self.stack.members, self.stack.combiner.slopes, strict=True))
        return {
            name: replace(own, coef=slopes[name] * own.coef @ mix[:, None])
            for name, own in _sums(self.stack).items()
        }

    @cached_property
    def _is_additive(self) -> bool:
        return _is_additive(self.stack)

    def _terms(self, X: Matrix) -> Array:
        terms = np.zeros((X.shape[0], self.columns.max() + 1))
        for member in self._additive.values():
            for rows in member.ramps.blocks(X):
                terms[rows] += member.terms(member.ramps(X[rows]), self.columns)[:, :, 0]
        return terms

    @cached_property
    def _mean_terms(self) -> Array:
        terms = np.zeros(self.columns.max() + 1)
        for name, member in self._additive.items():
            terms += member.terms(self.reference.term_means[name][None], self.columns)[0, :, 0]
        return terms

    @cached_property
    def _mean_rest(self) -> float:
        return float(self._rest(self.reference.rows, self.reference_outputs).mean())

    def _rest(self, X: Matrix, outputs: Array | None = None) -> Array:
        outputs = self.stack.combiner.explained(self.stack(X) if outputs is None else outputs)
        return np.asarray(outputs[:, self.label] - self._terms(X).sum(axis=1))

    @cached_property
    def _players(self) -> tuple[Indices, Array]:
        """Each column's player in the Shapley value, and its share of what that player gets."""
        if (n_columns := self.columns.max() + 1) <= _MOST_PLAYERS:
            return np.arange(n_columns), np.ones(n_columns)
        sizes = self.sensitivities() + 1e-12
        players = np.minimum(np.argsort(-sizes, kind="stable").argsort(), _MOST_PLAYERS - 1)
        return players, sizes / np.bincount(players, sizes)[players]

    def _shapley(self, X: Matrix) -> Array:
        """Change a few reference rows into each row of X, one player at a time."""
        (players, shares), rows = self._players, as_dense(self.reference.rows)
        n_players = players.max() + 1
        n_pairs = min(_PREDICTIONS // n_players, self.reference.most_orders) // 2
        # Each order is followed forwards and backwards, which is exact for pairs of columns.
        ranks = np.random.default_rng(0).random((n_pairs, n_players)).argsort(axis=1)
        ranks = np.vstack([ranks, n_players - 1 - ranks])
        starts = np.tile(rows[(2 * np.arange(n_pairs) + 1) * len(rows) // (2 * n_pairs)], (2, 1))
        is_changed = ranks[:, None, players[self.columns]] < np.arange(1, n_players)[:, None]
        first, values = self._rest(starts), np.empty((X.shape[0], n_players))
        last = self._rest(X)

        def fill(block: slice) -> None:
            steps = np.where(is_changed, as_dense(X[block])[:, None, None], starts[:, None])
            path = np.empty((*steps.shape[:2], n_players + 1))
            path[..., 0], path[..., -1] = first, last[block, None]
            if n_players > 1:
                path[..., 1:-1] = self._rest(steps.reshape(-1, X.shape[1])).reshape(steps.shape[:3])
            values[block] = np.take_along_axis(np.diff(path), ranks[None], axis=2).mean(axis=1)

        is_named = not any(member.is_given for member in self.stack.members.values())
        row_blocks = blocks(X.shape[0], 2 * n_pairs * n_players, _BLOCK)
        thread_map(fill, row_blocks, math.inf if is_named else 0)
        return np.asarray(values[:, players] * shares)

    @cached_property
    def _mean_shapley(self) -> Array:
        """Subtracting this compares a row with the whole sample, and not with a few of its rows."""
        return np.asarray(self._shapley(self.reference.rows).mean(axis=0))


def _sums(stack: Stack) -> dict[str, Sum]:
    return {name: own for name, member in stack.members.items() if (own := member.as_sum)}


def _is_additive(stack: Stack) -> bool:
    """Say whether all that is explained is a sum over the columns."""
    is_linear = stack.combiner.is_linear(stack.n_targets)
    return is_linear and all(member.as_sum for _, member in stack.used)
