"""Encoding columns as features. The arithmetic is part of the model file format."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar, Self, TypeAlias

import numpy as np
from scipy import sparse

from stopwise._columns.column import FEWEST_SHARING, Column, Numbers
from stopwise._columns.free_text import Text
from stopwise._diagnostics import Diagnostic
from stopwise._memory import Budget, blocks
from stopwise._records import record
from stopwise._text import counted, natural_sort, quote, quote_list
from stopwise._threads import thread_map
from stopwise._types import Array, Indices, Mask, Matrix

MOST_CATEGORIES = 100_000
RARE = "(rare)"  # what users see in place of the labels that are pooled
_PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}
CHECK_UNITS = "Check its units before you trust those predictions."
_BLOCK = 2**15  # long columns are processed in blocks of this length, which fit in the cache


@record
@dataclass(frozen=True)
class Number:
    """Standardises a number. A missing one becomes the mean, and sets an indicator feature."""

    kind: ClassVar = "number"
    column: str
    mean: float
    scale: float
    low: float
    high: float
    has_gaps: bool  # whether training had missing values; only then is there an indicator
    symbol: str  # the currency or per cent sign in training, or ""

    @classmethod
    def fit(cls, name: str, numbers: Numbers, weights: Array | None, symbol: str = "") -> Self:
        """Compute the mean, standard deviation and range. At least one number must be present."""
        values, (low, high, has_missing) = numbers
        if has_missing:
            is_known = ~np.isnan(values)
            values, weights = values[is_known], None if weights is None else weights[is_known]
        mean, variance = float(np.average(values, weights=weights)), 0.0
        for rows in blocks(len(values), 1, _BLOCK):
            deviations = values[rows] - mean
            weighted = deviations if weights is None else deviations * weights[rows]
            variance += float(deviations @ weighted)
        scale = math.sqrt(variance / (len(values) if weights is None else weights.sum()))
        return cls(
            name, mean, scale if low < high and scale else 1.0, low, high, has_missing, symbol
        )

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return [self.column, *[f"{self.column} is missing"] * self.has_gaps]

    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        """Fill `features`, which is zeros of shape (features, rows). Return any diagnostics."""
        diagnostics = self.standardise(features, column.parsed_numbers)
        symbols = self.symbol, column.symbol
        if symbols[0] != symbols[1] and (all(symbols) or "%" in symbols):
            then, now = (f"with {symbol}" if symbol else "with no sign" for symbol in symbols)
            fact = f"{quote(self.column)} was written {then} in training, but here {now}."
            diagnostics.append(Diagnostic("changed_symbol", fact, CHECK_UNITS))
        return diagnostics

    def standardise(self, features: Array, numbers: Numbers) -> list[Diagnostic]:
        """Write the features of `numbers`. Return any diagnostics."""
        values, (_, _, has_missing) = numbers
        diagnostics = []
        for rows in blocks(len(values), 1, _BLOCK):
            np.multiply(values[rows] - self.mean, 1 / self.scale, out=features[0, rows])
        if has_missing:
            features[1:] = is_missing = np.isnan(values)
            features[0, is_missing] = 0
            diagnostics += _unexpected_missing(self, is_missing)
        return diagnostics


@record
@dataclass(frozen=True)
class Category:
    """One-hot encodes labels. Rare labels share one feature, which unseen labels get too.

    If training had no rare label, an unseen one gets all zeros, and so counts as the average.
    """

    kind: ClassVar = "category"
    column: str
    levels: list[str]
    has_gaps: bool  # whether training had missing values, which then have their own feature
    rare_share: float = 0.0  # of the training rows, whose labels are not among the levels

    @classmethod
    def fit(cls, column: Column) -> Self:
        """Collect a column's labels, unless they are too many."""
        if (count := len(column.labels.distinct)) > MOST_CATEGORIES:
            raise ValueError(
                f"Column {quote(column.name)} has {count:,} categories, and the most is "
                f"{MOST_CATEGORIES:,}. Leave it out with --ignore, or give it as --group."
            )
        return cls.of_commonest(column)

    @classmethod
    def of_commonest(cls, column: Column) -> Self:
        """Collect as many labels as a category may have, of those that enough rows share."""
        (codes, distinct), counts = column.labels, column.labels.counts
        common = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
        shared = distinct.iloc[common[counts[common] >= FEWEST_SHARING]]
        levels = natural_sort(shared[shared != RARE].tolist())
        # A rare spelling of a level is matched to that level, so it does not count as rare.
        is_rare = len(levels) < len(distinct) and (column.indices_in(levels)[0] < 0) & (codes >= 0)
        return cls(column.name, levels, bool(np.any(codes < 0)), float(np.mean(is_rare)))

    @property
    def has_rare(self) -> bool:
        """Whether the last feature is that of the rare labels."""
        return self.rare_share > 0

    @property
    def values(self) -> list[str | None]:
        """What each feature stands for. None is a missing value."""
        return [*self.levels, *[None] * self.has_gaps, *[RARE] * self.has_rare]

    @property
    def names(self) -> list[str]:
        """The features' names."""
        endings = ("is missing" if value is None else f"= {value}" for value in self.values)
        return [f"{self.column} {ending}" for ending in endings]

    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        """Fill `features`, which is zeros of shape (features, rows). Return any diagnostics."""
        ones, diagnostics = self.ones(column)
        features[ones] = 1
        return diagnostics

    def ones(self, column: Column) -> tuple[tuple[Indices, Indices], list[Diagnostic]]:
        """Return the (features, rows) indices of the entries that are 1, and any diagnostics."""
        (indices, unseen), is_missing = column.indices_in(self.levels), column.labels.codes < 0
        if self.has_rare:
            indices[(indices < 0) & ~is_missing] = len(self.levels) + self.has_gaps
        if self.has_gaps:
            indices[is_missing] = len(self.levels)
        rows, diagnostics = np.flatnonzero(indices >= 0), _unexpected_missing(self, is_missing)
        return (indices[rows], rows), diagnostics + self._unseen(unseen)

    def _unseen(self, labels: list[str]) -> list[Diagnostic]:
        if not labels:
            return []
        count = counted(len(labels), "category", "categories")
        fact = f"{quote(self.column)} has {count} that training did not have"
        outcome = "Each counts as none of the known ones."
        if self.has_rare:
            fact += f", or had in under {FEWEST_SHARING} rows"
            outcome = "They all count as one rare category."
        quoting, discreet = f"{fact}: {quote_list(labels)}. {outcome}", f"{fact}. {outcome}"
        return [Diagnostic("unseen_categories", quoting, _discreet=discreet)]


