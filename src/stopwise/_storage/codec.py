"""Python values as JSON, with numeric arrays stored separately as tensors.

A type that JSON lacks becomes an object with a single key, "$" and the type's name. Decoding builds
no classes except records, the public schedules, losses and rules, and the estimators in `states`.
"""

import inspect
import math
from collections.abc import Mapping, Set
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone

from stopwise import losses, schedules, stopping
from stopwise._component import Component, Omitted, classes_in
from stopwise._data.folds import is_shuffled
from stopwise._records import RECORDS
from stopwise._storage.states import ESTIMATORS, restored, state_of

Tensors = dict[str, NDArray[Any]]

_COMPONENTS = classes_in(losses) | classes_in(schedules) | classes_in(stopping)


class NotDataError(ValueError):
    """A value cannot be saved, because it is code or a stateful object."""


class Encoder:
    """Turns values into JSON, and collects their numeric arrays in `tensors`."""

    def __init__(self) -> None:
        self.tensors: Tensors = {}
        # Each record so far, by its id, with its number. Holding it keeps that id from reuse.
        self._records: dict[int, tuple[int, Any]] = {}

    def __call__(self, value: Any) -> Any:
        name = type(value).__name__
        match value:
            case np.number() | np.bool_() if value.dtype.kind != "m" and value.itemsize <= 8:
                return self(value.item())
            case float() if not math.isfinite(value):
                return {"$float": repr(value)}
            case None | bool() | int() | float() | str():
                return value
            case _ if RECORDS.get(name) is type(value):
                return self._record(value)
            case _ if ESTIMATORS.get(name) is type(value):
                params = value.get_params(deep=False).items()
                own = {key: self(_as_data(key, item)) for key, item in params}
                return {"$estimator": [name, own, self(state_of(value))]}
            case Component() if _COMPONENTS.get(name) is type(value):
                return {"$component": self([name, value.get_params(deep=False)])}  # type: ignore[no-untyped-call]
            case list() | range():
                return list(map(self, value))
            case tuple():
                return {"$tuple": list(map(self, value))}
            case Mapping() if all(isinstance(key, str) and key[:1] != "$" for key in value):
                return {key: self(item) for key, item in value.items()}
            case Mapping():
                return {"$pairs": self(list(map(list, value.items())))}
            case sparse.csr_array():
                return {"$csr": self([value.data, value.indices, value.indptr, list(value.shape)])}
            case np.dtype():
                return {"$dtype": value.name}
            case Omitted():
                return {"$omitted": value.kind}
            case _ if hasattr(value, "__array__"):
                return self._array(np.asarray(value))
        raise NotDataError(
            f"A model file holds no code, so it cannot hold a {name}. That includes a subclass of "
            "your own, and a kernel that is a function."
        )

    def _record(self, value: Any) -> Any:
        if known := self._records.get(id(value)):
            return {"$again": known[0]}
        fields = {name: self(getattr(value, name)) for name in _fields(type(value).__name__)}
        self._records[id(value)] = len(self._records), value
        return {"$record": [type(value).__name__, fields]}

    def _array(self, array: NDArray[Any]) -> Any:
        kind = array.dtype.kind
        if kind in "mM":
            return {"$list": [array.view(np.int64).tolist(), array.dtype.str]}
        if kind in "OU":
            return {"$list": [self(array.tolist()), array.dtype.str]}
        if kind not in "biuf" or array.itemsize > 8:
            raise NotDataError(f"A model file cannot hold values of dtype {array.dtype}.")
        if array.size > 1 and not any(array.strides):
            return {"$repeated": [self(array.flat[:1]), list(array.shape)]}
        if np.isfortran(array):
            # The memory order affects BLAS's rounding, and predictions must be bit-identical.
            return {"$transposed": self._array(array.T)}
        self.tensors[name := str(len(self.tensors))] = np.asarray(array, order="C")
        return {"$tensor": name}


class Decoder:
    """Turns JSON back into what an `Encoder` was given."""

    def __init__(self, tensors: Tensors) -> None:
        self._tensors, self._records = tensors, list[Any]()

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return list(map(self, value)) if isinstance(value, list) else value
        match decoded := {key: self(item) for key, item in value.items()}:
            case {"$float": str(text)}:
                return float(text)
            case {"$record": [str(name), fields]}:
                self._records.append(RECORDS[name](**fields))
                return self._records[-1]
            case {"$again": int(number)}:
                return self._records[number]
            case {"$estimator": [str(name), params, state]}:
                return restored(ESTIMATORS[name](**params), state)
            case {"$component": [str(name), params]}:
                return _COMPONENTS[name](**params)
            case {"$tuple": list(items)}:
                return tuple(items)
            case {"$pairs": list(pairs)}:
                return dict(pairs)
            case {"$csr": [*arrays, shape]}:
                matrix = sparse.csr_array(tuple(arrays), tuple(shape))
                matrix.check_format()  # SciPy's products do not check that indices are in bounds
                return matrix
            case {"$dtype": str(name)}:
                return np.dtype(name)
            case {"$omitted": str(kind)}:
                return Omitted(kind)
            case {"$list": [items, str(dtype)]}:
                return np.array(items, dtype=dtype)
            case {"$repeated": [item, shape]}:
                return np.broadcast_to(item, shape)
            case {"$transposed": array}:
                return array.T
            case {"$tensor": str(name)}:
                return self._tensors[name]
        return decoded


@cache
def _fields(kind: str) -> list[str]:
    return [
        name for name in inspect.signature(RECORDS[kind]).parameters if not name.startswith("_")
    ]


def _as_data(name: str, value: Any) -> Any:
    """Return a parameter if it can be saved, or else a marker that makes a refit raise an error."""
    if name == "cv":  # which may list every row
        return value if is_shuffled(value) else Omitted.of(value)
    if name == "steps":  # a pipeline's, which must be saved
        return value
    if name == "models":  # which may have been fitted elsewhere
        return clone(list(value) if isinstance(value, Set) else value, safe=False)
    try:
        Encoder()(value)
    except NotDataError:
        return Omitted.of(value)
    return value
