"""Turning columns into features. The fields of these classes are part of the file format."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias

import numpy as np
from scipy import sparse

from stopwise._memory import Budget
from stopwise._tables.text import counted, listing, loosely, match, quote
from stopwise._threads import thread_map
from stopwise._types import Array, Indices, Matrix

if TYPE_CHECKING:  # loading a model does not need pandas
    from stopwise._tables.column import Column

MOST_CATEGORIES = 100_000
_PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}
# A value this many times the training range beyond it is more likely a slip than a measurement.
_FAR = 3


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

    @classmethod
    def learn(cls, name: str, values: Array, weights: Array) -> Self:
        """Measure values that are not all missing."""
        if has_gaps := bool(np.isnan(values.sum())):
            values, weights = values[~np.isnan(values)], weights[~np.isnan(values)]
        total = weights.sum()
        deviations = values - (mean := np.einsum("i,i", values, weights) / total)
        scale = math.sqrt(np.einsum("i,i,i", deviations, deviations, weights) / total)
        low, high = float(values.min()), float(values.max())
        return cls(name, float(mean), scale if low < high and scale else 1.0, low, high, has_gaps)

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return [self.column, *[f"{self.column} is missing"] * self.has_gaps]

    def encode(self, column: "Column") -> Array:
        """Return the features, (features, rows)."""
        values = column.numbers()
        margin = _FAR * (self.high - self.low) or math.inf
        is_far = (values < self.low - margin) | (values > self.high + margin)
        if is_far.any():
            first = np.argmax(is_far)
            _warn(
                f"{quote(self.column)} ran from {self.low:g} to {self.high:g} in training, but is "
                f"far outside that in {counted(int(is_far.sum()), 'row')}: {values[first]:g} in "
                f"row {column.cells.index[first]}. Such predictions are not to be trusted."
            )
        return self.standardise(values)

    def standardise(self, values: Array) -> Array:
        """Return the features of these values."""
        features = np.empty((1 + self.has_gaps, len(values)))
        np.subtract(values, self.mean, out=features[0])
        features[0] /= self.scale
        features[1:] = is_gap = np.isnan(values)
        if is_gap.any():
            features[0, is_gap] = 0
            if not self.has_gaps:
                _warn(
                    f"{quote(self.column)} has no value in {counted(int(is_gap.sum()), 'row')}, "
                    "which got the mean of the training rows."
                )
        return features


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

    def encode(self, column: "Column") -> sparse.coo_array:
        """Return the features, (features, rows)."""
        places, unseen = places_among(self.levels, column)
        if unseen:
            _warn(
                f"{quote(self.column)} has {counted(len(unseen), 'category', 'categories')} that "
                f"training did not have: {listing(unseen)}. Each counts as none of the known ones."
            )
        if self.has_gaps:
            places[column.labels.codes < 0] = len(self.levels)
        rows, shape = np.flatnonzero(places >= 0), (len(self.levels) + self.has_gaps, len(places))
        return sparse.coo_array((np.ones(len(rows)), (places[rows], rows)), shape)


@dataclass(frozen=True)
class Date:
    """Elapsed time, and the point in each cycle that the training rows have been round."""

    kind: ClassVar = "date"
    column: str
    trend: Number | None
    cycles: list[str]
    day_first: bool | None  # how training wrote it, for a few later rows that do not show

    @classmethod
    def learn(cls, column: "Column", weights: Array, *, has_trend: bool) -> Self:
        """See which cycles a column's dates cover, and resolve."""
        days = column.days()
        known = np.unique(days[~np.isnan(days)])
        span, gap = np.ptp(known), np.median(np.diff(known)) if len(known) > 1 else 0
        cycles = [
            name
            for name, period in _PERIODS.items()
            if span >= 1.5 * period and gap < period / 2 and np.ptp(known % period) > 1e-6
        ]
        trend = Number.learn(column.name, days, weights) if has_trend and span else None
        return cls(column.name, trend, cycles, column.day_first)

    @property
    def names(self) -> list[str]:
        """The features' names."""
        cycles = [name for cycle in self.cycles for name in _wave_names(self.column, cycle)]
        return (self.trend.names if self.trend else []) + cycles

    def encode(self, column: "Column") -> Array:
        """Return the features, (features, rows)."""
        days = column.days(self.day_first)
        trend = self.trend.standardise(days) if self.trend else np.empty((0, len(days)))
        return np.vstack([trend, *(_waves(days / _PERIODS[cycle]) for cycle in self.cycles)])


@dataclass(frozen=True)
class Clock:
    """The point in the day."""

    kind: ClassVar = "time of day"
    column: str

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return _wave_names(self.column, "day")

    def encode(self, column: "Column") -> Array:
        """Return the features, (features, rows)."""
        return _waves(column.clock())


Encoder: TypeAlias = Number | Category | Date | Clock


def feature_matrix(encoders: Sequence[Encoder], columns: Sequence["Column"]) -> Matrix:
    """Return the features side by side, as a sparse matrix if categories make most of them zero."""
    pairs, n_rows = list(zip(encoders, columns, strict=True)), len(columns[0].cells)
    widths = [len(encoder.names) for encoder in encoders]
    n_filled = sum(1 if e.kind == "category" else n for e, n in zip(encoders, widths, strict=True))
    if sum(widths) > max(10 * n_filled, 200):
        blocks = [sparse.coo_array(encoder.encode(column)) for encoder, column in pairs]
        return sparse.csr_array(sparse.vstack(blocks).T)

    purpose = f"Encoding {n_rows:,} rows as {sum(widths):,} features"
    Budget.of(None).require(n_rows * sum(widths), purpose, "Take fewer rows or columns.")
    features, ends = np.empty((sum(widths), n_rows)), np.cumsum(widths)

    def fill(place: int) -> None:
        block = encoders[place].encode(columns[place])
        block = block if isinstance(block, np.ndarray) else block.toarray()
        features[ends[place] - widths[place] : ends[place]] = block

    thread_map(fill, range(len(pairs)), n_rows * 10)
    return features.T


def in_order(labels: list[str]) -> list[str]:
    """Sort labels as a person would: numbers by size, and words whatever their case."""

    def key(label: str) -> tuple[float, str, str]:
        plain = loosely(label)
        is_number = plain.removeprefix("-").replace(".", "", 1).isdecimal()
        return float(plain) if is_number else math.inf, plain, label

    return sorted(labels, key=key)


def places_among(levels: Sequence[str], column: "Column") -> tuple[Indices, list[str]]:
    """Return each row's place in `levels`, or -1; and the labels that are not there."""
    codes, distinct = column.labels
    labels = distinct.tolist()
    places = [found[0] if len(found) == 1 else -1 for found in match(labels, levels)]
    unseen = [label for label, place in zip(labels, places, strict=True) if place < 0]
    return np.array([*places, -1])[codes], unseen


def _waves(turns: Array) -> Array:
    """Return two harmonics of a cycle. They are zero, their mean, where there is no value."""
    angles = 2 * np.pi * (turns % 1) * np.array([[1], [2]])
    return np.asarray(np.nan_to_num(np.vstack([np.sin(angles), np.cos(angles)])))


def _wave_names(column: str, cycle: str) -> list[str]:
    periods = cycle, f"half {cycle}"
    return [f"{column}: {wave} over the {period}" for wave in ("sin", "cos") for period in periods]


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=3)
