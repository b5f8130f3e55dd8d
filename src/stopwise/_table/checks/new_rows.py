"""Finding new values that are unlike those in training: outside their range, or all unknown."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from stopwise._columns.column import Column
from stopwise._columns.encoders.base import Encoder
from stopwise._columns.encoders.number import UNUSUAL, Number
from stopwise._columns.notation import CHECK_UNITS
from stopwise._columns.plain_rows import FEW_ROWS
from stopwise._diagnostics import Diagnostic
from stopwise._table.ensemble import Ensemble
from stopwise._text import counted, quote_list
from stopwise._types import Array, Indices, Matrix

# A value that is outside by this many times the range's width is reported whatever its effect.
# The second is for the named members, which follow a trend only so far.
_FAR, _FAR_IF_BOUNDED = 3, 1
# A number has moved far if it has moved by half the width of the interval with this coverage.
_COVERAGE = 0.9
_LARGE_CHANGE_IN_PROBABILITY = 0.25
# The effect is computed for about this many rows at most, whose values are the furthest out.
_MOST_ROWS = 1_000
_CHECK_VALUE = "Check the value. Even if it is right, the error may be much larger than usual."


class _Outside(NamedTuple):
    """A column's unusual values, in standard deviations."""

    column: Column
    feature: int
    excess: Array  # for each row, the signed distance to the range if it is unusual, and else 0
    width: float


def range_diagnostics(ensemble: Ensemble, columns: Sequence[Column], X: Matrix) -> list[Diagnostic]:
    """Report each column that is far outside its range, and the other values with a large effect.

    The effect is the change in the prediction when the values are moved to the edge of the range.
    """
    encoders, is_bounded = ensemble.encoders, not ensemble.features.are_unchanged
    starts = np.cumsum([0, *(encoder.width for encoder in encoders)])[:-1].tolist()
    numbers = [
        (encoder.scaled, column, start)
        for encoder, column, start in zip(encoders, columns, starts, strict=True)
        if encoder.scaled
    ]
    features = [start for _, _, start in numbers]
    # Each selection of columns reads the whole of a sparse matrix, so select them all at once.
    values = X[:, features].T.toarray("C") if sparse.issparse(X) else [X[:, j] for j in features]
    found = (_outside(own, *each) for own, each in zip(values, numbers, strict=True))
    if not (outside := [each for each in found if each]):
        return []
    diagnostics, nearer, far = [], [], _FAR_IF_BOUNDED if is_bounded else _FAR
    for index, each in enumerate(outside):
        if (is_far := np.abs(each.excess) > (far * each.width or np.inf)).any():
            fact = f"{each.column.describe_rows(is_far)}, far outside its range in training."
            fact += " The model does not follow a trend that far." * is_bounded
            diagnostics.append(Diagnostic("out_of_range", fact, CHECK_UNITS))
        else:
            nearer.append(index)
    if nearer:
        rows = _furthest([outside[index] for index in nearer])
        if (moves := _large_moves(ensemble, X[rows], rows, outside, features)[nearer]).any():
            named = [outside[index].column for index in nearer]
            fact = _describe_moves(named, rows, moves, ensemble.has_classes)
            diagnostics.append(Diagnostic("out_of_range", fact, _CHECK_VALUE))
    return diagnostics


def empty_column_diagnostics(
    encoders: Sequence[Encoder], columns: Sequence[Column]
) -> list[Diagnostic]:
    """Report each column in which no row has a value like those in training."""
    if len(columns[0].cells) < FEW_ROWS:  # which may lack a known value by chance
        return []
    if not (names := [e.column for e, c in zip(encoders, columns, strict=True) if e.is_unknown(c)]):
        return []
    fact = f"In {quote_list(names)}, every value is missing, or is one that training did not have."
    return [Diagnostic("no_known_values", fact, "Check that it is written as it was in training.")]


def _outside(values: Array, encoder: Number, column: Column, feature: int) -> _Outside | None:
    low, high = ((end - encoder.mean) / encoder.scale for end in (encoder.low, encoder.high))
    if low - UNUSUAL <= values.min() and values.max() <= high + UNUSUAL:
        return None
    excess = values - np.clip(values, low, high)
    return _Outside(column, feature, np.where(np.abs(excess) > UNUSUAL, excess, 0), high - low)


