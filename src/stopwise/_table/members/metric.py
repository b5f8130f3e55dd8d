"""Learning the coordinates in which a kernel measures distance.

Each bin of each feature has a rate, so a coordinate is an increasing warp of its feature, and is
steep where the target changes fast. The Matérn kernel also mixes the coordinates linearly. Both are
learned by the gradient of kernel ridge's leave-one-out error.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist, squareform

from stopwise._memory import blocks
from stopwise._progress import Progress
from stopwise._records import record
from stopwise._solve.rates.gradient import Batches, Tuning, descend, leave_one_out
from stopwise._table.features import Features
from stopwise._table.members.ramps import Ramps
from stopwise._table.training import Training
from stopwise._types import Array, Indices

# With few rows, batches are smaller, so that learning takes about as long as the fit after it.
_BATCH, _SMALL_BATCH, _FEW_ROWS = 256, 192, 1_024
_FEWEST_STEPS, _MOST_STEPS = 48, {"matern": 200, "laplacian": 100}
_FIRST_DISTANCE = {"matern": 1.0, "laplacian": 0.5}  # the mean, between rows
_MOST_FEATURES = 128
_LEAST_NOISE, _FIRST_NOISE = 1e-6, math.exp(-2)


@record
@dataclass(frozen=True)
class Embedding:
    """A map from features to coordinates."""

    ramps: Ramps
    slopes: Array  # of each ramp
    mixing: Array | None  # (coordinates, coordinates)

    def __call__(self, X: Array) -> Array:
        row_blocks = blocks(len(X), len(self.slopes))
        Z = np.vstack([self.ramps.sums(self.ramps(X[rows]) * self.slopes) for rows in row_blocks])
        return Z if self.mixing is None else Z @ self.mixing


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

    def gradient(self, at: Parameters, X: Array, targets: Array) -> Parameters:
        embedding, noise = self.embedding(at), math.exp(at.noise[0])
        terms = self.ramps(X) * embedding.slopes
        Z = self.ramps.sums(terms)
        if (mixing := embedding.mixing) is None:
            np.fill_diagonal(K := squareform(np.exp(-pdist(Z, "cityblock"))), 1)
            _, by_kernel = leave_one_out(K, noise + _LEAST_NOISE, targets)
            by_coordinate, by_mixing = -2 * _signed_sums(by_kernel * K, Z), at.mixing
        else:
            mixed = Z @ mixing
            decay = np.exp(-(r := _distances(mixed)))
            _, by_kernel = leave_one_out((1 + r) * decay, noise + _LEAST_NOISE, targets)
            by_mixed = -2 * _differences(by_kernel * decay, mixed)
            by_coordinate, by_mixing = by_mixed @ mixing.T, Z.T @ by_mixed
        widths = np.diff(self.ramps.starts, append=len(self.columns))
        by_bin = np.einsum("ij,ij->j", terms, np.repeat(by_coordinate, widths, axis=1))
        return Parameters(
            scale=by_bin.sum(keepdims=True),
            noise=noise * by_kernel.diagonal().sum(keepdims=True),
            columns=np.asarray(np.bincount(self.columns, by_bin), dtype=np.float64),
            bins=by_bin,
            mixing=by_mixing,
        )


def learn_embedding(
    kernel: str, training: Training, features: Features, progress: Progress
) -> Embedding:
    """Return coordinates in which the kernel predicts the training rows well."""
    ramps = Ramps.in_bins(training.X, _screened(training, features.warped))
    objective = Objective(kernel, ramps, features.columns[ramps.features])
    X, (n_rows, n_targets) = training.X, training.targets.shape
    size = _BATCH if n_rows > _FEW_ROWS else _SMALL_BATCH
    batches = Batches(training.targets, training.weights, size, training.seed)
    at = objective.start(X[batches.random()])
    growth = max(n_rows / 700, 1) ** (2 / 3)
    n_steps = min(round(_FEWEST_STEPS * growth), _MOST_STEPS[kernel])
    targets = (training.targets - training.mean) / (training.targets.std() or 1)

    def gradient(step: int) -> Parameters:
        progress.check()
        # Neighbours are as close together as all the rows will be in the final fit.
        if step % 2 and 4 * step > n_steps and n_rows > _FEW_ROWS:
            rows = batches.neighbours(lambda pool: objective.embedding(at)(X[pool]))
        else:
            rows = batches.random()
        progress.advance(1 / n_steps)
        return objective.gradient(at, X[rows], targets[rows])

    evidence = n_rows * math.sqrt(min(n_targets, 4))
    tunings = [each._replace(penalty=each.penalty / evidence) for each in _TUNINGS]
    descend(at, gradient, tunings, n_steps)
    return objective.embedding(at)


def _distances(Z: Array) -> Array:
    norms = np.sum(Z**2, axis=1, keepdims=True)
    ones = np.ones_like(norms)
    squares = np.hstack([-2 * Z, norms, ones]) @ np.hstack([Z, ones, norms]).T
    return np.asarray(np.sqrt(np.abs(squares, out=squares), out=squares))


def _differences(W: Array, Z: Array) -> Array:
    """Return the sum over k of W[i, k] (Z[i] - Z[k])."""
    return np.asarray(W.sum(axis=1, keepdims=True) * Z - W @ Z)


def _signed_sums(W: Array, Z: Array) -> Array:
    """Return the sum over k of W[i, k] sign(Z[i] - Z[k]), for a symmetric W."""
    # For a coordinate with two values, the sign is a difference of indicators.
    is_high = Z.max(axis=0) == Z
    sums, is_binary = _differences(W, 1.0 * is_high), np.all(is_high | (Z.min(axis=0) == Z), axis=0)
    # For the others, W[i] is summed over the rows below row i, and over those above it.
    W, values = W.astype(np.float32), np.array(Z.T, dtype=np.float32, order="C")
    for index in np.flatnonzero(~is_binary):
        below = W * (values[index, :, None] > values[index])
        sums[:, index] = below @ (ones := np.ones(len(W), np.float32)) - ones @ below
    return sums


def _screened(training: Training, features: Indices) -> Indices:
    """Keep the features that, with their squares, are the most correlated with the targets."""
    if len(features) <= _MOST_FEATURES:
        return features
    sample = training.sample(20_000)
    X, targets, scores = (
        sample.X[:, features],
        sample.targets - sample.mean,
        np.zeros(len(features)),
    )
    for values, weight in (X, 1), (X**2, 0.5):
        products = (values - values.mean(axis=0)).T @ (targets * sample.weights[:, None])
        scores += weight * np.sum(products**2, axis=1) / (values.var(axis=0) + 1e-9)
    return np.sort(features[np.argsort(-scores, kind="stable")[:_MOST_FEATURES]])
