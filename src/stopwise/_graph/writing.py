"""Writing recorded tensors as an ONNX model. Only this file imports onnx."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, helper, numpy_helper

from stopwise._graph.tensor import Tensor

_OPSETS = helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 2)


def model_of(
    inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor], **fields: Any
) -> ModelProto:
    """Return the model that computes these outputs. The first axis of each is that of the rows."""
    taken = {*inputs, *outputs}
    names = (name for number in itertools.count() if (name := f"_{number}") not in taken)
    graph = _Writer(names).graph(inputs, outputs, has_rows=True)
    return helper.make_model_gen_version(graph, opset_imports=_OPSETS, **fields)


class _Writer:
    """Collects the nodes and the constants of one graph."""

    def __init__(self, new_names: Iterator[str]) -> None:
        self._new_names, self._nodes = new_names, list[Any]()
        self._names: dict[Tensor, str] = {}
        self._constants: dict[bytes, Any] = {}

    def graph(
        self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor], *, has_rows: bool
    ) -> GraphProto:
        def described(tensors: Mapping[str, Tensor]) -> Iterator[Any]:
            for name, own in tensors.items():
                shape = ["N", *own.shape[1:]] if has_rows else [None] * own.ndim
                yield helper.make_tensor_value_info(name, _type_of(own.dtype), shape)

        self._names |= {own: name for name, own in inputs.items()}
        for tensor in _in_order(outputs.values()):
            self._write(tensor)
        for name, own in outputs.items():
            self._nodes.append(helper.make_node("Identity", [self._names[own]], [name]))
        ends = list(described(inputs)), list(described(outputs))
        return helper.make_graph(self._nodes, "stopwise", *ends, list(self._constants.values()))

    def _write(self, tensor: Tensor) -> None:
        attributes, count = dict(tensor.attributes), 1 + (tensor.operator == "StringSplit")
        if "to" in attributes:
            attributes["to"] = _type_of(attributes["to"])
        if body := attributes.get("body"):
            ends = ({next(self._new_names): own for own in side} for side in body)
            attributes["body"] = _Writer(self._new_names).graph(*ends, has_rows=False)
            count = len(body[1])
        inputs = [
            self._names[own] if isinstance(own, Tensor) else self._constant(own)
            for own in tensor.inputs
        ]
        names = list(itertools.islice(self._new_names, count))
        domain, _, operator = tensor.operator.rpartition(".")
        self._nodes.append(helper.make_node(operator, inputs, names, domain=domain, **attributes))
        self._names[tensor] = names[0]

    def _constant(self, value: Any) -> str:
        """Store equal constants once."""
        own = numpy_helper.from_array(np.asarray(value))
        own = self._constants.setdefault(own.SerializeToString(), own)
        own.name = own.name or next(self._new_names)
        return str(own.name)


def _type_of(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(object) if dtype.kind == "U" else dtype)


def _in_order(outputs: Iterable[Tensor]) -> Iterator[Tensor]:
    """Yield each operator after those that it reads. A graph is too deep for recursion."""
    seen, stack = set[int](), [(own, False) for own in outputs]
    while stack:
        tensor, is_ready = stack.pop()
        if is_ready:
            yield tensor
        elif tensor.operator and id(tensor) not in seen:
            seen.add(id(tensor))
            stack.append((tensor, True))
            stack += [(own, False) for own in tensor.inputs if isinstance(own, Tensor)]
