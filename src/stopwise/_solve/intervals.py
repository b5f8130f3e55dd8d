"""Prediction intervals, of one width or of a width that suits each row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stopwise._caching import remembers_last
from stopwise._engines.path import ScoredRows
from stopwise._records import record
from stopwise._solve.residuals import Residuals, checked_coverage
from stopwise._types import Array, Mask

KINDS = "constant", "adaptive"
# Quantiles are taken in windows of at least this many rows, which overlap by half.
_WINDOW_ROWS, _MOST_WINDOWS = 200, 10
_FAR = 1e100  # past any limit, but finite, so that it can be interpolated
LEAST_ROOT = 0.2  # so no row's spread is below 4% of the mean absolute residual
_ROUNDING = 8 * float(np.finfo(np.float64).eps)  # the relative error of a few operations


@record
@dataclass(frozen=True)
class Adaptive:
    """One target's residuals, each divided by a spread that was learned without its row.

    The bounds are quantiles of those scores, among the rows with a similar prediction. That is
    locally weighted conformal prediction (Lei and others, 2018), within overlapping strata.
    """

    knots: Array  # predictions, ascending
    roots: Array  # the square root of the relative spread at each, before X corrects it
    predictions: Array  # of the held-out rows, slightly blurred, and ascending
    scores: Array
    weights: Array | None  # None if they are all equal
    is_zero: Mask | None  # of the targets, under a loss that expects zeros
    growth: float  # past the last knot, the spread grows as the prediction to this power

    def offsets(self, predictions: Array, corrections: Array | float, coverage: float) -> Array:
        """Return what to add to the predictions for their (2, rows) lower and upper bounds."""
        spreads = spreads_of(np.interp(predictions, self.knots, self.roots), corrections)
        if self.growth and self.knots[-1] > 0:
            spreads *= np.maximum(predictions / self.knots[-1], 1) ** self.growth
        return spreads * self._quantiles(predictions, coverage)

    def are_covered(self, coverage: float) -> Mask:
        """Mark the held-out rows that are within their own intervals."""
        lower, upper = self._quantiles(self.predictions, coverage)
        return np.asarray((lower <= self.scores) & (self.scores <= upper))

    def _quantiles(self, predictions: Array, coverage: float) -> Array:
        centres, sides = self._windows(coverage)
        below, above = (np.interp(predictions, centres, own) for own in sides)
        return np.stack([-below, above])

    @remembers_last
    def _windows(self, coverage: float) -> tuple[Array, Array]:
        """Return each window's middle prediction, and the (2, windows) sizes of its sides."""
        everything = self._window(slice(None))
        level, needed = _for_each_side(coverage, everything)
        count = min(max(everything.n_rows // max(_WINDOW_ROWS, needed), 1), _MOST_WINDOWS)
        edges = np.arange(2 * count + 1) * len(self.scores) // (2 * count)
        centres, quantiles = [], []
        for rows in map(slice, edges[:-2], edges[2:]):
            own = self._window(rows)  # uneven weights can leave it too few rows
            centres.append(np.median(self.predictions[rows]))
            own = own if own.n_rows >= needed else everything
            # If the lower tail is all zeros, the bound is 0, and the upper tail takes every miss.
            from_zero = self.is_zero is not None and self.is_zero[rows].mean() > 1 - level
            quantiles.append([_FAR, own.radius(coverage)[1]] if from_zero else own.radius(level))
        return np.array(centres), np.array(quantiles).clip(0).T

    def _window(self, rows: slice) -> Residuals:
        scores = self.scores[rows]
        weights = np.ones_like(scores) if self.weights is None else self.weights[rows]
        return Residuals.of(ScoredRows(None, weights, scores[None]), np.array([-scores, scores]))


@record
@dataclass(frozen=True)
class Intervals:
    """How to bound each target around its prediction."""

    calibration: Residuals | Sequence[Adaptive]
    #: The values that no target passes: a number, or (targets, 1) of them.
    lowest: Array | float = -math.inf
    highest: Array | float = math.inf
    is_logged: bool = False  # whether the residuals are those of the logarithms

    @property
    def kind(self) -> str:
        return "constant" if isinstance(self.calibration, Residuals) else "adaptive"

    def bounds(
        self, predictions: Array, coverage: float, corrections: Array | None = None
    ) -> Array:
        """Return (2, targets, rows) bounds. `corrections` is what X says of the spreads."""
        coverage = checked_coverage(coverage)
        centres = np.log(predictions) if self.is_logged else predictions
        if isinstance(self.calibration, Residuals):
            # Logarithms are often far from symmetric, so theirs has a row of sizes for each side.
            level = _for_each_side(coverage, self.calibration)[0] if self.is_logged else coverage
            radii = self.calibration.radius(level).clip(0).reshape(-1, len(centres), 1)
            offsets = radii * np.reshape([-1, 1], (2, 1, 1))
        else:
            added = np.zeros(len(centres)) if corrections is None else corrections
            each = zip(self.calibration, centres, added, strict=True)
            offsets = np.stack([own.offsets(at, more, coverage) for own, at, more in each], axis=1)
        lower, upper = predictions * np.exp(offsets) if self.is_logged else predictions + offsets
        # Targets have ties, and a bound that should equal them must not be rounded to the inside.
        lower -= _ROUNDING * (np.abs(lower) + np.abs(predictions))
        upper += _ROUNDING * (np.abs(upper) + np.abs(predictions))
        return self.within_limits(np.stack([lower, upper]), predictions)

    def within_limits(self, bounds: Array, predictions: Array) -> Array:
        """Make each interval hold its prediction, and some value that the target can have."""
        lowest = np.maximum(self.lowest, 0) if self.is_logged else self.lowest
        lower, upper = np.minimum(np.maximum(bounds, lowest), self.highest)
        return np.stack([np.minimum(lower, predictions), np.maximum(upper, predictions)])


def _for_each_side(coverage: float, residuals: Residuals) -> tuple[float, int]:
    """Return the coverage of one side and the rows that it needs, unless those are too few."""
    needed = math.ceil(round((1 + coverage) / (1 - coverage), 6))
    if residuals.n_rows < needed:
        raise residuals.too_few(coverage, needed)
    return (1 + coverage) / 2, needed


def rounded_back(values: Array | float, sizes: Array | float) -> Array:
    """Restore values of under ten digits, after arithmetic with numbers of these sizes."""
    unit = 10 ** np.floor(9 - np.log10(np.where(sizes, sizes, 1))).clip(0, 22)  # which is exact
    nearest = np.round(values * unit) / unit
    return np.where(np.isclose(nearest, values, 0, _ROUNDING * sizes), nearest, values)


def spreads_of(roots: Array, corrections: Array | float) -> Array:
    """Change the roots by these shares of themselves, and square them. A fall is damped."""
    factors = np.exp(np.minimum(corrections, 0)) + np.maximum(corrections, 0)
    spreads: Array = np.maximum(roots * factors, LEAST_ROOT) ** 2
    return spreads
