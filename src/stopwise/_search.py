"""Searches over whole steps, for many curves at once: a first passage, or a global minimum."""

from collections.abc import Callable

import numpy as np

from stopwise._types import Array, Mask

# Losses this close, relatively, count as equal, and the earliest of them wins.
TIE = 1e-7
# Losses below this share of step 0's are rounding, which must not decide between steps.
_NEGLIGIBLE = 1e-20


def first_step(has_happened: Callable[[Array], Mask], last: Array) -> Array:
    """Return, for each of several lasting events, the step at which it happens, or else `last`."""
    # Positive floats are ordered as their bits are, so 63 bisections settle any magnitude.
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
        tie = tolerance * lowest + _NEGLIGIBLE * losses[:, 0]
        earliest = np.argmax(losses <= (lowest + tie)[:, None], axis=1)
        before, after = _neighbours(steps, np.isfinite(steps))

        # First deepen any dip that might hide the minimum, then find where the tie begins.
        hope = _hope(
            steps, losses, _can_split(before, steps, digits), _can_split(steps, after, digits)
        )
        is_deepening = hope.min(axis=1) < lowest - tie / 10
        centre = curves, np.where(is_deepening, hope.argmin(axis=1), earliest)
        upper = np.where(is_deepening, after[centre], steps[centre])
        new = np.hstack(
            [
                _between(before[centre], steps[centre], probes, digits),
                _between(steps[centre], upper, probes, digits),
            ]
        )
        new = np.sort(new, axis=1)[:, : np.isfinite(new).sum(axis=1).max()]
        if not new.size:
            return np.asarray(steps[curves, earliest])

        # Rows are padded with infinite steps and losses, which sort to the end.
        is_real = np.isfinite(new)
        new_losses = np.where(is_real, losses_at(np.where(is_real, new, 0)), np.inf)
        steps, losses = np.hstack([steps, new]), np.hstack([losses, new_losses])
        order = np.argsort(steps, axis=1)
        steps, losses = steps[curves[:, None], order], losses[curves[:, None], order]


def _neighbours(values: Array, is_real: Mask) -> tuple[Array, Array]:
    """Return the entries before and after each one, or itself at either end of its row."""
    before, after = values.copy(), values.copy()
    before[:, 1:] = values[:, :-1]
    after[:, :-1] = np.where(is_real[:, 1:], values[:, 1:], values[:, :-1])
    return before, after


def _hope(steps: Array, losses: Array, is_open_before: Mask, is_open_after: Mask) -> Array:
    """Return how low each dip could go if it is no steeper than its sides; elsewhere infinity."""
    is_real = np.isfinite(steps)
    before, after = _neighbours(losses, is_real)
    is_dip = is_real & (losses <= np.minimum(before, after)) & (is_open_before | is_open_after)
    return np.subtract(
        2 * losses, np.maximum(before, after), out=np.full_like(losses, np.inf), where=is_dip
    )


def _can_split(low: Array, high: Array, digits: int) -> Mask:
    return np.isfinite(_between(low, high, 1, digits)[..., 0])


def _between(low: Array, high: Array, count: int, digits: int) -> Array:
    """Return up to `count` distinct round steps strictly between each pair, and infinities."""
    low, high = low[..., None], high[..., None]
    fractions = np.arange(1, count + 1) / (count + 1)
    with np.errstate(invalid="ignore"):
        spaced = (1 + low) * ((1 + high) / (1 + low)) ** fractions - 1
        unit = 10 ** np.maximum(np.floor(np.log10(np.maximum(spaced, 1))) + 1 - digits, 0)
        steps = np.round(spaced / unit) * unit
        is_new = (np.diff(steps, prepend=low) > 0) & (steps > low) & (steps < high)
    return np.where(is_new, steps, np.inf)
