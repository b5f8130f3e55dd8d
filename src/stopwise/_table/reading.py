"""Giving a model new rows: a few cell by cell, and many in blocks, which bounds the memory."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from stopwise._caching import cached_property
from stopwise._columns import days
from stopwise._columns.column import Column
from stopwise._columns.encoders.date import Date
from stopwise._columns.layout import Layout
from stopwise._columns.plain_rows import PlainRows
from stopwise._diagnostics import Diagnostic
from stopwise._memory import pieces
from stopwise._operators.numba_loops import MANY_ROWS
from stopwise._table.arguments import as_column
from stopwise._table.ensemble import Ensemble
from stopwise._table.new_rows import NewRows
from stopwise._threads import thread_map

Result = TypeVar("Result")
_BLOCK = 2 * MANY_ROWS  # Even blocks then have rows enough for the compiled loops.
_MORE = " Later rows have more."


class Remarks(NamedTuple):
    """What reading a block found."""

    diagnostics: Sequence[Diagnostic]
    day_orders: set[tuple[str, bool]]  # of each column of dates that could be read in two ways

    @classmethod
    def of(cls, rows: NewRows) -> "Remarks":
        pairs = zip(rows.ensemble.encoders, rows.columns, strict=True)
        dates = ((own, column) for own, column in pairs if isinstance(own, Date))
        orders = ((own.column, days.day_order(column, own.day_first)) for own, column in dates)
        return cls(rows.diagnostics, {(name, own) for name, own in orders if own is not None})


@dataclass(frozen=True)
class Reader:
    """Turns what a user gives a fitted model into `NewRows`."""

    layout: Layout
    ensemble: Ensemble
    estimator: str  # its name in messages

    def whole(self, X: Any) -> NewRows:
        return NewRows.of(*self.layout.new_table(X, self.estimator), self.ensemble)

    def plain(self, X: Any) -> NewRows | None:
        """Return a few rows quickly, if no cell merits a warning."""
        # An estimator warns of rare labels too.
        if self.ensemble.features.are_unchanged or not (found := self._plain_rows(X)):
            return None
        read = partial(self.layout.new_table, X, self.estimator)
        return NewRows(self.ensemble, read, found[0], plain_cells=found[1])

    def map(
        self, task: Callable[[NewRows, Any], Result], X: Any, exposure: Any = None
    ) -> tuple[list[Result], Remarks]:
        """Do a task for each block of rows, with their exposure. Results have a row for each."""
        if isinstance(X, pd.DataFrame) and X.shape[1] and not len(X):  # as a partition may be
            blank = pd.DataFrame([[np.nan] * X.shape[1]], columns=X.columns)
            blank = blank.assign(**{self.layout.exposure: 1.0}) if self.layout.exposure else blank
            result: Any = task(self.whole(blank), None)
            return [result[:0]], Remarks((), set())
        n_rows, block_of = self.layout.new_blocks(X, self.estimator)
        if not isinstance(exposure, str | None):
            exposure = as_column("exposure", exposure, n_rows)

        def run(span: slice) -> tuple[Result, Remarks]:
            rows = NewRows.of(*block_of(span), self.ensemble)
            own = exposure.rows(span) if isinstance(exposure, Column) else exposure
            return task(rows, own), Remarks.of(rows)

        if n_rows > _BLOCK:
            work = 0 if self.ensemble.features.are_unchanged else math.inf
            # All rows together may settle what a block leaves unclear. If not, the error is theirs.
            with suppress(ValueError):
                results, remarks = zip(
                    *thread_map(run, pieces(slice(0, n_rows), _BLOCK), work), strict=True
                )
                return list(results), joined(remarks)
        result, only = run(slice(0, n_rows))
        return [result], only

    @cached_property
    def _plain_rows(self) -> PlainRows:
        return PlainRows(self.layout, self.ensemble.encoders)


def joined(each: Iterable[Remarks]) -> Remarks:
    """Keep the first diagnostic of each kind for each column. Raise if blocks were read unalike."""
    of_blocks, orders = zip(*each, strict=True)
    if len(dict(day_orders := set().union(*orders))) < len(day_orders):
        raise ValueError(
            "Some rows have the day before the month, and others after it. Give date_format=."
        )
    kinds: dict[tuple[str, ...], list[Diagnostic]] = {}
    for diagnostic in (own for block in of_blocks for own in block):
        column = re.findall(r"'.*?'|\".*?\"|$", diagnostic.fact)[0]  # which is quoted first
        kinds.setdefault((diagnostic.code, diagnostic.advice, column), []).append(diagnostic)
    diagnostics = []
    for first, *later in kinds.values():
        if first.code == "no_known_values" and len(later) < len(of_blocks) - 1:
            continue
        is_partial = later and re.search("[0-9]", first.fact) and not first.fact.endswith(_MORE)
        diagnostics.append(replace(first, fact=first.fact + _MORE) if is_partial else first)
    return Remarks(diagnostics, day_orders)
