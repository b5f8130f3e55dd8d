"""The paper's estimate of the best stop (Eq. 11, corrected)."""

import math

import numpy as np

from stopwise._types import Array
from stopwise.schedules import Schedule
from stopwise.schedules._base import MAX_STEP


def signal_to_noise(signal_var: Array | float, noise_var: Array | float, n_rows: float) -> Array:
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
