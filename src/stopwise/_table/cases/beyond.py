"""Rows beyond the training range, where a model stops following a trend that may go on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from stopwise._columns.column import Column
from stopwise._columns.encoders.base import Encoder
from stopwise._columns.inputs import Traced
from stopwise._graph import Blocks
from stopwise._operators.arrays import as_dense
from stopwise._records import record
from stopwise._table.cases.base import Case, Marks, Met, Predictor, Scale, hull
from stopwise._types import Array, Indices, Matrix

_LONGEST_STEP = 0.5  # of a column's range, over which its last slope is measured
_SLACK = 1e-9  # in standard deviations, for rounding


@record
@dataclass(frozen=True)
class Beyond(Case):
    """Stretches an interval to where the prediction would be, had its trend gone on.

    The trend is the model's own, along the line on which the row leaves the range.
    """

    predictor: Predictor
    scale: Scale
    features: Indices  # the encoded ones that have a range
    low: Array
    high: Array

    @classmethod
    def of(cls, encoders: Sequence[Encoder], predictor: Predictor, scale: Scale) -> Self:
        starts = np.cumsum([0, *(encoder.width for encoder in encoders)])[:-1]
        numbers = {
            start: own.scaled for start, own in zip(starts, encoders, strict=True) if own.scaled
        }
        ends = [(np.array([own.low, own.high]) - own.mean) / own.scale for own in numbers.values()]
        low, high = np.reshape(ends, (-1, 2)).T.copy()
        return cls(predictor, scale, np.array(list(numbers), dtype=np.intp), low, high)

    def meet(self, column_at: Callable[[int], Column], X: Matrix) -> Met:
        is_outside, excess = self._outside(as_dense(X[:, self.features]))
        return Met(rows := np.flatnonzero(is_outside), excess[rows])

    def traced(self, columns: Sequence[Traced], X: Blocks) -> tuple[Any, Any]:
        return self._outside(X.take(self.features))

    def _outside(self, values: Array) -> tuple[Any, Array]:
        excess = values - np.minimum(np.maximum(values, self.low), self.high)
        return (np.abs(excess) > _SLACK).any(axis=1), excess

    def bounds(
        self, marks: Marks, X: Matrix, predictions: Array, bounds: Array, coverage: float
    ) -> Array:
        ranges = np.abs(marks / np.where(self.high > self.low, self.high - self.low, 1))
        share = np.minimum(_LONGEST_STEP / ranges.max(axis=1, keepdims=True), 1)
        edge, inside = (self.predictor(self._moved(X, -marks * times)) for times in (1, 1 + share))
        lost = self.scale.steps(inside, edge) / share - self.scale.steps(edge, self.predictor(X))
        return hull(bounds, self.scale.moved(bounds, lost[:, 0]))

    def _moved(self, X: Matrix, amounts: Array) -> Matrix:
        if isinstance(X, Blocks):
            return X.plus(self.features, amounts)
        places = sparse.eye_array(X.shape[1], format="csr")[self.features]
        return X + sparse.csr_array(amounts) @ places
