"""The first and second moments of weighted rows, kept as the R factor of a QR factorisation.

A squared loss depends on the rows only through their weighted sums of products, which a rotation
of the rows does not change. R holds those sums without squaring the condition number.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from stopwise._operators.arrays import pivoted_cholesky, squared_norms, triangularise
from stopwise._operators.feature_matrix import FeatureMatrix
from stopwise._records import record
from stopwise._types import Array, Indices

# Cholesky of X'X gives R to ten digits if the other columns leave at least this fraction of each
# column's squared norm unexplained. Otherwise a real QR factorisation is needed.
_INDEPENDENT = 1e-6
# Kernel features are no more accurate than X'X, so they always use Cholesky, with this tolerance.
_KERNEL_ROUNDING = 1e-14


@record
@dataclass(frozen=True)
class Moments:
    """`root` is R and `rotated` is Q'(y - level), where the weighted rows [1, X - shift] = QR."""

    shift: Array
    level: Array
    root: Array  # (few rows, 1 + columns)
    rotated: Array  # (few rows, targets)
    unexplained: Array  # (targets,): the targets' sum of squares outside the span of Q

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
        """Return the moments of the same rows, relative to another `shift` and `level`."""
        ones = self.root[:, :1]
        root = np.hstack([ones, self.root[:, 1:] + ones * (self.shift - shift)])
        rotated = self.rotated + ones * (self.level - level)
        return Moments(shift, level, root, rotated, self.unexplained)

    def __add__(self, other: "Moments") -> "Moments":
        # Keep the heavier side's shift, so that a few outliers do not cost the other rows digits.
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        light = light.moved(heavy.shift, heavy.level)
        root = np.vstack([heavy.root, light.root])
        rotated = np.vstack([heavy.rotated, light.rotated])
        unexplained = heavy.unexplained + light.unexplained
        both = Moments(heavy.shift, heavy.level, root, rotated, unexplained)
        # Buffer small batches, since a QR factorisation costs the cube of the width however few
        # rows are new.
        return both.triangular() if len(both.root) >= 2 * both.root.shape[1] else both

    def equivalent_rows(self) -> tuple[Array, Array]:
        """Return equally weighted rows and their (rows, targets) values, with the same moments.

        Products of one target with another are not kept, as no loss reads them.
        """
        whole, width = self.triangular(), len(self.shift)
        last = np.append(np.zeros(width), np.sqrt(whole.unexplained))
        root = np.vstack([np.hstack([whole.root[:, 1:], whole.rotated]), last]) / whole.root[0, 0]
        # Row 0 is now the mean, and the others are a square root of the covariance. A regular
        # simplex has mean 0 and covariance I, so mapping its corners by them gives such rows.
        mean, axes, radius = root[0], root[1:], math.sqrt(len(root))
        total = axes.sum(axis=0)
        corners = mean + np.vstack([-total, radius * axes - total / (radius + 1)])
        return corners[:, :width], corners[:, width:]

    def triangular(self) -> "Moments":
        """Return the same moments, with no more rows in `root` than columns."""
        root, rotated, more = triangularise(self.root, self.rotated)
        return replace(self, root=root, rotated=rotated, unexplained=self.unexplained + more)


def _from_products(
    operator: FeatureMatrix, rows: Indices, weights: Array, targets: Array
) -> tuple[Array, Array, Array] | None:
    """Compute R by Cholesky, several times faster than QR. Return None if that is inaccurate."""
    gram, cross = operator.moments(rows, weights, targets)
    norm, squares = math.sqrt(weights.sum()), np.einsum("ij,ij,j->i", targets, targets, weights)
    # The column of ones is eliminated first, which centres the others.
    sums, target_sums = cross[0] / norm, targets @ weights / norm
    lengths = np.sqrt(gram.diagonal())
    units = np.where(lengths > 0, lengths, 1)
    tolerance = _KERNEL_ROUNDING if operator.is_kernel else _INDEPENDENT
    root, kept = pivoted_cholesky((gram - np.outer(sums, sums)) / np.outer(units, units), tolerance)
    centred_cross = (cross[1:] - np.outer(target_sums, sums)) / units
    rotated = solve_triangular(root[:, kept], centred_cross[:, kept].T, trans="T")
    unexplained = np.maximum(squares - target_sums**2 - squared_norms(rotated.T), 0)
    is_exact = len(kept) == np.count_nonzero(lengths) and all(unexplained >= _INDEPENDENT * squares)
    if not (is_exact or operator.is_kernel):
        return None
    root = np.block([[norm, sums], [np.zeros((len(root), 1)), root * units]])
    return root, np.vstack([target_sums, rotated]), unexplained
