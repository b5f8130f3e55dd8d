"""Combining the members' outputs, by weights that are fitted to their held-out predictions.

Outputs have the shape (members, rows, targets).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from scipy.optimize import LinearConstraint, minimize
from scipy.special import logsumexp

from stopwise._classes import log_softmax
from stopwise._records import record
from stopwise._types import Array, Mask
from stopwise.losses import Logistic, Loss, Multinomial, Tweedie
from stopwise.stopping._stacking import ResidualGram, stack

# The weight of the squared slopes, against the summed log loss. It bounds them if classes separate.
_RIDGE = 0.3
# On a log scale: the largest weight of a member, how many times the largest target a prediction may
# be, and a floor that keeps predictions above zero.
_STEEPEST, _HEADROOM, _LOWEST_LOG = 1.5, 2.0, -300.0


@dataclass(frozen=True)
class Combiner(ABC):
    """Turns the members' outputs into a column of predictions, or a score for each class."""

    slopes: Array  # of each member's outputs; non-negative

    @abstractmethod
    def __call__(self, outputs: Array) -> Array:
        """Return the predictions, or scores whose softmax is the probabilities."""

    @abstractmethod
    def losses(self, predictions: Array, targets: Array) -> Array:
        """Return each row's loss."""

    def sum(self, outputs: Array) -> Array:
        """Return the (rows, targets) sum of the outputs, each times its slope."""
        total: Array = self.slopes @ outputs.reshape((len(outputs), -1))
        return total.reshape((-1, outputs.shape[2]))

    @property
    def is_used(self) -> Mask:
        """Whether each member has any weight."""
        return self.slopes > 0

    def shares(self) -> Array:
        """Return the members' weights, as users see them. They are equal if all are zero."""
        slopes = self.slopes + (not self.slopes.any())
        return np.asarray(slopes / slopes.sum())

    def explained(self, predictions: Array) -> Array:
        """Return what explanations add up to."""
        return predictions

    def mix(self, label: int, n_targets: int) -> Array | None:
        """Return the weights of a member's outputs in what is explained, if they add to it."""
        return np.ones(1)

    def is_linear(self, n_targets: int) -> bool:
        """Say whether `mix` gives all of what is explained, but for a constant."""
        return True

    @property
    def explains_logarithm(self) -> bool:
        """Whether `explained` is the logarithm of the prediction."""
        return False


@record
@dataclass(frozen=True)
class Mean(Combiner):
    """A weighted mean of the members, for the squared loss."""

    @classmethod
    def fit(cls, outputs: Array, targets: Array, weights: Array) -> Self:
        residuals = (outputs - targets)[:, :, 0]
        gram = residuals * weights @ residuals.T
        return cls(stack(ResidualGram(gram, int(gram.diagonal().argmin()))))

    def __call__(self, outputs: Array) -> Array:
        """Return the (rows, 1) predictions."""
        return self.sum(outputs)

    def losses(self, predictions: Array, targets: Array) -> Array:
        return np.asarray((predictions - targets)[:, 0] ** 2)


