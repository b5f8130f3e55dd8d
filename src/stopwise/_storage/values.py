"""Python values as JSON, with numeric arrays stored separately as tensors.

A type that JSON lacks becomes an object with a single key, "$" and the type's name. Decoding builds
only the types listed in `decode`, and no classes except the public schedules, losses and rules.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stopwise import losses, schedules, stopping
from stopwise._component import Component, Omitted, classes_in

Tensors = dict[str, NDArray[Any]]

_COMPONENTS = classes_in(losses) | classes_in(schedules) | classes_in(stopping)


class NotDataError(ValueError):
    """A value cannot be saved, because it is code or a stateful object."""


def encode(value: Any, tensors: Tensors) -> Any:
    """Return `value` as JSON, adding its numeric arrays to `tensors`."""

    def each(values: Any) -> list[Any]:
        return [encode(item, tensors) for item in values]

    match value:
        case np.number() | np.bool_() if value.dtype.kind != "m" and value.itemsize <= 8:
            return encode(value.item(), tensors)
        case float() if not math.isfinite(value):
            return {"$float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple() | range():
            return each(value)
        case Mapping() if all(isinstance(key, str) and key[:1] != "$" for key in value):
            return dict(zip(value, each(value.values()), strict=True))
        case Mapping():
            return {"$pairs": each(value.items())}
        case sparse.csr_array():
            return {"$csr": each([value.data, value.indices, value.indptr, value.shape])}
        case Omitted():
            return {"$omitted": value.kind}
        case Component() if _COMPONENTS.get(type(value).__name__) is type(value):
            params = value.get_params(deep=False)  # type: ignore[no-untyped-call]
            return {"$component": each([type(value).__name__, params])}
        case _ if hasattr(value, "__array__"):
            return _encode_array(np.asarray(value), tensors)
    raise NotDataError(
        f"A model file cannot hold a {type(value).__name__}, which is not plain data."
    )


def _encode_array(array: NDArray[Any], tensors: Tensors) -> Any:
    kind = array.dtype.kind
    if kind in "mM":
        return {"$list": [array.view(np.int64).tolist(), array.dtype.str]}
    if kind in "OU":
        return {"$list": [encode(array.tolist(), tensors), array.dtype.str]}
    if kind not in "biuf" or array.itemsize > 8:
        raise NotDataError(f"A model file cannot hold values of dtype {array.dtype}.")
    if np.isfortran(array):
        # Keep the memory order: it affects BLAS's rounding, and predictions must be bit-identical.
        return {"$transposed": _encode_array(array.T, tensors)}
    tensors[name := str(len(tensors))] = np.asarray(array, order="C")
    return {"$tensor": name}


def decode(value: Any, tensors: Tensors) -> Any:
    """Return what `encode` was given, with lists for its tuples."""
    match value:
        case list():
            return [decode(item, tensors) for item in value]
        case {"$float": str(text)}:
            return float(text)
        case {"$pairs": list(pairs)}:
            return dict(decode(pairs, tensors))
        case {"$list": [items, str(dtype)]}:
            return np.array(decode(items, tensors), dtype=dtype)
        case {"$transposed": array}:
            return decode(array, tensors).T
        case {"$tensor": str(name)}:
            return tensors[name]
        case {"$csr": list(parts)}:
            *arrays, shape = decode(parts, tensors)
            matrix = sparse.csr_array(tuple(arrays), tuple(shape))
            matrix.check_format()  # SciPy's products do not check that indices are in bounds
            return matrix
        case {"$omitted": str(kind)}:
            return Omitted(kind)
        case {"$component": [str(name), params]}:
            return _COMPONENTS[name](**decode(params, tensors))
        case dict():
            return {key: decode(item, tensors) for key, item in value.items()}
    return value
