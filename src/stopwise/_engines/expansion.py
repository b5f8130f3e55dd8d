"""Coefficients or predictions at any step of least squares, as a filter applied to a basis."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stopwise._engines.dynamics import Dynamics
from stopwise._engines.filters import Filter
from stopwise._operators.arrays import as_dense
from stopwise._operators.decompositions import svd
from stopwise._threads import blas_held
from stopwise._types import Array, Indices, Matrix

# Compression drops singular values below this, in units of the last step's filter.
_COMPRESSION_ERROR = 1e-10
# It divides by that filter, so it is skipped if the filter's values differ by more than this ratio.
_WIDEST_RANGE = 1e18
# Compressing so few basis vectors costs more than it saves, unless they make this many predictions.
_FEW_TERMS, _MANY_PREDICTIONS = 64, 1_000_000


@dataclass(frozen=True)
class Expansion:
    """For each target, the vector ``(filter.gain(nodes) * amplitudes) @ mixing @ basis``.

    The nodes are eigenvalues, Ritz values or sample points. With a basis of coefficient
    vectors this is the change in the coefficients since step 0; with their predictions for
    held-out rows, it is the change in those. A leading axis of targets is optional on every
    array: without it, all targets share the array.
    """

    nodes: Array  # ([targets,] nodes)
    amplitudes: Array  # ([targets,] nodes)
    mixing: Array | None  # ([targets,] nodes, terms), or the identity
    basis: Matrix  # ([targets,] terms, length)
    last_step: float = math.inf  # later steps repeat this one

    def select(self, targets: Indices | slice) -> "Expansion":
        """Return the expansion of some targets."""

        def part(array: Matrix, shared_ndim: int) -> Matrix:
            return array if array is None or array.ndim == shared_ndim else array[targets]

        arrays = part(self.nodes, 1), part(self.amplitudes, 1), part(self.mixing, 2)
        return Expansion(*arrays, part(self.basis, 2), self.last_step)

    def coordinates(self, filter: Filter) -> Array:
        """Return the basis's coefficients, (targets or 1, count, terms), for `count` filters."""
        filtered = filter.truncated(self.last_step).gain(self.nodes) * self.amplitudes[..., None, :]
        return filtered if self.mixing is None else apply(filtered, self.mixing)

    def at(self, filter: Filter) -> Array:
        """Return the vectors, (targets, count, length), for (targets or 1, count) filters."""
        return apply(self.coordinates(filter), self.basis)

    def compressed(self, dynamics: Dynamics, last: float, n_rows: int = 0) -> "Expansion":
        """Return the same vectors up to step `last` from fewer basis vectors, if that saves any.

        This is a truncated SVD of the filters. They are smooth, so their numerical rank is only a
        few for each decade of time. `n_rows` is how many rows the basis is about to predict.
        """
        n_terms = self.basis.shape[-2]
        if dynamics.overshoots or (n_terms <= _FEW_TERMS and n_terms * n_rows < _MANY_PREDICTIONS):
            return self
        # Compression gives each target its own basis, which is a cost if they now share one.
        n_copies = len(self.amplitudes) if self.basis.ndim == 2 else 1
        if 4 * n_copies > n_terms:
            return self
        steps = dynamics.grid(last, per_decade=16)[1:]
        if not steps.size:
            return self
        gains = [dynamics.filter(steps).gain(nodes) for nodes in np.atleast_2d(self.nodes)]
        if not all(0 < gain[-1].max() < _WIDEST_RANGE * gain[-1].min() for gain in gains):
            return self
        with blas_held():  # so small an SVD is faster on one thread
            svds = [svd(gain / gain[-1]) for gain in gains]
        rank = max(np.count_nonzero(values > _COMPRESSION_ERROR) for _, values, _ in svds)
        if rank * n_copies >= 0.8 * n_terms:
            return self
        latest = np.stack([gain[-1] for gain in gains])[:, None, :]
        directions = np.stack([right[:rank] for _, _, right in svds])
        combinations = directions * latest * self.amplitudes[:, None, :]
        if self.mixing is not None:
            combinations = apply(combinations, self.mixing)
        mixing = (directions / latest).swapaxes(1, 2)
        mixing = mixing[0] if self.nodes.ndim == 1 else mixing
        amplitudes = np.ones(self.nodes.shape[-1])
        return Expansion(self.nodes, amplitudes, mixing, apply(combinations, self.basis), last)


def apply(vectors: Array, matrices: Matrix) -> Array:
    """Multiply each target's rows by its matrix, in one product if they share the matrix."""
    if matrices.ndim == 3:
        return np.asarray(vectors @ matrices)
    n_rows = math.prod(vectors.shape[:-1])
    product = vectors.reshape(n_rows, vectors.shape[-1]) @ matrices
    return np.asarray(product).reshape(*vectors.shape[:-1], matrices.shape[1])


def map_basis(basis: Matrix, function: Callable[[Array], Array]) -> Array:
    """Apply a linear function of rows to every vector of a basis."""
    images = function(as_dense(basis).reshape(-1, basis.shape[-1]))
    return images.reshape(*basis.shape[:-1], images.shape[-1])
