"""``stopwise predict``."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from stopwise._app import console
from stopwise._app.diagnostics import caught_diagnostics
from stopwise._app.saved import SavedModel
from stopwise._diagnostics import Diagnostic
from stopwise._files import replacing
from stopwise._tables.reading import PARQUET, WORKBOOKS, ReadOptions, read_table
from stopwise._tables.text import counted, quote
from stopwise._types import Matrix

# A spreadsheet runs a cell that starts like this as a formula, unless it is a signed number.
_FORMULA = r"\s*[=+\-@＝＋－＠]|[\t\n]"
_SIGNED_NUMBER = r"[+-][0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?"


def predict(
    model: Path,
    data: Path,
    options: ReadOptions,
    coverage: float | None,
    keep: list[str],
    out: Path | None,
) -> tuple[pd.DataFrame, list[Diagnostic]]:
    """Return a row of predictions for each row of the table, and any diagnostics."""
    if out and out.suffix.lower() in (*WORKBOOKS, *PARQUET, ".gz", ".tsv"):
        raise ValueError(f"Predictions are written as CSV, so --out cannot end in {out.suffix}.")
    saved = SavedModel.load(model)
    if coverage is not None and saved.classes:
        raise ValueError("--interval is for numbers, and this model predicts classes.")
    if coverage is not None and not 0 < coverage < 1:
        raise ValueError(
            f"--interval takes a share between 0 and 1, such as 0.9, not {coverage:g}."
        )

    console.stage("Reading")
    options = replace(
        saved.read_options(options, *keep), verbatim=tuple(keep), keeps_every_row=True
    )
    table = read_table(data, options)
    kept = {column.name: column.as_written() for column in table.select(keep)}
    console.stage(f"Predicting for {counted(len(table), 'row')}")
    X, from_features = saved.features(table, keep)
    with caught_diagnostics() as from_library:
        outputs = _outputs(saved, X, coverage)
    diagnostics = [*table.diagnostics, *from_features, *from_library]
    if clashes := kept.keys() & outputs.keys():
        raise ValueError(f"--keep {quote(min(clashes))} has the name of a column of the output.")
    if n_empty := table.n_empty_rows:
        fact = f"{counted(n_empty, 'empty row')} among the others got no row of output."
        diagnostics.append(Diagnostic("empty_rows", fact))
    return pd.DataFrame(kept | outputs), diagnostics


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


def _outputs(saved: SavedModel, X: Matrix, coverage: float | None) -> dict[str, Any]:
    estimator, classes = saved.estimator, saved.classes
    if classes:
        places = saved.solution.fit.classes.positions(scores := estimator.decision_function(X))
        outputs: dict[str, Any] = {"prediction": pd.Series(classes).array.take(places)}
        if estimator.loss_._gives_probabilities:
            chances = saved.solution.fit.classes.probabilities(scores)
            outputs |= {f"probability_{c}": p for c, p in zip(classes, chances.T, strict=True)}
        return outputs
    outputs = {"prediction": (centre := estimator.predict(X).reshape(X.shape[0], -1))}
    if coverage is not None:
        radius = saved.solution.interval_radius(coverage)
        outputs |= {"lower": centre - radius, "upper": centre + radius}
    endings = (
        [f"_{number}" for number in range(1, centre.shape[1] + 1)] if centre.shape[1] > 1 else [""]
    )
    return {name + end: outputs[name][:, j] for name in outputs for j, end in enumerate(endings)}
