"""The columns in which a row and its copies may differ, since they only number or date the rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stopwise._columns.column import LABELS_TRIED, Column
from stopwise._columns.encoders.base import Encoder
from stopwise._types import Indices


def copied_columns(encoders: Sequence[Encoder], columns: Sequence[Column]) -> Indices:
    """Return each feature's column, or -1 if that is a stamp."""
    widths, is_stamp = [own.width for own in encoders], list(map(_is_stamp, encoders, columns))
    return np.repeat(np.where(is_stamp, -1, np.arange(len(widths))), widths)


def _is_stamp(encoder: Encoder, column: Column) -> bool:
    """Say whether a column has dates or whole numbers, of which none repeats."""
    first = column.cells.to_numpy()[:LABELS_TRIED] if column.is_numeric else None
    is_whole = first is not None and np.all(first == np.floor(first)) and pd.Index(first).is_unique
    return bool((is_whole or encoder.kind == "date") and column.cells.is_unique)
