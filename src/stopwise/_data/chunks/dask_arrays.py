"""Dask arrays, whose chunks are checked, summarised and predicted for on the workers."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeAlias

import array_api_compat as compat
import numpy as np

from stopwise._alignment import require_aligned
from stopwise._data.arrays import NO_WEIGHT, in_numpy, refuse_lazy_frame, require_known_shape
from stopwise._data.schema import Chunk, Schema
from stopwise._operators.arrays import within_range
from stopwise._operators.distributed import Distributed
from stopwise._types import Array, Matrix

# The chunks' results are summed in a tree, each node of which adds this many.
_BRANCHES = 4

#: Maps a checked chunk and the shared argument to a result that supports `+`, or to None.
Task: TypeAlias = Callable[[Chunk, Any], Any]


class Chunks:
    """A Dask X, with y, the weights and the groups cut into the same row chunks."""

    def __init__(self, schema: Schema, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        schema.learn_columns(X)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        self._schema, self.shape, self.n_targets = schema, X.shape, math.prod(np.shape(y)[1:])
        X = X.rechunk({1: -1})
        given = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups}
        require_aligned(**given)
        blocks = {name: _blocks(X, name, values) for name, values in given.items()}
        firsts = list(accumulate(X.chunks[0], initial=0))
        self._chunks = [
            (firsts[index], count, {name: own[index] for name, own in blocks.items()})
            for index, count in enumerate(X.chunks[0])
            if count
        ]

    def total(self, task_for: Callable[[int, int], Task], shared: Any = None) -> Any:
        """Add up the results of each chunk's task, in one pass.

        `task_for` gets a chunk's first row and size. `shared` is sent to each worker once.
        """
        import dask

        common = dask.delayed(shared, traverse=False)
        leaves = [
            dask.delayed(partial(_on_chunk, self._schema, task_for(first, n), first))(common, **own)
            for first, n, own in self._chunks
        ]
        # `shared` goes in the task graph, which Dask warns about if it is large. Scattering it
        # instead would lose it if a worker died.
        allowance = {"distributed.admin.large-graph-warning-threshold": "2GB"}
        with dask.config.set({} if shared is None else allowance):
            return _sum_in_tree(leaves)

    def total_of_rows(self, statistic: Callable[[Matrix, Array, int], Any]) -> Any:
        """Add up a function of each chunk's rows, weights and first position, in one pass."""
        total = self.total(lambda first, _: partial(_if_weighted, statistic, first))
        if total is None:
            raise ValueError(NO_WEIGHT)
        return total

    def total_without_rows(self, task: Callable[..., Any], *names: str) -> Any:
        """Sum `task` over the chunks of the named arguments, unchecked, without computing X."""
        import dask

        leaves = [dask.delayed(task)(*map(blocks.get, names)) for _, _, blocks in self._chunks]
        return _sum_in_tree(leaves)


def collected(**arguments: Any) -> dict[str, Any]:
    """Return the arguments, with any Dask arrays among them in memory."""
    import dask

    for name, values in arguments.items():
        refuse_lazy_frame(name, values)
    lazy = {name: own for name, own in arguments.items() if compat.is_dask_array(own)}
    return arguments | dict(zip(lazy, dask.compute(*lazy.values()), strict=True))


def check_chunks(schema: Schema, X: Distributed) -> None:
    """Raise if any chunk of whole rows has a value that a fit cannot take."""
    import dask

    dask.compute(
        [dask.delayed(partial(_check, schema, span.start))(own) for span, own in X.chunks()]
    )


def _check(schema: Schema, first: int, rows: Any) -> None:
    with _in_chunk(first):
        within_range(schema.rows(rows), is_whole=False)


def map_rows(function: Callable[[Any], Any], X: Any, example: Any) -> Any:
    """Return a lazy array of `function` of each chunk, given an example of its result."""
    X, trailing = X.rechunk({1: -1}), example.shape[1:]
    return X.map_blocks(
        partial(_predict, function, example[:0]),
        chunks=(X.chunks[0], *((length,) for length in trailing)),
        drop_axis=None if trailing else 1,
        meta=example[:0],
    )


def _if_weighted(statistic: Callable[..., Any], first: int, chunk: Chunk, _: None) -> Any:
    return statistic(chunk.X, chunk.weights, first) if chunk.weights.any() else None


def _predict(function: Callable[[Any], Any], empty: Any, rows: Any) -> Any:
    return function(rows) if rows.shape[0] else empty


def _blocks(X: Any, name: str, values: Any) -> list[Any]:
    """Return the lazy pieces of `values` that go with the chunks of X."""
    import dask.array

    if values is None or (name == "sample_weight" and np.isscalar(values)):
        return [values] * X.numblocks[0]
    require_known_shape(name, values)
    if not (is_lazy := isinstance(values, dask.array.Array)):
        values = np.asarray(in_numpy(X, name, values))
    if values.shape[:1] != X.shape[:1]:
        raise ValueError(f"X has {X.shape[0]:,} rows, but {name} has shape {values.shape}.")
    chunks = (X.chunks[0], *values.shape[1:])
    from_array = partial(dask.array.from_array, name=False)
    values = values.rechunk(chunks) if is_lazy else from_array(values, chunks)
    # Optimising each array alone would compute twice whatever X and y have in common.
    return list(values.to_delayed(optimize_graph=False).ravel())


def _on_chunk(schema: Schema, task: Task, first: int, shared: Any, **blocks: Any) -> Any:
    with _in_chunk(first):
        return task(schema.chunk(**blocks), shared)


@contextmanager
def _in_chunk(first: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In the chunk that starts at row {first:,}: {error}") from None


def _sum_in_tree(leaves: list[Any]) -> Any:
    """Compute the sum in an order that is fixed, so that scheduling cannot change its rounding."""
    import dask

    while len(leaves) > 1:
        starts = range(0, len(leaves), _BRANCHES)
        leaves = [dask.delayed(_sum)(*leaves[start : start + _BRANCHES]) for start in starts]
    return leaves[0].compute()


def _sum(*terms: Any) -> Any:
    present = [term for term in terms if term is not None]
    return reduce(operator.add, present) if present else None
