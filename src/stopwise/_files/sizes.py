"""Refusing a file that would not fit in memory, before it is read. Its size on disk can mislead."""

import gzip
import io
import itertools
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from xml.etree import ElementTree

from pyarrow import parquet
from pyarrow.types import is_dictionary

from stopwise._columns.table import check_width
from stopwise._memory import Budget

# The memory that text takes once read and encoded: for each of its bytes, or if that is more, for
# each cell. A row that is short counts as a full one.
_PER_BYTE, _PER_CELL = 2, 16
_MOST_INFLATION = 1_032  # of the deflate format
# A value in Parquet is held by Arrow, by pandas, and as a parsed number or label.
_PARQUET_COPIES, _ROWS_MEASURED = 3, 100
#: calamine's bytes for each cell between a sheet's corners, and Python's for each that is kept.
PER_SPANNED_CELL, PER_KEPT_CELL = 32, 100
_MOST_SPANNED = 100_000_000  # calamine itself refuses more
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})([0-9]{1,7})"[^>]*(?<!/)>')
_CHUNK = 2**22


def _require_room(what: object, n_bytes: float, budget: Budget) -> None:
    budget.require(n_bytes / 8, f"Reading {what}", "Take some of its rows at a time.")


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def open_expanded(path: Path, mode: str, **options: Any) -> Any:
    """Open a text file, through gzip if its name says so."""
    opener: Any = gzip.open if is_gzipped(path) else open
    return opener(path, mode, **options)


def check_text(path: Path, width: int, budget: Budget) -> None:
    """Count a text file's bytes and lines, and raise as soon as they are too many."""
    _require_room(path, _PER_BYTE * (size := path.stat().st_size), budget)
    if size * (_MOST_INFLATION if is_gzipped(path) else 1) * width * _PER_CELL < budget.limit:
        return
    with open_expanded(path, "rt", encoding="latin-1", newline="") as stream:
        text = MeteredText(stream, path, width, budget)
        while text.read(_CHUNK):
            pass


class MeteredText(io.TextIOBase):
    """A stream that raises once the rows that were read from it would not fit in memory."""

    def __init__(self, stream: IO[str], path: Path, width: int, budget: Budget) -> None:
        self._stream, self._path, self._width, self._budget = stream, path, width, budget
        self.forget()

    def forget(self) -> None:
        """Start to count again, since the rows so far are no longer held."""
        self._size = self._n_lines = 0

    def read(self, size: int | None = -1, /) -> str:
        self._size += len(text := self._stream.read(size or -1))
        self._n_lines += text.count("\n") or text.count("\r")
        needed = max(_PER_BYTE * self._size, _PER_CELL * self._width * self._n_lines)
        _require_room(f"even {self._n_lines:,} lines of {self._path}", needed, self._budget)
        return text


def check_parquet(path: Path, budget: Budget) -> None:
    """Estimate a Parquet file's values from its metadata and its first rows."""
    with parquet.ParquetFile(path.resolve()) as file:
        metadata = file.metadata
        check_width(metadata.num_columns, str(path))
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        chunks = (group.column(index) for group in groups for index in range(group.num_columns))
        _require_room(path, _PARQUET_COPIES * sum(map(_decoded_bytes, chunks)), budget)
        # The metadata does not give the length of long values, so a few rows are read too.
        for first in itertools.islice(file.iter_batches(_ROWS_MEASURED), 1):
            plain = (c.dictionary_decode() if is_dictionary(c.type) else c for c in first.columns)
            each = sum(column.nbytes for column in plain)
            _require_room(path, _PARQUET_COPIES * each * metadata.num_rows / len(first), budget)


def _decoded_bytes(chunk: Any) -> float:
    # The uncompressed size counts a repeated value once, so it can be far below the decoded size.
    each, statistics = 8.0, chunk.statistics
    if chunk.physical_type == "BYTE_ARRAY" and statistics and statistics.has_min_max:
        each += (len(statistics.min_raw) + len(statistics.max_raw)) / 2
    return float(max(each * chunk.num_values, chunk.total_uncompressed_size))


def check_workbook(path: Path, budget: Budget) -> dict[str, int]:
    """Check a workbook's expanded size. Return the cells that xlsx sheets span, if that matters."""
    if not zipfile.is_zipfile(path):  # as .xls is not
        _require_room(path, PER_KEPT_CELL / 10 * path.stat().st_size, budget)
        return {}
    with zipfile.ZipFile(path) as archive:
        _require_room(path, _PER_BYTE * sum(part.file_size for part in archive.infolist()), budget)
        is_xlsx = "xl/workbook.xml" in archive.namelist()
        if not is_xlsx or budget.limit > PER_SPANNED_CELL * _MOST_SPANNED:
            return {}
        try:
            return {name: _spanned_cells(archive.open(at)) for name, at in _sheet_parts(archive)}
        except KeyError as error:
            raise zipfile.BadZipFile(f"it lacks a part: {error}") from None


def _sheet_parts(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    """Yield each sheet's name, and the member of the archive that holds it."""
    links = ElementTree.parse(archive.open("xl/_rels/workbook.xml.rels")).getroot()
    parts = {link.attrib["Id"]: PurePosixPath("/xl", link.attrib["Target"]) for link in links}
    for sheet in ElementTree.parse(archive.open("xl/workbook.xml")).iterfind(".//{*}sheet"):
        values = {key.rpartition("}")[2]: value for key, value in sheet.attrib.items()}
        yield values["name"], str(parts[values["id"]])[1:]


def _spanned_cells(sheet: IO[bytes]) -> int:
    """Count from A1 to the last filled cell. The extent that a sheet declares may be wrong."""
    last_row, last_column, rest = 0, b"", b""
    for chunk in _chunks(sheet):
        if cells := _FILLED_CELL.findall(text := rest + chunk):
            last_row = max(last_row, *(int(row) for _, row in cells))
            columns = {last_column, *(column for column, _ in cells)}
            last_column = max(columns, key=lambda letters: (len(letters), letters))
        rest = text[-200:]  # a tag may straddle two chunks
    places = enumerate(reversed(last_column))
    return last_row * sum((letter - ord("@")) * 26**place for place, letter in places)


def _chunks(stream: Any) -> Iterator[bytes]:
    return iter(partial(stream.read, _CHUNK), b"")
