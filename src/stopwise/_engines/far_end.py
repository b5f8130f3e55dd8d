"""How well plain least squares would predict, for the price of a Cholesky factorisation.

A held-out curve that has turned can fall again, if much of the target lies along a faint
direction, such as the difference of two similar columns. The far end of the path shows that.
"""

import numpy as np
from scipy.linalg import blas, cholesky, lapack

from stopwise._engines.precision import EPSILON
from stopwise._engines.problem import Problem
from stopwise._memory import blocks
from stopwise._operators.arrays import squared_norms
from stopwise._operators.devices import fetch
from stopwise._operators.feature_matrix import FeatureMatrix
from stopwise._types import Array, Indices

# This many more rows than columns give the noise's variance to about 6%.
_SPARE_ROWS = 500
# A column that the others explain but for this share of its square adds nothing to the rank.
_DEPENDENT = 1e-9
# The pivot of a row or column of zeros.
_TINY = 1e-60


def far_end_errors(problem: Problem) -> Array:
    """Return generalised cross-validation's estimate for each target, or 0 if it has none."""
    operator, rows = problem.operator, np.flatnonzero(problem.weights)
    assert isinstance(operator, FeatureMatrix)
    estimate = _by_columns if operator.n_rows > operator.n_coefs + 1 else _by_rows
    return estimate(problem, operator, rows)


def _by_columns(problem: Problem, operator: FeatureMatrix, rows: Indices) -> Array:
    """Regress on a sample of the rows. What the columns leave of the targets is the noise."""
    count, width = min(len(rows), operator.n_coefs + _SPARE_ROWS), operator.n_coefs + 1
    some = rows[np.linspace(0, len(rows) - 1, count).astype(np.intp)]
    table = np.ones((count, width + len(problem.targets)))
    for block in blocks(count, width):
        table[block, 1:width] = fetch(operator.take(some[block]))
    table[:, width:] = problem.residuals(problem.weights, some).T
    table *= np.sqrt(problem.weights[some] / problem.weights[some].sum())[:, None]
    gram = blas.dsyrk(1.0, table.T)
    least_pivots = np.sqrt(_DEPENDENT * gram.diagonal()[:width]) + 2 * _TINY
    root = _root(gram)
    if (rank := np.count_nonzero(root.diagonal()[:width] > least_pivots)) >= count:
        return np.zeros(len(problem.targets))
    noise = squared_norms(root[width:, width:].T) * count / (count - rank)
    return np.asarray(noise * len(rows) / (len(rows) - rank))


def _by_rows(problem: Problem, operator: FeatureMatrix, rows: Indices) -> Array:
    """Interpolate. Each row's error is its dual coefficient over the inverse's mean diagonal."""
    gram, roots = fetch(operator.dual().among(rows)), np.sqrt(problem.weights[rows])
    gram /= gram.diagonal().mean() or 1.0
    gram += problem.fit_intercept
    gram *= np.outer(roots, roots)
    inverse, _ = lapack.dtrtri(_root(gram.T), overwrite_c=True)
    duals = (roots * problem.residuals(problem.weights, rows)) @ inverse @ inverse.T
    return np.asarray(squared_norms(duals / squared_norms(inverse).mean()))


def _root(gram: Array) -> Array:
    """Factorise in place, with just enough of a ridge to outweigh rounding."""
    diagonal = gram.diagonal()
    ridge = np.where(diagonal > 0, 4 * len(gram) * EPSILON * diagonal, _TINY**2)
    np.fill_diagonal(gram, diagonal + ridge)
    return np.asarray(cholesky(gram, overwrite_a=True, check_finite=False))
