"""Fitting either kind of model to an encoded table: one estimator, or a stack."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stopwise._app import cautions, console, summary
from stopwise._app.calibrating import recalibrate
from stopwise._app.diagnostics import caught_diagnostics
from stopwise._app.rows import check_range
from stopwise._app.scores import Outcomes, loss_of_stack
from stopwise._app.settings import ModelOptions, StackOptions
from stopwise._app.training import Roles, Training, prepare
from stopwise._columns.encoders import source_columns
from stopwise._columns.encoding import Encoding
from stopwise._columns.model import class_positions, typed_labels
from stopwise._data.folds import RareClassesError
from stopwise._diagnostics import Diagnostic
from stopwise._estimators.base import solution_of
from stopwise._estimators.classifiers import StopClassifier
from stopwise._estimators.regressors import StopRegressor
from stopwise._files.reading import ReadOptions
from stopwise._solve.calibration import Forecasts
from stopwise._solve.search import curve_of
from stopwise._solve.solution import Curve
from stopwise._table.estimators import TableClassifier, TableRegressor
from stopwise._table.estimators.layout import Layout
from stopwise._text import counted
from stopwise.losses import Loss, Squared

# `cautions` looks for the first two itself, as it knows what the columns mean. The other two number
# the encoded features, which are standardised, and which the user has not seen.
_NOT_SHOWN = "near_duplicates", "serial_correlation", "extreme_values", "dominant_column"


class Fitted(NamedTuple):
    """A fitted estimator, with what only its fit knows."""

    training: Training
    estimator: Any
    loss: Loss
    outcomes: Outcomes | None  # None if no rows were held out
    record: summary.Record  # the JSON keys that say what was fitted
    diagnostics: list[Diagnostic]
    leakage: list[Diagnostic]  # reasons why the held-out score may be too good


def fit_single(data: Path, options: ReadOptions, roles: Roles, choices: ModelOptions) -> Fitted:
    """Read a table, and fit a linear or a kernel model."""
    if (roles.group or roles.time) and choices.params["stop"] not in ("auto", "cv"):
        option = "--group" if roles.group else "--time"
        raise ValueError(f"{option} says how to cross-validate, so --rule must be auto or cv.")
    has_kernel = choices.has_kernel
    training = prepare(data, options, roles, choices.task, has_kernel=has_kernel)
    check_range(training.target, choices.params.get("loss"))
    console.stage(f"Fitting {counted(len(training.y), 'row')}")
    groups = training.groups()
    estimator = choices.estimator(has_classes=bool(training.classes), cv=training.forward_folds())
    if "feature_rates" in choices.params:
        estimator.set_params(feature_groups=source_columns(training.encoders))  # type: ignore[no-untyped-call]
    kind = choices.params.get("intervals", "constant")
    if has_own_intervals := not training.classes and bool(roles.time or roles.exposure):
        estimator.set_params(intervals="constant")  # type: ignore[no-untyped-call]
    with caught_diagnostics() as caught:
        try:
            estimator.fit(training.X, training.y, training.weights, groups=groups)
        except RareClassesError as error:
            raise ValueError(error.args[0]) from None  # its advice names Python arguments

    console.stage("Scoring")
    diagnostics = [*cautions.check_values(training), *_shown(caught)]
    diagnostics += cautions.check_time_feature(training) if has_kernel else []
    curve, outcomes, leakage = curve_of(solution_of(estimator)), None, []
    if (scored := curve.path.scored) is not None and scored.rows is not None:
        outputs = curve.fit.as_predictions(curve.cross_fitted)
        outcomes = training.outcomes(scored.rows, outputs, scored.weights)
        if has_own_intervals:
            held_out = Forecasts(scored.rows, scored.targets, outputs[None], scored.weights)
            diagnostics += recalibrate(training, estimator, held_out, kind)
        leakage = list(cautions.check_leakage(training, lambda: curve, has_kernel=has_kernel))
    record = summary.of_estimator(estimator)
    return Fitted(training, estimator, estimator.loss_, outcomes, record, diagnostics, leakage)


def fit_stack(data: Path, options: ReadOptions, roles: Roles, choices: StackOptions) -> Fitted:
    """Read a table, and fit a TableRegressor or a TableClassifier."""
    # The clock starts before the file is read, when the task is not yet known.
    progress = TableRegressor(time_limit=choices.params["time_limit"])._progress()
    training = prepare(data, options, roles, choices.task, takes_many_labels=True)
    check_range(training.target, *map(choices.params.get, ("loss", "target_transform")))
    advance = console.percentage(f"Fitting {counted(len(training.y), 'row')}")
    estimator, layout, encoding = _unfitted_stack(training, choices)
    classes = training.classes
    y = typed_labels(classes)[training.y] if classes else training.y
    targets = estimator._data(y, training.weights, training.groups())
    progress = replace(progress, listener=lambda _, share: advance(share))
    with caught_diagnostics() as caught:
        parts = training.table, layout, encoding, targets, training.forward_folds(), progress
        exposure = training.exposure if roles.exposure else None
        estimator._fit_table(*parts, is_in_time=bool(roles.time), X=training.X, exposure=exposure)
        console.stage("Measuring the columns' importances")
        record = summary.of_stack(estimator)

    console.stage("Scoring")
    diagnostics = [*cautions.check_values(training, is_stack=True), *_shown(caught)]
    ensemble, rows = estimator._ensemble, np.flatnonzero(~np.isnan(estimator._held_out[:, 0]))
    outputs = estimator._held_out[rows][:, class_positions(classes) if classes else 0]
    outcomes = training.outcomes(rows, outputs, training.weights[rows])
    has_kernel = any(member["name"] not in ("linear", "additive") for member in record["members"])
    leakage = cautions.check_leakage(training, lambda: _line(training), has_kernel=has_kernel)
    loss = loss_of_stack(ensemble, has_classes=bool(classes))
    return Fitted(training, estimator, loss, outcomes, record, diagnostics, list(leakage))


def _unfitted_stack(training: Training, choices: StackOptions) -> tuple[Any, Layout, Encoding]:
    """Return an estimator whose parameters say what the column options said, for a refit."""
    table, cell_format = training.table, training.target.cell_format
    role_of = training.roles.by_column(table)
    names = [n for n in dict.fromkeys(table.names) if n and role_of.get(n) != "target"]

    def given_to(*options: str) -> list[str] | None:
        return [name for name in names if role_of.get(name) in options] or None

    estimator = (TableClassifier if training.classes else TableRegressor)(
        categorical=given_to("categorical"),
        numeric=given_to("numeric"),
        ignore=(ignored := given_to("ignore", "weight", "exposure", "group")),
        **choices.params,
    )
    layout = Layout(names, cell_format.decimal, list(table.missing), cell_format.date_format)
    set_aside = training.set_aside | dict.fromkeys(ignored or [], "ignored")
    return estimator, layout, Encoding(training.encoders, set_aside, training.identifiers)


def _line(training: Training) -> Curve:
    """Return the curve of a linear least-squares fit, whose errors show how rows are related."""
    estimator = StopClassifier(loss=Squared()) if training.classes else StopRegressor()
    with caught_diagnostics():
        return curve_of(solution_of(estimator.fit(training.X, training.y, training.weights)))


def _shown(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    return [each for each in diagnostics if each.code not in _NOT_SHOWN]
