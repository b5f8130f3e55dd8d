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
from stopwise._types import Array, Indices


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
        lengths = _lengths(column)
        values = _matrix(column, width := int(np.bincount(lengths[lengths > 0]).argmax()))
        values[np.isnan(values).all(axis=1)] = 0
        each = [Number.fit(column.name, Numbers.of(own), weights) for own in values]
        means, scales = np.array([[own.mean, own.scale] for own in each]).T.copy()
        return cls(column.name, means, scales, bool(np.any(lengths != width)))

    def features(self) -> list[Feature]:
        numbers = [(f"{self.column}[{place}]", Role.NUMBER) for place in range(len(self.means))]
        return numbers + gap_feature(self.column, self.has_gaps)

    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        is_missing = _lengths(column) != (width := len(self.means))
        is_filled = column.cells.notna().to_numpy() if column.is_numeric else _lengths(column) > 0
        if is_missing.all() and is_filled.any():
            column.raise_for_rows(is_filled, f"but the model takes {width:,} numbers in each cell.")
        standardised = (_matrix(column, width) - self.means[:, None]) / self.scales[:, None]
        features[:width], features[width:] = np.nan_to_num(standardised), is_missing
        diagnostics = unexpected_gaps(self.column, self.has_gaps, is_missing)
        if is_missing.any():
            is_unread = np.asarray((others := column.take(is_missing)).labels.distinct != "[]")
            diagnostics += others.unread(is_unread, f"a vector of {counted(width, 'number')}")
        return diagnostics

    def values(self, column: Column) -> Array:
        """Return only which cells are missing, since vectors are seldom equal."""
        return np.where(_lengths(column) == len(self.means), 0.0, np.nan)

    def is_unknown(self, column: Column) -> bool:
        return not (self.has_gaps or _lengths(column).any())


def _lengths(column: Column) -> Indices:
    return np.fromiter(map(len, column.vectors), np.intp)


def _matrix(column: Column, width: int) -> Array:
    """Return the (width, rows) numbers, with NaN for any other cell and for an infinity."""
    gap = np.full(width, np.nan)
    values = np.array([own if len(own) == width else gap for own in column.vectors]).T
    return np.where(np.abs(values) <= LARGEST, values, np.nan)
