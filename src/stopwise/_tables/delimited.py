"""CSV and TSV files, plain or gzipped."""

import csv
import gzip
import io
import itertools
import re
import warnings
from dataclasses import replace
from pathlib import Path

import charset_normalizer
import clevercsv
import pandas as pd

from stopwise._diagnostics import Diagnostic
from stopwise._tables import numbers
from stopwise._tables.column import NO_VALUE, Spelling
from stopwise._tables.header import check_width, find_header, overhang, under_header
from stopwise._tables.request import Request
from stopwise._tables.table import VOTERS, Table, spelling_of
from stopwise._tables.text import loosely, quote

# A table has too few words to tell code pages apart: with more on offer, even UTF-8 is misread.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# The start of a file shows how it is written. pandas then reads it all.
_START_BYTES, _DIALECT_CHARACTERS, _START_ROWS = 2**23, 20_000, 1_000


def read_delimited(path: Path, request: Request) -> Table:
    """Read a text file, whatever its encoding, separator and decimal mark."""
    start = _start_of(path)
    encoding = request.encoding or _encoding(start, path)
    try:
        text = start.decode(encoding).removeprefix("\ufeff")
        separator = request.separator or _separator(text)
        table = _parse(path, request, text, encoding, separator)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text throughout. Give its --encoding, such as cp1252."
        ) from None
    except (csv.Error, pd.errors.ParserError) as error:
        if row := re.search(r"fields in line (\d+)", str(error)):
            raise overhang(str(path), row[1]) from None
        raise ValueError(f"{path} has a quotation mark that is never closed: {error}") from None
    if encoding == "cp1252" and not request.encoding:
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
    # Cut at a line's end and an even byte, which splits no character in UTF-8 or UTF-16.
    end = max(start.rfind(b"\n"), start.rfind(b"\r"))
    return start[: end + end % 2] if end > 0 else start


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _encoding(start: bytes, path: Path) -> str:
    if (guess := charset_normalizer.from_bytes(start, cp_isolation=_ENCODINGS).best()) is None:
        raise ValueError(
            f"{path} is not Unicode or Western text. Give its --encoding, such as cp1251 or cp932."
            "\nIf it is a workbook, Parquet or gzip, end its name in .xlsx, .parquet or .gz."
        )
    return guess.encoding.replace("_", "-")


def _separator(text: str) -> str:
    end = text.find("\n", _DIALECT_CHARACTERS, 10 * _DIALECT_CHARACTERS)
    sample = text[: max(end, _DIALECT_CHARACTERS)].replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=list(_SEPARATORS))
    return (dialect and dialect.delimiter) or ","


def _parse(path: Path, request: Request, start: str, encoding: str, separator: str) -> Table:
    csv.field_size_limit(_START_BYTES)
    records = csv.reader(io.StringIO(start, newline=""), delimiter=separator, skipinitialspace=True)
    rows = [next(records, [])]
    check_width(len(rows[0]), str(path))
    rows += itertools.islice(records, max(min(_START_ROWS, VOTERS // max(len(rows[0]), 1)), 20))
    header, _ = find_header(rows, request.wanted)
    names, body = rows[header], rows[header + 1 :]
    width = max(1, *map(len, rows[header:]))
    check_width(width, str(path))
    cells = itertools.chain.from_iterable(body)
    spelling = spelling_of(cells, request.spelling, request.decimal, separator)

    # pandas' own numbers are ten times faster than text, but it cannot be trusted with the rest.
    no_value = ["", *(() if request.keeps_every_row else (*NO_VALUE, *_words(spelling.missing)))]
    is_plain, verbatim = _plain_number(spelling).fullmatch, set(map(loosely, request.verbatim))
    columns = itertools.zip_longest(names, *body, fillvalue="")
    as_text = [
        place
        for place, (name, *column) in enumerate(columns)
        if loosely(name) in verbatim or not all(c in no_value or is_plain(c) for c in column)
    ]
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            path.resolve(),
            compression="gzip" if _is_gzipped(path) else None,
            encoding=encoding,
            sep=separator,
            decimal=spelling.decimal,
            skipinitialspace=True,
            skip_blank_lines=False,
            skiprows=header + 1,
            header=None,
            names=range(width),
            dtype=dict.fromkeys(as_text, "str") or None,
            keep_default_na=False,
            na_values=dict.fromkeys(range(width), no_value) | {place: [""] for place in as_text},
        )
    frame.index += header + 2
    names = [*names, *[""] * (width - len(names))]
    table = under_header(Table.of_frame(frame, names, spelling, str(path)), header)
    if not (last := table.columns[-1]).name and any(table.names):
        row = last.cells.first_valid_index()
        raise overhang(table.source, row, str(last.cells[row]))
    _check_quotes(table, separator, width)
    return table.noting("decimal commas") if spelling.decimal == "," else table


def _check_quotes(table: Table, separator: str, width: int) -> None:
    """Refuse a cell that holds whole rows, which a stray quotation mark has swallowed."""

    def holds_rows(cell: str) -> bool:
        lines = cell.splitlines()
        # Prose has commas too, so they must be as many as a row's on line after line.
        is_enough = len(lines) > (4 if separator in ",;" else 1)
        is_even = all(line.count(separator) >= width - 1 for line in lines[1:-1])
        return is_enough and is_even and cell.count(separator) == (len(lines) - 1) * (width - 1) > 0

    for column in (column for column in table.columns if not column.is_numeric):
        long = column.cells[column.cells.str.contains("\n", regex=False)]
        if suspects := [row for row, cell in long.items() if holds_rows(cell)]:
            column.refuse_rows(
                table.rows.isin(suspects),
                "which runs on over other rows. Look there for a stray quotation mark.",
            )


def _words(codes: tuple[str, ...]) -> list[str]:
    return [code for code in codes if not re.search("[0-9=]", code)]


def _plain_number(spelling: Spelling) -> re.Pattern[str]:
    """Return the pattern of numbers that lose nothing, such as a leading zero, by being parsed."""
    doubtful = f"(?!{numbers.either_way(spelling.doubted)}$)" if spelling.doubted else ""
    digits = rf"(0|[1-9][0-9]{{0,14}})([{spelling.decimal}][0-9]*)?([eE][+-]?[0-9]+)?"
    return re.compile(f"{doubtful}-?{digits} *")
