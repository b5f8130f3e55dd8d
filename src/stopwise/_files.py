"""Writing a file all at once, or not at all."""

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
        # A device or a pipe has no contents to lose, and must not be renamed over.
        with open(path, "wb") as stream:
            yield stream
        return
    final = Path(os.path.realpath(path))
    draft = final.with_name(f".stopwise-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as stream:
            if final.exists():
                shutil.copymode(final, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(final)
    except OSError as error:
        if error.filename in (None, str(draft)):  # the user has never heard of the draft
            raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
        raise
    finally:
        if os.path.exists(draft):
            draft.unlink()
