"""Reading a table from a Parquet file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pyarrow import parquet

from stopwise._tables.header import check_width
from stopwise._tables.read_options import ReadOptions
from stopwise._tables.rows import are_skipped, require_rows
from stopwise._tables.table import Table, infer_format, text_cells
from stopwise._tables.text import counted

# A value is held by Arrow, by pandas, and as a parsed number or label.
_COPIES = 3


def bytes_once_read(path: Path) -> float:
    """Estimate the memory that reading takes, from the file's metadata."""
    metadata = parquet.read_metadata(path.resolve())
    check_width(metadata.num_columns, str(path))
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    return _COPIES * sum(map(_decoded_bytes, chunks))


def _decoded_bytes(chunk: Any) -> float:
    # The uncompressed size counts a repeated value once, so it can be far below the decoded size.
    each, statistics = 8.0, chunk.statistics
    if chunk.physical_type == "BYTE_ARRAY" and statistics and statistics.has_min_max:
        each += (len(statistics.min_raw) + len(statistics.max_raw)) / 2
    return float(max(each * chunk.num_values, chunk.total_uncompressed_size))


def read_parquet(path: Path, options: ReadOptions) -> Table:
    """Read a Parquet file. A named index becomes a column, unless a column is a copy of it."""
    # INT96 times are read in nanoseconds by default, which overflow after the year 2262.
    frame = pd.read_parquet(
        path.resolve(), dtype_backend="numpy_nullable", coerce_int96_timestamp_unit="us"
    )
    levels = [level for level in range(frame.index.nlevels) if _adds_a_column(frame, level)]
    frame = frame.reset_index(levels, allow_duplicates=True) if levels else frame
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    notes = ["Parquet"]
    if skipped := frame.index[are_skipped(frame.index, options)].tolist():
        frame = frame.drop(index=skipped)
        notes.append(f"skipped {counted(len(skipped), 'row')} by --skip-rows")
    cell_format = infer_format(text_cells(frame), options.cell_format, options.decimal)
    table = Table.from_frame(frame, frame.columns, cell_format, str(path)).with_notes(*notes)
    table = replace(table, skipped=tuple(skipped))
    return require_rows(table if options.keeps_every_row else table.without_blanks())


def _adds_a_column(frame: pd.DataFrame, level: int) -> bool:
    if (name := frame.index.names[level]) is None:
        return False
    if name not in frame.columns:
        return True
    values = frame.index.get_level_values(level)
    return not values.astype(object).equals(pd.Index(frame[name], dtype=object))
