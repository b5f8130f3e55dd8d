"""Reading a column as days since 1970, and settling its order of day and month and its century."""

from collections.abc import Iterator, Sequence

import numpy as np

from stopwise._columns import dates
from stopwise._columns.calendar import numbers_as_days
from stopwise._columns.column import LABELS_TRIED, Column
from stopwise._diagnostics import Diagnostic
from stopwise._types import Array, Indices, Mask

# Two-digit years are first read as 1969 to 2068. That stands unless one is this year or later.
_FIRST_UNCLEAR = 2042
# The years then start after their longest gap, if it is this long and this many times the next.
_LONG_GAP, _CLEARLY = 5, 1.5
_IN_PYTHON = "Convert the column to dates, or fit with a date_format=, such as %d/%m/%Y."


def days_of(column: Column, day_first: bool | None = None, first_year: int | None = None) -> Array:
    """Return each row's day, or NaN if it has none. The arguments say how training was read."""
    if column.is_temporal:
        return column.stored_days
    return column.labels.by_row(_label_days(column, day_first, first_year))


def surprises(
    column: Column, day_first: bool | None, first_year: int | None, words: Sequence[str]
) -> Iterator[Diagnostic]:
    """Report the cells that are not dates or these known words, or are not in training's order."""
    if column.is_temporal:
        return
    if (is_unread := np.isnan(_label_days(column, day_first, first_year))).any():
        yield from column.unread(
            is_unread & ~column.labels.distinct.isin(words).to_numpy(), "a date"
        )
    if (order := day_order(column, day_first)) is not None and not given_format(column):
        how = f"with its {'month' if order else 'day'} first"
        yield from column.read_otherwise(_have_other_order(column, order), how)


def given_format(column: Column) -> str | None:
    """Return the user's format of dates, if any of the first labels has it."""
    if not (given := column.cell_format.date_format) or column.is_temporal:
        return None
    days = dates.read_formatted(column.labels.distinct.iloc[:LABELS_TRIED], given)
    return None if np.isnan(days).all() else given


def day_order(column: Column, trained: bool | None = None) -> bool | None:
    """Say whether the day comes before the month, or None if that is unknown or does not apply.

    A later file may show that it was saved in another order than training's. A frame may not.
    """
    if column.is_temporal or not column.parsed(dates.has_day_month_order):
        return None
    if form := given_format(column):
        return form.find("%d") < form.find("%m")
    if (given := column.cell_format.day_first) is not None:
        return given
    if trained is not None and column.cell_format.is_of_frame:
        return trained
    shown, customary = column.parsed(dates.implied_day_first)
    return next((order for order in (shown, trained, customary) if order is not None), None)


def window_around(days: Array) -> int | None:
    """Return the first of the hundred years that have these days in their middle, if any do."""
    first, last = _years(np.array([np.nanmin(days), np.nanmax(days)])).tolist()
    return first - (99 - last + first) // 2 if last - first < 100 else None


def _label_days(column: Column, day_first: bool | None, first_year: int | None) -> Array:
    days = np.full(len(column.labels.distinct), np.nan)
    is_short = np.zeros(len(days), dtype=bool)
    if form := given_format(column):
        days = column.parsed(dates.read_formatted, form)
        is_short = ~np.isnan(days) & ("%y" in form)
    if (is_left := np.isnan(days)).any():
        usual = _usual_days(column, is_left, day_first, is_trained=first_year is not None)
        is_short = is_short | (is_left & ~np.isnan(usual) & column.parsed(dates.lack_century))
        days = np.where(is_left, usual, days)
    if is_short.any():
        first = column.cell_format.first_year or first_year or _first_year(column, days, is_short)
        days = days.copy()
        days[is_short] = _within_century(days[is_short], first)
    if (is_left := np.isnan(days)).any():
        days = np.where(is_left, numbers_as_days(column.label_numbers), days)
    return days


def _usual_days(column: Column, is_read: Mask, trained: bool | None, *, is_trained: bool) -> Array:
    """Parse the labels in the forms that need no format. Raise if one that is read is ambiguous."""
    if not is_trained and column.parsed(dates.lack_century).any():
        column.refuse_labels(
            is_read & column.parsed(dates.days_or_years),
            "whose number could be a year or a day.",
            "If it is a year, give --date-format, such as %b-%y for Jan-12. If not, use "
            "--categorical.",
            _IN_PYTHON,
        )
        column.refuse_labels(
            is_read & column.parsed(dates.may_have_year_first),
            "whose year is unclear from two digits.",
            "Give --date-format, such as %y-%m-%d if the year comes first.",
            _IN_PYTHON,
        )
    days = column.parsed(dates.read_dates, (order := day_order(column, trained)) is not False)
    if not column.parsed(dates.has_day_month_order):
        return days
    if order is None:
        column.refuse_labels(
            is_read
            & (np.nan_to_num(days) != np.nan_to_num(column.parsed(dates.read_dates, False))),
            "and no cell shows whether the day or the month comes first.",
            "Say which, with --day-first or --month-first.",
            _IN_PYTHON,
        )
    elif (is_other := is_read & _have_other_order(column, order)).any():
        if trained is None or not column.cell_format.is_of_frame:
            column.refuse_labels(
                is_other,
                f"which is not a date with its {'day' if order else 'month'} first.",
                "Write all of the column's dates in one order.",
                _IN_PYTHON,
            )
        return np.where(is_other, column.parsed(dates.read_dates, not order), days)
    return days


def _have_other_order(column: Column, order: bool) -> Mask:
    if (is_left := np.isnan(column.parsed(dates.read_dates, order))).any():
        is_left[is_left] = ~np.isnan(dates.read_dates(column.labels.distinct[is_left], not order))
    return np.asarray(is_left)


def _first_year(column: Column, days: Array, is_short: Mask) -> int:
    """Return the start of the hundred years in which a column's two-digit years form one run."""
    read = _years(np.where(is_short, days, 0))
    if not (is_unclear := read >= _FIRST_UNCLEAR).any():
        return 1969
    years = np.unique(read[is_short] % 100)
    gaps = np.diff(years, prepend=years[-1] - 100)
    first, (longest, second) = 1900 + int(years[gaps.argmax()]), np.sort(np.append(gaps, 0))[:-3:-1]
    # Years such as 25 to 60 may be births in the last century, or payments that are yet to come.
    may_be_ahead = gaps.argmax() == 0 and first + 100 < _FIRST_UNCLEAR and years[-1] < 69
    if may_be_ahead or longest < max(_LONG_GAP, _CLEARLY * second):
        column.refuse_labels(
            is_unclear,
            "and the column does not show the century of its two-digit years.",
            "Give the earliest year that they can mean, such as --first-year 1930.",
            "Give the earliest year that they can mean, such as first_year=1930.",
        )
    return first


def _years(days: Array) -> Indices:
    years = np.floor(days).astype("datetime64[D]").astype("datetime64[Y]")
    return np.asarray(1970 + years.astype(np.intp))


def _within_century(days: Array, first_year: int) -> Array:
    """Move each day by whole centuries, to the hundred years that start with this one."""
    months = np.floor(days).astype("datetime64[D]").astype("datetime64[M]")
    moved = months - 1_200 * ((_years(days) - first_year) // 100)
    return np.asarray(days + (moved.astype("datetime64[D]") - months) / np.timedelta64(1, "D"))
