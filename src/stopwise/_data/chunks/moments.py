"""The first and second moments of weighted rows, kept as the triangle of a QR factorisation.

A squared loss depends on the rows only through their weighted sums of products, which a rotation
of the rows does not change. The triangle holds those sums without squaring the condition number.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from stopwise._operators.arrays import pivoted_cholesky, squared_norms, triangularise
from stopwise._operators.feature_matrix import FeatureMatrix
from stopwise._types import Array, Indices

# Sums of products give a column to ten digits if the others leave this share of its square.
_INDEPENDENT = 1e-6
# A kernel's features hold no more digits than their products do.
_KERNEL_ROUNDING = 1e-14


@dataclass(frozen=True)
class Moments:
    """R and Q'(targets - level), where the weighted rows of [1, X - shift] are QR."""

    shift: Array
    level: Array
    root: Array  # (few rows, 1 + columns)
    rotated: Array  # (few rows, targets)
    unexplained: Array  # (targets,): the sum of squares on the other rows, where the root is zero

    @classmethod
    def of(
        cls, operator: FeatureMatrix, rows: Indices, weights: Array, targets: Array, level: Array
    ) -> "Moments":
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

    def scaled(self, factor: float) -> "Moments":
        """Return the moments with every weight multiplied by `factor`."""
        root, rotated = (math.sqrt(factor) * part for part in (self.root, self.rotated))
        return replace(self, root=root, rotated=rotated, unexplained=factor * self.unexplained)

    def moved(self, shift: Array, level: Array) -> "Moments":
        """Return the moments of the same rows, measured from elsewhere."""
        ones = self.root[:, :1]
        root = np.hstack([ones, self.root[:, 1:] + ones * (self.shift - shift)])
        rotated = self.rotated + ones * (self.level - level)
        return Moments(shift, level, root, rotated, self.unexplained)

    def __add__(self, other: "Moments") -> "Moments":
        # Keep the heavier side's shift, so that a few outlying rows cannot cost the rest digits.
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        light = light.moved(heavy.shift, heavy.level)
        both = replace(
            heavy,
            root=np.vstack([heavy.root, light.root]),
            rotated=np.vstack([heavy.rotated, light.rotated]),
            unexplained=heavy.unexplained + light.unexplained,
        )
        # Buffer small batches, since a QR factorisation costs the cube of the width however few
        # rows are new.
        return both._triangular() if len(both.root) >= 2 * both.root.shape[1] else both

    def equivalent_rows(self) -> tuple[Array, Array]:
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

    def _triangular(self) -> "Moments":
        root, rotated, more = triangularise(self.root, self.rotated)
        return replace(self, root=root, rotated=rotated, unexplained=self.unexplained + more)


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
