"""The base class of the losses. Each defines `_value`, `_gradient` and its two constants."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from stopwise._component import Component
from stopwise._types import Array, Mask

# A gradient below this fraction of its largest value counts as zero. It exceeds a sum's rounding.
_FLAT = 1e-12


class Loss(Component, ABC):
    """The common interface of the losses, for type annotations and ``isinstance``.

    Losses print, pickle and clone as scikit-learn estimators do, so a grid search can set
    ``loss__threshold``. Writing new subclasses is not supported.
    """

    #: What plots call the held-out curve, and the ``scoring`` that means the same, if any.
    _title: ClassVar[str]
    _scoring: ClassVar[str | None] = None
    _tasks: ClassVar[tuple[str, ...]] = ("classification",)
    _gives_probabilities: ClassVar[bool] = False
    #: Each held-out row's loss is clipped at this value.
    _worst_score: ClassVar[float] = math.inf

    @property
    @abstractmethod
    def lipschitz(self) -> float:
        """L, the Lipschitz constant: the largest norm of the gradient."""

    @property
    @abstractmethod
    def smoothness(self) -> float:
        """M₀, the smoothness constant: the largest second derivative."""

    @property
    def _power(self) -> float:
        """The power of a Tweedie deviance, which has a log link. For other losses it is 0."""
        return 0.0

    def value(self, y: ArrayLike, predictions: ArrayLike) -> Array:
        """Return the loss of each prediction.

        Parameters
        ----------
        y : array-like of shape (n_samples,)
            Targets. Two classes are 0 and 1, or -1 and 1; more are counted from 0.
        predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
            A prediction or score for each row; for `Multinomial`, a score for each class; and with
            a log link, the logarithm of the prediction.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._value(*self._arguments(y, predictions)).ravel()

    def gradient(self, y: ArrayLike, predictions: ArrayLike) -> Array:
        """Return the derivative of each loss with respect to its prediction.

        Parameters
        ----------
        y : array-like of shape (n_samples,)
            As for `value`.
        predictions : array-like of shape (n_samples,) or (n_samples, n_classes)

        Returns
        -------
        ndarray, shaped as `predictions`
        """
        gradients = self._gradient(*self._arguments(y, predictions))
        return gradients.T if np.ndim(predictions) == 2 else gradients[0]

    def _arguments(self, y: ArrayLike, predictions: ArrayLike) -> tuple[Array, Array]:
        """Return copies of a user's arguments, shaped as the engine passes them."""
        if np.ndim(y) > 1 or np.shape(y) != np.shape(predictions):
            raise ValueError(
                f"{self!r} takes a flat list of y, and one prediction for each; got shapes "
                f"{np.shape(y)} for y and {np.shape(predictions)} for the predictions."
            )
        return np.array(y, np.float64, ndmin=2), np.array(predictions, np.float64, ndmin=2)

    @abstractmethod
    def _value(self, targets: Array, predictions: Array) -> Array:
        """Return the losses of (..., outputs, rows) predictions; multinomial gives one a row."""

    @abstractmethod
    def _gradient(self, targets: Array, predictions: Array) -> Array:
        """Return the derivatives, computed in place in `predictions`."""

    def _for_targets(self, targets: Array, weights: Array) -> Self:
        """Return the loss with any data-dependent default filled in, such as a smoothing."""
        return self

    def _are_outside(self, targets: Array) -> tuple[Mask, str]:
        """Mark the targets that the loss does not take, and say which it does."""
        return np.broadcast_to(False, targets.shape), ""

    def _check_targets(self, targets: Array, name: str, weights: Array | float = 1.0) -> None:
        """Raise, naming the row, if (outputs, rows) targets with any weight are out of range."""
        is_outside, allowed = self._are_outside(targets)
        if is_outside.any() and (is_outside := is_outside & (weights > 0)).any():
            row, output = np.argwhere(is_outside.T)[0]
            raise ValueError(
                f"{self!r} needs targets {allowed}, but {name} is {targets[output, row]:g} in row "
                f"{row}. It is out of range in {is_outside.any(axis=0).sum():,} row(s) in all."
            )

    def _mean(self, outputs: Any) -> Any:
        """Turn a regressor's outputs into predictions. This is the inverse of the link function."""
        return outputs

    def _curvature(self, targets: Array, predictions: Array, weights: Array) -> float:
        """Return `smoothness` or, if that is infinite, the mean second derivative at this point."""
        return self.smoothness

    def _n_curves(self, n_outputs: int) -> int:
        """Return into how many independent problems the loss separates."""
        return n_outputs

    def _score(self, targets: Array, predictions: Array) -> Array:
        """Return each held-out row's loss, as it is used to choose the stop."""
        return np.minimum(self._value(targets, predictions), self._worst_score)

    def _typical(self, scores: Array, weights: Array) -> Array:
        """Return, for each curve, the typical score, which sets the scale of tolerances."""
        return np.asarray(scores @ weights)

    def _best_constant(self, targets: Array, weights: Array, offsets: Array | None) -> Array:
        """Return what to add to each output's `offsets`, if any, for the least weighted loss."""
        shifts = np.zeros_like(targets) if offsets is None else offsets
        return np.array([self._root(*pair, weights) for pair in zip(targets, shifts, strict=True)])

    def _root(self, targets: Array, offsets: Array, weights: Array) -> float:
        """Find the constant at which one output's mean gradient is zero, by Brent's method."""

        def excess(constant: float, slope: float) -> float:
            return float(self._gradient(targets, offsets + constant) @ weights - slope)

        def crossing(slope: float) -> float:
            if excess(low, slope) >= 0 or excess(high, slope) <= 0:
                return low if excess(low, slope) >= 0 else high
            return float(brentq(excess, low, high, (slope,), xtol=1e-14 * width, maxiter=1000))

        width, gaps = self.lipschitz / self.smoothness, (targets - offsets)[weights > 0]
        low, high = float(gaps.min() - 4 * width), float(gaps.max() + 4 * width)
        # The minimum can be an interval, as a median's is. Find both ends; return the middle.
        flat = _FLAT * min(self.lipschitz, self.smoothness * float(np.ptp(gaps)) or math.inf)
        return (crossing(-flat) + crossing(flat)) / 2
