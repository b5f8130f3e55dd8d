"""What a file keeps of each kind of estimator, besides its parameters."""

from dataclasses import replace
from numbers import Integral
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from stopwise._estimators.base import BaseStopEstimator, solution_of
from stopwise._estimators.classifiers import KernelStopClassifier, StopClassifier
from stopwise._estimators.regressors import KernelStopRegressor, StopRegressor
from stopwise._operators.devices import HOST
from stopwise._table.estimators import TableClassifier, TableRegressor
from stopwise._table.estimators.base import TableEstimator

ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(StopRegressor, KernelStopRegressor, StopClassifier, KernelStopClassifier),
        *(TableRegressor, TableClassifier, Pipeline, StandardScaler),
    )
}
_OF_SCHEMA = "n_features_in_", "feature_names_in_", "classes_"


def state_of(estimator: Any) -> dict[str, Any]:
    """Return what an estimator has learned. This measures importances, if nothing has."""
    attributes = {name: value for name, value in vars(estimator).items() if name.endswith("_")}
    if isinstance(estimator, TableEstimator) and attributes:
        parts = {"layout": estimator._layout, "origin": estimator._origin}
        return attributes | parts | {"ensemble": estimator._ensemble.without_rows()}
    if not (isinstance(estimator, BaseStopEstimator) and attributes):
        return attributes
    # The schema holds a copy of the estimator, and the data may be on any device next time.
    unset: Any = None
    solution = solution_of(estimator).for_file()
    state = {name: attributes[name] for name in _OF_SCHEMA if name in attributes}
    state["solution"] = replace(solution, fit=replace(solution.fit, schema=unset, device=unset))
    if stream := vars(estimator).get("_stream"):
        moments = replace(stream.without_rows().moments, device=None)
        params = tuple(own if isinstance(own, Integral) else None for own in stream.fold_params)
        state["stream"] = replace(
            stream, schema=None, fold_params=params, settings=None, moments=moments
        )
    return state


def restored(estimator: Any, state: dict[str, Any]) -> Any:
    """Give a new estimator the state that `state_of` returned."""
    attributes = {name: value for name, value in state.items() if name.endswith("_")}
    if "ensemble" in state:
        parts = state["ensemble"], state["layout"], state["origin"]
        return estimator._set_fitted(*parts, **attributes)
    if solution := state.get("solution"):
        (schema := estimator._schema()).restore(attributes)
        if stream := state.get("stream"):
            estimator._stream = replace(stream, schema=schema)
        fit = replace(solution.fit, schema=schema, device=HOST)
        return estimator._set_solution(replace(solution, fit=fit))
    if isinstance(estimator, Pipeline) and hasattr(estimator[-1], "feature_names_in_"):
        estimator[0].set_output(transform="pandas")  # as the scaler must have given it data frames
    vars(estimator).update(attributes)
    return estimator
