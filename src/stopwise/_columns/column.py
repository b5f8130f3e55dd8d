"""One column of a table: its cells as labels or numbers, and messages that name one of them."""

import hashlib
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
import pandas as pd

from stopwise._caching import cached_property
from stopwise._checks import LARGEST
from stopwise._columns import dates, numbers
from stopwise._columns.quantities import read_numbers
from stopwise._columns.vectors import read_vector
from stopwise._diagnostics import Diagnostic
from stopwise._text import Matcher, normalised, quote
from stopwise._types import Array, Indices, Mask

#: Cells that mean a missing value. "None" and "-" are left out, because they can be real labels.
MISSING_CODES = (
    *("NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
# A run of white space of any kind, or of the NUL characters that pad fixed-width files.
_SPACE = "[\x00\t\n\r\f\v \u00a0\u2000-\u200b\u202f\u3000\ufeff]+"
#: A model keeps a label or a term only if this many rows have it. People pass models and reports
#: on, and rarer text, such as a name or an address, could identify a row.
FEWEST_SHARING = 3
#: This many labels are enough to tell what a column holds.
LABELS_TRIED = 1_000
_Parsed = TypeVar("_Parsed")


def digests_of(labels: Iterable[str]) -> Indices:
    """Return a number for each label, by which it is recognised without keeping its text."""
    each = (hashlib.blake2b(normalised(label).encode(), digest_size=8) for label in labels)
    return np.frombuffer(b"".join(own.digest() for own in each), "<i8")


@dataclass(frozen=True)
class CellFormat:
    """How a table writes its numbers, dates and missing values."""

    decimal: str = "."
    ambiguous: str = ""  # marks that could be either decimal or thousands separators
    day_first: bool | None = None
    missing: tuple[str, ...] = ()  # the user's codes for a missing value: CODE or COLUMN=CODE
    date_format: str | None = None
    first_year: int | None = None  # the earliest that a two-digit year can mean
    is_decimal_given: bool = False  # by the user
    is_decimal_trained: bool = False  # whether `decimal` is that of a model's training table
    #: What to do about a frame's cell that cannot be read. For a file, options say that.
    advice: str = ""

    @property
    def is_of_frame(self) -> bool:
        """Whether a program gave the cells."""
        return bool(self.advice)

    @property
    def usual_codes(self) -> list[str]:
        """The MISSING_CODES that apply. A user's code such as !NA says that NA is a label."""
        codes = {code.rpartition("=")[2] for code in self.missing}
        return [code for code in MISSING_CODES if f"!{code}" not in codes]

    @cached_property
    def missing_numbers(self) -> Array:
        """The user's codes that are numbers."""
        if not self.missing:
            return np.empty(0)
        codes = pd.Series(self.missing, dtype="str").str.replace(",", ".")
        values = np.asarray(pd.to_numeric(codes, errors="coerce"), dtype=np.float64)
        return values[~np.isnan(values)]

    @cached_property
    def missing_days(self) -> Array:
        """The user's codes that are dates."""
        days = dates.read_dates(pd.Series(self.missing), True) if self.missing else np.empty(0)
        return days[~np.isnan(days)]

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

    def commonest(self, count: int) -> tuple[pd.Series, Indices]:
        """Return the labels that most rows have, and how many have each."""
        common = np.argsort(-(counts := self.counts), kind="stable")[:count]
        return self.distinct.iloc[common].reset_index(drop=True), counts[common]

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

    @classmethod
    def of(cls, values: Array) -> "Numbers":
        return cls(values, ValueRange.of(values))


@dataclass(frozen=True)
class Column:
    """Cells that are stored as numbers, datetimes, text or lists, indexed by their row numbers."""

    name: str
    cells: pd.Series
    cell_format: CellFormat
    declared: Any = None  # the dtype that the cells came in, if that says more than theirs does

    @property
    def is_numeric(self) -> bool:
        """Whether the cells are stored as numbers."""
        return bool(self.cells.dtype.kind in "iuf")

    @property
    def is_temporal(self) -> bool:
        """Whether the cells are stored as datetimes."""
        return bool(self.cells.dtype.kind == "M")

    @property
    def is_categorical(self) -> bool:
        """Whether the cells came as a categorical."""
        return isinstance(self.declared, pd.CategoricalDtype)

    @property
    def came_as_numbers(self) -> bool:
        """Whether the cells came as numbers or booleans, in a categorical or not."""
        declared = self.declared.categories.dtype if self.is_categorical else self.declared
        return self.is_numeric or getattr(declared, "kind", "O") in "biuf"

    @cached_property
    def order(self) -> list[str]:
        """The levels of an ordered categorical, as labels. Any other column has none."""
        if not (self.is_categorical and self.declared.ordered):
            return []
        levels = pd.Series(self.declared.categories.astype(object)).astype(self.cells.dtype)
        labels: list[str] = replace(self, cells=levels).labels.distinct.tolist()
        return labels

    @property
    def is_constant(self) -> bool:
        """Whether all the cells that have a value have the same one."""
        if self.is_numeric:
            return not self.stored_numbers.value_range.low < self.stored_numbers.value_range.high
        return len(self.labels.distinct) < 2

    @cached_property
    def labels(self) -> Labels:
        """The cells as text, with white space and Unicode accents normalised."""
        codes, text = self._factorised()
        merged, distinct = pd.factorize(self._cleaned(text))
        return Labels(np.append(merged, -1)[codes], pd.Series(distinct, dtype="str"))

    @cached_property
    def spellings(self) -> dict[str, str]:
        """The label of each cell that has odd spaces or accents. That of a gap is empty."""
        if self.came_as_numbers:
            return {}
        text = self._factorised()[1].str.strip(" ")
        odd = text[text.str.contains("[^ -~]|  ")]
        pairs = zip(odd, self._cleaned(odd).fillna(""), strict=True)
        return {written: label for written, label in pairs if written != label}

    def _cleaned(self, text: pd.Series) -> pd.Series:
        text = text.str.replace(_SPACE, " ", regex=True).str.strip()
        if not (is_ascii := text.str.isascii()).all():
            text = text.where(is_ascii, text[~is_ascii].str.normalize("NFC"))
        is_missing = text.isin(["", *self.cell_format.usual_codes, *self.cell_format.missing])
        if self.cell_format.missing_numbers.size:
            is_missing |= np.isin(
                read_numbers(text, self.cell_format.decimal), self.cell_format.missing_numbers
            )
        return text.mask(is_missing)

    def parsed(self, parse: Callable[..., _Parsed], *arguments: Hashable) -> _Parsed:
        """Return what a function makes of the distinct labels. It is computed only once."""
        known: dict[Hashable, _Parsed] = vars(self).setdefault("_parsed", {})
        if (key := (parse, arguments)) not in known:
            known[key] = parse(self.labels.distinct, *arguments)
        return known[key]

    @property
    def label_numbers(self) -> Array:
        """Each distinct label parsed as a number, or NaN if it is not one."""
        return self.parsed(read_numbers, self.cell_format.decimal)

    @cached_property
    def vectors(self) -> list[Array]:
        """The numbers that each cell lists, which are none if it is not a list."""
        return list(map(read_vector, self.cells))

    def take(self, rows: Mask) -> "Column":
        """Return the cells where the mask is true."""
        return self if rows.all() else replace(self, cells=self.cells[rows])

    def rows(self, span: slice) -> "Column":
        """Return the cells at these positions."""
        return replace(self, cells=self.cells.iloc[span])

    def indices_in(self, levels: Sequence[str] | Matcher) -> tuple[Indices, list[str]]:
        """Return each row's index in `levels`, or -1, and the labels that are not in `levels`."""
        labels = self.labels.distinct.tolist()
        indices = list(
            map((levels if isinstance(levels, Matcher) else Matcher(levels)).index, labels)
        )
        unseen = [label for label, index in zip(labels, indices, strict=True) if index < 0]
        return np.array([*indices, -1])[self.labels.codes], unseen

    def as_written(self) -> pd.Series:
        """Return the cells as text, unchanged."""
        codes, text = self._factorised()
        return pd.Series(text.array.take(codes, allow_fill=True)).fillna("")

    def numbers(self) -> Array:
        """Return the cells as numbers, with NaN if missing. Raise if a cell is not a number."""
        return self.parsed_numbers.values

    @cached_property
    def parsed_numbers(self) -> Numbers:
        """The result of `numbers`, with its range."""
        if self.is_numeric:
            return self._within_limit(self.stored_numbers)
        self.refuse_ambiguous_numbers()
        return self.checked(self.rows_of(self.label_numbers, "a number"))

    @cached_property
    def stored_numbers(self) -> Numbers:
        """Cells that are stored as numbers, with NaN for the user's codes."""
        values = np.asarray(self.cells, dtype=np.float64)
        if self.cell_format.missing_numbers.size:
            values = np.where(np.isin(values, self.cell_format.missing_numbers), np.nan, values)
        return Numbers.of(values)

    @cached_property
    def stored_days(self) -> Array:
        """Cells that are stored as datetimes, as days since 1970, with NaN for the user's codes."""
        days = dates.as_days(self.cells)
        return np.where(np.isin(days, self.cell_format.missing_days), np.nan, days)

    def checked(self, values: Array) -> Numbers:
        """Return a number for each row, with their range. Raise if one is too large."""
        return self._within_limit(Numbers.of(values))

    def _within_limit(self, found: Numbers) -> Numbers:
        if max(found.value_range.high, -found.value_range.low) > LARGEST:
            advice = "replace it with NaN" if self.cell_format.advice else "name it with --missing"
            self.raise_for_rows(
                np.abs(found.values) > LARGEST,
                f"which is too large to compute with.\nCorrect it, or {advice}.",
            )
        return found

    def rows_of(self, values: Array, kind: str) -> Array:
        """Return each row's value, given each label's. Raise if a label is not of this kind."""
        self.refuse_labels(
            np.isnan(values),
            f"which is not {kind}.",
            "Correct it, name it with --missing if it means no value, or give its row to "
            "--skip-rows.",
        )
        return self.labels.by_row(values)

    def refuse_ambiguous_numbers(self) -> None:
        """Raise if a cell is like 1,234, and the table does not show its decimal mark."""
        if marks := self.cell_format.ambiguous:
            self.refuse_labels(
                self.parsed(numbers.are_ambiguous, marks),
                "where the mark could be decimal or stand between thousands.",
                "Say which mark is decimal, with --decimal . or --decimal ,",
            )

    def describe_rows(self, is_selected: Mask) -> str:
        """Return a phrase with the first selected row, its cell, and a count of the others."""
        first, n_others = int(np.argmax(is_selected)), np.count_nonzero(is_selected) - 1
        (cell,) = replace(self, cells=self.cells.iloc[first : first + 1]).as_written()
        others = f" (and {n_others:,} more)" if n_others else ""
        row = self.cells.index[first]
        return f"Column {quote(self.name)} has {quote(cell)} in row {row}{others}"

    def raise_for_rows(self, is_bad: Mask, problem: str, *advice: str) -> NoReturn:
        """Raise an error that names the first bad row. Advice is for a file, then for a frame."""
        if advice and self.cell_format.is_of_frame:
            advice = advice[1:] or (self.cell_format.advice,)
        raise ValueError("\n".join([f"{self.describe_rows(is_bad)}, {problem}", *advice[:1]]))

    def refuse_labels(self, is_bad: Mask, problem: str, *advice: str) -> None:
        """Raise as `raise_for_rows` does, if any of the distinct labels is bad."""
        if is_bad.any():
            self.raise_for_rows(np.append(is_bad, False)[self.labels.codes], problem, *advice)

    def about_labels(self, is_odd: Mask, code: str, fact: str, advice: str) -> Iterator[Diagnostic]:
        """Yield a diagnostic that names the first row with an odd label, if there is one."""
        if is_odd.any():
            rows = np.append(is_odd, False)[self.labels.codes]
            quoting, first = f"{self.describe_rows(rows)}, {fact}", self.cells.index[rows.argmax()]
            discreet = f"Column {quote(self.name)} has a cell in row {first}, {fact}"
            yield Diagnostic(code, quoting, advice, columns=(self.name,), _discreet=discreet)

    def unread(self, is_unread: Mask, kind: str) -> Iterator[Diagnostic]:
        """Report the labels that are not of the column's kind."""
        fact = f"which is not {kind}, and counts as a gap."
        return self.about_labels(is_unread, "unread_cells", fact, "If it is a slip, correct it.")

    def read_otherwise(self, is_other: Mask, how: str) -> Iterator[Diagnostic]:
        """Report the labels that can be read only in another way than the column's."""
        fact = f"which was read {how}. A cell that can be read either way was not."
        advice = "Write all of the column's cells in the way of the training rows."
        return self.about_labels(is_other, "mixed_formats", fact, advice)

    def _factorised(self) -> tuple[Indices, pd.Series]:
        """Return each row's code, and the distinct cells as text."""
        are_lists = self.cells.dtype == object
        codes, values = pd.factorize(self.cells.map(str, "ignore") if are_lists else self.cells)
        if self.is_numeric:
            # NumPy writes the float32 nearest to 0.1 as 0.1, but Python's floats are faster.
            each = np.asarray(values) if values.dtype == np.float32 else values.tolist()
            values = [numbers.write_number(value, self.cell_format.decimal) for value in each]
        return codes, pd.Series(values).astype("str")
