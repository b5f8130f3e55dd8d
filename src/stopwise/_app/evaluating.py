"""``stopwise evaluate``."""

import contextlib
from dataclasses import replace
from pathlib import Path

from stopwise._app import console, summary
from stopwise._app.coverage import Coverage
from stopwise._app.diagnostics import json_keys
from stopwise._app.models import load_model
from stopwise._app.models.base import SavedModel
from stopwise._app.rows import check_range, usable_rows, weights_of
from stopwise._app.scores import Outcomes, best_constant, scorecard
from stopwise._columns.column import MISSING_CODES, Column
from stopwise._columns.model import fingerprint
from stopwise._diagnostics import Diagnostic, discreet
from stopwise._files.reading import ReadOptions, read_table
from stopwise._text import counted, quote_list
from stopwise._types import Array, Matrix


def evaluate(
    model: Path,
    data: Path,
    options: ReadOptions,
    target: str | None,
    weight: str | None,
    exposure: str | None,
    report: Path | None,
) -> console.Result:
    """Score a saved model on a table."""
    saved = load_model(model)
    classes, origin = saved.classes, saved.origin
    if not (target := target or (origin.target if origin else None)):
        raise ValueError(f"{model} does not know its target's name. Give it with --target.")
    if saved.n_targets > 1:
        raise ValueError(f"{model} has several targets, and the command can score only one.")

    console.stage("Reading")
    exposure = saved.exposure_column(exposure)
    options = saved.read_options(options, target, *filter(None, [exposure]))
    labels = [f"{target}=!{label}" for label in classes if label in MISSING_CODES]
    cell_format = replace(options.cell_format, missing=(*options.cell_format.missing, *labels))
    table = read_table(data, replace(options, cell_format=cell_format))
    if weight is None and origin and origin.weight and table.has(origin.weight):
        weight = origin.weight
    table = usable_rows(table, [target], weight, exposure, is_training=False)
    check_range(table.get(target), saved.loss)
    console.stage(f"Predicting for {counted(len(table), 'row')}")
    X, diagnostics = saved.features(table, others := [target, *filter(None, [weight, exposure])])
    diagnostics += table.diagnostics
    sizes, coverage = weights_of(table, exposure), None
    outcomes = _outcomes(saved, X, table.get(target), weights_of(table, weight), sizes)
    if classes and (unseen := table.get(target).indices_in(classes)[1]):
        says = "The model has no class {}. Such rows count as wrong.".format
        fact, unquoted = says(quote_list(unseen)), says(f"for {counted(len(unseen), 'label')}")
        diagnostics.append(Diagnostic("unseen_classes", fact, _discreet=unquoted))
    if origin and origin.fingerprint == fingerprint(X, outcomes.y):
        fact = "The model was fitted on these very rows, so the score is too good."
        diagnostics.append(Diagnostic("training_rows", fact))
    if not classes:
        with contextlib.suppress(ValueError):  # too few rows were held out for intervals
            bounds = saved.bounds(X, outcomes.outputs[:, None], 0.9, sizes)
            diagnostics += (coverage := Coverage.of(outcomes, bounds)).diagnostics()

    if origin and origin.constant is not None:
        constant = origin.constant
    else:
        constant = best_constant(
            outcomes.y / sizes if exposure else outcomes.y,
            outcomes.weights * sizes,
            saved.loss,
            len(classes),
        )
    record = {
        "file": data.name,
        "reading": list(table.notes),
        "rows": len(table),
        "target": table.get(target).name,
        "weight": weight,
        "exposure": exposure,
        **scorecard(outcomes, constant, saved.loss),
        "coverage_90": coverage and coverage.share,
        "coverage_90_by_fifth": coverage and [share for *_, share in coverage.by_fifth()],
        **json_keys(diagnostics),
    }
    lines = list(summary.evaluation_lines(record, saved.summary))
    if report:
        from stopwise._app.report import Scored, write_report  # matplotlib is slow to import

        columns = saved.inputs(table, others)
        shown = record | json_keys(list(map(discreet, diagnostics)))
        scored = Scored(shown, outcomes, coverage, constant, columns, X, outcomes.weights)
        write_report(report, saved, scored, is_training=False)
        lines.append(("Saved", str(report)))
    return console.Result(record, lines)


def _outcomes(
    saved: SavedModel, X: Matrix, target: Column, weights: Array, exposure: Array
) -> Outcomes:
    if not saved.classes:
        return Outcomes(target.numbers(), exposure * saved.outputs(X)[:, 0], weights, exposure)
    indices, _ = target.indices_in(saved.classes)
    return Outcomes.of_classes(indices, saved.outputs(X), weights)
