"""Noticing columns on so small a scale that descent has yet to reach what they explain."""

import math

import numpy as np

from stopwise._engines.model import Model
from stopwise._engines.problem import Problem
from stopwise._operators.explicit import LinearOperator
from stopwise._types import Array, Mask

# A column is faint below this share of the largest variance. It is unlearnt while it explains
# this share of the loss's slopes, and more than noise could.
_FAINT, _UNLEARNT = 1e-3, 1e-3


class FaintColumns:
    """The faint columns of a problem. It is false if there are none."""

    def __init__(self, problem: Problem) -> None:
        self._problem, operator, weights = problem, problem.operator, problem.weights
        #: What puts a faint column's squared gradient in units of the threshold; else 0.
        self._scales = np.zeros(0)
        if operator.is_kernel or not isinstance(operator, LinearOperator):
            return
        squares = operator.mean_squares(weights)
        variances = squares - operator.mean_row(problem.centring(weights)) ** 2
        is_faint = (variances > 1e-12 * squares) & (variances < _FAINT * variances.max())
        if count := is_faint.sum() * len(problem.targets):
            # The largest of so many χ² variables is seldom this far above 2 log(count).
            by_chance = (2 * math.log(count) + 9) * (weights @ weights)
            self._scales = is_faint / np.where(is_faint, variances, 1) / max(_UNLEARNT, by_chance)

    def __bool__(self) -> bool:
        return bool(self._scales.size)

    def are_unlearnt(self, gradient: Array, squared_slopes: Array) -> Mask:
        """Say, for each output, whether one would still lower a loss with these mean slopes."""
        return np.asarray(np.max(gradient**2 * self._scales, axis=1) > squared_slopes)

    def are_missed_by(self, model: Model) -> bool:
        """Say whether one would lower a model's squared error on the training rows."""
        if not self:
            return False
        problem, operator = self._problem, self._problem.operator
        residuals = problem.targets - operator.forward(model.coef) - model.offset[:, None]
        gradient = operator.adjoint(residuals * problem.weights)
        return bool(self.are_unlearnt(gradient, residuals**2 @ problem.weights).any())
