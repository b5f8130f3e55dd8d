"""The values of each column at which its effect is shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stopwise._columns.column import Column
from stopwise._columns.encoders.base import Encoder
from stopwise._records import record
from stopwise._types import Array, Indices, Matrix

_QUANTILES, _MOST_LABELS, _MOST_ROWS = 41, 100, 20_000
_LEVELS = np.linspace(0, 1, _QUANTILES)


@record
@dataclass(frozen=True)
class Grid:
    """Some of a column's values in training, and their features. A missing value comes last."""

    values: NDArray[Any]  # numbers, days since 1970, fractions of a day, labels or words
    features: Matrix  # (values, the column's features): the mean of the rows that have each


def grids_of(
    encoders: Sequence[Encoder], columns: Sequence[Column], owners: Indices, X: Matrix
) -> list[Grid]:
    """Return each column's grid. X has the rows' features, and `owners` the column of each."""
    rows, grids = np.arange(0, X.shape[0], 1 + X.shape[0] // _MOST_ROWS), []
    sample = X[rows].tocsc() if sparse.issparse(X) else X[rows]
    features = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
    for encoder, column, own in zip(encoders, columns, features, strict=True):
        if encoder.is_ordered:
            values, chosen = _quantiles(encoder.values(column)[rows])
            means = sample[:, own][chosen]
        else:  # the labels are those that the encoder keeps, so none is text that few rows share
            values, rows_with = _commonest(*encoder.labelled_rows(column, rows))
            means = rows_with @ sample[:, own] / rows_with.sum(axis=1)[:, None]
        grids.append(Grid(values, sparse.csr_array(means) if sparse.issparse(means) else means))
    return grids


def _quantiles(numbers: Array) -> tuple[Array, Indices]:
    """Return some of the numbers, and a row that has each."""
    ordered = numbers[order := numbers.argsort()]
    n_known = int(ordered.searchsorted(np.nan))
    places = np.flatnonzero(np.diff(ordered[:n_known], prepend=-np.inf))
    if len(places) + (has_gaps := n_known < len(numbers)) > _QUANTILES:
        quantiles = ordered[np.round(_LEVELS * (n_known - 1)).astype(np.intp)]
        places = np.unique(ordered.searchsorted(quantiles))
    places = np.append(places, n_known) if has_gaps else places
    return ordered[places], order[places]


def _commonest(labels: Sequence[str | None], rows_with: Matrix) -> tuple[NDArray[Any], Matrix]:
    counts = rows_with.sum(axis=1)
    common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_LABELS)]
    chosen = sorted(common.tolist(), key=lambda index: (labels[index] is None, index))
    return np.array([labels[index] for index in chosen], dtype=object), rows_with[chosen]
