"""The least-squares Hessians of several fits, applied in one pass over the data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stopwise._engines.lanczos import extreme_eigenvalues
from stopwise._engines.precision import check_semidefinite
from stopwise._engines.problem import Problem
from stopwise._operators.base import Curvature
from stopwise._types import Array


@dataclass(frozen=True)
class Hessians:
    """Applies to each row of a block the Hessian of its own fit, without the ridge.

    Vectors are coefficients, or for a kernel, dual coefficients divided by the roots of the
    weights, which makes the Hessian symmetric.
    """

    problem: Problem
    weights: Array  # (block rows, data rows)

    @cached_property
    def _roots(self) -> Array:
        return np.sqrt(self.weights)

    @cached_property
    def _centring(self) -> Array:
        return self.problem.centring(self.weights)

    @property
    def _pulls(self) -> Array:
        return self._roots if self.problem.operator.is_dual else self.weights

    @cached_property
    def _curvature(self) -> Curvature:
        return self.problem.operator.curvature(self._pulls, self._centring)

    def coefs(self, vectors: Array) -> Array:
        """Return the coefficients that (block rows, any number, dimension) vectors stand for."""
        if not self.problem.operator.is_dual:
            return vectors
        coefs = vectors * self._roots[:, None]
        coefs -= coefs.sum(axis=2, keepdims=True) * self._centring[:, None]
        return coefs

    def gradients(self, residuals: Array) -> Array:
        """Return the descent directions for these centred residuals."""
        return self.problem.operator.adjoint(residuals * self._pulls)

    def products(self, vectors: Array) -> tuple[Array, Array]:
        """Return each vector's centred predictions for every row, and its Hessian's product."""
        return self._curvature(self.coefs(vectors[:, None])[:, 0])

    def __call__(self, vectors: Array) -> Array:
        """Return the Hessians' products with `vectors`."""
        return self.products(vectors)[1]

    def top(self, centred_away: float) -> float:
        """Return the largest eigenvalue of any, given the squared length of the mean rows."""
        with (operator := self.problem.operator).passes():
            extremes = extreme_eigenvalues(self, len(self.weights), operator.n_coefs)
        check_semidefinite(extremes, np.abs(extremes).max() + centred_away)
        return float(extremes.max(initial=0))
