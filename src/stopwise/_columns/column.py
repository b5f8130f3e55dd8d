"""One column of a table, whose cells can be parsed as labels, numbers, dates or times of day."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from stopwise._checks import LARGEST
from stopwise._columns import dates, numbers
from stopwise._text import find_matches, normalised, quote
from stopwise._types import Array, Indices, Mask

#: Cells that mean a missing value. "None" and "-" are left out, because they can be real labels.
MISSING_CODES = (
    *("NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
# A run of white space of any kind, or of the NUL characters that pad fixed-width files.
_SPACE = "[\x00\t\n\r\f\v \u00a0\u2000-\u200b\u202f\u3000\ufeff]+"
_UNCLEAR_YEAR = "whose year is unclear from two digits.", "Save the dates with four."
_LABELS_TRIED = 1_000
#: A model keeps a label or a term only if this many rows have it. People pass models and reports
#: on, and rarer text, such as a name or an address, could identify a row.
FEWEST_SHARING = 3


@dataclass(frozen=True)
class CellFormat:
    """How a table writes its numbers, dates and missing values."""

    decimal: str = "."
    ambiguous: str = ""  # marks that could be either decimal or thousands separators
    day_first: bool | None = None
    missing: tuple[str, ...] = ()  # the user's codes for a missing value: CODE or COLUMN=CODE
    date_format: str | None = None
    #: What to do about a cell that cannot be read, if the command's options are of no use.
    advice: str = ""

    @property
    def usual_codes(self) -> list[str]:
        """The MISSING_CODES that apply. A user's code such as !NA says that NA is a label."""
        codes = {code.rpartition("=")[2] for code in self.missing}
        return [code for code in MISSING_CODES if f"!{code}" not in codes]

    def for_column(self, name: str) -> "CellFormat":
        """Return a copy that has only the missing-value codes that apply to this column."""
        parts = [code.rpartition("=") for code in self.missing]
        codes = [
            code
            for column, _, code in parts
            if not column or normalised(column) == normalised(name)
        ]
        return replace(self, missing=tuple(codes))


class Labels(NamedTuple):
    """A column as text, factorised into its distinct labels and a code for each row."""

    codes: Indices  # each row's index in `distinct`, or -1 if its value is missing
    distinct: pd.Series

    @property
    def counts(self) -> Indices:
        """The number of rows with each label."""
        return np.bincount(self.codes + 1, minlength=len(self.distinct) + 1)[1:]

    def by_row(self, values: Array) -> Array:
        """Given a value for each label, return each row's value, or NaN if its label is missing."""
        return np.append(values, np.nan)[self.codes]


class ValueRange(NamedTuple):
    """The minimum and maximum of some numbers (NaN if all are missing), and whether any is NaN."""

    low: float
    high: float
    has_missing: bool

    @classmethod
    def of(cls, values: Array) -> "ValueRange":
        """Return the range of `values`, in which NaN means missing."""
        if math.isnan(low := float(values.min())):
            return cls(float(np.fmin.reduce(values)), float(np.fmax.reduce(values)), True)
        return cls(low, float(values.max()), False)


class Numbers(NamedTuple):
    """A column as numbers, with their range."""

    values: Array
    value_range: ValueRange


