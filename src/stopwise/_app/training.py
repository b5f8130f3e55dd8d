"""From a file and the roles of its columns to the arrays that an estimator takes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from stopwise._app import console
from stopwise._app.rows import usable_rows, weights_of
from stopwise._app.scores import Outcomes
from stopwise._columns.column import Column
from stopwise._columns.encoders import Encoder, feature_matrix
from stopwise._columns.encoding import ONLY_ORDERS, Encoding
from stopwise._columns.kinds import classes_of, infer_task
from stopwise._columns.table import Table
from stopwise._columns.times import forward_folds, times_of
from stopwise._files.reading import ReadOptions, read_table
from stopwise._text import counted, quote
from stopwise._types import Array, Indices, Matrix

_FEWEST_ROWS = 5


@dataclass(frozen=True)
class Roles:
    """The column names that the user gave to --target, --weight and the other column options."""

    target: str
    weight: str | None
    group: str | None
    time: str | None
    ignore: list[str] | None
    categorical: list[str] | None
    numeric: list[str] | None
    exposure: str | None = None

    def __post_init__(self) -> None:
        if self.group and self.time:
            raise ValueError("--group and --time are two ways of holding rows out. Choose one.")

    @property
    def names(self) -> tuple[str, ...]:
        """The names given to all the options."""
        return tuple(name for names in self._by_option.values() for name in names)

    @property
    def _by_option(self) -> dict[str, list[str]]:
        given = vars(self).items()
        return {key: [names] if isinstance(names, str) else names or [] for key, names in given}

    def by_column(self, table: Table) -> dict[str, str]:
        """Return the option that each column was given to. Raise if one was given to two."""
        roles: dict[str, str] = {}
        for option, names in self._by_option.items():
            # `select` rejects a name that several columns share, but --ignore accepts such a name.
            shared = [n for n in names if option == "ignore" and table.names.count(n) > 1]
            roles |= dict.fromkeys(shared, option)
            for column in table.select([name for name in names if name not in shared]):
                if roles.setdefault(column.name, option) != option:
                    raise ValueError(
                        f"Column {quote(column.name)} is given to both --{roles[column.name]} "
                        f"and --{option}. Choose one."
                    )
        return roles


@dataclass(frozen=True)
class Training:
    """The arrays to fit, with the table and the encoders that they came from."""

    table: Table
    roles: Roles
    target: Column
    task_note: str
    classes: list[str] | None
    encoders: list[Encoder]
    set_aside: dict[str, str]  # each column that is not used as a feature, with the reason
    identifiers: list[Column]  # columns in which a repeated value may mean the same entity
    X: Matrix
    y: Any  # numbers, or indices in `classes`; with an exposure, rates
    weights: Array  # times any exposure
    exposure: Array  # ones, without --exposure

    @property
    def n_classes(self) -> int:
        """The number of classes, which is 0 for regression."""
        return len(self.classes or [])

    def groups(self) -> Indices | None:
        """Return each row's group as an integer, or None without --group."""
        if not self.roles.group:
            return None
        if not (codes := self.table.get(self.roles.group).labels.codes).any():
            raise ValueError("--group needs two groups or more, but its column has one value.")
        return codes

    def times(self) -> Array | None:
        """Return each row's time, or None without --time."""
        if self.roles.time is None:
            return None
        column = self.table.get(self.roles.time)
        if not np.ptp(times := times_of(column)):
            raise ValueError(f"--time needs two times or more, but {quote(column.name)} has one.")
        return times

    def forward_folds(self) -> list[tuple[Indices, Indices]] | None:
        """Return time-series folds, each trained on all earlier rows, or None without --time."""
        return None if (times := self.times()) is None else forward_folds(times)

    def outcomes(self, rows: Indices, outputs: Array, weights: Array) -> Outcomes:
        """Return the held-out outputs for some rows. With an exposure, they become counts."""
        if self.classes:
            return Outcomes.of_classes(self.y[rows], outputs, weights)
        exposure = self.exposure[rows]
        return Outcomes(
            self.target.numbers()[rows], exposure * outputs, weights / exposure, exposure
        )


def prepare(
    data: Path,
    options: ReadOptions,
    roles: Roles,
    task: str | None,
    *,
    has_kernel: bool = False,
    takes_many_labels: bool = False,
) -> Training:
    """Read and encode a table. If `task` is None, it is inferred from the target."""
    console.stage("Reading")
    table = read_table(data, replace(options, wanted=roles.names))
    console.stage(f"Encoding {counted(len(table), 'row')}")
    role_of = roles.by_column(table)
    for name, _, _ in (code.rpartition("=") for code in table.missing):
        if name and not table.has(name):
            raise ValueError(f"--missing names a column, {quote(name)}, that {table.source} lacks.")
    needed = [roles.target, roles.group, roles.time]
    table = usable_rows(table, needed, roles.weight, roles.exposure, is_training=True)
    if len(table) < _FEWEST_ROWS:
        raise ValueError(
            f"{table.source} has {counted(len(table), 'row')} to learn from. "
            f"A model needs {_FEWEST_ROWS} or more."
        )
    target, weights = table.get(roles.target), weights_of(table, roles.weight)
    task, task_note = (task, "") if task else infer_task(target)
    classes, y = classes_of(target) if task == "classification" else (None, target.numbers())
    if y.min() == y.max():
        raise ValueError(f"The target {quote(target.name)} is the same in every row.")

    exposure = weights_of(table, roles.exposure)
    y, weights = (y / exposure, weights * exposure) if roles.exposure else (y, weights)
    given_weights = weights if roles.weight or roles.exposure else None
    encoding = Encoding.fit(
        table, role_of, given_weights, has_kernel=has_kernel, takes_many_labels=takes_many_labels
    )
    encoders, set_aside, identifiers = encoding
    if not encoders and ONLY_ORDERS in set_aside.values():
        raise ValueError(
            f"With a kernel, --time {quote(roles.time)} {ONLY_ORDERS}, and {table.source} has no "
            "other column to predict from.\nLeave out --kernel to fit a trend, or --time to fit a "
            "curve within these times."
        )
    if not encoders:
        reasons = "; ".join(f"{quote(name)} ({why})" for name, why in list(set_aside.items())[:5])
        advice = f"\nSet aside: {reasons}. --numeric or --categorical may keep a column."
        raise ValueError(
            f"{table.source} has no column to predict from.{advice if reasons else ''}"
        )
    X, _ = feature_matrix(encoders, table.select([encoder.column for encoder in encoders]))
    return Training(
        table,
        roles,
        target,
        task_note,
        classes,
        encoders,
        set_aside,
        identifiers,
        X,
        y,
        weights,
        exposure,
    )
