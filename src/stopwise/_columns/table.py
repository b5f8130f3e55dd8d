"""A table of columns, which are looked up by name regardless of case and spare spaces."""

import difflib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from stopwise._columns import numbers
from stopwise._columns.column import CellFormat, Column
from stopwise._diagnostics import Diagnostic
from stopwise._text import find_matches, normalised, quote, quote_list
from stopwise._types import Mask

#: The decimal mark is inferred from at most this many cells.
MOST_SAMPLED_CELLS = 20_000
#: What messages call a table that a program gave.
FRAME = "X"
NO_NAME = "(no name)"
MOST_COLUMNS = 100_000
# A later file with fewer decimal commas than this, and no decimal points, has slips.
_FEWEST_TO_OVERRULE = 3


@dataclass(frozen=True)
class Table:
    """Columns of equal length. A column that the header does not name has the name ""."""

    columns: list[Column]
    rows: pd.Index  # the row numbers, as a spreadsheet shows them
    source: str  # the table's name in messages
    missing: tuple[str, ...]  # the user's codes for a missing value
    notes: tuple[str, ...] = ()  # phrases that say how the table was read
    diagnostics: tuple[Diagnostic, ...] = ()  # warnings about guesses that were made in reading it
    gap_codes: frozenset[str] = frozenset()  # such as NA, if the file has them among numbers
    choices: Mapping[str, Any] = field(default_factory=dict)  # made in reading it, for a summary

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, names: Iterable[Any], cell_format: CellFormat, source: str
    ) -> Self:
        """Make a table from a data frame whose columns have any dtype."""
        stripped = (" ".join(str(name).split()) for name in names)
        columns = [
            Column(
                name,
                _with_one_dtype(cells, cell_format.decimal),
                cell_format.for_column(name),
                cells.dtype,
            )
            for name, (_, cells) in zip(stripped, frame.items(), strict=True)
        ]
        return cls(columns, frame.index, source, cell_format.missing)

    @classmethod
    def from_user_frame(cls, frame: pd.DataFrame, cell_format: CellFormat) -> Self:
        """Make a table from a data frame that a program gave. Messages number its rows from 0."""
        return cls.from_frame(frame.reset_index(drop=True), frame.columns, cell_format, FRAME)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return [column.name for column in self.columns]

    @property
    def is_file(self) -> bool:
        return self.source != FRAME

    @property
    def facts(self) -> dict[str, Any]:
        """The keys of a summary that say which file this is, and how it was read."""
        read = {"file": Path(self.source).name, "reading": list(self.notes), **self.choices}
        return read if self.is_file else {}

    def without(self, names: Sequence[str]) -> Self:
        """Return a copy that lacks the columns of these names."""
        taken = [column.name for column in self.select(names)]
        return replace(self, columns=[each for each in self.columns if each.name not in taken])

    def has(self, name: str) -> bool:
        """Say whether there is a column of this name."""
        return bool(find_matches([name], self.names)[0])

    def get(self, name: str) -> Column:
        """Return the column of this name. Raise if there is none."""
        return self.select([name])[0]

    def select(self, wanted: Sequence[str]) -> list[Column]:
        """Return the columns of these names. Raise if a name matches no column, or several."""
        stripped = [" ".join(name.split()) for name in wanted]
        found: dict[str, Column] = {}
        for name, indices in zip(stripped, find_matches(stripped, self.names), strict=True):
            if len(indices) > 1:
                raise self.duplicate_name_error(name, len(indices))
            for column in (self.columns[index] for index in indices):
                # If both "T" and "t" are wanted, the column "T" must not also match "t".
                if column.name == name or column.name not in stripped:
                    found[name] = column
        if absent := [name for name in stripped if name not in found]:
            raise ValueError(self._not_found_message(absent, [c.name for c in found.values()]))
        return [found[name] for name in stripped]

    def duplicate_name_error(self, name: str, count: int) -> ValueError:
        """Return the error for a name that several columns have."""
        return ValueError(
            f"{self.source} has {count} columns named {quote(name)}. Rename all but one."
        )

    def with_diagnostics(self, *diagnostics: Diagnostic) -> Self:
        """Return a copy with more diagnostics."""
        return replace(self, diagnostics=(*self.diagnostics, *diagnostics))

    def take(self, rows: Mask) -> Self:
        """Return a table of the rows where the mask is true."""
        if rows.all():
            return self
        index = self.rows[positions := np.flatnonzero(rows)]
        columns = [
            replace(c, cells=pd.Series(c.cells.array.take(positions), index, name=c.cells.name))
            for c in self.columns
        ]
        return replace(self, columns=columns, rows=index)

    def block(self, span: slice) -> Self:
        """Return a table of the rows at these positions."""
        if span == slice(0, len(self)):
            return self
        return replace(self, columns=[own.rows(span) for own in self.columns], rows=self.rows[span])

    def with_empty_rows(self, numbers: pd.Index) -> Self:
        """Return a table that also has rows of these numbers, in which every cell is missing."""
        index = self.rows.union(numbers)
        columns = [replace(column, cells=column.cells.reindex(index)) for column in self.columns]
        return replace(self, columns=columns, rows=index)

    def with_notes(self, *notes: str) -> Self:
        """Return a copy with more notes on how it was read."""
        return replace(self, notes=(*self.notes, *notes))

    def without_blanks(self) -> Self:
        """Drop the empty rows, and the empty columns that have no name."""
        is_blank = np.ones(len(self), dtype=bool)
        for column in self.columns:
            if is_blank.any():
                is_blank[is_blank] = _are_blank(column.cells[is_blank])
        columns = [c for c in self.columns if c.name or not _are_blank(c.cells).all()]
        return replace(self, columns=columns).take(~is_blank)

    def _not_found_message(self, absent: list[str], taken: list[str]) -> str:
        unused = {normalised(name): name for name in self.names if name and name not in taken}
        if (
            (is_file := self.is_file)
            and len(self.columns) == 1
            and any(mark in self.names[0] for mark in ",;|: ")
        ):
            advice = "It has a single column; if that is wrong, give --separator."
        elif near := difflib.get_close_matches(normalised(absent[0]), unused, n=1, cutoff=0.7):
            advice = f"The nearest name is {quote(unused[near[0]])}."
        else:
            advice = f"Its columns are {quote_list(self.names)}."
            advice += " If those are not its names, give --header-row or --no-header." * is_file
        advice = " ".join([advice, *map(str, self.diagnostics)])
        return f"{self.source} has no column named {quote_list(absent)}.\n{advice}"


