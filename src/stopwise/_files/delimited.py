"""Reading a table from delimited text, such as CSV."""

import csv
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer
import numpy as np
import pandas as pd

from stopwise._columns import numbers
from stopwise._columns.column import CellFormat
from stopwise._columns.table import MOST_SAMPLED_CELLS, Table, check_width, infer_format
from stopwise._diagnostics import Diagnostic
from stopwise._files.header import Rows, find_header
from stopwise._files.quotes import check_quotes
from stopwise._files.read_options import ReadOptions
from stopwise._files.rows import is_comment, table_under, unfilled_labels
from stopwise._files.sizes import check_text, is_gzipped, open_expanded
from stopwise._text import normalised, quote
from stopwise._types import Mask

# Only these encodings are detected. A table has too few words to tell code pages apart, and with
# more candidates the detector misreads even UTF-8.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# The detector's default, 0.2, is for prose, and rejects a column of amounts such as £1.26. A limit
# much higher than this one accepts Cyrillic and Greek text as cp1252.
_MOST_MESS = 1.0
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# A text file's format is inferred from its start, and then pandas reads the whole file.
_START_BYTES, _DIALECT_CHARACTERS, _START_ROWS = 2**23, 20_000, 1_000


def read_delimited(path: Path, options: ReadOptions) -> Table:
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
        raise ValueError(f"{path} has a quotation mark that is never closed: {error}") from None
    if encoding == "cp1252" and not options.encoding:
        fact = f"{path} is not Unicode, and was read as cp1252."
        advice = "If text looks wrong, give --encoding."
        table = table.with_diagnostics(Diagnostic("guessed_encoding", fact, advice))
    notes = [f"{encoding} text", f"separated by {_SEPARATORS.get(separator, quote(separator))}"]
    return replace(table, notes=(*notes, *table.notes))


def _start_of(path: Path) -> bytes:
    with open_expanded(path, "rb") as stream:
        start: bytes = stream.read(_START_BYTES)
    if len(start) < _START_BYTES:
        return start
    # Cut at the end of a line and at an even offset, so that no UTF-8 or UTF-16 character is split.
    end = max(start.rfind(b"\n"), start.rfind(b"\r"))
    return start[: end + end % 2] if end > 0 else start


def _detect_encoding(start: bytes, path: Path) -> str:
    guesses = charset_normalizer.from_bytes(start, threshold=_MOST_MESS, cp_isolation=_ENCODINGS)
    if (guess := guesses.best()) is None:
        raise ValueError(
            f"{path} is not Unicode or Western text. Give its --encoding, such as cp1251 or cp932."
            "\nIf it is a workbook, Parquet or gzip, end its name in .xlsx, .parquet or .gz."
        )
    return guess.encoding.replace("_", "-")


def _detect_separator(text: str) -> str:
    end = text.find("\n", _DIALECT_CHARACTERS, 10 * _DIALECT_CHARACTERS)
    sample = text[: max(end, _DIALECT_CHARACTERS)].replace("\0", "")
    if not any(separator in sample for separator in _SEPARATORS if separator != ","):
        return ","
    import clevercsv  # which is slow to import

    dialect = clevercsv.Detector().detect(sample, delimiters=list(_SEPARATORS))
    return (dialect and dialect.delimiter) or ","


