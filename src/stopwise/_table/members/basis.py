"""The inputs of the additive member and the network: each feature, and its ramps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stopwise._table.features import Features
from stopwise._table.members.likelihood import single
from stopwise._table.members.ramps import Ramps
from stopwise._table.training import Training
from stopwise._types import Array, Indices

_MOST_VALUES = 2_000_000  # of the sample that centres the ramps


@dataclass(frozen=True)
class Basis:
    """Centred and scaled ramps, and lastly a constant."""

    ramps: Ramps
    means: Array
    scales: Array
    groups: Indices  # twice the position of the column, plus 1 for a bend. The constant's is last.
    signs: Array | None = None  # that the coefficients must have, if any must

    @classmethod
    def of(cls, training: Training, features: Features, n_bins: int, n_bends: int) -> Self:
        """Give each number up to `n_bins` bins, and all numbers about `n_bends` at most."""
        bins = Ramps.in_bins(training.X, features.warped, n_bends, n_bins)
        counts = np.bincount(bins.features)[bins.features]
        bends = Ramps(bins.features[counts > 1], bins.low[counts > 1], bins.high[counts > 1])
        ramps, ones = Ramps.joined([bins.wholes, bends]), np.ones(len(bins.starts))
        # Equal rates then make a curve a random walk in the rank, whatever the number of bins.
        scales = np.sqrt(3 / counts[counts > 1]) / (bends.high - bends.low)
        groups = 2 * features.columns[ramps.features] + (np.arange(len(ramps.low)) >= len(ones))
        sample = training.X[training.random_rows(1 + _MOST_VALUES // len(groups))]
        means = ramps(sample).mean(axis=0)
        signs = None if features.signs is None else np.append(features.signs[ramps.features], 0)
        return cls(
            ramps, means, np.append(ones, scales), np.append(groups, groups.max() + 1), signs
        )

    def __call__(self, X: Array) -> Array:
        """Return the (rows, basis) values, in single precision."""
        ramps, values = self.ramps, np.ones((len(X), len(self.groups)), np.float32)
        low, high, scales = map(single, (ramps.low, ramps.high, self.scales))
        centres = single(self.means + ramps.at_zero)
        for rows in ramps.blocks(X):
            own = single(X[rows]).take(ramps.features, axis=1)
            np.minimum(np.maximum(own, low, out=own), high, out=own)
            own -= centres
            np.multiply(own, scales, out=values[rows, :-1])
        return single(values)

    def on_ramps(self, coef: Array) -> tuple[Array, Array]:
        """Turn (basis, outputs) coefficients into those of the ramps, and intercepts."""
        slopes = coef[:-1] * self.scales[:, None]
        return slopes, coef[-1] - self.means @ slopes


def screened(training: Training, features: Indices, count: int) -> Indices:
    """Keep the features that, with their squares, are the most correlated with the targets."""
    if len(features) <= count:
        return features
    sample = training.sample(20_000)
    X, targets = sample.X[:, features], (sample.targets - sample.mean) * sample.weights[:, None]
    scores = np.zeros(len(features))
    for values, weight in (X, 1), (X**2, 0.5):
        products = (values - values.mean(axis=0)).T @ targets
        scores += weight * np.sum(products**2, axis=1) / (values.var(axis=0) + 1e-9)
    return np.sort(features[np.argsort(-scores, kind="stable")[:count]])
