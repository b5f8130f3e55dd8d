"""Columns of dates, and of times of day."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stopwise._caching import cached_property
from stopwise._columns import dates, days
from stopwise._columns.calendar import LENGTHS, MONTHS, in_month, numbers_as_days
from stopwise._columns.column import FEWEST_SHARING, Column, Numbers
from stopwise._columns.encoders.base import Encoder, Feature, Role, gap_feature, unexpected_gaps
from stopwise._columns.encoders.number import Number
from stopwise._columns.inputs import Input, Traced
from stopwise._diagnostics import Diagnostic
from stopwise._graph import take
from stopwise._records import record
from stopwise._text import quote
from stopwise._types import Array

_PERIODS, _MONTH = {"year": 365.2425, "week": 7.0, "day": 1.0}, 365.2425 / 12
DAYS_OF_MONTH = (
    *(f"month's day {day}" for day in range(1, 32)),
    *(f"month's last day{before}" for before in ("", " but one", " but two")),
    *("month's first weekday", "month's last weekday", "quarter's last day"),
)
ENDS_OF_MONTH = "month's day 1", "month's last day"
_DECIMALS, _MOST_WORDS = 6, 15
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ISO = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}(:[0-9]{2})?)?")


@record
@dataclass(frozen=True)
class Date(Encoder):
    """Encodes dates by elapsed time, their phase in each cycle, and their day of the month."""

    kind: ClassVar = "date"
    is_ordered: ClassVar = True
    column: str
    trend: Number | None
    cycles: list[str]
    day_first: bool | None  # this and the next say how later text is read
    first_year: int | None = None
    month: Sequence[str] = ()  # those of DAYS_OF_MONTH that have features
    words: Sequence[str] = ()  # common cells that are not dates, such as "never"
    has_zone: bool | None = None  # None if the cells were not stored as datetimes
    offset: float = 0.0  # the days by which the local calendar is ahead of UTC
    #: Without rounding, one Monday's phase differs from the next one's, and ranks would part them.
    decimals: int | None = None
    #: Whether each cycle's phase is a number too, so that a curve in it can have any shape.
    has_phases: bool = False
    of_numbers: bool = False  # whether the cells were numbers, such as 20270131

    @classmethod
    def fit(
        cls,
        column: Column,
        weights: Array | None,
        *,
        has_trend: bool,
        month: Sequence[str],
        has_phases: bool,
    ) -> Self:
        """Use each cycle that fits 1.5 times into the dates' span, and exceeds their least gap."""
        numbers = Numbers.of(days.days_of(column))
        known = np.unique(numbers.values[~np.isnan(numbers.values)])
        span, gap = np.ptp(known), np.diff(known).min(initial=math.inf)

        def repeats(period: float) -> bool:
            return bool(span >= 1.5 * period and gap < 0.9 * period)

        varies = span or numbers.value_range.has_missing
        return cls(
            column.name,
            trend=Number.fit(column.name, numbers, weights) if has_trend and varies else None,
            cycles=[name for name, period in _PERIODS.items() if repeats(period)],
            day_first=days.day_order(column),
            first_year=column.cell_format.first_year or days.window_around(known),
            month=list(month) * repeats(_MONTH),
            words=_common_words(column, numbers.values),
            has_zone=_has_zone(column),
            offset=_offset(column.cells) if _has_zone(column) else 0.0,
            decimals=_DECIMALS,
            has_phases=has_phases,
            of_numbers=column.came_as_numbers,
        )

    def features(self) -> list[Feature]:
        cycles = [each for cycle in self.cycles for each in _harmonic_features(self.column, cycle)]
        cycles += [(f"{self.column}: time of the {own}", Role.NUMBER) for own in self._phased]
        month = [(f"{self.column} is the {name}", Role.TERM) for name in self.month]
        words = [(f"{self.column} is {word}", Role.FLAG) for word in self.words]
        return (self.trend.features() if self.trend else []) + cycles + words + month

    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        values, start = self.values(column), self.trend.width if self.trend else 0
        if count := 4 * len(self.cycles) + len(self._phased):
            _fill(features[start : start + count], values, self._waves)
        if self.words and not column.is_temporal:
            own = features[start + count :][: len(self.words)]
            own[:] = column.indices_in(self.words)[0] == np.arange(len(own))[:, None]
        if self.month:
            _fill(features[-len(self.month) :], np.floor(values + self.offset), self._flags)
        diagnostics = [*days.surprises(column, self.day_first, self.first_year, self.words)]
        diagnostics += self.trend.standardise(features, Numbers.of(values)) if self.trend else []
        if {self.has_zone, _has_zone(column)} == {True, False} and not np.isnan(values).all():
            fact = (
                f"The times in {quote(self.column)} have a time zone only in training, or only "
                "now. Times without one are taken as UTC."
            )
            advice = "If they are local times, give them their zone, with dt.tz_localize in pandas."
            diagnostics.append(Diagnostic("time_zone_changed", fact, advice))
        return diagnostics

    def fill(self, features: Array, cell: Any) -> bool:
        if self.words or not (time := _time_in(cell)):
            return False
        if not isinstance(cell, str) and {self.has_zone, bool(time.tzinfo)} == {True, False}:
            return False
        if blocks := self._of_calendar(np.array([day := day_in(time)])):
            features[self.trend.width if self.trend else 0 :] = np.concatenate(blocks)[:, 0]
        return not self.trend or self.trend.fill(features, day)

    @property
    def graph_input(self) -> str:
        return "doubles" if self.of_numbers else "seconds since 1970"

    def graph(self, cells: Input) -> Traced:
        if self.words:
            raise self._no_graph(f"has words among its dates, such as {quote(self.words[0])}")
        values: Any = numbers_as_days(cells.numbers) if self.of_numbers else cells.days
        own = Traced([], values, np.isnan(values) & False, cells.cells)
        own = self.trend.traced(values, cells) if self.trend else own
        return own._replace(blocks=[*own.blocks, *(each.T for each in self._of_calendar(values))])

    def _of_calendar(self, values: Array) -> list[Array]:
        waves = [self._waves(values)] if self.cycles else []
        return [*waves, self._flags(np.floor(values + self.offset))] if self.month else waves

    @property
    def longest_cycle(self) -> float:
        return max(map(_PERIODS.__getitem__, self.cycles), default=0.0)

    @property
    def _phased(self) -> list[str]:
        return self.cycles * self.has_phases

    def _flags(self, values: Array) -> Array:
        """Return a flag for each of the days in `month`. A gap sets none."""
        month, day = in_month(values)
        flags: Array = 1.0 * (day == take(self._named_days, month).T)
        return flags

    @cached_property
    def _named_days(self) -> NDArray[np.int8]:
        return _named_days()[:, list(map(DAYS_OF_MONTH.index, self.month))]

    def _waves(self, values: Array) -> Array:
        phases = (
            2 * np.nan_to_num(_phase(values + self.offset, own) - 0.5) for own in self._phased
        )
        waves = np.vstack([*(_harmonics(values / _PERIODS[own]) for own in self.cycles), *phases])
        return _rounded(waves, self.decimals)

    def values(self, column: Column) -> Array:
        return days.days_of(column, self.day_first, self.first_year)

    def shown(self, values: NDArray[Any]) -> NDArray[Any]:
        return _as_duration(values).view("datetime64[s]")

    def is_unknown(self, column: Column) -> bool:
        had_gaps = self.trend is not None and self.trend.has_gaps
        return not had_gaps and bool(np.isnan(self.values(column)).all())

    @property
    def scaled(self) -> Number | None:
        return self.trend


