"""The one form in which every engine returns anything that depends on the step."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stopwise._engines.dynamics import Dynamics
from stopwise._engines.filters import Filter
from stopwise._operators.arrays import as_dense
from stopwise._threads import blas_held
from stopwise._types import Array, Matrix

_COMPRESSION_ERROR = 1e-10
_WIDEST_RANGE = 1e18
# No basis of so few vectors compresses enough to repay the work, unless it predicts many rows.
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

    def select(self, targets: slice) -> "Expansion":
        """Return the expansion of some targets."""

        def part(array: Matrix, shared_ndim: int) -> Matrix:
            return array if array is None or array.ndim == shared_ndim else array[targets]

        arrays = part(self.nodes, 1), part(self.amplitudes, 1), part(self.mixing, 2)
        return Expansion(*arrays, part(self.basis, 2), self.last_step)

    def coordinates(self, filter: Filter) -> Array:
        """Return the basis's multipliers, (targets or 1, count, terms), for so many filters."""
        filtered = filter.truncated(self.last_step).gain(self.nodes) * self.amplitudes[..., None, :]
        return filtered if self.mixing is None else apply(filtered, self.mixing)

    def at(self, filter: Filter) -> Array:
        """Return the vectors, (targets, count, length), for (targets or 1, count) filters."""
        return apply(self.coordinates(filter), self.basis)

    def compressed(self, dynamics: Dynamics, last: float, n_rows: int = 0) -> "Expansion":
        """Return the same vectors up to step `last` from fewer basis vectors, if that saves any.

        Filters are smooth, so all of them together span only a few dimensions for each decade
        of time, however many nodes there are. The basis is about to predict `n_rows` rows.
        """
        n_terms = self.basis.shape[-2]
        if dynamics.overshoots or (n_terms <= _FEW_TERMS and n_terms * n_rows < _MANY_PREDICTIONS):
            return self
        # Each target takes several vectors of its own, in place of a basis that all may share.
        n_copies = len(self.amplitudes) if self.basis.ndim == 2 else 1
        if 4 * n_copies > n_terms:
            return self
        steps = dynamics.grid(last, per_decade=16)[1:]
        if not steps.size:
            return self
        gains = [dynamics.filter(steps).gain(nodes) for nodes in np.atleast_2d(self.nodes)]
        # Errors are relative to the last filter, which must not dwarf the first ones.
        if not all(0 < gain[-1].max() < _WIDEST_RANGE * gain[-1].min() for gain in gains):
            return self
        with blas_held():  # threads only slow so small a factorisation
            spans = list(map(_filter_span, gains))
        rank = max(span[2] for span in spans)
        if rank * n_copies >= 0.8 * n_terms:
            return self
        latest = np.stack([span[0] for span in spans])[:, None, :]
        directions = np.stack([span[1][:rank] for span in spans])
        combinations = directions * latest * self.amplitudes[:, None, :]
        if self.mixing is not None:
            combinations = apply(combinations, self.mixing)
        mixing = (directions / latest).swapaxes(1, 2)
        return replace(
            self,
            amplitudes=np.ones(self.nodes.shape[-1]),
            mixing=mixing[0] if self.nodes.ndim == 1 else mixing,
            basis=apply(combinations, self.basis),
            last_step=last,
        )


def _filter_span(gains: Array) -> tuple[Array, Array, int]:
    """Return the last filter, the principal directions of all relative to it, and their rank."""
    _, strengths, directions = np.linalg.svd(gains / gains[-1], full_matrices=False)
    return gains[-1], directions, int(np.count_nonzero(strengths > _COMPRESSION_ERROR))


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
