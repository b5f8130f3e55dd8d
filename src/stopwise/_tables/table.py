"""Named columns, found however their names are spelt."""

import difflib
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from stopwise._diagnostics import Diagnostic
from stopwise._tables import numbers
from stopwise._tables.column import Column, Spelling
from stopwise._tables.text import counted, listing, loosely, match, quote
from stopwise._types import Indices, Mask

#: How many cells have a say in which mark is decimal.
VOTERS = 20_000


@dataclass(frozen=True)
class Table:
    """Columns of one length. One with no name in the header has an empty name."""

    columns: list[Column]
    rows: pd.Index  # their numbers, as a spreadsheet shows them
    source: str  # what messages call the table
    missing: tuple[str, ...]  # the user's codes for no value
    notes: tuple[str, ...] = ()  # how it was read
    diagnostics: tuple[Diagnostic, ...] = ()  # where that was a guess

    @classmethod
    def of_frame(
        cls, frame: pd.DataFrame, names: Iterable[Any], spelling: Spelling, source: str
    ) -> Self:
        """Take columns of any dtype."""
        tidy = (" ".join(str(name).split()) for name in names)
        columns = [
            Column(name, _uniform(cells, spelling.decimal), spelling.of_column(name))
            for name, (_, cells) in zip(tidy, frame.items(), strict=True)
        ]
        return cls(columns, frame.index, source, spelling.missing)

    @classmethod
    def of_python(cls, frame: Any, wanted: list[str], usual: Spelling) -> Self:
        """Take a user's data frame, whose rows messages count from 0."""
        frame = pd.DataFrame(frame).reset_index(drop=True)
        if not len(frame):
            raise ValueError("X has no rows.")
        is_wanted = np.isin([loosely(str(name)) for name in frame], list(map(loosely, wanted)))
        spelling = spelling_of(text_cells(frame.loc[:, is_wanted]), usual, None)
        return cls.of_frame(frame, frame.columns, spelling, "X")

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return [column.name for column in self.columns]

    def has(self, name: str) -> bool:
        """Say whether there is a column of this name."""
        return bool(match([name], self.names)[0])

    def get(self, name: str) -> Column:
        """Return the column of this name, or say that there is none."""
        return self.select([name])[0]

    def select(self, wanted: Sequence[str]) -> list[Column]:
        """Return the columns of these names, or say which are lacking."""
        tidy = [" ".join(name.split()) for name in wanted]
        found: dict[str, Column] = {}
        for name, places in zip(tidy, match(tidy, self.names), strict=True):
            if len(places) > 1:
                raise self.repeats(name, len(places))
            for column in (self.columns[place] for place in places):
                # "T" must not stand in for "t" when both are wanted.
                if column.name == name or column.name not in tidy:
                    found[name] = column
        if lacking := [name for name in tidy if name not in found]:
            raise ValueError(self._lacks(lacking, [c.name for c in found.values()]))
        return [found[name] for name in tidy]

    def repeats(self, name: str, count: int) -> ValueError:
        """Return the error for a name that several columns have."""
        return ValueError(
            f"{self.source} has {count} columns named {quote(name)}. Rename all but one."
        )

    def with_diagnostics(self, *diagnostics: Diagnostic) -> Self:
        """Return the table with doubts about how it was read."""
        return replace(self, diagnostics=(*self.diagnostics, *diagnostics))

    def take(self, rows: Mask) -> Self:
        """Return some of the rows."""
        if rows.all():
            return self
        places: Indices = np.flatnonzero(rows)
        index = self.rows[places]
        columns = [
            replace(c, cells=pd.Series(c.cells.array.take(places), index)) for c in self.columns
        ]
        return replace(self, columns=columns, rows=index)

    def noting(self, *notes: str) -> Self:
        """Return the table with more said about how it was read."""
        return replace(self, notes=(*self.notes, *notes))

    def without_blanks(self) -> Self:
        """Drop the rows that have nothing in them, and such columns if they have no name."""
        is_blank = np.ones(len(self), dtype=bool)
        for column in self.columns:
            if is_blank.any():
                is_blank[is_blank] = _are_blank(column.cells[is_blank])
        columns = [c for c in self.columns if c.name or not _are_blank(c.cells).all()]
        table, count = replace(self, columns=columns).take(~is_blank), np.count_nonzero(is_blank)
        return table.noting(f"skipped {counted(int(count), 'empty row')}") if count else table

    def _lacks(self, lacking: list[str], taken: list[str]) -> str:
        spare = {loosely(name): name for name in self.names if name and name not in taken}
        if len(self.columns) == 1 and any(mark in self.names[0] for mark in ",;|: "):
            advice = "It has a single column; if that is wrong, give --separator."
        elif near := difflib.get_close_matches(loosely(lacking[0]), spare, n=1, cutoff=0.7):
            advice = f"The nearest name is {quote(spare[near[0]])}."
        else:
            advice = f"Its columns are {listing(self.names)}."
        advice = " ".join([advice, *map(str, self.diagnostics)])
        return f"{self.source} has no column named {listing(lacking)}.\n{advice}"


def spelling_of(
    cells: Iterable[str], usual: Spelling, decimal: str | None, separator: str = ""
) -> Spelling:
    """Fill in the decimal mark: the user's, the one that the cells show, or else the usual one."""
    voters = itertools.islice(cells, VOTERS)
    trusts_points = separator == "," and usual.decimal == "."
    if mark := decimal or numbers.decimal_mark(voters, trusts_points=trusts_points):
        return replace(usual, decimal=mark)
    if usual.decimal == "," and separator != ",":
        return usual
    # Those who separate with semicolons may well write a thousand as 1.000.
    doubts_points = separator == ";" or usual.decimal == ","
    return replace(usual, decimal=".", doubted=".," if doubts_points else ",")


def text_cells(frame: pd.DataFrame) -> Iterable[str]:
    """Return the cells of the first rows that are stored as text."""
    head = frame.head(1_000).select_dtypes(["object", "string", "category"])
    return (cell for cell in head.to_numpy(object).flat if isinstance(cell, str))


def _are_blank(cells: pd.Series) -> Mask:
    is_text = isinstance(cells.dtype, pd.StringDtype)
    return np.asarray(cells.isna() | (cells.str.strip() == "") if is_text else cells.isna())


def _uniform(cells: pd.Series, decimal: str) -> pd.Series:
    """Return cells as NumPy's numbers or instants if all are, and otherwise as text."""
    if (isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf") or cells.dtype == "str":
        return cells
    if cells.dtype.kind == "M":
        return pd.to_datetime(cells)
    if pd.api.types.infer_dtype(cells) in ("timedelta", "timedelta64"):
        return pd.to_timedelta(cells).dt.total_seconds().astype(np.float64)
    if cells.dtype.kind in "iuf" and not (cells.abs() > 2**53).any():
        return pd.Series(cells.to_numpy(np.float64, na_value=np.nan), cells.index)
    values = cells.astype(object)
    match pd.api.types.infer_dtype(values.dropna()):
        case "floating" | "mixed-integer-float" | "decimal" | "empty":
            return values.where(values.notna(), np.nan).astype(np.float64)
        case "datetime" | "date":
            return pd.to_datetime(values, utc=any(getattr(v, "tzinfo", None) for v in values))
        case "string":
            return values.astype("str")

    def as_text(cell: Any) -> str:
        return numbers.write_number(cell, decimal) if isinstance(cell, float) else str(cell)

    return values.map(as_text, na_action="ignore").astype("str")
