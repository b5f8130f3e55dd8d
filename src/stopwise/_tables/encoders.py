"""Turning columns into features. The fields and arithmetic here are part of the file format."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias

import numpy as np
from scipy import sparse

from stopwise._diagnostics import Diagnostic
from stopwise._memory import Budget, blocks
from stopwise._tables.labels import in_order, places_among
from stopwise._tables.text import counted, listing, quote
from stopwise._threads import thread_map
from stopwise._types import Array, Indices, Mask, Matrix

if TYPE_CHECKING:  # loading a model does not need pandas
    from stopwise._tables.column import Column, Numbers

MOST_CATEGORIES = 100_000
_PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}
# A value this many times the training range beyond it is more likely a slip than a measurement.
_FAR = 3
_UNITS = "Check its units before you trust those predictions."
_CACHED = 2**15  # values whose temporaries stay in cache


@dataclass(frozen=True)
class Number:
    """A standardised number. A missing one is the mean, with a feature that says so."""

    kind: ClassVar = "number"
    column: str
    mean: float
    scale: float
    low: float
    high: float
    has_gaps: bool
    symbol: str  # of a currency, or %

    @classmethod
    def learn(cls, name: str, numbers: "Numbers", weights: Array | None, symbol: str = "") -> Self:
        """Measure numbers that are not all missing."""
        values, (low, high, has_gaps) = numbers
        if has_gaps:
            is_known = ~np.isnan(values)
            values, weights = values[is_known], None if weights is None else weights[is_known]
        mean, variance = float(np.average(values, weights=weights)), 0.0
        for rows in blocks(len(values), 1, _CACHED):
            deviations = values[rows] - mean
            weighted = deviations if weights is None else deviations * weights[rows]
            variance += float(deviations @ weighted)
        scale = math.sqrt(variance / (len(values) if weights is None else weights.sum()))
        return cls(name, mean, scale if low < high and scale else 1.0, low, high, has_gaps, symbol)

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return [self.column, *[f"{self.column} is missing"] * self.has_gaps]

    def fill(self, features: Array, column: "Column") -> list[Diagnostic]:
        """Write a column's features into zeros of shape (features, rows)."""
        diagnostics = self.standardise(features, column.measured, column)
        symbols = self.symbol, column.symbol
        if symbols[0] != symbols[1] and (all(symbols) or "%" in symbols):
            then, now = (f"with {symbol}" if symbol else "with no sign" for symbol in symbols)
            fact = f"{quote(self.column)} was written {then} in training, but here {now}."
            diagnostics.append(Diagnostic("changed_symbol", fact, _UNITS))
        return diagnostics

    def standardise(
        self, features: Array, numbers: "Numbers", column: "Column"
    ) -> list[Diagnostic]:
        """Write the features of the numbers that a column stands for."""
        values, (low, high, has_gaps) = numbers
        diagnostics = []
        for rows in blocks(len(values), 1, _CACHED):
            np.multiply(values[rows] - self.mean, 1 / self.scale, out=features[0, rows])
        if has_gaps:
            features[1:] = is_gap = np.isnan(values)
            features[0, is_gap] = 0
            diagnostics += _unexpected_missing(self, is_gap)
        margin = _FAR * (self.high - self.low) or math.inf
        if low < self.low - margin or high > self.high + margin:
            is_far = (values < self.low - margin) | (values > self.high + margin)
            fact = f"{column.cite(is_far)}, far outside its range in training."
            diagnostics.append(Diagnostic("out_of_range", fact, _UNITS))
        return diagnostics


@dataclass(frozen=True)
class Category:
    """A 0 or 1 for each label. One that training never saw has none, which is their average."""

    kind: ClassVar = "category"
    column: str
    levels: list[str]
    has_gaps: bool

    @classmethod
    def learn(cls, column: "Column") -> Self:
        """List a column's labels."""
        codes, distinct = column.labels
        if len(distinct) > MOST_CATEGORIES:
            raise ValueError(
                f"Column {quote(column.name)} has {len(distinct):,} categories, and the most is "
                f"{MOST_CATEGORIES:,}. Leave it out with --ignore, or give it as --group."
            )
        return cls(column.name, in_order(distinct.tolist()), bool(np.any(codes < 0)))

    @property
    def names(self) -> list[str]:
        """The features' names."""
        names = [f"{self.column} = {level}" for level in self.levels]
        return names + [f"{self.column} is missing"] * self.has_gaps

    def fill(self, features: Array, column: "Column") -> list[Diagnostic]:
        """Write a column's features into zeros of shape (features, rows)."""
        ones, diagnostics = self.ones(column)
        features[ones] = 1
        return diagnostics

    def ones(self, column: "Column") -> tuple[tuple[Indices, Indices], list[Diagnostic]]:
        """Return the feature and the row of each 1."""
        places, unseen = places_among(self.levels, column)
        diagnostics = _unexpected_missing(self, column.labels.codes < 0)
        if unseen:
            fact = (
                f"{quote(self.column)} has {counted(len(unseen), 'category', 'categories')} that "
                f"training did not have: {listing(unseen)}. Each counts as none of the known ones."
            )
            diagnostics.append(Diagnostic("unseen_categories", fact))
        if self.has_gaps:
            places[column.labels.codes < 0] = len(self.levels)
        rows = np.flatnonzero(places >= 0)
        return (places[rows], rows), diagnostics


