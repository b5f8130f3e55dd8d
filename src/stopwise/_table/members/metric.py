"""Learning the coordinates in which a kernel measures distance.

Each bin of each feature has a rate, so a coordinate is an increasing warp of its feature, and is
steep where the target changes fast. The Matérn kernel also mixes the coordinates linearly. Both are
learned by the gradient of kernel ridge's leave-one-out error.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import boxcox

from stopwise._progress import Progress
from stopwise._records import record
from stopwise._solve.rates.gradient import Batches, Tuning, descend, leave_one_out
from stopwise._table.features import Features
from stopwise._table.members.basis import screened
from stopwise._table.members.likelihood import single
from stopwise._table.members.ramps import Ramps
from stopwise._table.training import Training
from stopwise._types import Array, Indices

# With few rows, batches are smaller, so that learning takes about as long as the fit after it.
_BATCH, _SMALL_BATCH, _FEW_ROWS = 192, 128, 1_024
_FEWEST_STEPS, _MOST_STEPS = 20, {"matern": 150, "laplacian": 100}
_FIRST_DISTANCE = {"matern": 1.0, "laplacian": 0.5}  # the mean, between rows
_MOST_FEATURES, _MOST_RAMPS, _BINS = 128, 400, 16
_FAR = 20.0
_LEAST_NOISE, _FIRST_NOISE = 1e-4, math.exp(-2)


@record
@dataclass(frozen=True)
class Embedding:
    """A map from features to coordinates."""

    ramps: Ramps
    slopes: Array  # of each ramp
    mixing: Array | None  # (coordinates, coordinates)

    def __call__(self, X: Array) -> Array:
        row_blocks, weights = self.ramps.blocks(X), self.weights
        return self.mixed(np.vstack([self.ramps(X[rows]) @ weights for rows in row_blocks]))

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
        slopes, values = embedding.slopes, values - values.mean(axis=0)
        if embedding.mixing is None:
            # Between knots, the L1 distance is the squared distance of these, a matrix product.
            Z = values * np.sqrt(slopes / (self.ramps.high - self.ramps.low + 1e-9), dtype=dtype)
            K = np.exp(-_squared_distances(Z, _FAR))
            _, by_kernel = leave_one_out(K, noise + _LEAST_NOISE, targets)
            by_bin = -2 * np.einsum("ij,ij->j", Z, _differences(by_kernel * K, Z))
            by_mixing = at.mixing
        else:
            weights, mixing = (own.astype(dtype) for own in (embedding.weights, embedding.mixing))
            mixed = (Z := values @ weights) @ mixing
            decay = np.exp(-(r := np.sqrt(_squared_distances(mixed, _FAR**2))))
            _, by_kernel = leave_one_out((1 + r) * decay, noise + _LEAST_NOISE, targets)
            by_mixed = -2 * _differences(by_kernel * decay, mixed)
            by_bin = np.einsum("ij,ij->i", values.T @ (by_mixed @ mixing.T), weights)
            by_mixing = Z.T @ by_mixed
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
    read = screened(training, features.warped, _MOST_FEATURES)
    ramps = Ramps.in_bins(X, read, _MOST_RAMPS, _BINS)
    objective = Objective(kernel, ramps, features.columns[ramps.features])
    size = _BATCH if n_rows > _FEW_ROWS else _SMALL_BATCH
    batches = Batches(training.targets, training.weights, size, training.seed)
    at = objective.start(X[batches.random()])
    n_steps = min(round(_FEWEST_STEPS * max(n_rows / 700, 1) ** (2 / 3)), _MOST_STEPS[kernel])
    values, targets = single(ramps(X)), training.targets
    if power := training.loss._power:  # Give counts and amounts an even variance.
        targets = boxcox(targets, 1 - power / 2)
    targets = single((targets - targets.mean(axis=0)) / (targets.std() or 1))

    def coordinates(rows: Indices) -> Array:
        embedding = objective.embedding(at)
        return embedding.mixed(values[rows] @ single(embedding.weights))

    def gradient(step: int) -> Parameters:
        progress.check()
        # Neighbours are as close together as all the rows will be in the final fit.
        is_local = step % 2 and 4 * step > n_steps and n_rows > _FEW_ROWS
        rows = batches.neighbours(coordinates) if is_local else batches.random()
        progress.advance(1 / n_steps)
        return objective.gradient(at, values[rows], targets[rows])

    evidence = n_rows * math.sqrt(min(n_targets, 4))
    tunings = [each._replace(penalty=each.penalty / evidence) for each in _TUNINGS]
    descend(at, gradient, tunings, n_steps)
    return objective.embedding(at), math.exp(at.noise[0])


def _squared_distances(Z: Array, limit: float) -> Array:
    norms = np.einsum("ij,ij->i", Z, Z)
    squares = Z @ (-2 * Z).T
    squares += norms
    squares += norms[:, None]
    np.fill_diagonal(squares, 0)
    # Further apart, kernel values would lead to denormal numbers, which are very slow.
    return np.asarray(squares.clip(0, limit, out=squares))


def _differences(W: Array, Z: Array) -> Array:
    """Return the sum over k of W[i, k] (Z[i] - Z[k])."""
    return np.asarray(W.sum(axis=1, keepdims=True) * Z - W @ Z)
