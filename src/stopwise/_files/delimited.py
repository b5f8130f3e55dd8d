"""Reading a table from delimited text, such as CSV: whole, or a part at a time."""

import csv
import itertools
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stopwise._columns import numbers
from stopwise._columns.column import CellFormat
from stopwise._columns.table import Table, check_width, infer_format
from stopwise._diagnostics import Diagnostic
from stopwise._files import dialect
from stopwise._files.header import find_header
from stopwise._files.quotes import check_quotes
from stopwise._files.read_options import ReadOptions
from stopwise._files.rows import is_comment, table_under, unfilled_labels
from stopwise._files.sizes import MeteredText, check_text, is_gzipped
from stopwise._text import normalised, quote
from stopwise._types import Mask

#: A part has about this many characters.
PART_SIZE = 2**24
_CELL_SIZE = 4  # A shorter cell counts as this many characters.


class DelimitedFile:
    """A text file, whatever its encoding, separator and decimal mark."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options, start = path, options, dialect.start_of(path)
        self._encoding = options.encoding or dialect.detect_encoding(start, path)
        with self._plain_errors():
            self._start = start.decode(self._encoding).removeprefix("\ufeff")
            self._separator = options.separator or dialect.detect_separator(self._start)
            self._rows = rows = dialect.first_rows(self._start, self._separator, options, str(path))
        self._header = header = find_header(rows, options, str(path))
        self._below = below = {number: row for number, row in rows.items() if number > header.last}
        body = [row for number, row in below.items() if self._is_data(number, row)]
        self._width = max(1, len(header.names), *map(len, below.values()))
        self._n_cells = max(1, len(header.names), *map(len, body))  # of a row of data
        check_width(self._width, str(path))
        cells = itertools.chain.from_iterable(body)
        self._format = infer_format(cells, options.cell_format, options.decimal, self._separator)
        self._lengths, self._n_measured = self._row_lengths(), header.last

    def whole(self) -> Table:
        check_text(self._path, self._width, self._options.budget)
        with self._plain_errors():
            frame = self._frame()
            frame.index += self._header.last + 1
            return self._table(frame)

    def parts(self) -> Iterator[tuple[Table, float]]:
        """Yield tables of successive rows, each with the share of the file that has been read."""
        lengths = [sum(map(len, row)) for row in self._below.values()]
        n_rows = int(PART_SIZE // max([_CELL_SIZE * self._width, *lengths])) or 1
        held, after = list[pd.DataFrame](), 0
        with self._body() as stream:
            text = MeteredText(stream, self._path, self._width, self._options.budget)
            with self._plain_errors():
                frames = pd.read_csv(text, header=None, chunksize=n_rows, **self._arguments())
            while True:
                with self._plain_errors():
                    if (frame := next(frames, None)) is None:
                        break
                frame.index += self._header.last + 1
                # What empty rows and words mean depends on whether the table ends with them. So a
                # part ends with a row that has cells, and the last part is never short.
                is_followed = held and len(frame) == n_rows and frame.last_valid_index()
                if is_followed and (last := (earlier := pd.concat(held)).last_valid_index()):
                    read = os.lseek(stream.fileno(), 0, os.SEEK_CUR) / self._path.stat().st_size
                    yield self._table(earlier.loc[:last], after, is_last=False), read
                    held, after = [earlier.loc[last + 1 :]] * (last < earlier.index[-1]), last
                    text.forget()
                held.append(frame)
            yield self._table(pd.concat(held), after), 1.0

    def _table(self, frame: pd.DataFrame, after: int = 0, *, is_last: bool = True) -> Table:
        """Make a table of the rows that come `after` the row of that number."""
        path, names, start, separator = self._path, self._header.names, self._start, self._separator
        n_named = max((place + 1 for place, name in enumerate(names) if name), default=self._width)

        def are_full(numbers: pd.Index) -> Mask:
            # pandas gives a blank line the same missing values as a line of separators.
            each = itertools.islice(self._lengths, numbers[-1] - self._n_measured)
            with self._plain_errors():
                lengths = np.fromiter(each, np.intp)[numbers - self._n_measured - 1]
            self._n_measured = numbers[-1]
            # With one column, a blank line is a missing value, unless it only ends the file.
            is_inside = self._width == 1 and np.asarray(numbers < (frame.last_valid_index() or 0))
            return np.asarray((lengths >= n_named) | is_inside)

        read = self._header, frame, self._rows, self._format, self._options, str(path), are_full
        table = table_under(*read, after=after, is_last=is_last)
        if not (last := table.columns[-1]).name and any(table.names):
            row = last.cells.first_valid_index()
            raise _too_many_cells(table.source, row, str(last.cells[row]))
        line_end = "\r" if start.count("\r", 0, 10**5) > 2 * start.count("\n", 0, 10**5) else "\n"
        padded = [*names, *[""] * self._width][: self._n_cells]
        table = table.with_diagnostics(*check_quotes(table, padded, separator, line_end))
        if not after:
            table = table.with_diagnostics(*unfilled_labels(table), *self._guesses())
        marks = dialect.SEPARATORS.get(separator, quote(separator))
        notes = f"{self._encoding} text", f"separated by {marks}", *table.notes
        return replace(table, notes=notes + ("decimal commas",) * (self._format.decimal == ","))

    def _guesses(self) -> Iterator[Diagnostic]:
        if self._encoding == "cp1252" and not self._options.encoding:
            fact = f"{self._path} is not Unicode, and was read as cp1252."
            yield Diagnostic("guessed_encoding", fact, "If text looks wrong, give --encoding.")

    def _arguments(self) -> dict[str, Any]:
        """Let pandas parse the columns whose first cells are all plain numbers.

        That is ten times faster. The others stay text, as pandas would misread 007 or 1,234.
        """
        cell_format, options = self._format, self._options
        words = [code for code in cell_format.missing if not re.search("[0-9=]", code)]
        na_values = ["", *(() if options.keeps_every_row else (*cell_format.usual_codes, *words))]
        is_plain = _plain_number(cell_format).fullmatch
        verbatim = set(map(normalised, options.verbatim))
        columns = itertools.zip_longest(self._header.names, *self._below.values(), fillvalue="")

        def is_text(name: str, *column: str) -> bool:
            # If the first cells are all NA, that may be a label, and must not be lost.
            known = [cell for cell in column if cell not in na_values] or filter(None, column)
            return normalised(name) in verbatim or not all(map(is_plain, known))

        as_text = [index for index, column in enumerate(columns) if is_text(*column)]
        gaps = dict.fromkeys(range(self._width), na_values) | {index: [""] for index in as_text}
        return {
            "sep": self._separator,
            "decimal": cell_format.decimal,
            "skipinitialspace": True,
            "skip_blank_lines": False,
            "names": range(self._width),
            "dtype": dict.fromkeys(as_text, "str") or None,
            "keep_default_na": False,
            "na_values": gaps,
        }

    def _frame(self) -> pd.DataFrame:
        """Return a row for each record under the header."""
        arguments, first, width = self._arguments(), self._rows[1], self._width
        is_one_line = re.match(r"[^\r\n]+\r?\n", self._start) and "\n" not in "".join(first)
        try:
            # pandas reads in parallel only if it opens the file itself.
            if self._header.last == 1 and is_one_line and len(first) == width:
                kind = {
                    "encoding": self._encoding,
                    "compression": "gzip" if is_gzipped(self._path) else None,
                }
                return pd.read_csv(self._path.resolve(), header=0, **kind, **arguments)
            with self._body() as stream:
                return pd.read_csv(stream, header=None, **arguments)
        except pd.errors.ParserError as error:
            if "fields in line" not in str(error):
                raise
        # A later row is wider than the first ones. That is harmless if it is not a row of data.
        with self._body() as stream:
            for number, row in enumerate(
                dialect.records(stream, self._separator), self._header.last + 1
            ):
                if any(row[width:]) and self._is_data(number, row):
                    raise _too_many_cells(str(self._path), number)
        with self._body() as stream:
            return pd.read_csv(stream, header=None, usecols=range(width), **arguments)

    def _is_data(self, number: int, row: list[str]) -> bool:
        return not (self._options.skips(number) or is_comment(row))

    def _body(self) -> Any:
        return dialect.text_after(self._path, self._encoding, self._separator, self._header.last)

    def _row_lengths(self) -> Iterator[int]:
        with self._body() as stream:
            yield from map(len, dialect.records(stream, self._separator))

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                yield
        except UnicodeError:
            raise ValueError(
                f"{self._path} is not {self._encoding} text throughout. Give its --encoding, such "
                "as cp1252."
            ) from None
        except (csv.Error, pd.errors.ParserError) as error:
            is_wide = "fields in line" in str(error)
            fault = (
                "a row with too many cells" if is_wide else "a quotation mark that is never closed"
            )
            raise ValueError(f"{self._path} has {fault}: {error}") from None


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
