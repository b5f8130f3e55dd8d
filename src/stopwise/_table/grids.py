"""The values of each column at which its effect is shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stopwise._columns.column import Column
from stopwise._columns.encoders import Category, Clock, Date, Encoder, Number
from stopwise._columns.free_text import Text
from stopwise._types import Array, Indices, Matrix

_QUANTILES, _MOST_LABELS = 41, 100


@dataclass(frozen=True)
class Grid:
    """Some of a column's values in training, and their features. A missing value comes last."""

    values: NDArray[Any]  # numbers, days since 1970, fractions of a day, labels or words
    features: Array  # (values, the column's features): the mean of the rows that have each

    @classmethod
    def of(cls, encoder: Encoder, column: Column, rows: Indices, features: Array) -> "Grid":
        """Choose among these rows, which have these features."""
        values, rows_with = typical_values(encoder, column, rows)
        return cls(values, rows_with @ features / rows_with.sum(axis=1)[:, None])


def typical_values(encoder: Encoder, column: Column, rows: Indices) -> tuple[NDArray[Any], Matrix]:
    """Return a grid's values, and a sparse (values, rows) matrix that marks rows with each.

    Labels and words are those that the encoder keeps, so they hold no text that few rows share.
    """
    if isinstance(encoder, Text):
        return _commonest(*encoder.words_in(column, rows))
    if isinstance(encoder, Category):
        ones, _ = encoder.ones(column)
        rows_with = _marks(*ones, len(encoder.values), len(column.cells))
        return _commonest(encoder.values, rows_with[:, rows])
    numbers = _numbers(encoder, column)[rows]
    distinct, first = np.unique(numbers, return_index=True)
    if len(distinct) > _QUANTILES:
        quantiles = np.nanquantile(numbers, np.linspace(0, 1, _QUANTILES), method="nearest")
        first = first[np.isin(distinct, quantiles) | np.isnan(distinct)]
    return numbers[first], _marks(np.arange(len(first)), first, len(first), len(rows))


def _commonest(labels: Sequence[str | None], rows_with: Matrix) -> tuple[NDArray[Any], Matrix]:
    counts = rows_with.sum(axis=1)
    common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_LABELS)]
    chosen = sorted(common.tolist(), key=lambda index: (labels[index] is None, index))
    return np.array([labels[index] for index in chosen], dtype=object), rows_with[chosen]


def _marks(values: Indices, rows: Indices, n_values: int, n_rows: int) -> Matrix:
    return sparse.csr_array((np.ones(len(rows)), (values, rows)), (n_values, n_rows))


def _numbers(encoder: Number | Date | Clock, column: Column) -> Array:
    if isinstance(encoder, Date):
        return column.days(encoder.day_first).values
    return column.numbers() if isinstance(encoder, Number) else column.clock()
