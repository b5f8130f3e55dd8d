"""What a kernel must learn from the rows before it can be evaluated: their spread, and centres.

The findings on separate runs of rows add up to those on all of them, however they were cut.
"""

import math
from dataclasses import astuple, dataclass

import numpy as np
from scipy import sparse

from stopwise._operators.arrays import fetched_rows
from stopwise._operators.linear import LinearFeatures
from stopwise._random import uniform_by_position
from stopwise._types import Array, Indices, Matrix


@dataclass(frozen=True)
class Spread:
    """The weighted mean and variance of all entries of X."""

    weight: float
    level: float  # one of the entries, from which a constant X has a variance of exactly zero
    mean: float  # less the level
    variance: float

    @classmethod
    def of(cls, X: Matrix, weights: Array) -> "Spread":
        """Measure rows of which some have weight."""
        columns = LinearFeatures.of(X, weights, may_shift=True)
        operator, shares = columns.operator(X), weights / weights.sum()
        means = operator.mean_row(shares)
        variances = np.maximum(operator.mean_squares(shares) - means**2, 0)
        each = np.full_like(means, weights.sum() / len(means))
        return cls._pooled(each, columns.shift, means, variances)

    def __add__(self, other: "Spread") -> "Spread":
        return self._pooled(*np.transpose([astuple(self), astuple(other)]))

    def gamma(self, kernel: str, n_columns: int) -> float:
        """Return 1 / (n_columns * variance).

        The Laplacian kernel's distance is not squared, so it takes the standard deviation instead.
        """
        spread = math.sqrt(self.variance) if kernel == "laplacian" else self.variance
        return 1 / (n_columns * spread) if spread > 0 else 1.0

    @classmethod
    def _pooled(cls, weights: Array, levels: Array, means: Array, variances: Array) -> "Spread":
        means = (levels - levels[0]) + means
        mean = np.average(means, weights=weights)
        variance = np.average(variances + (means - mean) ** 2, weights=weights)
        return cls(*map(float, (weights.sum(), levels[0], mean, variance)))


@dataclass(frozen=True)
class Draw:
    """A weighted sample without replacement: the first rows to ring, on exponential clocks."""

    size: int
    times: Array
    indices: Indices  # ascending
    rows: Matrix

    @classmethod
    def of(cls, X: Matrix, weights: Array, size: int, seed: int, first: int = 0) -> "Draw":
        """Draw up to `size` of the rows that have weight. They are numbered from `first`."""
        used = np.flatnonzero(weights)
        with np.errstate(over="ignore"):
            times = -np.log1p(-uniform_by_position(seed, first, len(weights))[used]) / weights[used]
        drawn = _earliest(times, size)
        return cls(size, times[drawn], first + used[drawn], fetched_rows(X, used[drawn]))

    def __add__(self, later: "Draw") -> "Draw":
        drawn = _earliest(times := np.append(self.times, later.times), self.size)
        stack = sparse.vstack if sparse.issparse(self.rows) else np.vstack
        indices, rows = np.append(self.indices, later.indices), stack([self.rows, later.rows])
        return Draw(self.size, times[drawn], indices[drawn], rows[drawn])


@dataclass(frozen=True)
class Survey:
    """Both findings, from one pass."""

    spread: Spread
    draw: Draw

    def __add__(self, later: "Survey") -> "Survey":
        return Survey(self.spread + later.spread, self.draw + later.draw)


def _earliest(times: Array, count: int) -> Indices:
    return np.sort(np.argpartition(times, min(count, len(times)) - 1)[:count])
