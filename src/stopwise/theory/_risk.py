"""The exact risk of gradient descent, and what follows from it about stopping."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import as_count, as_step_limit, check_count
from stopwise._operators.linear import squared_norms
from stopwise._types import Array
from stopwise.schedules import Schedule
from stopwise.theory import _stops
from stopwise.theory._assumptions import Assumptions
from stopwise.theory._decomposition import Decomposition
from stopwise.theory._inputs import (
    as_absolute,
    as_data,
    as_direction_steps,
    as_non_negative,
    as_rows,
)
from stopwise.theory._setting import RiskCurve, Setting
from stopwise.theory._variances import estimate_variances
from stopwise.theory._verdict import Verdict, decide

# Columns whose means are this small beside their spread were centred, in some precision.
_CENTRED = 1e-5


class Risk:
    """The expected excess risk of descent on the rows X, when ``y = X @ coef + noise``.

    The excess risk of an estimate b is ``(b - coef) @ test_cov @ (b - coef)``. Its
    expectation is over the noise, and over the prior and the start if those are random.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The training rows.
    noise_var : float
        The variance τ² of the noise, which is uncorrelated between rows.
    signal_var : float, optional
        The variance σ² of each true coefficient about `coef_init`, if they are random.
    coef : array-like of shape (n_features,), optional
        The true coefficients, if they are known. Give this or `signal_var`.
    test_cov : array-like of shape (n_features, n_features), optional
        The uncentred covariance of the rows to predict for. By default X'X/n.
    ridge : float, default=0.0
        The penalty in descent's objective.
    coef_init : array-like of shape (n_features,), optional
        The coefficients at step 0. Zero by default.
    init_var : float, default=0.0
        The variance of each of them about `coef_init`, for a random start.

    Attributes
    ----------
    eigenvalues : ndarray of shape (n_features,)
        Those of X'X/n, in the order of every result that is given for each direction.
    noise_var, signal_var : float
        As given or estimated. `signal_var` is zero if the coefficients are known.

    Examples
    --------
    >>> from stopwise.schedules import Constant
    >>> from stopwise.theory import Risk
    >>> risk = Risk([[1.0, 1.0]], noise_var=1.0, coef=[1.0, 1.0], test_cov=[[1, 0], [0, 1]])
    >>> risk.at(Constant(0.25), [0, 1, 2]).total
    array([2.     , 0.625  , 0.40625])
    >>> risk.optimal_stop(Constant(0.25))
    2
    """

    def __init__(
        self,
        X: ArrayLike,
        *,
        noise_var: float,
        signal_var: float | None = None,
        coef: ArrayLike | None = None,
        test_cov: ArrayLike | None = None,
        ridge: float = 0.0,
        coef_init: ArrayLike | None = None,
        init_var: float = 0.0,
    ) -> None:
        assumptions = Assumptions(noise_var, signal_var, coef, test_cov, ridge, coef_init, init_var)
        self._setting = assumptions.on_data(Decomposition(as_rows(X)))

    @classmethod
    def from_spectrum(
        cls,
        eigenvalues: ArrayLike,
        n_samples: int,
        *,
        noise_var: float,
        signal_var: float | None = None,
        coef: ArrayLike | None = None,
        test_cov: ArrayLike | None = None,
        ridge: float = 0.0,
        coef_init: ArrayLike | None = None,
        init_var: float = 0.0,
    ) -> Self:
        """Return the risk for any rows that have this spectrum.

        Parameters
        ----------
        eigenvalues : array-like of shape (n_features,)
            Those of X'X/n, zeros included, in any order.
        n_samples : int
            The number of rows.
        noise_var, signal_var, coef, test_cov, ridge, coef_init, init_var
            As for `Risk`, but with vectors and `test_cov` in the eigenbasis. A diagonal
            `test_cov` may be given as a vector.

        Returns
        -------
        Risk
        """
        assumptions = Assumptions(noise_var, signal_var, coef, test_cov, ridge, coef_init, init_var)
        check_count("n_samples", n_samples)
        values = as_non_negative("eigenvalues", eigenvalues, np.size(eigenvalues))
        return cls._of(assumptions.on_spectrum(values, n_samples))

    @classmethod
    def from_data(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        *,
        noise_var: float | None = None,
        signal_var: float | None = None,
        test_cov: ArrayLike | None = None,
        ridge: float = 0.0,
        coef_init: ArrayLike | None = None,
    ) -> Self:
        """Return the risk under an isotropic prior, with variances estimated from `y`.

        There is no intercept, so if `y` needs one, centre the columns of X. The mean of `y` is
        then set aside.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        noise_var, signal_var : float, optional
            Those not given are estimated from their marginal likelihood. If `y` shows no
            signal, `signal_var` is zero.
        test_cov, ridge, coef_init
            As for `Risk`.

        Returns
        -------
        Risk
        """
        known = [0.0 if variance is None else variance for variance in (noise_var, signal_var)]
        assumptions = Assumptions(known[0], known[1], None, test_cov, ridge, coef_init, 0.0)
        rows = as_rows(X)
        n_rows, n_coefs = rows.shape
        targets = as_data("y", y, (n_rows,))[None]
        start = None if coef_init is None else as_data("coef_init", coef_init, (n_coefs,))[None]
        # A centred y has exactly no energy along the constant, which would pass for no noise.
        sums = rows.sum(axis=0, dtype=np.float64)
        is_centred = bool(np.all(sums**2 <= _CENTRED**2 * n_rows * squared_norms(rows.T)))
        decomposition = Decomposition(rows, targets, start=start, centre=is_centred)
        given = np.array([[noise_var], [signal_var]], dtype=np.float64)
        model = decomposition.run.sequence_model()
        (noise,), (signal,) = estimate_variances(model, given[0], given[1], per_target=True)
        estimated = replace(assumptions, noise_var=noise, signal_var=signal)
        return cls._of(estimated.on_data(decomposition))

    def __repr__(self) -> str:
        setting = self._setting
        truth = f"signal_var={setting.signal_var:.4g}" if setting.signal_var else "known coef"
        shape = f"{setting.n_rows} × {len(setting.eigenvalues)}"
        return f"<Risk on {shape}, noise_var={setting.noise_var:.4g}, {truth}>"

    @property
    def eigenvalues(self) -> Array:
        """The eigenvalues of X'X/n."""
        return self._setting.eigenvalues.copy()

    @property
    def noise_var(self) -> float:
        """The variance of the noise."""
        return self._setting.noise_var

    @property
    def signal_var(self) -> float:
        """The prior variance of each true coefficient."""
        return self._setting.signal_var

    def at(self, schedule: Schedule, steps: ArrayLike, *, per_direction: bool = False) -> RiskCurve:
        """Return the risk after each number of steps (Theorem 4).

        Parameters
        ----------
        schedule : Schedule
            Any step sizes, stable or not.
        steps : int, math.inf or array-like of them
        per_direction : bool, default=False
            Whether `steps` holds a stop for each direction, rather than several iterates.

        Returns
        -------
        RiskCurve
            With ``bias``, ``variance`` and ``total``.
        """
        setting, schedule = self._setting, self._absolute(schedule)
        if per_direction:
            stops = as_direction_steps(schedule, steps, len(setting.eigenvalues))
            return setting.of_direction_stops(schedule, stops)
        return setting.of_descent(schedule, schedule._checked_steps(steps))

    def of_ridge(self, penalties: ArrayLike) -> RiskCurve:
        """Return the risk of ridge regression, which shrinks towards zero, at each penalty.

        Parameters
        ----------
        penalties : float or array-like
            Penalties on the mean loss: scikit-learn's ``alpha / n_samples``. Zero gives the
            minimum-norm solution. This object's `ridge` is not added.

        Returns
        -------
        RiskCurve
        """
        values = np.asarray(penalties, dtype=np.float64)
        if not np.all(values >= 0):
            raise ValueError(f"penalties must be numbers >= 0; got {penalties!r}.")
        return self._setting.of_ridge(values)

    def optimal_stop(
        self, schedule: Schedule, *, max_steps: float | None = None, per_direction: bool = False
    ) -> Any:
        """Return the step of least risk, searching from step 0 to the limit.

        Parameters
        ----------
        schedule : Schedule
            Any schedule that does not diverge.
        max_steps : int, optional
            The last step to consider.
        per_direction : bool, default=False
            Whether to stop each direction at its own best step, which reaches `lower_bound`
            as closely as whole steps can, and has the same conditions.

        Returns
        -------
        int, math.inf or ndarray of shape (n_features,)
            ``math.inf`` if the risk falls for ever.
        """
        setting = self._setting
        dynamics = _stops.plan(
            schedule, setting.eigenvalues, setting.ridge, as_step_limit(max_steps)
        )
        if per_direction:
            _require("A best stop for each direction", setting.entanglement())
            return _stops.closest_steps(dynamics, setting.eigenvalues, setting.odds)
        if not setting.matters.any():
            return 0

        def risks(steps: Array) -> Array:
            return setting.of_descent(dynamics.schedule, steps).total

        slowest = setting.eigenvalues[setting.matters].min()
        return as_count(_stops.best_steps(risks, dynamics, slowest)[0])

    def estimated_stop(self, schedule: Schedule, *, per_direction: bool = False) -> Any:
        """Return the paper's estimate of the best stop (Eq. 11, corrected).

        It is the first step by which the time ``log(1 + n * s * σ² / τ²) / s`` has elapsed,
        where s is the mean eigenvalue. For known coefficients, σ² is the start's mean squared
        error. The estimate can be far off when the signal is very strong or very weak.

        Parameters
        ----------
        schedule : Schedule
            With rates of at most 1 / curvature. `ridge` must be zero.
        per_direction : bool, default=False
            Whether to return the estimate at each eigenvalue instead.

        Returns
        -------
        int, math.inf or ndarray of shape (n_features,)
            Infinite if the schedule never reaches that time.
        """
        setting, schedule = self._setting, self._absolute(schedule)
        eigenvalues, errors = setting.eigenvalues, setting.squared_errors
        _stops.require_estimate_applies(schedule, eigenvalues.max(), setting.ridge)
        if not per_direction:
            eigenvalues, errors = eigenvalues.mean(keepdims=True), errors.mean(keepdims=True)
        ratios = _stops.signal_to_noise(errors, setting.noise_var, setting.n_rows)
        steps = _stops.steps_reaching(schedule, _stops.estimated_time(eigenvalues, ratios))
        return steps if per_direction else as_count(steps[0])

    def verdict(self, schedule: Schedule) -> Verdict:
        """Say whether stopping early beats running `schedule` to its end (Theorems 5 to 8).

        Parameters
        ----------
        schedule : Schedule

        Returns
        -------
        Verdict
            Undecided, with the reason, unless `ridge` is zero, rates are at most
            1 / curvature, and the prior is isotropic or `test_cov` commutes with X'X.
        """
        return decide(self._setting, self._absolute(schedule))

    def lower_bound(self) -> float:
        """Return the risk below which no schedule and no stop can go (Theorems 5 and 7).

        Stopping each direction separately reaches it. So, under an isotropic prior about zero,
        does ridge at the penalty ``noise_var / (n_samples * signal_var)``.

        Returns
        -------
        float

        Raises
        ------
        ValueError
            Unless `ridge` is zero, and the prior is isotropic or `test_cov` commutes with X'X.
        """
        setting = self._setting
        _require("The lower bound", setting.entanglement())
        return math.fsum(setting.weights * setting.squared_errors / (1 + setting.odds))

    @classmethod
    def _of(cls, setting: Setting) -> Self:
        risk = cls.__new__(cls)
        risk._setting = setting
        return risk

    def _absolute(self, schedule: Schedule) -> Schedule:
        return as_absolute(schedule, self._setting.eigenvalues.max() + self._setting.ridge)


def _require(result: str, broken_condition: str | None) -> None:
    if broken_condition:
        raise ValueError(f"{result} needs {broken_condition}.")
