"""Checking what a table estimator is given for each row: its target, group and time."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from stopwise._tables.column import CellFormat, Column
from stopwise._tables.frames import in_pandas
from stopwise._tables.table import FRAME, Table
from stopwise._tables.times import forward_folds, times_of
from stopwise._types import Indices


def checked_target(y: Any, n_rows: int) -> NDArray[Any]:
    """Return one number or label for each row."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise ValueError(f"y must hold the targets, and not a name. Pass X.pop({y!r}).")
    values: NDArray[Any] = column_or_1d(in_pandas(y), warn=True)
    _require_every_row("y", pd.isna(values), n_rows)
    return values


def as_column(name: str, values: Any) -> Column:
    """Return an argument that has a value for each row."""
    if np.ndim(values := in_pandas(values)) != 1:
        raise ValueError(f"{name} must be a column's name, or have one value for each row.")
    frame = pd.Series(values).reset_index(drop=True).to_frame()
    cell_format = CellFormat(advice=f"Convert {name} to numbers or dates.")
    return Table.from_frame(frame, [name], cell_format, FRAME).columns[0]


def group_codes(column: Column, n_rows: int) -> Indices:
    """Return a number for each row's group."""
    codes: Indices = pd.factorize(column.cells)[0]
    _require_every_row("groups", codes < 0, n_rows)
    return codes


def folds_in_time(column: Column, n_rows: int) -> list[tuple[Indices, Indices]]:
    """Return folds that each train on the rows before their own."""
    _require_every_row("times", column.cells.isna().to_numpy(), n_rows)
    _require_every_row("times", np.isnan(times := times_of(column)), n_rows)
    if not np.ptp(times):
        raise ValueError("times must have two different values or more.")
    return forward_folds(times)


def _require_every_row(name: str, is_missing: NDArray[np.bool_], n_rows: int) -> None:
    if len(is_missing) != n_rows:
        raise ValueError(
            f"{name} must have one value for each of X's {n_rows:,} rows, but has "
            f"{len(is_missing):,}."
        )
    if is_missing.any():
        raise ValueError(
            f"{name} is missing (NaN or None) in row {is_missing.argmax()}, and in "
            f"{is_missing.sum():,} in all. Leave those rows out."
        )
