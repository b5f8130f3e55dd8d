"""The eigendecomposition of one fit, from either side of the data."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stopwise._engines.dynamics import Dynamics
from stopwise._engines.expansion import Expansion, map_basis
from stopwise._engines.problem import Problem
from stopwise._operators.base import Operator
from stopwise._types import Array, Indices, Matrix

# A Gram matrix gives its eigenvalues to about 1e-16 of the largest. Those above this share
# of it are good to nine digits; smaller ones must be zero, or come from the data itself.
GRAM_RESOLUTION = 1e-7


@dataclass(frozen=True)
class Spectrum:
    """The directions in which one fit moves, and how hard its first gradient pushes each."""

    operator: Operator  # whose coefficients the directions are
    weights: Array  # (rows,)
    eigenvalues: Array  # (directions,), descending
    directions: (
        Matrix  # (directions, coefs); for a kernel's features, possibly `ImplicitEigenvectors`
    )
    amplitudes: Array  # (targets, directions)
    mean_row: Array  # (coefs,), zero without an intercept
    time_limit: float = math.inf
    # A dual decomposition also knows its unit eigenvectors over the training rows.
    row_vectors: Array | None = None  # (directions, rows of positive weight)
    null_row_vectors: Array | None = None

    @property
    def top(self) -> float:
        """The largest eigenvalue."""
        return float(self.eigenvalues.max(initial=0))

    def slowest(self, problem: Problem) -> float:
        """Return the smallest eigenvalue of a direction that moves."""
        moves_in_null_space = problem.ridge_gradient is not None
        return 0.0 if moves_in_null_space else float(self.eigenvalues.min(initial=math.inf))

    def change(self, problem: Problem) -> Expansion:
        """Return the change in the coefficients since step 0."""
        if (pull := problem.ridge_gradient) is None:
            return Expansion(self.eigenvalues, self.amplitudes, None, self.directions)
        # The ridge also shrinks the part of the start that the data cannot see.
        seen = pull @ self.directions.T
        return Expansion(
            np.concatenate([self.eigenvalues, np.zeros(len(pull))]),
            np.hstack([self.amplitudes - seen, -np.eye(len(pull))]),
            None,
            np.vstack([self.directions, pull - seen @ self.directions]),
        )

    def prediction_change(
        self, problem: Problem, rows: Indices, dynamics: Dynamics, last: float
    ) -> Expansion:
        """Return the change in the predictions for `rows`, up to step `last`."""
        change = self.change(problem)
        if len(rows) > len(self.eigenvalues):
            change = change.compressed(dynamics, last, len(rows))
        predict = partial(self.operator.centred, mean_row=self.mean_row, rows=rows)
        return replace(change, basis=map_basis(change.basis, predict))


class Decomposer(ABC):
    """Decomposes fits that weigh the same rows differently, from one side of the data."""

    @abstractmethod
    def decompose(self, weights: Array) -> Spectrum:
        """Return one fit's spectrum."""

    def decompose_each(self, fits: list[Array]) -> list[Spectrum]:
        """Return the spectra of several fits. Only the first keeps its vectors over the rows."""
        first = list(map(self.decompose, fits[:1]))
        return first + [replace(self.decompose(fit), row_vectors=None) for fit in fits[1:]]