@dataclass(frozen=True)
class Column:
    """Cells that are stored as numbers, datetimes or text, indexed by the file's row numbers."""

    name: str
    cells: pd.Series
    cell_format: CellFormat

    @property
    def is_numeric(self) -> bool:
        """Whether the cells are stored as numbers."""
        return bool(self.cells.dtype.kind in "iuf")

    @property
    def is_temporal(self) -> bool:
        """Whether the cells are stored as datetimes."""
        return bool(self.cells.dtype.kind == "M")

    @property
    def is_constant(self) -> bool:
        """Whether all the cells that have a value have the same one."""
        return bool(
            np.ptp(self.numbers()) == 0 if self.is_numeric else len(self.labels.distinct) < 2
        )

    @cached_property
    def labels(self) -> Labels:
        """The cells as text, with white space and Unicode accents normalised."""
        codes, values = pd.factorize(self.cells)
        text = self._as_text(values).str.replace(_SPACE, " ", regex=True).str.strip()
        if not (is_ascii := text.str.isascii()).all():
            text = text.where(is_ascii, text[~is_ascii].str.normalize("NFC"))
        is_missing = text.isin(["", *self.cell_format.usual_codes, *self.cell_format.missing])
        if self._missing_numbers.size:
            is_missing |= np.isin(self._read_numbers(text), self._missing_numbers)
        merged, distinct = pd.factorize(text.mask(is_missing))
        return Labels(np.append(merged, -1)[codes], pd.Series(distinct, dtype="str"))

    @cached_property
    def label_numbers(self) -> Array:
        """Each distinct label parsed as a number, or NaN if it is not one."""
        return self._read_numbers(self.labels.distinct)

    def take(self, rows: Mask) -> "Column":
        """Return the cells where the mask is true."""
        return self if rows.all() else replace(self, cells=self.cells[rows])

    def indices_in(self, levels: Sequence[str]) -> tuple[Indices, list[str]]:
        """Return each row's index in `levels`, or -1, and the labels that are not in `levels`."""
        labels = self.labels.distinct.tolist()
        indices = [found[0] if len(found) == 1 else -1 for found in find_matches(labels, levels)]
        unseen = [label for label, index in zip(labels, indices, strict=True) if index < 0]
        return np.array([*indices, -1])[self.labels.codes], unseen

    def as_written(self) -> pd.Series:
        """Return the cells as text, unchanged."""
        codes, values = pd.factorize(self.cells)
        return pd.Series(self._as_text(values).array.take(codes, allow_fill=True)).fillna("")

    def numbers(self) -> Array:
        """Return the cells as numbers, with NaN if missing. Raise if a cell is not a number."""
        return self.parsed_numbers.values

    @cached_property
    def parsed_numbers(self) -> Numbers:
        """The result of `numbers`, with its range."""
        if self.is_numeric:
            values = np.asarray(self.cells, dtype=np.float64)
            if self._missing_numbers.size:
                values = np.where(np.isin(values, self._missing_numbers), np.nan, values)
        elif self.labels.distinct.isin(["False", "True"]).all():
            values = self.labels.by_row((self.labels.distinct == "True").to_numpy(np.float64))
        else:
            if marks := self.cell_format.ambiguous:
                self._check_labels(
                    self.labels.distinct.str.fullmatch(numbers.ambiguous_pattern(marks)),
                    "where the mark could be decimal or stand between thousands.",
                    "Say which mark is decimal, with --decimal . or --decimal ,",
                )
            values = self._parsed_rows(self.label_numbers, "a number")
        value_range = ValueRange.of(values)
        if max(value_range.high, -value_range.low) > LARGEST:
            advice = "replace it with NaN" if self.cell_format.advice else "name it with --missing"
            self.raise_for_rows(
                np.abs(values) > LARGEST,
                f"which is too large to compute with.\nCorrect it, or {advice}.",
            )
        return Numbers(values, value_range)

    @property
    def symbol(self) -> str:
        """The currency or per cent sign on the numbers, if any."""
        return "" if self.is_numeric else numbers.symbol_of(self.labels.distinct)

    def days(self, default_day_first: bool | None = None) -> Numbers:
        """Return the cells as days since 1970. Raise if a cell is not a date.

        `default_day_first` applies if neither the user nor the cells say which comes first.
        """
        if default_day_first is not None and self.day_first is None:
            return replace(
                self, cell_format=replace(self.cell_format, day_first=default_day_first)
            )._days
        return self._days

    @cached_property
    def _days(self) -> Numbers:
        days = dates.as_days(self.cells) if self.is_temporal else self._read_days()
        if self.is_temporal and self.cell_format.missing:
            codes = dates.read_dates(pd.Series(self.cell_format.missing), day_first=True)
            days = np.where(np.isin(days, codes), np.nan, days)
        return Numbers(days, ValueRange.of(days))

    @cached_property
    def date_format(self) -> str | None:
        """The user's format of dates, if any of the first labels has it."""
        if not (given := self.cell_format.date_format) or self.is_temporal:
            return None
        days = dates.read_formatted(self.labels.distinct.iloc[:_LABELS_TRIED], given)
        return None if np.isnan(days).all() else given

    def _read_days(self) -> Array:
        text = self.labels.distinct
        if self.date_format:
            days = dates.read_formatted(text, self.date_format)
            self._check_labels(dates.ambiguous_years(text, days, self.date_format), *_UNCLEAR_YEAR)
            return self._parsed_rows(days, f"a date of the form {self.date_format}")
        self._check_labels(
            dates.days_or_years(text),
            "whose number could be a year or a day.",
            "If it is a year, give --date-format, such as %b-%y for Jan-12. If not, use "
            "--categorical.",
        )
        days = dates.read_dates(text, day_first=self.day_first is not False)
        if self.day_first is None and dates.has_day_month_order(text):
            self._check_labels(
                np.nan_to_num(days) != np.nan_to_num(dates.read_dates(text, day_first=False)),
                "and no cell shows whether the day or the month comes first.",
                "Say which, with --day-first or --month-first.",
            )
        self._check_labels(
            dates.ambiguous_years(text, days),
            _UNCLEAR_YEAR[0],
            f"{_UNCLEAR_YEAR[1]} If the year comes first, give --date-format, such as %y-%m-%d.",
        )
        if (is_other := np.isnan(days)).any():
            days[is_other] = dates.numbers_as_days(self.label_numbers[is_other])
        order = {None: "", True: " with its day first", False: " with its month first"}
        return self._parsed_rows(days, f"a date{order[self.day_first]}")

    @cached_property
    def day_first(self) -> bool | None:
        """Whether the day comes before the month, or None if that is unknown or does not apply."""
        if self.is_temporal or not dates.has_day_month_order(self.labels.distinct):
            return None
        if form := self.date_format:
            return form.find("%d") < form.find("%m")
        given = self.cell_format.day_first
        return dates.implied_day_first(self.labels.distinct) if given is None else given

    def clock(self) -> Array:
        """Return the cells as fractions of a day. Raise if a cell is not a time of day."""
        return self._parsed_rows(dates.read_clock(self.labels.distinct), "a time of day")

    def describe_rows(self, is_selected: Mask) -> str:
        """Return a phrase with the first selected row, its cell, and a count of the others."""
        first, n_others = int(np.argmax(is_selected)), np.count_nonzero(is_selected) - 1
        (cell,) = self._as_text(self.cells.array[first : first + 1]).fillna("")
        others = f" (and {n_others:,} more)" if n_others else ""
        row = self.cells.index[first]
        return f"Column {quote(self.name)} has {quote(cell)} in row {row}{others}"

    def raise_for_rows(self, is_bad: Mask, problem: str, advice: str = "") -> NoReturn:
        """Raise an error that names the first bad row. The advice is for the command's user."""
        advice = advice and f"\n{self.cell_format.advice or advice}"
        raise ValueError(f"{self.describe_rows(is_bad)}, {problem}{advice}")

    def _parsed_rows(self, values: Array, kind: str) -> Array:
        """Return each row's value, given each label's. Raise if a label could not be parsed."""
        self._check_labels(
            np.isnan(values),
            f"which is not {kind}.",
            "Correct it, name it with --missing if it means no value, or give its row to "
            "--skip-rows. A feature can also be fitted as --categorical, or left out with "
            "--ignore.",
        )
        return self.labels.by_row(values)

    def _check_labels(self, is_bad_label: Mask, problem: str, advice: str) -> None:
        if is_bad_label.any():
            self.raise_for_rows(np.append(is_bad_label, False)[self.labels.codes], problem, advice)

    def _as_text(self, values: pd.Index) -> pd.Series:
        if self.is_numeric:
            decimal = self.cell_format.decimal
            values = [numbers.write_number(value, decimal) for value in values.tolist()]
        return pd.Series(values).astype("str")

    def _read_numbers(self, text: pd.Series) -> Array:
        return numbers.read_numbers(text, self.cell_format.decimal)

    @cached_property
    def _missing_numbers(self) -> Array:
        if not self.cell_format.missing:
            return np.empty(0)
        codes = pd.Series(self.cell_format.missing, dtype="str").str.replace(",", ".")
        values = np.asarray(pd.to_numeric(codes, errors="coerce"), dtype=np.float64)
        return values[~np.isnan(values)]
