"""Trying the Krylov engine before a large decomposition, which it can often make unnecessary.

On noisy data, a few passes over X give the path well past its best stop. But a held-out curve that
has risen can fall again if much of y lies along an eigenvector with a small eigenvalue, such as the
difference of two similar columns. So the result is kept only if plain least squares, the far end
of the path, would predict no better. That check costs one Cholesky factorisation.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import blas, cholesky, lapack

from stopwise._data.data import Data
from stopwise._engines.engine import Need, Plan
from stopwise._engines.krylov import FULL
from stopwise._engines.path import Limit, Path
from stopwise._engines.precision import EPSILON
from stopwise._engines.problem import Problem
from stopwise._memory import blocks
from stopwise._operators.arrays import as_dense, squared_norms
from stopwise._operators.devices import fetch
from stopwise._operators.feature_matrix import FeatureMatrix
from stopwise._operators.linear import Dense, Sparse
from stopwise._solve.engines import Outcome, run
from stopwise._solve.method import Method, Shape, folds_for
from stopwise._solve.settings import Settings
from stopwise._types import Array, Indices
from stopwise.stopping._held_out import HeldOutLoss
from stopwise.stopping._rule import Choice

# Noisy data usually needs up to this many passes. A trial that can afford fewer is not made.
_FEWEST_PASSES = 120
# Residual degrees of freedom for estimating the noise variance: sqrt(2 / 500) is a 6% error.
_SPARE_ROWS = 500
# Sparse trials have several targets, of which one would often fail by that error alone.
_SPARSE_MARGIN = 1.15
# A column is linearly dependent if earlier ones explain all but this fraction of its squared norm.
_DEPENDENT = 1e-9
# The Cholesky pivot that a row or column of zeros is given, so that the factorisation succeeds.
_TINY = 1e-60


def trial_passes(method: Method, settings: Settings) -> int:
    """Return how many passes to try, or 0 if the user's settings or the shape rule a trial out."""
    is_decomposed = method.engine == "spectral" and method.rule._holds_out
    is_allowed = is_decomposed and settings.engine == "auto" and settings.stop != "loo"
    return _affordable_passes(method.shape) if is_allowed else 0


def try_krylov(
    data: Data, problem: Problem, plan: Plan, method: Method, settings: Settings
) -> Outcome | None:
    """Run the Krylov engine for a few passes. Return its result if conclusive, or else None."""
    if not (passes := trial_passes(method, settings)):
        return None
    assert isinstance(method.rule, HeldOutLoss)
    rule = replace(method.rule)  # a copy, as a rule may remember the scores that it has seen
    if Need.LEAVE_ONE_OUT in plan.needs:  # which this engine lacks
        rule = replace(rule, _name="cv")
        problem = replace(problem, folds=folds_for(data, method._replace(rule=rule), settings))
    plan = replace(plan, needs=rule._needs)
    plan.report(f"trying {passes} passes of the Krylov engine first")
    operator, dual = problem.operator, None
    if isinstance(operator, Dense) and operator.is_wide and problem.start is None:
        # Passes over XX' are cheaper than passes over wide X, and the decomposition needs it too.
        n_values = operator.n_entries + operator.n_rows**2
        problem.budget.require(n_values, "XX'", "Use engine='krylov', which reads X in blocks.")
        dual = operator.dual()
    # A pass costs far more here than scoring the path, so first score it after fewer passes.
    effort = FULL._replace(first=32, optional=passes, largest=passes)
    outcome = run("krylov", rule, problem, plan, effort=effort, dual=dual)
    return outcome if _is_conclusive(problem, outcome.path, outcome.choice) else None


def _affordable_passes(shape: Shape) -> int:
    """Return the passes that cost about half as much as decomposing, if they might be enough."""
    if shape.kind == "sparse":
        return FULL.optional if shape.is_faster_by_products else 0
    if shape.kind != "dense" or shape.rows > 10 * shape.columns:
        return 0
    passes = min(shape.rows, shape.columns) // (10 * shape.targets)
    return passes if passes >= _FEWEST_PASSES else 0


def _is_conclusive(problem: Problem, path: Path, choice: Choice) -> bool:
    """Say whether a longer path could hardly have changed the choice."""
    if path.horizon == math.inf or path.limit not in (Limit.KRYLOV_LIMIT, Limit.ILL_CONDITIONED):
        return True
    if choice.extension:
        return False
    margin = _SPARSE_MARGIN if isinstance(problem.operator, Sparse) else 1
    errors = path.losses(choice.stop[:, None])[:, 0]
    return bool(np.all(errors <= margin * far_end_errors(problem)))


def far_end_errors(problem: Problem) -> Array:
    """Return each target's error under least squares, by GCV, or 0 if that has no estimate."""
    operator, rows = problem.operator, np.flatnonzero(problem.weights)
    assert isinstance(operator, FeatureMatrix)
    estimate = _by_columns if operator.n_rows > operator.n_coefs + 1 else _by_rows
    return estimate(problem, operator, rows)


def _by_columns(problem: Problem, operator: FeatureMatrix, rows: Indices) -> Array:
    """For tall X, estimate the noise from a least-squares fit to a sample of the rows."""
    count, width = min(len(rows), operator.n_coefs + _SPARE_ROWS), operator.n_coefs + 1
    some = rows[np.linspace(0, len(rows) - 1, count).astype(np.intp)]
    table = np.ones((count, width + len(problem.targets)))
    for block in blocks(count, width):
        table[block, 1:width] = fetch(as_dense(operator.take(some[block])))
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
    """For wide X, which interpolates: GCV's residuals are K⁻¹y / mean(diag K⁻¹), with K = XX'."""
    gram, roots = fetch(operator.dual().submatrix(rows)), np.sqrt(problem.weights[rows])
    gram /= gram.diagonal().mean() or 1.0
    gram += problem.centres
    gram *= np.outer(roots, roots)
    inverse, _ = lapack.dtrtri(_root(gram.T), overwrite_c=True)
    duals = (roots * problem.residuals(problem.weights, rows)) @ inverse @ inverse.T
    return np.asarray(squared_norms(duals / squared_norms(inverse).mean()))


def _root(gram: Array) -> Array:
    """Return the Cholesky factor, in place, adding just enough ridge to outweigh rounding."""
    diagonal = gram.diagonal()
    ridge = np.where(diagonal > 0, 4 * len(gram) * EPSILON * diagonal, _TINY**2)
    np.fill_diagonal(gram, diagonal + ridge)
    return np.asarray(cholesky(gram, overwrite_a=True, check_finite=False))
