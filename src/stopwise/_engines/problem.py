"""What an engine is asked to solve, and which rows it must hold out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from stopwise._caching import cached_property
from stopwise._engines.residuals import StartResiduals
from stopwise._memory import Budget
from stopwise._operators.base import Operator, StoredOperator
from stopwise._operators.feature_matrix import FeatureMatrix
from stopwise._operators.linear import LinearFeatures
from stopwise._types import Array, Indices, Mask, Matrix
from stopwise.losses import Loss, Squared


@dataclass(frozen=True)
class Fold:
    """A refit on some rows, scored on others."""

    weights: Array  # (n_rows,), summing to one; zero off the training rows
    test: Indices
    #: False for test rows of a class that the refit never saw, whose loss is arbitrarily large.
    is_scored: Mask | bool = True

    @classmethod
    def of(cls, weights: Array, is_test: Mask) -> "Fold":
        """Normalise the weights. A fold of a few rows may have none to train on."""
        return cls(weights / (weights.sum() or 1), np.flatnonzero(is_test))

    @cached_property
    def train(self) -> Mask:
        return self.weights > 0

    @cached_property
    def is_test(self) -> Mask:
        return np.bincount(self.test, minlength=len(self.weights)) > 0

    def take(self, rows: Indices) -> "Fold":
        """Return the fold among some of the rows."""
        return Fold.of(self.weights[rows], self.is_test[rows])


@dataclass(frozen=True)
class Validation:
    """The user's own held-out rows."""

    X: Matrix
    targets: Array
    weights: Array


@dataclass(frozen=True)
class Problem:
    """A weighted mean loss with a ridge, for several targets, and the rows to hold out."""

    operator: Operator
    targets: Array  # (n_targets, n_rows)
    weights: Array  # (n_rows,), summing to one
    fit_intercept: bool
    ridge: float
    start: Array | None  # (n_targets, n_coefs)
    budget: Budget
    loss: Loss = field(default_factory=Squared)
    positive: bool = False  # whether the coefficients must not be negative
    per_target: bool = True  # whether each target may have its own stop
    folds: Sequence[Fold] = ()
    validation: Validation | None = None
    target_rows: Matrix | None = None  # unlabelled rows, for which the risk is estimated
    #: If the rows summarise streamed or distributed data: how many of the user's rows they stand
    #: for, and the constants that were subtracted from the targets, which the intercepts add back.
    n_summarised: int = 0
    level: Array | float = 0.0
    #: Whether refits centre their own rows although there is no intercept, as X came centred.
    recentres: bool = False
    #: The rows' weights in the held-out error, if `weights` are too uneven for that.
    capped_weights: Array | None = None
    offsets: Array | None = None  # (n_targets, n_rows), added to every prediction

    @classmethod
    def of_rows(
        cls,
        X: Matrix,
        targets: Array,
        *,
        centre: bool = False,
        ridge: float = 0.0,
        start: Array | None = None,
    ) -> "Problem":
        """Return linear least squares on rows of equal weight, within the default budget."""
        weights = np.full(X.shape[0], 1 / X.shape[0])
        operator = LinearFeatures.of(X, weights, may_shift=centre).operator(X)
        return cls(operator, targets, weights, centre, ridge, start, Budget.of(None))

    @property
    def held_out_weights(self) -> Array:
        """The rows' weights in the held-out error, summing to one."""
        return self.weights if self.capped_weights is None else self.capped_weights

    @property
    def centres(self) -> bool:
        """Whether each fit subtracts the mean of its rows from the features."""
        return self.fit_intercept or self.recentres

    @property
    def n_used(self) -> int:
        """How many of the user's rows have any weight."""
        return self.n_summarised or int(np.count_nonzero(self.weights))

    @property
    def pass_cost(self) -> int:
        """The multiplications in one fit's pass over the features, if they are dense."""
        return self.operator.n_rows * self.operator.n_coefs * len(self.targets)

    @cached_property
    def start_outputs(self) -> Array:
        """The (targets, rows) products of the rows with `start`, which must be given."""
        assert self.start is not None
        return self.operator.forward(self.start)

    @cached_property
    def _uncentred(self) -> StartResiduals:
        values = self.targets if self.start is None else self.targets - self.start_outputs
        level = values[:, np.argmax(self.weights)] * self.fit_intercept
        return StartResiduals(values, level, np.zeros_like(level))

    @cached_property
    def start_residuals(self) -> StartResiduals:
        """The full fit's residuals at step 0."""
        return self._uncentred.centred(self.centring(self.weights))

    def residuals(self, weights: Array, rows: Indices | None = None) -> Array:
        """Return the residuals of `rows`, by default all, at step 0 of a fit with these weights."""
        if weights is self.weights:
            return self.start_residuals.of_rows(rows)[:]
        return self._uncentred.centred(self.centring(weights)).of_rows(rows)[:]

    def held_out_residuals(self, weights: Array, rows: Indices) -> StartResiduals:
        """Return `residuals` as they are scored: centred only if the model has an intercept."""
        return self._uncentred.centred(weights * self.fit_intercept).of_rows(rows)

    @property
    def start_intercept(self) -> Array:
        """The full fit's intercepts at step 0."""
        residuals = self.start_residuals
        return self.level + (residuals.level + residuals.means * self.fit_intercept)

    def centring(self, weights: Array) -> Array:
        """Return the weights of the mean that a fit subtracts, or zeros if it subtracts none."""
        return weights * self.centres

    @cached_property
    def longest_row(self) -> float:
        """The length, in feature space, of the longest row that has any weight."""
        if not isinstance(self.operator, StoredOperator):
            return math.inf
        return float(np.sqrt(self.operator.squared_lengths()[self.weights > 0].max(initial=0)))

    @cached_property
    def column_variances(self) -> Array:
        """The variances of X's columns, 0 if within rounding. Empty for kernels and operators."""
        if (operator := self.operator).is_kernel or not isinstance(operator, FeatureMatrix):
            return np.empty(0)
        squares = operator.mean_squares(self.weights)
        variances = squares - operator.mean_row(self.centring(self.weights)) ** 2
        return np.where(variances > 1e-12 * squares, variances, 0)

    @property
    def ridge_gradient(self) -> Array | None:
        """The ridge penalty's gradient at the start, or None without both a ridge and a start."""
        return None if self.start is None or self.ridge == 0 else self.ridge * self.start

    @property
    def fits(self) -> Array:
        """The rows' weights in the full fit, and then in each fold."""
        return np.array([self.weights, *(fold.weights for fold in self.folds)])

    def inflation(self, *, leave_one_out: bool = False) -> float:
        """Return a bound on any refit's largest eigenvalue, as a multiple of the full fit's."""
        weights, used = self.weights, self.weights > 0
        if leave_one_out:
            return float(1 / np.delete(weights, np.argmax(weights)).sum())
        return max([1.0, *(np.max(fold.weights[used] / weights[used]) for fold in self.folds)])
