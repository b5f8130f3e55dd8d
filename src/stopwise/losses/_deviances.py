"""The deviances of generalised linear models with a log link."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logsumexp

from stopwise._types import Array
from stopwise.losses._base import Loss

# Exponents are capped, so that a row far outside the training rows gives a finite value.
_LARGEST_EXPONENT = 200.0
# A fold whose targets are all zero has no best constant. It takes this share of the largest.
_LEAST_SHARE = 1e-6


class Deviance(Loss):
    """Half the deviance of a target whose variance is proportional to its mean to some power.

    The model's output is the logarithm of the mean. For powers from 1 to 2 the loss is convex in
    that output, but neither its slope nor its curvature has a bound. So the default rates adapt
    even without momentum, and ``stop="stability"`` is refused. An estimator's ``predict``,
    ``held_out_predictions_`` and ``scoring`` use the mean. Its ``path_.losses`` is the mean
    deviance, and its ``score`` is still R².
    """

    _tasks = ("regression",)
    if TYPE_CHECKING:
        power: float

    @property
    def lipschitz(self) -> float:
        """L, which is infinite."""
        return math.inf

    @property
    def smoothness(self) -> float:
        """M₀, which is infinite."""
        return math.inf

    @property
    def _power(self) -> float:
        return float(self.power)

    def _arguments(self, y: Any, predictions: Any) -> tuple[Array, Array]:
        targets, outputs = super()._arguments(y, predictions)
        self._check_targets(targets, "y")
        return targets, outputs

    def _value(self, targets: Array, predictions: Array) -> Array:
        is_zero, rising = targets <= 0, 2 - self.power  # only a row of no weight can be below 0
        logs = np.log(np.where(is_zero, 1, targets))
        excess = predictions - logs
        values = np.exp(rising * logs) * (_box_cox(excess, rising) - _box_cox(excess, rising - 1))
        return np.where(is_zero, _exp(rising * predictions) / rising, values) if rising else values

    def _gradient(self, targets: Array, predictions: Array) -> Array:
        rising, falling = self._terms(targets, predictions)
        np.subtract(rising, falling, out=predictions)
        return predictions

    def _curvature(self, targets: Array, predictions: Array, weights: Array) -> float:
        rising, falling = self._terms(targets, predictions)
        return float(np.max(((2 - self.power) * rising + (self.power - 1) * falling) @ weights))

    def _terms(self, targets: Array, predictions: Array) -> tuple[Any, Any]:
        """Return the two terms whose difference is the gradient."""
        rising = _exp((2 - self.power) * predictions) if self.power < 2 else 1.0
        falling = targets * _exp((1 - self.power) * predictions) if self.power > 1 else targets
        return rising, falling

    def _score(self, targets: Array, predictions: Array) -> Array:
        return 2 * self._value(targets, predictions)

    def _mean(self, outputs: Any) -> Any:
        largest = min(_LARGEST_EXPONENT, math.log(np.finfo(outputs.dtype).max) - 1)
        return np.exp(np.minimum(outputs, largest))

    def _best_constant(self, targets: Array, weights: Array, offsets: Array | None) -> Array:
        if offsets is None:
            means = targets @ weights
            return np.asarray(np.log(np.where(means > 0, means, _LEAST_SHARE * targets.max(1))))
        floor = _LEAST_SHARE * targets.max(axis=1, keepdims=True)
        targets = np.where((targets @ weights)[:, None] > 0, targets, floor)
        falling = logsumexp((1 - self.power) * offsets, axis=1, b=targets * weights)
        return np.asarray(falling - logsumexp((2 - self.power) * offsets, axis=1, b=weights))

    def _are_outside(self, targets: Array) -> tuple[Any, str]:
        if self.power == 2:
            return targets <= 0, "above 0"
        return targets < 0, "of 0 or more"

    def _for_targets(self, targets: Array, weights: Array) -> Any:
        if not np.all(targets @ weights > 0):
            raise ValueError(f"{self!r} needs a target above 0 in some row, but y is always 0.")
        return self


@dataclass(repr=False, eq=False)
class Poisson(Deviance):
    """Half the Poisson deviance, for counts and rates; ``loss="poisson"``.

    Targets must be 0 or more. For counts over unequal exposures, fit the count divided by the
    exposure, with the exposure as `sample_weight`. The predictions that `value` and `gradient`
    take are logarithms of the mean.

    Examples
    --------
    >>> from stopwise.losses import Poisson
    >>> Poisson().value([0, 1], [0.0, 0.0])
    array([1., 0.])
    """

    power = 1.0
    _title = "Poisson deviance"
    _scoring = "neg_mean_poisson_deviance"


@dataclass(repr=False, eq=False)
class Gamma(Deviance):
    """Half the Gamma deviance, for amounts whose errors grow with them; ``loss="gamma"``.

    Targets must be above 0. The predictions that `value` and `gradient` take are logarithms of
    the mean.

    Examples
    --------
    >>> from stopwise.losses import Gamma
    >>> Gamma().gradient([3.0], [0.0])
    array([-2.])
    """

    power = 2.0
    _title = "Gamma deviance"
    _scoring = "neg_mean_gamma_deviance"


@dataclass(repr=False, eq=False)
class Tweedie(Deviance):
    """Half the Tweedie deviance, for amounts that are often exactly 0, such as insurance claims.

    The predictions that `value` and `gradient` take are logarithms of the mean.

    Parameters
    ----------
    power : float
        From 1, which is `Poisson`, to 2, which is `Gamma`. A target's variance is taken to be
        proportional to its mean to this power. Targets must be 0 or more, and at 2, above 0.

    Examples
    --------
    >>> from stopwise.losses import Tweedie
    >>> Tweedie(1.5).value([0, 4], [0.0, 0.0])
    array([2., 2.])
    """

    power: float
    _title = "Tweedie deviance"

    def __post_init__(self) -> None:
        if not (isinstance(self.power, Real) and 1 <= self.power <= 2):
            raise ValueError(
                f"The Tweedie power must be from 1 to 2, as in 1.5; got {self.power!r}. With a "
                "log link, no other power gives a convex loss."
            )


def _exp(exponents: Array) -> Array:
    return np.exp(np.minimum(exponents, _LARGEST_EXPONENT))


def _box_cox(logs: Array, power: float) -> Array:
    """Return (x**power - 1) / power, or its limit at power 0, given log x."""
    return np.expm1(np.minimum(power * logs, _LARGEST_EXPONENT)) / power if power else logs
