"""A table estimator as plain data, and back."""

from dataclasses import asdict, replace
from typing import Any

from stopwise._columns.model import CommandRecord, Origin
from stopwise._solve.intervals import rounded_back
from stopwise._storage.estimators import describe_params
from stopwise._storage.records import as_data, built
from stopwise._table.ensemble import Ensemble
from stopwise._table.estimators import TableClassifier, TableRegressor
from stopwise._table.estimators.base import TableEstimator, ensemble_of

ESTIMATORS: dict[str, Any] = {kind.__name__: kind for kind in (TableRegressor, TableClassifier)}
_ATTRIBUTES = "classes_", "target_transform_", "set_aside_", "diagnostics_"


def describe(estimator: TableEstimator) -> dict[str, Any]:
    """Return the estimator as data for `encode`. This measures its importances, if nothing has."""
    ensemble, command = ensemble_of(estimator), estimator._command
    attributes = {name: value for name, value in vars(estimator).items() if name in _ATTRIBUTES}
    return {
        "class": type(estimator).__name__,
        "params": describe_params(estimator),
        "ensemble": as_data(ensemble.without_rows()),
        "layout": as_data(estimator._layout),
        "attributes": {name: as_data(value) for name, value in attributes.items()},
        "command": command and {"origin": asdict(command.origin), "summary": command.summary},
    }


def restore(saved: dict[str, Any], version: int) -> TableEstimator:
    """Return the estimator that `describe` was given, without its held-out predictions."""
    estimator: TableEstimator = ESTIMATORS[saved["class"]](**saved["params"])
    attributes = {n: built(value) for n, value in saved["attributes"].items() if n in _ATTRIBUTES}
    ensemble = built(saved["ensemble"])
    if version < 3:
        ensemble = _with_exact_limits(ensemble)
    estimator._set_fitted(ensemble, built(saved["layout"]), None, attributes)
    if command := saved.get("command"):
        estimator._command = CommandRecord(Origin(**command["origin"]), command["summary"])
    return estimator


def _with_exact_limits(ensemble: Ensemble) -> Ensemble:
    """Mend format 2, which took the limits of intervals from the scaled target, rounding them."""
    if not (intervals := ensemble.calibrated):
        return ensemble
    size = abs(ensemble.centre) + ensemble.unit
    lowest, highest = (rounded_back(limit, size) for limit in (intervals.lowest, intervals.highest))
    return replace(ensemble, calibrated=replace(intervals, lowest=lowest, highest=highest))
