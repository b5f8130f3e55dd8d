"""Rows to predict for, encoded as the training rows were, and what a model says of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from stopwise._caching import cached_property
from stopwise._columns.amounts import amounts
from stopwise._columns.column import Column
from stopwise._columns.encoders.base import feature_matrix
from stopwise._columns.table import Table
from stopwise._diagnostics import Diagnostic
from stopwise._graph import positions_in
from stopwise._table.arguments import as_column
from stopwise._table.cases.base import Case, Met
from stopwise._table.checks.new_rows import empty_column_diagnostics, range_diagnostics
from stopwise._table.ensemble import Ensemble
from stopwise._text import quote
from stopwise._types import Array, Indices, Mask, Matrix

#: The codes by which encoders report the cells that they lack.
NEW_CELLS = "unseen_categories", "unexpected_missing"


@dataclass(frozen=True)
class NewRows:
    """Encoded rows, with diagnostics for the cells that are unlike those in training."""

    ensemble: Ensemble
    read: Callable[[], tuple[Table, pd.Index]]  # gives the cells, and the user's index
    X: Matrix
    diagnostics: Sequence[Diagnostic] = ()
    plain_cells: Sequence[Sequence[Any]] = ()  # of each row, if they were read one by one

    @classmethod
    def of(cls, table: Table, index: pd.Index, ensemble: Ensemble) -> "NewRows":
        own = cls.encoded(table, index, ensemble)
        diagnostics = [
            *range_diagnostics(ensemble, own.columns, own.X),
            *own.diagnostics,
            *empty_column_diagnostics(ensemble.encoders, own.columns),
        ]
        return replace(own, diagnostics=diagnostics)

    @classmethod
    def encoded(cls, table: Table, index: pd.Index, ensemble: Ensemble) -> "NewRows":
        """Encode a table, and keep only the diagnostics of its cells."""
        encoded = feature_matrix(ensemble.encoders, table.select(ensemble.columns))
        return cls(ensemble, lambda: (table, index), *encoded)

    @cached_property
    def _cells(self) -> tuple[Table, pd.Index]:
        return self.read()

    @property
    def table(self) -> Table:
        return self._cells[0]

    @property
    def index(self) -> pd.Index:
        return self._cells[1]

    @cached_property
    def columns(self) -> list[Column]:
        """One for each encoder."""
        return self.table.select(self.ensemble.columns)

    @property
    def outputs(self) -> Array:
        """A column of predictions, or scores whose softmax is the classes' probabilities."""
        return self._stages[-1]

    def bounds(self, coverage: float, exposure: Array) -> Array:
        """Return (2, rows, targets) bounds for the predictions times the exposure."""
        ensemble, totals = self.ensemble, self._totals(exposure)
        bounds = ensemble.bounds(self.X, totals, coverage)
        assert ensemble.intervals
        for case, (rows, marks) in self._met:
            own = self.X[rows], totals[0, rows], bounds[:, 0, rows]
            bounds[:, 0, rows] = case.bounds(marks, *own, coverage)
        return (ensemble.intervals.within_limits(bounds, totals) * (exposure > 0)).swapaxes(1, 2)

    def quantiles(self, levels: tuple[float, ...], exposure: Array) -> Array:
        """Return (levels, rows, targets) quantiles of the targets at this exposure."""
        ensemble, totals, ascending = self.ensemble, self._totals(exposure), tuple(sorted(levels))
        values = ensemble.quantiles(self.X, totals, ascending)
        assert ensemble.intervals
        for case, (rows, marks) in self._met:
            own = self.X[rows], totals[0, rows], values[:, 0, rows]
            values[:, 0, rows] = case.quantiles(marks, *own, ascending)
        # Cases widen each level apart. Sorting can only help (Chernozhukov and others, 2010).
        values = np.sort(values, axis=0)[np.searchsorted(ascending, levels)]
        values = np.rint(values) + 0 if ensemble.intervals.is_coarse else values
        return (ensemble.intervals.possible(values) * (exposure > 0)).swapaxes(1, 2)

    def _totals(self, exposure: Array) -> Array:
        """Return (targets, rows) totals. A row of no exposure has no count, so any will do."""
        return np.where(exposure > 0, self.outputs.T * exposure, 1)

    def sets(self, coverage: float) -> Mask:
        """Mark the classes in each row's set."""
        sets = self.ensemble.sets(self.outputs, coverage)
        for case, (rows, marks) in self._met:
            sets[rows] = case.sets(marks, self.outputs[rows], sets[rows], coverage)
        return sets

    def contributions(self, label: int, rows: Indices) -> Array:
        """Return what each encoder's column adds to some rows' predictions or log odds."""
        values = self.ensemble.contributions(self.X[rows], label)
        explained = self.ensemble.stack.combiner.explained if self.ensemble.has_classes else np.copy
        for (case, met), stages in zip(self._moved, pairwise(self._stages), strict=True):
            is_met = (places := positions_in(met.rows, rows)) >= 0
            before, after = (explained(own[rows[is_met]])[:, [label]] for own in stages)
            values[is_met] += (after - before) * case.shares(
                met.marks[places[is_met]], values.shape[1]
            )
        return values

    @cached_property
    def _cases(self) -> Sequence[Case]:
        """The cases that may have any of these rows. Gaps are measured only once needed."""
        may_lack = any(own.code in NEW_CELLS for own in self.diagnostics)
        gaps = self.ensemble.gaps if may_lack else None
        return [*self.ensemble.cases, gaps] if gaps else self.ensemble.cases

    def _meeting(self, case: Case) -> Met:
        known: dict[int, Met] = vars(self).setdefault("_known", {})
        if id(case) not in known:
            rows = self.plain_cells
            met = case.meet_plain(lambda place: [own[place] for own in rows]) if rows else None
            known[id(case)] = met or case.meet(lambda place: self.columns[place], self.X)
        return known[id(case)]

    @property
    def _met(self) -> list[tuple[Case, Met]]:
        """The cases that have any of these rows."""
        return [(own, met) for own in self._cases if (met := self._meeting(own)).rows.size]

    @property
    def _moved(self) -> list[tuple[Case, Met]]:
        """Those that change predictions, and not just intervals."""
        cases = (own for own in self._cases if own.moves_outputs)
        return [(own, met) for own in cases if (met := self._meeting(own)).rows.size]

    @cached_property
    def _stages(self) -> list[Array]:
        """The stack's outputs, and those after each case."""
        stages = [self.ensemble.outputs(self.X)]
        for case, (rows, marks) in self._moved:
            stages.append(stages[-1].copy())
            stages[-1][rows] = case.outputs(marks, self.X[rows], stages[-1][rows])
        return stages

    def exposure(self, given: Any) -> Array:
        """Return each row's exposure, given values or a column's name. By default it is 1."""
        if given is None:
            return np.ones(self.X.shape[0])
        if not isinstance(given, str):
            return amounts(as_column("exposure", given, len(self.table)), "exposure")
        if not self.table.has(given):
            raise ValueError(
                f"This model needs each row's exposure, but {self.table.source} has no column "
                f"{quote(given)}. Name it with exposure=. A column of ones gives rates."
            )
        return amounts(self.table.get(given), "exposure")
