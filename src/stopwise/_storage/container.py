"""The file itself: safetensors, with a version, a checksum and JSON in its metadata."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError, safe_open

from stopwise._files import replacing
from stopwise._storage.values import Tensors, decode, encode

FORMAT_VERSION = 1
# One key, as safetensors writes several in no fixed order, and equal models should be equal files.
_KEY = "stopwise"


class ModelFileError(ValueError):
    """A file that this release cannot load."""

    @classmethod
    def damaged(cls, path: str | os.PathLike[str], sign: object) -> "ModelFileError":
        """Return the error for a file that is not as `save` left it."""
        return cls(f"{os.fspath(path)} is damaged, or is not a stopwise model: {sign}.")


def write(content: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Write `content`, which may hold whatever `encode` takes."""
    tensors: Tensors = {}
    encoded = encode(content, tensors)
    header = {"format_version": FORMAT_VERSION, "sha256": _checksum(encoded, tensors)}
    data = safetensors.numpy.save(tensors, {_KEY: json.dumps(header | {"content": encoded})})
    with replacing(path) as stream:
        stream.write(data)


def read(path: str | os.PathLike[str]) -> Any:
    """Return what `write` was given."""
    Path(path).open("rb").close()  # for Python's own errors, which name the file
    with safe_open(path, "numpy") as file:
        if _KEY not in (metadata := file.metadata() or {}):
            raise ModelFileError.damaged(path, "its metadata does not mention stopwise")
        header = json.loads(metadata[_KEY])
        if (version := header["format_version"]) > FORMAT_VERSION:
            raise ModelFileError(
                f"{os.fspath(path)} was saved by a newer stopwise, in format {version}. This one "
                f"reads up to format {FORMAT_VERSION}. Upgrade stopwise."
            )
        tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
    if version < 1 or header["sha256"] != _checksum(header["content"], tensors):
        raise ModelFileError.damaged(path, "its contents do not match their checksum")
    return decode(header["content"], tensors)


#: What reading raises when a file is not as it was written.
SIGNS_OF_DAMAGE = (
    SafetensorError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
)


def _checksum(encoded: Any, tensors: Tensors) -> str:
    digest = hashlib.sha256(json.dumps(encoded).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {list(tensor.shape)}".encode())
        digest.update(tensor.astype(tensor.dtype.newbyteorder("<"), copy=False).data)
    return digest.hexdigest()
