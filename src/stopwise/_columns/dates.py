"""Parsing dates and times of day from text. Both are returned in units of days."""

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from stopwise._columns.numbers import with_ascii_digits
from stopwise._types import Array, Mask

_CLOCK = r"(?i)^([0-9]{1,2}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))? ?(?:([ap])m)?$"
_HOUR = r"(?i)^(1[0-2]|0?[1-9])( ?[ap]m)$"
_DOTTED_CLOCK = r"([0-9]{1,2})\.([0-9]{2})\.([0-9]{2})$"
_THEN_TIME = r"(,?[ T][0-9]{1,2}:.*)?"
_YEAR_FIRST = rf"[0-9]{{4}}([-/][0-9]{{1,2}}|[-/.][0-9]{{1,2}}[-/.][0-9]{{1,2}}{_THEN_TIME})"
_YEAR_LAST = r"^([0-9]{1,2})([-/.])([0-9]{1,2})[-/.]([0-9]{4}|[0-9]{2})((?:,? [0-9].*)?)$"
_MONTH_AND_YEAR = r"^(0?[1-9]|1[0-2])/([12][0-9]{3})$"
# A period is read as its first day.
_QUARTER = (
    r"(?i)^(?:(?P<a>[12][0-9]{3})[-/ ]?Q(?P<b>[1-4])|Q(?P<c>[1-4])[-/ ]?(?P<d>[12][0-9]{3}))$"
)
_WEEK, _NUMBERED_MONTH = r"[12][0-9]{3}-?W[0-9]{2}", r"^([12][0-9]{3})M([01][0-9])$"
_SPAN = r"^([0-9]{4}-[0-9]{2}-[0-9]{2})/[0-9]{4}-[0-9]{2}-[0-9]{2}$"
# Two-digit years up to 68 are read as 20xx, and the others as 19xx.
_CENTURIES = {"[0-5][0-9]|6[0-8]": 20, "69|[7-9][0-9]": 19}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"[0-9]{1,2}(st|nd|rd|th)?\.?"
_MONTH_NAMED = (
    rf"(?i)([a-z]+,? )?(({_DAY}[- /]?{_MONTH}|{_MONTH}[- /]{_DAY}),?[- /]?([0-9]{{2}}){{1,2}}"
    rf"{_THEN_TIME}|{_MONTH}[- /][0-9]{{4}})"
)
# These need no century: 2006-Jan-02, and the form of C's ctime, Mon Jan  2 15:04:05 2006.
_YEAR_AND_MONTH_NAMED = (
    rf"(?i)([12][0-9]{{3}}[- /]{_MONTH}[- /]{_DAY}{_THEN_TIME}|"
    rf"[a-z]{{3}} {_MONTH} +{_DAY} [0-9]{{2}}(:[0-9]{{2}}){{2}} [12][0-9]{{3}})"
)
_MONTH_AND_TWO_DIGITS = (
    r"(?i)(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|"
    r"oct(ober)?|nov(ember)?|dec(ember)?)[- /]'?[0-9]{2}"
)
# These formats read a cell as "mixed" does, unless its year is early or it has a leap second.
_CLEAR_FORMAT = (
    r"(%d[-./ ]*%[bB]|%[bB][-./ ]*%d)[-,./ ]*%Y(,? (%H:%M(:%S(\.%f)?)?( ?%z)?|%I:%M(:%S)? ?%p))?"
)
_USUAL_TIME = r",? [0-9]+(:[0-5][0-9]){1,2}[^:]*([-+][0-9]+:[0-9]+)?"
_IS_NAMED, _FORMATS_TRIED = rf"[^:]*[a-zA-Z]{{3}}[^:]*[12][0-9]{{3}}({_USUAL_TIME})?", 3


