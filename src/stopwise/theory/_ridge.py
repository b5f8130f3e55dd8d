"""From a ridge penalty to descent (Theorem 3), and from an iterate to the nearest ridge."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from stopwise._checks import check_number
from stopwise._engines.filters import Filter, Ridge
from stopwise._types import Array
from stopwise.schedules import Schedule
from stopwise.theory._decomposition import Decomposition
from stopwise.theory._inputs import as_rows
from stopwise.theory._stops import closest_steps, plan


def ridge_rates(X: ArrayLike, ridge: float) -> Array:
    """Return the rate for each direction with which one step from zero is the ridge solution.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    ridge : float
        The penalty on the mean loss. scikit-learn's ``alpha`` is ``n_samples * ridge``.

    Returns
    -------
    ndarray of shape (n_features,)
        1 / (s + ridge) at the eigenvalue s, or zero where both are zero. `trajectory` takes
        it as a schedule.

    Examples
    --------
    >>> from stopwise.theory import ridge_rates, trajectory
    >>> X, y = [[2.0, 0.0], [0.0, 1.0]], [5.0, 2.0]
    >>> trajectory(X, y, ridge_rates(X, 0.5)).coef(1)
    array([2., 1.])
    """
    check_number("ridge", ridge)
    eigenvalues = Decomposition(as_rows(X)).eigenvalues
    return np.asarray(Ridge(np.array([float(ridge)])).gain(eigenvalues)[0])


def ridge_stops(X: ArrayLike, schedule: Schedule, ridge: float) -> Array:
    """Return the stop for each direction at which unpenalised descent is nearest to ridge.

    That is where Φ is nearest to ridge / (s + ridge). Smaller rates give a closer match.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    schedule : Schedule
        Any stable schedule. Relative rates refer to the unpenalised objective.
    ridge : float
        The penalty to imitate.

    Returns
    -------
    ndarray of shape (n_features,)
        For ``trajectory(X, y, schedule).coef(stops, per_direction=True)``. If Φ never falls that
        far, the stop is the schedule's last step, which may be infinite.
    """
    check_number("ridge", ridge)
    eigenvalues = Decomposition(as_rows(X)).eigenvalues
    snr = eigenvalues / ridge if ridge else np.full_like(eigenvalues, np.inf)
    return closest_steps(plan(schedule, eigenvalues, 0.0, math.inf), eigenvalues, snr)


def matching_ridge(filter: Filter, eigenvalues: Array) -> Array:
    """Return, for each of the filter's estimators, the ridge with as many degrees of freedom."""
    factors = filter.factors(eigenvalues)
    sums = zip((factors.gain @ eigenvalues).flat, factors.unlearnt.sum(axis=-1).flat, strict=True)
    return np.array([_ridge_with(learnt, unlearnt, eigenvalues) for learnt, unlearnt in sums])


def _ridge_with(learnt: float, unlearnt: float, eigenvalues: Array) -> float:
    """Find the ridge with this ratio learnt / unlearnt, which is accurate even if one is tiny."""
    if learnt <= 0:
        return math.inf
    if unlearnt <= 1e-200:
        return 0.0
    log_ratio, logs = math.log(learnt) - math.log(unlearnt), np.log(eigenvalues)

    def excess(log_ridge: float) -> float:
        gain = 1 / (eigenvalues + math.exp(log_ridge))
        return math.log(eigenvalues @ gain) - math.log(gain.sum()) - log_ridge - log_ratio

    # Ridge's ratio lies between min(s) / ridge and max(s) / ridge, which brackets the root.
    return math.exp(brentq(excess, logs.min() - log_ratio - 1, logs.max() - log_ratio + 1))
