"""Python values as JSON, with their large arrays set apart.

Whatever JSON has no word for is an object with a single key, which names its kind. Reading builds
only the kinds below, and of classes only the public schedules, losses and rules.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stopwise import losses, schedules, stopping
from stopwise._component import Component, Omitted

Tensors = dict[str, NDArray[Any]]

_COMPONENTS: dict[str, type[Component]] = {
    name: value
    for module in (losses, schedules, stopping)
    for name in module.__all__
    if isinstance(value := getattr(module, name), type)
}


class NotDataError(TypeError):
    """A value is code, or has a state, which a file does not hold."""


def encode(value: Any, tensors: Tensors) -> Any:
    """Return `value` as JSON, adding its numeric arrays to `tensors`."""

    def each(values: Any) -> list[Any]:
        return [encode(item, tensors) for item in values]

    match value:
        case np.generic():
            return encode(value.item(), tensors)
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple() | range():
            return each(value)
        case Mapping():
            return {"dict": each(value.items())}
        case np.ndarray() if value.dtype.kind not in "biuf":
            return {"labels": [value.astype(object).astype(str).tolist(), value.dtype.str]}
        case np.ndarray() if np.isfortran(value):
            # BLAS rounds by the order of its operands, and predictions must not move by a bit.
            return {"transposed": encode(value.T, tensors)}
        case np.ndarray():
            tensors[name := str(len(tensors))] = np.asarray(value, order="C")
            return {"tensor": name}
        case sparse.csr_array():
            return {"csr": each([value.data, value.indices, value.indptr, value.shape])}
        case Omitted():
            return {"omitted": value.kind}
        case Component() if _COMPONENTS.get(type(value).__name__) is type(value):
            params = value.get_params(deep=False)  # type: ignore[no-untyped-call]
            return {"component": each([type(value).__name__, params])}
        case _ if hasattr(value, "__array__"):
            return encode(np.asarray(value), tensors)
    raise NotDataError(f"A model file cannot hold a {type(value).__name__}.")


def decode(value: Any, tensors: Tensors) -> Any:
    """Return what `encode` was given, with lists for its tuples."""
    match value:
        case list():
            return [decode(item, tensors) for item in value]
        case {"float": str(text)}:
            return float(text)
        case {"dict": list(pairs)}:
            return dict(decode(pairs, tensors))
        case {"labels": [list(labels), str(dtype)]}:
            return np.array(labels, dtype=dtype)
        case {"transposed": array}:
            return decode(array, tensors).T
        case {"tensor": str(name)}:
            return tensors[name]
        case {"csr": list(parts)}:
            *arrays, shape = decode(parts, tensors)
            matrix = sparse.csr_array(tuple(arrays), tuple(shape))
            matrix.check_format()  # SciPy's products trust the indices
            return matrix
        case {"omitted": str(kind)}:
            return Omitted(kind)
        case {"component": [str(name), params]}:
            return _COMPONENTS[name](**decode(params, tensors))
        case dict():
            raise ValueError(f"no value is written as {list(value)}")
    return value
