"""Finding the columns of X: by name if they have names, and else by position."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from stopwise._columns.column import CellFormat
from stopwise._columns.dates import check_first_year, check_format
from stopwise._columns.frames import as_frame, has_names, is_array
from stopwise._columns.table import FRAME, NO_NAME, Table, check_width, infer_format, text_cells
from stopwise._records import record
from stopwise._text import counted, quote

# What to do about a cell that cannot be read.
_IN_TRAINING = (
    "Convert the column to numbers or dates. If the cell means no value, list it in missing=."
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
    exposure: str | None = None  # the column that predictions are multiplied by

    @classmethod
    def read(cls, X: Any, params: Any) -> tuple["Layout", Table]:
        """Return the layout of training rows, and their table. `params` is the estimator."""
        if isinstance(X, Table):
            return cls([name for name in dict.fromkeys(X.names) if name]), X
        missing, date_format, first_year = params.missing, params.date_format, params.first_year
        check_width((frame := as_frame(X)).shape[1], FRAME)
        layout = cls._of(frame)
        frame = frame.set_axis(layout.names, axis=1)
        # A column that has real gaps does not write them as NA, so there NA is a label.
        codes = [f"{name}=!NA" for name, cells in frame.items() if _has_label_na(cells)]
        codes += map(str, [] if missing is None else np.ravel(np.asarray(missing, dtype=object)))
        if date_format is not None:
            check_format(date_format)
        check_first_year(first_year)
        given = CellFormat(
            missing=tuple(codes),
            date_format=date_format,
            first_year=first_year,
            advice=_IN_TRAINING,
        )
        return layout, Table.from_user_frame(frame, infer_format(text_cells(frame), given, None))

    @classmethod
    def _of(cls, frame: pd.DataFrame) -> Self:
        return cls([label if isinstance(label, int) else str(label) for label in frame.columns])

    @property
    def is_positional(self) -> bool:
        return list(self.labels) == list(range(len(self.labels)))

    @property
    def names(self) -> list[str]:
        """Each column's name in a `Table`."""
        return [" ".join(str(label).split()) or NO_NAME for label in self.labels]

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

    def with_cells(self, table: Table, exposure: str | None) -> Self:
        """Record how the training table writes its cells."""
        own = table.columns[0].cell_format
        return type(self)(self.labels, own.decimal, list(table.missing), own.date_format, exposure)

    def new_table(self, X: Any, estimator: str) -> tuple[Table, pd.Index]:
        """Return rows to predict for, with the columns' names in training, and their own index."""
        n_rows, block_of = self.new_blocks(X, estimator)
        return block_of(slice(0, n_rows))

    def new_blocks(
        self, X: Any, estimator: str
    ) -> tuple[int, Callable[[slice], tuple[Table, pd.Index]]]:
        """Return the number of rows, and a function that gives some as `new_table` gives all."""
        if isinstance(X, Table):
            table = self._in_order(X) if self.is_positional else X
            return len(table), lambda span: (table.block(span), table.rows[span])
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
        numbered = frame.reset_index(drop=True)  # Messages number the rows from 0.

        def block_of(span: slice) -> tuple[Table, pd.Index]:
            own = Table.from_frame(numbered.iloc[span], frame.columns, cell_format, FRAME)
            return own, frame.index[span]

        return len(frame), block_of

    def _in_order(self, table: Table) -> Table:
        if len(table.columns) != len(self.labels):
            raise ValueError(
                f"The model has no names for its {counted(len(self.labels), 'column')}, "
                f"so it takes them in order, but {table.source} has {len(table.columns):,}."
            )
        pairs = zip(table.columns, self.names, strict=True)
        return replace(table, columns=[replace(column, name=name) for column, name in pairs])


def _has_label_na(cells: pd.Series) -> bool:
    """Say whether a column of words has both gaps and the text NA."""
    if cells.dtype.kind not in "OU" or not (cells.hasnans and cells.astype("str").eq("NA").any()):
        return False
    return not cells.drop_duplicates().astype("str").str.contains("[0-9]").any()
