"""Prediction intervals and quantiles, of one width or of a width that suits each row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stopwise._caching import cached_property, remembers_last
from stopwise._engines.path import ScoredRows
from stopwise._records import record
from stopwise._solve.residuals import Residuals, checked_coverage
from stopwise._types import Array, Mask

KINDS = "constant", "adaptive"
# Quantiles are taken in windows of at least this many rows, which overlap by half.
_WINDOW_ROWS, _MOST_WINDOWS = 200, 10
_FAR = 1e100  # past any limit, but finite, so that it can be interpolated
_LEAST_COVERAGE = 1e-9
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
        return self._spreads(predictions, corrections) * self._sides(predictions, coverage)

    def quantile_offsets(
        self, predictions: Array, corrections: Array | float, levels: tuple[float, ...]
    ) -> Array:
        """Return what to add to the predictions for their (levels, rows) quantiles."""
        scores = [np.interp(predictions, *curve) for curve in self._curves(levels)]
        return self._spreads(predictions, corrections) * np.array(scores)

    def are_covered(self, coverage: float) -> Mask:
        """Mark the held-out rows that are within their own intervals."""
        lower, upper = self._sides(self.predictions, coverage)
        return np.asarray((lower <= self.scores) & (self.scores <= upper))

    def _spreads(self, predictions: Array, corrections: Array | float) -> Array:
        spreads = spreads_of(np.interp(predictions, self.knots, self.roots), corrections)
        if self.growth and self.knots[-1] > 0:
            spreads *= np.maximum(predictions / self.knots[-1], 1) ** self.growth
        return spreads

    def _sides(self, predictions: Array, coverage: float) -> Array:
        centres, sides = self._windows(coverage)
        below, above = (np.interp(predictions, centres, own) for own in sides)
        return np.stack([-below, above])

    @remembers_last
    def _windows(self, coverage: float) -> tuple[Array, Array]:
        """Return each window's middle prediction, and the (2, windows) sizes of its sides."""
        level, needed = _for_each_side(coverage, self.pooled)
        centres, windows, zeros = self._strata(needed)
        # If the lower tail is all zeros, the bound is 0, and the upper tail takes every miss.
        sides = [
            [_FAR, own.radius(coverage)[1]] if share > 1 - level else own.radius(level)
            for own, share in zip(windows, zeros, strict=True)
        ]
        return centres, np.array(sides).clip(0).T

    @remembers_last
    def _curves(self, levels: tuple[float, ...]) -> list[tuple[Array, Array]]:
        """Return, for each level, the windows' middle predictions and their scores at it."""
        curves = []
        for level in levels:
            centres, windows, zeros = self._strata(_rows_for(level, self.pooled))
            scores = [_signed(own, level)[0] for own in windows]
            curves.append((centres, np.where(zeros > level, -_FAR, scores)))
        return curves

    def _strata(self, needed: int) -> tuple[Array, list[Residuals], Array]:
        """Return each window's middle prediction, its residuals, and its share of zeros."""
        count = min(max(self.pooled.n_rows // max(_WINDOW_ROWS, needed), 1), _MOST_WINDOWS)
        edges = np.arange(2 * count + 1) * len(self.scores) // (2 * count)
        spans = list(map(slice, edges[:-2], edges[2:]))
        # Uneven weights can leave a window too few rows.
        windows = [own if own.n_rows >= needed else self.pooled for own in map(self._window, spans)]
        zeros = [0 if self.is_zero is None else self.is_zero[rows].mean() for rows in spans]
        centres = [np.median(self.predictions[rows]) for rows in spans]
        return np.array(centres), windows, np.array(zeros)

    @cached_property
    def pooled(self) -> Residuals:
        """The residuals of all the windows together."""
        return self._window(slice(None))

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
    is_coarse: bool = False  # whether the targets are whole numbers, and the errors are small ones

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

    def quantiles(
        self, predictions: Array, levels: tuple[float, ...], corrections: Array | None = None
    ) -> Array:
        """Return (levels, targets, rows) quantiles. Unlike bounds, they may pass the prediction."""
        centres = np.log(predictions) if self.is_logged else predictions
        if isinstance(self.calibration, Residuals):
            offsets = np.array([self._constant(self.calibration, own) for own in levels])[
                :, :, None
            ]
        else:
            added = np.zeros(len(centres)) if corrections is None else corrections
            each = zip(self.calibration, centres, added, strict=True)
            offsets = np.stack(
                [own.quantile_offsets(at, more, levels) for own, at, more in each], axis=1
            )
        return self.possible(
            predictions * np.exp(offsets) if self.is_logged else predictions + offsets
        )

    def _constant(self, residuals: Residuals, level: float) -> Array:
        """Return each target's offset. Only logarithms keep the signs of their residuals."""
        _rows_for(level, residuals)
        if self.is_logged:
            return _signed(residuals, level)
        return np.asarray(np.sign(level - 0.5) * residuals.radius(coverage_of(level)))

    def possible(self, values: Array) -> Array:
        """Return the nearest values that the target can have."""
        lowest = np.maximum(self.lowest, 0) if self.is_logged else self.lowest
        return np.minimum(np.maximum(values, lowest), self.highest)

    def within_limits(self, bounds: Array, predictions: Array) -> Array:
        """Make each interval hold its prediction, and some value that the target can have."""
        lower, upper = self.possible(bounds)
        return np.stack([np.minimum(lower, predictions), np.maximum(upper, predictions)])


def checked_levels(name: str, levels: Any) -> tuple[float, ...]:
    """Return the levels of some quantiles, which may have been given as one number."""
    each = np.ravel(levels).tolist() if np.ndim(levels) <= 1 else []
    if not (each and all(isinstance(level, float) and 0 < level < 1 for level in each)):
        raise ValueError(f"{name} takes numbers between 0 and 1, such as 0.9; got {levels!r}.")
    return tuple(each)


def coverage_of(level: float) -> float:
    """Return the coverage of the interval that ends at a quantile."""
    return max(round(abs(2 * level - 1), 12), _LEAST_COVERAGE)


def _signed(residuals: Residuals, level: float) -> Array:
    """Return a quantile of one target's residuals, which has a row of sizes for each side."""
    return residuals.radius(level)[1:] if level >= 0.5 else -residuals.radius(1 - level)[:1]


def _rows_for(level: float, residuals: Residuals, wanted: str = "") -> int:
    """Return the rows that a quantile needs, unless the residuals are fewer."""
    needed = math.ceil(round(max(level / (1 - level), (1 - level) / level), 6))
    if residuals.n_rows < needed:
        raise residuals.too_few(wanted or f"The quantile {level:g}", needed)
    return needed


def _for_each_side(coverage: float, residuals: Residuals) -> tuple[float, int]:
    """Return the coverage of one side, and the rows that it needs."""
    level = (1 + coverage) / 2
    return level, _rows_for(level, residuals, f"A coverage of {coverage:g}")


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