def _furthest(outside: list[_Outside]) -> Indices:
    """Return the rows with each column's furthest values."""
    chosen, count = [], max(_MOST_ROWS // len(outside), 1)
    for each in outside:
        rows = np.flatnonzero(each.excess)
        chosen.append(rows[np.argsort(-np.abs(each.excess[rows]), kind="stable")[:count]])
    return np.unique(np.concatenate(chosen))


def _large_moves(
    ensemble: Ensemble, X: Matrix, rows: Indices, outside: list[_Outside], numbers: list[int]
) -> Array:
    """Return (columns, rows) moves. Each large one is put in the column that contributes most."""
    excess = np.array([each.excess[rows] for each in outside])
    features = [each.feature for each in outside]
    inside = _shifted(X, features, -excess)
    before = _outputs(ensemble, inside)
    moves = np.abs(_outputs(ensemble, X) - before).max(axis=1)
    is_large = moves > _tolerance(ensemble, inside[:1], numbers)
    # Put back one value at a time. Removing one at a time would show nothing for a kernel, whose
    # prediction is flat while any other value is far out.
    effects = np.where(excess != 0, 0.0, -1.0)
    is_shared = is_large & (np.count_nonzero(excess, axis=0) > 1)
    for index, feature in enumerate(features):
        if (own := np.flatnonzero(is_shared & (excess[index] != 0))).size:
            after = _outputs(ensemble, _shifted(inside[own], [feature], excess[[index]][:, own]))
            effects[index, own] = np.abs(after - before[own]).max(axis=1)
    is_cause = effects.argmax(axis=0) == np.arange(len(outside))[:, None]
    return np.where(is_cause & is_large, moves, 0.0)


def _shifted(X: Matrix, features: list[int], shifts: Array) -> Matrix:
    """Return a copy of X with (features, rows) shifts added to those features."""
    which, rows = np.nonzero(shifts)
    return X + sparse.csr_array((shifts[which, rows], (rows, np.take(features, which))), X.shape)


def _outputs(ensemble: Ensemble, X: Matrix) -> Array:
    """Return the predictions, or the probabilities of the classes, with a row for each row of X."""
    outputs = ensemble.outputs(X)
    if not ensemble.has_classes:
        return outputs
    if ensemble.loss._gives_probabilities:
        return np.asarray(softmax(outputs, axis=1))
    # The scores were fitted to -1 and +1, which stand for probabilities of 0 and 1.
    return (np.clip(outputs, -1, 1) + 1) / 2


def _tolerance(ensemble: Ensemble, row: Matrix, numbers: list[int]) -> float:
    """Return the largest move that is not reported. `numbers` lists the standardised features."""
    if ensemble.has_classes:
        return _LARGE_CHANGE_IN_PROBABILITY
    try:
        return float(np.ptp(ensemble.bounds(row, ensemble.outputs(row).T, _COVERAGE))) / 2
    except ValueError:
        # With too few held-out rows, use the spread of the predictions for ordinary values.
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(numbers), 50))
        own = row[:, numbers].toarray() if sparse.issparse(row) else row[:, numbers]
        ordinary = _shifted(row[np.zeros(signs.shape[1], dtype=int)], numbers, signs - own.T)
        return float(np.std(ensemble.outputs(ordinary)))


def _describe_moves(columns: list[Column], rows: Indices, moves: Array, has_classes: bool) -> str:
    """Describe the largest of the (columns, rows) moves, and name the columns of the others."""
    index, position = np.unravel_index(moves.argmax(), moves.shape)
    column, size, others = columns[index], moves[index, position], moves > 0
    others[index, position] = False
    cell = column.describe_rows(np.arange(len(column.cells)) == rows[position])
    amount = f"{size:,.0f}" if 100 <= size < 1e15 else f"{size:.2g}"
    moved = "a class's probability" if has_classes else "the prediction"
    fact = f"{cell}, outside its range in training. That moves {moved} by {amount}."
    if not others.any():
        return fact
    names = quote_list([columns[index].name for index in np.flatnonzero(others.any(axis=1))])
    count = counted(int(others.sum()), "other row")
    return f"{fact} Such values of {names} have a large effect in at least {count}."
