"""The linear member."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from stopwise._features.base import Columns
from stopwise._progress import Progress
from stopwise._records import record
from stopwise._table.features import Features
from stopwise._table.members.base import Fitted, Member
from stopwise._table.members.descent import descend, gram, inverse, stopped
from stopwise._table.members.likelihood import Likelihood, single
from stopwise._table.members.ramps import Ramps
from stopwise._table.members.sums import Sum
from stopwise._table.training import Training
from stopwise._types import Array
from stopwise.losses import Squared

_STEPS, _ROWS_FOR_FOLDS = 40, 5_000
_PENALTY = 10.0  # of the first step, for each feature
_INTERCEPT = 10.0  # its feature is this large, so that it is learned first


@record
@dataclass(frozen=True, repr=False)
class Linear(Sum, Member):
    """A line in each feature. The time limit never stops its fit."""

    cost: ClassVar[float] = 1
    obeys: ClassVar[bool] = True

    @classmethod
    def fit(cls, training: Training, features: Features, progress: Progress) -> Fitted:
        ramps = Ramps.linear(training.X, features.unwarped)
        fitted = cls.on_ramps(ramps, training, features.signs)
        if not fitted.of_folds:
            sample, _ = training.thinned(_ROWS_FOR_FOLDS)
            fitted = fitted._replace(of_folds=cls._on_folds(ramps, sample, None).of_folds)
        progress.advance()
        return fitted

    @classmethod
    def on_ramps(cls, ramps: Ramps, training: Training, signs: Array | None = None) -> Fitted:
        """Fit a linear function of these ramps, whose slopes have any `signs` of the features."""
        if signs is not None or not isinstance(training.loss, Squared):
            return cls._on_folds(ramps, training, signs)
        # Here single rows can be left out exactly.
        model, held_out = training.with_features(ramps(training.X)).solve(Columns())
        return Fitted(cls(ramps, model.coef.T, model.intercept), held_out)

    @classmethod
    def _on_folds(cls, ramps: Ramps, training: Training, signs: Array | None) -> Fitted:
        values = ramps(training.X)
        values -= (means := values.mean(axis=0))
        span = _span(values, own := 0 * means if signs is None else signs[ramps.features])
        basis = single(np.vstack([span.T @ values.T, np.full(len(values), _INTERCEPT)]))
        likelihood = Likelihood.of(training, training.small_folds)
        penalty = _PENALTY * len(means) * np.eye(len(basis))
        rates = inverse(
            likelihood.first_curvature * (gram(basis, likelihood.weights[-1]) + penalty)
        )
        signs = None if signs is None else np.append(own @ span, 0)
        path = descend(basis, likelihood, _STEPS, rates, penalty, signs)
        weights, held_out = stopped(training, [likelihood], path.held_out)
        slopes = span @ (coefs := likelihood.averaged(path.coefs, weights))[:, :-1]
        intercepts = likelihood.constants + _INTERCEPT * coefs[:, -1] - means @ slopes
        *of_folds, member = map(partial(cls, ramps), slopes, intercepts)
        return Fitted(member, held_out, of_folds=of_folds)

    def refit(self, training: Training, features: Features, part: int) -> Member:
        ramps = Ramps.linear(training.X, features.unwarped)
        return self.on_ramps(ramps, training, features.signs).member

    @property
    def as_sum(self) -> Sum:
        return self


def _span(values: Array, signs: Array) -> Array:
    """Return a basis of the slopes that descent can reach, in which each signed one stands alone.

    The free ones stay in the span of the rows, which is the smaller space in a wide table.
    """
    free, signed = np.flatnonzero(signs == 0), np.flatnonzero(signs)
    if len(free) <= len(values):
        return np.eye(len(signs))
    span = np.zeros((len(signs), len(values) + len(signed)))
    span[free, : len(values)] = np.linalg.qr(values[:, free].T)[0]
    span[signed, len(values) :] = np.eye(len(signed))
    return span
