"""The exact risk of gradient descent, and what follows from it about stopping."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from stopwise._alignment import require_aligned
from stopwise._checks import as_count, check_count, check_option
from stopwise._types import Array
from stopwise.schedules import Schedule
from stopwise.schedules._base import MAX_STEP
from stopwise.theory import _stops
from stopwise.theory._assumptions import Assumptions, with_estimates
from stopwise.theory._conditions import require
from stopwise.theory._decomposition import Decomposition
from stopwise.theory._inputs import as_direction_steps, as_rows, as_spectrum
from stopwise.theory._setting import RiskCurve, Setting
from stopwise.theory._verdict import Verdict, decide

Method = TypeVar("Method", bound=Callable[..., Any])


def _for_each_target(method: Method) -> Method:
    """Apply a method for one target to each of several, and put their axis last."""

    @wraps(method)
    def applied(risk: "Risk", *arguments: Any, **options: Any) -> Any:
        if not risk._targets:
            return method(risk, *arguments, **options)
        results = [method(own, *arguments, **options) for own in risk._targets]
        if isinstance(first := results[0], RiskCurve):
            return _stacked(results)
        if first is None or isinstance(first, Verdict):
            return None if first is None else results
        return np.stack(results, axis=-1).astype(np.float64)

    return cast(Method, applied)


def _stacked(curves: Sequence[RiskCurve]) -> RiskCurve:
    bias, variance = np.stack([[own.bias, own.variance] for own in curves], axis=-1)
    return RiskCurve(bias, variance, curves[0].is_in_sample)


class Risk:
    """The expected excess risk of descent on the rows X, when ``y = X @ coef + noise``.

    The excess risk of an estimate b is ``(b - coef) @ test_cov @ (b - coef)``. Its
    expectation is over the noise, and over the prior and the start if those are random.

    With several targets, each result gains a last axis for them, and `verdict` gives a list.
    A result for each direction has the largest eigenvalue first. There is no intercept, except
    in `from_data`. The cost is one decomposition of X.

    The paper's Assumption 4 holds if `signal_var` is given, with or without `init_var`. It does
    not hold for a known `coef`.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The training rows.
    noise_var : float or array-like of shape (n_targets,)
        The variance τ² of the noise, which is uncorrelated between rows.
    signal_var : float or array-like of shape (n_targets,), optional
        The variance σ² of each true coefficient about `coef_init`, if they are random.
    coef : array-like of shape (n_features,) or (n_targets, n_features), optional
        The true coefficients, if they are known. Give this or `signal_var`.
    test_cov : array-like of shape (n_features, n_features), optional
        The uncentred covariance of the rows to predict for. The default, X'X/n, is in-sample.
    ridge : float, default=0.0
        The penalty in descent's objective.
    coef_init : array-like of shape (n_features,) or (n_targets, n_features), optional
        The coefficients at step 0. Zero by default.
    init_var : float, default=0.0
        For a random start, the variance of each initial coefficient about `coef_init`.

    Attributes
    ----------
    eigenvalues : ndarray of shape (n_features,)
        Those of X'X/n, in the order of every result that is given for each direction.
    directions : ndarray of shape (rank, n_features) or None
        The unit eigenvectors of the positive ones, as rows; None after `from_spectrum`. Those of
        a repeated eigenvalue may be rotated to diagonalise `test_cov`, unlike a `Trajectory`'s.
    noise_var : float
    signal_var : float or None
        As given or estimated; None if the coefficients are known.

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
        noise_var: ArrayLike,
        signal_var: ArrayLike | None = None,
        coef: ArrayLike | None = None,
        test_cov: ArrayLike | None = None,
        ridge: float = 0.0,
        coef_init: ArrayLike | None = None,
        init_var: float = 0.0,
    ) -> None:
        each = Assumptions.of_targets(
            noise_var, signal_var, coef, test_cov, ridge, coef_init, init_var
        )
        decomposition = Decomposition(as_rows(X))
        self._hold([own.on_data(decomposition) for own in each])

    @classmethod
    def from_spectrum(
        cls,
        eigenvalues: ArrayLike,
        n_samples: int,
        *,
        noise_var: ArrayLike,
        signal_var: ArrayLike | None = None,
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
            Those of X'X/n, zeros included, in any order. Any below 1e-14 of the largest, and far
            below all others, are treated as zeros with rounding error.
        n_samples : int
            The number of rows. It only scales the noise, and so may be less than the rank.
        noise_var, signal_var, coef, test_cov, ridge, coef_init, init_var
            As for `Risk`, but with vectors and `test_cov` in the eigenbasis. A diagonal
            `test_cov` may be given as a vector.

        Returns
        -------
        Risk
        """
        each = Assumptions.of_targets(
            noise_var, signal_var, coef, test_cov, ridge, coef_init, init_var
        )
        check_count("n_samples", n_samples)
        return cls._of([own.on_spectrum(as_spectrum(eigenvalues), n_samples) for own in each])

    @classmethod
    def from_data(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        *,
        fit_intercept: bool = True,
        noise_var: ArrayLike | None = None,
        signal_var: ArrayLike | None = None,
        test_cov: ArrayLike | None = None,
        ridge: float = 0.0,
        coef_init: ArrayLike | None = None,
    ) -> Self:
        """Return the risk under an isotropic prior, with variances estimated from `y`.

        Without `test_cov`, the risk is in-sample: it is for the rows of X, with new noise. On new
        rows it can be many times larger, unless X has many more rows than columns. `forecast`
        gives the error on new rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        fit_intercept : bool, default=True
            Whether descent runs on centred X and y, as the estimators' does. `test_cov` is then
            about the mean of X, and the intercept's own risk, ``noise_var / n``, is left out.
        noise_var, signal_var : float, optional
            Those not given are estimated from their marginal likelihood. If `y` shows no
            signal, `signal_var` is zero.
        test_cov, ridge, coef_init
            As for `Risk`.

        Returns
        -------
        Risk
        """
        check_option("fit_intercept", fit_intercept, [True, False])
        known = [0.0 if variance is None else variance for variance in (noise_var, signal_var)]
        n_targets = math.prod(np.shape(y)[1:])
        each = Assumptions.of_targets(
            known[0], known[1], None, test_cov, ridge, coef_init, 0.0, n_targets
        )
        require_aligned(X=X, y=y)
        is_known = noise_var is not None, signal_var is not None
        return cls._of(with_estimates(each, as_rows(X), y, is_known, centre=fit_intercept))

    def __repr__(self) -> str:
        setting = self._setting
        kind = "In-sample risk" if setting.is_in_sample else "Risk"
        shape = f"{setting.n_rows} × {len(setting.eigenvalues)}"
        if self._targets:
            return f"<{kind} on {shape}, for {len(self._targets):,} targets>"
        truth = "known coef" if self.signal_var is None else f"signal_var={self.signal_var:.4g}"
        return f"<{kind} on {shape}, noise_var={setting.noise_var:.4g}, {truth}>"

    @property
    def eigenvalues(self) -> Array:
        """The eigenvalues of X'X/n."""
        return self._setting.eigenvalues.copy()

    @property
    def directions(self) -> Array | None:
        """The eigenvectors of the positive eigenvalues."""
        basis, rank = self._setting.directions, np.count_nonzero(self._setting.eigenvalues)
        return None if basis is None else basis[:rank].copy()

    @property
    @_for_each_target
    def noise_var(self) -> float:
        """The variance of the noise."""
        return self._setting.noise_var

    @property
    @_for_each_target
    def signal_var(self) -> float | None:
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
            Whether `steps` holds a stop for each direction, rather than several iterates. With
            several targets, it may have a column for each.

        Returns
        -------
        RiskCurve
            With ``bias``, ``variance`` and ``total``.
        """
        if self._targets:
            count = len(self._targets)
            is_own = per_direction and np.shape(steps)[1:] == (count,)
            each = zip(
                self._targets, np.transpose(steps) if is_own else [steps] * count, strict=True
            )
            return _stacked(
                [risk.at(schedule, own, per_direction=per_direction) for risk, own in each]
            )
        setting, schedule = self._setting, self._setting.absolute(schedule)
        if per_direction:
            stops = as_direction_steps(schedule, steps, len(setting.eigenvalues))
            return setting.of_direction_stops(schedule, stops)
        return setting.of_descent(schedule, schedule._checked_steps(steps))

    @_for_each_target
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

    @_for_each_target
    def optimal_stop(self, schedule: Schedule, *, max_steps: float | None = None) -> int | float:
        """Return the step of least risk, searching from step 0 to the limit.

        Parameters
        ----------
        schedule : Schedule
            A schedule that diverges is an error, unless the run has at most 4,096 steps.
        max_steps : int, optional
            The last step to consider.

        Returns
        -------
        int or math.inf
            ``math.inf`` if the risk falls for ever.
        """
        setting, dynamics = self._setting, self._setting.dynamics(schedule, max_steps)
        if not setting.affects_risk.any():
            return 0

        def risks(steps: Array) -> Array:
            return setting.of_descent(dynamics.schedule, steps).total

        eigenvalues = setting.eigenvalues[setting.affects_risk]
        return as_count(_stops.best_steps(risks, dynamics, eigenvalues)[0])

    def steps_to_plot(self, schedule: Schedule, *, max_steps: float | None = None) -> Array:
        """Return a few hundred steps that show the curve of a risk with one target.

        They are spaced geometrically up to where the curve settles, and include the best stop.

        Parameters
        ----------
        schedule : Schedule
        max_steps : float, optional

        Returns
        -------
        ndarray
        """
        if self._targets:
            raise ValueError("steps_to_plot is for a risk with one target.")
        setting, stop = self._setting, self.optimal_stop(schedule, max_steps=max_steps)
        dynamics = setting.dynamics(schedule, max_steps)
        smallest = setting.eigenvalues[setting.affects_risk].min(initial=math.inf)
        settled = dynamics.settling_step(smallest)
        if math.isinf(dynamics.last_step):
            settled = min(settled, dynamics.step_at(0.999 * dynamics.time(math.inf)))
        # A decaying schedule can take 1e100 steps to settle, so end six decades past the stop.
        wanted = max(settled, stop if stop < math.inf else 0, 1)
        last = min(wanted, dynamics.last_step, 1e6 * (float(stop) + 1), MAX_STEP)
        return np.union1d(np.append(0, np.geomspace(1, last, 400).round()), min(float(stop), last))

    @_for_each_target
    def optimal_direction_stops(
        self, schedule: Schedule, *, max_steps: float | None = None
    ) -> Array:
        """Return each direction's own best step. Together they come nearest to `lower_bound`.

        Parameters
        ----------
        schedule, max_steps
            As for `optimal_stop`.

        Returns
        -------
        ndarray of shape (n_features,)
            For ``at(schedule, stops, per_direction=True)``. If an eigenvalue is repeated, a
            `Trajectory` may have other eigenvectors. Then take its ``coef(stop)`` for each stop,
            and keep the component along the matching row of `directions`.

        Raises
        ------
        ValueError
            Where `lower_bound` does.
        """
        setting = self._setting
        require("A best stop for each direction", setting.why_not_separable())
        dynamics = setting.dynamics(schedule, max_steps)
        return _stops.closest_steps(dynamics, setting.eigenvalues, setting.snr)

    @_for_each_target
    def estimated_stop(self, schedule: Schedule) -> int | float:
        """Return the paper's estimate of the best stop (Eq. 11, corrected).

        It is the first step at which the rates add up to ``log(1 + n * s * σ² / τ²) / s``,
        where s is the mean eigenvalue. For known coefficients, σ² is the start's mean squared
        error. The estimate can be far off when the signal is very strong or very weak.

        Parameters
        ----------
        schedule : Schedule
            With rates of at most 1 / curvature. `ridge` must be zero.

        Returns
        -------
        int or math.inf
            ``math.inf`` if the schedule's rates never add up to that time.
        """
        means = (v.mean(keepdims=True) for v in (self.eigenvalues, self._setting.squared_errors))
        return as_count(self._setting.estimated_stops(schedule, *means)[0])

    @_for_each_target
    def estimated_direction_stops(self, schedule: Schedule) -> Array:
        """Return the paper's estimate at each eigenvalue, rather than at their mean.

        Parameters
        ----------
        schedule : Schedule
            As for `estimated_stop`.

        Returns
        -------
        ndarray of shape (n_features,)
            Infinite where the schedule's rates never add up to the estimated time.
        """
        setting = self._setting
        return setting.estimated_stops(schedule, setting.eigenvalues, setting.squared_errors)

    @_for_each_target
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
        return decide(self._setting, self._setting.absolute(schedule))

    @_for_each_target
    def lower_bound(self) -> float:
        """Return the risk below which no schedule and no stop can go (Theorems 5 and 7).

        Stopping each direction separately reaches it. So, under an isotropic prior about zero,
        does ridge at the penalty ``noise_var / (n_samples * signal_var)``. For known coefficients
        and a repeated eigenvalue, the bound depends on the choice of `directions`.

        Returns
        -------
        float

        Raises
        ------
        ValueError
            Unless `ridge` is zero, and the prior is isotropic or `test_cov` commutes with X'X.
        """
        setting = self._setting
        require("The lower bound", setting.why_not_separable())
        return math.fsum(setting.weights * setting.squared_errors / (1 + setting.snr))

    @classmethod
    def _of(cls, settings: Sequence[Setting]) -> Self:
        risk = cls.__new__(cls)
        risk._hold(settings)
        return risk

    def _hold(self, settings: Sequence[Setting]) -> None:
        self._setting = settings[0]
        self._targets = [self._of([own]) for own in settings] if len(settings) > 1 else []
