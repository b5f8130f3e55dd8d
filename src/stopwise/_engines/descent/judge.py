"""Summing up how an iterate stands: on the scored rows, and in what it has yet to learn."""

from typing import NamedTuple

import numpy as np

from stopwise._engines.descent.faint import FaintColumns
from stopwise._engines.path import ScoredRows
from stopwise._engines.problem import Problem
from stopwise._types import Array, Mask


class Standing(NamedTuple):
    """How an iterate stands, for each curve."""

    loss: Array
    change: Array  # since step 0, summed row by row so that no outlier's loss swallows it
    typical: Array  # the size of loss against which a change is large or small
    is_unlearnt: Mask  # whether a faint column would still lower the training loss


class Judge:
    """Gives the standing of each checkpoint in turn, from step 0 on."""

    def __init__(self, problem: Problem, scored: ScoredRows) -> None:
        self._loss, self._scored = problem.loss, scored
        self._faint = FaintColumns(problem)
        self._first_scores: Array | None = None

    def __call__(self, predictions: Array, gradient: Array) -> Standing:
        """Judge predictions for the scored rows, and the full fit's gradient in coefficients."""
        loss, (_, weights, targets) = self._loss, self._scored
        scores = loss._score(targets, predictions)
        if self._first_scores is None:
            self._first_scores = scores
        is_unlearnt: Mask = np.zeros(len(scores), dtype=bool)
        if self._faint:
            slopes = loss._gradient(targets, predictions.copy()) ** 2 @ weights
            is_unlearnt |= (
                self._faint.are_unlearnt(gradient, slopes).reshape(len(scores), -1).any(1)
            )
        change = (scores - self._first_scores) @ weights
        return Standing(scores @ weights, change, loss._typical(scores, weights), is_unlearnt)
