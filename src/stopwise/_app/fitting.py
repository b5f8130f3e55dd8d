"""``stopwise fit``."""

from pathlib import Path

from stopwise._app import cautions, console, leaks, summary
from stopwise._app.diagnostics import caught_diagnostics, json_keys
from stopwise._app.scores import Outcomes, best_constant, scorecard
from stopwise._app.settings import ModelOptions
from stopwise._app.training import Roles, Training, prepare
from stopwise._diagnostics import Diagnostic
from stopwise._estimators.base import BaseStopEstimator, solution_of
from stopwise._files import replacing
from stopwise._solve.solution import Curve
from stopwise._storage import save
from stopwise._tables.encoders import source_columns
from stopwise._tables.model import Origin, TableModel, fingerprint
from stopwise._tables.reading import ReadOptions
from stopwise._tables.text import counted

# `cautions` looks for the first two itself, as it knows what the columns mean. The other two number
# the encoded features, which are standardised, and which the user has not seen.
_NOT_SHOWN = "near_duplicates", "serial_correlation", "extreme_values", "dominant_column"


def fit(
    data: Path,
    options: ReadOptions,
    roles: Roles,
    choices: ModelOptions,
    out: Path,
    report: Path | None,
) -> console.Result:
    """Fit, save and report a model."""
    if (roles.group or roles.time) and choices.params["stop"] not in ("auto", "cv"):
        option = "--group" if roles.group else "--time"
        raise ValueError(f"{option} says how to cross-validate, so --rule must be auto or cv.")
    has_kernel = choices.has_kernel
    training = prepare(data, options, roles, choices.task, has_kernel=has_kernel)
    console.stage(f"Fitting {counted(len(training.y), 'row')}")
    estimator, from_library = _fitted(training, choices)

    console.stage("Scoring")
    curve = solution_of(estimator).curve
    assert isinstance(curve, Curve)
    outcomes = _held_out(curve, training)
    constant = best_constant(training.y, training.weights, estimator.loss_, training.n_classes)
    record = summary.of_table(training) | summary.of_estimator(estimator)
    record["date_format"] = options.cell_format.date_format
    record["has_header"] = options.header_row != 0
    record |= scorecard(outcomes, constant, estimator.loss_)
    diagnostics = [*cautions.check_values(training), *from_library]
    diagnostics += cautions.check_time_feature(training) if has_kernel else []
    single_columns = list(leaks.check_columns(training))
    diagnostics += single_columns or leaks.check_exact_fit(training, estimator, record)
    if no_pattern := list(cautions.check_against_baseline(record)):  # which says the same, and more
        diagnostics = [each for each in diagnostics if each.code != "constant_model"] + no_pattern
    if outcomes:
        diagnostics += cautions.check_leakage(training, curve, has_kernel=has_kernel)
    record |= json_keys(diagnostics)

    cell_format, digest = training.target.cell_format, fingerprint(training.X, training.y)
    roles_and_codes = record["target"], training.classes, record["weight"], record["missing"]
    origin = Origin(*roles_and_codes, cell_format.decimal, constant, digest)
    model = TableModel(estimator, training.encoders, origin, record)
    console.stage("Saving")
    save(model, out)
    if report:
        from stopwise._app.report import render  # matplotlib is slow to import

        console.stage("Drawing the report")
        with replacing(report) as stream:
            stream.write(render(model, outcomes).encode("utf-8", "backslashreplace"))
    saved = " and ".join(str(path) for path in (out, report) if path)
    return console.Result(record, [*summary.describe(record).lines, ("Saved", saved)])


def _fitted(
    training: Training, choices: ModelOptions
) -> tuple[BaseStopEstimator, list[Diagnostic]]:
    """Return the fitted estimator, and the diagnostics of its fit."""
    groups = training.groups
    if groups is not None and not groups.any():
        raise ValueError("--group needs two groups or more, but its column has one value.")
    estimator = choices.estimator(has_classes=bool(training.classes), cv=training.forward_folds())
    if "feature_rates" in choices.params:
        estimator.set_params(feature_groups=source_columns(training.encoders))  # type: ignore[no-untyped-call]
    with caught_diagnostics() as diagnostics:
        estimator.fit(training.X, training.y, training.weights, groups=groups)
    return estimator, [each for each in diagnostics if each.code not in _NOT_SHOWN]


def _held_out(curve: Curve, training: Training) -> Outcomes | None:
    """Return the held-out predictions, or None if no rows were held out."""
    if (scored := curve.path.scored) is None or (rows := scored.rows) is None:
        return None
    outputs = curve.fit.per_target(curve.cross_fitted)
    kind = Outcomes.of_classes if training.classes else Outcomes
    return kind(training.y[rows], outputs, scored.weights)
