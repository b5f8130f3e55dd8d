"""The values of each column at which its effect is shown."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stopwise._tables.column import Column
from stopwise._tables.encoders import Clock, Date, Encoder, Number
from stopwise._tables.text import natural_sort
from stopwise._types import Array, Indices

_QUANTILES, _MOST_LABELS = 41, 100


@dataclass(frozen=True)
class Grid:
    """Some of a column's values in training, and their features. A missing value comes last."""

    values: NDArray[Any]  # numbers, days since 1970, fractions of a day, or labels
    features: Array  # (values, the column's features)

    @classmethod
    def of(cls, encoder: Encoder, column: Column, rows: Indices, features: Array) -> "Grid":
        """Choose among these rows, which have these features."""
        if not isinstance(encoder, Number | Date | Clock):
            codes, labels = column.labels
            found, first, counts = np.unique(codes[rows], return_index=True, return_counts=True)
            common = np.argsort(-counts, kind="stable")[:_MOST_LABELS]
            row_of = {labels[found[i]] if found[i] >= 0 else None: first[i] for i in common}
            known = natural_sort([label for label in row_of if label is not None])
            values = np.array(known + [None] * (None in row_of), dtype=object)
            return cls(values, features[[row_of[label] for label in values]])
        numbers = _numbers(encoder, column)[rows]
        distinct, first = np.unique(numbers, return_index=True)
        if len(distinct) > _QUANTILES:
            quantiles = np.nanquantile(numbers, np.linspace(0, 1, _QUANTILES), method="nearest")
            first = first[np.isin(distinct, quantiles) | np.isnan(distinct)]
        return cls(numbers[first], features[first])


def _numbers(encoder: Number | Date | Clock, column: Column) -> Array:
    if isinstance(encoder, Date):
        return column.days(encoder.day_first).values
    return column.numbers() if isinstance(encoder, Number) else column.clock()
