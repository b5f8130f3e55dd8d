"""A summary's record in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stopwise._table.outcomes import TITLES, formatted
from stopwise._text import counted, quote, quote_list, step_in_words

Record = dict[str, Any]
Lines = Iterator[tuple[str, str]]

_MOST_RATES, _MOST_IMPORTANCES = 8, 5
_USES = {
    "number": ("Numbers", "standardised"),
    "category": ("Categories", "a feature for each value"),
    "date": ("Dates", "as elapsed time, or the cycles that they cover"),
    "time of day": ("Times", "as a daily cycle"),
    "text": ("Text", "by its words"),
    "vector": ("Vectors", "each number standardised"),
}


def fit_lines(record: Record) -> Lines:
    """Yield the lines of `describe`."""
    yield from _table_lines(record)
    yield from _model_lines(record) if record["rule"] else _stack_lines(record)
    if leading := clearly_important(record)[:_MOST_IMPORTANCES]:
        yield "Matter most", quote_list(leading)
    yield from _held_out_lines(record)


def _table_lines(record: Record) -> Lines:
    if "file" in record:
        yield "Read", _read_line(record)
    classes = record["classes"]
    what = f"{len(classes):,} classes, {quote_list(classes)}" if classes else "a number"
    note = f" ({record['task_note']})" if record.get("task_note") else ""
    yield "Target", f"{quote(record['target'])}: {what}{note}" if record["target"] else what
    for kind, (label, treatment) in _USES.items():
        if names := [name for name, own in record["columns"].items() if own == kind]:
            # A stack treats its columns differently for each member.
            has_treatment = "imputed" in record and record["rule"]
            yield label, quote_list(names) + (f": {treatment}" if has_treatment else "")
    if record.get("missing"):
        yield "Missing", f"{quote_list(record['missing'])} means no value"
    if imputed := record.get("imputed"):
        cells = counted(sum(imputed.values()), "missing value")
        yield (
            "Imputed",
            f"{cells} in {quote_list(list(imputed))}: the mean, and a flag unless they are few",
        )
    reasons: dict[str, list[str]] = {}
    for name, reason in record.get("set_aside", {}).items():
        reasons.setdefault(reason, []).append(name)
    for reason, names in reasons.items():
        yield "Set aside", f"{quote_list(names)}: {reason}"
    for label, sign in ("Increasing", 1), ("Decreasing", -1):
        if names := [name for name, own in record["monotone"].items() if own == sign]:
            yield label, quote_list(names)
    if record.get("weight"):
        yield "Weights", quote(record["weight"])
    if record.get("exposure"):
        yield "Exposure", f"{quote(record['exposure'])}: the prediction is a rate times this"


def _read_line(record: Record) -> str:
    return f"{counted(record['rows'], 'row')} of {record['file']}: {'; '.join(record['reading'])}"


def _score_lines(record: Record) -> Lines:
    for index, (metric, score) in enumerate(record["scores"].items()):
        ours, theirs = (formatted(metric, own) for own in (score, record["baselines"][metric]))
        yield "" if index else "Score", f"{TITLES[metric]} {ours}, against {theirs} for a constant"


def evaluation_lines(record: Record, fitted: Record) -> Lines:
    """Yield the lines of `evaluate`, given its record and that of the fit."""
    yield ("Read", _read_line(record)) if "file" in record else ("Rows", f"{record['rows']:,}")
    if record["weight"]:
        yield "Weights", quote(record["weight"])
    yield from _score_lines(record)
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


def _stack_lines(record: Record) -> Lines:
    how = ", fitted to the target's logarithm" if record["target_transform"] else ""
    how += f"; loss {record['loss']}" if record["loss"] not in ("squared", "logistic") else ""
    what = f"a stack of {counted(len(record['members']), 'early-stopped model')}"
    yield "Model", ("a rating table" if record["is_rating_table"] else what) + how
    for member in record["members"]:
        score = f"held-out {record['member_metric']} {formatted('', member['score'])}"
        score += " for the rate" if record.get("exposure") else ""
        yield "", f"{member['name']}: weight {member['weight']:.0%}, {score}"


def clearly_important(record: Record) -> list[str]:
    """Return the columns whose importance is over two standard errors, the largest first."""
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
        yield "Held out", record["held_out"]
        yield from _score_lines(record)
        if easy := record["easy_case"]:
            score = formatted(record["metric"], easy["score"])
            yield "", f"{TITLES[record['metric']]} {score} for {easy['held_out']}"
        if record.get("intervals") == "adaptive" or (
            record.get("intervals") and record.get("time")
        ):
            source = ", from forecasts of all later rows" if record.get("time") else ""
            yield "Intervals", record["intervals"] + source
    elif "held_out" in record:
        yield "Score", "none, as this rule holds no rows out. stopwise evaluate scores new rows"
