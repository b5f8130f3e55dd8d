"""Deflating the eigenvectors of a few columns whose scale is far larger than the others'.

Lanczos finds eigenvalues only to within rounding of the largest, so one such column hides all the
rest. Descent moves along each eigenvector independently. So the dominant ones are found first, by
subspace iteration, and Lanczos runs on their orthogonal complement. The iterates are unchanged.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from stopwise._engines.lanczos import Hessians
from stopwise._engines.problem import Problem
from stopwise._operators.decompositions import accurate_svd
from stopwise._types import Array, Indices

# Lanczos needs no help unless the largest variance is this many times the median one.
_TOO_WIDE = 1e7
# At most this many columns are deflated. The variances that remain are within this factor of the
# smallest that could have been.
_MOST_COLUMNS, _SPREAD_LEFT = 100, 1e4
# Subspace iteration ends at this relative change. It gives up if a step does not halve the change.
_CONVERGED, _SLOWEST_RATE = 1e-11, 0.5
# A column is linearly dependent if the others explain all but this share of its variance.
_DEPENDENT = 1e-12


@dataclass(frozen=True)
class Dominant:
    """The dominant eigenpairs of one fit's Hessian."""

    values: Array
    vectors: Array  # (values, coefs)
    #: The largest variance of a large column that depends on the others, and so is not deflated.
    dependent_variance: float


@dataclass(frozen=True)
class Deflation:
    """The large columns, and the eigenpairs that they cause in the full fit and in each fold."""

    columns: Indices
    fits: list[Dominant]

    @classmethod
    def of(cls, problem: Problem) -> "Deflation | None":
        """Return the deflation, or None if it is not needed or cannot be found."""
        columns, threshold = _large_columns(problem.column_variances)
        size = len(columns) * (len(problem.folds) + 6)
        n_values = size * (problem.operator.n_rows + problem.operator.n_coefs)
        if not (columns.size and problem.budget.allows(n_values)):
            return None
        fits = []
        with problem.operator.passes():
            for weights in problem.fits:
                if not (dominant := _dominant(problem, weights, columns, threshold)):
                    return None
                fits.append(dominant)
        return cls(columns, fits)

    def project_off(self, vectors: Array) -> Array:
        """Remove each fit's eigenvectors from its rows of a block, which has as many for each."""
        vectors = vectors.copy()
        for dominant, own in zip(self.fits, np.split(vectors, len(self.fits)), strict=True):
            # What rounding leaves after one pass is still large once these eigenvalues multiply it.
            for _ in range(2):
                own -= np.dot(own @ dominant.vectors.T, dominant.vectors)
        return vectors


def _large_columns(variances: Array) -> tuple[Indices, float]:
    """Return the columns above a wide gap in the variances, and a variance within that gap."""
    positive = variances[variances > 0]
    # Counting is cheaper than the median, and this is all that an ordinary fit pays.
    if 2 * np.count_nonzero(positive < positive.max(initial=0) / _TOO_WIDE) < max(len(positive), 1):
        return np.empty(0, dtype=np.intp), 0.0
    order = np.argsort(-variances, kind="stable")[: min(_MOST_COLUMNS + 1, len(positive))]
    above, below = variances[order[:-1]], variances[order[1:]]
    last = np.argmax(above / below * (below <= _SPREAD_LEFT * below[-1]))
    return order[: last + 1], math.sqrt(above[last]) * math.sqrt(below[last])


def _dominant(
    problem: Problem, weights: Array, columns: Indices, threshold: float
) -> Dominant | None:
    """Find one fit's eigenpairs by subspace iteration from `columns`, or None if that is slow."""

    def hessian(count: int) -> Hessians:
        return Hessians(problem, np.tile(weights, (count, 1)))

    vectors = np.zeros((len(columns), problem.operator.n_coefs))
    vectors[np.arange(len(columns)), columns] = 1
    products = hessian(len(columns)).products(vectors)[1]
    kept = _independent(covariance := products[:, columns], threshold)
    dependent_variance = float(np.delete(covariance.diagonal(), kept).max(initial=0))
    vectors, products, columns = vectors[kept], products[kept], columns[kept]
    if not kept.size:
        return Dominant(np.empty(0), vectors, dependent_variance)

    lengths = np.sqrt(covariance.diagonal()[kept])[:, None]
    block, last_change = hessian(len(kept)), math.inf
    while last_change > _CONVERGED:
        # Keep the identity in the large columns. Unlike QR, that keeps the tiny entries' digits.
        scaled = products / lengths
        following = np.linalg.solve(scaled[:, columns] / lengths.T, scaled) / lengths
        following[:, columns] = np.eye(len(kept))
        # Measure the change as one in the predictions, in units of the columns that remain.
        change = np.linalg.norm((following - vectors) * lengths) / np.linalg.norm(
            np.append(np.delete(following * lengths, columns, axis=1), math.sqrt(threshold))
        )
        if not change <= _SLOWEST_RATE * last_change:
            return None
        vectors, last_change = following, float(change)
        predictions, products = block.products(vectors)

    # Rayleigh-Ritz, by an SVD of the predictions, as the eigenvalues can differ greatly too.
    root = np.linalg.cholesky(vectors @ vectors.T)
    predictions = solve_triangular(root, predictions * np.sqrt(weights), lower=True)
    triangle = np.asarray(np.linalg.qr(predictions.T, mode="r"))
    _, singular_values, rotation = accurate_svd(triangle)
    vectors = rotation @ solve_triangular(root, vectors, lower=True)
    return Dominant(singular_values**2, vectors, dependent_variance)


def _independent(covariance: Array, threshold: float) -> Indices:
    """Return the columns that each add a variance over `threshold`, by pivoted Cholesky."""
    root, pivots, rank, _ = lapack.dpstrf(covariance, tol=threshold)
    pivots, added = pivots[:rank] - 1, root.diagonal()[:rank] ** 2
    is_kept = added > np.maximum(threshold, _DEPENDENT * covariance.diagonal()[pivots])
    return np.asarray(pivots[is_kept], dtype=np.intp)
