"""The generalised ridge problem that an iterate solves (Theorem 2)."""

import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import check_number
from stopwise._engines.filters import Descent
from stopwise._types import Array
from stopwise.schedules import Schedule
from stopwise.theory._decomposition import Decomposition
from stopwise.theory._inputs import as_absolute, as_rows, as_step


def equivalent_penalty(
    X: ArrayLike, schedule: Schedule, step: float, *, ridge: float = 0.0, around_start: bool = False
) -> Array:
    """Return the penalty matrix Q whose ridge solution is the iterate at `step`, for every y.

    From a start at zero, the iterate is the minimum-norm minimiser of
    ``|y - X @ coef|**2 / (2 * n) + coef @ Q @ coef / 2``. Steps that overshoot give Q
    negative eigenvalues.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    schedule : Schedule
    step : int or math.inf
    ridge : float, default=0.0
        The penalty in descent's own objective. Q includes it.
    around_start : bool, default=False
        Whether Q penalises ``coef - coef_init``, for any start. Q then penalises the null space
        too, which keeps that part of the start unchanged. This needs ``ridge=0``.

    Returns
    -------
    ndarray of shape (n_features, n_features)

    Raises
    ------
    ValueError
        If along some direction the iterate equals its start, which would need an infinite penalty;
        or if its error there has grown, so that it minimises no penalised loss.

    See Also
    --------
    direction_penalties : The eigenvalues of Q, which may be infinite.
    penalty_factor : D, where Q = D'D.

    Examples
    --------
    >>> from stopwise.schedules import Constant
    >>> from stopwise.theory import equivalent_penalty
    >>> equivalent_penalty([[-1.5], [-0.5], [0.5], [1.5]], Constant(0.4), 2) * 12
    array([[5.]])
    """
    decomposition = Decomposition(as_rows(X))
    penalties = _finite(_penalties(decomposition, schedule, step, ridge, around_start))
    basis = decomposition.basis()
    matrix = basis.T * penalties @ basis
    return (matrix + matrix.T) / 2


def penalty_factor(
    X: ArrayLike, schedule: Schedule, step: float, *, ridge: float = 0.0, around_start: bool = False
) -> Array:
    """Return the paper's D: the iterate at `step` is penalised by ``|D @ coef|**2 / 2``.

    Parameters
    ----------
    X, schedule, step, ridge, around_start
        As for `equivalent_penalty`.

    Returns
    -------
    ndarray of shape (n_features, n_features)
        A row for each direction.

    Raises
    ------
    ValueError
        Where `equivalent_penalty` does, and if a penalty is negative, as D would not be real.
    """
    decomposition = Decomposition(as_rows(X))
    penalties = _finite(_penalties(decomposition, schedule, step, ridge, around_start))
    # A rate of exactly 1 / curvature can overshoot by a rounding error.
    if (is_negative := penalties < -1e-9 * decomposition.eigenvalues).any():
        raise ValueError(
            f"Direction {is_negative.argmax()} has overshot its solution, so its penalty is "
            "negative and no real D exists. Use equivalent_penalty, or rates of at most "
            "1 / curvature."
        )
    return np.asarray(np.sqrt(np.maximum(penalties, 0))[:, None] * decomposition.basis())


def direction_penalties(
    X: ArrayLike, schedule: Schedule, step: float, *, ridge: float = 0.0, around_start: bool = False
) -> Array:
    """Return the ridge penalty that the iterate at `step` puts on each direction.

    Without a ridge, that is s·Φ / (1 - Φ) at the eigenvalue s.

    Parameters
    ----------
    X, schedule, step, ridge, around_start
        As for `equivalent_penalty`.

    Returns
    -------
    ndarray of shape (n_features,)
        Negative where descent has overshot, and infinite where the iterate equals its start.

    Raises
    ------
    ValueError
        If the error along some direction has grown, so the iterate minimises no penalised loss.
    """
    return _penalties(Decomposition(as_rows(X)), schedule, step, ridge, around_start)


def _penalties(
    decomposition: Decomposition, schedule: Schedule, step: float, ridge: float, around_start: bool
) -> Array:
    check_number("ridge", ridge)
    if ridge and around_start:
        raise ValueError("around_start needs ridge=0: a ridge pulls towards zero, not the start.")
    eigenvalues = decomposition.eigenvalues
    curvatures = eigenvalues + ridge
    schedule = as_absolute(schedule, curvatures[0])
    steps = as_step(schedule, step)
    factors, time = Descent(schedule, steps, ridge).factors(eigenvalues), schedule.elapsed(steps)

    # At rate * s = 2, every second iterate equals the start, up to the eigenvalue's rounding error.
    is_at_start = (np.abs(factors.gain) < 1e-14 * time) & (np.abs(factors.residual - 1) < 1e-6)
    gain = np.where(is_at_start, 0, factors.gain)
    gain[curvatures == 0] = time if around_start else np.inf
    if (has_grown := gain < 0).any():
        raise ValueError(
            f"By step {float(steps):.15g} the error in direction {has_grown.argmax()} has grown, "
            "so the iterate is a stationary point of a penalised loss, but not its minimiser. "
            f"Keep the rates below {2 / curvatures[0]:.7g}."
        )
    return np.divide(factors.unlearnt, gain, out=np.full_like(gain, np.inf), where=gain > 0)


def _finite(penalties: Array) -> Array:
    if np.isinf(penalties).any():
        raise ValueError(
            f"Direction {penalties.argmax()} is at its start at this step, so its penalty is "
            "infinite, which no matrix can hold. Use direction_penalties, or another step."
        )
    return penalties
