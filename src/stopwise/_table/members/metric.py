"""Learning the coordinates in which a kernel measures distance.

Each bin of each feature has a rate, so a coordinate is an increasing warp of its feature, and is
steep where the target changes fast. The Matérn kernel also mixes the coordinates linearly. Both are
learned by the gradient of kernel ridge's leave-one-out error.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import boxcox

from stopwise._caching import cached_property
from stopwise._memory import blocks
from stopwise._operators.numba_loops import MANY_ROWS
from stopwise._progress import Progress
from stopwise._records import record
from stopwise._solve.rates.gradient import Batches, Tuning, descend, leave_one_out
from stopwise._table.curves import Curves
from stopwise._table.features import Features
from stopwise._table.members.basis import screened
from stopwise._table.members.likelihood import single
from stopwise._table.members.ramps import Ramps
from stopwise._table.members.sums import Sum
from stopwise._table.training import Training
from stopwise._types import Array, Indices

# With few rows, batches are smaller, so that learning takes about as long as the fit after it.
_BATCH, _SMALL_BATCH, _FEW_ROWS = 192, 128, 1_024
_STEP_RATE = 1.3  # times the square root of the rows
_FEWEST_STEPS, _MOST_STEPS = 42, {"matern": 120, "laplacian": 80}
_STEPS_PER_EMBEDDING = 16
_FIRST_DISTANCE = {"matern": 1.0, "laplacian": 0.5}  # the mean, between rows
_MOST_FEATURES, _MOST_RAMPS, _BINS = 128, 400, 16
_FAR = 20.0  # Larger distances would lead to denormal numbers, which are very slow.
_LEAST_NOISE, _FIRST_NOISE = 1e-4, math.exp(-2)


@record
@dataclass(frozen=True)
class Embedding:
    """A map from features to coordinates."""

    ramps: Ramps
    slopes: Array  # of each ramp
    mixing: Array | None  # (coordinates, coordinates)

    def __call__(self, X: Array) -> Array:
        # For few rows, one product with all the ramps is quicker than a call for each feature.
        return self._sum(X) if len(X) < MANY_ROWS else self.mixed(self._curves(X))

    @cached_property
    def _curves(self) -> Curves:
        ramps, knots, values = self.ramps, [], []
        for own in np.split(np.arange(len(self.slopes)), ramps.starts[1:]):
            knots.append(np.union1d(ramps.low[own], ramps.high[own]))
            heights = knots[-1][:, None].clip(ramps.low[own], ramps.high[own]) - ramps.at_zero[own]
            values.append(heights @ self.slopes[own])
        return Curves(ramps.features[ramps.starts], knots, values)

    @cached_property
    def _sum(self) -> Sum:
        coef = self.mixed(self.weights)
        return Sum(self.ramps, coef, np.zeros(coef.shape[1]))

    @property
    def weights(self) -> Array:
        """The (ramps, coordinates) matrix that adds up each feature's ramps."""
        features = self.ramps.features
        return np.asarray(self.slopes[:, None] * (features[:, None] == features[self.ramps.starts]))

    def mixed(self, Z: Array) -> Array:
        return Z if self.mixing is None else Z @ self.mixing.astype(Z.dtype)


class Parameters(NamedTuple):
    """What is learned. All are logarithms, except `mixing`, which is added to the identity."""

    scale: Array
    noise: Array
    columns: Array
    bins: Array
    mixing: Array


#: For each of the `Parameters`. The penalties are those for one row, and shrink with more.
_TUNINGS = (
    Tuning(0.26),
    Tuning(0.26),
    Tuning(0.18, penalty=0.1),
    Tuning(0.18, penalty=1.0, is_shared=True),
    Tuning(0.033, penalty=100.0, is_shared=True),
)


