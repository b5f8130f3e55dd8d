"""Reading CSV, workbooks and Parquet files as tables. Only the command does that.

A table is a data frame that also knows how its file writes cells, and its rows' numbers there. The
table estimators take one as X, and its columns as their other arguments.
"""

from stopwise._columns.column import MISSING_CODES, CellFormat, Column
from stopwise._columns.dates import check_first_year, check_format
from stopwise._columns.kinds import infer_task
from stopwise._columns.table import Table
from stopwise._files.read_options import ReadOptions
from stopwise._files.reading import PARQUET, WORKBOOKS, is_long_text, read_parts, read_table
from stopwise._files.usable import usable_rows

__all__ = [
    "MISSING_CODES",
    "PARQUET",
    "WORKBOOKS",
    "CellFormat",
    "Column",
    "ReadOptions",
    "Table",
    "check_first_year",
    "check_format",
    "infer_task",
    "is_long_text",
    "read_parts",
    "read_table",
    "usable_rows",
]
