"""Theorem 4: the excess risk of any filter, in the eigenbasis of the training rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stopwise._caching import cached_property
from stopwise._checks import as_step_limit
from stopwise._engines.dynamics import Dynamics
from stopwise._engines.filter_path import SequenceModel
from stopwise._engines.filters import Descent, DescentByDirection, Filter, Ridge
from stopwise._memory import blocks
from stopwise._types import Array, Mask
from stopwise.schedules import Schedule
from stopwise.theory._conditions import no_overshoot, no_ridge, require
from stopwise.theory._inputs import as_absolute
from stopwise.theory._stops import estimated_time, plan, signal_to_noise, steps_reaching


@dataclass(frozen=True, eq=False)
class RiskCurve:
    """Expected excess risk, as numbers or as arrays shaped as the steps or penalties.

    Attributes
    ----------
    bias : float or ndarray
        The squared bias, which is the risk if the targets had no noise.
    variance : float or ndarray
        What the noise in the training targets adds.
    total : float or ndarray
        Their sum. The expected squared error on a new row is this plus the noise variance.
    is_in_sample : bool
        Whether no `test_cov` was given, so that the risk is for the training rows' own features.
        On new rows it can then be many times larger.
    """

    bias: Array
    variance: Array
    is_in_sample: bool = False

    @property
    def total(self) -> Array:
        """The sum of `bias` and `variance`."""
        return self.bias + self.variance


@dataclass(frozen=True)
class Setting:
    """Everything that the risk depends on. Vectors are in the eigenbasis of X'X/n."""

    eigenvalues: Array
    n_rows: float
    ridge: float
    noise_var: float
    signal_var: float | None  # of the true coefficients about `coef`; None if they are known
    init_var: float  # of a random start about its mean
    coef: Array  # the true coefficients, or their prior mean
    error: Array  # the start's mean, minus `coef`
    weights: Array  # the variance of the test rows along each direction
    covariance: Array | None = None  # of the test rows, if it was given as a matrix
    commutes: bool = True  # whether `covariance` is diagonal, up to rounding
    noise_scales: Array | None = None  # with row weights, each direction's noise in units of τ²/n
    directions: Array | None = None  # the eigenvectors as rows, if they are known
    is_in_sample: bool = False

    @classmethod
    def of_unit_variances(cls, model: SequenceModel, ridge: float) -> "Setting":
        """Return the isotropic setting with σ² = τ² = 1. Bias scales with σ², variance with τ²."""
        zeros, weights = np.zeros_like(model.eigenvalues), model.test_variances
        variances = 1.0, 1.0, 0.0  # of the noise, the signal and the start
        setting = cls(model.eigenvalues, model.n_rows, ridge, *variances, zeros, zeros, weights)
        return replace(setting, noise_scales=model.noise_scales)

    def absolute(self, schedule: Schedule) -> Schedule:
        """Return the schedule with relative rates resolved against the largest curvature."""
        return as_absolute(schedule, self.eigenvalues.max() + self.ridge)

    def dynamics(self, schedule: Schedule, max_steps: float | None) -> Dynamics:
        return plan(schedule, self.eigenvalues, self.ridge, as_step_limit(max_steps))

    def estimated_stops(self, schedule: Schedule, eigenvalues: Array, errors: Array) -> Array:
        """Return the stop of Eq. 11 for each eigenvalue and its squared error at the start."""
        schedule = self.absolute(schedule)
        require("Eq. 11", no_ridge(self.ridge), no_overshoot(schedule, self.eigenvalues.max()))
        ratios = signal_to_noise(errors, self.noise_var, self.n_rows)
        return steps_reaching(schedule, estimated_time(eigenvalues, ratios))

    def of_descent(self, schedule: Schedule, steps: Array) -> RiskCurve:
        return self._curve(steps, lambda some: Descent(schedule, some, self.ridge))

    def of_ridge(self, penalties: Array) -> RiskCurve:
        return self._curve(penalties, Ridge)

    def of_direction_stops(self, schedule: Schedule, steps: Array) -> RiskCurve:
        """Return the risk when each direction stops at its own step."""
        filter = DescentByDirection(schedule, steps[None, self.weights > 0], self.ridge)
        bias, variance = self._reduced._bias_and_variance(filter)[:, 0]
        return RiskCurve(bias, variance, self.is_in_sample)

    @property
    def is_isotropic(self) -> bool:
        """Whether the start's error is all random, with mean zero (Assumption 4)."""
        return not self.error.any()

    @property
    def squared_errors(self) -> Array:
        """The start's mean squared error along each direction."""
        return np.asarray(self.error**2 + (self.signal_var or 0) + self.init_var)

    @property
    def snr(self) -> Array:
        """Each direction's signal-to-noise ratio. Its risk is least at Φ = 1 / (1 + snr)."""
        return signal_to_noise(self.eigenvalues * self.squared_errors, self.noise_var, self.n_rows)

    @property
    def affects_risk(self) -> Mask:
        """Which directions have both curvature, so that descent moves, and test variance."""
        return np.asarray((self.weights > 0) & (self.eigenvalues + self.ridge > 0))

    def why_not_separable(self) -> str | None:
        """Return None if the risk is a sum of one parabola in each Φ, or else what is missing."""
        if not (self.commutes or self.is_isotropic):
            return (
                "a test covariance that shares its eigenvectors with X'X (Assumption 3), or else "
                "an isotropic prior (Assumption 4), but neither holds"
            )
        return no_ridge(self.ridge)

    @cached_property
    def _reduced(self) -> "Setting":
        """The setting without the directions of zero test variance, which for wide X are most."""
        keep, covariance = self.weights > 0, self.covariance
        return replace(
            self,
            eigenvalues=self.eigenvalues[keep],
            coef=self.coef[keep],
            error=self.error[keep],
            weights=self.weights[keep],
            noise_scales=None if self.noise_scales is None else self.noise_scales[keep],
            covariance=None if covariance is None else covariance[np.ix_(keep, keep)],
        )

    def _curve(self, points: Array, filter_at: Callable[[Array], Filter]) -> RiskCurve:
        flat, parts = points.ravel(), np.empty((2, points.size))
        for block in blocks(len(flat), len(self._reduced.weights)):
            parts[:, block] = self._reduced._bias_and_variance(filter_at(flat[block]))
        bias, variance = parts.reshape(2, *points.shape)
        return RiskCurve(bias, variance, self.is_in_sample)

    def _bias_and_variance(self, filter: Filter) -> Array:
        """Return the bias and the variance of each of the filter's estimators."""
        weights, factors = self.weights, filter.factors(self.eigenvalues)
        scales = 1 if self.noise_scales is None else self.noise_scales
        noise = self.noise_var / self.n_rows * scales
        variance = factors.gain**2 @ (noise * weights * self.eigenvalues)
        bias = np.zeros_like(variance)
        if self.signal_var:
            bias += self.signal_var * (factors.unlearnt**2 @ weights)
        if self.init_var:
            bias += self.init_var * (factors.residual**2 @ weights)
        if self.coef.any() or self.error.any():
            mean = factors.residual * self.error - factors.shrunk * self.coef
            weighted = mean * weights if self.covariance is None else mean @ self.covariance
            bias += np.maximum(np.vecdot(weighted, mean), 0)
        return np.stack([bias, variance])
