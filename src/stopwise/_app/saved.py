"""A model file, as the commands use it, whether the command or a program saved it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from stopwise._app import summary
from stopwise._app.diagnostics import caught_diagnostics, json_keys, library_json_keys
from stopwise._diagnostics import Diagnostic
from stopwise._storage import load
from stopwise._tables.model import Origin, TableModel
from stopwise._tables.request import Request
from stopwise._tables.table import Table
from stopwise._tables.text import counted
from stopwise._types import Matrix


@dataclass(frozen=True)
class SavedModel:
    """An estimator, with the way from a table to its features."""

    model: Any  # as `load` gave it
    estimator: Any
    columns: list[str]  # none if it takes them in order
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
            if "diagnostics" not in record:  # an older file, which has only the warnings' text
                record = record | json_keys(
                    [Diagnostic("unrecorded", w) for w in record["warnings"]]
                )
            return cls(model, model.estimator_, columns, origin.classes or [], origin, record)
        estimator = model[-1] if isinstance(model, Pipeline) else model
        classes = list(map(str, estimator.classes_)) if hasattr(estimator, "classes_") else None
        columns = list(getattr(model, "feature_names_in_", []))
        record = {
            "rows": estimator._premises.n_rows,
            "features": model.n_features_in_,
            "target": None,
            "task": "classification" if classes else "regression",
            "classes": classes,
            "columns": dict.fromkeys(columns, "number"),
            **library_json_keys(getattr(estimator, "diagnostics_", [])),
        }
        return cls(
            model, estimator, columns, classes or [], None, record | summary.of_estimator(estimator)
        )

    def request(self, given: Request, *others: str) -> Request:
        """Return a request for the model's columns and `others`, spelt as in training."""
        spelling = given.spelling
        if origin := self.origin:
            codes = (*spelling.missing, *origin.missing)
            spelling = replace(spelling, missing=codes, decimal=origin.decimal)
        return replace(given, wanted=(*self.columns, *others), spelling=spelling)

    def features(self, table: Table, others: list[str]) -> tuple[Matrix, list[Diagnostic]]:
        """Return what the estimator takes. `others` names columns that are there for other uses."""
        if isinstance(self.model, TableModel):
            return self.model._features(table)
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
            if (is_gap := np.isnan(column.numbers())).any():
                column.refuse_rows(is_gap, "and only models from stopwise fit can fill a gap.")
        X = np.column_stack([column.numbers() for column in columns])
        X = pd.DataFrame(X, columns=names) if names else X
        with caught_diagnostics() as diagnostics:
            X = self.model[:-1].transform(X) if isinstance(self.model, Pipeline) else X
        return X, diagnostics
