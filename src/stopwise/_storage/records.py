"""Dataclasses as plain data, and back. Their names and fields are part of the file format."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from stopwise._columns.encoders import Category, Clock, Date, Number
from stopwise._columns.free_text import Text
from stopwise._diagnostics import Diagnostic
from stopwise._solve.intervals import Adaptive, Intervals
from stopwise._solve.residuals import Residuals
from stopwise._table.combiners import LogLinear, Mean, Softmax
from stopwise._table.ensemble import Ensemble
from stopwise._table.estimators.layout import Layout
from stopwise._table.explanation import Reference
from stopwise._table.features import Features, Warp
from stopwise._table.grids import Grid
from stopwise._table.importance import Importances
from stopwise._table.members.additive import Additive
from stopwise._table.members.kernels import KernelAverage, Leaf, LocalKernel
from stopwise._table.members.metric import Embedding
from stopwise._table.members.partition import Branch
from stopwise._table.members.ramps import Ramps
from stopwise._table.stack import Scores, Stack

# The only classes that a file can have built.
_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Layout, Number, Category, Date, Clock, Text, Features, Warp),
        *(Ramps, Additive, Embedding, Branch, Leaf, LocalKernel, KernelAverage),
        *(Mean, Softmax, Stack, Scores, Residuals, Reference, Grid, Importances),
        *(LogLinear, Adaptive, Intervals, Ensemble, Diagnostic),
    )
}


def as_data(value: Any) -> Any:
    """Write a record as {its class: its fields}, and a mapping as {"dict": its items}."""
    if is_dataclass(value):
        names = [field.name for field in fields(value) if not field.name.startswith("_")]
        return {type(value).__name__: {name: as_data(getattr(value, name)) for name in names}}
    if isinstance(value, Mapping):
        return {"dict": {key: as_data(item) for key, item in value.items()}}
    return list(map(as_data, value)) if isinstance(value, list | tuple) else value


def built(data: Any) -> Any:
    if isinstance(data, dict):
        ((kind, items),) = data.items()
        values = {name: built(item) for name, item in items.items()}
        return values if kind == "dict" else _RECORDS[kind](**values)
    return list(map(built, data)) if isinstance(data, list) else data
