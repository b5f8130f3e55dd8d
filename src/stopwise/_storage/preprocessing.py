"""Converting a pipeline's scaler, or a table's encoders, to plain data and back."""

from dataclasses import asdict
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from stopwise._columns.encoders import Category, Clock, Date, Encoder, Number
from stopwise._columns.model import Origin, TableModel
from stopwise._estimators.base import BaseStopEstimator

_ATTRIBUTES = "mean_", "var_", "scale_", "n_samples_seen_", "n_features_in_", "feature_names_in_"
_ENCODERS: dict[str, type[Encoder]] = {kind.kind: kind for kind in (Number, Category, Date, Clock)}


def describe_pipeline(pipeline: Pipeline) -> dict[str, Any]:
    """Return all of the pipeline but its estimator."""
    if len(pipeline) != 2 or type(scaler := pipeline[0]) is not StandardScaler:
        steps = ", ".join(type(step).__name__ for _, step in pipeline.steps)
        raise ValueError(
            f"A model file can hold a StandardScaler and then an estimator, but not {steps}. "
            "Save pipeline[-1], and keep the steps before it in another way."
        )
    return {
        "names": [name for name, _ in pipeline.steps],
        "params": {name: getattr(scaler, name) for name in ("copy", "with_mean", "with_std")},
        "attributes": {name: value for name, value in vars(scaler).items() if name in _ATTRIBUTES},
    }


def restore_pipeline(saved: dict[str, Any], estimator: BaseStopEstimator) -> Pipeline:
    """Return the pipeline that `describe_pipeline` was given."""
    scaler = StandardScaler(**saved["params"])
    vars(scaler).update(item for item in saved["attributes"].items() if item[0] in _ATTRIBUTES)
    if hasattr(estimator, "feature_names_in_"):  # so the scaler gave it data frames
        scaler.set_output(transform="pandas")
    return Pipeline(list(zip(saved["names"], [scaler, estimator], strict=True)))


def describe_table(model: TableModel) -> dict[str, Any]:
    """Return all of the model but its estimator."""
    return {
        "encoders": [asdict(encoder) | {"kind": encoder.kind} for encoder in model._encoders],
        "origin": asdict(model._origin),
        "summary": model._summary,
        "means": model._means,
    }


def restore_table(saved: dict[str, Any], estimator: BaseStopEstimator) -> TableModel:
    """Return the model that `describe_table` was given."""
    encoders = list(map(_restore_encoder, saved["encoders"]))
    origin = Origin(**saved["origin"])
    return TableModel(estimator, encoders, origin, saved["summary"], saved.get("means"))


def _restore_encoder(fields: dict[str, Any]) -> Encoder:
    if (kind := _ENCODERS[fields.pop("kind")]) is Date and fields["trend"]:
        fields["trend"] = Number(**fields["trend"])
    return kind(**fields)
