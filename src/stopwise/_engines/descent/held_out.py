"""What descent measures at a checkpoint: held-out predictions, and columns not yet learnt."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from stopwise._engines.engine import Need
from stopwise._engines.path import ScoredRows
from stopwise._engines.problem import Problem
from stopwise._operators.devices import HOST
from stopwise._operators.linear import Dense
from stopwise._types import Array, Indices, Mask

# The typical number of checkpoints in a search, for estimating their memory.
_USUAL_CHECKPOINTS = 40
# A column counts as small if its variance is below this share of the largest column's.
_SMALL = 1e-3
# It counts as unlearnt while its squared correlation with the loss's derivatives is above this.
_UNLEARNT = 1e-3


@dataclass(frozen=True)
class HeldOutRows:
    """Which fit predicts each scored row, in order of row."""

    fits: Indices
    rows: Indices
    weights: Array
    #: The rows, shifted, if they and the folds' coefficients take less memory than the predictions.
    X: Array | None

    @classmethod
    def of(cls, problem: Problem, *, may_recompute: bool) -> "HeldOutRows":
        """List the rows that the folds hold out."""
        sizes = [len(fold.test) for fold in problem.folds]
        rows = np.concatenate([fold.test for fold in problem.folds])
        order = np.argsort(rows, kind="stable")
        operator, n_vectors = problem.operator, _USUAL_CHECKPOINTS * len(problem.targets)
        needed = operator.n_coefs * (len(rows) + n_vectors * len(sizes))
        may_recompute &= problem.offsets is None
        is_smaller = may_recompute and operator.device is HOST and needed < n_vectors * len(rows)
        X = operator.take(rows[order]) if is_smaller and isinstance(operator, Dense) else None
        fits = np.repeat(np.arange(1, len(sizes) + 1), sizes)
        weights = problem.held_out_weights
        weights = np.concatenate([weights[f.test] * f.is_scored for f in problem.folds])
        return cls(fits[order], rows[order], weights[order] / weights.sum(), X)

    def within(self, span: slice) -> "HeldOutRows":
        """Return those among some of the training rows, which are numbered afresh."""
        own = slice(*np.searchsorted(self.rows, [span.start, span.stop]))
        return HeldOutRows(self.fits[own], self.rows[own] - span.start, self.weights[own], None)

    def empty(self, n_outputs: int, dtype: np.dtype[Any]) -> Array:
        """Return an array for their predictions."""
        return np.empty((n_outputs, len(self.rows)), dtype)

    def collect(self, into: Array, block: slice, predictions: Array) -> None:
        """Given all fits' predictions for a block of rows, copy the held-out ones to `into`."""
        own = slice(*np.searchsorted(self.rows, [block.start, block.stop]))
        into[:, own] = predictions[self.fits[own], :, self.rows[own] - block.start].T

    def predict(self, coefs: Array, offsets: Array) -> Array:
        """Recompute the held-out predictions from `X` and every fit's coefficients."""
        assert self.X is not None
        predictions = np.empty((coefs.shape[1], len(self.rows)))
        for fit in range(1, len(coefs)):
            own = np.flatnonzero(self.fits == fit)
            predictions[:, own] = coefs[fit] @ self.X[own].T + offsets[fit, :, None]
        return predictions


def scored_rows(
    problem: Problem, needs: Need, *, may_recompute: bool
) -> tuple[HeldOutRows | None, ScoredRows | None]:
    """Return which fit predicts each scored training row, and the rows that are scored."""
    if validation := problem.validation:
        weights = validation.weights / validation.weights.sum()
        return None, ScoredRows(None, weights, validation.targets)
    if problem.folds:
        rows = HeldOutRows.of(problem, may_recompute=may_recompute)
        return rows, ScoredRows(rows.rows, rows.weights, problem.targets[:, rows.rows])
    if Need.TRAINING_ERROR in needs:
        every = np.arange(len(problem.weights))
        rows = HeldOutRows(np.zeros_like(every), every, problem.weights, None)
        return rows, ScoredRows(None, problem.weights, problem.targets)
    return None, None


class SmallColumns:
    """A score test of whether any small-scale column has a larger gradient than noise explains."""

    def __init__(self, problem: Problem, rows: ScoredRows) -> None:
        self._loss, self._rows = problem.loss, rows
        variances, weights = problem.column_variances, problem.weights
        #: For a small column, one over the threshold of its squared gradient; for the others, 0.
        self._scales: Array | None = None
        is_small = (variances > 0) & (variances < _SMALL * variances.max(initial=0))
        if count := is_small.sum() * len(problem.targets):
            # The maximum of `count` χ² variables is near 2 log(count), and seldom exceeds it by 9.
            by_chance = (2 * math.log(count) + 9) * (weights @ weights)
            self._scales = is_small / np.where(is_small, variances, 1) / max(_UNLEARNT, by_chance)

    def are_unlearnt(self, predictions: Array, gradient: Array) -> Mask:
        """Say for each curve whether a small column is unlearnt, given the full fit's gradient."""
        n_curves = self._loss._n_curves(len(gradient))
        if self._scales is None:
            return np.zeros(n_curves, dtype=bool)
        _, weights, targets = self._rows
        squared_derivatives = self._loss._gradient(targets, predictions.copy()) ** 2 @ weights
        is_unlearnt = np.max(gradient**2 * self._scales, axis=1) > squared_derivatives
        return np.asarray(is_unlearnt.reshape(n_curves, -1).any(axis=1))
