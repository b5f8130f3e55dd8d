"""The spectral engine's decomposition, as the p eigenpairs that the theorems speak of."""

from functools import cached_property

import numpy as np

from stopwise._engines.engine import Plan
from stopwise._engines.problem import Problem
from stopwise._engines.spectral import SpectralEngine
from stopwise._types import Array, Matrix


class Decomposition:
    """The eigenpairs of X'X/n, and the first gradients of any `targets` along them."""

    def __init__(
        self,
        X: Matrix,
        targets: Array | None = None,
        *,
        ridge: float = 0.0,
        start: Array | None = None,
        centre: bool = False,
    ) -> None:
        self.n_rows, n_coefs = X.shape
        targets = np.zeros((1, self.n_rows)) if targets is None else targets
        self.problem = Problem.of_rows(X, targets, centre=centre, ridge=ridge, start=start)
        self.engine = SpectralEngine(self.problem, Plan())
        self.rank = len(self.engine.eigenvalues)
        self.eigenvalues = np.pad(self.engine.eigenvalues, (0, n_coefs - self.rank))

    @cached_property
    def directions(self) -> Array:
        """The unit eigenvectors of the positive eigenvalues, as rows."""
        change = self.engine.coef_path.change
        if change.mixing is None:
            return np.asarray(change.basis[: self.rank])
        # A unit eigenvector of XX'/n combines the rows into a vector of length sqrt(s).
        return np.asarray(change.mixing @ change.basis / np.sqrt(change.nodes)[:, None])

    def coordinates(self, vector: Array) -> Array:
        """Return a vector along the directions, in a null basis that spreads it evenly."""
        seen, n_null = self.directions @ vector, len(vector) - self.rank
        unseen = np.linalg.norm(vector - seen @ self.directions) / np.sqrt(max(n_null, 1))
        return np.append(seen, np.full(n_null, unseen))

    def basis(self) -> Array:
        """Return all p eigenvectors as rows, with an arbitrary basis of the null space."""
        size = len(self.eigenvalues)
        if self.rank == size:
            return self.directions
        self.problem.budget.require(
            4 * size**2, f"A {size:,} by {size:,} matrix", "Use fewer columns."
        )
        complete = np.linalg.qr(self.directions.T, mode="complete").Q
        return np.vstack([self.directions, complete.T[self.rank :]])