@record
@dataclass(frozen=True)
class Date:
    """Encodes dates as elapsed time, and as their phase in the yearly, weekly and daily cycles."""

    kind: ClassVar = "date"
    column: str
    trend: Number | None
    cycles: list[str]
    day_first: bool | None  # the order in training, used for later tables that do not show theirs

    @classmethod
    def fit(cls, column: Column, weights: Array | None, *, has_trend: bool) -> Self:
        """Use each cycle that fits 1.5 times into the dates' span, and exceeds their least gap."""
        days = column.days()
        known = np.unique(days.values[~np.isnan(days.values)])
        span, gap = np.ptp(known), np.diff(known).min(initial=math.inf)
        cycles = [
            name for name, period in _PERIODS.items() if span >= 1.5 * period and gap < 0.9 * period
        ]
        trend = Number.fit(column.name, days, weights) if has_trend and span else None
        return cls(column.name, trend, cycles, column.day_first)

    @property
    def names(self) -> list[str]:
        """The features' names."""
        cycles = [name for cycle in self.cycles for name in _harmonic_names(self.column, cycle)]
        return (self.trend.names if self.trend else []) + cycles

    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        """Fill `features`, which is zeros of shape (features, rows). Return any diagnostics."""
        days, start = column.days(self.day_first), len(self.trend.names) if self.trend else 0
        if self.cycles:
            features[start:] = np.vstack(
                [_harmonics(days.values / _PERIODS[c]) for c in self.cycles]
            )
        return self.trend.standardise(features[:start], days) if self.trend else []


@record
@dataclass(frozen=True)
class Clock:
    """Encodes times of day as their phase in the daily cycle."""

    kind: ClassVar = "time of day"
    column: str

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return _harmonic_names(self.column, "day")

    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        """Fill `features`, which is zeros of shape (features, rows). Return any diagnostics."""
        features[:] = _harmonics(column.clock())
        return []


Encoder: TypeAlias = Number | Category | Date | Clock | Text


def feature_matrix(
    encoders: Sequence[Encoder], columns: Sequence[Column]
) -> tuple[Matrix, list[Diagnostic]]:
    """Return the matrix of features, and diagnostics for cells that are unlike those in training.

    The matrix is sparse if most entries are the zeros of categories and text. Encoders return
    their diagnostics, because a warning from a worker thread could not point at the caller's line.
    """
    n_rows, widths = len(columns[0].cells), [len(encoder.names) for encoder in encoders]
    pairs = zip(encoders, widths, strict=True)
    n_filled = sum(1 if isinstance(encoder, Category | Text) else n for encoder, n in pairs)
    if sum(widths) > max(10 * n_filled, 200):
        parts, diagnostics = zip(*map(_sparse_block, encoders, columns), strict=True)
        return sparse.csr_array(sparse.vstack(parts).T), list(chain(*diagnostics))

    purpose = f"Encoding {n_rows:,} rows as {sum(widths):,} features"
    Budget.of(None).require(n_rows * sum(widths), purpose, "Take fewer rows or columns.")
    features = np.zeros((sum(widths), n_rows))
    jobs = zip(encoders, np.split(features, np.cumsum(widths)[:-1]), columns, strict=True)
    by_column = thread_map(lambda job: job[0].encode(*job[1:]), jobs, 10 * n_rows)
    return features.T, list(chain(*by_column))


def _sparse_block(encoder: Encoder, column: Column) -> tuple[sparse.coo_array, list[Diagnostic]]:
    shape = len(encoder.names), len(column.cells)
    if isinstance(encoder, Category):
        ones, diagnostics = encoder.ones(column)
        return sparse.coo_array((np.ones(len(ones[0])), ones), shape), diagnostics
    if isinstance(encoder, Text):
        return encoder.entries(column), []
    diagnostics = encoder.encode(features := np.zeros(shape), column)
    return sparse.coo_array(features), diagnostics


def _harmonics(phases: Array) -> Array:
    """Return the sine and cosine of two harmonics. A missing value gets 0, which is their mean."""
    angles = 2 * np.pi * (phases % 1) * np.array([[1], [2]])
    return np.asarray(np.nan_to_num(np.vstack([np.sin(angles), np.cos(angles)])))


def _harmonic_names(column: str, cycle: str) -> list[str]:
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
