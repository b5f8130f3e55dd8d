"""``stopwise evaluate``."""

import contextlib
from pathlib import Path

import numpy as np

from stopwise._app import console, summary
from stopwise._app.diagnostics import json_keys
from stopwise._app.saved import SavedModel
from stopwise._app.scores import TITLES, Outcomes, best_constant, formatted, scorecard
from stopwise._app.training import usable_rows, weights_of
from stopwise._diagnostics import Diagnostic
from stopwise._tables.column import Column
from stopwise._tables.model import fingerprint
from stopwise._tables.reading import ReadOptions, read_table
from stopwise._tables.text import counted, quote, quote_list
from stopwise._types import Array, Matrix


def evaluate(
    model: Path, data: Path, options: ReadOptions, target: str | None, weight: str | None
) -> console.Result:
    """Score a saved model on a table."""
    saved = SavedModel.load(model)
    estimator, classes, origin = saved.estimator, saved.classes, saved.origin
    if not (target := target or (origin.target if origin else None)):
        raise ValueError(f"{model} does not know its target's name. Give it with --target.")
    if not classes and saved.solution.fit.n_stops > 1:
        raise ValueError(f"{model} has several targets, and the command can score only one.")

    console.stage("Reading")
    table = read_table(data, saved.read_options(options, target))
    if weight is None and origin and origin.weight and table.has(origin.weight):
        weight = origin.weight
    table = usable_rows(table, [target], weight)
    console.stage(f"Predicting for {counted(len(table), 'row')}")
    X, diagnostics = saved.features(table, [target, *filter(None, [weight])])
    diagnostics += table.diagnostics
    outcomes, coverage = _outcomes(saved, X, table.get(target), weights_of(table, weight)), None
    if classes and (unseen := table.get(target).indices_in(classes)[1]):
        fact = f"The model has no class {quote_list(unseen)}. Such rows count as wrong."
        diagnostics.append(Diagnostic("unseen_classes", fact))
    if origin and origin.fingerprint == fingerprint(X, outcomes.y):
        fact = "The model was fitted on these very rows, so the score is too good."
        diagnostics.append(Diagnostic("training_rows", fact))
    if not classes:
        with contextlib.suppress(ValueError):  # too few rows were held out for intervals
            is_inside = np.abs(outcomes.y - outcomes.outputs) <= saved.solution.interval_radius(0.9)
            coverage = float(np.average(is_inside, weights=outcomes.weights))

    if origin and origin.constant is not None:
        constant = origin.constant
    else:
        constant = best_constant(outcomes.y, outcomes.weights, estimator.loss_, len(classes))
    record = {
        "file": data.name,
        "reading": list(table.notes),
        "rows": len(table),
        "target": table.get(target).name,
        "weight": weight,
        **scorecard(outcomes, constant, estimator.loss_),
        "coverage_90": coverage,
        **json_keys(diagnostics),
    }
    return console.Result(record, list(_lines(record, saved.summary)))


def _outcomes(saved: SavedModel, X: Matrix, target: Column, weights: Array) -> Outcomes:
    if not saved.classes:
        return Outcomes(target.numbers(), saved.estimator.predict(X).ravel(), weights)
    indices, _ = target.indices_in(saved.classes)
    return Outcomes.of_classes(indices, saved.estimator.decision_function(X), weights)


def _lines(record: summary.Record, fitted: summary.Record) -> summary.Lines:
    yield "Read", summary.read_line(record)
    if record["weight"]:
        yield "Weights", quote(record["weight"])
    yield from summary.score_lines(record)
    if metric := fitted.get("metric"):
        yield "In training", f"held-out {TITLES[metric]} {formatted(metric, fitted['score'])}"
    if (coverage := record["coverage_90"]) is not None:
        yield "Intervals", f"those for 90% hold {coverage:.1%} of these rows"
