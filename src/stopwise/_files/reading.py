"""Reading a table from a Parquet file, a workbook, or delimited text such as CSV."""

import gzip
import zipfile
import zlib
from pathlib import Path
from xml.etree import ElementTree

from pyarrow import ArrowException, ArrowMemoryError
from python_calamine import CalamineError

from stopwise._columns.table import Table
from stopwise._files.delimited import read_delimited
from stopwise._files.parquet import read_parquet
from stopwise._files.read_options import ReadOptions
from stopwise._files.workbooks import read_workbook

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
_CORRUPTION_ERRORS = (
    *(ArrowException, CalamineError, ElementTree.ParseError),
    *(EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error),
)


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
    if options.header_row is not None and suffix in PARQUET:
        raise ValueError(f"{path} names its own columns. Leave out --header-row and --no-header.")
    try:
        if suffix in WORKBOOKS:
            return read_workbook(path, options)
        return (read_parquet if suffix in PARQUET else read_delimited)(path, options)
    except ArrowMemoryError:
        raise MemoryError(
            f"There is not enough memory to read {path}. Take some of its rows at a time."
        ) from None
    except _CORRUPTION_ERRORS as error:
        raise ValueError(f"{path} is damaged, or is not a {suffix} file: {error}") from None
