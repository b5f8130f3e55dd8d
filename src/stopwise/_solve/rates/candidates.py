"""Learning the rates of a few groups for many targets, which choose among shared candidates.

One set of rates needs one decomposition for each fold, however many targets use it. A held-out
row is predicted with the candidate that did best on the other folds, so its score is not flattered.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stopwise._engines.engine import silent
from stopwise._memory import blocks
from stopwise._solve.rates.learning import Learning
from stopwise._solve.rates.per_target import PerTarget
from stopwise._solve.solution import Curve, Residuals, Solution
from stopwise._types import Array, Indices
from stopwise.stopping._held_out import MOST_TARGETS_AVERAGED

# Up to _FEW_GROUPS, every subset of them is a candidate. Past _MOST_GROUPS, so many candidates
# would be needed that each target learns its rates alone.
_FEW_GROUPS, _MOST_GROUPS = 4, 40
# In between, up to _MOST_CLUSTERS are made from the data. Each is a mean over _CLUSTER_SIZE targets
# or more, so that it says little about the noise in any one of them.
_MOST_CLUSTERS, _CLUSTER_SIZE = 20, 10
# The choice is made again without each of at most this many parts of the held-out rows.
_PARTS = 6


def suits_candidates(learning: Learning) -> bool:
    """Say whether there are many targets and few groups, and each fit is an ordinary one."""
    has_few_groups = 0 < len(learning.groups.names) <= _MOST_GROUPS
    is_many = len(learning.data.targets) > MOST_TARGETS_AVERAGED
    return has_few_groups and is_many and learning.holds_out and not learning.searches_gamma


def solve_by_candidates(learning: Learning) -> Solution:
    """Give each target the candidate with its least held-out loss."""
    selection = _Selection(learning)
    for shares in _candidates(len(learning.groups.sizes), selection.losses):
        learning.settings.report(f"candidate {len(selection.losses)} of rates")
        selection.add(learning.groups.normalised(shares * learning.first_rates))
    return selection.solution()


def _candidates(n_groups: int, losses: list[Array]) -> Iterator[Array]:
    """Yield the groups' shares of the variance. The caller adds the targets' losses for each."""
    if n_groups <= _FEW_GROUPS:
        yield from np.array(list(itertools.product([1.0, 0.0], repeat=n_groups)))[:-1]
        return
    yield np.ones(n_groups)
    yield from np.eye(n_groups)
    # How much better each group does alone than the worst, which is about what it explains.
    gains = np.sqrt(np.max(losses[1:], axis=0) - losses[1:]).T
    gains = gains[gains.any(axis=1)]
    patterns = np.unique(gains / gains.max(axis=1, keepdims=True), axis=0)
    if count := min(_MOST_CLUSTERS, len(patterns) // _CLUSTER_SIZE):
        from sklearn.cluster import KMeans  # which is slow to import

        clusters = KMeans(count, n_init=1, random_state=0).fit(patterns).labels_
        for cluster in np.flatnonzero(np.bincount(clusters) >= _CLUSTER_SIZE):
            yield patterns[clusters == cluster].mean(axis=0)


class _Selection:
    """Each target's best candidate so far: on all held-out rows, and without each part of them."""

    _least: Array  # (targets, parts): the least loss on the other parts

    def __init__(self, learning: Learning) -> None:
        self._learning = replace(learning, settings=replace(learning.settings, report=silent))
        self._models = PerTarget(learning)
        self.losses: list[Array] = []  # of each candidate

    def add(self, rates: Array) -> None:
        """Fit all targets with these rates."""
        solution = self._learning.solve(rates)
        curve = solution.curve
        assert isinstance(curve, Curve)
        if not self.losses:
            self._start(curve)
        predictions, by_part = curve.cross_fitted, np.empty_like(self._least)
        for some in blocks(*predictions.shape):
            by_row = curve.fit.loss._score(self._scored.targets[some], predictions[some])
            by_part[some] = by_row @ self._weights
        totals = by_part.sum(axis=1)
        without = totals[:, None] - by_part
        np.copyto(self._predictions, predictions, where=(without < self._least)[:, self._parts])
        self._least = np.minimum(self._least, without)
        if (better := np.flatnonzero(totals < np.min([totals + np.inf, *self.losses], 0))).size:
            self._models.put(better, solution, better)
        self.losses.append(totals)

    def solution(self) -> Solution:
        data, predictions = self._learning.data, self._predictions
        has_rows = data.validation or not data.summarised
        weights = data.weights if data.uneven else None
        residuals = Residuals.of(self._scored, predictions, weights) if has_rows else None
        by_row = None if data.summarised else self._scored.by_row(predictions, len(data.y))
        return self._models.solution(residuals, by_row)

    def _start(self, curve: Curve) -> None:
        scored = curve.path.scored
        assert scored is not None
        self._scored, self._parts = scored, self._parts_of(scored.rows, len(scored.weights))
        self._weights = np.eye(_PARTS)[self._parts] * scored.weights[:, None]
        self._predictions = np.empty_like(scored.targets)
        self._least = np.full((len(scored.targets), _PARTS), np.inf)

    def _parts_of(self, rows: Indices | None, count: int) -> Indices:
        """Return each scored row's part: by its fold, or by its position in a single set."""
        data = self._learning.data
        if rows is None or len(folds := data.folds or ()) < 2:
            return np.arange(count) * _PARTS // count
        parts = np.zeros(len(data.y), dtype=np.intp)
        for number, fold in enumerate(folds):
            parts[fold.test] = number % _PARTS
        return parts[rows]
