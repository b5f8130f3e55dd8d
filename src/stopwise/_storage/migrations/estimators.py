"""The four single estimators, from formats 1 to 3. A key that an earlier one lacks is optional."""

from typing import Any

import numpy as np

from stopwise._data.chunks.assigner import FoldAssigner
from stopwise._data.chunks.moments import Moments
from stopwise._data.chunks.summary import FoldMoments
from stopwise._data.weights import WeightTotals
from stopwise._diagnostics import Diagnostic
from stopwise._engines.eigenbasis import Eigenbasis
from stopwise._engines.model import Average, Model
from stopwise._operators.kernel_matrix import KernelFeatures, PrecomputedFeatures
from stopwise._operators.linear import LinearFeatures
from stopwise._operators.per_target import PerTargetKernels
from stopwise._records import RECORDS
from stopwise._solve.chunks import Stream
from stopwise._solve.fit import Fit
from stopwise._solve.residuals import Residuals
from stopwise._solve.smoother import Smoother
from stopwise._solve.solution import SavedCurve, Solution
from stopwise._solve.stability import Premises
from stopwise._storage.states import ESTIMATORS, restored

_FIELDS = "stop", "noise_var", "signal_var", "schedule", "momentum", "engine", "rule"
_FEATURES = {
    "columns": LinearFeatures,
    "kernel": KernelFeatures,
    "precomputed": PrecomputedFeatures,
}
_NO_SCHEMA: Any = None  # `restored` makes it


def single(saved: dict[str, Any]) -> Any:
    solution = _solution(saved)
    stream = saved.get("stream") and _stream(saved["stream"], solution.fit)
    state = saved["attributes"] | {"solution": solution, "stream": stream}
    return restored(ESTIMATORS[saved["class"]](**saved["params"]), state)


def built(data: Any, kinds: dict[str, Any] = RECORDS) -> Any:
    """Build the records, written as {class: fields}, and the mappings, as {"dict": items}."""
    if isinstance(data, dict):
        ((kind, items),) = data.items()
        values = {name: built(item, kinds) for name, item in items.items()}
        return values if kind == "dict" else kinds[kind](**values)
    return [built(item, kinds) for item in data] if isinstance(data, list) else data


def _solution(saved: dict[str, Any]) -> Solution:
    attributes, loss, model = saved["attributes"], saved["attributes"]["loss_"], _model(saved)
    if isinstance(attributes["schedule_"], list):
        attributes["schedule_"] = tuple(attributes["schedule_"])
    premises = saved["stability"] | {"obstacles": tuple(saved["stability"]["obstacles"])}
    last_stop = float(np.max(attributes["stop_"]))
    residuals = saved["residuals"] and Residuals(**saved["residuals"])
    ridge = saved.get("ridge", saved["params"]["ridge"])
    return Solution(
        fit=Fit(model, loss, _NO_SCHEMA, tuple(saved["target_shape"]), np.dtype(saved["dtype"])),
        curve=SavedCurve(**saved["curve"], residuals=residuals, is_loaded=True),
        **{name: attributes[f"{name}_"] for name in _FIELDS},
        average=Average(**saved["average"]),
        **(saved["spectrum"] or {"eigenvalues": None, "ridge": ridge}),
        smoother=_smoother(saved["smoother"], model) if saved.get("smoother") else None,
        positive=saved.get("positive", False),
        calibrated=built(saved.get("intervals")),
        spread=_model(saved["spread"]) if saved.get("spread") else None,
        total_weight=saved["total_weight"],
        premises=Premises(**premises, loss=loss, schedule=attributes["schedule_"], stop=last_stop),
        feature_attributes={
            name: attributes.get(name)
            for name in ("gamma_", "n_centers_", "center_indices_")
            if "gamma_" in attributes
        },
        diagnostics=tuple(Diagnostic(**each) for each in saved.get("diagnostics", [])),
        **saved.get("rates", {}),
    )


def _model(saved: dict[str, Any]) -> Model:
    return Model(_features(**saved["features"]), saved["coef"], saved["offset"])


def _features(kind: str, **values: Any) -> Any:
    if "kernels" in values:
        values["kernels"] = [_features(**each) for each in values["kernels"]]
        return PerTargetKernels(**values)
    return _FEATURES[kind](**values)


def _smoother(saved: dict[str, Any], model: Model) -> Smoother:
    n_rows, weights = saved["n_rows"], saved["weights"]
    if weights is None and saved["has_rows"]:
        weights = np.broadcast_to(1 / n_rows, n_rows)
    source: Any = model.features if saved["has_all_rows"] else None
    if saved["eigenbasis"]:
        eigenvalues, coef, offset, factors = saved["eigenbasis"]
        source = Eigenbasis(eigenvalues, Model(model.features, coef, offset), factors)
    return Smoother(n_rows, weights, saved["has_intercept"], source, None, None, saved["coef_std"])


def _stream(saved: dict[str, Any], fit: Fit) -> Stream:
    assigner = saved["assigner"] | {"groups_seen": tuple(saved["assigner"]["groups_seen"])}
    parts, capped = (
        own and {label: Moments(**fields) for label, fields in own.items()}
        for own in (saved["parts"], saved["capped"])
    )
    totals = saved["n_rows"], WeightTotals(**saved["weights"])
    moments = FoldMoments(parts, capped, *totals, fit.target_shape, fit.dtype, None)
    return Stream(_NO_SCHEMA, FoldAssigner(**assigner), tuple(saved["fold_params"]), None, moments)
