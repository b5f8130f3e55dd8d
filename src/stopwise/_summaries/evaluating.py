"""Scoring a model on labelled rows that it has not seen."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stopwise._alignment import require_aligned
from stopwise._columns.column import Column
from stopwise._diagnostics import Diagnostic
from stopwise._summaries.coverage import Coverage
from stopwise._summaries.describing import describe
from stopwise._summaries.lines import evaluation_lines
from stopwise._summaries.predicting import Predicted
from stopwise._summaries.summary import Scored, Summary
from stopwise._table import arguments
from stopwise._table.ensemble import Ensemble
from stopwise._table.grids import grids_of
from stopwise._table.origin import fingerprint
from stopwise._table.outcomes import Outcomes, best_constant, scorecard
from stopwise._table.training import Arguments, Training
from stopwise._text import counted, quote_list
from stopwise._types import Indices


def evaluate(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None
) -> Summary:
    """Score a model on new rows, beside a constant guess, and check its 90% intervals.

    Parameters
    ----------
    model : fitted estimator
        Anything that `save` takes, with one target.
    X : data frame or array-like
    y : array-like of shape (n_samples,)
        The true values. A class that the model never saw counts as wrong.
    sample_weight : array-like of shape (n_samples,) or str, optional
        Weights, or the name of a column of them. By default they are equal.
    exposure : array-like of shape (n_samples,) or str, optional
        As for `predict_frame`.

    Returns
    -------
    Summary
        Its diagnostics say how the rows are unlike those in training.

    Examples
    --------
    >>> import stopwise
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = stopwise.TableRegressor(models=["linear"]).fit(X[:300], y[:300])
    >>> record = stopwise.evaluate(model, X[300:], y[300:]).record
    >>> round(record["score"]), round(record["coverage_90"], 1)
    (53, 0.9)
    """
    require_aligned(X=X, y=y, sample_weight=sample_weight, exposure=exposure)
    predicted = Predicted.of(model, X, exposure)
    ensemble, origin, rows = predicted.model._ensemble, predicted.model._origin, predicted.rows
    if not origin.classes and ensemble.stack.n_targets > 1:
        raise ValueError("This model has several targets, and only one can be scored.")
    diagnostics, sizes, coverage = (
        [*rows.diagnostics, *rows.table.diagnostics],
        predicted.sizes,
        None,
    )
    predicted.model._require_exposure(exposure)
    weights = arguments.weights(predicted.model._weights(X, sample_weight), len(sizes)) * (
        sizes > 0
    )
    if origin.classes:
        values = _indices(y, predicted, diagnostics)
        outcomes = Outcomes(values, predicted.outputs, weights)
    else:
        targets = arguments.Targets.of(y, len(sizes), has_classes=False)
        arguments.check_range(targets.column, ensemble.loss)
        outcomes = Outcomes(values := targets.values, predicted.outputs[:, 0], weights, sizes)
    if origin.fingerprint == fingerprint(rows.X, values):
        fact = "The model was fitted on these very rows, so the score is too good."
        diagnostics.append(Diagnostic("training_rows", fact))
    if not origin.classes:
        with suppress(ValueError):  # the model has no intervals for these rows
            diagnostics += (coverage := Coverage.of(outcomes, predicted.bounds(0.9))).diagnostics()

    rates = values if origin.classes else values / np.where(sizes > 0, sizes, 1)
    if (constant := origin.constant) is None:
        constant = best_constant(rates, weights * sizes, ensemble.loss, len(origin.classes))
    record = {
        **rows.table.facts,
        "rows": len(sizes),
        "target": arguments.name_of(y) or origin.facts["target"],
        "weight": sample_weight
        if isinstance(sample_weight, str)
        else arguments.name_of(sample_weight),
        "exposure": predicted.exposure,
        **scorecard(outcomes, constant, ensemble.loss),
        "coverage_90": coverage and coverage.share,
        "coverage_90_by_fifth": coverage and [share for *_, share in coverage.by_fifth()],
    }
    measured = partial(_measured, predicted, Arguments(rates, weights * sizes))
    scored = Scored(measured, origin, outcomes, coverage, constant, rows)
    return Summary(
        record,
        list(evaluation_lines(record, origin.facts)),
        diagnostics,
        scored,
        partial(describe, predicted.model),
    )


def _indices(y: Any, predicted: Predicted, diagnostics: list[Diagnostic]) -> Indices:
    """Return each row's index in the classes as they are shown, or -1. Report any others."""
    origin, n_rows = predicted.model._origin, len(predicted.sizes)
    if isinstance(y, Column):
        indices, unseen = y.indices_in(origin.classes)
    else:
        codes, labels = pd.factorize(arguments.checked_target(y, n_rows, has_classes=True))
        known = {label: index for index, label in enumerate(predicted.labels.tolist())}
        indices = np.array([known.get(label, -1) for label in labels.tolist()])[codes]
        unseen = [label for label in labels.tolist() if label not in known]
    if unseen:
        says = "The model has no class {}. Such rows count as wrong.".format
        fact, unquoted = says(quote_list(unseen)), says(f"for {counted(len(unseen), 'label')}")
        diagnostics.append(Diagnostic("unseen_classes", fact, _discreet=unquoted))
    return indices


def _measured(predicted: Predicted, given: Arguments) -> Ensemble:
    """Return the ensemble. If it has seen no rows of a table, measure its columns on these."""
    ensemble, rows, order = predicted.model._ensemble, predicted.rows, predicted.model._origin.order
    is_used = (given.weights > 0) & (order is None or given.y >= 0)
    if ensemble.measured is not None or not is_used.any():
        return ensemble
    given, n_targets = given.take(is_used), ensemble.stack.n_targets
    targets = given.y[:, None] if order is None else np.eye(len(order))[order[given.y], -n_targets:]
    weights = given.weights / given.weights.sum()
    training = Training(rows.X[is_used], targets, weights, [], None, 0, given)
    y = targets.T if order is None else 2 * targets.T - 1
    constant = np.broadcast_to(ensemble.loss._best_constant(y, weights, None), (1, *targets.shape))
    combiner = ensemble.stack.combiner
    loss = float(combiner.losses(combiner(constant), targets) @ weights)
    ensemble = replace(ensemble, scores=replace(ensemble.scores, constant_loss=loss))
    columns = [column.take(is_used) for column in rows.columns]
    grids, _ = grids_of(ensemble.encoders, columns, ensemble.features, training.X)
    return ensemble.with_rows(grids, training, predicted.outputs[is_used])
