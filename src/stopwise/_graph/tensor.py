"""A value in a graph, which takes NumPy's operators and indexing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

#: How each NumPy function is recorded. `functions` fills this in.
RECORDERS: dict[Any, Callable[..., Any]] = {}
_END = np.iinfo(np.int64).max


class NoGraphError(ValueError):
    """A part of a model cannot be written with ONNX's standard operators."""


@dataclass(eq=False, repr=False)
class Tensor(NDArrayOperatorsMixin):
    """The output of an operator. An input of the graph has none."""

    example: NDArray[Any]  # for one row. It gives the type and the other dimensions.
    operator: str = ""
    inputs: Sequence[Any] = ()  # tensors and constants
    attributes: Mapping[str, Any] = field(default_factory=dict)
    __hash__ = object.__hash__

    @classmethod
    def of(cls, operator: str, example: Any, *inputs: Any, **attributes: Any) -> Any:
        return cls(np.asarray(example), operator, inputs, attributes)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None) -> Any:
        return RECORDERS[ufunc](*inputs)  # `x += y` rebinds x, so `out` is not needed

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return RECORDERS[function](*args, **kwargs)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("A graph's values are not known until it runs.")

    __bool__ = __array__

    def __getattr__(self, name: str) -> Any:
        """Give the example's shape and type, and NumPy's functions as methods."""
        if name in ("shape", "ndim", "dtype"):
            return getattr(self.example, name)
        if name.startswith("_") or getattr(np, name, None) not in RECORDERS:
            raise AttributeError(name)
        return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)

    def __len__(self) -> int:
        return len(self.example)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        own, axis = self, 0
        for part in key if isinstance(key, tuple) else (key,):
            example = own.example[(slice(None),) * axis + (part,)]
            if part is None:
                own = Tensor.of("Unsqueeze", example, own, [axis])
            elif not isinstance(part, slice):
                own = Tensor.of("Gather", example, own, np.int64(part), axis=axis)
            elif part != slice(None):
                assert part.step is None
                ends = [part.start or 0], [_END if part.stop is None else part.stop]
                own = Tensor.of("Slice", example, own, *ends, [axis])
            axis += 1 if part is None or isinstance(part, slice) else np.ndim(part)
        return own

    @property
    def T(self) -> Any:
        return np.transpose(self)

    def astype(self, dtype: Any) -> Any:
        if self.dtype == dtype:
            return self
        return Tensor.of("Cast", self.example.astype(dtype), self, to=np.dtype(dtype))


def example_of(value: Any) -> Any:
    return value.example if isinstance(value, Tensor) else value


def as_type(value: Any, dtype: Any) -> Any:
    """Convert a tensor or a constant. A large constant is stored as it is, if that is smaller."""
    if not isinstance(value, Tensor):
        if (value := np.asarray(value)).nbytes < 1_000 or value.itemsize >= np.dtype(
            dtype
        ).itemsize:
            return value.astype(dtype)
        value = Tensor.of("Identity", value, value)
    return value.astype(dtype)
