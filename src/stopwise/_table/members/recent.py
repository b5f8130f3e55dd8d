"""The member for forecasts: an additive model whose trend goes on, and which forgets old rows.

It is discounted least squares (Brown, 1963), started from a fit to all rows. So what recent rows
cannot show, such as a season that is longer than they last, is kept.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from stopwise._columns.times import forward_folds
from stopwise._features.base import Columns
from stopwise._progress import Progress
from stopwise._records import record
from stopwise._table.features import Features
from stopwise._table.members.base import Fitted, Member
from stopwise._table.members.likelihood import Likelihood, single
from stopwise._table.members.ramps import Ramps
from stopwise._table.members.sums import Sum
from stopwise._table.training import Training
from stopwise._types import Array, Indices
from stopwise.losses import Squared

_HALF_LIVES = np.array([0.2, 0.1, 0.05])  # as shares of the training period
_FORGOTTEN = 8  # half-lives
_ORIGINS, _MOST_VALUES = 3, 4_000_000
_NEWTON_STEPS = 3
_SHARPNESS = 4  # a fit's share falls as this power of its forecasts' loss
_NEGLIGIBLE = 0.05  # of the largest share
_TREND_RATE = 10.0  # the trend's feature is this many times larger, so that it is learned first
_IS_TIME = 0.9999  # the correlation of a feature that is the time itself


@record
@dataclass(frozen=True, repr=False)
class Recent(Sum, Member):
    """The mean of fits with several half-lives, each weighted by how well it forecasts."""

    cost: ClassVar[float] = 5
    needs_times: ClassVar[bool] = True
    half_lives: Array  # in the units of the times
    shares: Array  # of the fit to all rows, and of each half-life

    @classmethod
    def fit(cls, training: Training, features: Features, progress: Progress) -> Fitted:
        """Its held-out predictions are left to the stack's forecasts."""
        times = _times(training)
        half_lives, losses = np.ptp(times) * _HALF_LIVES, np.zeros(1 + len(_HALF_LIVES))
        for train, test in forward_folds(times)[-_ORIGINS:] if np.ptp(times) else ():
            progress.check()
            later = training.take(test)
            for index, own in enumerate(_fits(training.take(train), features, half_lives)):
                losses[index] += later.weights @ later.losses(own(later.X))
        shares = (losses.min() / losses) ** _SHARPNESS if losses.all() else 1.0 * (losses == 0)
        is_kept = np.append(True, shares[1:] > _NEGLIGIBLE)
        shares = shares[is_kept] / shares[is_kept].sum()
        member = cls._of(training, features, half_lives[is_kept[1:]], shares)
        progress.advance()
        return Fitted(member, training.targets * np.nan)

    @classmethod
    def _of(cls, training: Training, features: Features, half_lives: Array, shares: Array) -> Self:
        fits = _fits(training, features, half_lives)
        coef = np.tensordot(shares, [fit.coef for fit in fits], axes=1)
        intercept = shares @ np.array([fit.intercept for fit in fits])
        return cls(fits[0].ramps, coef, intercept, half_lives, shares)

    def refit(self, training: Training, features: Features, part: int) -> Member:
        return self._of(training, features, self.half_lives, self.shares)

    @property
    def as_sum(self) -> Sum:
        return self


def _times(training: Training) -> Array:
    assert training.given.times is not None
    return training.given.times


def _fits(training: Training, features: Features, half_lives: Array) -> list[Sum]:
    """Return a fit to all rows, and for each half-life, that fit continued on the recent rows."""
    ramps, rates = _basis(training, features)
    ages, most_rows = _times(training).max() - _times(training), _MOST_VALUES // len(rates)

    def continued(start: Sum, rows: Indices, weights: Array | float) -> Sum:
        """Take a step of iteratively reweighted least squares."""
        own = training.take(rows)
        likelihood = Likelihood.of(own)
        scores = single((start(own.X) - likelihood.centre).T / likelihood.unit)
        curvatures = likelihood.curvatures(scores).clip(likelihood.first_curvature / 4)
        steps = -likelihood.slopes(scores[None])[0] / (likelihood.weights * curvatures)
        own = own.with_targets(likelihood.unit * steps.T.astype(np.float64))
        own = replace(own, X=ramps(own.X) * rates, weights=own.weights * weights * curvatures)
        model, _ = own.solve(Columns(), average=False)
        return Sum(ramps, start.coef + (model.coef * rates).T, start.intercept + model.intercept)

    fits = [
        Sum(ramps, np.zeros((len(rates), len(training.mean))), Likelihood.of(training).constants[0])
    ]
    for _ in range(1 if isinstance(training.loss, Squared) else _NEWTON_STEPS):
        fits = [continued(fits[0], training.random_rows(most_rows), 1.0)]
    for half_life in half_lives:
        rows = training.random_rows(most_rows, ages <= _FORGOTTEN * half_life)
        fits.append(continued(fits[0], rows, 0.5 ** (ages[rows] / (half_life or 1))))
    return fits


def _basis(training: Training, features: Features) -> tuple[Ramps, Array]:
    """Return a line without end in the time, and lines and bins in the rest, with their rates."""
    sample = training.sample(1_000)
    values = np.column_stack([_times(sample), sample.X])
    values -= values.mean(axis=0)
    lengths = np.linalg.norm(values, axis=0)
    is_time = np.abs(values[:, 0] @ values[:, 1:]) > _IS_TIME * lengths[0] * lengths[1:]
    trends = features.free(features.unwarped[is_time[features.unwarped]])
    is_time[features.warps_made] = [warp.feature in trends for warp in features.warps]
    others = features.free(features.warped[~is_time[features.warped]])
    endless = np.full(len(trends), np.inf)
    parts = [Ramps(trends, -endless, endless)]
    if others.size:
        bins = Ramps.in_bins(training.X, others)
        parts += [bins.wholes, bins]
    ramps = Ramps.joined(parts)
    return ramps, np.where(np.isinf(ramps.high), _TREND_RATE, 1.0)
