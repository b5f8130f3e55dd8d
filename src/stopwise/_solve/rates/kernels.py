"""A kernel's rates, by the gradient of its leave-one-out error on one fold's training rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stopwise._data.weights import effective_rows
from stopwise._features.kernel import Kernel
from stopwise._operators.arrays import fetched_rows
from stopwise._operators.devices import HOST, Device
from stopwise._operators.kernels import TRANSLATION_INVARIANT
from stopwise._operators.linear import LinearFeatures
from stopwise._solve.rates.chain_rule import Pullback, kernel_and_pullback
from stopwise._solve.rates.gradient import Batches, Tuning, descend, leave_one_out
from stopwise._solve.rates.learning import Learning
from stopwise._solve.rates.parameters import Groups
from stopwise._solve.rates.splits import Rows
from stopwise._threads import blas_held
from stopwise._types import Array, Indices, Matrix
from stopwise.losses import Squared


class Parameters(NamedTuple):
    """What is learned, as logarithms. Only the rates are kept."""

    rates: Array  # of the groups, up to a factor
    noise: Array  # at most 1, relative to the kernel's variance
    #: A factor of at most 1 on squared distances. Without it, the way to a wider kernel would be
    #: to give a useless column most of the rate.
    scale: Array


_TUNINGS = Tuning(0.6, is_shared=True), Tuning(0.4), Tuning(0.8)
_MOST_STEPS, _ROWS_PER_STEP = 40, 4
# A batch is a share of the rows, within these limits. Larger ones let the rates overfit, but a
# hidden signal needs them.
_SHARE, _HIDDEN_SHARE, _SMALLEST_BATCH, _LARGEST_BATCH = 0.25, 0.6, 16, 176
_FIRST_NOISE, _LEAST_NOISE = 0.03, 1e-8
# The log noise earns this over the batch's size. Otherwise useless columns stand in for the noise.
_REWARD = 3
# A hidden signal, such as a small difference of columns, shows only at a _TINY scale and noise,
# where a kernel is nearly linear. If that divides the error by _CLEARLY, a second run starts there,
# with _NARROWING more steps that raise the scale to 1. Raising it faster loses the signal.
_TINY, _CLEARLY, _NARROWING = 1e-6, 1.5, 40


@dataclass(frozen=True)
class Objective:
    """The logarithm of a batch's leave-one-out error, as a function of the parameters."""

    kernel: Kernel
    X: Matrix  # standardised
    targets: Array  # (rows, targets), standardised
    groups: Groups
    weights: Array
    seed: int = 0
    device: Device = HOST

    @classmethod
    def of(cls, learning: Learning, train: Rows) -> "Objective":
        features, scaling = learning.with_rates(np.ones(len(learning.groups.sizes)))
        X = fetched_rows(train.scaled(scaling)[0], slice(None))
        kernel = features.fitted(X, train.weights, learning.settings.random_state)
        assert isinstance(kernel, Kernel)
        may_shift = kernel.name in (*TRANSLATION_INVARIANT, "linear")
        X = LinearFeatures.of(X, train.weights, may_shift=may_shift).operator(X).copy()
        targets = _for_least_squares(learning, train.targets[:, train.chosen].T)
        centred, seed = targets - targets.mean(axis=0), learning.settings.random_state
        targets = centred / (centred.std() or 1)
        return cls(kernel, X, targets, learning.groups, train.weights, seed, learning.data.device)

    def batches(self, share: float) -> Batches:
        n_rows = effective_rows(self.weights)
        size = min(max(share * n_rows, _SMALLEST_BATCH), 0.8 * n_rows, _LARGEST_BATCH)
        return Batches(self.targets, self.weights, math.ceil(size), self.seed)

    def start(self, noise: float, scale: float) -> Parameters:
        """Return rates that give every group the same variance, unless it is constant."""
        # No gradient would lower a constant column's rate, so it starts too small to be kept.
        changes = self.groups.means((self.X[1:] != self.X[:-1]).sum(axis=0))
        rates = np.where(changes > 0, 1, 1e-20) / self.groups.sizes
        return Parameters(np.log(rates), np.log([noise]), np.log([scale]))

    def rates(self, at: Parameters) -> Array:
        return self.groups.normalised(np.exp(at.rates))

    def has_hidden_signal(self) -> bool:
        rows = self.batches(_HIDDEN_SHARE).random(n_batches=2)
        starts = (_TINY, _TINY), (_FIRST_NOISE, _TINY), (_FIRST_NOISE, 1), (1, 1)
        error, *others = (self._leave_one_out(self.start(*start), rows)[0] for start in starts)
        return _CLEARLY * error < min(others)

    def gradient(self, at: Parameters, rows: Indices) -> Parameters:
        _, by_noise, by_kernel, pullback = self._leave_one_out(at, rows)
        by_column, groups = pullback(by_kernel), self.groups
        # The rates keep their mean, so to raise one lowers all.
        by_rate = groups.sizes * (groups.means(by_column) - by_column.mean() * self.rates(at))
        # An additive kernel's sum is only rounding, which Adam would magnify. It needs no scale.
        by_scale = by_column.sum(keepdims=True) * (self.kernel.name != "additive")
        return Parameters(by_rate, by_noise, by_scale)

    def _leave_one_out(self, at: Parameters, rows: Indices) -> tuple[float, Array, Array, Pullback]:
        """Return the error, the gradients in the log noise and in K, and the pullback from K."""
        X, rates = math.exp(at.scale[0] / 2) * self.X[rows], self.rates(at)[self.groups.labels]
        K, pullback = kernel_and_pullback(self.kernel, X, rates, self.device)
        centring = (np.eye(len(K)) - 1 / len(K)) / len(K)
        variance, noise = np.vdot(centring, K) or 1, np.exp(at.noise)
        error, G = leave_one_out(K / variance, noise[0] + _LEAST_NOISE, self.targets[rows])
        by_kernel = (G - np.vdot(G, K) / variance * centring) / variance
        return error, noise * G.trace(), by_kernel, pullback


