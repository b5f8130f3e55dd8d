"""What is kept of rows that come in chunks, and the small data set that is made from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stopwise._checks import check_magnitude
from stopwise._data.arrays import NO_WEIGHT, by_target, check_balance, check_range
from stopwise._data.chunks.assigner import FoldAssigner
from stopwise._data.chunks.moments import Moments
from stopwise._data.data import Data, Summarised
from stopwise._data.schema import Chunk, Schema
from stopwise._data.weights import NO_ROWS, UnevenWeights, WeightTotals, are_uneven
from stopwise._diagnostics import Diagnostic
from stopwise._features.base import FeatureMap, Kind, Options
from stopwise._memory import Budget
from stopwise._operators.arrays import float_type
from stopwise._operators.base import Operator
from stopwise._operators.devices import HOST, Device, device_of
from stopwise._operators.feature_matrix import Blockwise, ExplicitFeatures, FeatureMatrix
from stopwise._operators.linear import LinearFeatures
from stopwise._operators.scaling import Scaling
from stopwise._records import record
from stopwise._threads import blas_held
from stopwise._types import Array, Indices, Matrix

# Under very uneven weights, about this many first rows choose the stop, at capped weights.
_ROWS_CAPPED = 20_000

Parts: TypeAlias = dict[int, Moments]


@record
@dataclass(frozen=True)
class FoldMoments:
    """The moments of each of a `FoldAssigner`'s parts. `+` merges successive chunks."""

    parts: Parts
    #: The same for the first rows, with their weights capped at the geometric mean so far. A later
    #: row can make the weights uneven, so these are always kept. None if there are no weights.
    capped: Parts | None
    n_rows: int
    weights: WeightTotals
    target_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    device: Device | None  # None after loading, when the next chunk may be on any

    @classmethod
    def of(
        cls,
        chunk: Chunk,
        features: ExplicitFeatures | None = None,
        *,
        assigner: FoldAssigner,
        earlier: WeightTotals = NO_ROWS,
    ) -> "FoldMoments":
        """Summarise a chunk's columns, or these features of them. `assigner` is for this chunk."""
        X, n_rows, weights, targets = chunk.X, len(chunk.y), chunk.weights, by_target(chunk.y)
        check_magnitude("sample_weight", float(weights.max()), is_whole=False)
        totals, parts, capped = WeightTotals.of(weights), {}, {}
        if totals.count:
            operator = (features or LinearFeatures.of(X, weights, may_shift=True)).operator(X)
            level = LinearFeatures.of(targets.T, weights, may_shift=True).shift
            labels = assigner.parts(n_rows, chunk.groups)
            parts = _by_part(operator, labels, weights, targets, level)
            if chunk.is_weighted and (count := _ROWS_CAPPED - assigner.first) > 0:
                lower = np.minimum(weights[:count], (earlier + totals).geometric_mean)
                capped = _by_part(operator, labels[:count], lower, targets, level)
        outputs = chunk.y.shape[1:], float_type(X), device_of(X)
        return cls(parts, capped if chunk.is_weighted else None, n_rows, totals, *outputs)

    @property
    def is_weighted(self) -> bool:
        return self.capped is not None

    def __add__(self, later: "FoldMoments") -> "FoldMoments":
        if later.target_shape != self.target_shape:
            raise ValueError(
                f"y has shape {(later.n_rows, *later.target_shape)}, but the rows of earlier "
                f"chunks had {f'{self.target_shape[0]} targets' if self.target_shape else '1-D y'}."
            )
        if self.device and later.device and later.device.name != self.device.name:
            raise ValueError(
                f"X is on the device {later.device.name}, but earlier chunks were on "
                f"{self.device.name}. Move them to one device."
            )
        capped = None
        if self.is_weighted or later.is_weighted:
            capped = _merged(*(m.parts if m.capped is None else m.capped for m in (self, later)))
        return replace(
            later,
            parts=_merged(self.parts, later.parts),
            capped=capped,
            n_rows=self.n_rows + later.n_rows,
            weights=self.weights + later.weights,
            dtype=np.result_type(self.dtype, later.dtype),
        )

    def without_rows(self) -> "FoldMoments":
        """Return the same moments, with any small batches that were buffered now mixed in."""

        def mixed(parts: Parts) -> Parts:
            return {label: part.triangular() for label, part in parts.items()}

        return replace(self, parts=mixed(self.parts), capped=self.capped and mixed(self.capped))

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
        totals = self.weights
        check_magnitude("sample_weight", totals.heaviest)
        check_balance(totals.heaviest, totals.others, "of one row")
        # Class weights are meant to make a rare class count, so they are never capped.
        is_uneven = are_uneven(totals.n_effective, totals.count) and schema.class_weight is None
        scored = sorted((self.capped or {}).items()) if is_uneven else []
        labels, parts = zip(*sorted(self.parts.items()), *scored, strict=True)
        origin = max(self.parts.values(), key=lambda part: part.weight)
        shift, level = fit_intercept * origin.shift, fit_intercept * origin.level
        equivalents = (part.moved(shift, level).equivalent_rows() for part in parts)
        rows, values = zip(*equivalents, strict=True)
        sizes = list(map(len, rows))
        X, y = np.vstack(rows), np.vstack(values).reshape(-1, *self.target_shape)
        check_range(X, y, is_whole=True)
        weights = np.repeat([part.weight for part in parts] / np.array(sizes), sizes)
        uneven = None
        if scored:
            # The rows that stand for the capped weights are only scored. The rest are only fitted.
            is_scored = np.arange(len(X)) >= sum(sizes[: len(self.parts)])
            capped, weights = weights * is_scored, weights * ~is_scored
            shares, is_dominant = capped / capped.sum(), np.zeros(len(X), dtype=bool)
            uneven = UnevenWeights(totals.count, totals.n_effective, shares, is_dominant)
        total = float(weights.sum())
        data = Data(schema, X, y, weights / total, total, self.dtype, self.device or HOST)
        folds = assigner.folds(np.repeat(labels, sizes), data.weights)
        summarised = Summarised(totals.count, self.is_weighted, shift, level, uneven)
        applied = _SummaryMap(feature_map, features or LinearFeatures(shift), shift, self.dtype)
        return replace(data, folds=folds, summarised=summarised), applied


def _by_part(
    operator: FeatureMatrix, labels: NDArray[Any], weights: Array, targets: Array, level: Array
) -> Parts:
    """Return the moments of each part, among as many first rows as there are `labels`."""
    parts, heaviest, has_weight = {}, float(weights.max()), weights > 0
    with blas_held():
        for part in range(int(labels.max()) + 1):
            if (rows := np.flatnonzero((labels == part) & has_weight)).size:
                own = weights.take(rows) / heaviest, targets.take(rows, axis=1)
                parts[part] = Moments.of(operator, rows, *own, level).scaled(heaviest)
    return parts


def _merged(earlier: Parts, later: Parts) -> Parts:
    with blas_held():
        return earlier | later | {k: earlier[k] + later[k] for k in earlier.keys() & later}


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
