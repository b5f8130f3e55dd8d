"""A linear or kernel model, alone or after the command's encoders or a scaler."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import exprel
from sklearn.pipeline import Pipeline

from stopwise._app import summary
from stopwise._app.diagnostics import caught_diagnostics, json_keys
from stopwise._app.models.base import SavedModel, columns_in_order, python_record
from stopwise._classes import for_each_class
from stopwise._columns.column import Column
from stopwise._columns.model import TableModel
from stopwise._columns.table import Table
from stopwise._diagnostics import Diagnostic
from stopwise._estimators.base import solution_of
from stopwise._operators.arrays import as_dense
from stopwise._solve.intervals import Intervals
from stopwise._types import Array, Indices, Matrix


@dataclass(frozen=True)
class SingleModel(SavedModel):
    """One early-stopped estimator."""

    model: Any  # what `load` returned: a TableModel, a Pipeline or an estimator

    @classmethod
    def of(cls, model: Any) -> Self:
        if isinstance(model, TableModel):
            estimator, encoders, origin = model.estimator_, model._encoders, model._origin
            columns, record, classes = list(model.feature_names_in_), model._summary, origin.classes
            if "rule" not in record:  # it was fitted again in Python
                kinds = {encoder.column: encoder.kind for encoder in encoders}
                date_format = {"date_format": record.get("date_format")}
                record = _record(estimator, origin.target, classes, kinds) | date_format
            elif "diagnostics" not in record:  # an older file, which has only the warnings' text
                unrecorded = [Diagnostic("unrecorded", text) for text in record["warnings"]]
                record = record | json_keys(unrecorded)
            loss = estimator.loss_
            return cls(estimator, loss, encoders, columns, classes or [], origin, record, model)
        estimator = model[-1] if isinstance(model, Pipeline) else model
        classes = list(map(str, estimator.classes_)) if hasattr(estimator, "classes_") else None
        columns = list(getattr(model, "feature_names_in_", []))
        record = _record(estimator, None, classes, dict.fromkeys(columns, "number"))
        return cls(estimator, estimator.loss_, [], columns, classes or [], None, record, model)

    @property
    def n_targets(self) -> int:
        return solution_of(self.estimator).fit.n_stops

    @property
    def can_explain(self) -> bool:
        return bool(self.encoders) and self.summary["kernel"] == "linear"

    @cached_property
    def owners(self) -> Indices:
        """For each feature, the position of its column among the encoders."""
        widths = [len(encoder.names) for encoder in self.encoders]
        return np.repeat(np.arange(len(widths)), widths)

    def inputs(self, table: Table, others: list[str]) -> list[Column]:
        if self.columns:
            return table.select(self.columns)
        return columns_in_order(table, others, self.model.n_features_in_)

    def features(self, table: Table, others: list[str]) -> tuple[Matrix, list[Diagnostic]]:
        if isinstance(self.model, TableModel):
            X, diagnostics = self.model._features(table)
            return X, sorted(diagnostics, key=str)
        for column in (columns := self.inputs(table, others)):
            if (is_nan := np.isnan(column.numbers())).any():
                column.raise_for_rows(is_nan, "and only models from stopwise fit can fill a gap.")
        X = np.column_stack([column.numbers() for column in columns])
        X = pd.DataFrame(X, columns=self.columns) if self.columns else X
        with caught_diagnostics() as diagnostics:
            X = self.model[:-1].transform(X) if isinstance(self.model, Pipeline) else X
        return X, diagnostics

    def outputs(self, X: Matrix) -> Array:
        if self.classes:
            return np.asarray(for_each_class(self.estimator.decision_function(X)))
        return np.asarray(self.estimator.predict(X)).reshape(X.shape[0], -1)

    @property
    def intervals(self) -> Intervals:
        return solution_of(self.estimator).intervals

    def corrections(self, X: Matrix) -> Array | None:
        solution = solution_of(self.estimator)
        return solution.spread.predict(solution.fit.schema.rows(X)) if solution.spread else None

    def baseline(self, label: int) -> float:
        return float(self.outputs(self._means[None])[0, label])

    def contributions(self, X: Matrix, label: int) -> Array:
        coefs = np.atleast_2d(self.estimator.coef_)
        # Of two classes, only the second has coefficients. The first one's score is zero.
        coef = label * coefs[0] if len(self.classes) == 2 else coefs[label]
        by_column = sparse.csr_array((coef, (np.arange(len(coef)), self.owners)))
        terms = np.asarray(as_dense(X @ by_column) - self._means @ by_column)
        if self.loss._power:
            # Share the change in the mean as the change in its logarithm is shared.
            terms *= self.baseline(0) * exprel(terms.sum(axis=1, keepdims=True))
        return terms

    @property
    def _means(self) -> Array:
        """The mean training row. A file that lacks it gets mean numbers, and no category."""
        means = self.model._means
        return np.zeros(len(self.owners)) if means is None else np.asarray(means)


def _record(
    estimator: Any, target: str | None, classes: list[str] | None, kinds: dict[str, str]
) -> dict[str, Any]:
    size = {"rows": solution_of(estimator).premises.n_rows, "features": estimator.n_features_in_}
    return size | python_record(estimator, target, classes, kinds) | summary.of_estimator(estimator)
