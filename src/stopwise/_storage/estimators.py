"""A fitted estimator as plain data, and back. The keys here are part of the file format."""

from dataclasses import fields
from typing import Any

import numpy as np

from stopwise._component import Omitted
from stopwise._data.folds import is_shuffled
from stopwise._data.schema import Schema
from stopwise._diagnostics import Diagnostic
from stopwise._engines.model import Average, Model
from stopwise._estimators.base import BaseStopEstimator, solution_of
from stopwise._estimators.classifiers import KernelStopClassifier, StopClassifier
from stopwise._estimators.regressors import KernelStopRegressor, StopRegressor
from stopwise._operators.base import Features
from stopwise._operators.per_target import PerTargetKernels
from stopwise._solve.fit import Fit
from stopwise._solve.residuals import Residuals
from stopwise._solve.solution import SavedCurve, Solution
from stopwise._solve.stability import Premises
from stopwise._storage import records, smoothers, streams
from stopwise._storage.values import NotDataError, encode

ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (StopRegressor, KernelStopRegressor, StopClassifier, KernelStopClassifier)
}
# The fields of a solution that are saved as they are, under the names of their attributes.
_FIELDS = "stop", "noise_var", "signal_var", "schedule", "momentum", "engine", "rule"
_PREMISES = "obstacles", "n_rows", "kernel_bound", "longest_row"
_ATTRIBUTES = "n_features_in_", "feature_names_in_", "classes_", "loss_"


def describe(estimator: BaseStopEstimator) -> dict[str, Any]:
    """Return the model, its parameters and how its stop was chosen, as data for `encode`."""
    solution = solution_of(estimator).with_spectrum
    fit, model = solution.fit, solution.fit.model.plain()
    names = *_ATTRIBUTES, *model.features.attribute_names, *(f"{name}_" for name in _FIELDS)
    has_spectrum = solution.eigenvalues is not None
    return {
        "class": type(estimator).__name__,
        "params": describe_params(estimator),
        "attributes": {n: getattr(estimator, n) for n in names if hasattr(estimator, n)},
        **_describe_model(model),
        "target_shape": fit.target_shape,
        "dtype": fit.dtype.name,
        "total_weight": solution.total_weight,
        "rates": _fields(solution, "feature_rates", "feature_groups", "group_names"),
        "curve": _fields(solution.curve, "steps", "losses", "horizon"),
        "average": _fields(solution.average, "steps", "weights"),
        "spectrum": _fields(solution, "eigenvalues", "ridge") if has_spectrum else None,
        "residuals": _fields(solution.curve.residuals, "sizes", "weights", "n_rows", "classes"),
        "positive": solution.positive,
        "ridge": solution.ridge,
        "intervals": records.as_data(solution.calibrated),
        "spread": solution.spread and _describe_model(solution.spread),
        "smoother": (own := solution.saved_smoother) and smoothers.describe(own),
        "stream": (stream := vars(estimator).get("_stream")) and streams.describe(stream),
        "stability": _fields(solution.premises, *_PREMISES),
        "diagnostics": [_fields(each, "code", "fact", "advice") for each in solution.diagnostics],
    }


def describe_params(estimator: Any) -> dict[str, Any]:
    """Return an estimator's parameters, with a marker for each that is not data."""
    return {name: _as_data(name, value) for name, value in estimator.get_params(deep=False).items()}


def restore(saved: dict[str, Any]) -> BaseStopEstimator:
    """Return the estimator that `describe` was given, without the other iterates of its path."""
    estimator: BaseStopEstimator = ESTIMATORS[saved["class"]](**saved["params"])
    solution = _solution(saved, estimator._schema())
    if stream := saved.get("stream"):
        vars(estimator)["_stream"] = streams.restore(stream, solution.fit)
    return estimator._set_solution(solution)


def _solution(saved: dict[str, Any], schema: Schema) -> Solution:
    attributes, loss = saved["attributes"], saved["attributes"]["loss_"]
    schema.restore(attributes)
    features = (model := _model(saved)).features
    if isinstance(attributes["schedule_"], list):
        attributes["schedule_"] = tuple(attributes["schedule_"])
    premises = saved["stability"] | {"obstacles": tuple(saved["stability"]["obstacles"])}
    last_stop = float(np.max(attributes["stop_"]))
    residuals = saved["residuals"] and Residuals(**saved["residuals"])
    smoother = saved.get("smoother") or {}
    ridge = saved.get("ridge", saved["params"]["ridge"])  # format 1 has only the parameter
    return Solution(
        fit=Fit(model, loss, schema, tuple(saved["target_shape"]), np.dtype(saved["dtype"])),
        curve=SavedCurve(**saved["curve"], residuals=residuals, is_loaded=True),
        **{name: attributes[f"{name}_"] for name in _FIELDS},
        average=Average(**saved["average"]),
        **(saved["spectrum"] or {"eigenvalues": None, "ridge": ridge}),
        smoother=smoothers.restore(smoother, features) if smoother else None,
        positive=saved.get("positive", False),
        calibrated=records.built(saved.get("intervals")),
        spread=_model(saved["spread"]) if saved.get("spread") else None,
        total_weight=saved["total_weight"],
        premises=Premises(**premises, loss=loss, schedule=attributes["schedule_"], stop=last_stop),
        # For an exact kernel, a file may lack n_centers_ and center_indices_.
        feature_attributes={name: attributes.get(name) for name in features.attribute_names},
        diagnostics=tuple(Diagnostic(**each) for each in saved.get("diagnostics", [])),
        **saved.get("rates", {}),  # which format 1 lacks
    )


def _fields(record: Any, *names: str) -> dict[str, Any] | None:
    return None if record is None else {name: getattr(record, name) for name in names}


def _as_data(name: str, value: Any) -> Any:
    """Return a parameter if it can be saved, or else a marker that makes a refit raise an error."""
    marker = Omitted.of(value)
    if name == "cv":
        return value if is_shuffled(value) else marker
    try:
        encode(value, {})
    except NotDataError:
        return marker
    return value


def _describe_model(model: Model) -> dict[str, Any]:
    features = _describe_features(model.features)
    return {"features": features, "coef": model.coef, "offset": model.offset}


def _model(saved: dict[str, Any]) -> Model:
    return Model(_features(**saved["features"]), saved["coef"], saved["offset"])


def _describe_features(features: Any) -> dict[str, Any]:
    values = {field.name: getattr(features, field.name) for field in fields(features)}
    if any(map(callable, values.values())):
        raise ValueError(
            "A model file holds no code, so it cannot hold a kernel that is a function. Use a "
            "named kernel, or kernel='precomputed'."
        )
    if isinstance(features, PerTargetKernels):
        values["kernels"] = list(map(_describe_features, features.kernels))
    return {"kind": features.kind} | values


def _features(kind: str, **values: Any) -> Features:
    if kind == PerTargetKernels.kind:
        values["kernels"] = [_features(**each) for each in values["kernels"]]
    return Features.KINDS[kind](**values)
