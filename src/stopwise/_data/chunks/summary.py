"""What is kept of rows that come in chunks, and the small data set that is made from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stopwise._checks import check_magnitude
from stopwise._data.arrays import NO_WEIGHT, by_target, check_balance, check_range
from stopwise._data.chunks.assigner import FoldAssigner
from stopwise._data.chunks.moments import Moments
from stopwise._data.data import Data, Summarised
from stopwise._data.schema import Chunk, Schema
from stopwise._diagnostics import Diagnostic
from stopwise._features.base import FeatureMap, Kind, Options
from stopwise._memory import Budget
from stopwise._operators.arrays import float_type
from stopwise._operators.base import Operator
from stopwise._operators.devices import HOST, Device, device_of
from stopwise._operators.feature_matrix import Blockwise, ExplicitFeatures
from stopwise._operators.linear import LinearFeatures
from stopwise._operators.scaling import Scaling
from stopwise._threads import blas_held
from stopwise._types import Array, Indices, Matrix


@dataclass(frozen=True)
class FoldMoments:
    """The moments of each of a `FoldAssigner`'s parts. `+` merges successive chunks."""

    parts: dict[int, Moments]
    n_rows: int
    n_used: int  # those of positive weight
    is_weighted: bool
    heaviest: float  # the largest weight of any row
    others: float  # the total weight of all other rows
    target_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    device: Device

    @classmethod
    def of(
        cls, chunk: Chunk, features: ExplicitFeatures | None = None, *, assigner: FoldAssigner
    ) -> "FoldMoments":
        """Summarise a chunk's columns, or these features of them. `assigner` is for this chunk."""
        X, n_rows, parts = chunk.X, len(chunk.y), {}
        weights, targets, top = chunk.weights, by_target(chunk.y), chunk.weights.argmax()
        check_magnitude("sample_weight", heaviest := float(weights[top]), is_whole=False)
        if heaviest:
            operator = (features or LinearFeatures.of(X, weights, may_shift=True)).operator(X)
            level = LinearFeatures.of(targets.T, weights, may_shift=True).shift
            labels, has_weight = assigner.parts(n_rows, chunk.groups), weights > 0
            with blas_held():
                for part in range(assigner.n_parts):
                    if (rows := np.flatnonzero((labels == part) & has_weight)).size:
                        own = weights.take(rows) / heaviest, targets.take(rows, axis=1)
                        parts[part] = Moments.of(operator, rows, *own, level).scaled(heaviest)
        return cls(
            parts,
            n_rows,
            int(np.count_nonzero(weights)),
            chunk.is_weighted,
            heaviest,
            others=float(weights[:top].sum() + weights[top + 1 :].sum()),
            target_shape=chunk.y.shape[1:],
            dtype=float_type(X),
            device=device_of(X),
        )

    def __add__(self, later: "FoldMoments") -> "FoldMoments":
        if later.target_shape != self.target_shape:
            raise ValueError(
                f"y has shape {(later.n_rows, *later.target_shape)}, but the rows of earlier "
                f"chunks had {f'{self.target_shape[0]} targets' if self.target_shape else '1-D y'}."
            )
        if later.device.name != self.device.name:
            raise ValueError(
                f"X is on the device {later.device.name}, but earlier chunks were on "
                f"{self.device.name}. Move them to one device."
            )
        with blas_held():
            sums = {k: self.parts[k] + later.parts[k] for k in self.parts.keys() & later.parts}
        return replace(
            later,
            parts=self.parts | later.parts | sums,
            n_rows=self.n_rows + later.n_rows,
            n_used=self.n_used + later.n_used,
            is_weighted=self.is_weighted or later.is_weighted,
            heaviest=max(self.heaviest, later.heaviest),
            others=self.others + later.others + min(self.heaviest, later.heaviest),
            dtype=np.result_type(self.dtype, later.dtype),
        )

    def summary(
        self,
        schema: Schema,
        assigner: FoldAssigner,
        feature_map: FeatureMap,
        features: ExplicitFeatures | None,
        *,
        fit_intercept: bool,
    ) -> tuple[Data, FeatureMap]:
        """Return a few rows on which every fit and held-out error is that of all the rows."""
        if not self.parts:
            raise ValueError(NO_WEIGHT)
        check_magnitude("sample_weight", self.heaviest)
        check_balance(self.heaviest, self.others, "of one row")
        labels, parts = zip(*sorted(self.parts.items()), strict=True)
        totals = np.array([part.weight for part in parts])
        origin = parts[totals.argmax()]
        shift, level = fit_intercept * origin.shift, fit_intercept * origin.level
        equivalents = (part.moved(shift, level).equivalent_rows() for part in parts)
        rows, values = zip(*equivalents, strict=True)
        sizes = list(map(len, rows))
        X, y = np.vstack(rows), np.vstack(values).reshape(-1, *self.target_shape)
        check_range(X, y, is_whole=True)
        weights = np.repeat(totals / totals.sum() / sizes, sizes)
        data = Data(schema, X, y, weights, float(totals.sum()), self.dtype, self.device)
        folds = assigner.folds(np.repeat(labels, sizes), weights)
        summarised = Summarised(self.n_used, self.is_weighted, shift, level)
        applied = _SummaryMap(feature_map, features or LinearFeatures(shift), shift, self.dtype)
        return replace(data, folds=folds, summarised=summarised), applied


def require_room(budget: Budget, assigner: FoldAssigner, n_rows: int, width: int) -> None:
    """Refuse moments that would not fit in memory. They are dense however sparse the rows are."""
    budget.require(
        3 * min(n_rows, 2 * assigner.n_parts * width) * width,
        f"A summary of {width:,} columns and targets",
        "Use fewer of them, or fewer folds; or give fit the rows, sparse or memory-mapped.",
    )


class _SummaryRows(Blockwise):
    """The rows of a summary. The feature map has been applied, and `shift` subtracted."""

    def __init__(
        self, rows: Array, features: ExplicitFeatures, shift: Array, dtype: np.dtype[Any]
    ) -> None:
        super().__init__(len(rows), features, shift, dtype, HOST)
        self._rows = rows

    def _read(self, rows: Indices | slice, buffer: Array | None = None) -> Array:
        return self._rows[rows]


@dataclass(frozen=True)
class _SummaryMap(FeatureMap):
    """A feature map that was applied to the chunks before they were summarised."""

    applied: FeatureMap
    features: ExplicitFeatures
    shift: Array
    dtype: np.dtype[Any]

    def size(self, X: Matrix) -> tuple[Kind, int]:
        return "summary", X.shape[1]

    def operator(self, X: Matrix, weights: Array, options: Options) -> Operator:
        return _SummaryRows(X, self.features, self.shift, self.dtype)

    def with_rates(self, rates: Array, units: Array | None = None) -> tuple[FeatureMap, Scaling]:
        _, scaling = self.applied.with_rates(rates, units)
        shift = scaling.rows(self.shift[None])[0]
        return replace(self, features=LinearFeatures(shift), shift=shift), scaling

    @property
    def attributes(self) -> dict[str, Any]:
        return self.applied.attributes

    @property
    def taken_from_rows(self) -> list[str]:
        return self.applied.taken_from_rows

    def row_diagnostics(self, names: Sequence[str] | None) -> list[Diagnostic]:
        return self.applied.row_diagnostics(names)
