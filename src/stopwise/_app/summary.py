"""The record of a fit, which `fit` prints and saves, and `inspect` and the report show again."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stopwise._app.console import Result
from stopwise._app.scores import TITLES, formatted, loss_of_stack
from stopwise._app.settings import loss_as_option
from stopwise._checks import as_count
from stopwise._columns.encoders import Number
from stopwise._estimators.base import BaseStopEstimator, solution_of
from stopwise._table.estimators.base import TableEstimator, ensemble_of
from stopwise._text import counted, quote, quote_list
from stopwise.losses import Squared

if TYPE_CHECKING:  # `inspect` should not wait for the file readers to be imported
    from stopwise._app.training import Training

Record = dict[str, Any]
Lines = Iterator[tuple[str, str]]

_MOST_RATES, _MOST_IMPORTANCES = 8, 5
_USES = {
    "number": ("Numbers", "standardised"),
    "category": ("Categories", "a feature for each value"),
    "date": ("Dates", "as elapsed time, or the cycles that they cover"),
    "time of day": ("Times", "as a daily cycle"),
    "text": ("Text", "by its words"),
}
_OF_SINGLE_MODELS = "kernel", "gamma", "centers", "rule", "stop", "iterates", "rates"


def of_table(training: "Training") -> Record:
    """Return the JSON keys that say how the table was read and encoded."""
    table, roles = training.table, training.roles
    given = {
        "weight": roles.weight,
        "exposure": roles.exposure,
        "group": roles.group,
        "time": roles.time,
    }
    imputed = [e.column for e in training.encoders if isinstance(e, Number) and e.has_gaps]
    kinds = {encoder.column: encoder.kind for encoder in training.encoders}
    return {
        "file": Path(table.source).name,
        "reading": list(table.notes),
        "rows": len(table),
        "features": training.X.shape[1],
        "target": training.target.name,
        "task": "classification" if training.classes else "regression",
        "task_note": training.task_note,
        "classes": training.classes,
        "columns": {name: kinds[name] for name in table.names if name in kinds},
        "imputed": {c.name: int(np.isnan(c.numbers()).sum()) for c in table.select(imputed)},
        "set_aside": training.set_aside,
        "missing": list(table.missing),
    } | {role: name and table.get(name).name for role, name in given.items()}


def of_estimator(estimator: BaseStopEstimator) -> Record:
    """Return the JSON keys that say which model was fitted, and where it stopped."""
    # Read the fitted state, because `set_params` may have changed the parameters since the fit.
    solution = solution_of(estimator)
    features, stops = solution.fit.model.plain().features, np.ravel(solution.stop)
    has_intervals = not solution.fit.schema.classes and solution.curve.residuals is not None
    unnamed = "precomputed" if features.has_centres else "linear"
    return {
        "estimator": type(estimator).__name__,
        "kernel": getattr(features, "name", unnamed),
        "gamma": np.asarray(getattr(estimator, "gamma_", None)).tolist(),
        "centers": getattr(estimator, "n_centers_", None),
        "loss": loss_as_option(estimator.loss_),
        "rule": estimator.rule_,
        "stop": as_count(stops[0]) if len(stops) == 1 else list(map(as_count, stops)),
        "iterates": int(np.count_nonzero(solution.average.weights, axis=1).max()),
        "rates": _shares_of_rates(estimator),
        "intervals": solution.intervals.kind if has_intervals else None,
        "target_transform": None,
    }


def of_stack(estimator: TableEstimator) -> Record:
    """Return the JSON keys that describe a stack. Those of a single model are null."""
    has_classes, ensemble = hasattr(estimator, "classes_"), ensemble_of(estimator)
    names, measured = [encoder.column for encoder in ensemble.encoders], ensemble.importances
    order = np.argsort(-measured.means, kind="stable")
    loss = loss_of_stack(ensemble, has_classes=has_classes)
    members = [
        {
            "name": name,
            "score": math.sqrt(row.held_out_loss)
            if isinstance(loss, Squared)
            else row.held_out_loss,
            "weight": row.weight,
            "seconds": row.seconds,
        }
        for name, row in estimator.leaderboard_.iterrows()
    ]
    return dict.fromkeys(_OF_SINGLE_MODELS) | {
        "estimator": type(estimator).__name__,
        "loss": loss_as_option(loss),
        "intervals": None if has_classes else ensemble.intervals.kind,
        "target_transform": getattr(estimator, "target_transform_", None),
        "members": members,
        "importances": {names[index]: float(measured.means[index]) for index in order},
        "importances_std": {names[index]: float(measured.errors[index]) for index in order},
    }


def _shares_of_rates(estimator: BaseStopEstimator) -> dict[str, float] | None:
    """Return each group's share of all features' rates, largest first, if any rates were set."""
    if (solution := solution_of(estimator)).feature_rates is None:
        return None
    totals = np.atleast_2d(solution.feature_rates).mean(axis=0) * np.bincount(solution.groups)
    columns = getattr(estimator, "feature_names_in_", range(1, 1 + len(totals)))
    names = list(map(str, solution.group_names or columns))
    order = np.argsort(-totals, kind="stable")
    return {names[index]: float(totals[index] / totals.sum()) for index in order}


def describe(record: Record) -> Result:
    """Return a record together with its lines of text."""
    model_lines = _stack_lines(record) if "members" in record else _model_lines(record)
    return Result(record, [*table_lines(record), *model_lines, *_held_out_lines(record)])


def table_lines(record: Record) -> Lines:
    """Yield the lines that say how the table was read and encoded."""
    if "file" in record:
        yield "Read", read_line(record)
    classes = record["classes"]
    what = f"{len(classes):,} classes, {quote_list(classes)}" if classes else "a number"
    note = f" ({record['task_note']})" if record.get("task_note") else ""
    yield "Target", f"{quote(record['target'])}: {what}{note}" if record["target"] else what
    for kind, (label, treatment) in _USES.items():
        if names := [name for name, own in record["columns"].items() if own == kind]:
            # A stack treats its columns differently for each member.
            has_treatment = "file" in record and "members" not in record
            yield label, quote_list(names) + (f": {treatment}" if has_treatment else "")
    if record.get("missing"):
        yield "Missing", f"{quote_list(record['missing'])} means no value"
    if imputed := record.get("imputed"):
        cells = counted(sum(imputed.values()), "missing value")
        yield "Imputed", f"{cells} in {quote_list(list(imputed))}: the mean, and a flag"
    reasons: dict[str, list[str]] = {}
    for name, reason in record.get("set_aside", {}).items():
        reasons.setdefault(reason, []).append(name)
    for reason, names in reasons.items():
        yield "Set aside", f"{quote_list(names)}: {reason}"
    if record.get("weight"):
        yield "Weights", quote(record["weight"])
    if record.get("exposure"):
        yield "Exposure", f"{quote(record['exposure'])}: the prediction is proportional to it"


def read_line(record: Record) -> str:
    """Say how many rows a file gave, and how it was read."""
    return f"{counted(record['rows'], 'row')} of {record['file']}: {'; '.join(record['reading'])}"


def formatted_scores(record: Record) -> list[tuple[str, str, str]]:
    """Return each score's title, the model's value, and the constant baseline's value."""
    return [
        (TITLES[metric], formatted(metric, score), formatted(metric, record["baselines"][metric]))
        for metric, score in record["scores"].items()
    ]


