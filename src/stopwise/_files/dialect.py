"""How a text file is encoded and separated, which is inferred from its start."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import charset_normalizer

from stopwise._columns.table import MOST_SAMPLED_CELLS, check_width
from stopwise._files.header import Rows
from stopwise._files.read_options import ReadOptions
from stopwise._files.sizes import open_expanded

# Only these encodings are detected. A table has too few words to tell code pages apart, and with
# more candidates the detector misreads even UTF-8.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# The detector's default, 0.2, is for prose, and rejects a column of amounts such as £1.26. A limit
# much higher than this one accepts Cyrillic and Greek text as cp1252.
_MOST_MESS = 1.0
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_START_BYTES, _DIALECT_CHARACTERS, _START_ROWS = 2**23, 20_000, 1_000


def start_of(path: Path) -> bytes:
    with open_expanded(path, "rb") as stream:
        start: bytes = stream.read(_START_BYTES)
    if len(start) < _START_BYTES:
        return start
    # Cut at the end of a line and at an even offset, so that no UTF-8 or UTF-16 character is split.
    end = max(start.rfind(b"\n"), start.rfind(b"\r"))
    return start[: end + end % 2] if end > 0 else start


def detect_encoding(start: bytes, path: Path) -> str:
    guesses = charset_normalizer.from_bytes(start, threshold=_MOST_MESS, cp_isolation=_ENCODINGS)
    if (guess := guesses.best()) is None:
        raise ValueError(
            f"{path} is not Unicode or Western text. Give its --encoding, such as cp1251 or cp932."
            "\nIf it is a workbook, Parquet or gzip, end its name in .xlsx, .parquet or .gz."
        )
    return guess.encoding.replace("_", "-")


def detect_separator(text: str) -> str:
    end = text.find("\n", _DIALECT_CHARACTERS, 10 * _DIALECT_CHARACTERS)
    sample = text[: max(end, _DIALECT_CHARACTERS)].replace("\0", "")
    if not any(separator in sample for separator in SEPARATORS if separator != ","):
        return ","
    import clevercsv  # which is slow to import

    dialect = clevercsv.Detector().detect(sample, delimiters=list(SEPARATORS))
    return (dialect and dialect.delimiter) or ","


def records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    csv.field_size_limit(_START_BYTES)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def first_rows(start: str, separator: str, options: ReadOptions, source: str) -> Rows:
    # Lines are cut as they are needed, because StringIO would copy the whole text.
    lines = (line[0] for line in re.finditer(r"[^\r\n]+(\r\n?|\n)?|\r\n?|\n", start))
    each = records(lines, separator)
    rows = [next(each, [])]
    check_width(len(rows[0]), source)
    n_sampled = min(_START_ROWS, MOST_SAMPLED_CELLS // max(len(rows[0]), 1))
    rows += itertools.islice(each, min(options.header_row or 0, len(start)) + max(n_sampled, 20))
    return dict(enumerate(rows, 1))


@contextmanager
def text_after(path: Path, encoding: str, separator: str, n_rows: int) -> Iterator[TextIO]:
    """Open a file, and move past its first rows with the parser that found the header.

    The `skiprows` of pandas counts rows differently if they have quotes or end in a lone CR.
    """
    with open_expanded(path, "rt", encoding=encoding, newline="") as stream:
        if stream.read(1) != "\ufeff":
            stream.seek(0)
        for _ in itertools.islice(records(iter(stream.readline, ""), separator), n_rows):
            pass
        yield stream
