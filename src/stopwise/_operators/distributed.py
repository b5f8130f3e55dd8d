"""A Dask array as an operator. Its rows stay on the workers, and each product is one task graph."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from stopwise._operators.base import Operator
from stopwise._operators.linear import LinearFeatures
from stopwise._operators.matrix_free import Products
from stopwise._types import Array, Indices


@dataclass(frozen=True)
class Distributed(Products):
    """A Dask array in chunks of whole rows."""

    @classmethod
    def of(cls, X: Any) -> Self:
        """Keep the chunks on any cluster's workers, which spill to disk what they cannot hold."""
        with suppress(ImportError, ValueError):  # which mean that there is no cluster
            from distributed import default_client

            return cls(default_client().persist(X.rechunk({1: -1})))  # type: ignore[no-untyped-call]
        return cls(X.rechunk({1: -1}))

    @property
    def dtype(self) -> np.dtype[Any]:  # type: ignore[override]
        dtype: np.dtype[Any] = self.operator.dtype
        return dtype

    def __getitem__(self, rows: slice | Indices) -> Any:
        return self.operator[rows].compute()

    def scaled(self, factors: Array) -> Self:
        return type(self)(self.operator * factors)

    def chunks(self) -> list[tuple[slice, Any]]:
        """Return the rows and the lazy values of each chunk that is not empty."""
        spans = (slice(*ends) for ends in pairwise(accumulate(self.operator.chunks[0], initial=0)))
        # Optimising a persisted array gives its keys in place of its values in Dask 2025.1.
        pairs = zip(spans, self.operator.to_delayed(optimize_graph=False).ravel(), strict=True)
        return [(span, block) for span, block in pairs if span.start < span.stop]


class OnWorkers(Operator):
    """Sends each product to the chunks.

    Nothing is scattered: all data is part of a graph, so Dask can rebuild what a lost worker held.
    """

    is_dual = False
    features: LinearFeatures

    def __init__(self, X: Distributed, features: LinearFeatures) -> None:
        self.features, (self.n_rows, self.n_coefs) = features, X.shape
        self.n_dimensions = self.n_coefs
        self._chunks = X.chunks()

    def passes(self) -> AbstractContextManager[object]:
        return nullcontext()

    def forward(self, coefs: Array, rows: Indices | None = None) -> Array:
        each = self._map(_forward, [coefs] * len(self._chunks))
        return np.hstack(each)[:, slice(None) if rows is None else rows]

    def adjoint(self, residuals: Array) -> Array:
        each = self._map(_adjoint, [residuals[:, span] for span, _ in self._chunks])
        return np.asarray(np.sum(each, axis=0))

    def beside(self, by_row: Any) -> Callable[..., list[Any]]:
        import dask

        with _large_graphs():
            pieces = (
                dask.delayed(by_row[span], pure=False, traverse=False) for span, _ in self._chunks
            )
            kept = dask.persist(*pieces)
        return lambda task, *arguments: self._map(task, kept, *arguments)

    def _map(self, task: Callable[..., Any], each: Any, *shared: Any) -> list[Any]:
        """Return the task's result for each chunk, given its operator and its own argument."""
        import dask

        # One node holds what all chunks share, so it is sent to each worker once.
        call = dask.delayed(
            partial(_on_chunk, self.features, task, shared), pure=False, traverse=False
        )
        pairs = zip(self._chunks, each, strict=True)
        tasks = [dask.delayed(_apply)(call, block, own) for (_, block), own in pairs]
        with _large_graphs():
            return list(dask.compute(*tasks, optimize_graph=False))


def _large_graphs() -> Any:
    import dask

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "8GB"})


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _on_chunk(
    features: LinearFeatures, task: Callable[..., Any], shared: tuple[Any, ...], X: Any, own: Any
) -> Any:
    return task(features.operator(X), own, *shared)


def _forward(operator: Operator, coefs: Array) -> Array:
    return operator.forward(coefs)


def _adjoint(operator: Operator, residuals: Array) -> Array:
    return operator.adjoint(residuals)
