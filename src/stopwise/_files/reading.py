"""Reading a table from a Parquet file, a workbook, or delimited text such as CSV."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from pyarrow import ArrowException, ArrowMemoryError
from python_calamine import CalamineError

from stopwise._columns.table import Table
from stopwise._files import delimited
from stopwise._files.parquet import read_parquet
from stopwise._files.read_options import ReadOptions
from stopwise._files.sizes import is_gzipped
from stopwise._files.workbooks import read_workbook

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
_USUAL_INFLATION = 8
_CORRUPTION_ERRORS = (
    *(ArrowException, CalamineError, ElementTree.ParseError),
    *(EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error),
)


def read_table(path: Path, options: ReadOptions) -> Table:
    """Read a file in the format that its extension names, or else as delimited text."""
    with _checked(path, options) as suffix:
        if suffix in WORKBOOKS:
            return read_workbook(path, options)
        return (
            read_parquet(path, options)
            if suffix in PARQUET
            else delimited.DelimitedFile(path, options).whole()
        )


def is_long_text(path: Path) -> bool:
    """Say whether a file is delimited text that is worth reading in parts."""
    size = path.stat().st_size * (_USUAL_INFLATION if is_gzipped(path) else 1)
    return size > 2 * delimited.PART_SIZE and path.suffix.lower() not in (*WORKBOOKS, *PARQUET)


def read_parts(path: Path, options: ReadOptions) -> Iterator[tuple[Table, float]]:
    """Yield a text file's rows in tables of bounded size, each with the share that has been read.

    A ValueError may only mean that the parts are unlike, and that the file must be read whole.
    """
    with _checked(path, options):
        first = None
        for table, share in delimited.DelimitedFile(path, options).parts():
            # A column's cells are named by its position in the file.
            places = [column.cells.name for column in table.columns]
            if places != (first := first or places):
                raise ValueError(f"{path} has a column that only some of its rows fill.")
            yield table, share


@contextmanager
def _checked(path: Path, options: ReadOptions) -> Iterator[str]:
    """Yield the extension of a file that may be a table, and explain the errors of reading it."""
    size, suffix = path.stat().st_size, path.suffix.lower()
    if not path.is_file():
        raise ValueError(f"{path} is not a file. Save the table as one, and give its name.")
    if not size:
        raise ValueError(f"{path} is empty.")
    if suffix in (".zip", ".json", ".pdf"):
        raise ValueError(f"{path} is not a kind of file that can be read. Save it as CSV or xlsx.")
    if options.sheet is not None and suffix not in WORKBOOKS:
        raise ValueError(f"--sheet is for a workbook, and {path} is not one.")
    if options.header_row is not None and suffix in PARQUET:
        raise ValueError(f"{path} names its own columns. Leave out --header-row and --no-header.")
    try:
        yield suffix
    except ArrowMemoryError:
        raise MemoryError(
            f"There is not enough memory to read {path}. Take some of its rows at a time."
        ) from None
    except _CORRUPTION_ERRORS as error:
        raise ValueError(f"{path} is damaged, or is not a {suffix} file: {error}") from None