@dataclass(frozen=True)
class Objective:
    """The logarithm of a batch's leave-one-out error, as a function of the parameters."""

    kernel: str
    ramps: Ramps
    columns: Indices  # of each ramp

    def start(self, X: Array) -> Parameters:
        """Return equal rates, which put these rows at a moderate distance."""
        Z, is_matern = self.ramps.sums(self.ramps(X)), self.kernel == "matern"
        distances = pdist(Z, "euclidean" if is_matern else "cityblock")
        distance = distances.mean() if distances.any() else 1.0
        return Parameters(
            scale=np.log([_FIRST_DISTANCE[self.kernel] / distance]),
            noise=np.log([_FIRST_NOISE]),
            columns=np.zeros(self.columns.max() + 1),
            bins=np.zeros(len(self.columns)),
            mixing=np.zeros((Z.shape[1] * is_matern,) * 2),
        )

    def embedding(self, at: Parameters) -> Embedding:
        slopes = np.exp(at.scale + at.columns[self.columns] + at.bins)
        mixing = np.eye(len(at.mixing)) + at.mixing if at.mixing.size else None
        return Embedding(self.ramps, slopes, mixing)

    def gradient(self, at: Parameters, values: Array, targets: Array) -> Parameters:
        """Take a batch's values of the ramps, and work in their precision."""
        embedding, noise, dtype = self.embedding(at), math.exp(at.noise[0]), values.dtype
        values, weights = values - values.mean(axis=0), embedding.weights.astype(dtype)
        Z = values @ weights
        if embedding.mixing is None:
            distances = squareform(pdist(Z, "cityblock").astype(dtype))
            K = np.exp(-np.minimum(distances, _FAR))
            _, by_kernel = leave_one_out(K, noise + _LEAST_NOISE, targets)
            by_coordinate, by_mixing = -2 * _signed_sums(by_kernel * K, Z), at.mixing
        else:
            mixed = Z @ (mixing := embedding.mixing.astype(dtype))
            decay = np.exp(-(r := _distances(mixed)))
            _, by_kernel = leave_one_out((1 + r) * decay, noise + _LEAST_NOISE, targets)
            by_mixed = -2 * _differences(by_kernel * decay, mixed)
            by_coordinate, by_mixing = by_mixed @ mixing.T, Z.T @ by_mixed
        by_bin = np.einsum("ij,ij->i", values.T @ by_coordinate, weights)
        return Parameters(
            scale=by_bin.sum(keepdims=True),
            noise=noise * by_kernel.diagonal().sum(keepdims=True),
            columns=np.asarray(np.bincount(self.columns, by_bin), dtype=np.float64),
            bins=by_bin,
            mixing=by_mixing,
        )


def learn_embedding(
    kernel: str, training: Training, features: Features, progress: Progress
) -> tuple[Embedding, float]:
    """Return coordinates in which the kernel predicts the rows well, and the noise that suits."""
    X, (n_rows, n_targets) = training.X, training.targets.shape
    read = screened(training, features.free(features.warped), _MOST_FEATURES)
    ramps = Ramps.in_bins(X, read, _MOST_RAMPS, _BINS)
    objective = Objective(kernel, ramps, features.columns[ramps.features])
    size = _BATCH if n_rows > _FEW_ROWS else _SMALL_BATCH
    batches = Batches(training.targets, training.weights, size, training.seed)
    at = objective.start(X[batches.random()])
    n_steps = int(np.clip(_STEP_RATE * math.sqrt(n_rows), _FEWEST_STEPS, _MOST_STEPS[kernel]))
    values, targets = single(ramps(X)), training.targets
    if power := training.loss._power:  # Give counts and amounts an even variance.
        targets = boxcox(targets, 1 - power / 2)
    targets = single((targets - targets.mean(axis=0)) / (targets.std() or 1))

    @lru_cache(1)
    def coordinates(period: int) -> Array:
        """Embed all rows, as seldom as will do for finding neighbours."""
        embedding = objective.embedding(at)
        return embedding.mixed(values @ single(embedding.weights))

    def gradient(step: int) -> Parameters:
        progress.check()
        # Neighbours are as close together as all the rows will be in the final fit.
        is_local = step % 2 and 4 * step > n_steps and n_rows > _FEW_ROWS
        period = step // max(_STEPS_PER_EMBEDDING, n_rows // 250)
        rows = batches.neighbours(coordinates(period).__getitem__) if is_local else batches.random()
        progress.advance(1 / n_steps)
        return objective.gradient(at, values[rows], targets[rows])

    evidence = n_rows * math.sqrt(min(n_targets, 4))
    tunings = [each._replace(penalty=each.penalty / evidence) for each in _TUNINGS]
    descend(at, gradient, tunings, n_steps)
    return objective.embedding(at), math.exp(at.noise[0])


def _distances(Z: Array) -> Array:
    norms = np.sum(Z**2, axis=1, keepdims=True)
    ones = np.ones_like(norms)
    squares = np.hstack([-2 * Z, norms, ones]) @ np.hstack([Z, ones, norms]).T
    np.fill_diagonal(squares, 0)
    return np.asarray(np.sqrt(squares.clip(0, _FAR**2, out=squares), out=squares))


def _differences(W: Array, Z: Array) -> Array:
    """Return the sum over k of W[i, k] (Z[i] - Z[k])."""
    return np.asarray(W.sum(axis=1, keepdims=True) * Z - W @ Z)


def _signed_sums(W: Array, Z: Array) -> Array:
    """Return the sum over k of W[i, k] sign(Z[i] - Z[k]), for a symmetric W."""
    # For a coordinate with two values, the sign is a difference of indicators.
    is_high = Z.max(axis=0) == Z
    sums = _differences(W, is_high.astype(Z.dtype))
    # For the others, W[i] is summed over the rows below row i, and over those above it.
    others = np.flatnonzero(~np.all(is_high | (Z.min(axis=0) == Z), axis=0))
    ones = np.ones(len(W), W.dtype)
    for block in blocks(len(others), W.size, 2**18):
        values = Z.T[others[block]]
        below = W * (values[:, :, None] > values[:, None])
        sums[:, others[block]] = (below @ ones - ones @ below).T
    return sums
