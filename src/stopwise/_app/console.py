"""Printing results, warnings and errors. Markup and control codes in user text are inactive."""

import json
import math
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from rich.console import Console
from rich.text import Text

from stopwise import Diagnostic
from stopwise._app.diagnostics import advice_for

# Characters that move the cursor, start an escape sequence or reverse the text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LABEL_WIDTH = 12


Record: TypeAlias = dict[str, Any]
Lines: TypeAlias = Iterator[tuple[str, str]]


class Result(NamedTuple):
    """A subcommand's result, as a record for --json and as (label, text) lines for the terminal."""

    record: Record
    lines: list[tuple[str, str]]
    diagnostics: list[Diagnostic]


def show(result: Result, *, as_json: bool) -> None:
    """Print a result, and then its warnings."""
    if as_json:
        advised = [replace(each, advice=advice_for(each)) for each in result.diagnostics]
        keys = [{"code": each.code, "fact": each.fact, "advice": each.advice} for each in advised]
        record = result.record | {"warnings": list(map(str, advised)), "diagnostics": keys}
        print(json.dumps(_finite(record), indent=2, allow_nan=False))
    else:
        console = Console()
        width = console.width - _LABEL_WIDTH if console.is_terminal else sys.maxsize
        for label, text in result.lines:
            lines = textwrap.wrap(text, max(width, 20), break_on_hyphens=False)
            indented = ("\n" + " " * _LABEL_WIDTH).join(lines)
            _print(console, label.ljust(_LABEL_WIDTH), "bold", indented)
    warn(result.diagnostics)


def warn(diagnostics: Iterable[Diagnostic]) -> None:
    """Print warnings on standard error."""
    for each in diagnostics:
        text = str(replace(each, advice=advice_for(each)))
        _print(Console(stderr=True), "Warning: ", "bold yellow", text)


def error(message: str) -> None:
    """Print an error on standard error, in at most two lines."""
    first, _, rest = message.strip().partition("\n")
    text = f"{first}\n{' '.join(rest.split())}".strip()
    _print(Console(stderr=True), "Error: ", "bold red", text)


def without_controls(text: str) -> str:
    """Replace the control characters that a terminal would act on with backslash escapes."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def _print(console: Console, label: str, style: str, text: str) -> None:
    printable = without_controls(text).encode(console.encoding, "backslashreplace")
    console.print(Text.assemble((label, style), printable.decode(console.encoding)), soft_wrap=True)


def _finite(value: Any) -> Any:
    """Replace infinity with "inf" and NaN with None, because JSON has neither."""
    match value:
        case dict():
            return {key: _finite(item) for key, item in value.items()}
        case list():
            return list(map(_finite, value))
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else str(value)
    return value
