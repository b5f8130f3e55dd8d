"""Checking, before the work begins, that writing the outputs will succeed and lose nothing."""

import csv
import io
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from stopwise._files import holds_other_than, start_of

# The columns that `predict` writes after those of --keep.
_FIRST = re.compile(r"prediction(_1)?")
_LATER = re.compile(
    r"(?s)(prediction|lower|upper)(_[0-9]+)?|probability_.*|explained|baseline|"
    r"reason_[0-9]+(_value|_contribution)?|other_contributions"
)


class Output(NamedTuple):
    """A file that a subcommand writes, if the user named one."""

    kind: str | None  # None for predictions, which `check_predictions` recognises
    path: Path | None


def check_outputs(outputs: Mapping[str, Output], *inputs: Path, force: bool) -> None:
    """Raise if an output is an input, another output or another kind of file, or is unwritable."""
    taken = dict.fromkeys(inputs, "an input, which would be lost")
    for option, (kind, path) in outputs.items():
        if path is None:
            continue
        for other, what in taken.items():
            if _is_same(path, other):
                raise ValueError(f"{option} {path} is {what}. Choose another name.")
        if path.is_dir():
            raise ValueError(f"{option} {path} is a folder. Give the name of a file.")
        if not path.parent.is_dir():
            raise ValueError(f"{option} {path} is in a folder that does not exist.")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"{option} {path} cannot be written: permission is denied.")
        if not force and (holds_other_than(kind, path) if kind else _kept_columns(path) is None):
            raise _refusal(option, path, f"a {kind}" if kind else "predictions")
        taken[path] = f"the same file as {option}"


def _kept_columns(path: Path) -> list[str] | None:
    """Return the columns before the predictions in an earlier output, or None for another file."""
    text = start_of(path).decode(errors="replace").replace("\0", "")[: csv.field_size_limit()]
    if not text:
        return []
    names = next(csv.reader(io.StringIO(text, newline="")))
    for place, name in enumerate(names):
        if _FIRST.fullmatch(name):
            is_ours = all(map(_LATER.fullmatch, names[place + 1 :]))
            return [name.removeprefix("'") for name in names[:place]] if is_ours else None
    return None


def check_predictions(path: Path, copied: Collection[str]) -> None:
    """Raise unless the columns before the predictions are among those that --keep might copy.

    A user's own table may end in a column named "prediction" too.
    """
    if not set(_kept_columns(path) or []) <= {name.removeprefix("'") for name in copied}:
        raise _refusal("--out", path, "predictions for this table")


def _refusal(option: str, path: Path, what: str) -> ValueError:
    return ValueError(
        f"{option} {path} exists, and is not {what} from stopwise, so it would be lost. Choose "
        "another name, or add --force."
    )


def _is_same(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return os.path.realpath(path) == os.path.realpath(other)
