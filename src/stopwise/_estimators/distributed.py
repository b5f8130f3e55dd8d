"""Dask arrays, whose chunks are checked, summarised and predicted for where they are."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from stopwise._estimators.classes import Classes
from stopwise._estimators.inputs import Chunk, Guides, LabelSchema, Schema, class_totals
from stopwise._estimators.rows import require_known_shape, vector

# A node of the tree holds this many results at once.
_BRANCHES = 4

#: Maps a checked chunk and the number of its first row to something that adds up, or to None.
Task: TypeAlias = Callable[[Chunk, int], Any]


class Chunks:
    """A Dask array of rows, with what belongs to each row cut at the same places."""

    def __init__(self, schema: Schema, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        schema.learn_columns(X)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        self._schema, self.shape, X = schema, X.shape, X.rechunk({1: -1})
        given = {"y": y, "sample_weight": sample_weight, "groups": groups}
        columns = [_blocks(X, "X", X), *(_blocks(X, *item) for item in given.items())]
        self.groups, self.is_weighted, sizes = groups, sample_weight is not None, X.chunks[0]
        self._n_targets = math.prod(np.shape(y)[1:])
        self._chunks = [
            (first, count, blocks)
            for first, count, *blocks in zip(accumulate(sizes, initial=0), sizes, *columns)  # noqa: B905
            if count
        ]

    def total(self, task_for: Callable[[int, int], Task], shared: Any = None) -> Any:
        """Add up the results of each chunk's task, in one pass.

        `task_for` gets a chunk's first row and size. Anything `shared` goes to every task as its
        last argument, and is sent to each worker once.
        """
        import dask

        extra = [] if shared is None else [dask.delayed(shared, traverse=False)]
        leaves = [
            dask.delayed(partial(_on_chunk, self._schema, task_for(first, count), first), "tally")(
                *blocks, *extra
            )
            for first, count, blocks in self._chunks
        ]
        # Data that is scattered instead would be lost with the worker that holds it.
        allowance = {"distributed.admin.large-graph-warning-threshold": "2GB"}
        with dask.config.set(allowance if extra else {}):
            return _sum_in_tree(leaves)

    def guides(self, X_val: Any, y_val: Any, X_target: Any) -> Guides:
        """Learn any classes, from y alone, and check the rows that are not for training."""
        import dask

        n_targets = self._n_targets
        if isinstance(self._schema, LabelSchema):
            totals = [dask.delayed(class_totals)(y, w) for _, _, (_, y, w, _) in self._chunks]
            self._schema.learn_classes(_sum_in_tree(totals))
            n_targets = self._schema.classes.n_scores
        return self._schema.guides(None, n_targets, self.groups, X_val, y_val, X_target)

    @property
    def classes(self) -> Classes | None:
        """The labels, for a classifier."""
        return self._schema.classes


def map_rows(function: Callable[[Any], Any], X: Any, example: Any) -> Any:
    """Return a lazy array of `function` of each chunk, given an example of its result."""
    X, trailing = X.rechunk({1: -1}), example.shape[1:]
    return X.map_blocks(
        partial(_unless_empty, function, example[:0]),
        chunks=(X.chunks[0], *((length,) for length in trailing)),
        drop_axis=None if trailing else 1,
        meta=example[:0],
        token="predict",
    )


def _unless_empty(function: Callable[[Any], Any], empty: Any, rows: Any) -> Any:
    return function(rows) if rows.shape[0] else empty


def _blocks(X: Any, name: str, values: Any) -> list[Any]:
    """Return the lazy pieces of `values` that go with the chunks of X."""
    import dask.array

    if values is None or (name == "sample_weight" and np.isscalar(values)):
        return [values] * X.numblocks[0]
    require_known_shape(name, values)
    if not isinstance(values, dask.array.Array):
        values = np.asarray(vector(X, name, values))
    if values.shape[:1] != X.shape[:1]:
        raise ValueError(f"X has {X.shape[0]:,} rows, but {name} has shape {values.shape}.")
    chunks = (X.chunks[0], *values.shape[1:])
    is_lazy = isinstance(values, dask.array.Array)
    values = (
        values.rechunk(chunks) if is_lazy else dask.array.from_array(values, chunks, name=False)
    )
    # Optimising each array alone would compute twice whatever X and y have in common.
    return list(values.to_delayed(optimize_graph=False).ravel())


def _on_chunk(
    schema: Schema, task: Any, first: int, X: Any, y: Any, weights: Any, groups: Any, *shared: Any
) -> Any:
    try:
        return task(schema.chunk(X, y, weights, groups), first, *shared)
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
