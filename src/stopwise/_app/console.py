"""Printing results, warnings and progress. Markup and control codes in user text are inactive."""

import json
import math
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

# Characters that move the cursor, start an escape sequence or reverse the text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LABEL_WIDTH = 12
_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)


class Result(NamedTuple):
    """A subcommand's result, as a record for --json and as (label, text) lines for the terminal."""

    record: dict[str, Any]  # must have the key "warnings"
    lines: list[tuple[str, str]]


def show(result: Result, *, as_json: bool) -> None:
    """Print a result, and then its warnings."""
    if as_json:
        print(json.dumps(_finite(result.record), indent=2, allow_nan=False))
    else:
        console = Console()
        width = console.width - _LABEL_WIDTH if console.is_terminal else sys.maxsize
        for label, text in result.lines:
            lines = textwrap.wrap(text, max(width, 20), break_on_hyphens=False)
            indented = ("\n" + " " * _LABEL_WIDTH).join(lines)
            _print(console, label.ljust(_LABEL_WIDTH), "bold", indented)
    warn(result.record["warnings"])


def warn(messages: Iterable[object]) -> None:
    """Print warnings, given as text or as diagnostics, on standard error."""
    for message in messages:
        _print(Console(stderr=True), "Warning: ", "bold yellow", str(message))


def error(message: str) -> None:
    """Print an error on standard error, in at most two lines."""
    first, _, rest = message.strip().partition("\n")
    text = f"{first}\n{' '.join(rest.split())}".strip()
    _print(Console(stderr=True), "Error: ", "bold red", text)


def without_controls(text: str) -> str:
    """Replace the control characters that a terminal would act on with backslash escapes."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


@contextmanager
def progress(first_stage: str) -> Iterator[None]:
    """Show the current `stage` and the time so far, if standard error is a terminal."""
    columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        bar.add_task(first_stage, total=None)
        token = _progress.set(bar)
        try:
            yield
        finally:
            _progress.reset(token)


def stage(description: str) -> None:
    """Name the current stage in the progress bar. Pass no user text, as Rich reads it as markup."""
    if bar := _progress.get():
        bar.update(bar.task_ids[0], description=description, refresh=True)


def percentage(description: str) -> Callable[[float], None]:
    """Start a `stage`, and return a function that takes each share of its work as that is done."""
    done = 0.0

    def advance(share: float) -> None:
        nonlocal done
        done += share
        stage(f"{description}: {min(done, 1):.0%}")

    advance(0)
    return advance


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
