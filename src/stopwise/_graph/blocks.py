"""A graph's matrix of features. ONNX has no sparse products, so a level is kept as its index."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stopwise._graph.functions import take
from stopwise._types import Indices


class OneHot(NamedTuple):
    """Features of which a row has at most one."""

    indices: Any  # of each row's feature, or -1
    width: int
    value: float = 1.0


@dataclass(frozen=True)
class Blocks:
    """A (rows, features) matrix, as a sum of blocks that each fill some of the features."""

    blocks: Sequence[tuple[Indices, Any]]  # each is a (rows, its features) tensor, or a `OneHot`
    shape: tuple[int, int]

    @classmethod
    def side_by_side(cls, blocks: Sequence[Any]) -> "Blocks":
        ends = np.cumsum([own.width if isinstance(own, OneHot) else own.shape[1] for own in blocks])
        places = map(np.arange, [0, *ends], ends)
        return cls(list(zip(places, blocks, strict=False)), (1, int(ends[-1])))

    def __matmul__(self, matrix: Any) -> Any:
        matrix, tensors, maps = sparse.csr_array(matrix), [], []
        for features, block in self.blocks:
            own = matrix[features]
            if isinstance(block, OneHot):  # Look up only the outputs that these features affect.
                used = np.union1d(own.indices, [0])
                table = np.pad(block.value * own[:, used].toarray(), ((0, 1), (0, 0)))
                block = take(table, block.indices)
                own = sparse.eye_array(matrix.shape[1], format="csr")[used]
            tensors.append(block)
            maps.append(own)
        return np.column_stack(tensors) @ sparse.vstack(maps).toarray()

    def take(self, features: Indices | slice = slice(None)) -> Any:
        """Return some features as a tensor."""
        return self @ sparse.eye_array(self.shape[1], format="csr")[:, features]

    def plus(self, features: Indices, amounts: Any) -> "Blocks":
        """Add a (rows, these features) tensor."""
        return Blocks([*self.blocks, (features, amounts)], self.shape)

    def mapped(self, function: Callable[[Any], Any]) -> "Blocks":
        """Apply a function that keeps zeros to each entry. The blocks must not overlap."""

        def each(own: Any) -> Any:
            return own._replace(value=function(own.value)) if type(own) is OneHot else function(own)

        return Blocks([(features, each(own)) for features, own in self.blocks], self.shape)
