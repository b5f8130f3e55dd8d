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
from stopwise.losses import Squared

_STEPS, _ROWS_FOR_FOLDS = 40, 5_000
_PENALTY = 10.0  # of the first step, for each feature
_INTERCEPT = 10.0  # its feature is this large, so that it is learned first


@record
@dataclass(frozen=True, repr=False)
class Linear(Sum, Member):
    """A line in each feature. The time limit never stops its fit."""

    cost: ClassVar[float] = 1

    @classmethod
    def fit(cls, training: Training, features: Features, progress: Progress) -> Fitted:
        fitted = cls.on_ramps(ramps := Ramps.linear(training.X, features.unwarped), training)
        if not fitted.of_folds:
            sample, _ = training.thinned(_ROWS_FOR_FOLDS)
            fitted = fitted._replace(of_folds=cls._on_folds(ramps, sample).of_folds)
        progress.advance()
        return fitted

    @classmethod
    def on_ramps(cls, ramps: Ramps, training: Training) -> Fitted:
        """Fit a linear function of these ramps."""
        if not isinstance(training.loss, Squared):
            return cls._on_folds(ramps, training)
        # Here single rows can be left out exactly.
        model, held_out = training.with_features(ramps(training.X)).solve(Columns())
        return Fitted(cls(ramps, model.coef.T, model.intercept), held_out)

    @classmethod
    def _on_folds(cls, ramps: Ramps, training: Training) -> Fitted:
        values = ramps(training.X)
        values -= (means := values.mean(axis=0))
        # Descent stays in the span of the rows, which is the smaller space in a wide table.
        span = np.linalg.qr(values.T)[0] if len(means) > len(values) else np.eye(len(means))
        basis = single(np.vstack([span.T @ values.T, np.full(len(values), _INTERCEPT)]))
        likelihood = Likelihood.of(training, training.small_folds)
        penalty = _PENALTY * len(means) * np.eye(len(basis))
        rates = inverse(
            likelihood.first_curvature * (gram(basis, likelihood.weights[-1]) + penalty)
        )
        path = descend(basis, likelihood, _STEPS, rates, penalty)
        weights, held_out = stopped(training, [likelihood], path.held_out)
        slopes = span @ (coefs := likelihood.averaged(path.coefs, weights))[:, :-1]
        intercepts = likelihood.constants + _INTERCEPT * coefs[:, -1] - means @ slopes
        *of_folds, member = map(partial(cls, ramps), slopes, intercepts)
        return Fitted(member, held_out, of_folds=of_folds)

    def refit(self, training: Training, features: Features, part: int) -> Member:
        return self.on_ramps(Ramps.linear(training.X, features.unwarped), training).member

    @property
    def as_sum(self) -> Sum:
        return self
