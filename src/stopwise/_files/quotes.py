"""Finding the rows of a text file that a stray quotation mark has taken into one cell."""

import re
from collections.abc import Iterator, Sequence

from stopwise._columns.column import MISSING_CODES, Column
from stopwise._columns.kinds import Kind, kind_of
from stopwise._columns.subheaders import is_value
from stopwise._columns.table import Table
from stopwise._diagnostics import Diagnostic
from stopwise._files.rows import is_comment
from stopwise._text import listed_rows, quote

_PROBLEM = "runs on over other rows. Look there for a stray quotation mark."
_PROOF = 2  # one sign that a cell's lines are rows may be chance, as in "It cost $1,200"
_FEW_LABELS = 20  # in a column with no more, a new label is a surprise


def check_quotes(
    table: Table, names: Sequence[str], separator: str, line_end: str
) -> Iterator[Diagnostic]:
    """Raise if a cell's lines are rows of the table, and warn if they may be.

    `names` has the header's cells, including any over empty columns.
    """
    signs = _Signs(table, len(names), separator)
    for place, column in signs.columns.items():
        if place < len(names) and signs.of_rows(names[place], place) >= _PROOF:
            raise ValueError(f"The name {quote(names[place])} {_PROBLEM}")
        if column.is_numeric:
            continue
        long = column.cells[column.cells.str.contains(line_end, regex=False)]
        starts = table.columns[0].cells[long.index].astype("str").fillna("")
        counts = {
            row: _PROOF if place and is_comment([start]) else signs.of_rows(cell, place)
            for row, cell, start in zip(long.index, long, starts, strict=True)
        }
        if proven := [row for row, count in counts.items() if count >= _PROOF]:
            column.raise_for_rows(table.rows.isin(proven), f"which {_PROBLEM}")
        if unclear := [row for row, count in counts.items() if count >= 0]:
            fact = (
                f"In column {quote(column.name)}, quotation marks join several lines into one "
                f"cell in {listed_rows(unclear)}."
            )
            yield Diagnostic("joined_lines", fact, "If those lines are rows, remove the marks.")


class _Signs:
    """Weighs whether lines are rows. Prose has line breaks and separators too."""

    def __init__(self, table: Table, width: int, separator: str) -> None:
        # A column's cells are named by its position in the file.
        self.columns: dict[int, Column] = {column.cells.name: column for column in table.columns}
        self._width, self._separator = width, separator
        self._known: dict[int, tuple[Kind, set[str]]] = {}

    def of_rows(self, cell: str, place: int) -> int:
        """Count the signs that a cell in this column holds rows, less the signs against."""
        first, *lines = (line.split(self._separator) for line in cell.splitlines() or [""])
        # The first line must complete its row, and the last must reach the cell's own column.
        if not lines or len(first) < self._width - place or len(lines[-1]) <= place:
            return -1
        pieces = [*enumerate(first, place), *(pair for line in lines for pair in enumerate(line))]
        n_full = sum(len(line) == self._width > 1 for line in lines[:-1])
        return n_full + sum(self._suits(text.strip(), at) for at, text in pieces)

    def _suits(self, text: str, place: int) -> int:
        """Return 1 if a text is like a column's cells, -1 if it is not, and 0 if any would be."""
        if not text or not (column := self.columns.get(place)):
            return 0
        if place not in self._known:
            kind = kind_of(column)
            self._known[place] = kind, set(column.labels.distinct if kind == "text" else [])
        kind, labels = self._known[place]
        if text in labels:
            return 1
        if kind == "empty" or text in (*MISSING_CODES, *column.cell_format.missing):
            return 0
        if kind == "text":
            return -int(len(labels) <= min(_FEW_LABELS, len(column.cells) / 4))
        return 1 if (is_value(text) if kind == "number" else re.search("[0-9]", text)) else -1
