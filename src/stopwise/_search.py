"""Vectorised searches over integer steps: for the first that meets a condition, or a minimum."""

from collections.abc import Callable

import numpy as np

from stopwise._types import Array, Mask

# Losses within this relative difference count as equal, and the earliest step wins.
TIE = 1e-7
# Differences below this fraction of the loss at step 0 are rounding error, and count as ties too.
_ROUNDING = 1e-20
# The same for losses that were computed from inner products, where cancellation loses digits.
_GRAM_ROUNDING = 1e-14


def first_step(has_happened: Callable[[Array], Mask], last: Array) -> Array:
    """Bisect for the step at which each condition turns true and stays so, or else give `last`."""
    # Bisect the bit patterns. They sort as positive floats do, so 63 rounds cover any range.
    low, high = np.full(last.shape, -1, dtype=np.int64), last.view(np.int64)
    for _ in range(63):
        middle = high - (high - low) // 2
        is_past = has_happened(np.floor(middle.view(np.float64)))
        low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
    return np.floor(high.view(np.float64))


def earliest_minimum(
    losses_at: Callable[[Array], Array],
    grid: Array,
    losses: Array,
    *,
    probes: int,
    digits: int,
    tolerance: float = TIE,
) -> Array:
    """Refine each curve's `losses` on a `grid` of steps to the earliest step at its minimum.

    `losses_at` maps (curves, count) steps to their losses. Each round tries an odd number of
    `probes` on either side of every curve's most promising step, until steps that differ in
    their first `digits` significant digits have been told apart.
    """
    steps = np.tile(grid, (len(losses), 1))
    curves = np.arange(len(losses))
    while True:
        lowest = losses.min(axis=1)
        tie = tolerance * lowest + _ROUNDING * losses[:, 0]
        earliest = np.argmax(losses <= (lowest + tie)[:, None], axis=1)
        before, after = _neighbours(steps, np.isfinite(steps))

        # First refine any local minimum that could be the global one, then find the earliest tie.
        bounds = _lower_bounds(steps, losses, before, after, digits)
        is_refining = bounds.min(axis=1) < lowest - tie / 10
        centre = curves, np.where(is_refining, bounds.argmin(axis=1), earliest)
        upper = np.where(is_refining, after[centre], steps[centre])
        ends = np.column_stack([before[centre], steps[centre], upper])
        new = _between(ends[:, :2], ends[:, 1:], probes, digits).reshape(len(curves), -1)
        new = np.sort(new, axis=1)[:, : np.isfinite(new).sum(axis=1).max()]
        if not new.size:
            return np.asarray(steps[curves, earliest])

        # Rows are padded with infinite steps and losses, which sort to the end.
        is_valid = np.isfinite(new)
        new_losses = np.where(is_valid, losses_at(np.where(is_valid, new, 0)), np.inf)
        steps, losses = np.hstack([steps, new]), np.hstack([losses, new_losses])
        order = np.argsort(steps, axis=1)
        steps, losses = steps[curves[:, None], order], losses[curves[:, None], order]


def interpolated_minimum(grid: Array, losses: Array, *, digits: int) -> Array:
    """Return the earliest step at each smooth curve's minimum, from a parabola on a fine `grid`."""
    lowest = losses.min(axis=1, keepdims=True)
    tied = lowest + TIE * np.abs(lowest) + _GRAM_ROUNDING * losses[:, :1]
    best = np.argmax(losses <= tied, axis=1)
    around = np.clip(best + np.arange(-1, 2)[:, None], 0, len(grid) - 1)
    (x0, x1, x2), (y0, y1, y2) = np.log1p(grid[around]), losses[np.arange(len(best)), around]
    before, after = (x1 - x0) * (y2 - y1), (x2 - x1) * (y0 - y1)
    is_convex = (before > 0) & (after > 0)
    shift = ((x2 - x1) * after - (x1 - x0) * before) / np.where(is_convex, 2 * (before + after), 1)
    vertices = np.clip(_rounded(np.expm1(x1 + shift * is_convex), digits), *grid[around[::2]])
    return np.asarray(np.where(is_convex, vertices, grid[best]))


def _rounded(steps: Array, digits: int) -> Array:
    """Return the nearest whole steps that have at most so many significant digits."""
    unit = 10 ** np.maximum(np.floor(np.log10(np.maximum(steps, 1))) + 1 - digits, 0)
    return np.asarray(np.round(steps / unit) * unit)


def _neighbours(values: Array, is_valid: Mask) -> tuple[Array, Array]:
    """Return the entries before and after each one, or itself at either end of its row."""
    before, after = values.copy(), values.copy()
    before[:, 1:] = values[:, :-1]
    after[:, :-1] = np.where(is_valid[:, 1:], values[:, 1:], values[:, :-1])
    return before, after


def _lower_bounds(steps: Array, losses: Array, earlier: Array, later: Array, digits: int) -> Array:
    """Estimate how low the curve could go around each local minimum that can still be refined.

    The estimate is its loss, less the larger rise to a neighbour. Other entries are infinite.
    """
    is_valid = np.isfinite(steps)
    before, after = _neighbours(losses, is_valid)
    minima = np.nonzero(is_valid & (losses <= np.minimum(before, after)))
    ends = np.array([earlier[minima], steps[minima], later[minima]])
    can_split = np.isfinite(_between(ends[:2], ends[1:], 1, digits)).any(axis=(0, 2))
    bounds = np.full_like(losses, np.inf)
    higher = np.maximum(before, after)[minima]
    bounds[minima] = np.where(can_split, 2 * losses[minima] - higher, np.inf)
    return bounds


def _between(low: Array, high: Array, count: int, digits: int) -> Array:
    """Return up to `count` log-spaced, rounded steps strictly inside each pair, padded with inf."""
    low, high = low[..., None], high[..., None]
    fractions = np.arange(1, count + 1) / (count + 1)
    with np.errstate(invalid="ignore"):
        spaced = (1 + low) * ((1 + high) / (1 + low)) ** fractions - 1
        steps = _rounded(spaced, digits)
        is_new = (steps > low) & (steps < high)
    is_new[..., 1:] &= steps[..., 1:] > steps[..., :-1]
    return np.where(is_new, steps, np.inf)
