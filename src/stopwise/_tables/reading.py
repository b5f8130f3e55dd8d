"""Reading a table from a Parquet file, a workbook, or delimited text such as CSV."""

import csv
import gzip
import io
import itertools
import re
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import charset_normalizer
import clevercsv
import pandas as pd
from pyarrow import ArrowException
from python_calamine import CalamineError

from stopwise._diagnostics import Diagnostic
from stopwise._memory import Budget
from stopwise._tables import numbers
from stopwise._tables.column import MISSING_CODES, CellFormat
from stopwise._tables.table import MOST_SAMPLED_CELLS, Table, infer_format, text_cells
from stopwise._tables.text import counted, find_matches, normalised, quote, quote_list

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
# The memory that a file takes once read and encoded, as a rough multiple of its size on disk.
_MEMORY_FACTORS = {".gz": 8} | dict.fromkeys(PARQUET, 4) | dict.fromkeys(WORKBOOKS, 30)
_CORRUPTION_ERRORS = ArrowException, CalamineError, EOFError, gzip.BadGzipFile, zlib.error
# Only these encodings are detected. A table has too few words to tell code pages apart, and with
# more candidates the detector misreads even UTF-8.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# A text file's format is inferred from its start, and then pandas reads the whole file.
_START_BYTES, _DIALECT_CHARACTERS, _START_ROWS = 2**23, 20_000, 1_000
_WORD = re.compile(r"[^\W\de]|^e")  # matches any letter except the e in a number such as 1e5
_HEADER_ROWS, MOST_COLUMNS = 50, 100_000


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file, and which columns are needed. An option that is None is inferred."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    cell_format: CellFormat = field(default_factory=CellFormat)
    wanted: tuple[str, ...] = ()  # column names, by which the header row is recognised
    verbatim: tuple[str, ...] = ()  # columns to keep as text, even if they look like numbers
    keeps_every_row: bool = False  # whether to keep a row in which every cell is NA

    def __post_init__(self) -> None:
        separator = self.separator or ","
        if len(separator) > 1 or not separator.isascii() or separator in '"\r\n':
            raise ValueError(f"--separator takes one mark, such as ; or tab, not {separator!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"--encoding takes a name such as utf-8, utf-16 or cp1252, not {self.encoding!r}."
            ) from None


def read_table(path: Path, options: ReadOptions) -> Table:
    """Read a file in the format that its extension names, or else as delimited text."""
    size, suffix = path.stat().st_size, path.suffix.lower()
    if not path.is_file():
        raise ValueError(f"{path} is not a file. Save the table as one, and give its name.")
    if not size:
        raise ValueError(f"{path} is empty.")
    if suffix in (".zip", ".json", ".pdf"):
        raise ValueError(f"{path} is not a kind of file that can be read. Save it as CSV or xlsx.")
    if options.sheet is not None and suffix not in WORKBOOKS:
        raise ValueError(f"--sheet is for a workbook, and {path} is not one.")
    needed = size * _MEMORY_FACTORS.get(suffix, 2) / 8
    Budget.of(None).require(needed, f"Reading {path}", "Take some of its rows at a time.")
    try:
        if suffix in WORKBOOKS:
            return _read_workbook(path, options)
        return (_read_parquet if suffix in PARQUET else _read_delimited)(path, options)
    except _CORRUPTION_ERRORS as error:
        raise ValueError(f"{path} is damaged, or is not a {suffix} file: {error}") from None


def _read_parquet(path: Path, options: ReadOptions) -> Table:
    frame = pd.read_parquet(path.resolve(), dtype_backend="numpy_nullable")
    _check_width(frame.shape[1], str(path))
    frame = frame.reset_index(drop=not any(frame.index.names))
    frame.index += 1
    cell_format = infer_format(text_cells(frame), options.cell_format, options.decimal)
    table = Table.from_frame(frame, frame.columns, cell_format, str(path)).with_notes("Parquet")
    return _finish_table(table, 0, keeps_blank_rows=options.keeps_every_row)


