"""Recording NumPy code as an ONNX graph.

A `Tensor` stands in for an array, and records what is done to it. So code that only calls NumPy
describes its own graph. Code that branches on values or cuts rows into blocks asks `is_traced`,
and then takes a way that does neither.
"""

from stopwise._graph.blocks import Blocks, OneHot
from stopwise._graph.functions import fold, positions_in, take
from stopwise._graph.strings import matches, parsed, positions_among
from stopwise._graph.tensor import NoGraphError, Tensor

__all__ = [
    "Blocks",
    "NoGraphError",
    "OneHot",
    "Tensor",
    "fold",
    "is_traced",
    "matches",
    "parsed",
    "positions_among",
    "positions_in",
    "take",
]


def is_traced(values: object) -> bool:
    """Say whether these are a graph's values, and not an array's."""
    return isinstance(values, Tensor | Blocks)
