"""Lanczos recurrences on the Hessians of several fits, which share each pass over the data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from stopwise._caching import cached_property
from stopwise._engines.precision import EPSILON, check_semidefinite
from stopwise._engines.problem import Problem
from stopwise._memory import VectorBuffer, blocks
from stopwise._operators.arrays import require_finite
from stopwise._operators.base import Curvature
from stopwise._operators.decompositions import tridiagonal_eigenpairs
from stopwise._threads import shares, thread_map
from stopwise._types import Array

# Bases are read in blocks of this many values (4 MB), which stay in cache for the second product.
_BLOCK_SIZE = 2**19


@dataclass(frozen=True)
class Ritz:
    """The eigenpairs of one recurrence's tridiagonal matrix."""

    values: Array
    vectors: Array  # (values, basis vectors)
    amplitudes: Array  # the start vector's component along each Ritz vector
    residuals: Array  # each pair's residual norm, with a sign; it points along the next vector


class Lanczos:
    """Orthonormal bases of the Krylov spaces of several symmetric operators."""

    def __init__(
        self,
        multiply: Callable[[Array], Array],
        starts: Array,
        expected: int,
        slack: float = 0,
        deflate: Callable[[Array], Array] | None = None,
    ) -> None:
        """Start a recurrence from each row. `multiply` applies to each row its own operator.

        Memory is reserved for `expected` vectors. `slack` is the loss of orthogonality allowed,
        which lets up to every second step skip full reorthogonalisation. `deflate` removes from
        each row its components along eigenvectors that are already known.
        """
        self._multiply, self._slack = multiply, slack
        self._deflate = deflate or (lambda vectors: vectors)
        starts = self._deflate(starts)
        self._norms = require_finite(np.linalg.norm(starts, axis=1))
        self._next = starts / np.where(self._norms > 0, self._norms, 1)[:, None]
        self._buffers = [VectorBuffer(len(start), len(starts), expected) for start in starts]
        self._diagonal = self._off_diagonal = np.empty((len(starts), 0))
        self._lengths = np.zeros(len(starts), dtype=np.intp)
        # The length that the last step's reorthogonalisation removed, or infinity if it had none.
        self._removed = np.full(len(starts), np.inf)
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
        if (extra := size - self._diagonal.shape[1]) > 0:
            self._diagonal = np.pad(self._diagonal, [(0, 0), (0, extra)])
            self._off_diagonal = np.pad(self._off_diagonal, [(0, 0), (0, extra)])
        count, dimension = self._next.shape
        while self.size < size and not self.is_exhausted:
            self.size += 1
            self._lengths += self._next.any(axis=1)
            # Deflate on both sides, or the recurrence would amplify what rounding leaves.
            vectors = self._deflate(self._next)
            self._next = self._deflate(self._multiply(vectors))
            work = 2 * count * self.size * dimension
            thread_map(partial(self._orthogonalise, vectors), shares(count), work)

    def ritz(self, index: int) -> Ritz:
        """Return the Ritz pairs of one recurrence."""
        length = self._lengths[index]
        if length == 0:
            return Ritz(np.empty(0), np.empty((0, self.size)), np.empty(0), np.empty(0))
        off_diagonal = self._off_diagonal[index, :length]
        values, vectors = tridiagonal_eigenpairs(self._diagonal[index, :length], off_diagonal[:-1])
        padded = np.pad(vectors, [(0, 0), (0, self.size - length)])
        first, last = vectors[:, 0], vectors[:, -1]
        return Ritz(values, padded, self._norms[index] * first, off_diagonal[-1] * last)

    def _orthogonalise(self, vectors: Array, share: slice) -> None:
        """Append `vectors` to the bases, and orthonormalise their products, held in `_next`."""
        last = self.size - 1
        for index in range(share.start, share.stop):
            self._buffers[index].append(vectors[index])
            basis, vector = self._buffers[index].array, require_finite(self._next[index])
            self._diagonal[index, last] = basis[last] @ vector
            _project_off(basis[-2:], vector)
            rounding = EPSILON * np.abs(self._diagonal[index, : self.size]).max()
            # Full reorthogonalisation stops rounding from bringing converged Ritz values back.
            # Skip it for one step if the loss of orthogonality just measured is within the slack.
            if self._removed[index] + rounding < self._slack * np.linalg.norm(vector):
                self._removed[index] = np.inf
            else:
                self._removed[index] = _reorthogonalise(basis, vector)
            norm = np.linalg.norm(vector)
            is_new = norm > 4 * rounding and self.size < len(vector)
            self._off_diagonal[index, last] = norm if is_new else 0
            vector *= 1 / norm if is_new else 0


def _reorthogonalise(basis: Array, vector: Array) -> float:
    """Apply Gram-Schmidt, twice if it removes most of the vector, and return the length removed."""
    if (removed := _project_off(basis, vector)) > np.linalg.norm(vector):
        _project_off(basis, vector)
    return removed


def _project_off(basis: Array, vector: Array) -> float:
    removed = 0.0
    for block in blocks(len(basis), len(vector), _BLOCK_SIZE):
        overlaps = basis[block] @ vector
        vector -= overlaps @ basis[block]
        removed = math.hypot(removed, np.linalg.norm(overlaps))
    return removed


class Hessians:
    """Applies to each row of a block the Hessian of its own fit, without the ridge.

    Vectors are coefficients, or for a kernel, dual coefficients divided by the roots of the
    weights, which makes the Hessian symmetric.
    """

    def __init__(self, problem: Problem, weights: Array) -> None:
        self.weights = weights  # (block rows, data rows)
        self._operator, self._centring = problem.operator, problem.centring(weights)
        self._row_scales = np.sqrt(weights) if problem.operator.is_dual else weights

    @cached_property
    def _curvature(self) -> Curvature:
        return self._operator.curvature(self._row_scales, self._centring)

    def coefs(self, vectors: Array) -> Array:
        """Convert (block rows, any number, dimension) vectors to coefficients."""
        if not self._operator.is_dual:
            return vectors
        coefs = vectors * self._row_scales[:, None]
        coefs -= coefs.sum(axis=2, keepdims=True) * self._centring[:, None]
        return coefs

    def gradients(self, residuals: Array) -> Array:
        """Return the descent directions for these centred residuals."""
        return self._operator.adjoint(residuals * self._row_scales)

    def products(self, vectors: Array) -> tuple[Array, Array]:
        """Return each vector's centred predictions for every row, and its Hessian's product."""
        return self._curvature(self.coefs(vectors[:, None])[:, 0])

    def top(self, squared_mean: float) -> float:
        """Return the largest eigenvalue of any, given the largest squared length of a mean row."""
        # A gradient could be orthogonal to the top eigenvector; a fixed random vector will not be.
        start = np.random.default_rng(0).standard_normal(self._operator.n_coefs)
        starts = np.tile(start, (len(self.weights), 1))
        with self._operator.passes():
            lanczos = Lanczos(lambda vectors: self.products(vectors)[1], starts, expected=32)
            while True:
                lanczos.advance(lanczos.size + max(2, lanczos.size // 8))
                pairs = [lanczos.ritz(index) for index in range(len(starts))]
                # A Ritz value's error is about the square of its residual.
                if all(abs(p.residuals[-1]) <= 1e-5 * np.abs(p.values).max() for p in pairs):
                    break
        extremes = np.array([pair.values[[0, -1]] for pair in pairs])
        scale = np.abs(extremes).max() + squared_mean
        check_semidefinite(extremes, scale, self._operator.entry_error)
        return float(extremes.max(initial=0))
