"""Finding the header among the titles and notes that people put above a table."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from stopwise._tables.table import Table
from stopwise._tables.text import counted, loosely, quote

_WORD = re.compile(r"[^\W\de]|^e")  # any letter but the e of 1e5
FURTHEST_HEADER = 50
MOST_COLUMNS = 100_000


def find_header(rows: Sequence[Sequence[Any]], wanted: Sequence[str]) -> tuple[int, int]:
    """Return the index of the row that has most of the wanted names, and how many it has.

    Among equals, it is the first with the most words, as a title has few and data has numbers.
    """
    keys = set(map(loosely, wanted))

    def likeness(row: Sequence[Any]) -> tuple[int, int]:
        names = {loosely(cell) for cell in header_names(row)}
        return len(keys & names), sum(bool(_WORD.search(name)) for name in names)

    scores = [likeness(row) for row in rows[:FURTHEST_HEADER]] or [(0, 0)]
    return scores.index(max(scores)), max(scores)[0]


def header_names(row: Sequence[Any]) -> list[str]:
    """Return a row's cells as names."""
    return ["" if pd.isna(cell) else str(cell) for cell in row]


def check_width(n_columns: int, source: str) -> None:
    """Refuse more columns than can be read in reasonable time."""
    if n_columns > MOST_COLUMNS:
        raise ValueError(
            f"{source} has {n_columns:,} columns, and the most that can be read is "
            f"{MOST_COLUMNS:,}. For wider data, use the Python estimators."
        )


def under_header(table: Table, n_above: int, *, keeps_blank_rows: bool = False) -> Table:
    """Return a table without its blanks, with a note of what was skipped."""
    if n_above:
        table = table.noting(f"skipped {counted(n_above, 'row')} above the header")
    table = table if keeps_blank_rows else table.without_blanks()
    if not len(table):
        raise ValueError(f"{table.source} has no rows of data.")
    return table


def overhang(source: str, row: object, cell: str | None = None) -> ValueError:
    """Return the error for a row whose cells may have slid into the wrong columns."""
    example = f", such as {quote(cell)}" if cell else ""
    return ValueError(
        f"Row {row} of {source} has more cells than the header has names{example}.\nName every "
        "column, and quote cells that hold the separator; or give the right --separator."
    )
