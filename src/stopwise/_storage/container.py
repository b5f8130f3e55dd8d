"""The file itself: safetensors, with a version, a checksum and JSON in its metadata."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError, safe_open

import stopwise
from stopwise._storage.values import Tensors, decode, encode
from stopwise._writing import replacing

FORMAT_VERSION = 3
# All metadata is under one key. safetensors orders keys at random, and files should be repeatable.
_KEY = "stopwise"
_DECODING_ERRORS = ValueError, LookupError, TypeError, AttributeError, RecursionError


def write(content: dict[str, Any], path: str) -> None:
    """Write `content`, which may hold whatever `encode` takes."""
    tensors: Tensors = {}
    encoded = encode(content, tensors)
    header = {
        "format_version": FORMAT_VERSION,
        "stopwise_version": stopwise.__version__,
        "content": encoded,
    }
    header["sha256"] = _checksum(header, tensors)
    text = json.dumps(header)
    try:
        data = safetensors.numpy.save(tensors, {_KEY: text})
    except SafetensorError as error:
        raise ValueError(
            f"{path} was not written: the model's names, labels and parameters take "
            f"{len(text) / 1e6:,.0f} MB as text, and a model file holds at most 100 MB of text. "
            "Use fewer or shorter names of columns, categories and classes."
        ) from error
    with replacing(path) as stream:
        stream.write(data)


def read(path: str, restore: Callable[[Any, int], Any]) -> Any:
    """Verify the file, decode its content, and return `restore(content, format_version)`."""
    open(path, "rb").close()  # for Python's own errors, which name the file
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[_KEY])
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
        # A newer format may have another checksum.
        is_newer = (version := header["format_version"]) > FORMAT_VERSION
        saver = f"stopwise {header.get('stopwise_version', '')}".strip()
        is_intact = is_newer or header.pop("sha256") == _checksum(header, tensors)
    except (SafetensorError, *_DECODING_ERRORS):
        is_intact = False
    if not is_intact:
        raise ValueError(f"{path} is damaged, or is not a stopwise model.")
    if is_newer:
        raise ValueError(
            f"{path} was saved by a newer release, {saver}, in format {version}. This one reads "
            f"up to format {FORMAT_VERSION}. Upgrade stopwise."
        )
    try:
        return restore(decode(header["content"], tensors), version)
    except _DECODING_ERRORS as error:
        raise ValueError(
            f"{path}, from {saver}, holds something that this release does not know: {error}. "
            "If that is a newer release, upgrade."
        ) from error


def _checksum(header: Any, tensors: Tensors) -> str:
    digest = hashlib.sha256(json.dumps(header).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {list(tensor.shape)}".encode())
        digest.update(tensor.astype(tensor.dtype.newbyteorder("<"), copy=False).data)
    return digest.hexdigest()
