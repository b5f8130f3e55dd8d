"""Reading a few rows cell by cell, which is twenty times faster than making columns of them.

It takes only cells that need no parsing and merit no remark. Any other sends all the rows the usual
way, so the result is always the same.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, pairwise
from typing import Any
from unicodedata import is_normalized

import numpy as np
import pandas as pd

from stopwise._caching import cached_property
from stopwise._columns.column import MISSING_CODES, CellFormat
from stopwise._columns.encoders.base import Encoder
from stopwise._columns.inputs import number_in
from stopwise._columns.layout import Layout
from stopwise._types import Array

#: From this many rows on, columns are checked for having no known value.
FEW_ROWS = 20
_TYPES = {float, int, bool, str, pd.Timestamp, datetime}
_N_USUAL_CODES = 1 + len(MISSING_CODES)
_SCALARS = np.number, np.bool_, np.str_
_GAPS = type(None), type(pd.NA), type(pd.NaT)


@dataclass(frozen=True)
class PlainRows:
    """Encodes rows for one model."""

    layout: Layout
    encoders: Sequence[Encoder]

    def __call__(self, X: Any) -> tuple[Array, list[list[Any]]] | None:
        """Return the encoded rows and each one's cell for each encoder, or None."""
        has_own_dates = self.layout.date_format or self._cell_format.missing_days.size
        if has_own_dates or not (rows := self._rows(X)):
            return None
        encoded, codes = np.zeros((len(rows), self._spans[-1].stop)), self._codes
        for features, row in zip(encoded, rows, strict=True):
            for encoder, span, cell in zip(self.encoders, self._spans, row, strict=True):
                if not (_is_plain(cell, codes) and encoder.fill(features[span], cell)):
                    return None
        return encoded, rows

    def _rows(self, X: Any) -> list[list[Any]] | None:
        """Return each row's cell for each encoder, if X has them under their very labels."""
        labels = self.layout.labels
        if isinstance(X, pd.DataFrame) and len(X) < FEW_ROWS and X.columns.is_unique:
            if self._is_positional and X.columns.tolist() != list(labels):
                return None
            # Without `object`, long integers beside floats would be rounded.
            X = _records(X.columns.tolist(), X.to_numpy(object))
        elif type(X) is np.ndarray and X.shape[1:] == (len(labels),) and len(X) < FEW_ROWS:
            X = _records(labels, X) if X.dtype.kind in "fiu" else None
        elif self._is_positional:
            return None
        records = [X] if isinstance(X, Mapping) else X
        if not (isinstance(records, list) and len(records) < FEW_ROWS):
            return None
        if not all(isinstance(own, Mapping) and own.keys() >= self._needed for own in records):
            return None
        return [[_in_python(own[label]) for label in self._labels] for own in records]

    @cached_property
    def _is_positional(self) -> bool:
        return self.layout.is_positional

    @cached_property
    def _labels(self) -> list[Any]:
        labels = dict(zip(self.layout.names, self.layout.labels, strict=True))
        return [labels[encoder.column] for encoder in self.encoders]

    @cached_property
    def _needed(self) -> set[Any]:
        return set(self._labels)

    @cached_property
    def _spans(self) -> list[slice]:
        ends = accumulate((encoder.width for encoder in self.encoders), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def _cell_format(self) -> CellFormat:
        """The user's codes for a missing value, whichever column each is for."""
        return CellFormat(missing=tuple(code.rpartition("=")[2] for code in self.layout.missing))

    @cached_property
    def _codes(self) -> set[str | float]:
        own = self._cell_format
        return {"", *MISSING_CODES, *own.missing, *own.missing_numbers.tolist()}


def _records(labels: Sequence[Any], cells: Array) -> list[dict[Any, Any]]:
    return [dict(zip(labels, row, strict=True)) for row in cells.tolist()]


def _in_python(cell: Any) -> Any:
    if isinstance(cell, _SCALARS) and cell.dtype.kind != "m":
        return cell.item()
    return math.nan if isinstance(cell, _GAPS) else cell


def _is_plain(cell: Any, codes: set[str | float]) -> bool:
    """Say whether a cell is a number, a time or clean text, and is no code for a missing value."""
    if type(cell) is str:
        is_clean = cell.isprintable() and is_normalized("NFC", cell)
        is_number = number_in(cell) in codes if len(codes) > _N_USUAL_CODES else False
        return is_clean and " ".join(cell.split()) == cell and not (cell in codes or is_number)
    return type(cell) in _TYPES and cell not in codes
