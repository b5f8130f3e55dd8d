"""Searching exact curves for their best step, and the paper's estimate of it."""

import math
from collections.abc import Callable

import numpy as np

from stopwise._engines.dynamics import Dynamics
from stopwise._search import earliest_minimum
from stopwise._types import Array
from stopwise.schedules import Schedule
from stopwise.schedules._base import MAX_STEP
from stopwise.theory._filters import Filters
from stopwise.theory._inputs import as_absolute

# Formulas are good to rounding, so only values that agree this closely count as a tie.
_TIE = 1e-13


def plan(schedule: Schedule, eigenvalues: Array, ridge: float, max_steps: float) -> Dynamics:
    """Return descent on this spectrum, unless it diverges."""
    top = float(eigenvalues.max())
    return Dynamics.plan(
        as_absolute(schedule, top + ridge),
        ridge=ridge,
        max_steps=max_steps,
        top=top,
        inflation=1.0,
        exact_top=lambda: top,
    )


def best_steps(losses_at: Callable[[Array], Array], dynamics: Dynamics, slowest: float) -> Array:
    """Return where each curve is least, from step 0 to the limit.

    `losses_at` maps (curves or 1, count) steps to (curves, count) losses, which depend on no
    eigenvalue below `slowest`.
    """
    end = min(dynamics.settling_step(slowest), dynamics.last_step)
    grid = dynamics.grid(min(end, MAX_STEP), per_decade=24)
    losses = losses_at(grid[None])
    stops = earliest_minimum(losses_at, grid, losses, probes=3, digits=15, tolerance=_TIE)
    if end > MAX_STEP and np.any(stops > grid[-2]):
        raise ValueError(
            f"The steps of {dynamics.schedule!r} shrink so fast that the best stop lies past "
            f"step {MAX_STEP:g}. Use slower decay or larger rates, or bound the run."
        )
    # A curve that only ever falls ties with its limit long before it gets there.
    at_stop, at_limit = losses_at(np.stack([stops, np.full_like(stops, dynamics.last_step)], 1)).T
    return np.where(at_limit < at_stop, dynamics.last_step, stops)


def closest_steps(dynamics: Dynamics, eigenvalues: Array, odds: Array) -> Array:
    """Return the step at which each direction's Φ is nearest to 1 / (1 + odds), without a ridge."""
    stops = np.zeros(len(eigenvalues))
    if not (moves := (eigenvalues > 0) & (odds > 0)).any():
        return stops
    values, odds = eigenvalues[moves], odds[moves]
    left, learnt = 1 / (1 + odds), 1 / (1 + 1 / odds)

    def distances(steps: Array) -> Array:
        each = np.broadcast_to(steps.T, (steps.shape[1], len(values)))
        filters = Filters.of_pairs(dynamics.schedule, each, values, 0.0)
        # Compare whichever share is the smaller, as that one has all its digits.
        return np.abs(np.where(odds > 1, filters.residual - left, values * filters.gain - learnt)).T

    stops[moves] = best_steps(distances, dynamics, float(values.min()))
    return stops


def signal_to_noise(signal_var: Array | float, noise_var: Array | float, n_rows: int) -> Array:
    """Return n·σ²/τ², the reciprocal of the best ridge. No signal gives 0, whatever the noise."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(signal_var > 0, np.divide(n_rows * signal_var, noise_var), 0.0)


def estimated_time(eigenvalues: Array | float, ratio: Array) -> Array:
    """Return when gradient flow is best along each eigenvalue, at this ratio (Eq. 11)."""
    is_flat = np.equal(eigenvalues, 0)
    curvatures = np.where(is_flat, 1, eigenvalues)
    return np.where(is_flat, ratio, np.log1p(curvatures * ratio) / curvatures)


def steps_reaching(schedule: Schedule, times: Array) -> Array:
    """Return the first step by which each time has elapsed, or infinity if none has."""
    latest = schedule.elapsed(min(schedule._n_steps, MAX_STEP))
    return np.where(times <= latest, schedule._step_at(np.minimum(times, latest)), math.inf)


def overshooting(schedule: Schedule, curvature: float) -> str | None:
    """Name the condition on the rates that the results on stopping share, if it is broken."""
    if schedule._peak * curvature <= 1 + 1e-9:
        return None
    return (
        f"rates of at most 1 / curvature, which is {1 / curvature:.7g}, but the schedule "
        f"reaches {schedule._peak:.7g}"
    )


def require_estimate_applies(schedule: Schedule, top: float, ridge: float) -> None:
    """Raise unless descent is near enough to unpenalised gradient flow for Eq. 11."""
    if broken := f"ridge=0, but it is {ridge:g}" if ridge else overshooting(schedule, top):
        raise ValueError(f"The mean-eigenvalue estimate of the stop needs {broken}.")