@dataclass(frozen=True)
class Date:
    """Elapsed time, and the point in each cycle that the training rows have been round."""

    kind: ClassVar = "date"
    column: str
    trend: Number | None
    cycles: list[str]
    day_first: bool | None  # how training wrote it, for a few later rows that do not show

    @classmethod
    def learn(cls, column: "Column", weights: Array | None, *, has_trend: bool) -> Self:
        """See which cycles a column's dates cover, and resolve."""
        days = column.days()
        known = np.unique(days.values[~np.isnan(days.values)])
        span, gap = np.ptp(known), np.diff(known).min(initial=math.inf)
        cycles = [
            name for name, period in _PERIODS.items() if span >= 1.5 * period and gap < 0.9 * period
        ]
        trend = Number.learn(column.name, days, weights) if has_trend and span else None
        return cls(column.name, trend, cycles, column.day_first)

    @property
    def names(self) -> list[str]:
        """The features' names."""
        cycles = [name for cycle in self.cycles for name in _wave_names(self.column, cycle)]
        return (self.trend.names if self.trend else []) + cycles

    def fill(self, features: Array, column: "Column") -> list[Diagnostic]:
        """Write a column's features into zeros of shape (features, rows)."""
        days, start = column.days(self.day_first), len(self.trend.names) if self.trend else 0
        if self.cycles:
            features[start:] = np.vstack([_waves(days.values / _PERIODS[c]) for c in self.cycles])
        return self.trend.standardise(features[:start], days, column) if self.trend else []


@dataclass(frozen=True)
class Clock:
    """The point in the day."""

    kind: ClassVar = "time of day"
    column: str

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return _wave_names(self.column, "day")

    def fill(self, features: Array, column: "Column") -> list[Diagnostic]:
        """Write a column's features into zeros of shape (features, rows)."""
        features[:] = _waves(column.clock())
        return []


Encoder: TypeAlias = Number | Category | Date | Clock


def feature_matrix(
    encoders: Sequence[Encoder], columns: Sequence["Column"]
) -> tuple[Matrix, list[Diagnostic]]:
    """Return the matrix of features, and diagnostics for cells that are unlike those in training.

    The matrix is sparse if most of its entries are the zeros of one-hot categories. Encoders return
    their diagnostics, because a warning from a worker thread could not point at the caller's line.
    """
    n_rows, widths = len(columns[0].cells), [len(encoder.names) for encoder in encoders]
    n_filled = sum(1 if e.kind == "category" else n for e, n in zip(encoders, widths, strict=True))
    if sum(widths) > max(10 * n_filled, 200):
        parts, diagnostics = zip(*map(_sparse_block, encoders, columns), strict=True)
        return sparse.csr_array(sparse.vstack(parts).T), list(chain(*diagnostics))

    purpose = f"Encoding {n_rows:,} rows as {sum(widths):,} features"
    Budget.of(None).require(n_rows * sum(widths), purpose, "Take fewer rows or columns.")
    features = np.zeros((sum(widths), n_rows))
    jobs = zip(encoders, np.split(features, np.cumsum(widths)[:-1]), columns, strict=True)
    by_column = thread_map(lambda job: job[0].fill(*job[1:]), jobs, 10 * n_rows)
    return features.T, list(chain(*by_column))


def _sparse_block(encoder: Encoder, column: "Column") -> tuple[sparse.coo_array, list[Diagnostic]]:
    shape = len(encoder.names), len(column.cells)
    if isinstance(encoder, Category):
        ones, diagnostics = encoder.ones(column)
        return sparse.coo_array((np.ones(len(ones[0])), ones), shape), diagnostics
    diagnostics = encoder.fill(features := np.zeros(shape), column)
    return sparse.coo_array(features), diagnostics


def _waves(turns: Array) -> Array:
    """Return two harmonics of a cycle. They are zero, their mean, where there is no value."""
    angles = 2 * np.pi * (turns % 1) * np.array([[1], [2]])
    return np.asarray(np.nan_to_num(np.vstack([np.sin(angles), np.cos(angles)])))


def _wave_names(column: str, cycle: str) -> list[str]:
    periods = cycle, f"half {cycle}"
    return [f"{column}: {wave} over the {period}" for wave in ("sin", "cos") for period in periods]


def _unexpected_missing(encoder: Number | Category, is_missing: Mask) -> list[Diagnostic]:
    if encoder.has_gaps or not (count := int(np.count_nonzero(is_missing))):
        return []
    fact = (
        f"{quote(encoder.column)} has no value in {counted(count, 'row')}, and always had one "
        "in training. Each gap counts as an average value."
    )
    return [Diagnostic("unexpected_missing", fact)]
