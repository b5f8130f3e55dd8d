"""Finding the columns of X: by name if they have names, and else by position."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from stopwise._columns.column import FEWEST_SHARING, CellFormat, Column
from stopwise._columns.dates import check_format
from stopwise._columns.frames import as_frame, has_names, is_array
from stopwise._columns.table import FRAME, Table, check_width
from stopwise._diagnostics import Diagnostic
from stopwise._records import record
from stopwise._text import counted, quote, quote_list
from stopwise._types import Mask

# What to do about a cell that cannot be read.
_IN_TRAINING = (
    "Convert the column to numbers or dates, list it in categorical= or ignore=, or if the cell "
    "means no value, list that in missing=."
)
_LATER = "Convert the column to what it held in training, with NaN or None for a missing value."


@record
@dataclass(frozen=True)
class Layout:
    """The columns of the training table, and how it wrote its cells."""

    labels: Sequence[Any]  # as the user gave them; an array's are 0, 1, ...
    decimal: str = "."
    missing: Sequence[str] = ()  # the user's codes for a missing value
    date_format: str | None = None
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of ordered categories
    has_zone: Mapping[str, bool] = field(default_factory=dict)  # for each column of datetimes
    exposure: str | None = None  # the column that predictions are multiplied by

    @classmethod
    def read(
        cls, X: Any, missing: Any, date_format: str | None
    ) -> tuple["Layout", Table, dict[str, pd.Series]]:
        """Return the layout of training rows, their table, and the cells of each categorical."""
        if isinstance(X, Table):
            return cls([name for name in dict.fromkeys(X.names) if name]), X, {}
        check_width((frame := as_frame(X)).shape[1], FRAME)
        layout = cls._of(frame)
        frame = frame.set_axis(layout.names, axis=1)
        # A column that has real gaps does not write them as NA, so there NA is a label.
        codes = [f"{name}=!NA" for name, cells in frame.items() if _has_label_na(cells)]
        codes += map(str, [] if missing is None else np.ravel(np.asarray(missing, dtype=object)))
        if date_format is not None:
            check_format(date_format)
        cell_format = CellFormat(missing=tuple(codes), date_format=date_format, advice=_IN_TRAINING)
        table = Table.from_user_frame(frame, layout.names, cell_format)
        return layout, table, dict(frame.select_dtypes("category").items())

    @classmethod
    def _of(cls, frame: pd.DataFrame) -> Self:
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

    def with_cells(
        self, categories: Mapping[str, pd.Series], table: Table, is_used: Mask, exposure: str | None
    ) -> Self:
        """Record how the training rows that are used, which the table has, hold their cells."""
        orders = {}
        for column in (each for each in table.columns if each.name in categories):
            if (cells := categories[column.name][is_used]).cat.ordered:
                codes, labels = column.labels
                in_order = pd.unique(codes[np.argsort(cells.cat.codes.to_numpy())])
                is_shared = np.append(column.labels.counts >= FEWEST_SHARING, False)
                orders[column.name] = labels.iloc[in_order[is_shared[in_order]]].tolist()
        has_zone = {c.name: _has_zone(c) for c in table.columns if c.is_temporal}
        own = table.columns[0].cell_format
        cells = own.decimal, list(table.missing), own.date_format
        return type(self)(self.labels, *cells, orders, has_zone, exposure)

    def new_table(self, X: Any, wanted: list[str], estimator: str) -> tuple[Table, pd.Index]:
        """Return rows to predict for, with the columns' names in training, and their own index."""
        if isinstance(X, Table):
            return self._in_order(X) if self.is_positional else X, X.rows
        frame = as_frame(X)
        # The columns 0, 1, 2 of a frame are names if training had some of them in another layout.
        are_names = has_names(frame) or (not is_array(X) and set(self.labels) <= set(frame.columns))
        if are_names and not self.is_positional:
            frame = frame.set_axis(self._of(frame).names, axis=1)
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
        return Table.from_user_frame(frame, wanted, cell_format), frame.index

    def _in_order(self, table: Table) -> Table:
        if len(table.columns) != len(self.labels):
            raise ValueError(
                f"The model has no names for its {counted(len(self.labels), 'column')}, "
                f"so it takes them in order, but {table.source} has {len(table.columns):,}."
            )
        pairs = zip(table.columns, self.names, strict=True)
        return replace(table, columns=[replace(column, name=name) for column, name in pairs])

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
