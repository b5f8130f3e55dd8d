"""Learning the rates of a few groups for many targets, which choose among shared candidates.

One set of rates needs one decomposition for each fold, however many targets use it. A held-out
row is predicted with the candidate that did best on the other folds, so its score is not flattered.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stopwise._engines.engine import silent
from stopwise._engines.path import ScoredRows
from stopwise._memory import blocks, even_blocks
from stopwise._solve.rates.learning import Learning
from stopwise._solve.rates.per_target import PerTarget
from stopwise._solve.residuals import residuals_of
from stopwise._solve.solution import Curve, Solution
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
# A fit holds over ten values for each target and row, so targets are fitted in batches. Each batch
# repeats the decompositions, so it has at least this many targets, and one for every two rows.
_SMALLEST_BATCH = 2_000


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
        n_targets, n_rows = self._learning.data.targets.shape
        batches = even_blocks(n_targets, n_targets // max(n_rows // 2, _SMALLEST_BATCH))
        self.losses.append(np.concatenate([self._add_batch(rates, batch) for batch in batches]))

    def solution(self) -> Solution:
        data, predictions = self._learning.data, self._predictions
        rows, weights = self._rows, self._weights
        targets = data.validation.targets if data.validation else data.targets[:, rows]
        scored = ScoredRows(rows, weights, targets)
        has_rows = data.validation or not data.summarised
        uncapped = data.weights if data.uneven else None
        loss, residuals = self._learning.settings.loss_for(data), None
        if has_rows:
            residuals = residuals_of(loss, None, scored, predictions, uncapped)
        by_row = None if data.summarised else scored.by_row(predictions, len(data.y))
        return self._models.solution(residuals, by_row)

    def _add_batch(self, rates: Array, batch: slice) -> Array:
        """Fit some of the targets, and return their held-out losses."""
        solution = self._learning.of_targets(batch).solve(rates)
        curve = solution.curve
        assert isinstance(curve, Curve)
        predictions, scored = curve.cross_fitted, curve.path.scored
        assert scored is not None
        if not (self.losses or batch.start):
            self._start(scored)
        least, weights = self._least[batch], np.eye(_PARTS)[self._parts] * scored.weights[:, None]
        by_part = np.empty_like(least)
        for some in blocks(*predictions.shape):
            by_part[some] = curve.fit.loss._score(scored.targets[some], predictions[some]) @ weights
        totals = by_part.sum(axis=1)
        without = totals[:, None] - by_part
        np.copyto(self._predictions[batch], predictions, where=(without < least)[:, self._parts])
        np.minimum(least, without, out=least)
        earlier = np.min([losses[batch] for losses in self.losses], axis=0, initial=np.inf)
        if (better := np.flatnonzero(totals < earlier)).size:
            self._models.put(batch.start + better, solution, better)
        return np.asarray(totals)

    def _start(self, scored: ScoredRows) -> None:
        n_targets, n_scored = len(self._learning.data.targets), len(scored.weights)
        self._rows, self._weights = scored.rows, scored.weights
        self._parts = self._parts_of(scored.rows, n_scored)
        self._predictions = np.empty((n_targets, n_scored))
        self._least = np.full((n_targets, _PARTS), np.inf)

    def _parts_of(self, rows: Indices | None, count: int) -> Indices:
        """Return each scored row's part: by its fold, or by its position in a single set."""
        data = self._learning.data
        if rows is None or len(folds := data.folds or ()) < 2:
            return np.arange(count) * _PARTS // count
        parts = np.zeros(len(data.y), dtype=np.intp)
        for number, fold in enumerate(folds):
            parts[fold.test] = number % _PARTS
        return parts[rows]
