"""``stopwise predict``."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from stopwise._app import console
from stopwise._app.diagnostics import caught_diagnostics
from stopwise._app.models import load_model
from stopwise._app.models.base import SavedModel
from stopwise._app.outputs import check_predictions
from stopwise._app.reasons import reasons
from stopwise._app.rows import refuse_negative
from stopwise._columns.table import Table
from stopwise._diagnostics import Diagnostic
from stopwise._files.reading import PARQUET, WORKBOOKS, ReadOptions, read_table
from stopwise._text import counted, quote
from stopwise._types import Array, Matrix
from stopwise._writing import replacing

USUAL_REASONS = 3
# A spreadsheet runs a cell that starts like this as a formula, unless it is a signed number.
_FORMULA = r"\s*[=+\-@＝＋－＠]|[\t\n]"
_SIGNED_NUMBER = r"[+-][0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?"


@dataclass(frozen=True)
class Wanted:
    """What the options ask of the output."""

    coverage: float | None
    threshold: float | None
    n_reasons: int | None
    keep: list[str]
    exposure: str | None

    def check(self, saved: SavedModel) -> None:
        """Raise if the model cannot give it."""
        if self.coverage is not None:
            if saved.classes:
                raise ValueError("--interval is for numbers, and this model predicts classes.")
            if not 0 < self.coverage < 1:
                raise ValueError(
                    f"--interval takes a share between 0 and 1, such as 0.9, not {self.coverage:g}."
                )
        if self.threshold is not None:
            if (count := len(saved.classes)) != 2:
                what = f"{count:,} classes" if count else "numbers"
                raise ValueError(f"--threshold is for two classes, and this model predicts {what}.")
            if not saved.loss._gives_probabilities:
                raise ValueError(
                    "--threshold needs probabilities, which this model's loss does not give. Fit "
                    "it without --loss."
                )
            if not 0 <= self.threshold <= 1:
                raise ValueError(
                    f"--threshold takes a probability, such as 0.3, not {self.threshold:g}."
                )
        if self.n_reasons is not None:
            if not saved.can_explain:
                raise ValueError(
                    "--explain needs a stack, or a linear model from stopwise fit, and this model "
                    "is neither. Fit one with --model auto."
                )
            if self.n_reasons < 1:
                raise ValueError(f"--reasons must be 1 or more, not {self.n_reasons}.")


def predict(
    model: Path, data: Path, options: ReadOptions, wanted: Wanted, out: Path | None, *, force: bool
) -> tuple[pd.DataFrame, list[Diagnostic]]:
    """Return a row of predictions for each row of the table, and any diagnostics."""
    if out and out.suffix.lower() in (*WORKBOOKS, *PARQUET, ".gz", ".tsv"):
        raise ValueError(f"Predictions are written as CSV, so --out cannot end in {out.suffix}.")
    saved, keep = load_model(model), wanted.keep
    wanted.check(saved)

    console.stage("Reading")
    others = [*keep, *filter(None, [name := saved.exposure_column(wanted.exposure)])]
    options = replace(
        saved.read_options(options, *others), verbatim=tuple(keep), keeps_every_row=True
    )
    table = read_table(data, options)
    kept = {column.name: column.as_written() for column in table.select(keep)}
    if out and not force:
        used = {column.name for column in saved.inputs(table, others)}
        check_predictions(out, set(kept), set(table.names), used)
    exposure = _exposure(table, name)
    console.stage(f"Predicting for {counted(len(table), 'row')}")
    X, from_features = saved.features(table, others)
    with caught_diagnostics() as from_library:
        outputs = saved.outputs(X) * exposure[:, None]
        columns = (
            _classes(saved, outputs, wanted)
            if saved.classes
            else _numbers(saved, X, outputs, exposure, wanted)
        )
        if wanted.n_reasons:
            inputs, predicted = saved.inputs(table, others), outputs.argmax(axis=1)
            columns |= reasons(saved, inputs, X, predicted, exposure, wanted.n_reasons)
    diagnostics = [*table.diagnostics, *from_features, *from_library]
    if clashes := kept.keys() & columns.keys():
        raise ValueError(f"--keep {quote(min(clashes))} has the name of a column of the output.")
    return pd.DataFrame(kept | columns), diagnostics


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


def _exposure(table: Table, name: str | None) -> Array:
    if name is None:
        return np.ones(len(table))
    if not table.has(name):
        raise ValueError(
            f"This model needs each row's exposure, but {table.source} has no column "
            f"{quote(name)}. Name it with --exposure. A column of ones gives rates."
        )
    refuse_negative(column := table.get(name), "exposure")
    if (is_missing := np.isnan(column.numbers())).any():
        column.raise_for_rows(is_missing, "but every row needs an exposure.")
    return column.numbers()


def _classes(saved: SavedModel, outputs: Array, wanted: Wanted) -> dict[str, Any]:
    places, chances = outputs.argmax(axis=1), np.exp(log_softmax(outputs, axis=1))
    if wanted.threshold is not None:
        places = (chances[:, 1] >= wanted.threshold).astype(np.intp)
    columns: dict[str, Any] = {"prediction": pd.Series(saved.classes).array.take(places)}
    if saved.loss._gives_probabilities:
        columns |= {f"probability_{c}": p for c, p in zip(saved.classes, chances.T, strict=True)}
    return columns


def _numbers(
    saved: SavedModel, X: Matrix, outputs: Array, exposure: Array, wanted: Wanted
) -> dict[str, Any]:
    columns = {"prediction": outputs}
    if wanted.coverage is not None:
        columns["lower"], columns["upper"] = saved.bounds(X, outputs, wanted.coverage, exposure)
    count = outputs.shape[1]
    endings = [f"_{number}" for number in range(1, count + 1)] if count > 1 else [""]
    return {name + end: columns[name][:, j] for name in columns for j, end in enumerate(endings)}