def score_lines(record: Record) -> Lines:
    """Yield a line for each score, with the constant baseline's beside it."""
    for index, (title, score, baseline) in enumerate(formatted_scores(record)):
        yield "" if index else "Score", f"{title} {score}, against {baseline} for a constant"


def evaluation_lines(record: Record, fitted: Record) -> Lines:
    """Yield the lines of `evaluate`, given its record and that of the fit."""
    yield "Read", read_line(record)
    if record["weight"]:
        yield "Weights", quote(record["weight"])
    yield from score_lines(record)
    if metric := fitted.get("metric"):
        yield "In training", f"held-out {TITLES[metric]} {formatted(metric, fitted['score'])}"
    if (coverage := record["coverage_90"]) is not None:
        shares = record["coverage_90_by_fifth"]
        spread = (
            f", and {min(shares):.0%} to {max(shares):.0%} by fifth of the prediction"
            if shares
            else ""
        )
        yield "Intervals", f"those for 90% hold {coverage:.1%} of these rows{spread}"


def held_out_how(record: Record) -> str:
    """Say which rows were held out."""
    if record.get("time"):
        return f"later rows, by {quote(record['time'])}, each period predicted from those before"
    if record.get("group"):
        return f"whole groups of {quote(record['group'])}"
    return "each row in turn" if record["rule"] == "loo" else "rows in shuffled folds"


