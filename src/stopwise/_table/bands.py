"""How much each column's effect varies from fold to fold.

The folds' stacks give the grouped jackknife (Efron and Stein, 1981). Each also has the noise of its
own training, which the whole model averages out, so the standard errors tend to be too large.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from stopwise._columns.encoders.base import Encoder
from stopwise._memory import blocks
from stopwise._operators.arrays import as_dense
from stopwise._operators.numba_loops import MANY_ROWS
from stopwise._table.grids import Grid, side_by_side
from stopwise._table.members.likelihood import single
from stopwise._table.stack import Stack
from stopwise._table.trials import Trials
from stopwise._types import Array, Indices, Matrix

# A member that is not a sum is measured at a few values of a number, against as many rows as
# _PREDICTIONS in each fold allow.
_VALUES, _PREDICTIONS, _MOST_ROWS = 9, 1_500, 16


def standard_errors(
    trials: Trials,
    encoders: Sequence[Encoder],
    grids: Sequence[Grid],
    rows: Matrix,
    leading: Indices,
) -> list[Array]:
    """Return the (values, targets) errors of each column's `Stack.scores`, or NaN if unknown.

    Unless the stack is a sum, only the `leading` columns are measured, against some of the `rows`.
    """
    stacks, owners, n_targets = trials.stacks, trials.features.columns, trials.stack.n_targets
    errors = [single(np.full((len(grid.values), n_targets), np.nan)) for grid in grids]
    if len(stacks) < 2 or not (X := side_by_side(grids, owners)).size:
        return errors
    is_curved = any(not member.as_sum for _, member in trials.stack.used)
    wanted = [own for own in (leading if is_curved else range(len(grids))) if errors[own].size]
    chosen = {own: np.arange(len(grids[own].values)) for own in wanted}
    for own in (own for own in wanted if encoders[own].is_ordered):
        chosen[own] = grids[own].thinned(_VALUES, is_ordered=True)
    n_values = sum(map(len, chosen.values()))
    rows = as_dense(rows[: int(np.clip(_PREDICTIONS // max(n_values, 1), 1, _MOST_ROWS))])
    changed = [np.where(owners == own, X[chosen[own], None], rows) for own in wanted if is_curved]

    def effects(stack: Stack) -> list[Array]:
        terms = _terms(stack, X, owners)
        each = [terms[: len(grids[own].values), own] for own in wanted]
        if changed:
            means = _curved(
                stack, np.concatenate(changed), is_sparse=sparse.issparse(trials.training.X)
            )
            ends = np.cumsum([len(chosen[own]) for own in wanted])
            for own, total, few in zip(wanted, each, np.split(means, ends[:-1]), strict=True):
                total += np.transpose(
                    [np.interp(range(len(total)), chosen[own], at) for at in few.T]
                )
        return each

    for own, of_folds in zip(wanted, zip(*trials.map(effects, stacks), strict=True), strict=True):
        values = np.array(of_folds)
        values -= np.average(values, axis=1, weights=grids[own].counts, keepdims=True)
        if n_targets > 1:  # a class's score less the mean of the others'
            values = (values - values.mean(axis=2, keepdims=True)) * n_targets / (n_targets - 1)
        errors[own][:] = np.sqrt((len(stacks) - 1) * values.var(axis=0))
    return errors


def _terms(stack: Stack, X: Array, owners: Indices) -> Array:
    """Return what the members that are sums add, as (rows, columns, targets)."""
    terms = np.zeros((len(X), owners.max() + 1, stack.n_targets))
    for slope, member in zip(stack.combiner.slopes, stack.members.values(), strict=True):
        if slope and (own := member.as_sum):
            for rows in own.ramps.blocks(X):
                terms[rows] += slope * own.terms(own.ramps(X[rows]), owners)
    return terms


def _curved(stack: Stack, X: Array, *, is_sparse: bool) -> Array:
    """Return the mean of what the other members add, for each of some (sets, rows) features."""
    flat, total = np.concatenate(X), np.zeros((X.shape[0] * X.shape[1], stack.n_targets))
    for index, member in stack.used:
        for rows in () if member.as_sum else blocks(len(flat), 1, MANY_ROWS - 1):
            own = sparse.csr_array(flat[rows]) if is_sparse else flat[rows]
            total[rows] += stack.combiner.slopes[index] * member(own)
    return np.asarray(total.reshape(*X.shape[:2], -1).mean(axis=1))