def _read_workbook(path: Path, options: ReadOptions) -> Table:
    with pd.ExcelFile(path.resolve(), engine="calamine") as book:
        names = list(map(str, book.sheet_names))
        if options.sheet is not None:
            if not (indices := find_matches([options.sheet], names)[0]):
                raise ValueError(
                    f"{path} has no sheet named {quote(options.sheet)}, only {quote_list(names)}."
                )
            names = [names[indices[0]]]
        sheets = pd.read_excel(
            book, names, header=None, dtype=object, keep_default_na=False, na_values=[""]
        )
    headers = {
        name: _find_header(sheet.head(_HEADER_ROWS).to_numpy().tolist(), options.wanted)
        for name, sheet in sheets.items()
    }
    # Take the sheet with the most wanted names. If no sheet has any, take the largest one, because
    # its columns make the most useful error message.
    name = max(names, key=lambda name: (headers[name][1], headers[name][1] or sheets[name].size))
    (header, n_found), sheet = headers[name], sheets[name]
    if sheet.empty:
        raise ValueError(f"{path} is empty.")
    body = sheet.iloc[header + 1 :].set_axis(sheet.index[header + 1 :] + 1)
    cell_format = infer_format(text_cells(body), options.cell_format, options.decimal)
    table = Table.from_frame(body, _header_names(sheet.iloc[header]), cell_format, str(path))
    table = table.with_notes(f"sheet {quote(name)}")
    if alike := [other for other in names if other != name and headers[other][1] == n_found > 0]:
        fact = f"Only sheet {quote(name)} was read, and not {quote_list(alike)}."
        table = table.with_diagnostics(Diagnostic("unread_sheets", fact, "--sheet chooses."))
    return _finish_table(table, header)


def _read_delimited(path: Path, options: ReadOptions) -> Table:
    """Read a text file, whatever its encoding, separator and decimal mark."""
    start = _start_of(path)
    encoding = options.encoding or _detect_encoding(start, path)
    try:
        text = start.decode(encoding).removeprefix("\ufeff")
        separator = options.separator or _detect_separator(text)
        table = _parse_delimited(path, options, text, encoding, separator)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text throughout. Give its --encoding, such as cp1252."
        ) from None
    except (csv.Error, pd.errors.ParserError) as error:
        if row := re.search(r"fields in line (\d+)", str(error)):
            raise _too_many_cells(str(path), row[1]) from None
        raise ValueError(f"{path} has a quotation mark that is never closed: {error}") from None
    if encoding == "cp1252" and not options.encoding:
        fact = f"{path} is not Unicode, and was read as cp1252."
        advice = "If text looks wrong, give --encoding."
        table = table.with_diagnostics(Diagnostic("guessed_encoding", fact, advice))
    notes = [f"{encoding} text", f"separated by {_SEPARATORS.get(separator, quote(separator))}"]
    return replace(table, notes=(*notes, *table.notes))


def _start_of(path: Path) -> bytes:
    with (gzip.open if _is_gzipped(path) else open)(path, "rb") as stream:
        start: bytes = stream.read(_START_BYTES)
    if len(start) < _START_BYTES:
        return start
    # Cut at the end of a line and at an even offset, so that no UTF-8 or UTF-16 character is split.
    end = max(start.rfind(b"\n"), start.rfind(b"\r"))
    return start[: end + end % 2] if end > 0 else start


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _detect_encoding(start: bytes, path: Path) -> str:
    if (guess := charset_normalizer.from_bytes(start, cp_isolation=_ENCODINGS).best()) is None:
        raise ValueError(
            f"{path} is not Unicode or Western text. Give its --encoding, such as cp1251 or cp932."
            "\nIf it is a workbook, Parquet or gzip, end its name in .xlsx, .parquet or .gz."
        )
    return guess.encoding.replace("_", "-")


def _detect_separator(text: str) -> str:
    end = text.find("\n", _DIALECT_CHARACTERS, 10 * _DIALECT_CHARACTERS)
    sample = text[: max(end, _DIALECT_CHARACTERS)].replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=list(_SEPARATORS))
    return (dialect and dialect.delimiter) or ","


def _parse_delimited(
    path: Path, options: ReadOptions, start: str, encoding: str, separator: str
) -> Table:
    csv.field_size_limit(_START_BYTES)
    records = csv.reader(io.StringIO(start, newline=""), delimiter=separator, skipinitialspace=True)
    rows = [next(records, [])]
    _check_width(len(rows[0]), str(path))
    n_sampled = min(_START_ROWS, MOST_SAMPLED_CELLS // max(len(rows[0]), 1))
    rows += itertools.islice(records, max(n_sampled, 20))
    header, _ = _find_header(rows, options.wanted)
    names, body = rows[header], rows[header + 1 :]
    width = max(1, *map(len, rows[header:]))
    _check_width(width, str(path))
    cells = itertools.chain.from_iterable(body)
    cell_format = infer_format(cells, options.cell_format, options.decimal, separator)

    # Let pandas parse the columns whose first cells are all plain numbers, which is ten times
    # faster. Read the others as text, because pandas would misread forms such as 007 or 1,234.
    words = [code for code in cell_format.missing if not re.search("[0-9=]", code)]
    na_values = ["", *(() if options.keeps_every_row else (*MISSING_CODES, *words))]
    is_plain = _plain_number(cell_format).fullmatch
    verbatim = set(map(normalised, options.verbatim))
    columns = itertools.zip_longest(names, *body, fillvalue="")
    as_text = [
        index
        for index, (name, *column) in enumerate(columns)
        if normalised(name) in verbatim or not all(c in na_values or is_plain(c) for c in column)
    ]
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            path.resolve(),
            compression="gzip" if _is_gzipped(path) else None,
            encoding=encoding,
            sep=separator,
            decimal=cell_format.decimal,
            skipinitialspace=True,
            skip_blank_lines=False,
            skiprows=header + 1,
            header=None,
            names=range(width),
            dtype=dict.fromkeys(as_text, "str") or None,
            keep_default_na=False,
            na_values=dict.fromkeys(range(width), na_values) | {index: [""] for index in as_text},
        )
    frame.index += header + 2
    names = [*names, *[""] * (width - len(names))]
    table = _finish_table(Table.from_frame(frame, names, cell_format, str(path)), header)
    if not (last := table.columns[-1]).name and any(table.names):
        row = last.cells.first_valid_index()
        raise _too_many_cells(table.source, row, str(last.cells[row]))
    _check_quotes(table, separator, width)
    return table.with_notes("decimal commas") if cell_format.decimal == "," else table


