"""Finding the columns of X: by name if they have names, and else by position."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from stopwise._columns.column import FEWEST_SHARING, CellFormat, Column
from stopwise._columns.frames import has_names
from stopwise._columns.table import Table
from stopwise._diagnostics import Diagnostic
from stopwise._text import quote, quote_list

# What to do about a cell that cannot be read.
_IN_TRAINING = "Convert the column to numbers or dates, or list it in categorical= or ignore=."
_LATER = "Convert the column to what it held in training, with NaN or None for a missing value."


@dataclass(frozen=True)
class Layout:
    """The columns of the training table, and how it wrote its cells. Part of the file format."""

    labels: Sequence[Any]  # as the user gave them; an array's are 0, 1, ...
    decimal: str = "."
    missing: Sequence[str] = ()  # the user's codes for a missing value
    date_format: str | None = None
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of ordered categories
    has_zone: Mapping[str, bool] = field(default_factory=dict)  # for each column of datetimes

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        return cls([label if isinstance(label, int) else str(label) for label in frame.columns])

    @property
    def is_positional(self) -> bool:
        return list(self.labels) == list(range(len(self.labels)))

    @property
    def names(self) -> list[str]:
        """Each column's name in a `Table`."""
        return [" ".join(str(label).split()) or "(no name)" for label in self.labels]

    def position(self, label: Any, argument: str) -> int:
        """Return the position of a column that the user named in an argument."""
        labels = list(self.labels)
        if label in labels or str(label) in labels:
            return labels.index(label if label in labels else str(label))
        if isinstance(label, int | np.integer) and 0 <= label < len(labels):
            return int(label)
        raise ValueError(f"{argument} names {quote(label)}, which is not a column of X.")

    def roles(self, given: Mapping[str, Any]) -> dict[str, str]:
        """Return the argument that names each column, given a name or a list for each argument."""
        roles: dict[str, str] = {}
        for argument, labels in given.items():
            is_list = isinstance(labels, Iterable) and not isinstance(labels, str)
            for label in labels if is_list else [] if labels is None else [labels]:
                if isinstance(label, bool | np.bool_):
                    raise ValueError(f"{argument} takes names or positions of columns, not a mask.")
                name = self.names[self.position(label, argument)]
                if roles.setdefault(name, argument) != argument:
                    raise ValueError(
                        f"Column {quote(name)} is in both {roles[name]} and {argument}. Choose one."
                    )
        return roles

    def training_table(self, frame: pd.DataFrame) -> Table:
        """Return the rows of the frame that this is the layout of."""
        frame = frame.set_axis(self.names, axis=1)
        # A column that has real gaps does not write them as NA, so there NA is a label.
        codes = [f"{name}=!NA" for name, cells in frame.items() if _has_label_na(cells)]
        cell_format = CellFormat(missing=tuple(codes), advice=_IN_TRAINING)
        return Table.from_user_frame(frame, self.names, cell_format)

    def with_cells(self, frame: pd.DataFrame, table: Table) -> Self:
        """Record how the training frame, which was read as this table, holds its cells."""
        orders = {}
        for column, (_, cells) in zip(table.columns, frame.items(), strict=True):
            if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered:
                codes, labels = column.labels
                in_order = pd.unique(codes[np.argsort(cells.cat.codes.to_numpy())])
                is_shared = np.append(column.labels.counts >= FEWEST_SHARING, False)
                orders[column.name] = labels.iloc[in_order[is_shared[in_order]]].tolist()
        return replace(
            self,
            decimal=table.columns[0].cell_format.decimal,
            missing=list(table.missing),
            orders=orders,
            has_zone={c.name: _has_zone(c) for c in table.columns if c.is_temporal},
        )

    def new_table(
        self, frame: pd.DataFrame, wanted: list[str], estimator: str, *, is_array: bool
    ) -> Table:
        """Return rows to predict for, with the columns under their names in training."""
        # The columns 0, 1, 2 of a frame are names if training had some of them in another layout.
        are_names = has_names(frame) or (not is_array and set(self.labels) <= set(frame.columns))
        if are_names and not self.is_positional:
            frame = frame.set_axis(Layout.of(frame).names, axis=1)
        else:
            if frame.shape[1] != len(self.labels):
                raise ValueError(
                    f"X has {frame.shape[1]} features, but {estimator} is expecting "
                    f"{len(self.labels)} features as input. Without names, they are taken in order."
                )
            is_reordered = set(frame.columns) == set(range(frame.shape[1]))
            frame = frame[list(range(frame.shape[1]))] if is_reordered else frame
            frame = frame.set_axis(self.names, axis=1)
        cell_format = CellFormat(
            self.decimal, missing=tuple(self.missing), date_format=self.date_format, advice=_LATER
        )
        return Table.from_user_frame(frame, wanted, cell_format)

    def zone_diagnostics(self, columns: Sequence[Column]) -> list[Diagnostic]:
        """Report the columns of times that have gained or lost a time zone since training."""
        names = [
            column.name
            for column in columns
            if column.is_temporal
            and self.has_zone.get(column.name) is (not _has_zone(column))
            and column.cells.notna().any()
        ]
        fact = (
            f"The times in {quote_list(names)} have a time zone only in training, or only now. "
            "Times without one are taken as UTC."
        )
        advice = "If they are local times, give them their zone, with dt.tz_localize in pandas."
        return [Diagnostic("time_zone_changed", fact, advice)] if names else []


def _has_zone(column: Column) -> bool:
    return column.cells.dt.tz is not None


def _has_label_na(cells: pd.Series) -> bool:
    """Say whether a column of words has both gaps and the text NA."""
    if cells.dtype.kind not in "OU" or not (cells.hasnans and cells.astype("str").eq("NA").any()):
        return False
    return not cells.drop_duplicates().astype("str").str.contains("[0-9]").any()
