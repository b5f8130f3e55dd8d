"""Summing up how an iterate stands: on the scored rows, and in what it has yet to learn."""

import math
from typing import NamedTuple

import numpy as np

from stopwise._engines.path import Scored
from stopwise._engines.problem import Problem
from stopwise._operators.explicit import LinearOperator
from stopwise._types import Array, Mask

# A column is faint below this share of the largest variance. It is unlearnt while it explains
# this share of the loss's slopes, and more than noise could.
_FAINT, _UNLEARNT = 1e-3, 1e-3


class Standing(NamedTuple):
    """How an iterate stands, for each curve."""

    loss: Array
    change: Array  # since step 0, summed row by row so that no outlier's loss swallows it
    typical: Array  # the size of loss against which a change is large or small
    is_unlearnt: Mask  # whether a faint column would still lower the training loss


class Judge:
    """Gives the standing of each checkpoint in turn, from step 0 on."""

    def __init__(self, problem: Problem, scored: Scored) -> None:
        self._loss, self._scored = problem.loss, scored
        self._faint_scales = _faint_scales(problem)
        self._first_scores: Array | None = None

    def __call__(self, predictions: Array, gradient: Array) -> Standing:
        """Judge predictions for the scored rows, and the full fit's gradient in coefficients."""
        loss, (_, weights, targets) = self._loss, self._scored
        scores = loss._score(targets, predictions)
        if self._first_scores is None:
            self._first_scores = scores
        is_unlearnt: Mask = np.zeros(len(scores), dtype=bool)
        if self._faint_scales is not None:
            explained = np.max(gradient**2 * self._faint_scales, axis=1)
            slopes = loss._gradient(targets, predictions.copy()) ** 2 @ weights
            is_unlearnt |= (explained > slopes).reshape(len(scores), -1).any(axis=1)
        change = (scores - self._first_scores) @ weights
        return Standing(scores @ weights, change, loss._typical(scores, weights), is_unlearnt)


def _faint_scales(problem: Problem) -> Array | None:
    """Return what puts a faint column's squared gradient in units of the threshold; else 0."""
    operator, weights = problem.operator, problem.weights
    if operator.is_kernel or not isinstance(operator, LinearOperator):
        return None
    squares = operator.mean_squares(weights)
    variances = squares - operator.mean_row(problem.centring(weights)) ** 2
    is_faint = (variances > 1e-12 * squares) & (variances < _FAINT * variances.max())
    if not is_faint.any():
        return None
    # The largest of so many χ² variables is seldom this far above twice their count's logarithm.
    by_chance = (2 * math.log(is_faint.sum() * len(problem.targets)) + 9) * (weights @ weights)
    return np.asarray(is_faint / np.where(is_faint, variances, 1) / max(_UNLEARNT, by_chance))
