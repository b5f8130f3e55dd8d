"""From a table and the roles of its columns to the arrays that an estimator takes."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from stopwise._app import console
from stopwise._app.labelled import usable_rows, weights_of
from stopwise._app.roles import Roles
from stopwise._app.target import classes_of, task_of
from stopwise._tables.column import Column
from stopwise._tables.encoders import Category, Clock, Date, Encoder, Number, feature_matrix
from stopwise._tables.kinds import Reading, kind_of, reading_of
from stopwise._tables.table import Table
from stopwise._tables.text import counted, loosely, quote
from stopwise._threads import thread_map
from stopwise._types import Array, Indices, Matrix

_FEWEST_ROWS, _FORWARD_FOLDS = 5, 5
_ONLY_ORDERS = "only puts the rows in order"
_NO_FEATURES = "target", "weight", "group", "ignore"


@dataclass(frozen=True)
class Training:
    """The rows to fit, and how they were made."""

    table: Table
    roles: Roles
    target: Column
    task_note: str
    classes: list[str] | None
    encoders: list[Encoder]
    set_aside: dict[str, str]  # each column that is no feature, with the reason
    identifiers: list[Column]
    X: Matrix
    y: Any  # numbers, or places in `classes`
    weights: Array

    @property
    def groups(self) -> Indices | None:
        """A number for each row's group."""
        return self.table.get(self.roles.group).labels.codes if self.roles.group else None

    def forward_folds(self) -> list[tuple[Indices, Indices]] | None:
        """Return folds that train on all that came before their test rows, if there is a time."""
        if self.roles.time is None:
            return None
        times = _times(column := self.table.get(self.roles.time))
        shares = np.arange(1, _FORWARD_FOLDS + 1) / (_FORWARD_FOLDS + 1)
        if not (later := times[times > times.min()]).size:
            raise ValueError(f"--time needs two times or more, but {quote(column.name)} has one.")
        starts = np.unique(np.maximum(np.quantile(times, shares, method="higher"), later.min()))
        periods = np.searchsorted(starts, times, side="right")
        return [
            (np.flatnonzero(periods < period), np.flatnonzero(periods == period))
            for period in range(1, len(starts) + 1)
        ]


def prepare(table: Table, roles: Roles, task: str | None, *, has_kernel: bool) -> Training:
    """Encode a table for the given task, or the one that its target suggests."""
    console.stage(f"Encoding {counted(len(table), 'row')}")
    options = roles.options(table)
    for name, _, _ in (code.rpartition("=") for code in table.missing):
        if name and not table.has(name):
            raise ValueError(f"--missing names a column, {quote(name)}, that {table.source} lacks.")
    table = usable_rows(table, [roles.target, roles.group, roles.time], roles.weight)
    if len(table) < _FEWEST_ROWS:
        raise ValueError(
            f"{table.source} has {counted(len(table), 'row')} to learn from. "
            f"A model needs {_FEWEST_ROWS} or more."
        )
    target, weights = table.get(roles.target), weights_of(table, roles.weight)
    task, task_note = (task, "") if task else task_of(target)
    classes, y = classes_of(target) if task == "classification" else (None, target.numbers())
    if y.min() == y.max():
        raise ValueError(f"The target {quote(target.name)} is the same in every row.")

    columns = [column for column in table.columns if options.get(column.name) not in _NO_FEATURES]
    for name, count in Counter(column.name for column in columns).items():
        if name and count > 1:
            raise table.repeats(name, count)
    given_weights = weights if roles.weight else None

    def study(column: Column) -> tuple[Encoder | str, bool]:
        option, is_alone = options.get(column.name), len(columns) == 1
        reading = _reading(column, option, is_alone=is_alone)
        # Past the last date, a kernel would not go on with a trend, but forget what it has learnt.
        has_trend = not (has_kernel and option == "time") or is_alone
        return _encoder(column, reading, given_weights, has_trend=has_trend), reading.names_things

    studies = list(zip(columns, thread_map(study, columns, 10 * len(table)), strict=True))
    set_aside = {c.name or "(no name)": use for c, (use, _) in studies if isinstance(use, str)}
    # In this order, the model does not depend on the file's, even by rounding.
    encoders = [use for _, (use, _) in studies if not isinstance(use, str)]
    encoders.sort(key=lambda encoder: (loosely(encoder.column), encoder.column))
    if not encoders:
        reasons = "; ".join(f"{quote(name)} ({why})" for name, why in list(set_aside.items())[:5])
        advice = f"\nSet aside: {reasons}. --numeric or --categorical keeps a column."
        raise ValueError(
            f"{table.source} has no column to predict from.{advice if reasons else ''}"
        )
    X, _ = feature_matrix(encoders, table.select([encoder.column for encoder in encoders]))
    set_aside |= {name: "ignored" for name, option in options.items() if option == "ignore"}
    identifiers = [column for column, (_, names_things) in studies if names_things]
    return Training(
        table, roles, target, task_note, classes, encoders, set_aside, identifiers, X, y, weights
    )


def _reading(column: Column, option: str | None, *, is_alone: bool) -> Reading:
    if not column.name:
        return Reading("identifier")
    if option is None:
        return reading_of(column, may_count_rows=not is_alone)
    if (kind := kind_of(column)) == "empty":
        return Reading("empty")
    if option == "time":
        return Reading("date" if kind == "text" else kind)
    return Reading("category" if option == "categorical" else "number")


def _encoder(
    column: Column, reading: Reading, weights: Array | None, *, has_trend: bool
) -> Encoder | str:
    """Return a column's encoder, or why it has none."""
    encoder: Encoder
    match reading.use:
        case "number" if not has_trend:
            return _ONLY_ORDERS
        case "number":
            encoder = Number.learn(column.name, column.measured, weights, column.symbol)
            is_constant = encoder.low == encoder.high and not encoder.has_gaps
        case "category":
            encoder = Category.learn(column)
            is_constant = len(encoder.levels) + encoder.has_gaps == 1
        case "date":
            encoder = Date.learn(column, weights, has_trend=has_trend)
            is_constant = not encoder.names
        case "time of day":
            encoder, is_constant = Clock(column.name), len(column.labels.distinct) == 1
        case "identifier":
            return "an identifier" if column.is_numeric else "an identifier or free text"
        case "empty":
            return "empty"
    return encoder if not is_constant else "constant" if has_trend else _ONLY_ORDERS


def _times(column: Column) -> Array:
    kind = kind_of(column)
    if kind != "time of day":
        return column.numbers() if kind == "number" else column.days().values
    if np.any(np.diff(times := column.clock()) < 0):
        raise ValueError(
            f"{quote(column.name)} holds times of day, which do not put several days in order. "
            "Give --time the column of dates."
        )
    return times