def _records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    csv.field_size_limit(_START_BYTES)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _first_rows(start: str, separator: str, options: ReadOptions, source: str) -> Rows:
    # Lines are cut as they are needed, because StringIO would copy the whole text.
    lines = (line[0] for line in re.finditer(r"[^\r\n]+(\r\n?|\n)?|\r\n?|\n", start))
    records = _records(lines, separator)
    rows = [next(records, [])]
    check_width(len(rows[0]), source)
    n_sampled = min(_START_ROWS, MOST_SAMPLED_CELLS // max(len(rows[0]), 1))
    rows += itertools.islice(records, min(options.header_row or 0, len(start)) + max(n_sampled, 20))
    return dict(enumerate(rows, 1))


def _parse_delimited(
    path: Path, options: ReadOptions, start: str, encoding: str, separator: str
) -> Table:
    rows = _first_rows(start, separator, options, str(path))
    header = find_header(rows, options, str(path))
    below = {number: row for number, row in rows.items() if number > header.last}
    body = [row for number, row in below.items() if not (options.skips(number) or is_comment(row))]
    names = header.names
    width = max(1, len(names), *map(len, below.values()))
    check_width(width, str(path))
    check_text(path, width, options.budget)
    cells = itertools.chain.from_iterable(body)
    cell_format = infer_format(cells, options.cell_format, options.decimal, separator)

    # Let pandas parse the columns whose first cells are all plain numbers, which is ten times
    # faster. Read the others as text, because pandas would misread forms such as 007 or 1,234.
    words = [code for code in cell_format.missing if not re.search("[0-9=]", code)]
    na_values = ["", *(() if options.keeps_every_row else (*cell_format.usual_codes, *words))]
    is_plain = _plain_number(cell_format).fullmatch
    verbatim = set(map(normalised, options.verbatim))
    columns = itertools.zip_longest(names, *below.values(), fillvalue="")

    def is_text(name: str, *column: str) -> bool:
        # If the first cells are all NA, that may be a label, and must not be lost.
        known = [cell for cell in column if cell not in na_values] or filter(None, column)
        return normalised(name) in verbatim or not all(map(is_plain, known))

    as_text = [index for index, column in enumerate(columns) if is_text(*column)]
    arguments = {
        "sep": separator,
        "decimal": cell_format.decimal,
        "skipinitialspace": True,
        "skip_blank_lines": False,
        "names": range(width),
        "dtype": dict.fromkeys(as_text, "str") or None,
        "keep_default_na": False,
        "na_values": dict.fromkeys(range(width), na_values) | {index: [""] for index in as_text},
    }
    is_one_line = bool(re.match(r"[^\r\n]+\r?\n", start)) and "\n" not in "".join(rows[1])
    has_plain_header = header.last == 1 and is_one_line and len(rows[1]) == width
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = _read_frame(path, encoding, header.last, has_plain_header, options, arguments)
    frame.index += header.last + 1

    def are_full(numbers: pd.Index) -> Mask:
        # pandas gives a blank line the same missing values as a line of separators.
        with _text_after(path, encoding, separator, header.last) as stream:
            records = itertools.islice(_records(stream, separator), numbers[-1] - header.last)
            lengths = np.fromiter(map(len, records), np.intp)[numbers - header.last - 1]
        # With one column, a blank line is a missing value, unless it only ends the file.
        is_inside = np.asarray(numbers < (frame.last_valid_index() or 0)) if width == 1 else False
        return np.asarray((lengths >= n_named) | is_inside)

    n_named = max((place + 1 for place, name in enumerate(names) if name), default=width)
    table = table_under(header, frame, rows, cell_format, options, str(path), are_full)
    if not (last := table.columns[-1]).name and any(table.names):
        row = last.cells.first_valid_index()
        raise _too_many_cells(table.source, row, str(last.cells[row]))
    line_end = "\r" if start.count("\r", 0, 10**5) > 2 * start.count("\n", 0, 10**5) else "\n"
    padded = [*names, *[""] * width][: max(1, len(names), *map(len, body))]
    joined = check_quotes(table, padded, separator, line_end)
    table = table.with_diagnostics(*joined, *unfilled_labels(table))
    return table.with_notes("decimal commas") if cell_format.decimal == "," else table


def _read_frame(
    path: Path,
    encoding: str,
    n_above: int,
    has_plain_header: bool,
    options: ReadOptions,
    arguments: dict[str, Any],
) -> pd.DataFrame:
    """Return a row for each record after the first `n_above`."""
    separator, width = arguments["sep"], len(arguments["names"])
    try:
        if has_plain_header:  # pandas reads in parallel only if it opens the file itself
            compression = "gzip" if is_gzipped(path) else None
            return pd.read_csv(
                path.resolve(), compression=compression, encoding=encoding, header=0, **arguments
            )
        with _text_after(path, encoding, separator, n_above) as stream:
            return pd.read_csv(stream, header=None, **arguments)
    except pd.errors.ParserError as error:
        if "fields in line" not in str(error):
            raise
    # A later row is wider than the first ones. That is harmless if it is not a row of data.
    with _text_after(path, encoding, separator, n_above) as stream:
        for number, row in enumerate(_records(stream, separator), n_above + 1):
            if any(row[width:]) and not (options.skips(number) or is_comment(row)):
                raise _too_many_cells(str(path), number)
    with _text_after(path, encoding, separator, n_above) as stream:
        return pd.read_csv(stream, header=None, usecols=range(width), **arguments)


@contextmanager
def _text_after(path: Path, encoding: str, separator: str, n_rows: int) -> Iterator[TextIO]:
    """Open a file, and move past its first rows with the parser that found the header.

    The `skiprows` of pandas counts rows differently if they have quotes or end in a lone CR.
    """
    with open_expanded(path, "rt", encoding=encoding, newline="") as stream:
        if stream.read(1) != "\ufeff":
            stream.seek(0)
        for _ in itertools.islice(_records(iter(stream.readline, ""), separator), n_rows):
            pass
        yield stream


def _plain_number(cell_format: CellFormat) -> re.Pattern[str]:
    """Return the pattern of the numbers that pandas can parse without loss. 007 is not one."""
    marks = cell_format.ambiguous
    not_ambiguous = f"(?!{numbers.ambiguous_pattern(marks)}$)" if marks else ""
    digits = rf"(0|[1-9][0-9]{{0,14}})([{cell_format.decimal}][0-9]*)?([eE][+-]?[0-9]+)?"
    return re.compile(f"{not_ambiguous}-?{digits} *")


def _too_many_cells(source: str, row: object, cell: str | None = None) -> ValueError:
    """Return the error for a row with more cells than the header, which may be misaligned."""
    example = f", such as {quote(cell)}" if cell else ""
    return ValueError(
        f"Row {row} of {source} has more cells than the header has names{example}.\nName every "
        "column, and quote cells that hold the separator; or give the right --separator, or "
        f"--skip-rows {row}."
    )
