"""``stopwise evaluate``."""

from pathlib import Path

import stopwise
from stopwise._app import console
from stopwise._app.diagnostics import advice_for
from stopwise._app.saved import Saved
from stopwise._files import MISSING_CODES, ReadOptions, read_table, usable_rows
from stopwise._progress import Listener
from stopwise._text import counted


def evaluate(
    model: Path,
    data: Path,
    options: ReadOptions,
    target: str | None,
    weight: str | None,
    exposure: str | None,
    report: Path | None,
    show: Listener,
) -> console.Result:
    """Score a saved model on a table."""
    record = (saved := Saved(model)).record
    if not (target := target or record["target"]):
        raise ValueError(f"{model} does not know its target's name. Give it with --target.")
    show("Reading", 0)
    exposure = exposure or record.get("exposure")
    labels = [f"{target}=!{label}" for label in record["classes"] or () if label in MISSING_CODES]
    table = read_table(data, saved.options(options, [target, *filter(None, [exposure])], *labels))
    if weight is None and record.get("weight") and table.has(record["weight"]):
        weight = record["weight"]
    table = usable_rows(table, [target], weight, exposure, is_training=False)

    show(f"Predicting for {counted(len(table), 'row')}", 0)
    X = saved.inputs(table, [target, *filter(None, [weight, exposure])])
    y, weights = table.get(target), table.get(weight) if weight else None
    summary = stopwise.evaluate(
        saved.model, X, y, weights, exposure=saved.exposure(table, exposure)
    )
    lines = summary.lines
    if report:
        show("Drawing the report", 1)
        summary.write_report(report, advice=advice_for, force=True)  # `outputs` has checked it
        lines = [*lines, ("Saved", str(report))]
    return console.Result(summary.record, lines, summary.diagnostics)
