"""Checking, before any work is done, that the files to be written can be and may be."""

import os
from pathlib import Path


def check_outputs(outputs: dict[str, Path | None], *inputs: Path) -> None:
    """Refuse an option's path if it is an input, another output, or in no folder."""
    taken = dict.fromkeys(inputs, "an input, which would be lost")
    for option, path in outputs.items():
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
        taken[path] = f"the same file as {option}"


def _is_same(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return os.path.realpath(path) == os.path.realpath(other)
