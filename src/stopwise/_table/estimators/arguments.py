"""Checking a table estimator's arguments: its members, and each row's target, group and time."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from stopwise._checks import check_option
from stopwise._columns.column import CellFormat, Column
from stopwise._columns.frames import in_pandas
from stopwise._columns.kinds import MOST_CLASSES
from stopwise._columns.table import FRAME, Table
from stopwise._columns.times import forward_folds, times_of
from stopwise._memory import Budget
from stopwise._table.stack import RECIPES
from stopwise._types import Array, Indices

_VALUES_PER_SCORE = 20  # that a stack's fit holds at least, for each row and class


def member_names(models: Any) -> list[str]:
    """Return the members that `models` names."""
    if isinstance(models, str) and models == "auto":
        return list(RECIPES)
    listed = list(models) if isinstance(models, set | frozenset) else models
    names = np.ravel(np.asarray(listed, dtype=object)).tolist()
    for name in names or [models]:
        check_option("models must be 'auto' or a list of names, and each name", name, RECIPES)
    return list(names)


def checked_target(y: Any, n_rows: int, *, has_classes: bool) -> NDArray[Any]:
    """Return one number or label for each row."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    refuse_name("y", y, "targets")
    values: NDArray[Any] = column_or_1d(_in_plain_dtype(in_pandas(y)), warn=True)
    _require_every_row("y", pd.isna(values), n_rows)
    held = pd.api.types.infer_dtype(values)
    if has_classes and held == "interval":
        raise ValueError("y holds intervals. Give pd.cut labels=, or pass y.astype(str).")
    if has_classes or values.dtype.kind in "biufc":
        return values
    if held.startswith(("date", "time", "period")):
        raise ValueError(
            "y holds dates or durations. Convert it to numbers in the unit that you want, such as "
            "y / pd.Timedelta(days=1) for durations."
        )
    try:
        return values.astype(np.float64)
    except ValueError as error:
        raise ValueError(
            f"y must hold numbers ({error}). For classes, use TableClassifier."
        ) from None


def check_classes(y: NDArray[Any]) -> None:
    """Refuse more classes than a stack can fit, since every member has an output for each."""
    instead = "If y holds amounts, use TableRegressor. For more classes, use StopClassifier."
    if (count := len(pd.unique(y))) > MOST_CLASSES:
        raise ValueError(
            f"y has {count:,} different labels in {len(y):,} rows, and TableClassifier takes at "
            f"most {MOST_CLASSES:,} classes. {instead}"
        )
    if count > 2:
        purpose = f"Fitting {count:,} classes on {len(y):,} rows"
        Budget.of(None).require(_VALUES_PER_SCORE * count * len(y), purpose, instead)


def refuse_name(argument: str, values: Any, holds: str) -> None:
    """Raise if an argument that takes only values is given a column's name."""
    if isinstance(values, str):
        raise ValueError(
            f"{argument} must hold the {holds}, and not a name. Pass X.pop({values!r})."
        )


def _in_plain_dtype(y: Any) -> Any:
    """Convert pandas's nullable integers and booleans, which scikit-learn would make floats."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        return np.asarray(_in_plain_dtype(y.iloc[:, 0]))[:, None]
    if isinstance(getattr(y, "dtype", None), pd.api.extensions.ExtensionDtype):
        return np.asarray(pd.Series(y).astype(object).infer_objects())
    return y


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


def folds_in_time(column: Column, weights: Array) -> list[tuple[Indices, Indices]]:
    """Return folds of the rows that have any weight. Each trains on the rows before its own."""
    n_rows, used = len(weights), np.flatnonzero(weights)
    _require_every_row("times", column.cells.isna().to_numpy(), n_rows)
    _require_every_row("times", np.isnan(times := times_of(column)), n_rows)
    if not np.ptp(times[used]):
        raise ValueError("times must have two different values or more.")
    return [(used[train], used[test]) for train, test in forward_folds(times[used])]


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
