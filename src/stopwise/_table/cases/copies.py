"""Remembering the targets of rows that recur."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from stopwise._columns.column import Column
from stopwise._columns.inputs import Traced
from stopwise._columns.keys import PRIME, factors, keys_from
from stopwise._data.groups import sums_by
from stopwise._graph import Blocks, positions_in, take
from stopwise._memory import blocks
from stopwise._records import record
from stopwise._table.cases.base import Case, Marks, Met, Scale
from stopwise._table.judge import Judge
from stopwise._types import Array, Indices, Mask, Matrix

_STEPS = 2.0**13  # in a standard deviation. Features are rounded to whole numbers of them.
_MOST_TERMS = 2**12
# How many rows the stack's own prediction may count as. The least keeps probabilities from 0 and 1.
_PRIORS = np.geomspace(0.1, 30, 16)
_CLEAR_GAIN = 0.98  # of the held-out loss


@record
@dataclass(frozen=True)
class Copies(Case):
    """Moves a row's prediction towards the mean target of the training rows that equal it.

    Its interval keeps its width. Copies agree exactly in a table that was given twice, and that
    says nothing of a new row that happens to equal them.
    """

    is_read: Mask  # whether each encoded feature is part of the key
    keys: Indices  # ascending
    counts: Array  # with weights, in rows of average weight
    sums: Array  # (keys, outputs), of the targets
    prior: float
    scale: Scale

    @classmethod
    def fit(cls, judge: Judge, X: Matrix, is_read: Mask) -> "Copies | None":
        """Predict each row from its copies too. Return None unless that clearly helps."""
        keys, codes = np.unique(keys_of(X, is_read), return_inverse=True)
        weights = (judge.weights / judge.weights.mean())[:, None]
        counts, sums = sums_by(codes, weights), sums_by(codes, weights * judge.targets)
        rows, held_out = judge.scored, judge.held_out
        others = (sums[codes] - weights * judge.targets)[rows], (counts[codes] - weights)[rows]
        losses = [
            judge.loss(rows, _shrunk(judge.scale, held_out[rows], *others, prior))
            for prior in _PRIORS
        ]
        if min(losses) >= _CLEAR_GAIN * judge.loss(rows, held_out[rows]):
            return None
        return cls(is_read, keys, counts, sums, float(_PRIORS[np.argmin(losses)]), judge.scale)

    def meet(self, column_at: Callable[[int], Column], X: Matrix) -> Met:
        positions = positions_in(self.keys, keys_of(X, self.is_read))
        return Met(rows := np.flatnonzero(positions >= 0), positions[rows])

    def traced(self, columns: Sequence[Traced], X: Blocks) -> tuple[Any, Any]:
        projections = X.mapped(_digits) @ (factors(len(self.is_read)) * self.is_read[:, None])
        positions = positions_in(self.keys, keys_from(projections))
        return positions >= 0, positions

    def outputs(self, marks: Marks, X: Matrix, outputs: Array) -> Array:
        sums, counts = take(self.sums, marks), take(self.counts, marks)
        return _shrunk(self.scale, outputs, sums, counts, self.prior)


def keys_of(X: Matrix, is_read: Mask) -> Indices:
    """Return a key for each row, from the features that are read."""
    own, projections = factors(len(is_read)) * is_read[:, None], np.zeros((X.shape[0], 2))
    for rows in blocks(X.shape[0], 1 if sparse.issparse(X) else X.shape[1]):
        digits = X[rows].copy()
        values = digits.data if sparse.issparse(X) else digits
        values[:] = _digits(values)
        for some in blocks(len(is_read), 1, _MOST_TERMS):
            projections[rows] += digits[:, some] @ own[some] % PRIME
    return keys_from(projections)


def _digits(values: Array) -> Array:
    return np.fmod(np.rint(values * _STEPS), PRIME)


def _shrunk(scale: Scale, outputs: Array, sums: Array, counts: Array, prior: float) -> Array:
    return scale.outputs((prior * scale.means(outputs) + sums) / (prior + counts))
