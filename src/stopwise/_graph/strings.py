"""Reading a graph's strings."""

import re
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from stopwise._graph.tensor import Tensor


def matches(cells: Tensor, pattern: str) -> Any:
    """Say whether each string matches a regular expression, in the syntax of RE2."""
    return Tensor.of("RegexFullMatch", [False], cells, pattern=pattern)


def parsed(cells: Tensor, pattern: str) -> Any:
    """Return the number in each string that matches a pattern of numbers, or else NaN."""
    text = Tensor.of("Where", ["0"], matches(cells, f" *({pattern}) *"), cells, np.array("NaN"))
    return text.astype(np.float64)


def positions_among(cells: Tensor, positions: Mapping[str, int], default: int) -> Any:
    """Look each string up, whatever spaces stand before, after and between its words."""
    positions = {re.sub(" +", " ", text): own for text, own in positions.items()}
    count = 1 + max(text.count(" ") + 1 for text in positions)
    words = Tensor.of("StringSplit", [[""]], cells, maxsplit=count - 1)
    # There are only as many columns as the batch's longest string has words.
    blank = Tensor.of("Expand", [""], np.array(""), Tensor.of("Shape", [1], cells))
    padded: Any = np.column_stack([words, *[blank] * count])

    def joined(first: Any, second: Any) -> Any:
        spaced = Tensor.of("StringConcat", [""], first, np.array(" "))
        return Tensor.of("StringConcat", [""], spaced, second)

    keys = [text + " " * (count - 1 - text.count(" ")) for text in positions]
    return Tensor.of(
        "ai.onnx.ml.LabelEncoder",
        [0],
        reduce(joined, (padded[:, place] for place in range(count))),
        keys_strings=keys,
        values_int64s=list(positions.values()),
        default_int64=default,
    )