def check_width(n_columns: int, source: str) -> None:
    """Raise if there are more columns than can be read in reasonable time."""
    if n_columns > MOST_COLUMNS:
        raise ValueError(
            f"{source} has {n_columns:,} columns, and the most that can be read is "
            f"{MOST_COLUMNS:,}. For more, use StopRegressor or StopClassifier in Python."
        )


def infer_format(
    cells: Iterable[str], default: CellFormat, decimal: str | None, separator: str = ""
) -> CellFormat:
    """Return `default` with the decimal mark that the user gave, or else that the cells show.

    If neither gives a mark, `default` supplies it, and cells such as 1,234 may be ambiguous.
    """
    if decimal:
        return replace(default, decimal=decimal, is_decimal_given=True)
    trusts_points = separator == "," and default.decimal == "."
    sample = itertools.islice(cells, MOST_SAMPLED_CELLS)
    votes = numbers.votes_for_point(sample, trusts_points=trusts_points)
    if votes > 0 or -votes >= (
        _FEWEST_TO_OVERRULE if trusts_points and default.is_decimal_trained else 1
    ):
        return replace(default, decimal="." if votes > 0 else ",")
    if default.decimal == ",":  # as in training, but a comma-separated file may well have points
        return replace(default, ambiguous="." if separator == "," else "")
    # Files separated by semicolons often write a thousand as 1.000, so a point is ambiguous too.
    if separator == ";":
        return replace(default, ambiguous=".,")
    return default if default.is_decimal_trained else replace(default, ambiguous=",")


def text_cells(frame: pd.DataFrame) -> Iterable[str]:
    """Yield the cells that are stored as text, from the first 1,000 rows."""
    head = frame.head(1_000).select_dtypes(["object", "string", "category"])
    return (cell for cell in head.to_numpy(object).flat if isinstance(cell, str))


def _are_blank(cells: pd.Series) -> Mask:
    is_text = isinstance(cells.dtype, pd.StringDtype)
    return np.asarray(cells.isna() | (cells.str.strip() == "") if is_text else cells.isna())


def _with_one_dtype(cells: pd.Series, decimal: str) -> pd.Series:
    """Convert cells to NumPy numbers or datetimes if all are so, or else to text. Lists stay."""
    if (isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf") or cells.dtype == "str":
        return cells
    if cells.dtype.kind == "M":
        return pd.to_datetime(cells)
    if pd.api.types.infer_dtype(cells) in ("timedelta", "timedelta64"):
        return pd.to_timedelta(cells).dt.total_seconds().astype(np.float64)
    if cells.dtype.kind in "iuf" and not (cells.abs() > 2**53).any():
        return pd.Series(cells.to_numpy(np.float64, na_value=np.nan), cells.index)
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.categories.dtype == "str":
        text = cells.dtype.categories.array.take(cells.array.codes, allow_fill=True)
        return pd.Series(text, cells.index, name=cells.name)
    values = cells.astype(object)
    match pd.api.types.infer_dtype(values.dropna()):
        case "floating" | "mixed-integer-float" | "decimal" | "empty":
            return values.where(values.notna(), np.nan).astype(np.float64)
        case "datetime" | "date":
            return pd.to_datetime(values, utc=any(getattr(v, "tzinfo", None) for v in values))
        case "string":
            return values.astype("str")
        case "mixed" if isinstance(values.dropna().iloc[0], list | tuple | np.ndarray):
            return values

    def as_text(cell: Any) -> str:
        return numbers.write_number(cell, decimal) if isinstance(cell, float) else str(cell)

    return values.map(as_text, na_action="ignore").astype("str")
