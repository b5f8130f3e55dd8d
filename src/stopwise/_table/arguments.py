"""Checking what a table estimator is given for each row: its target, weight, group and time."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import assert_all_finite, column_or_1d

from stopwise._classes import Classes
from stopwise._columns.amounts import amounts
from stopwise._columns.column import CellFormat, Column
from stopwise._columns.frames import in_pandas
from stopwise._columns.kinds import MOST_CLASSES, classes_of
from stopwise._columns.table import FRAME, Table
from stopwise._columns.times import times_of
from stopwise._data.arrays import checked_weights
from stopwise._memory import Budget
from stopwise._types import Array, Indices, Mask
from stopwise.losses import Loss

_VALUES_PER_SCORE = 20  # that a stack's fit holds at least, for each row and class


@dataclass(frozen=True)
class Targets:
    """The user's y."""

    name: str | None
    values: NDArray[Any]  # numbers, or labels
    column: Column  # the numbers, or each row's index in `classes`, for messages that name a row
    classes: list[str]  # as they were written, in the order shown
    order: Indices | None  # the position of each of those among the sorted labels

    @classmethod
    def of(cls, y: Any, n_rows: int, *, has_classes: bool) -> Self:
        """Check y. It may be a column of a file, whose labels are then shown in natural order."""
        name, is_read = name_of(y), isinstance(y, Column)
        if not has_classes:
            numbers = y.numbers() if is_read else checked_target(y, n_rows, has_classes=False)
            return cls(name, numbers, y if is_read else _numbers(name, numbers), [], None)
        if is_read:
            classes, codes = classes_of(y)
            labels = typed_labels(classes)
        else:
            values = checked_target(y, n_rows, has_classes=True)
            _check_classes(values)
            assert_all_finite(values, input_name="y")
            labels = Classes.of(values).labels
            classes, codes = list(map(str, labels)), labels.searchsorted(values)
        order = np.unique(labels, return_inverse=True)[1]
        return cls(name, labels[codes], _numbers(name, codes), classes, order)

    @property
    def numbers(self) -> NDArray[Any]:
        """Each row's number, or the index of its class."""
        return np.asarray(self.column.cells) if self.classes else self.values

    def take(self, rows: Mask) -> Self:
        return replace(self, values=self.values[rows], column=self.column.take(rows))


def typed_labels(labels: list[str]) -> NDArray[Any]:
    """Return a file's labels as integers or booleans if they all are, and otherwise as text."""
    if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", label) for label in labels):
        return np.array(labels, dtype=np.int64)
    is_boolean = [label.lower() for label in labels] == ["false", "true"]
    return np.array([False, True]) if is_boolean else np.array(labels, dtype=object)


def check_range(target: Column, loss: Loss, transform: str | None = None) -> None:
    """Raise, naming the row, if the loss or the transform cannot take a target."""
    is_outside, allowed = loss._are_outside(target.numbers())
    if is_outside.any():
        target.raise_for_rows(is_outside, f"but the {loss._title} needs targets {allowed}.")
    if transform == "log" and (is_outside := target.numbers() <= 0).any():
        problem = "but the logarithm needs targets above 0.\nThe Poisson and Tweedie losses take 0."
        target.raise_for_rows(is_outside, problem)


def name_of(values: Any) -> str | None:
    """Return the name of a column or a series, if it has one."""
    name = getattr(values, "name", None)
    return name if name and isinstance(name, str) else None


def weights(values: Any, n_rows: int) -> Array:
    """Return each row's weight, which is 1 if none is given."""
    if isinstance(values, Column):
        return amounts(values, "weight")
    return checked_weights(values, n_rows)


def _numbers(name: str | None, values: NDArray[Any]) -> Column:
    return Column(name or "y", pd.Series(values), CellFormat(advice="Convert y to numbers."))


def checked_target(y: Any, n_rows: int, *, has_classes: bool) -> NDArray[Any]:
    """Return one number or label for each row."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise ValueError(f"y must hold the targets, and not a name. Pass X.pop({y!r}).")
    values: NDArray[Any] = column_or_1d(_in_plain_dtype(in_pandas(y)), warn=True)
    _require_every_row("y", pd.isna(values), n_rows)
    held = pd.api.types.infer_dtype(values)
    if has_classes and held == "interval":
        raise ValueError("y holds intervals. Give pd.cut labels=, or pass y.astype(str).")
    if has_classes:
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


def _check_classes(y: NDArray[Any]) -> None:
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


def _in_plain_dtype(y: Any) -> Any:
    """Convert pandas's nullable integers and booleans, which scikit-learn would make floats."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        return np.asarray(_in_plain_dtype(y.iloc[:, 0]))[:, None]
    if isinstance(getattr(y, "dtype", None), pd.api.extensions.ExtensionDtype):
        return np.asarray(pd.Series(y).astype(object).infer_objects())
    return y


def as_column(name: str, values: Any, n_rows: int) -> Column:
    """Return an argument that has a value for each row."""
    if not isinstance(column := values, Column):
        if np.ndim(values := in_pandas(values)) != 1:
            raise ValueError(f"{name} must be a column's name, or have one value for each row.")
        frame = pd.Series(values).reset_index(drop=True).to_frame()
        cell_format = CellFormat(advice=f"Convert {name} to numbers or dates.")
        (column,) = Table.from_frame(frame, [name], cell_format, FRAME).columns
    _require_every_row(name, np.zeros(len(column.cells), dtype=bool), n_rows)
    return column


def group_codes(column: Column) -> Indices:
    """Return a number for each row's group."""
    # A file's labels are cleaned of spare spaces. Any of a program's values is a label, even "NA".
    codes: Indices = (
        pd.factorize(column.cells)[0] if column.cell_format.is_of_frame else column.labels.codes
    )
    _require_every_row("groups", codes < 0, len(codes))
    if not codes.any():
        raise ValueError("groups= needs two groups or more, but has a single group.")
    return codes


def checked_times(column: Column, is_used: Mask) -> Array:
    """Return a number for each row's time."""
    _require_every_row("times", column.cells.isna().to_numpy(), len(is_used))
    _require_every_row("times", np.isnan(times := times_of(column)), len(is_used))
    if not np.ptp(times[is_used]):
        raise ValueError("times= must have two different values or more.")
    return times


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
