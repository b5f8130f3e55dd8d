"""Losses of the residual."""

import math
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Self

import numpy as np

from stopwise._checks import check_number
from stopwise._types import Array
from stopwise.losses._base import Loss

# The default smoothing, relative to y's spread. It is small because it biases the quantile once it
# is as wide as the noise, which may be far below that spread.
_SMOOTHING = 1e-3
# A constant y has no spread, so this fraction of its magnitude is used instead.
_CONSTANT = 1e-6


@dataclass(repr=False, eq=False)
class Squared(Loss):
    """Half the squared error; ``loss="squared"``. It is not Lipschitz, so L is infinite.

    Examples
    --------
    >>> from stopwise.losses import Squared
    >>> Squared().value([1.0], [4.0])
    array([4.5])
    """

    _tasks = "regression", "classification"
    _title = "mean squared error"
    _scoring = "neg_mean_squared_error"

    @property
    def lipschitz(self) -> float:
        """L, which is infinite."""
        return math.inf

    @property
    def smoothness(self) -> float:
        """M₀, which is 1."""
        return 1.0

    def _value(self, targets: Array, predictions: Array) -> Array:
        return self._score(targets, predictions) / 2

    def _gradient(self, targets: Array, predictions: Array) -> Array:
        return np.subtract(predictions, targets, out=predictions)

    def _score(self, targets: Array, predictions: Array) -> Array:
        return np.square(predictions - targets)

    def _best_constant(self, targets: Array, weights: Array, offsets: Array | None) -> Array:
        return np.asarray((targets if offsets is None else targets - offsets) @ weights)


class _Robust(Loss):
    """A loss that grows linearly. Outliers inflate its mean, so its typical size is by median."""

    _tasks = ("regression",)

    def _typical(self, scores: Array, weights: Array) -> Array:
        return 2 * _median(scores, weights)


@dataclass(repr=False, eq=False)
class Huber(_Robust):
    """Half the squared error up to `threshold`, and linear beyond it, to resist outliers.

    Parameters
    ----------
    threshold : float
        The residual, in y's units, at which the loss turns linear. About 1.35 standard
        deviations of the ordinary noise is customary. If that is unknown, guess low, or use
        ``Quantile(0.5)``, which needs no scale.

    Examples
    --------
    >>> from stopwise.losses import Huber
    >>> Huber(1.0).value([0, 0], [0.5, 3.0])
    array([0.125, 2.5  ])
    """

    threshold: float
    _title = "Huber loss"

    def __post_init__(self) -> None:
        check_number("threshold", self.threshold, above=0)

    @property
    def lipschitz(self) -> float:
        """L, which is `threshold`."""
        return float(self.threshold)

    @property
    def smoothness(self) -> float:
        """M₀, which is 1."""
        return 1.0

    def _value(self, targets: Array, predictions: Array) -> Array:
        return _huber(predictions - targets, self.threshold)

    def _gradient(self, targets: Array, predictions: Array) -> Array:
        predictions -= targets
        return predictions.clip(-self.threshold, self.threshold, out=predictions)

    def _in_units_of(self, unit: float) -> Self:
        """Return the loss that has the same minimiser, for targets that are divided by `unit`."""
        return replace(self, threshold=self.threshold / unit)


@dataclass(repr=False, eq=False)
class Quantile(_Robust):
    """The pinball loss with its corner rounded, whose minimiser is a conditional quantile.

    It is the pinball loss averaged over a uniform error of up to `smoothing` either way, and so
    equals it for larger residuals. The corner is still sharp. So stable steps without momentum are
    tiny, and rounding can change the default rates: equivalent inputs, such as integer weights and
    repeated rows, may give slightly different models.

    Parameters
    ----------
    level : float
        The quantile, strictly between 0 and 1.
    smoothing : float, optional
        In y's units. By default a fit takes a thousandth of y's median absolute deviation, and
        keeps the result in its ``loss_``. With several targets it takes the smallest.

    Examples
    --------
    >>> from stopwise.losses import Quantile
    >>> Quantile(0.9, smoothing=0.01).value([0, 0], [-1.0, 1.0])
    array([0.9, 0.1])
    """

    level: float
    smoothing: float | None = field(default=None, kw_only=True)
    _title = "quantile loss"

    def __post_init__(self) -> None:
        if not (isinstance(self.level, Real) and 0 < self.level < 1):
            raise ValueError(
                "The quantile level must be strictly between 0 and 1, as in 0.9; "
                f"got {self.level!r}."
            )
        if self.smoothing is not None:
            check_number("smoothing", self.smoothing, above=0)

    @property
    def lipschitz(self) -> float:
        """L, the larger of `level` and 1 - `level`."""
        return float(max(self.level, 1 - self.level))

    @property
    def smoothness(self) -> float:
        """M₀, which is 1 / (2 * `smoothing`)."""
        return 0.5 / self._width

    @property
    def _width(self) -> float:
        if self.smoothing is None:
            raise ValueError(
                f"{self!r} takes its smoothing from data that it has not seen. "
                "Give smoothing=, or use a fitted model's loss_."
            )
        return float(self.smoothing)

    def _value(self, targets: Array, predictions: Array) -> Array:
        errors, width = predictions - targets, self._width
        return (_huber(errors, width) / width + width / 2) / 2 + (0.5 - self.level) * errors

    def _gradient(self, targets: Array, predictions: Array) -> Array:
        predictions -= targets
        predictions *= self.smoothness
        predictions += 0.5 - self.level
        return predictions.clip(-self.level, 1 - self.level, out=predictions)

    def _in_units_of(self, unit: float) -> Self:
        return replace(self, smoothing=self._width / unit)

    def _for_targets(self, targets: Array, weights: Array) -> Self:
        if self.smoothing is not None:
            return self
        deviations = np.abs(targets - _median(targets, weights)[:, None])
        spreads = _median(deviations, weights)
        for target in np.flatnonzero((spreads == 0) & (deviations @ weights > 0)):
            # Most of y is one value, as with counts, so use the spread of the other values.
            others = weights * (deviations[target] > 0)
            spreads[target] = _median(deviations[[target]], others)[0]
        fallback = _CONSTANT * (np.abs(targets @ weights).max() or 1)
        spread = min(spreads[spreads > 0], default=fallback)
        return replace(self, smoothing=float(_SMOOTHING * spread))


def _huber(errors: Array, threshold: float) -> Array:
    clipped = errors.clip(-threshold, threshold)
    return np.asarray(clipped * (errors - clipped / 2))


def _median(values: Array, weights: Array) -> Array:
    """Return each row's lower weighted median, even if rounding perturbs a weight sum of 1/2."""
    return np.asarray(np.quantile(values, 0.5 - 1e-9, 1, method="inverted_cdf", weights=weights))
