"""Rows to predict for, encoded as the training rows were."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stopwise._columns.amounts import amounts
from stopwise._columns.column import Column
from stopwise._columns.encoders.base import feature_matrix
from stopwise._columns.layout import Layout
from stopwise._columns.table import Table
from stopwise._diagnostics import Diagnostic
from stopwise._table.arguments import as_column
from stopwise._table.checks.new_rows import empty_column_diagnostics, range_diagnostics
from stopwise._table.ensemble import Ensemble
from stopwise._text import quote
from stopwise._types import Array, Matrix


@dataclass(frozen=True)
class NewRows:
    """Encoded rows, with diagnostics for the cells that are unlike those in training."""

    table: Table
    index: pd.Index  # the user's
    columns: list[Column]  # one for each encoder
    X: Matrix
    diagnostics: list[Diagnostic]

    @classmethod
    def of(cls, X: Any, layout: Layout, ensemble: Ensemble, estimator: str) -> "NewRows":
        table, index = layout.new_table(X, estimator)
        columns = table.select(ensemble.columns)
        encoded, of_cells = feature_matrix(ensemble.encoders, columns)
        diagnostics = [
            *range_diagnostics(ensemble, columns, encoded),
            *of_cells,
            *empty_column_diagnostics(ensemble.encoders, columns),
        ]
        return cls(table, index, columns, encoded, diagnostics)

    def exposure(self, given: Any) -> Array:
        """Return each row's exposure, given values or a column's name. By default it is 1."""
        if given is None:
            return np.ones(len(self.table))
        if not isinstance(given, str):
            return amounts(as_column("exposure", given, len(self.table)), "exposure")
        if not self.table.has(given):
            raise ValueError(
                f"This model needs each row's exposure, but {self.table.source} has no column "
                f"{quote(given)}. Name it with exposure=. A column of ones gives rates."
            )
        return amounts(self.table.get(given), "exposure")
