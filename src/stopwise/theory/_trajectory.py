"""Every iterate of gradient descent, in closed form (Theorems 1 and 9)."""

import numpy as np
from numpy.typing import ArrayLike

from stopwise._alignment import require_aligned
from stopwise._checks import check_number
from stopwise._engines.expansion import apply
from stopwise._engines.filters import Descent, DescentByDirection
from stopwise._types import Array
from stopwise.schedules import Constant, Schedule
from stopwise.theory import _inputs
from stopwise.theory._decomposition import Decomposition


def trajectory(
    X: ArrayLike,
    y: ArrayLike,
    schedule: Schedule | ArrayLike,
    ridge: float = 0.0,
    coef_init: ArrayLike | None = None,
) -> "Trajectory":
    """Return the exact path of gradient descent, for the cost of one decomposition.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
    schedule : Schedule, or array-like of shape (n_features,)
        Any step sizes, stable or not; or a constant rate for each direction, as
        `ridge_rates` returns.
    ridge : float, default=0.0
        The penalty in the objective.
    coef_init : array-like of shape (n_features,) or (n_targets, n_features), optional
        The coefficients at step 0. Zero by default.

    Returns
    -------
    Trajectory

    Examples
    --------
    >>> from stopwise.schedules import Constant
    >>> from stopwise.theory import trajectory
    >>> path = trajectory([[1.0, 1.0]], [2.0], Constant(0.25), coef_init=[1.0, -1.0])
    >>> path.coef(1), path.limit
    (array([ 1.5, -0.5]), array([2., 0.]))
    """
    check_number("ridge", ridge)
    require_aligned(X=X, y=y)
    rows = _inputs.as_rows(X)
    (n_rows, n_coefs), target_shape = rows.shape, np.shape(y)[1:2]
    targets = _inputs.as_data("y", y, (n_rows,), (n_rows, *target_shape)).reshape(n_rows, -1).T
    start = None
    if coef_init is not None:
        start = _inputs.as_data("coef_init", coef_init, (n_coefs,), (*target_shape, n_coefs))
        start = np.broadcast_to(start, (len(targets), n_coefs))
    speeds = np.ones(n_coefs)
    if np.ndim(schedule) > 0:  # type: ignore[arg-type]
        name = "schedule, as a rate for each direction (for a rate for each step, use Explicit),"
        speeds, schedule = _inputs.as_non_negative(name, schedule, n_coefs), Constant(1.0)
    decomposition = Decomposition(rows, targets, ridge=ridge, start=start)
    absolute = _inputs.as_absolute(schedule, decomposition.eigenvalues[0] + ridge)
    return Trajectory(decomposition, absolute, speeds, ridge, target_shape)


class Trajectory:
    """The iterates of one run of descent. `trajectory` returns it.

    Attributes
    ----------
    eigenvalues : ndarray of shape (n_features,)
        Those of X'X/n, descending.
    directions : ndarray of shape (rank, n_features)
        The unit eigenvectors of the positive eigenvalues, as rows.
    """

    def __init__(
        self,
        decomposition: Decomposition,
        schedule: Schedule,
        speeds: Array,
        ridge: float,
        target_shape: tuple[int, ...],
    ) -> None:
        self.eigenvalues = decomposition.eigenvalues
        self.directions = decomposition.directions.copy()
        self._coef_path = decomposition.engine.coef_path
        self._schedule, self._speeds, self._target_shape = schedule, speeds, target_shape
        # Multiplying a direction's rate by c has the same effect on Φ as c times its curvature.
        self._curvatures = speeds * (self.eigenvalues + ridge)

    def __repr__(self) -> str:
        return f"<Trajectory of {len(self.eigenvalues)} coefficients, rank {len(self.directions)}>"

    def coef(self, k: ArrayLike, *, per_direction: bool = False) -> Array:
        """Return the coefficients after `k` steps.

        Parameters
        ----------
        k : int, math.inf or array-like of them
            Number of steps.
        per_direction : bool, default=False
            Whether `k` holds a stop for each direction, as `ridge_stops` returns, rather
            than several iterates.

        Returns
        -------
        ndarray of shape (n_features,) or (n_targets, n_features)
            With the axes of `k` in front, if it names several iterates.
        """
        kind: type[Descent]
        if per_direction:
            steps = _inputs.as_direction_steps(self._schedule, k, len(self._speeds))
            shape, kind, steps = (), DescentByDirection, steps[None]
        else:
            steps = self._schedule._checked_steps(k)
            shape, kind, steps = steps.shape, Descent, steps.ravel()
        gain = self._speeds * kind(self._schedule, steps).factors(self._curvatures).gain

        change, start = self._coef_path.change, self._coef_path.start
        # With a ridge and a start, further nodes describe the part of the start in the null space
        # of X, which the ridge shrinks.
        rank, nodes = len(self.directions), np.arange(len(change.nodes))
        if len(nodes) > rank:
            _require_uniform(self._speeds[rank:])
            if per_direction:
                _require_uniform(steps[0, rank:])
        coordinates = gain[:, None, np.where(nodes < rank, nodes, -1)] * change.amplitudes
        if change.mixing is not None:
            coordinates = apply(coordinates, change.mixing)
        coefs = apply(coordinates, change.basis) + (0 if start is None else start)
        return coefs.reshape(*shape, *self._target_shape, len(self._speeds))

    @property
    def limit(self) -> Array:
        """Where descent ends: at the schedule's last step, or after infinitely many.

        If the steps are stable and their sum is infinite, that is the minimum-norm solution,
        plus, without a ridge, the start's component in the null space of X.
        """
        return self.coef(self._schedule.n_steps)


def _require_uniform(settings: Array) -> None:
    if np.any(settings != settings[:1]):
        raise ValueError(
            "The null space of X has no preferred directions, and the ridge moves the start "
            "there. Give all of its directions the same rate and the same stop."
        )
