"""The columns in which a row and its copies agree."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stopwise._columns.column import Column
from stopwise._columns.encoders.base import Encoder
from stopwise._types import Indices


def copied_columns(encoders: Sequence[Encoder], columns: Sequence[Column]) -> Indices:
    """Return each feature's column, or -1 if that is a row's number, which its copies lack."""
    widths, is_number = [own.width for own in encoders], list(map(_numbers_rows, columns))
    return np.repeat(np.where(is_number, -1, np.arange(len(widths))), widths)


def _numbers_rows(column: Column) -> bool:
    if not column.is_numeric or np.any(
        (cells := column.cells.to_numpy()[:1_000]) > np.floor(cells)
    ):
        return False
    return len(pd.unique(cells)) == len(cells) and column.cells.is_unique
