"""A stack, which `fit --model` or a table estimator in Python made."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stopwise._app import summary
from stopwise._app.models.base import SavedModel, columns_in_order, python_record
from stopwise._app.scores import loss_of_stack
from stopwise._columns.column import Column
from stopwise._columns.model import class_positions
from stopwise._columns.ranges import empty_column_diagnostics
from stopwise._columns.table import Table
from stopwise._diagnostics import Diagnostic
from stopwise._files.read_options import ReadOptions
from stopwise._solve.intervals import Intervals
from stopwise._table.estimators.base import ensemble_of
from stopwise._types import Array, Indices, Matrix


@dataclass(frozen=True)
class StackModel(SavedModel):
    """A TableRegressor or a TableClassifier."""

    positions: Indices  # of each of `classes` among the estimator's outputs; [0] for a regressor

    @classmethod
    def of(cls, estimator: Any) -> Self:
        encoders = ensemble_of(estimator).encoders
        kinds = {encoder.column: encoder.kind for encoder in encoders}
        if estimator._command:
            origin, record = estimator._command
            classes = origin.classes
            positions = class_positions(classes) if classes else np.arange(1)
        else:
            origin, classes = None, list(map(str, getattr(estimator, "classes_", []))) or None
            positions = np.arange(len(classes or [0]))
            record = {"rows": None, "features": sum(len(encoder.names) for encoder in encoders)}
            record |= python_record(estimator, None, classes, kinds) | summary.of_stack(estimator)
            record["set_aside"] = estimator.set_aside_
        columns = [] if estimator._layout.is_positional else list(kinds)
        loss = loss_of_stack(ensemble_of(estimator), has_classes=bool(classes))
        return cls(estimator, loss, encoders, columns, classes or [], origin, record, positions)

    def read_options(self, given: ReadOptions, *others: str) -> ReadOptions:
        """For a model that a program fitted, also read NA as a label wherever its fit did."""
        if not self.origin:
            codes = (*given.cell_format.missing, *self.estimator._layout.missing)
            given = replace(given, cell_format=replace(given.cell_format, missing=codes))
        return super().read_options(given, *others)

    @property
    def can_explain(self) -> bool:
        return True

    def inputs(self, table: Table, others: list[str]) -> list[Column]:
        return self._named(table, others).select([encoder.column for encoder in self.encoders])

    def features(self, table: Table, others: list[str]) -> tuple[Matrix, list[Diagnostic]]:
        X, diagnostics = self.estimator._features(self._named(table, others))
        diagnostics += empty_column_diagnostics(self.encoders, self.inputs(table, others))
        return X, sorted(diagnostics, key=str)

    def outputs(self, X: Matrix) -> Array:
        return ensemble_of(self.estimator).outputs(X)[:, self.positions]

    @property
    def intervals(self) -> Intervals:
        return ensemble_of(self.estimator).intervals

    def corrections(self, X: Matrix) -> Array | None:
        return ensemble_of(self.estimator).corrections(X)

    def baseline(self, label: int) -> float:
        return ensemble_of(self.estimator).baseline(int(self.positions[label]))

    def contributions(self, X: Matrix, label: int) -> Array:
        return ensemble_of(self.estimator).contributions(X, int(self.positions[label]))

    def _named(self, table: Table, others: list[str]) -> Table:
        """Return the table, with its columns numbered from 0 for a model of an array."""
        if self.columns:
            return table
        names = self.estimator._layout.names
        pairs = zip(columns_in_order(table, others, len(names)), names, strict=True)
        return replace(table, columns=[replace(column, name=name) for column, name in pairs])
