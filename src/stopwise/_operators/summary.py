"""Any number of rows as a few, on which least squares cannot tell the difference.

A squared loss sees rows only through their weighted sums of products, and rotating the rows
keeps those. So each run of rows is rotated onto a triangle, triangles are merged by rotating
again, and at the end a triangle is turned back into ordinary rows, which any engine can fit.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from stopwise._operators.arrays import pivoted_cholesky, squared_norms, triangularise
from stopwise._operators.base import Features
from stopwise._operators.devices import HOST
from stopwise._operators.feature_matrix import Blockwise, FeatureMatrix
from stopwise._operators.nystrom import NystromFeatures
from stopwise._types import Array, Indices

# Sums of products give a column to ten digits if the others leave this share of its square.
_INDEPENDENT = 1e-6
# A kernel's features hold no more digits than their products do.
_KERNEL_ROUNDING = 1e-14


@dataclass(frozen=True)
class Summary:
    """The weighted rows of [1, X - shift] and of the targets less `level`, rotated."""

    shift: Array
    level: Array
    root: Array  # (few rows, 1 + columns)
    rotated: Array  # (few rows, targets)
    unexplained: Array  # (targets,): the sum of squares on the other rows, where the root is zero

    @classmethod
    def of(
        cls, operator: FeatureMatrix, rows: Indices, weights: Array, targets: Array, level: Array
    ) -> "Summary":
        """Summarise some rows, given their own positive weights and (targets, rows) values."""
        parts, targets = None, targets - level[:, None]
        if len(rows) > operator.n_coefs:
            parts = _from_products(operator, rows, weights, targets)
        parts = parts or operator.triangle(rows, weights, targets, with_ones=True)
        return cls(operator.shift, level, *parts)

    @property
    def weight(self) -> float:
        """The rows' total weight."""
        return float(self.root[:, 0] @ self.root[:, 0])

    def scaled(self, factor: float) -> "Summary":
        """Return the summary with every weight multiplied by `factor`."""
        root, rotated = (math.sqrt(factor) * part for part in (self.root, self.rotated))
        return replace(self, root=root, rotated=rotated, unexplained=factor * self.unexplained)

    def moved(self, shift: Array, level: Array) -> "Summary":
        """Return the summary of the same rows, measured from elsewhere."""
        ones = self.root[:, :1]
        root = np.hstack([ones, self.root[:, 1:] + ones * (self.shift - shift)])
        rotated = self.rotated + ones * (self.level - level)
        return Summary(shift, level, root, rotated, self.unexplained)

    def __add__(self, other: "Summary") -> "Summary":
        # A few rows far from the rest must not set the origin.
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        light = light.moved(heavy.shift, heavy.level)
        both = replace(
            heavy,
            root=np.vstack([heavy.root, light.root]),
            rotated=np.vstack([heavy.rotated, light.rotated]),
            unexplained=heavy.unexplained + light.unexplained,
        )
        # Rotating costs the cube of the width, so a trickle of rows waits for company.
        return both._triangular() if len(both.root) >= 2 * both.root.shape[1] else both

    def stand_ins(self) -> tuple[Array, Array]:
        """Return equally weighted rows and their (rows, targets) values, with the same moments.

        Products of one target with another are not kept, as no loss reads them.
        """
        whole, width = self._triangular(), len(self.shift)
        last = np.append(np.zeros(width), np.sqrt(whole.unexplained))
        root = np.vstack([np.hstack([whole.root[:, 1:], whole.rotated]), last]) / whole.root[0, 0]
        # The first row is now the mean. Spread the others over the corners of a regular simplex.
        mean, axes, radius = root[0], root[1:], math.sqrt(len(root))
        total = axes.sum(axis=0)
        corners = mean + np.vstack([-total, radius * axes - total / (radius + 1)])
        return corners[:, :width], corners[:, width:]

    def _triangular(self) -> "Summary":
        root, rotated, more = triangularise(self.root, self.rotated)
        return replace(self, root=root, rotated=rotated, unexplained=self.unexplained + more)


class StandIns(Blockwise):
    """Rows from summaries. They are features already, less `shift`."""

    has_real_rows = False

    def __init__(self, rows: Array, features: Features, shift: Array, dtype: np.dtype[Any]) -> None:
        super().__init__(len(rows), features, shift, dtype, HOST)
        self._rows = rows
        if isinstance(features, NystromFeatures):
            self.is_kernel, self.n_dimensions = True, features.n_dimensions

    def _read(self, rows: Indices | slice, room: Array | None = None) -> Array:
        return self._rows[rows]


def _from_products(
    operator: FeatureMatrix, rows: Indices, weights: Array, targets: Array
) -> tuple[Array, Array, Array] | None:
    """Return what `triangle` would, several times as fast, unless that would lose digits."""
    gram, cross = operator.moments(rows, weights, targets)
    norm, squares = math.sqrt(weights.sum()), np.einsum("ij,ij,j->i", targets, targets, weights)
    # The column of ones is eliminated first, which centres the others.
    sums, target_sums = cross[0] / norm, targets @ weights / norm
    lengths = np.sqrt(gram.diagonal())
    units = np.where(lengths > 0, lengths, 1)
    root, kept = pivoted_cholesky(
        (gram - np.outer(sums, sums)) / np.outer(units, units),
        _KERNEL_ROUNDING if operator.is_kernel else _INDEPENDENT,
    )
    pulls = (cross[1:] - np.outer(target_sums, sums)) / units
    rotated = solve_triangular(root[:, kept], pulls[:, kept].T, trans="T")
    unexplained = np.maximum(squares - target_sums**2 - squared_norms(rotated.T), 0)
    is_exact = len(kept) == np.count_nonzero(lengths) and all(unexplained >= _INDEPENDENT * squares)
    if not (is_exact or operator.is_kernel):
        return None
    root = np.block([[norm, sums], [np.zeros((len(root), 1)), root * units]])
    return root, np.vstack([target_sums, rotated]), unexplained
