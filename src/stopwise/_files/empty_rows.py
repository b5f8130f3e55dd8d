"""Rows whose cells are all empty. A fit learns nothing from them, but `predict` must count them."""

import numpy as np
import pandas as pd

from stopwise._columns.table import Table
from stopwise._diagnostics import Diagnostic
from stopwise._text import counted, listed_rows
from stopwise._types import Mask


def with_note_of_empty_rows(table: Table, empty: pd.Index) -> Table:
    """Note that the rows of these numbers were left out, if there are any."""
    return table.with_notes(f"skipped {counted(len(empty), 'empty row')}") if len(empty) else table


def with_rows_of_gaps(table: Table, empty: pd.Index, is_full: Mask, *, has_footer: bool) -> Table:
    """Put back the empty rows that have a cell for each column, so that no later row moves up."""
    is_last = np.asarray(empty > max(table.rows[-1:], default=0))
    # A spreadsheet leaves a run of such rows under a table, or one between it and its notes.
    is_left_over = is_last & (has_footer or np.count_nonzero(is_full & is_last) > 1)
    kept = empty[is_full & ~is_left_over]
    lost = empty[np.where(is_last, is_full & is_left_over, ~is_full)]
    if len(kept):
        fact = f"Every cell is empty in {listed_rows(kept)}. Each such row gets a row of output."
        advice = "If they are not data, give them to --skip-rows."
        table = table.with_empty_rows(kept).with_diagnostics(Diagnostic("empty_rows", fact, advice))
    if len(lost):
        fact = f"{counted(len(lost), 'empty row')} got no row of output: {listed_rows(lost)}."
        advice = "To predict for such a row, write NA in one of its cells."
        table = table.with_diagnostics(Diagnostic("empty_rows", fact, advice))
    return table
