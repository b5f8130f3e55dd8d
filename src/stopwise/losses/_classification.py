"""Losses of a classifier's scores."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from stopwise._types import Array, Mask
from stopwise.losses._base import Loss

# A class with no training row in a fold starts at this probability, so that its score is finite.
_UNSEEN, _LOWEST_SCORE = 1e-8, -50.0
# Clip held-out losses where scikit-learn's log loss does, so that one outlier cannot set the stop.
_WORST_SCORE = -math.log(np.finfo(np.float64).eps)


class _MarginLoss(Loss):
    """A loss that depends on the margin, which is the score times the class's sign."""

    _worst_score = _WORST_SCORE

    @property
    def lipschitz(self) -> float:
        """L, which is 1."""
        return 1.0

    def _arguments(self, y: ArrayLike, predictions: ArrayLike) -> tuple[Array, Array]:
        y, predictions = super()._arguments(y, predictions)
        if not np.isin(y, (-1, 0, 1)).all():
            raise ValueError(f"{self!r} takes two classes, as 0 and 1 or as -1 and 1.")
        return np.where(y > 0, 1.0, -1.0), predictions


@dataclass(repr=False, eq=False)
class Logistic(_MarginLoss):
    """The log loss of two classes, log(1 + exp(-margin)); ``loss="logistic"``.

    With more classes, a classifier uses `Multinomial` in its place.

    Examples
    --------
    >>> from stopwise.losses import Logistic
    >>> Logistic().gradient([0, 1], [0.0, 0.0])
    array([ 0.5, -0.5])
    """

    _title = "log loss"
    _scoring = "neg_log_loss"
    _gives_probabilities = True

    @property
    def smoothness(self) -> float:
        """M₀, which is 1/4."""
        return 0.25

    def _value(self, targets: Array, predictions: Array) -> Array:
        return np.asarray(np.logaddexp(0, -targets * predictions))

    def _gradient(self, targets: Array, predictions: Array) -> Array:
        opposites = -targets
        predictions *= opposites
        expit(predictions, out=predictions)
        return np.multiply(predictions, opposites, out=predictions)

    def _best_constant(self, targets: Array, weights: Array, offsets: Array | None) -> Array:
        if offsets is not None:
            return super()._best_constant(targets, weights, offsets)
        return np.asarray(_log_means(targets > 0, weights) - _log_means(targets < 0, weights))


@dataclass(repr=False, eq=False)
class SmoothHinge(_MarginLoss):
    """The hinge loss with a quadratic corner; ``loss="smooth_hinge"``.

    It is 0 for a margin m over 1, (1 - m)² / 2 down to m = 0, and 1/2 - m below. More than two
    classes are each fitted against the rest. It gives no probabilities.

    Examples
    --------
    >>> from stopwise.losses import SmoothHinge
    >>> SmoothHinge().value([1, 1, 1], [2.0, 0.5, -1.0])
    array([0.   , 0.125, 1.5  ])
    """

    _title = "smooth hinge loss"

    @property
    def smoothness(self) -> float:
        """M₀, which is 1."""
        return 1.0

    def _value(self, targets: Array, predictions: Array) -> Array:
        shortfall = np.maximum(1 - targets * predictions, 0)
        clipped = np.minimum(shortfall, 1)
        return np.asarray(clipped * (shortfall - clipped / 2))

    def _gradient(self, targets: Array, predictions: Array) -> Array:
        predictions *= targets
        predictions -= 1
        return np.multiply(predictions.clip(-1, 0, out=predictions), targets, out=predictions)


@dataclass(repr=False, eq=False)
class Multinomial(Loss):
    """The log loss of the softmax of a score for each class.

    With only two classes, a classifier uses `Logistic` in its place.

    Examples
    --------
    >>> from stopwise.losses import Multinomial
    >>> Multinomial().gradient([3], [[0.0, 0.0, 0.0, 0.0]])
    array([[ 0.25,  0.25,  0.25, -0.75]])
    """

    _title = "log loss"
    _scoring = "neg_log_loss"
    _gives_probabilities = True
    _worst_score = _WORST_SCORE

    @property
    def lipschitz(self) -> float:
        """L, which is √2."""
        return math.sqrt(2)

    @property
    def smoothness(self) -> float:
        """M₀, which is 1/2."""
        return 0.5

    def _arguments(self, y: ArrayLike, predictions: ArrayLike) -> tuple[Array, Array]:
        y, scores = np.asarray(y), np.array(predictions, dtype=np.float64)
        if not (y.ndim == 1 and scores.shape[:-1] == y.shape and set(y) <= {*range(len(scores.T))}):
            raise ValueError(
                "Multinomial() takes classes counted from 0, and for each a row with a score for "
                f"every class; got shapes {y.shape} for y and {scores.shape} for the predictions."
            )
        return np.where(y == np.arange(len(scores.T))[:, None], 1.0, -1.0), scores.T

    def _value(self, targets: Array, predictions: Array) -> Array:
        scores = predictions - predictions.max(axis=-2, keepdims=True)
        own = np.sum(scores, axis=-2, keepdims=True, where=targets > 0)
        return np.asarray(np.log(np.exp(scores, out=scores).sum(axis=-2, keepdims=True)) - own)

    def _gradient(self, targets: Array, predictions: Array) -> Array:
        return np.subtract(_softmax(predictions), targets > 0, out=predictions)

    def _n_curves(self, n_outputs: int) -> int:
        return 1

    def _best_constant(self, targets: Array, weights: Array, offsets: Array | None) -> Array:
        constants = observed = _log_means(targets > 0, weights)
        if offsets is None:
            return np.asarray(constants - constants.mean())
        # Iterative scaling: add log(observed frequency / mean probability) to each constant.
        for _ in range(1000):
            update = observed - _log_means(_softmax(offsets + constants[:, None]), weights)
            constants = constants + update
            if np.ptp(update) < 1e-13:
                break
        return np.asarray(constants - constants.mean())


def _softmax(scores: Array) -> Array:
    """Overwrite (..., classes, rows) scores with probabilities."""
    scores -= scores.max(axis=-2, keepdims=True)
    if scores.dtype == np.float32:  # whose denormal numbers are near, and slow
        np.maximum(scores, np.full(scores.shape[-1], _LOWEST_SCORE, scores.dtype), out=scores)
    np.exp(scores, out=scores)
    scores *= 1 / scores.sum(axis=-2, keepdims=True)
    return scores


def _log_means(memberships: Array | Mask, weights: Array) -> Array:
    means = np.array([own @ weights for own in memberships])  # One product would copy all of them.
    return np.asarray(np.log(np.maximum(means, _UNSEEN)))
