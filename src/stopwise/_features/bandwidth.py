"""The variance behind gamma="scale", which a few extreme cells must not decide.

It is the variance of all entries of X, as in scikit-learn's SVC. But if a few outlying rows make up
most of it, they are left out. Each statistic adds up over chunks of rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._operators.arrays import as_dense
from stopwise._operators.devices import fetch
from stopwise._operators.feature_matrix import FeatureMatrix
from stopwise._operators.linear import LinearFeatures
from stopwise._types import Array, Matrix

# A row is an outlier if its squared distance from a typical row is over 25 times that of nine
# tenths of the rows.
_QUANTILE, _OUTLYING = 0.9, 25.0
# Outliers are left out only if they raise the variance by this factor. Ordinary skewed columns have
# outliers too, but those raise it less, and a kernel that is a little too wide does no harm.
_INFLATION = 4.0
# Columns dominate if each has this many times the variance of all the others together, which is ten
# times their spread.
_DOMINANT, _MOST_NAMED = 99.0, 5


@dataclass(frozen=True)
class ColumnMoments:
    """The weighted mean and variance of each column."""

    weight: float
    levels: Array  # entries of X, subtracted first so that a constant has exactly zero variance
    means: Array  # relative to `levels`
    variances: Array

    @classmethod
    def of(cls, operator: FeatureMatrix, weights: Array) -> "ColumnMoments":
        """Compute the moments. At least one weight must be positive."""
        means = operator.mean_row(shares := weights / weights.sum())
        variances = np.maximum(operator.mean_squares(shares) - means**2, 0)
        return cls(float(weights.sum()), operator.shift, means, variances)

    def __add__(self, other: "ColumnMoments") -> "ColumnMoments":
        weight = self.weight + other.weight
        share, gaps = other.weight / weight, (other.levels - self.levels) + other.means - self.means
        variances = (1 - share) * (self.variances + share * gaps**2) + share * other.variances
        return ColumnMoments(weight, self.levels, self.means + share * gaps, variances)

    @property
    def pooled_variance(self) -> float:
        """The variance of all entries together, which counts differences between columns too."""
        means = (self.levels - self.levels[0]) + self.means
        each = np.full_like(means, self.weight / len(means))
        deviations = means - np.average(means, weights=each)
        return float(np.average(self.variances + deviations**2, weights=each))

    @property
    def dominant_columns(self) -> list[int]:
        """The columns, at most half of those that vary, that each outweigh all the others."""
        # A mean far from the other columns' widens the kernel just as a large variance does.
        means = self.levels + self.means
        shares = self.variances + (means - means[np.abs(means).argmin()]) ** 2
        order = np.argsort(-shares, kind="stable")
        others = np.cumsum(shares[order[:0:-1]])[::-1]
        is_gap = shares[order[:-1]] / _DOMINANT > others
        for last in np.flatnonzero(is_gap[: max(np.count_nonzero(self.variances) // 2, 1)])[::-1]:
            if self.variances[order[last + 1 :]].any():
                return list(map(int, order[: last + 1]))
        return []


class Cell(NamedTuple):
    """An entry of X. Cells compare by their first field."""

    deviation: float  # from a typical value of its column
    row: int
    column: int
    value: float


@dataclass(frozen=True)
class Spread:
    """The moments of some rows, with and without their outliers."""

    of_all: ColumnMoments
    of_inliers: ColumnMoments
    farthest: Cell  # in the row that is farthest from a typical one

    @classmethod
    def of(cls, X: Matrix, weights: Array, first: int = 0) -> "Spread":
        """Measure rows that are numbered from `first`. At least one weight must be positive."""
        operator = LinearFeatures.of(X, weights, may_shift=True).operator(X)
        squares = operator.squared_lengths() * (weights > 0)
        usual = np.quantile(squares, _QUANTILE, weights=weights, method="inverted_cdf")
        is_inlier = (squares <= _OUTLYING * usual) | (usual == 0)
        of_all = ColumnMoments.of(operator, weights)
        of_inliers = of_all if is_inlier.all() else ColumnMoments.of(operator, weights * is_inlier)
        row = int(squares.argmax())
        deviations = fetch(as_dense(operator.take(slice(row, row + 1))))[0]
        column = int(np.abs(deviations).argmax())
        value = deviations[column] + operator.shift[column]
        return cls(of_all, of_inliers, Cell(abs(deviations[column]), first + row, column, value))

    def __add__(self, other: "Spread") -> "Spread":
        farthest = max(self.farthest, other.farthest)
        return Spread(self.of_all + other.of_all, self.of_inliers + other.of_inliers, farthest)

    @property
    def has_extremes(self) -> bool:
        """Whether outliers make up most of the variance."""
        return self.of_all.pooled_variance > _INFLATION * self.of_inliers.pooled_variance > 0

    def diagnostics(self, names: Sequence[str] | None) -> list[Diagnostic]:
        """Name any cell or column that dominates the distances between rows."""

        def named(column: int) -> str:
            return f"column {column if names is None else repr(str(names[column]))}"

        found = []
        if self.has_extremes:
            _, row, column, value = self.farthest
            fact = (
                f"A few extreme values make up most of the variance of X. The largest is "
                f"{value:.6g}, in {named(column)} of row {row:,}."
            )
            advice = "If they are mistakes, correct or remove them. If not, transform the column."
            found.append(Diagnostic("extreme_values", fact, advice))
        if columns := (self.of_inliers if self.has_extremes else self.of_all).dominant_columns:
            listed = ", ".join(map(named, columns[:_MOST_NAMED]))
            if len(columns) > _MOST_NAMED:
                listed += f" and {len(columns) - _MOST_NAMED:,} more"
            fact = (
                f"The values in {listed} are far larger than in the other columns. They "
                "decide the kernel's width, which is then too large for the other columns."
            )
            advice = "Standardise the features, or remove the column if it is an identifier."
            found.append(Diagnostic("dominant_column", fact, advice))
        return found