def as_days(times: pd.Series) -> Array:
    """Return the days since 1970, in UTC where the times have a zone."""
    instants = pd.to_datetime(times, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    return np.asarray((instants - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def read_dates(text: pd.Series, day_first: bool) -> Array:
    """Return the date in each cell, or NaN if it holds none."""
    if text.str.fullmatch(_YEAR_FIRST).all():  # the usual form needs none of the steps below
        return _read_any(text)
    text = with_ascii_digits(text).str.replace(f" {_DOTTED_CLOCK}", r" \1:\2:\3", regex=True)
    text = _first_days(text)
    dates = text.where(text.str.fullmatch(_YEAR_FIRST) | text.str.fullmatch(_YEAR_AND_MONTH_NAMED))
    named = text[text.str.fullmatch(_MONTH_NAMED)]
    dates = dates.fillna(_with_century(named, r"^([^:]*[^0-9:])"))
    if len(months := text[text.str.fullmatch(_MONTH_AND_TWO_DIGITS)]):
        dates = dates.fillna("1 " + months.str[:3] + " " + _with_century(months.str[-2:], "^()"))
    if len(parts := _year_last(text)):
        day, month = (parts[0], parts[2]) if day_first else (parts[2], parts[0])
        year = _with_century(parts[3], "^()")
        iso = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4]
        # Leave out months over 12, because pandas would silently swap the month and the day.
        dates = dates.fillna(iso.where(month.astype(int) <= 12))
    days = np.full(len(dates), np.nan)
    # format="mixed" is fifty times slower on month names, so first try a few cells' own formats.
    is_named = dates.str.fullmatch(_IS_NAMED).to_numpy(bool, na_value=False)
    for _ in range(_FORMATS_TRIED):
        left = np.flatnonzero(is_named & np.isnan(days))
        guess = guess_datetime_format(dates.iloc[left[len(left) // 2]]) if left.size else None
        if not (guess and re.fullmatch(_CLEAR_FORMAT, guess)):
            break
        days[left] = read_formatted(dates.iloc[left], guess)
    left = np.isnan(days)
    days[left] = _read_any(dates[left])
    return days


def _read_any(text: pd.Series) -> Array:
    return as_days(pd.to_datetime(text, format="mixed", errors="coerce", utc=True))


def check_format(date_format: str) -> None:
    """Raise unless this is a format of `strptime` that has a year."""
    try:
        read_formatted(pd.Series(["x"]), date_format)
    except (ValueError, re.error):
        pass
    else:
        if re.search("%[YyG]", date_format):
            return
    raise ValueError(
        f"date_format= takes a format with a year, such as %d/%m/%Y or %b-%y, not {date_format!r}."
    )


def check_first_year(year: Any) -> None:
    """Raise unless this is None, or a year of four digits."""
    if not (year is None or (isinstance(year, int | np.integer) and 1_000 <= year < 3_000)):
        raise ValueError(f"first_year= takes a year of four digits, such as 1930, not {year!r}.")


def read_formatted(text: pd.Series, date_format: str) -> Array:
    """Return the date in each cell that has this format, and NaN for the others."""
    # pandas reads "now" and "today" as the present under any format.
    text = text.where(text.str.contains("[0-9]"))
    return as_days(pd.to_datetime(text, format=date_format, errors="coerce", utc=True))


def days_or_years(text: pd.Series) -> Mask:
    """Say which cells are like Jan-12, if the number in each of them could be a day."""
    is_short = text.str.fullmatch(_MONTH_AND_TWO_DIGITS).to_numpy(bool)
    return np.asarray(is_short & text[is_short].str[-2:].astype(int).between(1, 31).all())


def implied_day_first(text: pd.Series) -> tuple[bool | None, bool | None]:
    """Say whether the day comes first: as the cells show, and as is customary or makes no odds."""
    parts = _year_last(text)
    first, second = parts[0].astype(int), parts[2].astype(int)
    margin = np.sum(first > 12) - np.sum(second > 12)
    # Dates with points, such as 01.02.2024, have the day first by convention.
    is_customary = np.all((parts[1] == ".") | (first == second))
    return bool(margin > 0) if margin else None, True if is_customary else None


def has_day_month_order(text: pd.Series) -> bool:
    """Say whether any cell is a date that could have its day or its month first."""
    return bool(_is_year_last(text).any())


def lack_century(text: pd.Series) -> Mask:
    """Say which cells have no year of four digits."""
    return np.asarray(~text.str.contains("[0-9０-９]{4}"), dtype=bool)


def may_have_year_first(text: pd.Series) -> Mask:
    """Say which cells are like 24/01/31, if the column's first numbers look like its years."""
    parts = _year_last(text[is_short := lack_century(text)])
    first, last = parts[0].astype(int), parts[3].astype(int)
    # The first number may be the year if it is always over 12, and varies much less than the last.
    is_year_first = first.min() > 12 and last.max() <= 31 and last.nunique() > 2 * first.nunique()
    return np.asarray(is_short & is_year_first)


def read_clock(text: pd.Series) -> Array:
    """Return the time of day in each cell, or NaN if it holds none."""
    text = text.str.replace(f"^{_DOTTED_CLOCK}", r"\1:\2:\3", regex=True)
    text = text.str.replace(_HOUR, r"\1:00\2", regex=True)
    parts = text[text.str.fullmatch(_CLOCK)].str.extract(_CLOCK)
    hour, minute, second = (parts[index].astype(float).fillna(0) for index in range(3))
    hour = hour.where(parts[3].isna(), hour % 12 + 12 * parts[3].isin(["p", "P"]))
    days = (hour + (minute + second / 60) / 60) / 24
    return np.asarray(days.where(days <= 1).reindex(text.index))


def _first_days(text: pd.Series) -> pd.Series:
    """Write periods, such as 03/2024, 2024Q1 and 2024-W05, as the dates on which they start."""
    text = text.str.replace(_MONTH_AND_YEAR, r"\2-\1", regex=True)
    if not text.str.contains("[QqWM]|[0-9]/[0-9]{4}-").any():
        return text
    text = text.str.replace(_NUMBERED_MONTH, r"\1-\2", regex=True)
    text = text.str.replace(_SPAN, r"\1", regex=True)
    parts = text[text.str.fullmatch(_QUARTER)].str.extract(_QUARTER)
    months = 3 * parts["b"].fillna(parts["c"]).astype(int) - 2
    text.loc[parts.index] = parts["a"].fillna(parts["d"]) + "-" + months.astype("str")
    weeks = text[text.str.fullmatch(_WEEK)].str.replace("-", "") + "1"
    text.loc[weeks.index] = pd.to_datetime(weeks, format="%GW%V%u", errors="coerce").astype("str")
    return text


def _with_century(text: pd.Series, before: str) -> pd.Series:
    """Add the century to a two-digit year that ends the date and follows the pattern `before`."""
    for digits, century in _CENTURIES.items():
        short = f"{before}({digits})({_THEN_TIME})$"
        # Matching is far faster than replacing with groups, so replace only where it is needed.
        is_short = text.str.fullmatch(short)
        text = text.mask(
            is_short, text[is_short].str.replace(short, rf"\g<1>{century}\2\3", regex=True)
        )
    return text


def _year_last(text: pd.Series) -> pd.DataFrame:
    """Split dates such as 31/01/2024 into a number, a mark, a number, the year and the time."""
    return text[_is_year_last(text)].str.extract(_YEAR_LAST)


def _is_year_last(text: pd.Series) -> pd.Series:
    # A cell such as 1.2.10 is more likely a version number than a date.
    is_version = text.str.fullmatch(r"([0-9]\.[0-9]+|[0-9]+\.[0-9])\.[0-9]{2}")
    return text.str.fullmatch(_YEAR_LAST) & ~is_version
