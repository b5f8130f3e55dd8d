"""Finding the rows of a text file that a stray quotation mark has taken into one cell."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from stopwise._diagnostics import Diagnostic
from stopwise._tables.column import Column
from stopwise._tables.header import is_value
from stopwise._tables.kinds import kind_of
from stopwise._tables.rows import is_comment
from stopwise._tables.table import Table
from stopwise._tables.text import listed_rows, quote

_ADVICE = "Look there for a stray quotation mark."

#: Says whether a text is like a column's cells, or None if any text would be.
Judge = Callable[[str], bool | None]


def check_quotes(
    table: Table, names: Sequence[str], separator: str, line_end: str
) -> Iterator[Diagnostic]:
    """Raise if a cell's lines are rows of the table. Warn if that cannot be told.

    Prose has line breaks and separators too. But rows have as many cells as the header, and those
    are like the other cells of their columns. `names` has the header's cells.
    """
    # A column's cells are named by its position in the file, in which some may be empty.
    columns, width = {column.cells.name: column for column in table.columns}, len(names)

    @cache
    def judge(place: int) -> Judge:
        return _judge(columns[place]) if place in columns else lambda text: False

    def share_alike(cell: str, place: int) -> float | None:
        """Return the share of a cell's pieces that suit their columns, if it were whole rows."""
        first, *lines = (line.split(separator) for line in cell.splitlines() or [""])
        if not lines or len(first) < width - place or len(lines[-1]) <= place:
            return 0.0
        pieces = [*enumerate(first, place), *(pair for own in lines for pair in enumerate(own))]
        # A quoted cell further on holds separators, and puts the pieces after it out of line.
        verdicts = [judge(at)(text.strip()) for at, text in pieces if at < width and text.strip()]
        known = [verdict for verdict in verdicts if verdict is not None]
        return sum(known) / len(known) if known else None

    for place, column in columns.items():
        if place < width and (share_alike(name := names[place], place) or 0) > 0.5:
            raise ValueError(f"The name {quote(name)} runs on over other rows. {_ADVICE}")
        if column.is_numeric:
            continue
        long = column.cells[column.cells.str.contains(line_end, regex=False)]
        starts = table.columns[0].cells[long.index].astype("str").fillna("")
        shares = {
            row: 1.0 if place and is_comment([start]) else share_alike(cell, place)
            for row, cell, start in zip(long.index, long, starts, strict=True)
        }
        if suspects := [row for row, share in shares.items() if share and share > 0.5]:
            column.raise_for_rows(
                table.rows.isin(suspects), f"which runs on over other rows. {_ADVICE}"
            )
        if unclear := [row for row, share in shares.items() if share is None]:
            fact = (
                f"In column {quote(column.name)}, quotation marks join several lines into one "
                f"cell in {listed_rows(unclear)}."
            )
            yield Diagnostic("joined_lines", fact, "If those lines are rows, remove the marks.")


def _judge(column: Column) -> Judge:
    if (kind := kind_of(column)) in ("number", "date", "time of day"):
        is_alike = is_value if kind == "number" else re.compile(".*[0-9]").match
        gaps = {*column.cell_format.usual_codes, *column.cell_format.missing}
        return lambda text: None if text in gaps else bool(is_alike(text))
    labels, counts = column.labels.distinct, column.labels.counts
    if counts.sum() < 2 * len(labels):
        return lambda text: None
    return set(labels).__contains__
