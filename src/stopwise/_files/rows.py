"""Telling the rows of data in a text file or a sheet from comments, notes and skipped rows."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stopwise._columns.column import MISSING_CODES, CellFormat
from stopwise._columns.subheaders import is_value
from stopwise._columns.table import Table
from stopwise._diagnostics import Diagnostic
from stopwise._files.empty_rows import with_note_of_empty_rows, with_rows_of_gaps
from stopwise._files.header import Header, Rows
from stopwise._files.read_options import ReadOptions
from stopwise._text import counted, quote
from stopwise._types import Mask

# A comment has a space or a second # in it. Labels such as #12, # 12 and #ff0000 are not comments.
_COMMENT = r"#$|##[^#]|#+ *[^\s0-9#]\S* |#+ +[^\s0-9]|# +[0-9]\S* +\S"
_NOTE = re.compile(r"(?i)(sources?|notes?) ?:|[*†©]|```")
_MOST_NOTES, _ROWS_COMPARED = 20, 1_000


def is_comment(cells: Sequence[str]) -> bool:
    """Say whether a row starts with # as a comment does, and has no number."""
    if not cells or not re.match(_COMMENT, cells[0]):
        return False
    # A line break means that a quotation mark in the comment took in the rows below it.
    return not any(is_value(cell) or "\n" in cell or "\r" in cell for cell in cells[1:])


def are_skipped(rows: pd.Index, options: ReadOptions) -> Mask:
    """Say which of these row numbers the user asked to skip."""
    is_skipped = np.zeros(len(rows), dtype=bool)
    for span in options.skip_rows:
        is_skipped |= (rows >= span.start) & (rows < span.stop)
    return is_skipped


def require_rows(table: Table) -> Table:
    """Return the table, or raise if it has no rows."""
    if not len(table):
        raise ValueError(f"{table.source} has no rows of data.")
    return table


def table_under(
    header: Header,
    frame: pd.DataFrame,
    start: Rows,
    cell_format: CellFormat,
    options: ReadOptions,
    source: str,
    are_full: Callable[[pd.Index], Mask] | None = None,
    *,
    after: int = 0,
    is_last: bool = True,
) -> Table:
    """Make a table of the rows of data in `frame`, which has the rows under the header.

    `start` has the file's first rows as text. `are_full` says which rows of these numbers have a
    cell for each column, as by default all do. A part of a file comes `after` a row's number.
    """
    under = pd.RangeIndex(max(header.last, after) + 1, max(frame.index[-1:], default=0) + 1)
    names = [*header.names, *[""] * frame.shape[1]][: frame.shape[1]]
    notes = []
    if header.first > 1:
        notes.append(f"skipped {counted(header.first - 1, 'row')} above the header")
    if header.first < header.last and header.first + 1 not in header.set_aside:
        notes.append("a header of two rows")
    if skipped := under[are_skipped(under, options)].tolist():
        frame = frame.drop(index=skipped, errors="ignore")
        notes.append(f"skipped {counted(len(skipped), 'row')} by --skip-rows")
    comments = _comments(frame)
    frame = frame.drop(index=comments) if comments else frame
    headings = names if header.first else ["unnamed"] * len(names)
    footer = sorted(_footer(frame, headings)) if is_last else []
    frame = frame.drop(index=footer) if footer else frame

    above = (n for n in start if n < header.first and not options.skips(n))
    data_above = [n for n in above if sum(map(is_value, start[n])) > len(names) / 2]
    diagnostics = []
    for rows, reason, advice in [
        (data_above, "being above the header", "If it is data, move the header to the top."),
        (header.set_aside, "units or descriptions", f"If not, give --header-row {header.first}."),
        (comments, "comments", "A row of data cannot start with # and have no number."),
        (footer, "notes under the table", "A last row of data needs a number."),
    ]:
        if rows and rows[0] > after:
            others = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
            notes.append(f"set aside row {rows[0]}{others} as {reason}")
            fact = f"Set aside row {rows[0]}{others} of {source} as {reason}."
            diagnostics.append(Diagnostic("skipped_rows", fact, advice))

    table = Table.from_frame(frame, names, cell_format, source).with_notes(*notes)
    table = table.without_blanks()
    if not header.first:
        columns = [
            replace(column, name=str(n), cell_format=cell_format.for_column(str(n)))
            for n, column in enumerate(table.columns, 1)
        ]
        table = replace(table, columns=columns)
    empty = under[:0]
    if len(table) + len(left_out := [*skipped, *comments, *footer]) < len(under):
        empty = under.difference(table.rows).difference(left_out)
    if options.keeps_every_row and len(empty := empty[empty < min(footer, default=np.inf)]):
        is_full = are_full(empty) if are_full else np.ones(len(empty), dtype=bool)
        table = with_rows_of_gaps(table, empty, is_full, has_footer=bool(footer))
    else:
        table = with_note_of_empty_rows(table, empty)
    table = replace(table, gap_codes=_gap_codes(row for n, row in start.items() if n > header.last))
    return require_rows(table).with_diagnostics(*diagnostics)


