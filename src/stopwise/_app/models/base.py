"""What the subcommands need of every kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from stopwise._app.diagnostics import library_json_keys
from stopwise._columns.column import Column
from stopwise._columns.encoders import Encoder
from stopwise._columns.model import Origin
from stopwise._columns.table import Table
from stopwise._diagnostics import Diagnostic
from stopwise._solve.intervals import Intervals
from stopwise._text import counted
from stopwise._types import Array, Matrix
from stopwise.losses import Loss

if TYPE_CHECKING:  # `inspect` should not wait for the file readers to be imported
    from stopwise._files.reading import ReadOptions


@dataclass(frozen=True)
class SavedModel(ABC):
    """A loaded estimator, with what is needed to turn a table into its features."""

    estimator: Any
    loss: Loss
    encoders: Sequence[Encoder]  # empty if the estimator takes the columns as they are
    columns: list[str]  # empty if the model has no column names, and takes columns by position
    classes: list[str]
    origin: Origin | None
    summary: dict[str, Any]

    def read_options(self, given: "ReadOptions", *others: str) -> "ReadOptions":
        """Add the model's columns, `others`, and training's cell format to the user's options."""
        cell_format = given.cell_format
        if origin := self.origin:
            codes = (*cell_format.missing, *origin.missing)
            form = cell_format.date_format or self.summary.get("date_format")
            cell_format = replace(
                cell_format, missing=codes, decimal=origin.decimal, date_format=form
            )
        return replace(given, wanted=(*self.columns, *others), cell_format=cell_format)

    @property
    def n_targets(self) -> int:
        """How many numbers or labels the model predicts for a row."""
        return 1

    @property
    @abstractmethod
    def can_explain(self) -> bool:
        """Whether `baseline` and `contributions` may be called."""

    @abstractmethod
    def inputs(self, table: Table, others: list[str]) -> list[Column]:
        """Return the columns that the model reads. `others` names columns that are not features."""

    @abstractmethod
    def features(self, table: Table, others: list[str]) -> tuple[Matrix, list[Diagnostic]]:
        """Return the features of `inputs`, and any diagnostics."""

    @abstractmethod
    def outputs(self, X: Matrix) -> Array:
        """Return a column for each target or class. Probabilities are the softmax of a row."""

    @property
    @abstractmethod
    def intervals(self) -> Intervals:
        """A regressor's intervals."""

    @abstractmethod
    def corrections(self, X: Matrix) -> Array | None:
        """Return what the features add to the spread of adaptive intervals, if anything."""

    def bounds(self, X: Matrix, outputs: Array, coverage: float, exposure: Array) -> Array:
        """Return (2, rows, targets) bounds, given `outputs` that are multiplied by any exposure."""
        if not self.exposure and np.any(exposure != 1):
            raise ValueError(
                "This model's intervals are for rates at a typical exposure. For intervals on "
                "counts, fit it with stopwise fit --exposure."
            )
        # A row of no exposure has no count. It gets any bounds, which are then cleared.
        centres = np.where(exposure > 0, outputs.T, 1)
        bounds = self.intervals.bounds(centres, coverage, self.corrections(X))
        return np.asarray(bounds * (exposure > 0)).swapaxes(1, 2)

    @property
    def exposure(self) -> str | None:
        """The column that was given to --exposure."""
        return self.origin.exposure if self.origin else None

    def exposure_column(self, given: str | None) -> str | None:
        """Return the column of exposures to read, given the option."""
        if given and not self.loss._power:
            raise ValueError(
                "--exposure is for a model of rates, with the Poisson, Gamma or Tweedie loss."
            )
        return given or self.exposure

    @abstractmethod
    def baseline(self, label: int) -> float:
        """Return an average training row's prediction, or its score for one of `classes`."""

    @abstractmethod
    def contributions(self, X: Matrix, label: int) -> Array:
        """Return what each of `inputs` adds to `baseline`, for each row."""


def columns_in_order(table: Table, others: list[str], count: int) -> list[Column]:
    """Return all columns but `others`, for a model that has no names for its columns."""
    taken = [column.name for column in table.select(others)]
    columns = [column for column in table.columns if column.name not in taken]
    if len(columns) != count:
        raise ValueError(
            f"The model has no names for its {counted(count, 'column')}, "
            f"so it takes them in order, but {table.source} has {len(columns):,}."
        )
    return columns


def python_record(
    estimator: Any, target: str | None, classes: list[str] | None, kinds: dict[str, str]
) -> dict[str, Any]:
    """Return the JSON keys that every model that was fitted in Python has."""
    return {
        "target": target,
        "task": "classification" if classes else "regression",
        "classes": classes,
        "columns": kinds,
        **library_json_keys(estimator.diagnostics_),
    }
