"""Reading a table from a Parquet file."""

from pathlib import Path

import pandas as pd

from stopwise._columns.table import Table, infer_format, text_cells
from stopwise._files.empty_rows import with_note_of_empty_rows
from stopwise._files.read_options import ReadOptions
from stopwise._files.rows import are_skipped, require_rows
from stopwise._files.sizes import check_parquet
from stopwise._text import counted


def read_parquet(path: Path, options: ReadOptions) -> Table:
    """Read a Parquet file. A named index becomes a column, unless a column is a copy of it."""
    check_parquet(path, options.budget)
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
    filled = table if options.keeps_every_row else table.without_blanks()
    return require_rows(with_note_of_empty_rows(filled, table.rows.difference(filled.rows)))


def _adds_a_column(frame: pd.DataFrame, level: int) -> bool:
    if (name := frame.index.names[level]) is None:
        return False
    if name not in frame.columns:
        return True
    values = frame.index.get_level_values(level)
    return not values.astype(object).equals(pd.Index(frame[name], dtype=object))
