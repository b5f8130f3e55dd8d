"""What each column adds to a prediction, or to a class's log odds.

Some members are sums over the columns, so their terms are read off. The rest is
split by Shapley values, sampled along orders of the columns (Štrumbelj and Kononenko, 2014).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import exprel

from stopwise._caching import cached_property
from stopwise._memory import blocks, pieces
from stopwise._operators.arrays import as_dense
from stopwise._operators.numba_loops import MANY_ROWS
from stopwise._table.features import mixed
from stopwise._table.members.sums import Sum
from stopwise._table.reference import MOST_PLAYERS, Reference
from stopwise._table.stack import Stack
from stopwise._threads import thread_map
from stopwise._types import Array, Indices, Matrix

_BLOCK = 3 * MANY_ROWS  # predictions


@dataclass(frozen=True)
class Explainer:
    """Explains one output of a stack."""

    stack: Stack
    columns: Indices  # of each feature
    reference: Reference
    reference_outputs: Array  # the stack's, which the explainers of all classes share
    label: int  # the position of the class; 0 for a regressor
    #: How much each column matters. It is called only if there are over MOST_PLAYERS.
    sensitivities: Callable[[], Array]

    @cached_property
    def baseline(self) -> float:
        """The output for an average training row."""
        total = float(self._mean_terms.sum() + self._mean_rest)
        return math.exp(total) if self.stack.combiner.explains_logarithm else total

    def contributions(self, X: Matrix) -> Array:
        """Return (rows, columns) values. Each row's add up to its output, less the baseline."""
        values = self._terms(X) - self._mean_terms
        if not self.stack.is_additive:
            values += self._shapley(X) - self._mean_shapley
        return self._unlogged(values, values.sum(axis=1, keepdims=True))

    def effects(self, columns: Sequence[int], X: Array) -> Array:
        """Return the mean change in the output, if some columns are as in each row of X."""
        values = (self._terms(X) - self._mean_terms)[:, columns].sum(axis=1)
        rows, is_changed = self.reference.rows, np.isin(self.columns, columns)
        others = sparse.csr_array(X) if sparse.issparse(rows) else X

        def add_rest(block: slice) -> None:
            sources, own = np.indices((block.stop - block.start, rows.shape[0])).reshape(2, -1)
            rest = self._rest(mixed(rows[own], others[block][sources], is_changed))
            values[block] += rest.reshape(-1, rows.shape[0]).mean(axis=1) - self._mean_rest

        if not self.stack.is_additive:  # Larger blocks would wait for Numba to load.
            thread_map(add_rest, blocks(len(X), rows.shape[0], MANY_ROWS // 2), self._work)
        return self._unlogged(values, values)

    @property
    def _work(self) -> float:
        """The work that `thread_map` is told of. Estimators share theirs among threads anyway."""
        return 0 if any(member.is_given for member in self.stack.members.values()) else math.inf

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
            name: Sum(own.ramps, slopes[name] * own.coef @ mix[:, None], np.zeros(1))
            for name, own in self.stack.sums.items()
        }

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
        terms = (own(X)[:, 0] for own in self._additive.values())
        return np.asarray(outputs[:, self.label] - sum(terms))

    @cached_property
    def _players(self) -> tuple[Indices, Array]:
        """Each column's player in the Shapley value, and its share of what that player gets."""
        if (n_columns := self.columns.max() + 1) <= MOST_PLAYERS:
            return np.arange(n_columns), np.ones(n_columns)
        sizes = self.sensitivities() + 1e-12
        players = np.minimum(np.argsort(-sizes, kind="stable").argsort(), MOST_PLAYERS - 1)
        return players, sizes / np.bincount(players, sizes)[players]

    def _shapley(self, X: Matrix) -> Array:
        """Change each of the reference's starts into each row of X, one player at a time."""
        (players, shares), n_pairs = self._players, self.reference.starts.shape[0]
        n_players, starts = players.max() + 1, np.tile(as_dense(self.reference.starts), (2, 1))
        # Each order is followed forwards and backwards, which is exact for pairs of columns.
        ranks = np.random.default_rng(0).random((n_pairs, n_players)).argsort(axis=1)
        ranks = np.vstack([ranks, n_players - 1 - ranks])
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

        row_blocks = pieces(slice(0, X.shape[0]), _BLOCK // (2 * n_pairs * n_players))
        thread_map(fill, row_blocks, self._work)
        return np.asarray(values[:, players] * shares)

    @cached_property
    def _mean_shapley(self) -> Array:
        """Subtracting this compares a row with all the reference, and not just its starts."""
        return np.asarray(self._shapley(self.reference.rows).mean(axis=0))
