"""Combining the members' outputs, by weights that are fitted to their held-out predictions.

Outputs have the shape (members, rows, targets).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from stopwise._types import Array, Mask
from stopwise.losses import Tweedie
from stopwise.stopping._stacking import ResidualGram, stack

# A least-squares estimate of a probability may be negative, so its logarithm is taken after a
# softplus of this width, and above this floor.
_SOFTNESS, _FLOOR = 0.05, 0.02
# The weight of the squared slopes, against the summed log loss. It bounds them if classes separate.
_RIDGE = 0.01
# On a log scale: the largest weight of a member, how many times the largest target a prediction may
# be, and a floor that keeps predictions above zero.
_STEEPEST, _HEADROOM, _LOWEST_LOG = 1.5, 2.0, -300.0


@dataclass(frozen=True)
class Mean:
    """A weighted mean of the members, for the squared loss."""

    slopes: Array  # non-negative, and summing to one

    @classmethod
    def fit(cls, outputs: Array, targets: Array, weights: Array, is_additive: Mask) -> Self:
        residuals = (outputs - targets)[:, :, 0]
        gram = residuals * weights @ residuals.T
        return cls(stack(ResidualGram(gram, int(gram.diagonal().argmin()))))

    def __call__(self, outputs: Array) -> Array:
        """Return the (rows, 1) predictions."""
        return np.asarray(np.tensordot(self.slopes, outputs, axes=1))

    @staticmethod
    def losses(predictions: Array, targets: Array) -> Array:
        return np.asarray((predictions - targets)[:, 0] ** 2)

    def shares(self, outputs: Array) -> Array:
        return self.slopes


@dataclass(frozen=True)
class Softmax:
    """A calibration of the members' least-squares estimates of the classes' probabilities.

    A class's score rises with each estimate for it, and with the logarithm of each kernel's. The
    other members enter linearly, so that the scores stay sums over the columns.
    """

    slopes: Array  # of each member's estimates
    log_slopes: Array
    intercepts: Array  # of each class

    @classmethod
    def fit(cls, outputs: Array, targets: Array, weights: Array, is_additive: Mask) -> Self:
        """Minimise the log loss, with slopes that are not negative."""
        inputs, indicators = _inputs(outputs), _by_class(targets)
        centres = np.tensordot(inputs, weights / weights.sum(), axes=(1, 0))
        inputs, count = (inputs - centres[:, None]).reshape(len(inputs), -1), len(inputs)
        # Half a row of each class keeps the intercept of an absent one finite.
        n_rows, weights = len(weights), (weights / weights.sum())[:, None]
        prior = 0.5 / n_rows

        def objective(parameters: Array) -> tuple[float, Array]:
            slopes, intercepts = parameters[:count], parameters[count:]
            logs = log_softmax((slopes @ inputs).reshape(n_rows, -1) + intercepts, axis=1)
            errors, at_centre = weights * (np.exp(logs) - indicators), log_softmax(intercepts)
            loss = -np.sum(weights * indicators * logs) + _RIDGE / n_rows * slopes @ slopes
            by_slope = inputs @ errors.ravel() + 2 * _RIDGE / n_rows * slopes
            by_intercept = errors.sum(axis=0) + prior * (np.exp(at_centre) - 1 / len(intercepts))
            return loss - prior * at_centre.mean(), np.append(by_slope, by_intercept)

        shares = np.log(np.sum(weights * indicators, axis=0) + prior)
        is_fixed = np.append(np.zeros_like(is_additive), is_additive)
        bounds = [(0, 0 if fixed else None) for fixed in is_fixed] + [(None, None)] * len(shares)
        start = np.append(np.zeros(count), shares)
        best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-8).x
        slopes, log_slopes = np.split(best[:count], 2)
        return cls(slopes, log_slopes, best[count:] - best[:count] @ centres)

    def __call__(self, outputs: Array) -> Array:
        """Return the (rows, classes) log probabilities."""
        return np.asarray(log_softmax(self._scores(outputs).sum(axis=0) + self.intercepts, axis=1))

    @staticmethod
    def losses(predictions: Array, targets: Array) -> Array:
        return np.asarray(-np.sum(_by_class(targets) * predictions, axis=1))

    def shares(self, outputs: Array) -> Array:
        """Return each member's share of the scores' spread. They are equal if there is none."""
        spreads = np.sqrt(self._scores(outputs).var(axis=1).sum(axis=1))
        spreads += not spreads.any()
        return np.asarray(spreads / spreads.sum())

    def _scores(self, outputs: Array) -> Array:
        terms = np.append(self.slopes, self.log_slopes)[:, None, None] * _inputs(outputs)
        return terms[: len(outputs)] + terms[len(outputs) :]


@dataclass(frozen=True)
class LogLinear:
    """The exponential of a weighted sum of members that estimate a logarithm.

    The intercept is fitted to the targets themselves, so the result estimates their mean. For the
    Poisson deviance, the held-out predictions then add up to the targets' total.
    """

    slopes: Array  # non-negative
    intercept: float
    ceiling: float  # on the sum, since its exponential would magnify any extrapolation
    power: float  # of the Tweedie deviance that scores it; 0 is the squared error

    @classmethod
    def fit(
        cls, outputs: Array, targets: Array, weights: Array, is_additive: Mask, *, power: float
    ) -> Self:
        """Minimise the deviance. For the squared error, take Poisson's, which is steadier."""
        loss, y, weights = Tweedie(max(power, 1)), targets.T, weights / weights.sum()
        inputs, ceiling = outputs[:, :, 0], float(np.log(_HEADROOM * max(y.max(), 1)))
        if not y.any():
            return cls(np.zeros(len(inputs)), 0.0, ceiling, power)

        def logs(slopes: Array) -> Array:
            sums = (slopes @ inputs)[None]
            return sums + loss._best_constant(y, weights, sums)

        scale = float(loss._value(y, logs(np.zeros(len(inputs))))[0] @ weights) or 1.0

        def objective(slopes: Array) -> tuple[float, Array]:
            value = loss._value(y, at := logs(slopes))[0] @ weights
            return value / scale, inputs @ (loss._gradient(y, at)[0] * weights) / scale

        start, bounds = np.full(len(inputs), 1 / len(inputs)), [(0, _STEEPEST)] * len(inputs)
        slopes = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-10).x
        intercept = loss._best_constant(y, weights, (slopes @ inputs)[None])
        return cls(slopes, float(intercept[0]), ceiling, power)

    def __call__(self, outputs: Array) -> Array:
        """Return the (rows, 1) predictions."""
        sums = np.tensordot(self.slopes, outputs, axes=1) + self.intercept
        return np.asarray(np.exp(np.clip(sums, _LOWEST_LOG, self.ceiling)))

    def losses(self, predictions: Array, targets: Array) -> Array:
        if not self.power:
            return Mean.losses(predictions, targets)
        return Tweedie(self.power)._score(targets[:, 0], np.log(predictions[:, 0]))

    def shares(self, outputs: Array) -> Array:
        slopes = self.slopes + (not self.slopes.any())
        return np.asarray(slopes / slopes.sum())


Combiner: TypeAlias = Mean | Softmax | LogLinear
#: Fits one to outputs, targets, weights, and whether each member is a sum over the columns.
CombinerFit: TypeAlias = Callable[[Array, Array, Array, Mask], Combiner]


def _by_class(values: Array) -> Array:
    """Given values for the targets, return those for all classes. Two classes have one target."""
    return values if values.shape[-1] > 1 else np.concatenate([1 - values, values], axis=-1)


def _inputs(outputs: Array) -> Array:
    estimates = _by_class(outputs)
    logs = np.log(_FLOOR + _SOFTNESS * np.logaddexp(0, estimates / _SOFTNESS))
    return np.concatenate([estimates, logs])
