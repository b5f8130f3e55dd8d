"""Lanczos recurrences on the Hessians of several fits, which share each pass over the data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import eigh_tridiagonal

from stopwise._engines.precision import EPSILON, check_semidefinite
from stopwise._engines.problem import Problem
from stopwise._memory import VectorBuffer, blocks
from stopwise._operators.arrays import require_finite
from stopwise._operators.base import Curvature
from stopwise._threads import shares, thread_map
from stopwise._types import Array

# So many values of a basis are still in cache for the second product that reads them.
_BLOCK_SIZE = 2**19


@dataclass(frozen=True)
class Ritz:
    """The eigenpairs of one recurrence's tridiagonal matrix."""

    values: Array
    vectors: Array  # (values, basis vectors)
    amplitudes: Array  # the start vector's share of each
    residuals: Array  # each pair's coupling to the vector that would come next


class Lanczos:
    """Orthonormal bases of the Krylov spaces of several symmetric operators."""

    def __init__(
        self, multiply: Callable[[Array], Array], starts: Array, expected: int, slack: float = 0
    ) -> None:
        """Start a recurrence from each row. `multiply` applies to each row its own operator.

        The bases will seldom need more than `expected` vectors. A vector may be about `slack`
        from orthogonal to the others, which spares up to half the readings of the bases.
        """
        self._multiply, self._slack = multiply, slack
        self._norms = require_finite(np.linalg.norm(starts, axis=1))
        self._next = starts / np.where(self._norms > 0, self._norms, 1)[:, None]
        self._buffers = [VectorBuffer(len(start), len(starts), expected) for start in starts]
        self._diagonal = self._coupling = np.empty((len(starts), 0))
        self._lengths = np.zeros(len(starts), dtype=np.intp)
        # What the last step projected off the whole basis, or infinity if it did not look.
        self._strayed = np.full(len(starts), np.inf)
        self.size = 0

    def bases(self, which: slice) -> Array:
        """Return vectors as (recurrences, size, dimension); zero once a space is exhausted."""
        arrays = [buffer.array for buffer in self._buffers[which]]
        return arrays[0][None] if len(arrays) == 1 else np.stack(arrays)

    @property
    def is_exhausted(self) -> bool:
        """Whether every space is invariant, so that more steps would add nothing."""
        return not self._next.any()

    def advance(self, size: int) -> None:
        """Take steps until the bases have `size` vectors, or are exhausted."""
        self._reserve(size)
        count, dimension = self._next.shape
        while self.size < size and not self.is_exhausted:
            self.size += 1
            self._lengths += self._next.any(axis=1)
            vectors, self._next = self._next, self._multiply(self._next)
            thread_map(
                partial(self._orthogonalise, vectors),
                shares(count),
                2 * count * self.size * dimension,
            )

    def ritz(self, index: int) -> Ritz:
        """Return the Ritz pairs of one recurrence."""
        length = self._lengths[index]
        if length == 0:
            return Ritz(np.empty(0), np.empty((0, self.size)), np.empty(0), np.empty(0))
        coupling = self._coupling[index, :length]
        values, vectors = eigh_tridiagonal(self._diagonal[index, :length], coupling[:-1])
        padded = np.pad(vectors.T, [(0, 0), (0, self.size - length)])
        return Ritz(values, padded, self._norms[index] * vectors[0], coupling[-1] * vectors[-1])

    def _orthogonalise(self, vectors: Array, share: slice) -> None:
        """Keep `vectors`, and turn their products, in `_next`, into the next unit vectors."""
        last = self.size - 1
        for index in range(share.start, share.stop):
            self._buffers[index].append(vectors[index])
            basis, vector = self._buffers[index].array, require_finite(self._next[index])
            self._diagonal[index, last] = basis[last] @ vector
            _project_off(basis[-2:], vector)
            rounding = EPSILON * np.abs(self._diagonal[index, : self.size]).max()
            # Rounding brings converged directions back, and each would then cost steps again.
            if self._strayed[index] + rounding < self._slack * np.linalg.norm(vector):
                self._strayed[index] = np.inf
            else:
                self._strayed[index] = _reorthogonalise(basis, vector)
            norm = np.linalg.norm(vector)
            is_new = norm > 4 * rounding and self.size < len(vector)
            self._coupling[index, last] = norm if is_new else 0
            vector *= 1 / norm if is_new else 0

    def _reserve(self, size: int) -> None:
        if (extra := size - self._diagonal.shape[1]) > 0:
            padding = [(0, 0), (0, extra)]
            self._diagonal = np.pad(self._diagonal, padding)
            self._coupling = np.pad(self._coupling, padding)


def _reorthogonalise(basis: Array, vector: Array) -> float:
    """Project a vector off a basis, again if little is left, and return the length taken off."""
    if (taken := _project_off(basis, vector)) > np.linalg.norm(vector):
        _project_off(basis, vector)
    return taken


def _project_off(basis: Array, vector: Array) -> float:
    taken = 0.0
    for block in blocks(len(basis), len(vector), _BLOCK_SIZE):
        overlaps = basis[block] @ vector
        vector -= overlaps @ basis[block]
        taken = math.hypot(taken, np.linalg.norm(overlaps))
    return taken


def extreme_eigenvalues(multiply: Callable[[Array], Array], count: int, dimension: int) -> Array:
    """Return, for each of `count` operators, a bound on its lowest eigenvalue and its highest."""
    # The first gradient could miss the top eigenvector; a fixed pseudo-random start will not.
    start = np.random.default_rng(0).standard_normal(dimension)
    lanczos = Lanczos(multiply, np.tile(start, (count, 1)), expected=32)
    while True:
        lanczos.advance(lanczos.size + max(2, lanczos.size // 8))
        pairs = [lanczos.ritz(index) for index in range(count)]
        # A Ritz value's error is about the square of its residual.
        if all(abs(p.residuals[-1]) <= 1e-5 * np.abs(p.values).max() for p in pairs):
            return np.array([pair.values[[0, -1]] for pair in pairs])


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
