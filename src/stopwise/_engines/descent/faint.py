"""Noticing columns on so small a scale that descent has yet to reach what they explain."""

import math

import numpy as np

from stopwise._engines.problem import Problem
from stopwise._types import Array, Mask

# A column is faint below this share of the largest variance. It is unlearnt while it explains
# this share of the loss's slopes, and more than noise could.
_FAINT, _UNLEARNT = 1e-3, 1e-3


class FaintColumns:
    """The faint columns of a problem. It is false if there are none."""

    def __init__(self, problem: Problem) -> None:
        variances, weights = problem.column_variances, problem.weights
        #: What puts a faint column's squared gradient in units of the threshold; else 0.
        self._scales = np.zeros(0)
        is_small = (variances > 0) & (variances < _FAINT * variances.max(initial=0))
        if count := is_small.sum() * len(problem.targets):
            # The largest of so many χ² variables is seldom this far above 2 log(count).
            by_chance = (2 * math.log(count) + 9) * (weights @ weights)
            self._scales = is_small / np.where(is_small, variances, 1) / max(_UNLEARNT, by_chance)

    def __bool__(self) -> bool:
        return bool(self._scales.size)

    def are_unlearnt(self, gradient: Array, squared_slopes: Array) -> Mask:
        """Say, for each output, whether one would still lower a loss with these mean slopes."""
        return np.asarray(np.max(gradient**2 * self._scales, axis=1) > squared_slopes)