@record
@dataclass(frozen=True)
class Clock(Encoder):
    """Encodes times of day as their phase in the daily cycle."""

    kind: ClassVar = "time of day"
    is_ordered: ClassVar = True
    column: str
    has_gaps: bool = False
    decimals: int | None = None  # as for a `Date`: 05:30 and 06:30 must have the very same sine

    @classmethod
    def fit(cls, column: Column) -> Self:
        return cls(column.name, bool(np.isnan(cls(column.name).values(column)).any()), _DECIMALS)

    def features(self) -> list[Feature]:
        return _harmonic_features(self.column, "day") + gap_feature(self.column, self.has_gaps)

    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        features[:4] = _rounded(_harmonics(values := self.values(column)), self.decimals)
        features[4:] = np.isnan(values)
        unread = column.unread(np.isnan(column.parsed(dates.read_clock)), "a time of day")
        return [*unread, *unexpected_gaps(self.column, self.has_gaps, np.isnan(values))]

    @property
    def graph_input(self) -> str:
        return "seconds since midnight"

    def graph(self, cells: Input) -> Traced:
        is_missing = np.isnan(cells.days)
        waves = _rounded(_harmonics(cells.days), self.decimals)
        features = np.column_stack([waves.T, *[is_missing] * self.has_gaps])
        return Traced([features], cells.days, is_missing & (not self.has_gaps), cells.cells)

    def values(self, column: Column) -> Array:
        return column.labels.by_row(column.parsed(dates.read_clock))

    def shown(self, values: NDArray[Any]) -> NDArray[Any]:
        return _as_duration(values)