def step_in_words(step: float) -> str:
    """Return a step as text, such as "step 1,200", or "the limit" for infinity."""
    if math.isinf(step):
        return "the limit"
    return f"step {step:,.0f}" if step < 1e15 else f"step {step:.3g}"


def _model_lines(record: Record) -> Lines:
    kernel = f"{record['kernel']} kernel" if record["kernel"] != "linear" else "linear"
    kernel += f" on {counted(record['centers'], 'centre')}" if record.get("centers") else ""
    gamma = f", gamma {np.median(record['gamma']):.3g}" if record["gamma"] else ""
    features = counted(record["features"], "feature")
    yield "Model", f"{kernel}{gamma}; {features}; loss {record['loss']}"
    if rates := record.get("rates"):
        yield "Rates", _rates_in_words(rates)
    stops = ", ".join(map(step_in_words, np.ravel(record["stop"])[:10]))
    chosen = "as given" if record["rule"] == "fixed" else f"by the rule {record['rule']}"
    averaged = f"; the model averages {record['iterates']} steps" if record["iterates"] > 1 else ""
    yield "Stop", f"{stops}, {chosen}{averaged}"


def member_metric(record: Record) -> str:
    """Return the name of the score that a stack's members have."""
    return {"logistic": "log_loss", "squared": "rmse"}.get(record["loss"], "deviance")


def _stack_lines(record: Record) -> Lines:
    metric = member_metric(record)
    how = ", fitted to the target's logarithm" if record.get("target_transform") else ""
    how += f"; loss {record['loss']}" if metric == "deviance" else ""
    yield "Model", f"a stack of {counted(len(record['members']), 'early-stopped model')}{how}"
    for member in record["members"]:
        score = f"held-out {TITLES[metric]} {formatted(metric, member['score'])}"
        score += " for the rate" if record.get("exposure") else ""
        yield "", f"{member['name']}: weight {member['weight']:.0%}, {score}"
    if leading := clearly_important(record)[:_MOST_IMPORTANCES]:
        yield "Matter most", quote_list(leading)


def clearly_important(record: Record) -> list[str]:
    """Return a stack's columns whose importance is over two standard errors, the largest first."""
    errors = record["importances_std"]
    return [name for name, value in record["importances"].items() if value > 2 * errors[name]]


def _rates_in_words(rates: dict[str, float]) -> str:
    if np.allclose(list(rates.values()), 1 / len(rates)):
        return "equal, as no others did clearly better on held-out rows"
    shares = [f"{quote(name)} {share:.0%}" for name, share in rates.items() if share >= 0.005]
    others = len(rates) - len(shown := shares[:_MOST_RATES])
    return ", ".join(shown + [f"{others:,} more"] * bool(others))


def _held_out_lines(record: Record) -> Lines:
    if record.get("scores"):
        yield "Held out", held_out_how(record)
        yield from score_lines(record)
        if record.get("intervals") == "adaptive" or (
            record.get("intervals") and record.get("time")
        ):
            source = ", from forecasts of all later rows" if record.get("time") else ""
            yield "Intervals", record["intervals"] + source
    elif "scores" in record:
        yield "Score", "none, as this rule holds no rows out. stopwise evaluate scores new rows"
