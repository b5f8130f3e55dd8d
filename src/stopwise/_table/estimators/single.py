"""Making a table estimator of a single estimator that is already fitted."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from stopwise._columns.encoders.base import Encoder
from stopwise._columns.encoders.number import Number
from stopwise._columns.layout import Layout
from stopwise._estimators.base import BaseStopEstimator, solution_of
from stopwise._table.combiners import Blend
from stopwise._table.ensemble import Ensemble
from stopwise._table.estimators.base import TableEstimator
from stopwise._table.estimators.classifier import TableClassifier
from stopwise._table.estimators.regressor import TableRegressor
from stopwise._table.features import Features
from stopwise._table.links import Link
from stopwise._table.members.estimator import Single
from stopwise._table.origin import Origin
from stopwise._table.stack import Scores, Stack
from stopwise._table.uncertainty import Calibrated


def stack_of_one(
    estimator: Any, encoders: Sequence[Encoder], layout: Layout, origin: Origin, classes: Any
) -> TableEstimator:
    """Return a model that encodes a table and gives it to the estimator. It has seen no rows."""
    solution, has_classes, loss = solution_of(estimator), is_classifier(estimator), estimator.loss_
    member = Single(estimator, Link("score"), None, len(solution.fit.model.offset))
    combiner, unknown = Blend(np.ones(1), loss, has_classes), np.full(1, math.nan)
    stack = Stack({type(estimator).__name__: member}, combiner, member.n_targets)
    scores = Scores(math.nan, math.nan, unknown, np.ones(1), unknown, list(stack.members))
    ensemble = Ensemble(encoders, Features.unchanged(encoders), stack, loss, has_classes, scores)
    attributes = {"set_aside_": {}, "diagnostics_": estimator.diagnostics_}
    model: TableEstimator
    if has_classes:
        model, ensemble.residuals = TableClassifier(), solution.curve.residuals
        attributes["classes_"] = classes
    else:
        model, attributes["target_transform_"] = TableRegressor(intervals=estimator.intervals), None
        ensemble.intervals, ensemble.spread, _ = Calibrated.of_estimator(estimator)
    model.models = clone(estimator)
    return model._set_fitted(ensemble, layout, origin, **attributes)


def as_table_estimator(model: Any) -> TableEstimator:
    """Take anything that `stopwise.save` does. A single estimator's columns are all numbers."""
    if isinstance(model, TableEstimator):
        return model
    *scalers, estimator = unpacked(model)
    count = solution_of(estimator).fit.schema.attributes["n_features_in_"]
    layout = Layout(list(getattr(model, "feature_names_in_", range(count))))
    means, scales = np.zeros(count), np.ones(count)
    for scaler in scalers:
        means = scaler.mean_ if scaler.with_mean else means
        scales = scaler.scale_ if scaler.with_std else scales
    each = zip(layout.names, means, scales, strict=True)
    encoders = [Number(*own, -math.inf, math.inf, False) for own in each]
    labels = getattr(estimator, "classes_", None)
    classes = [] if labels is None else list(map(str, labels))
    facts = {"rows": solution_of(estimator).premises.n_rows, "target": None}
    origin = Origin(facts, classes, np.arange(len(classes)) if classes else None)
    return stack_of_one(estimator, encoders, layout, origin, labels)


def unpacked(model: Any) -> list[Any]:
    """Return a single estimator, after its scaler if it has one. Raise for anything else."""
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    if isinstance(model, Pipeline) and [type(step) for step in steps[:-1]] != [StandardScaler]:
        raise ValueError(
            "A pipeline must be a StandardScaler and then an estimator, but not "
            f"{', '.join(type(step).__name__ for step in steps)}. Give pipeline[-1], and keep the "
            "steps before it in another way."
        )
    if not isinstance(steps[-1], BaseStopEstimator):
        raise ValueError(
            f"The model must be one of stopwise's estimators; got a {type(steps[-1]).__name__}. "
            "Of a search, give its best_estimator_."
        )
    return steps
