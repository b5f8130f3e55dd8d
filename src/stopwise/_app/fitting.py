"""``stopwise fit``."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from stopwise._app import cautions, console, leaks, summary
from stopwise._app.coverage import Coverage
from stopwise._app.diagnostics import json_keys
from stopwise._app.fits import Fitted, fit_single, fit_stack
from stopwise._app.models import as_saved
from stopwise._app.scores import best_constant, scorecard
from stopwise._app.settings import ModelOptions, StackOptions
from stopwise._app.training import Roles
from stopwise._columns.model import CommandRecord, Origin, TableModel, fingerprint, mean_row
from stopwise._diagnostics import Diagnostic
from stopwise._files.reading import ReadOptions
from stopwise._storage import save
from stopwise._table.estimators.base import TableEstimator

_NEXT = "Next", "--model auto also fits curves and interactions, and is often more accurate"


def fit(
    data: Path,
    options: ReadOptions,
    roles: Roles,
    choices: ModelOptions | StackOptions,
    out: Path,
    report: Path | None,
) -> console.Result:
    """Fit, save and report a model."""
    if isinstance(choices, StackOptions):
        fitted, last_lines = fit_stack(data, options, roles, choices), []
    else:
        fitted, last_lines = fit_single(data, options, roles, choices), [_NEXT]
    training = fitted.training
    constant = best_constant(training.y, training.weights, fitted.loss, training.n_classes)
    record = summary.of_table(training) | fitted.record
    record["date_format"] = options.cell_format.date_format
    record["has_header"] = options.header_row != 0
    record |= scorecard(fitted.outcomes, constant, fitted.loss)
    record |= json_keys(_diagnostics(fitted, record))

    console.stage("Saving")
    save(model := _model(fitted, constant, record), out, force=True)  # `outputs` has checked it
    if report:
        from stopwise._app.report import Scored, write_report  # matplotlib is slow to import

        columns = training.table.select([encoder.column for encoder in training.encoders])
        wrapped, outcomes, coverage = as_saved(model), fitted.outcomes, None
        if outcomes and not training.classes:
            with suppress(ValueError):  # too few rows were held out for intervals
                coverage = Coverage.in_training(wrapped.intervals, outcomes)
        scored = Scored(record, outcomes, coverage, constant, columns, training.X, training.weights)
        write_report(report, wrapped, scored, is_training=True)
    saved = "Saved", " and ".join(str(path) for path in (out, report) if path)
    return console.Result(record, [*summary.describe(record).lines, saved, *last_lines])


def _diagnostics(fitted: Fitted, record: summary.Record) -> list[Diagnostic]:
    training, diagnostics = fitted.training, list(fitted.diagnostics)
    single_columns = list(leaks.check_columns(training))
    diagnostics += single_columns or leaks.check_exact_fit(training, fitted.estimator, record)
    if no_pattern := list(cautions.check_against_baseline(record)):  # which says the same, and more
        diagnostics = [each for each in diagnostics if each.code != "constant_model"] + no_pattern
    return diagnostics + fitted.leakage


def _model(fitted: Fitted, constant: Any, record: summary.Record) -> TableModel | TableEstimator:
    """Return the estimator together with what the command knows of its table."""
    training, estimator = fitted.training, fitted.estimator
    y = training.y if training.classes else training.target.numbers()
    cell_format, digest = training.target.cell_format, fingerprint(training.X, y)
    roles_and_codes = record["target"], training.classes, record["weight"], record["missing"]
    origin = Origin(*roles_and_codes, cell_format.decimal, constant, digest, record["exposure"])
    if isinstance(estimator, TableEstimator):
        estimator._command = CommandRecord(origin, record)
        return estimator
    means = mean_row(training.X, training.weights)
    return TableModel(estimator, training.encoders, origin, record, means)
