"""Detecting columns whose scale is so small that descent has not yet fitted them."""

import math

import numpy as np

from stopwise._engines.path import ScoredRows
from stopwise._engines.problem import Problem
from stopwise._types import Array, Mask

# A column counts as small if its variance is below this share of the largest column's.
_SMALL = 1e-3
# It counts as unlearnt while it explains this share of the squared derivatives of the loss.
_UNLEARNT = 1e-3


class SmallColumns:
    """A score test for each small column: is its gradient larger than noise could make it."""

    def __init__(self, problem: Problem, rows: ScoredRows) -> None:
        self._loss, self._rows = problem.loss, rows
        variances, weights = problem.column_variances, problem.weights
        #: For a small column, one over the threshold of its squared gradient; for the others, 0.
        self._scales: Array | None = None
        is_small = (variances > 0) & (variances < _SMALL * variances.max(initial=0))
        if count := is_small.sum() * len(problem.targets):
            # The largest of so many χ² variables is seldom this far above 2 log(count).
            by_chance = (2 * math.log(count) + 9) * (weights @ weights)
            self._scales = is_small / np.where(is_small, variances, 1) / max(_UNLEARNT, by_chance)

    def are_unlearnt(self, predictions: Array, gradient: Array) -> Mask:
        """Say, for each curve, whether any is, given the full fit's gradient in coefficients."""
        n_curves = self._loss._n_curves(len(gradient))
        if self._scales is None:
            return np.zeros(n_curves, dtype=bool)
        _, weights, targets = self._rows
        squared_derivatives = self._loss._gradient(targets, predictions.copy()) ** 2 @ weights
        is_unlearnt = np.max(gradient**2 * self._scales, axis=1) > squared_derivatives
        return np.asarray(is_unlearnt.reshape(n_curves, -1).any(axis=1))
