"""Atomic file writes: write a temporary file, then rename it over the target."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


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