def _check_quotes(table: Table, separator: str, width: int) -> None:
    """Raise if a cell contains whole rows, which happens after a stray quotation mark."""

    def holds_rows(cell: str) -> bool:
        lines = cell.splitlines()
        # Prose has separators too, so require a full row's worth on each of several lines.
        is_enough = len(lines) > (4 if separator in ",;" else 1)
        is_even = all(line.count(separator) >= width - 1 for line in lines[1:-1])
        return is_enough and is_even and cell.count(separator) == (len(lines) - 1) * (width - 1) > 0

    for column in (column for column in table.columns if not column.is_numeric):
        long = column.cells[column.cells.str.contains("\n", regex=False)]
        if suspects := [row for row, cell in long.items() if holds_rows(cell)]:
            column.raise_for_rows(
                table.rows.isin(suspects),
                "which runs on over other rows. Look there for a stray quotation mark.",
            )


def _plain_number(cell_format: CellFormat) -> re.Pattern[str]:
    """Return the pattern of the numbers that pandas can parse without loss. 007 is not one."""
    marks = cell_format.ambiguous
    not_ambiguous = f"(?!{numbers.ambiguous_pattern(marks)}$)" if marks else ""
    digits = rf"(0|[1-9][0-9]{{0,14}})([{cell_format.decimal}][0-9]*)?([eE][+-]?[0-9]+)?"
    return re.compile(f"{not_ambiguous}-?{digits} *")


def _find_header(rows: Sequence[Sequence[Any]], wanted: Sequence[str]) -> tuple[int, int]:
    """Return the index of the row that has most of the wanted names, and how many it has.

    A tie goes to the first row with the most cells that contain letters, because a title has few
    cells and a row of data has numbers.
    """
    keys = set(map(normalised, wanted))

    def score(row: Sequence[Any]) -> tuple[int, int]:
        names = {normalised(cell) for cell in _header_names(row)}
        return len(keys & names), sum(bool(_WORD.search(name)) for name in names)

    scores = [score(row) for row in rows[:_HEADER_ROWS]] or [(0, 0)]
    return scores.index(max(scores)), max(scores)[0]


def _header_names(row: Sequence[Any]) -> list[str]:
    """Return a row's cells as column names, with "" for an empty cell."""
    return ["" if pd.isna(cell) else str(cell) for cell in row]


def _check_width(n_columns: int, source: str) -> None:
    """Raise if there are more columns than can be read in reasonable time."""
    if n_columns > MOST_COLUMNS:
        raise ValueError(
            f"{source} has {n_columns:,} columns, and the most that can be read is "
            f"{MOST_COLUMNS:,}. For wider data, use the Python estimators."
        )


def _finish_table(table: Table, n_above: int, *, keeps_blank_rows: bool = False) -> Table:
    """Note the rows above the header, drop empty rows and columns, and raise if no row is left."""
    if n_above:
        table = table.with_notes(f"skipped {counted(n_above, 'row')} above the header")
    table = table if keeps_blank_rows else table.without_blanks()
    if not len(table):
        raise ValueError(f"{table.source} has no rows of data.")
    return table


def _too_many_cells(source: str, row: object, cell: str | None = None) -> ValueError:
    """Return the error for a row with more cells than the header, which may be misaligned."""
    example = f", such as {quote(cell)}" if cell else ""
    return ValueError(
        f"Row {row} of {source} has more cells than the header has names{example}.\nName every "
        "column, and quote cells that hold the separator; or give the right --separator."
    )
