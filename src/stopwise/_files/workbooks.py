"""Reading a table from a sheet of a workbook."""

import itertools
from dataclasses import replace
from datetime import date, datetime, time
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from stopwise._columns.table import Table, infer_format, text_cells
from stopwise._diagnostics import Diagnostic
from stopwise._files.header import HEADER_ROWS, Rows, find_header, likeliest_header
from stopwise._files.read_options import ReadOptions
from stopwise._files.rows import table_under, unfilled_labels
from stopwise._files.sizes import PER_KEPT_CELL, PER_SPANNED_CELL, check_workbook
from stopwise._text import find_matches, quote, quote_list

_STRAY_CELLS = "Delete any stray cells far from its table."


class _Sheet(NamedTuple):
    """The rows and columns of a sheet that are not empty. An empty cell is None."""

    rows: dict[int, list[Any]]  # by row number
    merged: list[tuple[int, int, int]] | None  # first row, last row and column; None if unknown

    def start(self, options: ReadOptions) -> Rows:
        """Return the first rows as text."""
        count = (options.header_row or 0) + 2 * HEADER_ROWS
        rows = itertools.islice(self.rows.items(), count)
        return {n: ["" if cell is None else str(cell) for cell in row] for n, row in rows}


def read_workbook(path: Path, options: ReadOptions) -> Table:
    """Read the sheet that the user named, or else the one with most of the wanted columns.

    A tie goes to a visible sheet, and then to the first.
    """
    sheets, too_large, budget = {}, [], options.budget
    spans = check_workbook(path, budget)
    with CalamineWorkbook.from_path(str(path.resolve())) as book:
        is_visible = _candidates(book, options.sheet, path)
        for name in is_visible:
            fits = PER_SPANNED_CELL * spans.get(name, 0) <= budget.limit
            if fits and (sheet := _read_sheet(book, name, budget.limit)) is not None:
                sheets[name] = sheet
            else:
                too_large.append(name)
    found = {name: likeliest_header(s.start(options), options)[1] for name, s in sheets.items()}
    if too_large and not any(found.values()):
        raise ValueError(
            f"Sheet {quote(too_large[0])} of {path} spans too many cells to read within the "
            f"limits on cells and memory. {_STRAY_CELLS}"
        )

    def rank(name: str) -> tuple[int, bool, int]:
        # If no sheet has a wanted name, the largest one's columns make the most useful message.
        size = sum(map(len, sheets[name].rows.values()))
        return found[name], is_visible[name], 0 if found[name] else size

    if not any(sheet.rows for sheet in sheets.values()):
        raise ValueError(f"{path} is empty.")
    name = max(sheets, key=rank)
    table = _table(sheets[name], options, str(path))
    note = f"{'' if is_visible[name] else 'hidden '}sheet {quote(name)}"
    if alike := [other for other in sheets if other != name and found[other] == found[name] > 0]:
        fact = f"Only sheet {quote(name)} was read, and not {quote_list(alike)}."
        table = table.with_diagnostics(Diagnostic("unread_sheets", fact, "--sheet chooses."))
    for other in too_large:
        fact = f"Sheet {quote(other)} spans too many cells, and was not read."
        table = table.with_diagnostics(Diagnostic("unread_sheets", fact, _STRAY_CELLS))
    return replace(table, notes=(note, *table.notes))


def _candidates(book: CalamineWorkbook, chosen: str | None, path: Path) -> dict[str, bool]:
    """Return the names of the sheets that may be read, and whether each is visible."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if chosen is None:
        # A spreadsheet program does not list a very hidden sheet, so the user cannot mean it.
        sheets = [sheet for sheet in sheets if sheet.visible != SheetVisibleEnum.VeryHidden]
    elif indices := find_matches([chosen], names := [sheet.name for sheet in sheets])[0]:
        sheets = [sheets[indices[0]]]
    else:
        raise ValueError(f"{path} has no sheet named {quote(chosen)}, only {quote_list(names)}.")
    return {sheet.name: sheet.visible == SheetVisibleEnum.Visible for sheet in sheets}


def _read_sheet(book: CalamineWorkbook, name: str, limit: float) -> _Sheet | None:
    """Return None if the sheet takes over `limit` bytes, or has more cells than calamine reads."""
    try:
        sheet, knows_merges = book.get_sheet_by_name(name, load_merged_cells=True), True
    except MergedCellsNotSupported:  # as in .ods
        sheet, knows_merges = book.get_sheet_by_name(name, load_merged_cells=False), False
    except CalamineError as error:
        if "Cell limit" not in str(error):
            raise
        return None
    if sheet.start is None:
        return _Sheet({}, [])
    rows: dict[int, list[Any]] = {}
    room = limit - PER_SPANNED_CELL * sheet.height * sheet.width
    # `iter_rows` starts at the sheet's first row, but at the first column that is in use.
    for number, row in enumerate(sheet.iter_rows(), 1):
        if n_filled := len(row) - row.count(""):
            rows[number] = row
            room -= PER_KEPT_CELL * n_filled + 8 * len(row)
        if room < 0:
            return None
    if not rows:
        return _Sheet({}, [])
    used = [i for i in range(sheet.width) if any(row[i] != "" for row in rows.values())]
    for number, row in rows.items():
        rows[number] = [_cell(row[index]) for index in used]
    # A last row of errors, such as #N/A, reads as empty, but is within the sheet's extent.
    rows.setdefault(sheet.start[0] + sheet.height, [None] * len(used))
    if not knows_merges:
        return _Sheet(rows, None)
    places = {index + sheet.start[1]: place for place, index in enumerate(used)}
    merged = [
        (top + 1, end + 1, places[left])
        for (top, left), (end, _) in sheet.merged_cell_ranges
        if left in places
    ]
    return _Sheet(rows, merged)


def _cell(cell: Any) -> Any:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    if isinstance(cell, date) and not isinstance(cell, datetime):
        return datetime.combine(cell, time())
    return None if cell == "" else cell


def _table(sheet: _Sheet, options: ReadOptions, source: str) -> Table:
    header = find_header(start := sheet.start(options), options, source)
    rows = {number: row for number, row in sheet.rows.items() if number > header.last}
    # Only the first cell of a merged range holds the value that the whole range shows.
    for first, last, column in sheet.merged or []:
        if first in rows:
            for number in filter(rows.__contains__, range(first + 1, last + 1)):
                rows[number][column] = rows[first][column]
    frame = pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), dtype=int), dtype=object)
    cell_format = infer_format(text_cells(frame), options.cell_format, options.decimal)
    table = table_under(header, frame, start, cell_format, options, source)
    return table.with_diagnostics(*unfilled_labels(table)) if sheet.merged is None else table
