"""Columns whose cells each hold several numbers, as embeddings do."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from stopwise._checks import LARGEST
from stopwise._columns.column import Column, Numbers
from stopwise._columns.encoders.base import Encoder, Feature, Role, gap_feature, unexpected_gaps
from stopwise._columns.encoders.number import Number
from stopwise._diagnostics import Diagnostic
from stopwise._records import record
from stopwise._text import counted
from stopwise._types import Array


@record
@dataclass(frozen=True)
class Vector(Encoder):
    """Standardises each of a cell's numbers. Those of a missing cell become their means."""

    kind: ClassVar = "vector"
    column: str
    means: Array
    scales: Array
    has_gaps: bool

    @classmethod
    def fit(cls, column: Column, weights: Array | None) -> Self:
        values = _matrix(column, max(map(len, column.vectors)))
        values[np.isnan(values).all(axis=1)] = 0
        each = [Number.fit(column.name, Numbers.of(own), weights) for own in values]
        means, scales = np.array([[own.mean, own.scale] for own in each]).T.copy()
        return cls(column.name, means, scales, not all(map(len, column.vectors)))

    def features(self) -> list[Feature]:
        numbers = [(f"{self.column}[{place}]", Role.NUMBER) for place in range(len(self.means))]
        return numbers + gap_feature(self.column, self.has_gaps)

    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        values, is_missing = (
            _matrix(column, width := len(self.means)),
            np.isnan(self.values(column)),
        )
        features[:width] = np.nan_to_num((values - self.means[:, None]) / self.scales[:, None])
        features[width:] = is_missing
        diagnostics = unexpected_gaps(self.column, self.has_gaps, is_missing)
        if is_missing.any():
            absent = column.take(is_missing)
            diagnostics += absent.unread(np.asarray(absent.labels.distinct != "[]"), "a vector")
        return diagnostics

    def values(self, column: Column) -> Array:
        """Return only which cells are missing, since vectors are seldom equal."""
        return np.array([0.0 if len(own) else np.nan for own in column.vectors])

    def is_unknown(self, column: Column) -> bool:
        return not (self.has_gaps or any(map(len, column.vectors)))


def _matrix(column: Column, width: int) -> Array:
    """Return the (width, rows) numbers, with NaN for a missing cell and for an infinity."""
    lengths = np.fromiter(map(len, column.vectors), np.intp)
    if (is_other := (lengths != width) & (lengths > 0)).any():
        count = counted(int(lengths[is_other][0]), "number")
        column.raise_for_rows(is_other, f"which holds {count}, but the model takes {width:,}.")
    values = np.full((width, len(lengths)), np.nan)
    values[:, lengths > 0] = np.concatenate(column.vectors).reshape(-1, width).T
    return np.where(np.abs(values) <= LARGEST, values, np.nan)
