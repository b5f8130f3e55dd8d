"""A Pipeline of a StandardScaler and an estimator as plain data, and back."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from stopwise._estimators.base import BaseStopEstimator

_ATTRIBUTES = "mean_", "var_", "scale_", "n_samples_seen_", "n_features_in_", "feature_names_in_"


def describe(pipeline: Pipeline) -> dict[str, Any]:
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


def restore(saved: dict[str, Any], estimator: BaseStopEstimator) -> Pipeline:
    """Return the pipeline that `describe` was given."""
    scaler = StandardScaler(**saved["params"])
    vars(scaler).update(item for item in saved["attributes"].items() if item[0] in _ATTRIBUTES)
    if hasattr(estimator, "feature_names_in_"):  # so the scaler gave it data frames
        scaler.set_output(transform="pandas")
    return Pipeline(list(zip(saved["names"], [scaler, estimator], strict=True)))
