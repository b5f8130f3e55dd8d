"""Least squares as a sequence of independent scalar problems, one for each eigendirection."""

from dataclasses import dataclass

import numpy as np

from stopwise._engines.problem import Problem
from stopwise._types import Array


@dataclass(frozen=True)
class SequenceModel:
    """The start's residuals in the eigenbasis, which is all that a formula for risk can use.

    A target's energies and its remainder add up to its mean squared error at step 0.
    """

    eigenvalues: Array  # (directions,), positive
    energies: Array  # (targets, directions)
    remainder: Array  # (targets,): what no iterate can explain
    test_variances: Array  # (directions,): of the rows to predict for
    n_rows: int  # of positive weight
    n_independent: int  # the rows, less any that are mere copies
    n_free: int  # those, less one for an intercept
    n_coefs: int


def count_independent_rows(problem: Problem) -> int:
    """Count the rows of positive weight, leaving out those that were entered more than once.

    A copy agrees with its original exactly, which would pass for proof that there is no noise.
    Equal rows are taken at their word if some differ in their targets, or if most rows have one.
    """
    operator, rows = problem.operator, np.flatnonzero(problem.weights)
    # With many rows to spare, a few copies cannot hide the noise in the others.
    if len(rows) > 5 * operator.n_coefs:
        return len(rows)
    probe = np.random.default_rng(0).standard_normal((1, operator.n_coefs))
    marks = operator.forward(probe)[0, rows]
    order = np.argsort(marks)
    is_repeat = np.diff(marks[order]) <= 1e-13 * np.abs(marks).max()
    n_repeats = int(np.count_nonzero(is_repeat))
    targets_differ = np.diff(problem.targets[:, rows[order]])[:, is_repeat].any()
    return len(rows) if targets_differ or 2 * n_repeats > len(rows) else len(rows) - n_repeats
