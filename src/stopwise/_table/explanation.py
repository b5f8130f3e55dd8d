"""What each column adds to a prediction, or to a class's log odds.

The linear and additive members are sums over the columns, so their terms are read off. The rest is
split by Shapley values, sampled along orders of the columns (Štrumbelj and Kononenko, 2014).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from stopwise._memory import blocks
from stopwise._table.combiners import LogLinear, Softmax
from stopwise._table.members.additive import Additive
from stopwise._table.stack import Stack
from stopwise._table.training import Training
from stopwise._types import Array, Indices

_REFERENCE_ROWS = 128
# A row is explained by at most _MOST_ORDERS orders, and by fewer if they would take over
# _PREDICTIONS predictions.
_MOST_ORDERS, _PREDICTIONS = 16, 256
#: Past this many columns, those that matter least are changed together, and share their value.
_MOST_PLAYERS = 48


@dataclass(frozen=True)
class Reference:
    """The training rows that a prediction is compared with."""

    rows: Array  # a sample, in order of their predictions
    term_means: dict[str, Array]  # the weighted mean of each ramp of each additive member

    @classmethod
    def of(cls, stack: Stack, training: Training, held_out: Array) -> "Reference":
        """Sample at even steps of the predictions, so that the sample has their distribution."""
        order = np.argsort(held_out @ np.arange(1, held_out.shape[1] + 1), kind="stable")
        shares = training.weights / training.weights.sum()
        levels = (np.arange(_REFERENCE_ROWS) + 0.5) / _REFERENCE_ROWS
        chosen = order[np.cumsum(shares[order]).searchsorted(levels)]
        means = {
            name: sum(
                shares[rows] @ member.ramps(training.X[rows])
                for rows in blocks(len(shares), len(member.coef))
            )
            for name, member in stack.members.items()
            if isinstance(member, Additive)
        }
        return cls(training.X[chosen], {name: np.asarray(own) for name, own in means.items()})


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
        return float(self._mean_terms.sum() + self._mean_rest)

    def contributions(self, X: Array) -> Array:
        """Return (rows, columns) values. Each row's add up to its output, less the baseline."""
        exact = self._terms(X) - self._mean_terms
        return exact if self._is_additive else exact + self._shapley(X) - self._mean_shapley

    def effects(self, column: int, X: Array) -> Array:
        """Return the mean change in the output, if a column is set as it is in each row of X."""
        rows = self.reference.rows
        changed = np.where(self.columns == column, X[:, None], rows).reshape(-1, X.shape[1])
        rest = self._rest(changed).reshape(len(X), -1).mean(axis=1) - self._mean_rest
        return np.asarray(self._terms(X)[:, column] - self._mean_terms[column] + rest)

    @cached_property
    def _additive(self) -> dict[str, Additive]:
        """The members that are sums over the columns, each with one output: its part of ours."""
        mix, n_targets = np.ones(1), self.stack.n_targets
        if isinstance(self.stack.combiner, LogLinear):  # whose members multiply
            return {}
        if isinstance(self.stack.combiner, Softmax):
            # The class's score less the mean of the others', which for two is the log odds.
            is_label = np.arange(n_targets) == self.label
            mix = np.where(is_label, 1, -1 / max(n_targets - 1, 1))
            mix = mix if n_targets > 1 else np.array([2.0 if self.label else -2.0])
        members = zip(self.stack.members.items(), self.stack.combiner.slopes, strict=True)
        return {
            name: replace(member, coef=slope * member.coef @ mix[:, None])
            for (name, member), slope in members
            if isinstance(member, Additive)
        }

    @property
    def _is_additive(self) -> bool:
        return self.stack.n_targets == 1 and self._additive.keys() >= set(self.stack.used)

    def _terms(self, X: Array) -> Array:
        terms = np.zeros((len(X), self.columns.max() + 1))
        for member in self._additive.values():
            for rows in blocks(len(X), len(member.coef)):
                terms[rows] += member.terms(member.ramps(X[rows]), self.columns)
        return terms

    @cached_property
    def _mean_terms(self) -> Array:
        terms = np.zeros(self.columns.max() + 1)
        for name, member in self._additive.items():
            terms += member.terms(self.reference.term_means[name][None], self.columns)[0]
        return terms

    @cached_property
    def _mean_rest(self) -> float:
        return float(self._rest(self.reference.rows, self.reference_outputs).mean())

    def _rest(self, X: Array, outputs: Array | None = None) -> Array:
        outputs = self.stack(X) if outputs is None else outputs
        outputs = log_odds(outputs) if isinstance(self.stack.combiner, Softmax) else outputs
        return np.asarray(outputs[:, self.label] - self._terms(X).sum(axis=1))

    @cached_property
    def _players(self) -> tuple[Indices, Array]:
        """Each column's player in the Shapley value, and its share of what that player gets."""
        if (n_columns := self.columns.max() + 1) <= _MOST_PLAYERS:
            return np.arange(n_columns), np.ones(n_columns)
        sizes = self.sensitivities() + 1e-12
        players = np.minimum(np.argsort(-sizes, kind="stable").argsort(), _MOST_PLAYERS - 1)
        return players, sizes / np.bincount(players, sizes)[players]

    def _shapley(self, X: Array) -> Array:
        """Change a few reference rows into each row of X, one player at a time."""
        (players, shares), rows = self._players, self.reference.rows
        n_players = players.max() + 1
        n_pairs = min(_PREDICTIONS // n_players, _MOST_ORDERS) // 2
        # Each order is followed forwards and backwards, which is exact for pairs of columns.
        ranks = np.random.default_rng(0).random((n_pairs, n_players)).argsort(axis=1)
        ranks = np.vstack([ranks, n_players - 1 - ranks])
        starts = np.tile(rows[(2 * np.arange(n_pairs) + 1) * len(rows) // (2 * n_pairs)], (2, 1))
        is_changed = ranks[:, None, players[self.columns]] < np.arange(1, n_players)[:, None]
        first, values = self._rest(starts), np.empty((len(X), n_players))
        for block in blocks(len(X), is_changed.size, 2**22):
            mixed = np.where(is_changed, X[block, None, None], starts[:, None])
            path = np.empty((*mixed.shape[:2], n_players + 1))
            path[..., 0], path[..., -1] = first, self._rest(X[block])[:, None]
            if n_players > 1:
                path[..., 1:-1] = self._rest(mixed.reshape(-1, X.shape[1])).reshape(mixed.shape[:3])
            values[block] = np.take_along_axis(np.diff(path), ranks[None], axis=2).mean(axis=1)
        return np.asarray(values[:, players] * shares)

    @cached_property
    def _mean_shapley(self) -> Array:
        """Subtracting this compares a row with the whole sample, and not with a few of its rows."""
        return np.asarray(self._shapley(self.reference.rows).mean(axis=0))


def log_odds(log_probabilities: Array) -> Array:
    """Return log(p / (1 - p)) for each class, without rounding a probability to 1."""
    is_top = np.arange(log_probabilities.shape[1]) == log_probabilities.argmax(1, keepdims=True)
    others = np.where(is_top, -np.inf, log_probabilities)
    # Only the likeliest class can have a probability over a half, where 1 - p loses digits.
    rest = np.where(is_top, logsumexp(others, axis=1, keepdims=True), np.log1p(-np.exp(others)))
    return np.asarray(log_probabilities - rest)
