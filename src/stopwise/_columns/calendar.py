"""Arithmetic on days since 1970, for arrays and for a graph's tensors."""

import numpy as np

from stopwise._graph import take
from stopwise._types import Array, Indices

#: The calendar, with its weekdays, repeats after 400 years.
MONTHS = np.arange(12 * 400 + 1).astype("datetime64[M]")
_FIRSTS = MONTHS.astype("datetime64[D]").astype(float)
LENGTHS = np.diff(_FIRSTS)
# A spreadsheet stores a date as a serial number: the days since 30 December 1899. We accept the
# serial numbers of the years 1927 to 2119.
_SERIAL_EPOCH, _SERIALS = -25_569, (10_000, 80_000)


def in_month(days: Array) -> tuple[Indices, Array]:
    """Return each time's place among the MONTHS, and the days since that began."""
    days = days % _FIRSTS[-1]
    month = np.searchsorted(_FIRSTS[1:-1] - 0.5, np.floor(np.nan_to_num(days)))
    return month, days - take(_FIRSTS, month)


def numbers_as_days(numbers: Array) -> Array:
    """Read spreadsheet serial numbers, YYYYMMDD and years as days since 1970. Others give NaN."""
    is_serial = (numbers >= _SERIALS[0]) & (numbers <= _SERIALS[1])
    is_year = (numbers >= 1_000) & (numbers < 3_000) & (numbers == np.floor(numbers))
    compact = np.where(is_year, 10_000 * numbers + 101, np.floor(numbers))
    compact = np.where((compact > 1e7) & (compact < 1e8), compact, 0.0)
    year, month, day = np.floor(compact / 10_000), np.floor(compact / 100) % 100, compact % 100
    months = 12 * (year - 1970) + month - 1
    place = (months % len(LENGTHS)).astype(np.int64)
    days = np.floor(months / len(LENGTHS)) * _FIRSTS[-1] + take(_FIRSTS, place) + day - 1
    is_date = (month >= 1) & (month <= 12) & (day >= 1) & (day <= take(LENGTHS, place))
    return np.where(is_serial, numbers + _SERIAL_EPOCH, np.where(is_date, days, np.nan))
