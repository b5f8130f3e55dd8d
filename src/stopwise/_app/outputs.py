"""Checking, before the work begins, that writing the outputs will succeed and lose nothing."""

import csv
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from stopwise._writing import holds_other_than, start_of

# The columns that `predict` writes after those of --keep.
_FIRST = re.compile(r"prediction(_1)?")
_LATER = re.compile(
    r"(?s)(prediction|lower|upper|quantile_[0-9.e-]+)(_[0-9]+)?|probability_.*|explained|baseline|"
    r"reason_[0-9]+(_value|_contribution)?|other_contributions"
)
_ESCAPE = re.compile(r"^'(?=\s*[=+\-@])")  # which `predict` puts before a formula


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
            raise ValueError(
                f"{option} {path} exists, and is not {f'a {kind}' if kind else 'predictions'} "
                "from stopwise, so it would be lost. Choose another name, or add --force."
            )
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
            return [_ESCAPE.sub("", own) for own in names[:place]] if is_ours else None
    return None


def check_predictions(path: Path, kept: set[str], names: set[str], used: set[str]) -> None:
    """Raise if a file may be the user's own table, which ends in a column named "prediction".

    The columns before that must be `kept` again, or be among the input's `names`. A file that has
    all the columns `used` by the model is such a table.
    """
    earlier = set(_kept_columns(path) or [])
    if not (earlier <= kept or (earlier <= names and not earlier >= used)):
        raise ValueError(
            f"--out {path} has columns before its predictions, such as "
            f"{min(earlier - kept)!r}, that would be lost. Choose another name, or add --force."
        )


def _is_same(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return os.path.realpath(path) == os.path.realpath(other)