def kernel_rates(learning: Learning, trains: Sequence[Rows]) -> list[list[Array]]:
    """Return one or two candidates, each with every fold's rates from its training rows alone."""
    objectives = [Objective.of(learning, train) for train in trains]
    # The batches are small, and NumPy's and SciPy's threads would wait for each other at each step.
    with blas_held():
        are_hidden = [objective.has_hidden_signal() for objective in objectives]
        starts = [False, True] if 2 * sum(are_hidden) > len(trains) else [False]
        return [[_learned(each, is_hidden=start) for each in objectives] for start in starts]


def _learned(objective: Objective, *, is_hidden: bool) -> Array:
    at = objective.start(_TINY, _TINY) if is_hidden else objective.start(_FIRST_NOISE, 1)
    batches = objective.batches(_HIDDEN_SHARE if is_hidden else _SHARE)

    def gradient(step: int) -> Parameters:
        if is_hidden and step <= _NARROWING:
            at.scale[:] = (1 - step / _NARROWING) * math.log(_TINY)
        for logarithm in at.scale, at.noise:
            np.minimum(logarithm, 0, out=logarithm)
        by_rate, by_noise, by_scale = objective.gradient(at, rows := batches.random())
        # As useless columns fade, the gradient falls faster than Adam's moments can follow.
        direction = by_rate / (math.sqrt(by_rate @ by_rate) + 1e-12)
        return Parameters(direction, by_noise - _REWARD / len(rows), by_scale)

    n_steps = min(math.ceil(effective_rows(objective.weights) / _ROWS_PER_STEP), _MOST_STEPS)
    descend(at, gradient, _TUNINGS, n_steps + is_hidden * _NARROWING)
    return objective.groups.pruned(objective.rates(at))


def _for_least_squares(learning: Learning, targets: Array) -> Array:
    """Return indicators of classes, or ranks if the loss allows for outliers or skew."""
    if learning.data.schema.classes:
        return (targets > 0).astype(np.float64)
    if isinstance(learning.settings.loss, Squared):
        return targets
    return np.column_stack([np.sort(each).searchsorted(each) for each in targets.T])