@record
@dataclass(frozen=True)
class Blend(Combiner):
    """A weighted mean of estimators' own scores, for any loss. It leaves a single one as it is."""

    loss: Loss
    has_classes: bool
    intercept: float = 0.0

    @classmethod
    def fit(
        cls,
        outputs: Array,
        targets: Array,
        weights: Array,
        *,
        loss: Loss,
        has_classes: bool,
    ) -> Self:
        slopes = np.full(len(outputs), 1 / len(outputs))
        if len(outputs) == 1:
            return cls(slopes, loss, has_classes)
        y, scores = (2 * targets - 1 if has_classes else targets).T, outputs.swapaxes(1, 2)
        # The optimiser's tolerance is absolute, so the loss is scaled to start at 1.
        weights = weights / (np.sum(loss._value(y, scores.mean(axis=0)) @ weights) or 1)

        def objective(slopes: Array) -> tuple[float, Array]:
            value = np.sum(loss._value(y, at := np.tensordot(slopes, scores, axes=1)) @ weights)
            return value, np.tensordot(scores, loss._gradient(y, at) * weights, axes=2)

        total, bounds = LinearConstraint(np.ones_like(slopes), 1, 1), [(0, 1)] * len(slopes)
        best = minimize(objective, slopes, jac=True, bounds=bounds, constraints=total, tol=1e-10)
        return cls(best.x.clip(0) / best.x.clip(0).sum(), loss, has_classes)

    @classmethod
    def fit_centred(cls, outputs: Array, targets: Array, weights: Array, *, loss: Loss) -> Self:
        """Also fit an intercept, since members that overfit draw a quantile towards the median."""
        own = cls.fit(outputs, targets, weights, loss=loss, has_classes=False)
        (intercept,) = loss._best_constant(targets.T, weights / weights.sum(), own.sum(outputs).T)
        return replace(own, intercept=float(intercept))

    def __call__(self, outputs: Array) -> Array:
        scores = self.sum(outputs) + self.intercept
        means: Array = _with_first_class(scores) if self.has_classes else self.loss._mean(scores)
        return means

    def losses(self, predictions: Array, targets: Array) -> Array:
        scores = self.explained(predictions)[:, -targets.shape[1] :]
        y = 2 * targets - 1 if self.has_classes else targets
        return np.asarray(self.loss._score(y.T, scores.T).mean(axis=0))

    def explained(self, predictions: Array) -> Array:
        if self.has_classes and predictions.shape[1] == 2:
            return predictions - predictions[:, ::-1]
        return np.log(predictions.clip(1e-300)) if self.explains_logarithm else predictions

    def mix(self, label: int, n_targets: int) -> Array:
        if self.has_classes and n_targets == 1:
            return np.array([1.0 if label else -1.0])
        return np.where(np.arange(n_targets) == label, 1.0, 0.0)

    @property
    def explains_logarithm(self) -> bool:
        return bool(self.loss._power)


@record
@dataclass(frozen=True)
class Softmax(Combiner):
    """A weighted sum of the members' scores. It need not be a mean, so it calibrates them too."""

    intercepts: Array  # of each target

    @classmethod
    def fit(cls, outputs: Array, targets: Array, weights: Array) -> Self:
        """Minimise the log loss, with slopes that are not negative."""
        (count, n_rows, n_targets), weights = outputs.shape, weights / weights.sum()
        loss, y = Logistic() if n_targets == 1 else Multinomial(), 2 * targets.T - 1
        centres = np.tensordot(outputs, weights, axes=(1, 0))
        # A last row is at the centre and of all classes, to keep an absent one's intercept finite.
        inputs = np.pad(
            outputs - centres[:, None], ((0, 0), (0, n_classes := max(n_targets, 2)), (0, 0))
        )
        inputs, y = (
            inputs.mT.reshape(count, -1),
            np.hstack([y, 2 * np.eye(n_classes)[-n_targets:] - 1]),
        )
        weights = np.append(weights, np.full(n_classes, 0.5 / n_rows / n_classes))

        def objective(parameters: Array) -> tuple[float, Array]:
            slopes, intercepts = parameters[:count], parameters[count:, None]
            scores = (slopes @ inputs).reshape(y.shape) + intercepts
            value = loss._value(y, scores)[0] @ weights + _RIDGE / n_rows * slopes @ slopes
            errors = loss._gradient(y, scores) * weights
            by_slope = inputs @ errors.ravel() + 2 * _RIDGE / n_rows * slopes
            return value, np.append(by_slope, errors.sum(axis=1))

        slopes, bounds = np.full(count, 1 / count), [(0, None)] * count + [(None, None)] * n_targets
        start = np.append(slopes, slopes @ centres)
        best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-8).x
        return cls(best[:count], best[count:] - best[:count] @ centres)

    def __call__(self, outputs: Array) -> Array:
        """Return the (rows, classes) log probabilities."""
        return log_softmax(_with_first_class(self.sum(outputs) + self.intercepts))

    def losses(self, predictions: Array, targets: Array) -> Array:
        return np.asarray(-np.sum(by_class(targets) * predictions, axis=1))

    def explained(self, predictions: Array) -> Array:
        return log_odds(predictions)

    def mix(self, label: int, n_targets: int) -> Array:
        """Take the class's score less the mean of the others', which for two is the log odds."""
        if n_targets == 1:
            return np.array([1.0 if label else -1.0])
        return np.where(np.arange(n_targets) == label, 1, -1 / (n_targets - 1))

    def is_linear(self, n_targets: int) -> bool:
        return n_targets == 1


