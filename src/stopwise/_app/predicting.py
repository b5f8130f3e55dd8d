"""``stopwise predict``."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import stopwise
from stopwise._app import console
from stopwise._app.diagnostics import caught_diagnostics
from stopwise._app.outputs import check_predictions
from stopwise._app.saved import Saved
from stopwise._files import PARQUET, WORKBOOKS, ReadOptions
from stopwise._progress import Listener
from stopwise._text import quote
from stopwise._writing import replacing

# A spreadsheet runs a cell that starts like this as a formula, unless it is a signed number.
_FORMULA = r"\s*[=+\-@＝＋－＠]|[\t\n]"
_SIGNED_NUMBER = r"[+-][0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?"


def predict(
    model: Path,
    data: Path,
    options: ReadOptions,
    keep: list[str],
    wanted: dict[str, Any],
    out: Path | None,
    show: Listener,
    *,
    force: bool,
) -> tuple[pd.DataFrame, list[stopwise.Diagnostic]]:
    """Return a row of predictions for each row. `wanted` has arguments of `predict_frame`."""
    if out and out.suffix.lower() in (*WORKBOOKS, *PARQUET, ".gz", ".tsv"):
        raise ValueError(f"Predictions are written as CSV, so --out cannot end in {out.suffix}.")
    if not (wanted["coverage"] is None or 0 < wanted["coverage"] < 1):
        raise ValueError(f"--interval takes a share between 0 and 1, not {wanted['coverage']:g}.")
    saved = Saved(model)
    show("Reading", 0)
    others = [
        *keep,
        *filter(None, [exposure := wanted["exposure"] or saved.record.get("exposure")]),
    ]
    table = saved.read(data, replace(options, verbatim=tuple(keep), keeps_every_row=True), others)
    kept = pd.DataFrame({column.name: column.as_written() for column in table.select(keep)})
    if out and not force:
        check_predictions(out, set(kept), set(table.names), saved.used(table, others))
    wanted = wanted | {"exposure": saved.exposure(table, exposure), "verbose": show}
    with caught_diagnostics() as diagnostics:
        frame = stopwise.predict_frame(saved.model, saved.inputs(table, others), **wanted)
    if clashes := set(kept) & set(frame):
        raise ValueError(f"--keep {quote(min(clashes))} has the name of a column of the output.")
    return pd.concat([kept, frame.reset_index(drop=True)], axis=1), diagnostics


def write_csv(predictions: pd.DataFrame, out: Path | None) -> None:
    """Write UTF-8 CSV, escaping spreadsheet formulas and, on a terminal, control characters."""
    is_terminal = out is None and sys.stdout.isatty()

    def escaped(text: pd.Series) -> pd.Series:
        # Replace carriage returns, because pandas would not quote them and they would start a row.
        text = text.str.replace("\r\n?", "\n", regex=True)
        is_formula = text.str.match(_FORMULA) & ~text.str.fullmatch(_SIGNED_NUMBER)
        text = text.mask(is_formula, "'" + text)
        return text.map(console.without_controls) if is_terminal else text

    table = predictions.apply(lambda cells: escaped(cells) if cells.dtype == "str" else cells)
    header = list(escaped(pd.Series(table.columns)))
    with nullcontext(sys.stdout.buffer) if out is None else replacing(out) as stream:
        table.to_csv(stream, header=header, index=False, lineterminator="\n")
