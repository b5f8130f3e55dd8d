"""One column's cells, read as whichever kind of value is asked for."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from stopwise._checks import LARGEST
from stopwise._tables import dates, numbers
from stopwise._tables.text import loosely, quote
from stopwise._types import Array, Indices, Mask

#: What programs write for no value. "None" and "-" are not here, as they can be answers.
NO_VALUE = (
    *("NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
# Every kind of space, and the NUL that pads fixed-width exports.
_SPACE = "[\x00\t\n\r\f\v \u00a0\u2000-\u200b\u202f\u3000\ufeff]+"


@dataclass(frozen=True)
class Spelling:
    """How a table writes its values."""

    decimal: str = "."
    doubted: str = ""  # the marks for which no cell shows whether they are decimal
    day_first: bool | None = None
    missing: tuple[str, ...] = ()  # the user's codes for no value, each alone or as COLUMN=CODE

    def of_column(self, name: str) -> "Spelling":
        """Return the spelling with only the codes that are for this column."""
        parts = [code.rpartition("=") for code in self.missing]
        codes = [code for owner, _, code in parts if not owner or loosely(owner) == loosely(name)]
        return replace(self, missing=tuple(codes))


class Labels(NamedTuple):
    """Cells as text."""

    codes: Indices  # each row's place in `distinct`, or -1 if it has no value
    distinct: pd.Series

    @property
    def counts(self) -> Indices:
        """The number of rows with each label."""
        return np.bincount(self.codes + 1, minlength=len(self.distinct) + 1)[1:]

    def by_row(self, values: Array) -> Array:
        """Spread a value for each label over the rows, with NaN where they have none."""
        return np.append(values, np.nan)[self.codes]


class Extent(NamedTuple):
    """The range of some numbers, which is NaN if all are missing, and whether any is."""

    low: float
    high: float
    has_gaps: bool

    @classmethod
    def of(cls, values: Array) -> "Extent":
        """Measure values among which NaN means missing."""
        if math.isnan(low := float(values.min())):
            return cls(float(np.fmin.reduce(values)), float(np.fmax.reduce(values)), True)
        return cls(low, float(values.max()), False)


class Numbers(NamedTuple):
    """Cells as numbers."""

    values: Array
    extent: Extent


@dataclass(frozen=True)
class Column:
    """Cells that are numbers, instants or text, indexed by the rows' numbers in the file."""

    name: str
    cells: pd.Series
    spelling: Spelling

    @property
    def is_numeric(self) -> bool:
        """Whether the cells are stored as numbers."""
        return bool(self.cells.dtype.kind in "iuf")

    @property
    def is_temporal(self) -> bool:
        """Whether the cells are stored as instants."""
        return bool(self.cells.dtype.kind == "M")

    @cached_property
    def labels(self) -> Labels:
        """The cells as text, tidied of differences that the eye cannot see."""
        codes, values = pd.factorize(self.cells)
        text = self._as_text(values).str.replace(_SPACE, " ", regex=True).str.strip()
        if not (is_plain := text.str.isascii()).all():
            text = text.where(is_plain, text[~is_plain].str.normalize("NFC"))
        is_missing = text.isin(["", *NO_VALUE, *self.spelling.missing])
        if self._missing_numbers.size:
            is_missing |= np.isin(self._read_numbers(text), self._missing_numbers)
        merged, distinct = pd.factorize(text.mask(is_missing))
        return Labels(np.append(merged, -1)[codes], pd.Series(distinct, dtype="str"))

    @cached_property
    def label_numbers(self) -> Array:
        """Each distinct label as a number, or NaN."""
        return self._read_numbers(self.labels.distinct)

    def as_written(self) -> pd.Series:
        """Return the cells as text, unchanged."""
        codes, values = pd.factorize(self.cells)
        return pd.Series(self._as_text(values).array.take(codes, allow_fill=True)).fillna("")

    def numbers(self) -> Array:
        """Return the cells as numbers, or name one that is not."""
        return self.measured.values

    @cached_property
    def measured(self) -> Numbers:
        """The same, with their extent."""
        if self.is_numeric:
            values = np.asarray(self.cells, dtype=np.float64)
            if self._missing_numbers.size:
                values = np.where(np.isin(values, self._missing_numbers), np.nan, values)
        else:
            if marks := self.spelling.doubted:
                self._refuse(
                    self.labels.distinct.str.fullmatch(numbers.either_way(marks)),
                    "where the mark could be decimal or stand between thousands. Say which mark "
                    "is decimal, with --decimal . or --decimal ,",
                )
            values = self._by_row(self.label_numbers, "a number")
        extent = Extent.of(values)
        if max(extent.high, -extent.low) > LARGEST:
            self.refuse_rows(
                np.abs(values) > LARGEST,
                "which is too large to compute with. Correct it, or name it with --missing.",
            )
        return Numbers(values, extent)

    @property
    def symbol(self) -> str:
        """The currency or per cent sign on the numbers, if any."""
        return "" if self.is_numeric else numbers.symbol_of(self.labels.distinct)

    def days(self, usually_day_first: bool | None = None) -> Numbers:
        """Return the cells as days since 1970, or name one that is no date."""
        if usually_day_first is not None and self.day_first is None:
            return replace(self, spelling=replace(self.spelling, day_first=usually_day_first))._days
        return self._days

    @cached_property
    def _days(self) -> Numbers:
        days = dates.as_days(self.cells) if self.is_temporal else self._read_days()
        if self.is_temporal and self.spelling.missing:
            codes = dates.read_dates(pd.Series(self.spelling.missing), day_first=True)
            days = np.where(np.isin(days, codes), np.nan, days)
        return Numbers(days, Extent.of(days))

    def _read_days(self) -> Array:
        text = self.labels.distinct
        days = dates.read_dates(text, day_first=self.day_first is not False)
        if self.day_first is None and dates.has_order(text):
            self._refuse(
                np.nan_to_num(days) != np.nan_to_num(dates.read_dates(text, day_first=False)),
                "and no cell shows whether the day or the month comes first. Say which, with "
                "--day-first or --month-first.",
            )
        self._refuse(
            dates.doubt_short_years(text, days),
            "whose year is unclear from two digits. Save the dates with four.",
        )
        if (is_other := np.isnan(days)).any():
            days[is_other] = dates.numbers_as_days(self.label_numbers[is_other])
        order = {None: "", True: " with its day first", False: " with its month first"}
        return self._by_row(days, f"a date{order[self.day_first]}")

    @cached_property
    def day_first(self) -> bool | None:
        """Whether the day comes before the month, if there is such an order and it is known."""
        if self.is_temporal or not dates.has_order(self.labels.distinct):
            return None
        given = self.spelling.day_first
        return dates.implied_day_first(self.labels.distinct) if given is None else given

    def clock(self) -> Array:
        """Return the cells as shares of a day, or name one that is no time of day."""
        return self._by_row(dates.read_clock(self.labels.distinct), "a time of day")

    def cite(self, is_meant: Mask) -> str:
        """Name the first of some rows, with its cell."""
        first, n_others = int(np.argmax(is_meant)), np.count_nonzero(is_meant) - 1
        (cell,) = self._as_text(self.cells.array[first : first + 1]).fillna("")
        others = f" (and {n_others:,} more)" if n_others else ""
        return (
            f"Column {quote(self.name)} has {quote(cell)} in row {self.cells.index[first]}{others}"
        )

    def refuse_rows(self, is_bad: Mask, problem: str) -> NoReturn:
        """Raise an error that names the first bad row."""
        raise ValueError(f"{self.cite(is_bad)}, {problem}")

    def _by_row(self, values: Array, kind: str) -> Array:
        self._refuse(
            np.isnan(values),
            f"which is not {kind}.\nCorrect it, or name it with --missing if it means no value. "
            "A feature can also be fitted as --categorical, or left out with --ignore.",
        )
        return self.labels.by_row(values)

    def _refuse(self, is_bad_label: Mask, problem: str) -> None:
        if is_bad_label.any():
            self.refuse_rows(np.append(is_bad_label, False)[self.labels.codes], problem)

    def _as_text(self, values: pd.Index) -> pd.Series:
        if self.is_numeric:
            decimal = self.spelling.decimal
            values = [numbers.write_number(value, decimal) for value in values.tolist()]
        return pd.Series(values).astype("str")

    def _read_numbers(self, text: pd.Series) -> Array:
        return numbers.read_numbers(text, self.spelling.decimal)

    @cached_property
    def _missing_numbers(self) -> Array:
        if not self.spelling.missing:
            return np.empty(0)
        codes = pd.Series(self.spelling.missing, dtype="str").str.replace(",", ".")
        values = np.asarray(pd.to_numeric(codes, errors="coerce"), dtype=np.float64)
        return values[~np.isnan(values)]
