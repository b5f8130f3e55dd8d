"""A table estimator as plain data, and back. The records' names and fields are the file format."""

from collections.abc import Mapping
from dataclasses import asdict, fields, is_dataclass, replace
from typing import Any

from stopwise._diagnostics import Diagnostic
from stopwise._ensemble.additive import Additive
from stopwise._ensemble.combiners import Mean, Softmax
from stopwise._ensemble.ensemble import Ensemble
from stopwise._ensemble.explanation import Reference
from stopwise._ensemble.features import Features, Warp
from stopwise._ensemble.grids import Grid
from stopwise._ensemble.importance import Importances
from stopwise._ensemble.kernels import KernelAverage, Leaf, LocalKernel
from stopwise._ensemble.metric import Embedding
from stopwise._ensemble.partition import Branch
from stopwise._ensemble.ramps import Ramps
from stopwise._ensemble.stack import Scores, Stack
from stopwise._estimators.tables import TableClassifier, TableRegressor
from stopwise._estimators.tables.base import TableEstimator, ensemble_of
from stopwise._estimators.tables.layout import Layout
from stopwise._solve.solution import Residuals
from stopwise._storage.estimators import describe_params
from stopwise._tables.encoders import Category, Clock, Date, Number
from stopwise._tables.free_text import Text
from stopwise._tables.model import CommandRecord, Origin

ESTIMATORS: dict[str, Any] = {kind.__name__: kind for kind in (TableRegressor, TableClassifier)}
# The only classes that a file can have built.
_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Layout, Number, Category, Date, Clock, Text, Features, Warp),
        *(Ramps, Additive, Embedding, Branch, Leaf, LocalKernel, KernelAverage),
        *(Mean, Softmax, Stack, Scores, Residuals, Reference, Grid, Importances),
        *(Ensemble, Diagnostic),
    )
}
_ATTRIBUTES = "classes_", "set_aside_", "diagnostics_"


def describe(estimator: TableEstimator) -> dict[str, Any]:
    """Return the estimator as data for `encode`. This measures its importances, if nothing has."""
    ensemble, command = ensemble_of(estimator), estimator._command
    attributes = {name: value for name, value in vars(estimator).items() if name in _ATTRIBUTES}
    return {
        "class": type(estimator).__name__,
        "params": describe_params(estimator),
        "ensemble": _as_data(replace(ensemble, measured=ensemble.importances)),
        "layout": _as_data(estimator._layout),
        "attributes": {name: _as_data(value) for name, value in attributes.items()},
        "command": command and {"origin": asdict(command.origin), "summary": command.summary},
    }


def restore(saved: dict[str, Any]) -> TableEstimator:
    """Return the estimator that `describe` was given, without its held-out predictions."""
    estimator: TableEstimator = ESTIMATORS[saved["class"]](**saved["params"])
    attributes = {n: _built(value) for n, value in saved["attributes"].items() if n in _ATTRIBUTES}
    estimator._set_fitted(_built(saved["ensemble"]), _built(saved["layout"]), None, attributes)
    if command := saved.get("command"):
        estimator._command = CommandRecord(Origin(**command["origin"]), command["summary"])
    return estimator


def _as_data(value: Any) -> Any:
    """Write a record as {its class: its fields}, and a mapping as {"dict": its items}."""
    if is_dataclass(value):
        names = [field.name for field in fields(value) if not field.name.startswith("_")]
        return {type(value).__name__: {name: _as_data(getattr(value, name)) for name in names}}
    if isinstance(value, Mapping):
        return {"dict": {key: _as_data(item) for key, item in value.items()}}
    return list(map(_as_data, value)) if isinstance(value, list | tuple) else value


def _built(data: Any) -> Any:
    if isinstance(data, dict):
        ((kind, items),) = data.items()
        values = {name: _built(item) for name, item in items.items()}
        return values if kind == "dict" else _RECORDS[kind](**values)
    return list(map(_built, data)) if isinstance(data, list) else data
