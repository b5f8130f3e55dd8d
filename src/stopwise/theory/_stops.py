"""The best step of an exact curve: by search, and by the paper's estimate (Eq. 11, corrected)."""

import math
from collections.abc import Callable

import numpy as np

from stopwise._engines.dynamics import OSCILLATING_STEPS, Dynamics
from stopwise._engines.filters import Descent, DescentByDirection
from stopwise._search import earliest_minimum
from stopwise._types import Array
from stopwise.schedules import Schedule
from stopwise.schedules._base import MAX_STEP
from stopwise.theory._inputs import as_absolute

# The formulas are exact up to rounding, so the relative tolerance for a tie is tight. A very late
# minimum is so flat that this can still move its step by one part in 100,000.
_TIE = 1e-13
# An oscillating curve is evaluated at every step, for up to this many (step, eigenvalue) pairs.
_MOST_OSCILLATING_VALUES = 2**20


def plan(schedule: Schedule, eigenvalues: Array, ridge: float, max_steps: float) -> Dynamics:
    """Return the dynamics on this spectrum. Refuse a diverging schedule, unless it is short."""
    top = float(eigenvalues.max())
    absolute = as_absolute(schedule, top + ridge)
    # A short run is searched at every step, so it need not be stable.
    if min(max_steps, absolute.n_steps) <= OSCILLATING_STEPS:
        return Dynamics(absolute, ridge, top, max_steps)
    return Dynamics.plan(
        absolute, ridge=ridge, max_steps=max_steps, top=top, inflation=1.0, exact_top=lambda: top
    )


def best_steps(
    losses_at: Callable[[Array], Array], dynamics: Dynamics, eigenvalues: Array
) -> Array:
    """Return where each curve is least, from step 0 to the limit.

    `losses_at` maps (curves or 1, count) steps to (curves, count) losses, which depend on these
    `eigenvalues` alone.
    """
    end = min(dynamics.settling_step(eigenvalues.min()), dynamics.last_step)
    grid = dynamics.grid(min(end, MAX_STEP), per_decade=24)
    most = max(OSCILLATING_STEPS, _MOST_OSCILLATING_VALUES // len(eigenvalues))
    grid = np.union1d(grid, dynamics.oscillating_steps(end, most))
    losses = losses_at(grid[None])
    stops = earliest_minimum(losses_at, grid, losses, probes=3, digits=15, tolerance=_TIE)
    if end > MAX_STEP and np.any(stops > grid[-2]):
        raise ValueError(
            f"The steps of {dynamics.schedule!r} shrink so fast that the best stop lies past "
            f"step {MAX_STEP:g}. Use slower decay or larger rates, or bound the run."
        )
    # A decreasing curve is within the tie tolerance long before its limit, so check the limit too.
    at_stop, at_limit = losses_at(np.stack([stops, np.full_like(stops, dynamics.last_step)], 1)).T
    return np.where(at_limit < at_stop, dynamics.last_step, stops)


def closest_steps(dynamics: Dynamics, eigenvalues: Array, snr: Array) -> Array:
    """Return the step at which each direction's Φ is nearest to 1 / (1 + snr), without a ridge."""
    stops = np.zeros(len(eigenvalues))
    if not (moves := (eigenvalues > 0) & (snr > 0)).any():
        return stops
    values, snr = eigenvalues[moves], snr[moves]
    left, learnt = 1 / (1 + snr), 1 / (1 + 1 / snr)

    def distances(steps: Array) -> Array:
        is_shared = len(steps) == 1
        kind, own = (Descent, steps[0]) if is_shared else (DescentByDirection, steps.T)
        factors = kind(dynamics.schedule, own).factors(values)
        # Compare Φ or 1 - Φ, whichever is smaller, since that one has full relative precision.
        return np.abs(np.where(snr > 1, factors.residual - left, values * factors.gain - learnt)).T

    stops[moves] = best_steps(distances, dynamics, values)
    return stops


def signal_to_noise(signal_var: Array | float, noise_var: Array | float, n_rows: float) -> Array:
    """Return n·σ²/τ², the reciprocal of the best ridge. No signal gives 0, whatever the noise."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(signal_var > 0, np.divide(n_rows * signal_var, noise_var), 0.0)


def estimated_time(eigenvalues: Array | float, ratio: Array) -> Array:
    """Return gradient flow's best time for each eigenvalue, where `ratio` is n·σ²/τ² (Eq. 11)."""
    is_null = np.equal(eigenvalues, 0)
    curvatures = np.where(is_null, 1, eigenvalues)
    return np.where(is_null, ratio, np.log1p(curvatures * ratio) / curvatures)


def steps_reaching(schedule: Schedule, times: Array) -> Array:
    """Return the first step by which each time has elapsed, or infinity if none has."""
    latest = schedule.elapsed(min(schedule.n_steps, MAX_STEP))
    return np.where(times <= latest, schedule._step_at(np.minimum(times, latest)), math.inf)
