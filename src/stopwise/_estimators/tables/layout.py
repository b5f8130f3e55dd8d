"""Finding the columns of X: by name if they have names, and else by position."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from stopwise._tables.column import CellFormat
from stopwise._tables.frames import has_names
from stopwise._tables.table import Table
from stopwise._tables.text import quote

_ADVICE = "Convert the column to numbers or dates, or list it in categorical= or ignore=."


@dataclass(frozen=True)
class Layout:
    """The columns of the training table, and how it wrote its cells. Part of the file format."""

    labels: Sequence[Any]  # as the user gave them; an array's are 0, 1, ...
    decimal: str = "."
    missing: Sequence[str] = ()  # the user's codes for a missing value
    date_format: str | None = None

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

    def table(self, frame: pd.DataFrame, wanted: list[str], estimator: str) -> Table:
        """Return the rows of a frame, with the columns under their names in training."""
        if self.is_positional or not has_names(frame):
            if frame.shape[1] != len(self.labels):
                raise ValueError(
                    f"X has {frame.shape[1]} features, but {estimator} is expecting "
                    f"{len(self.labels)} features as input. Without names, they are taken in order."
                )
            is_reordered = set(frame.columns) == set(range(frame.shape[1]))
            frame = frame[list(range(frame.shape[1]))] if is_reordered else frame
            frame = frame.set_axis(self.names, axis=1)
        else:
            frame = frame.set_axis(Layout.of(frame).names, axis=1)
        cell_format = CellFormat(
            self.decimal, missing=tuple(self.missing), date_format=self.date_format, advice=_ADVICE
        )
        return Table.from_user_frame(frame, wanted, cell_format)
