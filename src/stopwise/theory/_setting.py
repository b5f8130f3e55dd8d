"""Theorem 4: the excess risk of any filter, in the eigenbasis of the training rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stopwise._engines.filter_path import SequenceModel
from stopwise._engines.filters import Descent, DescentByDirection, Filter, Ridge
from stopwise._memory import blocks
from stopwise._types import Array, Mask
from stopwise.schedules import Schedule
from stopwise.theory._conditions import no_ridge
from stopwise.theory._stops import signal_to_noise


@dataclass(frozen=True, eq=False)
class RiskCurve:
    """Expected excess risk, as numbers or as arrays shaped as the steps or penalties.

    Attributes
    ----------
    bias : float or ndarray
        The squared bias: the risk that there would be without noise.
    variance : float or ndarray
        What the noise in the training targets adds.
    total : float or ndarray
        Their sum. The expected squared error on a new row is this plus the noise variance.
    """

    bias: Array
    variance: Array

    @property
    def total(self) -> Array:
        """The sum of `bias` and `variance`."""
        return self.bias + self.variance


@dataclass(frozen=True)
class Setting:
    """All that risk depends on. Vectors have an entry for each direction."""

    eigenvalues: Array
    n_rows: float
    ridge: float
    noise_var: float
    signal_var: float | None  # of the true coefficients about `coef`, unless they are known
    init_var: float  # of the start about its mean
    coef: Array
    error: Array  # the start's mean, less `coef`
    weights: Array  # the test rows' variances
    covariance: Array | None = None  # the test rows', if it was given as a matrix
    commutes: bool = True  # whether it is diagonal, but for rounding
    noise_scales: Array | None = None  # each direction's multiple of τ²/n, if rows have weights
    directions: Array | None = None  # as rows, if they are known

    @classmethod
    def of_unit_variances(cls, model: SequenceModel, ridge: float) -> "Setting":
        """Return the isotropic setting whose bias scales with σ², and its variance with τ²."""
        zeros = np.zeros_like(model.eigenvalues)
        return cls(
            model.eigenvalues,
            model.n_rows,
            ridge,
            noise_var=1.0,
            signal_var=1.0,
            init_var=0.0,
            coef=zeros,
            error=zeros,
            weights=model.test_variances,
            noise_scales=model.noise_scales,
        )

    def of_descent(self, schedule: Schedule, steps: Array) -> RiskCurve:
        """Return the risk at each of `steps`."""
        return self._curve(steps, lambda some: Descent(schedule, some, self.ridge))

    def of_ridge(self, penalties: Array) -> RiskCurve:
        """Return the risk of the ridge solution at each of `penalties`."""
        return self._curve(penalties, Ridge)

    def of_direction_stops(self, schedule: Schedule, steps: Array) -> RiskCurve:
        """Return the risk when each direction stops at its own step."""
        filter = DescentByDirection(schedule, steps[None, self.weights > 0], self.ridge)
        return RiskCurve(*self._tested._parts(filter)[:, 0])

    @property
    def is_isotropic(self) -> bool:
        """Whether the start's error is all random, with mean zero (Assumption 4)."""
        return not self.error.any()

    @property
    def squared_errors(self) -> Array:
        """The start's mean squared error along each direction."""
        return np.asarray(self.error**2 + (self.signal_var or 0) + self.init_var)

    @property
    def odds(self) -> Array:
        """Each direction's signal over its noise. Its risk is least at Φ = 1 / (1 + odds)."""
        return signal_to_noise(self.eigenvalues * self.squared_errors, self.noise_var, self.n_rows)

    @property
    def matters(self) -> Mask:
        """Which directions move, and change the risk as they do."""
        return np.asarray((self.weights > 0) & (self.eigenvalues + self.ridge > 0))

    def entanglement(self) -> str | None:
        """Name the broken condition, unless risk is a sum of a parabola in each direction's Φ."""
        if not (self.commutes or self.is_isotropic):
            return (
                "a test covariance that shares its eigenvectors with X'X (Assumption 3), or else "
                "an isotropic prior (Assumption 4), but neither holds"
            )
        return no_ridge(self.ridge)

    @cached_property
    def _tested(self) -> "Setting":
        """The directions in which test rows vary, which for wide data may be few."""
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
        for block in blocks(len(flat), len(self._tested.weights)):
            parts[:, block] = self._tested._parts(filter_at(flat[block]))
        return RiskCurve(*parts.reshape(2, *points.shape))

    def _parts(self, filter: Filter) -> Array:
        """Return the bias and the variance of each of the filter's estimators."""
        weights, factors = self.weights, filter.factors(self.eigenvalues)
        noise = (
            self.noise_var / self.n_rows * (1 if self.noise_scales is None else self.noise_scales)
        )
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
