"""Reading a table from a file of any kind."""

import gzip
import zlib
from pathlib import Path

import pandas as pd
from pyarrow import ArrowException
from python_calamine import CalamineError

from stopwise._diagnostics import Diagnostic
from stopwise._memory import Budget
from stopwise._tables.delimited import read_delimited
from stopwise._tables.header import (
    FURTHEST_HEADER,
    check_width,
    find_header,
    header_names,
    under_header,
)
from stopwise._tables.request import Request
from stopwise._tables.table import Table, spelling_of, text_cells
from stopwise._tables.text import listing, match, quote

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
# About how many times its size on disk a file takes in memory, once it is read and encoded.
_GROWTH = {".gz": 8} | dict.fromkeys(PARQUET, 4) | dict.fromkeys(WORKBOOKS, 30)
_DAMAGE = ArrowException, CalamineError, EOFError, gzip.BadGzipFile, zlib.error


def read_table(path: Path, request: Request) -> Table:
    """Read a file as the ending of its name says, or else as delimited text."""
    size, suffix = path.stat().st_size, path.suffix.lower()
    if not path.is_file():
        raise ValueError(f"{path} is not a file. Save the table as one, and give its name.")
    if not size:
        raise ValueError(f"{path} is empty.")
    if suffix in (".zip", ".json", ".pdf"):
        raise ValueError(f"{path} is not a kind of file that can be read. Save it as CSV or xlsx.")
    if request.sheet is not None and suffix not in WORKBOOKS:
        raise ValueError(f"--sheet is for a workbook, and {path} is not one.")
    needed = size * _GROWTH.get(suffix, 2) / 8
    Budget.of(None).require(needed, f"Reading {path}", "Take some of its rows at a time.")
    try:
        if suffix in WORKBOOKS:
            return _read_workbook(path, request)
        return (_read_parquet if suffix in PARQUET else read_delimited)(path, request)
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged, or is not a {suffix} file: {error}") from None


def _read_parquet(path: Path, request: Request) -> Table:
    frame = pd.read_parquet(path.resolve(), dtype_backend="numpy_nullable")
    check_width(frame.shape[1], str(path))
    frame = frame.reset_index(drop=not any(frame.index.names))
    frame.index += 1
    spelling = spelling_of(text_cells(frame), request.spelling, request.decimal)
    table = Table.of_frame(frame, frame.columns, spelling, str(path)).noting("Parquet")
    return under_header(table, 0, keeps_blank_rows=request.keeps_every_row)


def _read_workbook(path: Path, request: Request) -> Table:
    with pd.ExcelFile(path.resolve(), engine="calamine") as book:
        names = list(map(str, book.sheet_names))
        if request.sheet is not None:
            if not (places := match([request.sheet], names)[0]):
                raise ValueError(
                    f"{path} has no sheet named {quote(request.sheet)}, only {listing(names)}."
                )
            names = [names[places[0]]]
        sheets = pd.read_excel(
            book, names, header=None, dtype=object, keep_default_na=False, na_values=[""]
        )
    headers = {
        name: find_header(sheet.head(FURTHEST_HEADER).to_numpy().tolist(), request.wanted)
        for name, sheet in sheets.items()
    }
    # With none of the names anywhere, the fullest sheet gives the most useful message.
    name = max(names, key=lambda name: (headers[name][1], headers[name][1] or sheets[name].size))
    (header, n_found), sheet = headers[name], sheets[name]
    if sheet.empty:
        raise ValueError(f"{path} is empty.")
    body = sheet.iloc[header + 1 :].set_axis(sheet.index[header + 1 :] + 1)
    spelling = spelling_of(text_cells(body), request.spelling, request.decimal)
    table = Table.of_frame(body, header_names(sheet.iloc[header]), spelling, str(path))
    table = table.noting(f"sheet {quote(name)}")
    if alike := [other for other in names if other != name and headers[other][1] == n_found > 0]:
        fact = f"Only sheet {quote(name)} was read, and not {listing(alike)}."
        table = table.with_diagnostics(Diagnostic("unread_sheets", fact, "--sheet chooses."))
    return under_header(table, header)
