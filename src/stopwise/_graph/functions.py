"""NumPy's functions in ONNX's operators, and a few others that take arrays and tensors alike."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from stopwise._graph.tensor import RECORDERS, Tensor, as_type, example_of

_MOST_COMPARED = 300  # a longer table is searched by halves


def take(table: Any, indices: Any) -> Any:
    """Return table[indices], which NumPy would not let a tensor record."""
    if not isinstance(indices, Tensor):
        return table[indices]
    if not isinstance(table, Tensor):
        table = np.asarray(table)
    return Tensor.of("Gather", example_of(table)[0 * indices.example], table, indices)


def positions_in(keys: Any, wanted: Any) -> Any:
    """Return the position of each wanted key among some sorted ones, or -1."""
    if not len(keys):
        return np.full_like(wanted, -1)
    positions = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(take(keys, positions) == wanted, positions, -1)


def fold(step: Callable[..., Any], total: Any, sequences: Sequence[Any], *fixed: Any) -> Any:
    """Record a loop of `total = step(total, *items, *fixed)`, along the sequences' first axes."""
    states = [Tensor(example_of(own)) for own in (total, *fixed)]
    items = [Tensor(example_of(own)[0, ...]) for own in sequences]
    body = [*states, *items], [step(states[0], *items, *states[1:]), *states[1:]]
    return Tensor.of(
        "Scan", total.example, total, *fixed, *sequences, body=body, num_scan_inputs=len(items)
    )


def _elementwise(function: Any, operator: str, attributes: Any, *inputs: Any) -> Any:
    examples = list(map(example_of, inputs))
    example, dtype = function(*examples), np.result_type(*examples)
    dtype = example.dtype if example.dtype.kind == "f" else dtype
    return Tensor.of(operator, example, *(as_type(own, dtype) for own in inputs), **attributes)


def _reduced(function: Any, operator: str, own: Any, axis: int, keepdims: bool = False) -> Any:
    example = function(own.example, axis, keepdims=keepdims)
    return Tensor.of(operator, example, own.astype(example.dtype), [axis], keepdims=int(keepdims))


def _argmax(own: Any, axis: int) -> Any:
    return Tensor.of("ArgMax", own.example.argmax(axis), own, axis=axis, keepdims=0)


def _where(condition: Any, *both: Any) -> Any:
    example = np.where(*map(example_of, (condition, *both)))
    return Tensor.of("Where", example, condition, *(as_type(own, example.dtype) for own in both))


def _concatenate(parts: Sequence[Any], axis: int = 0) -> Any:
    example = np.concatenate(list(map(example_of, parts)), axis)
    return Tensor.of("Concat", example, *(as_type(own, example.dtype) for own in parts), axis=axis)


def _transpose(own: Any, axes: Sequence[int] | None = None) -> Any:
    axes = list(axes or range(own.ndim)[::-1])
    return Tensor.of("Transpose", own.example.transpose(axes), own, perm=axes)


def _clip(own: Any, low: Any = None, high: Any = None) -> Any:
    own = own if low is None else np.maximum(own, low)
    return own if high is None else np.minimum(own, high)


def _full_like(own: Any, value: float) -> Any:
    shape = Tensor.of("Shape", own.shape, own)
    return Tensor.of("Expand", np.full(own.shape, value), value, shape)


def _searchsorted(table: Any, values: Any) -> Any:
    if len(table) <= _MOST_COMPARED:
        return (values[(slice(None),) * values.ndim + (None,)] > table).sum(-1)
    places = _full_like(values, 0)
    for power in range(len(table).bit_length())[::-1]:
        ahead = np.minimum(places + 2**power, len(table))
        places = np.where(take(table, ahead - 1) < values, ahead, places)
    return places


def _interp(values: Any, knots: Any, heights: Any) -> Any:
    knots, heights = np.append(knots, np.inf), np.append(heights, heights[-1])
    values = np.clip(values, knots[0], knots[-2])
    # At a knot, take the piece that starts there, as its neighbour may be vastly higher.
    piece = np.searchsorted(np.nextafter(knots[1:-1], -np.inf), values) if len(knots) > 2 else 0
    slopes = np.nan_to_num(np.diff(heights) / np.diff(knots), posinf=0, neginf=0)
    return take(heights, piece) + take(slopes, piece) * (values - take(knots, piece))


def _remainder(own: Any, divisor: Any) -> Any:
    rest = np.fmod(own, divisor)
    return np.where(rest < 0, rest + divisor, rest)


_OPERATORS = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.negative: "Neg",
    np.power: "Pow",
    np.matmul: "MatMul",
    np.exp: "Exp",
    np.log: "Log",
    np.sqrt: "Sqrt",
    np.absolute: "Abs",
    np.sin: "Sin",
    np.floor: "Floor",
    np.rint: "Round",
    np.minimum: "Min",
    np.maximum: "Max",
    np.isnan: "IsNaN",
    np.equal: "Equal",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.invert: "Not",
}
RECORDERS |= {own: partial(_elementwise, own, name, {}) for own, name in _OPERATORS.items()}
RECORDERS |= {
    np.fmod: partial(_elementwise, np.fmod, "Mod", {"fmod": 1}),
    np.remainder: _remainder,
    np.cos: lambda own: np.sin(own + np.pi / 2),  # which onnxruntime long lacked for doubles
    np.logaddexp: lambda a, b: np.maximum(a, b) + np.log(1 + np.exp(-np.abs(a - b))),
    np.round: lambda own, decimals=0: np.rint(own * 10.0**decimals) / 10.0**decimals,
    np.nan_to_num: lambda own: np.where(np.isnan(own), 0.0, own),
    np.sum: partial(_reduced, np.sum, "ReduceSum"),
    np.max: partial(_reduced, np.max, "ReduceMax"),
    np.any: lambda own, axis: own.sum(axis) > 0,
    np.argmax: _argmax,
    np.where: _where,
    np.clip: _clip,
    np.interp: _interp,
    np.searchsorted: _searchsorted,
    np.full_like: _full_like,
    np.zeros_like: lambda own: _full_like(own, 0.0),
    np.transpose: _transpose,
    np.reshape: lambda own, shape: Tensor.of("Reshape", own.example.reshape(shape), own, shape),
    np.concatenate: _concatenate,
    np.stack: lambda parts, axis=0: _concatenate(
        [own[(slice(None),) * axis + (None,)] for own in parts], axis
    ),
    np.vstack: lambda parts: _concatenate([own if own.ndim > 1 else own[None] for own in parts]),
    np.column_stack: lambda parts: _concatenate(
        [own if own.ndim > 1 else own[:, None] for own in parts], 1
    ),
}
