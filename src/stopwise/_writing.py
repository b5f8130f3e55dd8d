"""Writing a file without losing one: only over a file of its own kind, and only once complete."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

#: What a plot names as its maker.
PLOT_MAKER = "stopwise plan, with Matplotlib"
# A pattern that is found near the start of each kind of output.
_MARKS = {
    "model": rb'(?s)\A.{8}\{"__metadata__":\{"stopwise":',
    "report": rb"(?s)\A\s*<!doctype html>.{,500}img-src data:.{,100}<title>Predicting ",
    "table of effects": rb"\Acolumn,value,(class,)?effect,[a-z_,]+\n\(baseline\),",
    "plot": PLOT_MAKER.encode(),
    "graph": rb"(?s)\A\x08.\x12\x08stopwise",  # ONNX's version, and then its producer
}
_START_BYTES = 2**20


def start_of(path: str | os.PathLike[str]) -> bytes:
    """Return the start of what a write would replace: nothing, for a new file or a pipe."""
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as stream:
        return stream.read(_START_BYTES)


def holds_other_than(kind: str, path: str | os.PathLike[str]) -> bool:
    """Say whether a file has contents, which are not an output of this kind."""
    return bool(start := start_of(path)) and not re.search(_MARKS[kind], start)


def require_replaceable(kind: str, path: str | os.PathLike[str]) -> None:
    """Raise if writing an output of this kind would lose a file of another."""
    if holds_other_than(kind, path):
        raise FileExistsError(
            f"{os.fsdecode(path)} is not a stopwise {kind}, and would be lost. Choose another "
            "name, or pass force=True."
        )


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a stream whose contents take the place of `path` only if the block completes."""
    if os.path.exists(path) and not os.path.isfile(path):
        # Write directly to a pipe or a device such as /dev/null: a rename would replace it.
        with open(path, "wb") as stream:
            yield stream
        return
    final = Path(os.path.realpath(path))
    temporary = final.with_name(f".stopwise-{secrets.token_hex(6)}.tmp")
    try:
        with temporary.open("xb") as stream:
            if final.exists():
                shutil.copymode(final, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(final)
    except OSError as error:
        if error.filename in (None, str(temporary)):  # report the user's path instead
            raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
        raise
    finally:
        if os.path.exists(temporary):
            temporary.unlink()