def day_in(cell: Any) -> float:
    """Return the days since 1970 of a time, or of text in the standard form, and otherwise NaN."""
    if not (time := _time_in(cell)):
        return math.nan
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) / timedelta(days=1)


def _common_words(column: Column, values: Array) -> list[str]:
    if column.is_temporal or not (is_unread := np.isnan(values)).any():
        return []
    words, counts = column.take(is_unread).labels.commonest(_MOST_WORDS)
    return list(words[counts >= FEWEST_SHARING])


def _fill(features: Array, values: Array, compute: Callable[[Array], Array]) -> None:
    """Write a function of the values, computed once for each distinct one."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    np.take(compute(distinct), codes, axis=1, out=features, mode="clip")


def _harmonics(phases: Array) -> Array:
    """Return the sine and cosine of two harmonics. A missing value gets 0, which is their mean."""
    angles = 2 * np.pi * (phases % 1) * np.array([[1.0], [2.0]])
    waves: Array = np.nan_to_num(np.vstack([np.sin(angles), np.cos(angles)]))
    return waves


def _rounded(waves: Array, decimals: int | None) -> Array:
    return waves if decimals is None else np.round(waves, decimals)


def _phase(values: Array, cycle: str) -> Array:
    """Return the share of a cycle that has passed. Each month is a twelfth of a year."""
    if cycle != "year":
        return values / _PERIODS[cycle] % 1
    month, days = in_month(values)
    phases: Array = (1.0 * month % 12 + days / take(LENGTHS, month)) / 12
    return phases


def _harmonic_features(column: str, cycle: str) -> list[Feature]:
    return [
        (f"{column}: {wave} over the {period}", Role.NUMBER)
        for wave in ("sin", "cos")
        for period in (cycle, f"half {cycle}")
    ]


@cache
def _named_days() -> NDArray[np.int8]:
    """Return how long after the first of each of the MONTHS each of `DAYS_OF_MONTH` is."""
    first = MONTHS[:-1].astype("datetime64[D]")
    last = MONTHS[1:].astype(first.dtype) - 1
    weekdays = np.busday_offset(first, 0, "forward"), np.busday_offset(last, 0, "backward")
    of_quarter = np.where(np.arange(len(first)) % 3 == 2, last, first - 1)
    named = [*(first + np.arange(31)[:, None]), last, last - 1, last - 2, *weekdays, of_quarter]
    return np.asarray((np.array(named) - first).T, dtype=np.int8)


def _time_in(cell: Any) -> datetime | None:
    """Return a plain cell's time, if it is one or is written as ISO 8601 has it."""
    if isinstance(cell, str) and _ISO.fullmatch(cell):
        with suppress(ValueError):
            return datetime.fromisoformat(cell)
    if isinstance(cell, pd.Timestamp):
        cell = cell.to_pydatetime(warn=False)
    return cell if isinstance(cell, datetime) else None


def _as_duration(values: Array) -> NDArray[Any]:
    return np.round(86_400 * values).astype("timedelta64[s]")


def _has_zone(column: Column) -> bool | None:
    return column.cells.dt.tz is not None if column.is_temporal else None


def _offset(times: pd.Series) -> float:
    """Return the largest offset, so that local midnight is in its own day in summer and winter."""
    return float(
        (times.dt.tz_localize(None) - times.dt.tz_convert(None)).max() / pd.Timedelta("1D")
    )
