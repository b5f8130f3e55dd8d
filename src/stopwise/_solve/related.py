"""Holding rows out together, if the data shows that some give others away."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from stopwise._data.copies import find_copies
from stopwise._data.data import Data
from stopwise._data.folds import is_shuffled
from stopwise._engines.centred import CENTRED, CENTRED_ROWS
from stopwise._engines.replicates import ROWS_PER_COEF
from stopwise._features.base import FeatureMap
from stopwise._features.kernel import Kernel
from stopwise._operators.arrays import fetched_rows, inner_products
from stopwise._operators.decompositions import eigenpairs
from stopwise._operators.matrix_free import Products
from stopwise._solve.settings import Settings
from stopwise._solve.solution import Solution
from stopwise._solve.spread import solve_with_intervals
from stopwise._types import Indices


def solve_with_related_rows(data: Data, features: FeatureMap, settings: Settings) -> Solution:
    """Solve, with copies, or rows that were centred together, as groups."""
    if not _is_ours_to_split(data, settings):
        return solve_with_intervals(data, features, settings)
    rows = np.flatnonzero(data.weights)
    # A model with few coefficients cannot learn a row by heart.
    if isinstance(features, Kernel) or len(rows) <= ROWS_PER_COEF * data.X.shape[1]:
        data = _grouped(data, rows, find_copies(data.X, data.targets, rows))
    solution = solve_with_intervals(data, features, settings)
    if CENTRED_ROWS in solution.diagnostics and (groups := _centred(data, rows)) is not None:
        return solve_with_intervals(_grouped(data, rows, groups), features, settings)
    return solution


def _is_ours_to_split(data: Data, settings: Settings) -> bool:
    """Say whether the rows can be read, and the user has left it to us which to hold out."""
    is_open = isinstance(settings.stop, str) and settings.stop in ("auto", "cv")
    is_given = any(own is not None for own in (data.groups, data.validation, data.target_rows))
    has_rows = not (data.summarised or isinstance(data.X, Products))
    return is_open and is_shuffled(settings.cv) and has_rows and not is_given


def _grouped(data: Data, rows: Indices, codes: Indices | None) -> Data:
    return data if codes is None else data.with_groups(rows, codes)


def _centred(data: Data, rows: Indices) -> Indices | None:
    """Label the sets of rows that each add up to zero, if there are several.

    The projection on the null space of the rows' products is 1/m within a set of m, and else 0.
    """
    X = fetched_rows(data.X, rows)
    values, vectors = eigenpairs(inner_products(X, X))
    null = vectors[values < CENTRED * values.mean()]
    projection = np.abs(null.T @ null)
    count, groups = connected_components(projection > projection.diagonal() / 2 + CENTRED**2)
    return np.asarray(groups, dtype=np.intp) if 1 < count < len(rows) else None
