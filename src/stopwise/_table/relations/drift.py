"""Finding a column of dates that errors drift with."""

from collections.abc import Iterator, Sequence

import numpy as np

from stopwise._table.relations.agreement import WORTH_A_TRIAL, Agreement
from stopwise._types import Array, Indices, Mask

_DRIFT = 0.05  # the share of the errors' variance
_SHORT_PERIOD, _LONG_PERIODS = 3, 20


def drifting(days: Sequence[Array], errors: Array, predictions: Array) -> int | None:
    """Return which of some columns of dates the (rows, targets) errors drift with most, if any.

    Their level may drift, or their slope on the prediction, or their size.
    """
    deviations = predictions - predictions.mean(axis=0)
    hints, scores = (errors, errors * deviations, np.abs(errors)), []
    for own in days:
        each = (
            Agreement.of(hint[is_known], codes)
            for is_known, codes in _periods(own)
            for hint in hints
        )
        scores.append(max((z for share, z in each if share >= _DRIFT), default=0.0))
    return int(np.argmax(scores)) if max(scores, default=0) >= WORTH_A_TRIAL else None


def _periods(days: Array) -> Iterator[tuple[Mask, Indices]]:
    """Label the rows that have dates by short periods, and by long ones."""
    distinct, codes = np.unique(days[is_known := ~np.isnan(days)], return_inverse=True)
    if len(distinct) > 2:
        for length in {_SHORT_PERIOD, -(-len(distinct) // _LONG_PERIODS)}:
            yield is_known, codes // length
