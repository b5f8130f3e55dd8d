"""``stopwise evaluate``."""

import contextlib
from pathlib import Path

import numpy as np

from stopwise._app import console, summary
from stopwise._app.labelled import usable_rows, weights_of
from stopwise._app.saved import SavedModel
from stopwise._app.scores import TITLES, Outcomes, best_constant, formatted, scorecard
from stopwise._tables.labels import places_among
from stopwise._tables.model import fingerprint
from stopwise._tables.reading import read_table
from stopwise._tables.request import Request
from stopwise._tables.text import counted, listing

_COVERAGE = 0.9


def evaluate(
    model: Path, data: Path, request: Request, target: str | None, weight: str | None
) -> console.Result:
    """Score a saved model on a table."""
    saved = SavedModel.load(model)
    estimator, classes, origin = saved.estimator, saved.classes, saved.origin
    if not (target := target or (origin.target if origin else None)):
        raise ValueError(f"{model} does not know its target's name. Give it with --target.")
    if not classes and estimator._layout.n_stops > 1:
        raise ValueError(f"{model} has several targets, and the command can score only one.")

    console.stage("Reading")
    table = read_table(data, saved.request(request, target))
    if weight is None and origin and origin.weight and table.has(origin.weight):
        weight = origin.weight
    table = usable_rows(table, [target], weight)
    console.stage(f"Predicting for {counted(len(table), 'row')}")
    with console.collected_warnings() as warnings:
        X = saved.features(table, [target, *filter(None, [weight])])
    warnings += table.warnings
    weights, column, coverage = weights_of(table, weight), table.get(target), None
    if classes:
        places, unseen = places_among(classes, column)
        outcomes = Outcomes.of_classes(places, estimator.decision_function(X), weights)
        if unseen:
            warnings.append(f"The model has no class {listing(unseen)}. Such rows count as wrong.")
    else:
        outcomes = Outcomes(column.numbers(), estimator.predict(X).ravel(), weights)
        with contextlib.suppress(ValueError):  # too few rows were held out for intervals
            (radius,) = estimator._interval_radius(_COVERAGE)
            is_inside = np.abs(outcomes.y - outcomes.outputs) <= radius
            coverage = float(np.average(is_inside, weights=weights))

    if origin:
        constant = origin.constant
    else:
        constant = best_constant(outcomes.y, weights, estimator.loss_, len(classes))
    if origin and origin.fingerprint == fingerprint(X, outcomes.y):
        warnings.append(
            "These are the rows that the model was fitted on, so the score is too good."
        )
    record: summary.Record = {
        "file": data.name,
        "reading": list(table.notes),
        "rows": len(table),
    }
    record |= {
        "target": column.name,
        "weight": weight,
        "coverage_90": coverage,
        "warnings": warnings,
    }
    record |= scorecard(outcomes, constant, estimator.loss_)

    lines = [("Read", summary.read_line(record)), *summary.score_lines(record)]
    if weight:
        lines.insert(1, ("Weights", listing([weight])))
    if metric := saved.summary.get("metric"):
        lines.append(
            (
                "In training",
                f"held-out {TITLES[metric]} {formatted(metric, saved.summary['score'])}",
            )
        )
    if coverage is not None:
        lines.append(("Intervals", f"those for {_COVERAGE:.0%} hold {coverage:.1%} of these rows"))
    return console.Result(record, lines)
