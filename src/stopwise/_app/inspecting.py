"""``stopwise inspect``."""

import io
from pathlib import Path

import stopwise
from stopwise._app import console
from stopwise._app.csv_output import check_name, write_csv
from stopwise._writing import replacing


def inspect(path: Path, effects: Path | None) -> console.Result:
    """Describe a saved model, and write the effects of its columns if asked to."""
    check_name("--effects", effects)
    summary = stopwise.describe(model := stopwise.load(path))
    if effects:
        write_csv(stopwise.effect_table(model), text := io.BytesIO(), is_terminal=False)
        with replacing(effects) as stream:
            stream.write(text.getvalue())
    saved = [("Saved", str(effects))] if effects else []
    return console.Result(summary.record, [*summary.lines, *saved], summary.diagnostics)
