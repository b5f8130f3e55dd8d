"""The rows that a report is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stopwise._app.coverage import Coverage
from stopwise._app.scores import Outcomes
from stopwise._columns.column import Column
from stopwise._types import Array, Matrix


@dataclass(frozen=True)
class Scored:
    """The table that `fit` or `evaluate` read, and how the model did on it."""

    record: dict[str, Any]  # as in the subcommand's JSON
    outcomes: Outcomes | None  # None if no rows were held out
    coverage: Coverage | None  # None without intervals
    constant: Any  # the output that the model is compared with
    columns: Sequence[Column]  # one for each encoder
    X: Matrix
    weights: Array
