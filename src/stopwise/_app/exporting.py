"""``stopwise export``."""

from pathlib import Path

import stopwise
from stopwise._app.console import Result
from stopwise._text import quote_list
from stopwise._writing import replacing


def export(model: Path, out: Path, coverage: float | None) -> Result:
    """Write the graph, and say what it takes and gives."""
    try:
        exported = stopwise.to_onnx(stopwise.load(model), coverage=coverage)
    except ImportError as error:
        raise ValueError(str(error)) from None
    with replacing(out) as stream:
        stream.write(exported.SerializeToString())
    by_kind: dict[str, list[str]] = {}
    for own in exported.graph.input:
        by_kind.setdefault(own.doc_string, []).append(own.name)
    lines = [("Inputs", f"{quote_list(names)}: {kind}") for kind, names in by_kind.items()]
    lines.append(("Outputs", quote_list([own.name for own in exported.graph.output])))
    return Result({}, [*lines, ("Saved", str(out))], [])
