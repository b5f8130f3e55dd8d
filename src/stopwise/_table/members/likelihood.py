"""The loss that the named members descend, on several sets of rows at once.

Scores have the shape (fits, targets, rows). Single precision is enough for them, and twice as fast.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stopwise._engines.problem import Fold
from stopwise._table.training import Training
from stopwise._types import Array, Indices
from stopwise.losses import Huber, Loss, Quantile, Squared

_LARGEST_LOG = 30.0  # whose exponential, and its square, single precision still holds
_LOWEST_START = -15.0  # for a class that no row has, or counts that are all 0
_LEAST_CURVATURE, _LEAST_REACH = 1e-5, 1e-2


def single(values: Any) -> Array:
    """Return values in single precision."""
    return np.asarray(values, dtype=np.float32)


@dataclass(frozen=True)
class Likelihood:
    """Targets, and their weights in each fit. Some fits hold rows out, and the others do not."""

    loss: Loss
    y: Array  # (targets, rows); -1 and +1 for classes
    weights: Array  # (fits, rows), about 1 for a row that is used
    tests: Array  # (the first fits, rows): 1 for a row that the fit is scored on
    starts: Array  # (fits, targets, 1): the best constants
    centre: Array  # with `unit`, this standardises the targets of a loss of the residuals
    unit: float

    @classmethod
    def of(cls, training: Training, folds: Sequence[Fold] = (), n_whole: int = 1) -> Self:
        """Have a fit for each fold, and then `n_whole` fits to all rows."""
        loss, y, centre, unit = training.loss, training.targets, 0 * training.mean, 1.0
        if isinstance(loss, Squared):
            centre = training.mean
            unit = float(np.sqrt(np.average((y - centre) ** 2, 0, training.weights).mean())) or 1.0
        elif isinstance(loss, Huber | Quantile):
            deviations = np.abs(y - (centre := np.median(y, axis=0)))
            loss = loss._in_units_of(unit := float(np.median(deviations) or deviations.mean() or 1))
        y = (2 * y - 1 if loss._gives_probabilities else (y - centre) / unit).T
        # A usual row gets a weight of 1, even if a few have far more.
        own, n_rows = training.weights / np.exp(np.log(training.weights).mean()), len(training)
        weights = [own * fold.train for fold in folds] + [own] * n_whole
        # All rows together count as one more, so that a fold that lacks a class still allows it.
        shares = ((each + own / n_rows) / (each.sum() + 1) for each in weights)
        with np.errstate(divide="ignore"):
            starts = np.array([loss._best_constant(y, each, None) for each in shares])
        tests = np.reshape([fold.is_test for fold in folds], (len(folds), n_rows))
        starts, y = starts.clip(_LOWEST_START)[:, :, None], np.ascontiguousarray(y)
        return cls(loss, single(y), single(weights), single(tests), single(starts), centre, unit)

    def take(self, rows: Indices | slice) -> Self:
        y, weights, tests = (own[:, rows].copy() for own in (self.y, self.weights, self.tests))
        return replace(self, y=y, weights=weights, tests=tests)

    def values(self, scores: Array) -> Array:
        """Return each row's loss, unweighted."""
        return np.asarray(self.loss._value(self.y, self._bounded(scores)).sum(axis=-2))

    def slopes(self, scores: Array) -> Array:
        """Return the derivative of each fit's weighted loss in its scores."""
        slopes = self.loss._gradient(self.y, self._bounded(scores))
        slopes *= self.weights[:, None]
        return slopes

    def curvatures(self, scores: Array) -> Array:
        """Return each row's expected second derivative, for the target that has the largest."""
        if self.loss._gives_probabilities:
            probabilities = self.loss._gradient(-np.ones_like(self.y), scores.copy())
            return np.asarray(np.max(probabilities * (1 - probabilities), axis=-2))
        if self._is_robust:  # One row's is 0 or huge, so take the mean slope over a usual error.
            reach = np.median(np.abs(self.y - scores)) / 2 + _LEAST_REACH
            low, high = (self.loss._gradient(self.y, scores + own) for own in (-reach, reach))
            usual = max(float(np.mean(high - low) / (2 * reach)), _LEAST_CURVATURE)
            return np.full(low[..., 0, :].shape, usual, low.dtype)
        exponent = 2 - self.loss._power if self.loss._power else 0
        return np.asarray(np.exp(exponent * self._bounded(scores[..., 0, :])))

    @property
    def first_curvature(self) -> float:
        """The curvature at the best constant."""
        rows = self if self._is_robust else self.take(slice(1))
        return max(float(rows.curvatures(self.starts[-1] + 0 * rows.y)[0]), _LEAST_CURVATURE)

    @property
    def is_uneven(self) -> bool:
        """Whether the curvature may grow far beyond that at the start."""
        return bool(self.loss._power) or self._is_robust

    @property
    def _is_robust(self) -> bool:
        loss = self.loss
        return not (loss._power or loss._gives_probabilities or isinstance(loss, Squared))

    @property
    def constants(self) -> Array:
        """The (fits, targets) outputs with which the fits start."""
        return self.outputs(self.starts)[:, 0]

    def averaged(self, coefs: Array, weights: Array) -> Array:
        """Turn a path's coefficients into the (fits, basis, targets) ones of its outputs."""
        return self.unit * np.tensordot(weights, coefs, axes=1).mT

    def outputs(self, scores: Array) -> Array:
        """Turn (..., targets, rows) scores into a member's (..., rows, targets) outputs."""
        return np.asarray(self.centre + self.unit * scores.swapaxes(-1, -2).astype(np.float64))

    def _bounded(self, scores: Array) -> Array:
        """Return a copy, since the losses work in place."""
        return scores.clip(-_LARGEST_LOG, _LARGEST_LOG) if self.loss._power else scores.copy()
