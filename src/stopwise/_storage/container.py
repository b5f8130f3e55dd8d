"""The file itself: safetensors, with a version, a checksum and JSON in its metadata."""

import hashlib
import json
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError, safe_open

import stopwise
from stopwise._storage.codec import Decoder, Encoder, Tensors
from stopwise._storage.migrations import migrated
from stopwise._writing import replacing

FORMAT_VERSION = 4
# All metadata is under one key. safetensors orders keys at random, and files should be repeatable.
_KEY = "stopwise"
_DECODING_ERRORS = ValueError, LookupError, TypeError, AttributeError, RecursionError


def write(content: Any, path: str) -> None:
    """Write `content`, which may hold whatever an `Encoder` takes."""
    encoded, tensors = (encoder := Encoder())(content), encoder.tensors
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


def read(path: str) -> Any:
    """Verify the file, and return its content as this release would have written it."""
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
        return migrated(Decoder(tensors)(header["content"]), version)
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
