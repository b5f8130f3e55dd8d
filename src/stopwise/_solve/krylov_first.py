"""Trying the Krylov engine before a large decomposition, which it can often make unnecessary.

On noisy data, a few passes resolve the path well past its best stop. But a held-out curve that has
risen can fall again, if much of the target lies along a small eigenvalue, such as that of the
difference of two similar columns. So the result is kept only if plain least squares, which is the
far end of the path, would predict no better. That check costs one Cholesky factorisation.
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
from stopwise._operators.arrays import squared_norms
from stopwise._operators.devices import fetch
from stopwise._operators.feature_matrix import FeatureMatrix
from stopwise._solve.engines import Outcome, run
from stopwise._solve.method import Method, Shape, folds_for
from stopwise._solve.settings import Settings
from stopwise._types import Array, Indices
from stopwise.stopping._held_out import HeldOutLoss
from stopwise.stopping._rule import Choice

# Noisy data is usually resolved past its best stop within this many passes.
_FEWEST_PASSES = 120
# This many more rows than columns give the noise's variance to about 6%.
_SPARE_ROWS = 500
# A column that the others explain but for this share of its square adds nothing to the rank.
_DEPENDENT = 1e-9
# The Cholesky pivot that a row or column of zeros is given, so that the factorisation succeeds.
_TINY = 1e-60


def trial_passes(method: Method, settings: Settings) -> int:
    """Return how many passes to try, or 0 if the user's settings or the shape rule a trial out."""
    is_decomposed = method.engine == "spectral" and isinstance(method.rule, HeldOutLoss)
    is_allowed = is_decomposed and settings.engine == "auto" and settings.stop != "loo"
    return _affordable_passes(method.shape) if is_allowed else 0


def try_krylov(
    data: Data, problem: Problem, plan: Plan, method: Method, settings: Settings
) -> Outcome | None:
    """Return what the Krylov engine finds within its passes, if that leaves no doubt."""
    if not (passes := trial_passes(method, settings)):
        return None
    assert isinstance(method.rule, HeldOutLoss)
    rule = replace(method.rule, _name="cv" if method.rule._name == "loo" else method.rule._name)
    if method.rule._name == "loo":
        problem = replace(problem, folds=folds_for(data, method._replace(rule=rule), settings))
    plan = replace(plan, needs=Need.NOTHING)
    plan.report(f"trying {passes} passes of the Krylov engine first")
    operator, dual = problem.operator, None
    if isinstance(operator, FeatureMatrix) and operator.is_wide and problem.start is None:
        # Passes over XX' are cheaper than passes over wide X, and the decomposition needs it too.
        n_values = operator.n_entries + operator.n_rows**2
        problem.budget.require(n_values, "XX'", "Use engine='krylov', which reads X in blocks.")
        dual = operator.dual()
    # These passes cost far more than reading the path does, so read it sooner than usual.
    effort = FULL._replace(first=32, fair=passes, largest=passes)
    outcome = run("krylov", rule, problem, plan, effort=effort, dual=dual)
    return outcome if _is_conclusive(problem, outcome.path, outcome.choice) else None


def _affordable_passes(shape: Shape) -> int:
    """Return the passes that cost about half as much as decomposing, if they might be enough."""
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
    return bool(np.all(path.losses(choice.stop[:, None])[:, 0] <= far_end_errors(problem)))


def far_end_errors(problem: Problem) -> Array:
    """Return each target's error under least squares, by GCV, or 0 if that has no estimate."""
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
