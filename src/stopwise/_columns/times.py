"""Holding rows out in the order of time."""

import numpy as np

from stopwise._columns import dates
from stopwise._columns.column import Column
from stopwise._columns.days import days_of
from stopwise._columns.kinds import kind_of
from stopwise._text import quote
from stopwise._types import Array, Indices

_FORWARD_FOLDS = 5


def times_of(column: Column) -> Array:
    """Return a column of numbers, dates or times of day as numbers in the same order."""
    kind = kind_of(column)
    if kind == "number":
        return column.numbers()
    if kind != "time of day":
        days = days_of(column)
        if (
            not column.is_temporal
            and (is_other := np.isnan(days) & (column.labels.codes >= 0)).any()
        ):
            column.raise_for_rows(
                is_other, "which is not a date.", "Correct it, or name it with --missing."
            )
        return days
    times = column.rows_of(column.parsed(dates.read_clock), "a time of day")
    if np.any(np.diff(times) < 0):
        advice = column.cell_format.advice or "Give --time the column of dates."
        raise ValueError(
            f"{quote(column.name)} holds times of day, which do not put several days in order. "
            f"{advice}"
        )
    return times


def forward_folds(times: Array) -> list[tuple[Indices, Indices]]:
    """Return folds that each train on all earlier rows. The times must not all be equal.

    scikit-learn's `TimeSeriesSplit` needs sorted rows, and would part rows of the same time.
    """
    shares = np.arange(1, _FORWARD_FOLDS + 1) / (_FORWARD_FOLDS + 1)
    second = times[times > times.min()].min()
    starts = np.unique(np.maximum(np.quantile(times, shares, method="higher"), second))
    periods = np.searchsorted(starts, times, side="right")
    return [
        (np.flatnonzero(periods < period), np.flatnonzero(periods == period))
        for period in range(1, len(starts) + 1)
    ]
