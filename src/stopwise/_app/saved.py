"""One interface to a model file, whether `stopwise fit` or `stopwise.save` wrote it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from stopwise._app import summary
from stopwise._app.diagnostics import caught_diagnostics, json_keys, library_json_keys
from stopwise._diagnostics import Diagnostic
from stopwise._estimators.base import solution_of
from stopwise._solve.solution import Solution
from stopwise._storage import load
from stopwise._tables.model import Origin, TableModel
from stopwise._tables.table import Table
from stopwise._tables.text import counted
from stopwise._types import Matrix

if TYPE_CHECKING:  # `inspect` should not wait for the file readers to be imported
    from stopwise._tables.reading import ReadOptions


@dataclass(frozen=True)
class SavedModel:
    """A loaded estimator, with what is needed to turn a table into its features."""

    model: Any  # what `load` returned: a TableModel, a Pipeline or an estimator
    estimator: Any
    columns: list[str]  # empty if the model has no column names, and takes columns by position
    classes: list[str]
    origin: Origin | None
    summary: dict[str, Any]

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a model file."""
        model = load(path)
        if isinstance(model, TableModel):
            columns, origin = list(model.feature_names_in_), model._origin
            record = model._summary
            if "rule" not in record:  # it was fitted again in Python
                kinds = {encoder.column: encoder.kind for encoder in model._encoders}
                record = _python_record(model.estimator_, origin.target, origin.classes, kinds)
            elif "diagnostics" not in record:  # an older file, which has only the warnings' text
                unrecorded = [Diagnostic("unrecorded", text) for text in record["warnings"]]
                record = record | json_keys(unrecorded)
            return cls(model, model.estimator_, columns, origin.classes or [], origin, record)
        estimator = model[-1] if isinstance(model, Pipeline) else model
        classes = list(map(str, estimator.classes_)) if hasattr(estimator, "classes_") else None
        columns = list(getattr(model, "feature_names_in_", []))
        record = _python_record(estimator, None, classes, dict.fromkeys(columns, "number"))
        return cls(model, estimator, columns, classes or [], None, record)

    @property
    def solution(self) -> Solution:
        """The estimator's solution."""
        return solution_of(self.estimator)

    def read_options(self, given: "ReadOptions", *others: str) -> "ReadOptions":
        """Add the model's columns, `others`, and training's cell format to the user's options."""
        cell_format = given.cell_format
        if origin := self.origin:
            codes = (*cell_format.missing, *origin.missing)
            form = cell_format.date_format or self.model._summary.get("date_format")
            cell_format = replace(
                cell_format, missing=codes, decimal=origin.decimal, date_format=form
            )
        return replace(given, wanted=(*self.columns, *others), cell_format=cell_format)

    def features(self, table: Table, others: list[str]) -> tuple[Matrix, list[Diagnostic]]:
        """Return the features and any diagnostics. `others` names columns that are not features."""
        if isinstance(self.model, TableModel):
            X, diagnostics = self.model._features(table)
            return X, sorted(diagnostics, key=str)
        if names := self.columns:
            columns = table.select(names)
        else:
            taken = [column.name for column in table.select(others)]
            columns = [column for column in table.columns if column.name not in taken]
        if len(columns) != self.model.n_features_in_:
            raise ValueError(
                f"The model has no names for its {counted(self.model.n_features_in_, 'column')}, "
                f"so it takes them in order, but {table.source} has {len(columns):,}."
            )
        for column in columns:
            if (is_nan := np.isnan(column.numbers())).any():
                column.raise_for_rows(is_nan, "and only models from stopwise fit can fill a gap.")
        X = np.column_stack([column.numbers() for column in columns])
        X = pd.DataFrame(X, columns=names) if names else X
        with caught_diagnostics() as diagnostics:
            X = self.model[:-1].transform(X) if isinstance(self.model, Pipeline) else X
        return X, diagnostics


def _python_record(
    estimator: Any, target: str | None, classes: list[str] | None, kinds: dict[str, str]
) -> dict[str, Any]:
    """Return the JSON keys of a model that was fitted in Python."""
    return {
        "rows": solution_of(estimator).premises.n_rows,
        "features": estimator.n_features_in_,
        "target": target,
        "task": "classification" if classes else "regression",
        "classes": classes,
        "columns": kinds,
        **library_json_keys(estimator.diagnostics_),
    } | summary.of_estimator(estimator)