def _gap_codes(rows: Iterable[list[str]]) -> frozenset[str]:
    """Return the codes for a missing value that stand in columns of numbers or dates."""
    columns = (set(cells) - {""} for cells in itertools.zip_longest(*rows, fillvalue=""))
    split = ((cells & set(MISSING_CODES), cells - set(MISSING_CODES)) for cells in columns)
    own = (codes for codes, rest in split if codes and rest and all(map(is_value, rest)))
    return frozenset().union(*own)


def unfilled_labels(table: Table) -> Iterator[Diagnostic]:
    """Warn of each column whose labels stand once, above empty cells, as merged cells are saved."""
    for column in table.columns:
        if column.name and column.cells.dtype == "str":
            head = column.cells.iloc[:_ROWS_COMPARED].fillna("").to_numpy()
            labels = head[head != ""]
            if head[0] and 1 < len(set(labels)) == len(labels) <= len(head) / 3:
                row = table.rows[np.argmax(head == "")]
                fact = (
                    f"Column {quote(column.name)} has each label once, above empty cells such as "
                    f"that in row {row}. They count as missing."
                )
                advice = "If the cells were merged, fill them in, or save the table as xlsx."
                yield Diagnostic("unfilled_labels", fact, advice)


def _as_text(cells: pd.Series | np.ndarray) -> list[str]:
    return ["" if pd.isna(cell) else str(cell).strip() for cell in cells]


def _comments(frame: pd.DataFrame) -> list[int]:
    if frame.empty or (first := frame.iloc[:, 0]).dtype.kind != "O":
        return []
    text = first.astype("str")
    if not (has_mark := text.str.startswith("#")).any():
        return []
    rows = text.index[has_mark][text[has_mark].str.match(_COMMENT)]
    candidates = zip(rows, frame.loc[rows].to_numpy(object), strict=True)
    return [row for row, cells in candidates if is_comment(_as_text(cells))]


def _footer(frame: pd.DataFrame, names: list[str]) -> Iterator[int]:
    """Yield the numbers of the rows of notes at the end of a table, from the last one up.

    Words are a note if they follow an empty row, stand under numbers, or start like "Source:".
    """
    if len(names) < 2:
        return
    tail = frame.tail(_MOST_NOTES)
    rows = dict(zip(tail.index, map(_as_text, tail.to_numpy(object)), strict=True))
    filled = [number for number, cells in rows.items() if any(cells)]
    undecided = []
    for number, previous in zip(filled[:0:-1], filled[-2::-1], strict=True):
        cells = rows[number]
        index, first = next((index, cell) for index, cell in enumerate(cells) if cell)
        is_apart = number > previous + 1
        is_beside = not any(cell and name for cell, name in zip(cells, names, strict=True))
        if is_beside and is_apart and any(names):
            is_note = True
        elif any(map(is_value, cells)) or first in MISSING_CODES:
            return
        else:
            above = _as_text(frame.iloc[:_ROWS_COMPARED, index].loc[:previous].dropna())
            if first in above:
                return
            # Words are out of place under numbers. Under text, they may be a label of a last row.
            is_misplaced = sum(map(is_value, above)) > len(above) / 2
            is_alone = sum(map(bool, cells)) < len(cells)
            is_prose = " " in first and (is_misplaced or (is_apart and is_alone))
            is_note = is_prose or bool(_NOTE.match(first))
        undecided.append(number)
        if is_note:
            yield from undecided
            undecided = []
