"""The spectral engine's decomposition, padded to all p eigenpairs as the theorems need."""

import numpy as np

from stopwise._caching import cached_property
from stopwise._engines.engine import Plan
from stopwise._engines.problem import Problem
from stopwise._engines.spectral import SpectralEngine
from stopwise._types import Array, Matrix


class Decomposition:
    """The eigenpairs of X'X/n, from a spectral engine that also fits any `targets`."""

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
        # Wide X: the engine decomposed XX'/n, and maps an eigenvector to one of length sqrt(s).
        return np.asarray(change.mixing @ change.basis / np.sqrt(change.nodes)[:, None])

    def coordinates(self, vector: Array) -> Array:
        """Return a vector in the eigenbasis. Its null-space part is split into equal entries."""
        in_span, n_null = self.directions @ vector, len(vector) - self.rank
        in_null = np.linalg.norm(vector - in_span @ self.directions) / np.sqrt(max(n_null, 1))
        return np.append(in_span, np.full(n_null, in_null))

    def basis(self) -> Array:
        """Return all p eigenvectors as rows, with an arbitrary basis of the null space."""
        size = len(self.eigenvalues)
        if self.rank == size:
            return self.directions
        purpose = f"A {size:,} by {size:,} matrix"
        self.problem.budget.require(4 * size**2, purpose, "Use fewer columns.")
        complete = np.linalg.qr(self.directions.T, mode="complete").Q
        return np.vstack([self.directions, complete.T[self.rank :]])
