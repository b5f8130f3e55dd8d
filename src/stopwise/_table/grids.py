"""The values of each column at which its effect is shown, and the rows that are near each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stopwise._columns.column import Column
from stopwise._columns.encoders.base import Encoder
from stopwise._columns.encoders.number import Number
from stopwise._operators.arrays import as_dense
from stopwise._records import record
from stopwise._table.features import Features
from stopwise._table.members.ramps import Ramps
from stopwise._types import Array, Indices, Mask, Matrix

_QUANTILES, _MOST_LABELS, _MOST_ROWS = 41, 100, 20_000
_LEVELS = np.linspace(0, 1, _QUANTILES)
# A rating table lists every value of a column that has no more than this, and otherwise those at
# which its curve bends. Dates and codes bend at nearly every value.
_MOST_NUMBERS, _MOST_OTHERS = 200, 5_000


@record
@dataclass(frozen=True)
class Grid:
    """Some of a column's values in training, and their features. A missing value comes last."""

    values: NDArray[Any]  # numbers, days since 1970, fractions of a day, labels or words
    features: Matrix  # (values, the column's features): the mean of the rows that have each
    counts: Indices | None = None  # of the rows that have each label, or are nearest each number

    def places(self, encoder: Encoder, column: Column) -> Indices:
        """Return the position of each row's value, or of the nearest, or -1 if it has none."""
        if encoder.is_ordered:
            return _nearest(self.values, encoder.values(column))
        return _labelled(self.values, *encoder.labelled_rows(column, np.arange(len(column.cells))))

    def thinned(self, count: int, *, is_ordered: bool) -> Indices:
        """Return the positions of at most so many values: evenly spread, or else the commonest."""
        if is_ordered and len(self.values) > count:
            n_known = np.count_nonzero(~np.isnan(self.values))
            known = np.linspace(0, n_known - 1, count - (n_known < len(self.values))).round()
            return np.append(known.astype(np.intp), np.arange(n_known, len(self.values)))
        sizes = np.zeros(len(self.values)) if self.counts is None else self.counts
        return np.sort(np.argsort(-sizes, kind="stable")[:count])


def grids_of(
    encoders: Sequence[Encoder],
    columns: Sequence[Column],
    features: Features,
    encoded: Matrix,
    rating: Ramps | None = None,
) -> tuple[list[Grid], list[Indices]]:
    """Return each column's grid, and its `places` for the rows, which are also given `encoded`.

    Given the ramps of a `rating` table, a grid has all that is needed to look a row up.
    """
    n_rows, owners = encoded.shape[0], features.columns
    rows = np.arange(0, n_rows, 1 if rating else 1 + n_rows // _MOST_ROWS)
    X = features(encoded if len(rows) == n_rows else encoded[rows])
    X, grids, places = X.tocsc() if sparse.issparse(X) else X, [], []
    by_column = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
    for encoder, column, own in zip(encoders, columns, by_column, strict=True):
        if encoder.is_ordered:
            numbers = encoder.values(column)
            if rating:
                values, means = _at_knots(encoder, numbers, X, own, features, rating)
            else:
                values, chosen = _quantiles(numbers[rows])
                means = X[:, own][chosen]
            places.append(_nearest(values, numbers))
            counts = np.bincount(places[-1] + 1, minlength=len(values) + 1)[1:]
        else:  # the labels are those that the encoder keeps, so none is text that few rows share
            is_text = encoder.kind == "text"  # which is slow to read, and has many labels a row
            labels, rows_with = encoder.labelled_rows(
                column, rows if is_text else np.arange(n_rows)
            )
            sampled = rows_with if rows_with.shape[1] == len(rows) else rows_with[:, rows]
            chosen = _commonest(labels, sampled, n_rows if rating and not is_text else _MOST_LABELS)
            values, sampled = np.array(labels, dtype=object)[chosen], sampled[chosen]
            means = sampled @ X[:, own] / sampled.sum(axis=1)[:, None]
            shares = rows_with.sum(axis=1)[chosen] / rows_with.shape[1]
            counts = np.rint(n_rows * shares).astype(np.intp)
            places.append(np.zeros(0, np.intp) if is_text else _labelled(values, labels, rows_with))
        means = sparse.csr_array(means) if sparse.issparse(means) else means
        grids.append(Grid(values, means, counts.astype(np.min_scalar_type(-n_rows - 1))))
    return grids, places


def side_by_side(grids: Sequence[Grid], owners: Indices) -> Array:
    """Return the features of rows, of which the first has each grid's first value, and so on."""
    X = np.zeros((max(len(grid.values) for grid in grids), len(owners)))
    order, start = np.argsort(owners, kind="stable"), 0
    for grid in grids:
        count, width = grid.features.shape
        X[:count, order[start : (start := start + width)]] = as_dense(grid.features)
    return X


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


def _at_knots(
    encoder: Encoder, numbers: Array, X: Array, own: Indices, features: Features, ramps: Ramps
) -> tuple[Array, Array]:
    """Return values between which a column's curve is straight, and its `own` features there."""
    values, rows = np.unique(numbers, return_index=True)
    X, is_plain = X[:, own][rows], isinstance(encoder, Number)
    if len(values) > (_MOST_NUMBERS if is_plain else _MOST_OTHERS):
        is_knot: Mask = np.isnan(values)
        is_knot[[0, -1 - int(is_knot[-1])]] = True
        for made, warp in enumerate(features.warps, features.warps_made.start):
            if warp.feature == own[0]:
                is_knot |= np.isin(X[:, 0], warp.inputs)
                is_knot |= np.isin(X[:, own == made][:, 0], ramps.knots(made))
        values, X = values[is_knot], X[is_knot]
    if isinstance(encoder, Number) and np.isnan(values[-1]) and encoder.mean not in values:
        # Gaps were read as the mean, so the curve may bend there too.
        at_mean = np.where(own < features.warps_made.start, 0, X[-1])
        place = values.searchsorted(encoder.mean)
        values, X = np.insert(values, place, encoder.mean), np.insert(X, place, at_mean, axis=0)
    return values, X


def _commonest(labels: Sequence[str | None], rows_with: Matrix, most: int) -> Indices:
    counts = rows_with.sum(axis=1)
    common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), most)]
    return np.array(sorted(common, key=lambda index: (labels[index] is None, index)), np.intp)


def _nearest(values: Array, numbers: Array) -> Indices:
    known = values[~np.isnan(values)]
    places = ((known[1:] + known[:-1]) / 2).searchsorted(numbers)
    places[np.isnan(numbers)] = len(known) if len(known) < len(values) else -1
    return places.astype(np.min_scalar_type(-len(values) - 1))


def _labelled(values: NDArray[Any], labels: Sequence[str | None], rows_with: Matrix) -> Indices:
    numbers = {value: number for number, value in enumerate(values, start=1)}
    places = np.array([numbers.get(label, 0) for label in labels]) @ rows_with - 1
    return np.asarray(places, dtype=np.min_scalar_type(-len(values) - 1))