@record
@dataclass(frozen=True)
class LogLinear(Combiner):
    """The exponential of a weighted sum of members that estimate a logarithm.

    The intercept is fitted to the targets themselves, so the result estimates their mean. For the
    Poisson deviance, the held-out predictions then add up to the targets' total.
    """

    intercept: float
    ceiling: float  # on the sum, since its exponential would magnify any extrapolation
    power: float  # of the Tweedie deviance that scores it; 0 is the squared error

    @classmethod
    def fit(
        cls,
        outputs: Array,
        targets: Array,
        weights: Array,
        *,
        power: float,
        growth: float,
    ) -> Self:
        """Minimise the deviance. For the squared error, take Poisson's, which is steadier."""
        loss, y, weights = Tweedie(max(power, 1)), targets.T, weights / weights.sum()
        inputs, ceiling = outputs[:, :, 0], _ceiling(y, growth)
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

    @classmethod
    def fit_forecasts(
        cls,
        outputs: Array,
        targets: Array,
        weights: Array,
        *,
        power: float,
        growth: float,
    ) -> Self:
        """Take a weighted mean of the logarithms, and allow only for the errors' spread.

        A few periods of forecasts cannot tell a lasting bias from one that will not recur.
        """
        slopes = Mean.fit(outputs, logs := np.log(targets), weights).slopes
        errors, shares = logs[:, 0] - slopes @ outputs[:, :, 0], weights / weights.sum()
        intercept = logsumexp(errors, b=shares) - shares @ errors
        return cls(slopes, float(intercept), _ceiling(targets, growth), power)

    def __call__(self, outputs: Array) -> Array:
        """Return the (rows, 1) predictions."""
        sums = self.sum(outputs) + self.intercept
        return np.exp(np.minimum(np.maximum(sums, _LOWEST_LOG), self.ceiling))

    def losses(self, predictions: Array, targets: Array) -> Array:
        if not self.power:
            return np.asarray((predictions - targets)[:, 0] ** 2)
        return Tweedie(self.power)._score(targets[:, 0], np.log(predictions[:, 0]))

    def mix(self, label: int, n_targets: int) -> Array | None:
        return None  # since the members multiply

    def is_linear(self, n_targets: int) -> bool:
        return False


@record
@dataclass(frozen=True)
class Factors(LogLinear):
    """That of a rating table. It has no ceiling, so a prediction is a product over the columns."""

    def explained(self, predictions: Array) -> Array:
        return np.log(predictions)

    def mix(self, label: int, n_targets: int) -> Array:
        return np.ones(1)

    def is_linear(self, n_targets: int) -> bool:
        return True

    @property
    def explains_logarithm(self) -> bool:
        return True


def _ceiling(targets: Array, growth: float) -> float:
    """Return the logarithm of the largest prediction, if targets may grow by a further factor."""
    return float(np.log(growth * _HEADROOM * max(targets.max(), 1)))


#: Fits one to outputs, targets and weights.
CombinerFit: TypeAlias = Callable[[Array, Array, Array], Combiner]


def log_odds(log_probabilities: Array) -> Array:
    """Return log(p / (1 - p)) for each class, without rounding a probability to 1."""
    is_top = np.arange(log_probabilities.shape[1]) == log_probabilities.argmax(1, keepdims=True)
    others = np.where(is_top, -np.inf, log_probabilities)
    # Only the likeliest class can have a probability over a half, where 1 - p loses digits.
    rest = np.where(is_top, logsumexp(others, axis=1, keepdims=True), np.log1p(-np.exp(others)))
    return np.asarray(log_probabilities - rest)


def by_class(values: Array) -> Array:
    """Given values for the targets, return those for all classes. Two classes have one target."""
    return values if values.shape[-1] > 1 else np.concatenate([1 - values, values], axis=-1)


def _with_first_class(scores: Array) -> Array:
    """Give two classes a score each. Their one target has the log odds of the second."""
    return scores if scores.shape[1] > 1 else scores * np.array([0.0, 1.0])
