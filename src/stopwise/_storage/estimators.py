"""A fitted estimator as plain data, and back. The keys here are part of the file format."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from stopwise._component import Omitted
from stopwise._engines.model import Average, Coefficients
from stopwise._estimators.base import BaseStopEstimator
from stopwise._estimators.classes import Classes
from stopwise._estimators.classifiers import KernelStopClassifier, StopClassifier
from stopwise._estimators.fitted_path import SavedPath, Spectrum
from stopwise._estimators.inputs import Schema
from stopwise._estimators.intervals import Residuals
from stopwise._estimators.layout import ClassLayout, layout_for
from stopwise._estimators.regressors import KernelStopRegressor, StopRegressor
from stopwise._operators.base import Features
from stopwise._operators.kernel_features import KernelFeatures, PrecomputedFeatures
from stopwise._operators.kernels import named_kernel
from stopwise._operators.linear import LinearFeatures
from stopwise._storage.values import NotDataError, encode
from stopwise.stopping._folds import is_shuffled
from stopwise.theory._guarantee import Premises

ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (StopRegressor, KernelStopRegressor, StopClassifier, KernelStopClassifier)
}
_COLUMNS = "n_features_in_", "feature_names_in_"
_ATTRIBUTES = (
    *_COLUMNS,
    *("classes_", "gamma_", "n_centers_", "center_indices_", "stop_", "noise_var_", "signal_var_"),
    *("loss_", "schedule_", "momentum_", "engine_", "rule_"),
)


def describe(estimator: BaseStopEstimator) -> dict[str, Any]:
    """Return what predicts, and what says how it was chosen."""
    model, layout, path = estimator._model.plain(), estimator._layout, estimator.path_
    params = estimator.get_params(deep=False)  # type: ignore[no-untyped-call]
    residuals = None if isinstance(layout, ClassLayout) else path._residuals
    premises = estimator._premises
    return {
        "class": type(estimator).__name__,
        "params": {name: _as_data(name, value) for name, value in params.items()},
        "attributes": {
            key: getattr(estimator, key) for key in _ATTRIBUTES if hasattr(estimator, key)
        },
        "features": _describe_features(model.features),
        "coef": model.coef,
        "offset": model.offset,
        "target_shape": layout.target_shape,
        "dtype": layout.dtype.name,
        "total_weight": estimator._total_weight,
        "curve": {"steps": path.steps, "losses": path.losses, "horizon": path.horizon},
        "average": _picked(path._blend, "steps", "weights"),
        "spectrum": _picked(path._spectrum, "eigenvalues", "ridge"),
        "residuals": _picked(residuals, "sizes", "weights", "n_rows"),
        "stability": _picked(premises, "obstacles", "n_rows", "kernel_bound", "longest_row"),
    }


def restore(saved: dict[str, Any]) -> BaseStopEstimator:
    """Return the estimator that `describe` was given, less its other iterates."""
    estimator: BaseStopEstimator = ESTIMATORS[saved["class"]](**saved["params"])
    vars(estimator).update(attributes := _attributes(saved["attributes"], _ATTRIBUTES))
    vars(holder := estimator._blank()).update(_attributes(attributes, _COLUMNS))

    features = _restore_features(saved["features"])
    estimator._model = Coefficients(features, saved["coef"], saved["offset"])
    if is_kernel := not isinstance(features, LinearFeatures):
        # A file need not name the centres of an exact kernel.
        vars(estimator).update({"n_centers_": None, "center_indices_": None} | attributes)
    classes = Classes(attributes["classes_"]) if "classes_" in attributes else None
    shape, dtype = tuple(saved["target_shape"]), np.dtype(saved["dtype"])
    schema, loss = Schema(holder), estimator.loss_
    estimator._layout = layout_for(schema, shape, dtype, classes, loss, is_kernel=is_kernel)

    vars(estimator)["path_"] = SavedPath(
        **saved["curve"],
        blend=Average(**saved["average"]),
        spectrum=saved["spectrum"] and Spectrum(**saved["spectrum"]),
        residuals=saved["residuals"] and Residuals(**saved["residuals"]),
    )
    premises = saved["stability"] | {"obstacles": tuple(saved["stability"]["obstacles"])}
    stop = float(np.max(estimator.stop_))
    estimator._premises = Premises(**premises, loss=loss, schedule=estimator.schedule_, stop=stop)
    estimator._total_weight = saved["total_weight"]
    return estimator


def _picked(record: Any, *fields: str) -> dict[str, Any] | None:
    return None if record is None else {field: getattr(record, field) for field in fields}


def _attributes(values: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: values[name] for name in names if name in values}


def _as_data(name: str, value: Any) -> Any:
    """Return a parameter, or else a marker that keeps a refit from quietly doing without it."""
    marker = value if isinstance(value, Omitted) else Omitted(type(value).__name__)
    if name == "cv":
        return value if is_shuffled(value) else marker
    try:
        encode(value, {})
    except NotDataError:
        return marker
    return value


def _describe_features(features: Features) -> dict[str, Any]:
    match features:
        case LinearFeatures(shift):
            return {"kind": "columns", "shift": shift}
        case PrecomputedFeatures():
            return {"kind": "precomputed"}
        case KernelFeatures(kernel=partial() as kernel, columns=columns, centres=centres):
            params = dict(kernel.keywords)
            return {
                "kind": "kernel",
                "name": features.name,
                "gamma": params.pop("gamma"),
                "params": params,
                "shift": columns.shift,
                "centres": sparse.csr_array(centres) if sparse.issparse(centres) else centres,
            }
    raise ValueError(
        "A model file holds no code, so it cannot hold a kernel that is a function. Use a named "
        "kernel, or kernel='precomputed'."
    )


def _restore_features(saved: dict[str, Any]) -> Features:
    if saved["kind"] == "precomputed":
        return PrecomputedFeatures()
    columns = LinearFeatures(saved["shift"])
    if saved["kind"] == "columns":
        return columns
    kernel = named_kernel(saved["name"], saved["gamma"], saved["params"])
    return KernelFeatures(saved["name"], kernel, columns, saved["centres"])
