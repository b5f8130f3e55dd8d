"""A fitted kernel model, which has centres and coefficients for each region of an embedding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from stopwise._caching import cached_property
from stopwise._graph import is_traced, take
from stopwise._memory import blocks
from stopwise._operators.kernel_graphs import summed_over_columns
from stopwise._operators.kernels import squared_distances
from stopwise._operators.numba_loops import MANY_ROWS, ran, tiled
from stopwise._records import record
from stopwise._table.members.metric import Embedding
from stopwise._table.members.partition import Branch, leaf_of, routed
from stopwise._types import Array

_FEW_ROWS = 8


def kernel_values(kernel: str, Z: Array, centres: Array) -> Array:
    """Return the kernel between each row and each centre."""
    if kernel == "laplacian":
        return _of_sums(kernel, cdist(Z, centres, "cityblock"))
    is_few = len(Z) <= _FEW_ROWS
    return _of_sums(
        kernel, cdist(Z, centres, "sqeuclidean") if is_few else squared_distances(Z, centres)
    )


def _of_sums(kernel: str, sums: Array) -> Array:
    """Return exp(-r) of the L1 distance, or Matérn's (1 + r) exp(-r), given the square of r."""
    if kernel == "laplacian":
        return np.exp(-sums)
    values = np.sqrt(sums)
    decay = np.exp(-values)
    values += 1
    values *= decay
    return values


@record
@dataclass(frozen=True)
class Leaf:
    """A kernel fit."""

    centres: Array
    coef: Array  # (centres, targets)
    intercept: Array

    def __call__(self, kernel: str, Z: Array, n_rows: int) -> Array:
        """Return the outputs for some of `n_rows` rows."""
        if n_rows == 1:
            return kernel_values(kernel, Z, self._centres) @ self.coef + self.intercept
        outputs = np.tile(self.intercept, (len(Z), 1))
        if n_rows >= MANY_ROWS:
            own = Z, tiled(self.centres.T), tiled(self.coef.T)
            if ran("compiled_models.kernel_sums", *own, kernel == "matern", outputs):
                return outputs
        centres = self.centres.astype(float)
        for rows in blocks(len(Z), len(self.coef), 2**16):
            outputs[rows] += kernel_values(kernel, Z[rows], centres) @ self.coef
        return outputs

    @cached_property
    def _centres(self) -> Array:
        """The centres in double precision, to which one row would not repay converting them."""
        return self.centres.astype(float)


@record
@dataclass(frozen=True)
class LocalKernel:
    """A kernel fit for each region of an embedding."""

    kernel: str
    embedding: Embedding
    tree: Branch | int
    leaves: Sequence[Leaf]
    noise: float = 0.1  # beside the kernel's variance, which tells a refit how to start

    def __call__(self, X: Array) -> Array:
        if is_traced(Z := self.embedding(X)):
            return self._graph(Z)
        if len(Z) == 1:
            leaf: Leaf = self.leaves[leaf_of(self.tree, Z[0])]
            return leaf(self.kernel, Z, 1)
        outputs = np.empty((len(X), len(self.leaves[0].intercept)))
        for number, rows in routed(self.tree, Z):
            outputs[rows] = self.leaves[number](self.kernel, Z.take(rows, axis=0), len(X))
        return outputs

    def _graph(self, Z: Any) -> Array:
        """Give all leaves as many centres, so that each row can look its own up."""
        leaf = np.full_like(Z[:, 0], 0) + leaf_of(self.tree, Z)
        count = max(len(own.coef) for own in self.leaves)
        centres, coef = (
            np.array([np.pad(each, ((0, count - len(each)), (0, 0))) for each in arrays])
            for arrays in zip(*((own.centres, own.coef) for own in self.leaves), strict=True)
        )
        term = np.abs if self.kernel == "laplacian" else lambda gaps: gaps * gaps
        values = _of_sums(self.kernel, summed_over_columns(term, Z, centres, leaf))
        intercepts = take([own.intercept for own in self.leaves], leaf)
        outputs: Array = (values[:, None] @ take(coef, leaf))[:, 0] + intercepts
        return outputs
