"""Leaving out the first rows of a frame, if they hold a survey's questions and not its answers."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stopwise._columns.column import MISSING_CODES
from stopwise._columns.frames import in_pandas
from stopwise._columns.subheaders import ROWS_COMPARED, count_subheaders
from stopwise._columns.table import Table
from stopwise._diagnostics import Diagnostic
from stopwise._table.arguments import name_of
from stopwise._text import listed_rows


class Answers(NamedTuple):
    """A table and its targets, in which a row of data stands in for each row of a header."""

    table: Table
    y: Any
    n_headers: int = 0  # these rows must get no weight

    @classmethod
    def of(cls, table: Table, y: Any) -> "Answers":
        """Look for a header, unless the table is a file's, whose reader has done that."""
        if table.is_file or not (labels := _words(y, len(table))):
            return cls(table, y)
        head = table.take(np.arange(len(table)) < ROWS_COMPARED)
        rows = zip(labels, *(column.as_written() for column in head.columns), strict=False)
        if not (count := count_subheaders(list(map(list, rows)), {"", *MISSING_CODES})):
            return cls(table, y)
        sources = np.maximum(np.arange(len(table)), count)
        columns = [
            replace(c, cells=c.cells.take(sources).set_axis(table.rows)) for c in table.columns
        ]
        y = pd.Series(np.asarray(in_pandas(y))[sources], name=name_of(y))
        return cls(replace(table, columns=columns), y, count)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        fact = f"Left out {listed_rows(range(self.n_headers))} of X, as questions or descriptions."
        advice = "If that is data, move it further down."
        return [Diagnostic("skipped_rows", fact, advice)] if self.n_headers else []


def _words(y: Any, n_rows: int) -> list[str]:
    """Return the first targets, if they are text and the very first is not repeated among them."""
    values = np.asarray(in_pandas(y))
    if values.shape != (n_rows,) or not isinstance(values[0], str):
        return []
    head = list(map(str, values[:ROWS_COMPARED]))
    return head if head.count(head[0]) == 1 else []
