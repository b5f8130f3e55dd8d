"""The network member: the mean of small networks that each hold out a fold, and stop together."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from stopwise._caching import cached_property
from stopwise._engines.problem import Fold
from stopwise._memory import blocks
from stopwise._operators.numba_loops import MANY_ROWS, ran
from stopwise._progress import Progress
from stopwise._records import record
from stopwise._table.features import Features
from stopwise._table.members.base import Fitted, Member
from stopwise._table.members.basis import Basis
from stopwise._table.members.layers import WIDTH, Layers, Optimiser, Pass, monotone_bounds
from stopwise._table.members.likelihood import Likelihood, single
from stopwise._table.members.ramps import Ramps
from stopwise._table.members.sums import Sum
from stopwise._table.training import Training
from stopwise._types import Array, Indices

_NETWORKS, _IN_REFITS = 10, 3
_LEAST_SEEN = 0.7  # a network that saw under this share of the rows is only for scoring the stop
_BINS, _MOST_BENDS = 32, 300
# The weights decay by this over the square root of the rows. A class says less than a number does.
_DECAY, _DECAY_FOR_CLASSES = 25.0, 50.0
_MOST_STEPS, _MOST_SCORED = 2_000, 20_000
_PATIENCE = 1.2  # training goes on to this many times the best step
_TIME_SHARE = 0.4  # of what a time limit leaves. Training then ends with the best step so far.
_GAIN = 1e-3  # a smaller share of the loss is not worth more steps


@record
@dataclass(frozen=True, repr=False)
class Network(Member):
    """Networks with two hidden layers, which read each feature and its ramps."""

    cost: ClassVar[float] = 25
    obeys: ClassVar[bool] = True
    ramps: Ramps
    first: Array  # (ramps, networks * (units + targets)), with the direct path after the units
    intercepts: Array
    second: Array  # these three are as in `Layers`
    biases: Array
    last: Array

    @classmethod
    def fit(cls, training: Training, features: Features, progress: Progress) -> Fitted:
        return cls._fit(training, features, training.small_folds, _NETWORKS, progress)

    def refit(self, training: Training, features: Features, part: int) -> Member:
        folds = training.small_folds[-_IN_REFITS:]
        return self._fit(training, features, folds, _IN_REFITS, Progress()).member

    def __call__(self, X: Array) -> Array:
        if len(X) == 1:  # which is also how a graph is traced
            return self._of_block(X, 1)
        row_blocks = blocks(len(X), len(self.intercepts), 2**17)
        return np.vstack([self._of_block(X[rows], len(X)) for rows in row_blocks])

    def _of_block(self, X: Array, n_rows: int) -> Array:
        first, second, biases, last, zeros = self._weights
        sums = first(X, n_rows)
        if n_rows >= MANY_ROWS:
            totals, layers = sums[:, len(zeros) :].copy(), (second, biases.reshape(-1, WIDTH))
            if ran("compiled_models.upper_layers", sums, *layers, last.T.copy(), totals):
                return totals
        lower = np.maximum(sums[:, : len(zeros)], zeros).reshape((-1, len(second), WIDTH))
        upper = np.transpose(np.transpose(lower, (1, 0, 2)) @ second, (1, 0, 2))
        upper = np.maximum(upper.reshape((-1, len(zeros))) + biases, zeros)
        outputs: Array = upper @ last + sums[:, len(zeros) :]
        return outputs

    @cached_property
    def _weights(self) -> tuple[Sum, Array, Array, Array, Array]:
        """The networks side by side, with the mean of their direct paths, in double precision."""
        count, n_targets = self.last.shape[:2]
        both = np.vstack([self.first, self.intercepts]).reshape(-1, count, WIDTH + n_targets)
        both = np.hstack([both[..., :WIDTH].reshape(len(both), -1), both[..., WIDTH:].mean(axis=1)])
        second, last = (np.array(own.mT, float, order="C") for own in (self.second, self.last))
        biases = self.biases.ravel().astype(float)
        first, last = Sum(self.ramps, both[:-1], both[-1]), np.concatenate(last) / count
        return first, second, biases, last, 0 * biases  # NumPy's maximum is slower with a scalar

    @classmethod
    def _fit(
        cls,
        training: Training,
        features: Features,
        folds: Sequence[Fold],
        n_networks: int,
        progress: Progress,
    ) -> Fitted:
        progress.check()
        basis = Basis.of(training, features, _BINS, _MOST_BENDS)
        # The user's folds may be few, or may all leave out the same rows.
        n_whole = max(n_networks - len(folds), 1 if training.folds else 0)
        likelihood = Likelihood.of(training, folds, n_whole)
        layers = _trained(basis, likelihood, training, progress.with_time(_TIME_SHARE))
        held_out = np.empty_like(training.targets)
        for rows in blocks(len(training), len(basis.groups), 2**22):
            own = _HeldOut(basis, likelihood.take(rows), training.X[rows])
            held_out[rows] = likelihood.outputs(own.scores(layers))
        seen = likelihood.weights.mean(axis=1)
        kept = np.flatnonzero(seen >= _LEAST_SEEN * seen.max()).tolist()
        member, *of_folds = (
            cls._of(basis, layers.take(own), likelihood.constants[own], likelihood.unit)
            for own in (kept, *([number] for number in range(len(folds))))
        )
        return Fitted(member, held_out, of_folds=of_folds)

    @classmethod
    def _of(cls, basis: Basis, layers: Layers, starts: Array, unit: float) -> Self:
        """Fold the gates, the scaling of the inputs and that of the targets into the weights."""
        weights = layers._replace(direct=unit * layers.direct).gated(basis.groups)
        first, intercepts = basis.on_ramps(np.concatenate(weights).T)
        intercepts.reshape(len(starts), -1)[:, -starts.shape[1] :] += starts
        later = layers.second, layers.biases, unit * layers.last
        return cls(basis.ramps, single(first), intercepts, *later)


class _HeldOut:
    """Scores some rows, each by the networks that hold it out."""

    def __init__(self, basis: Basis, likelihood: Likelihood, X: Array) -> None:
        self._groups, self._likelihood = basis.groups, likelihood
        self._tests = [(rows, basis(X[rows])) for rows in map(np.flatnonzero, likelihood.tests)]

    def scores(self, layers: Layers) -> Array:
        """Return (targets, rows) scores, with NaN for a row that no network holds out."""
        totals, counts = np.zeros_like(self._likelihood.y), self._likelihood.tests.sum(axis=0)
        for index, (rows, inputs) in enumerate(self._tests):
            own = Pass(layers.take([index]), self._groups, inputs).scores[0] if rows.size else 0
            totals[:, rows] += own + self._likelihood.starts[index]
        return np.asarray(totals / np.where(counts > 0, counts, np.nan))


def _trained(
    basis: Basis, likelihood: Likelihood, training: Training, progress: Progress
) -> Layers:
    """Return the networks at the step with the least held-out loss."""
    n_rows, generator = len(training), training.generator()
    size = min(int(np.clip(5 * math.sqrt(n_rows), 256, 2_048)), (n_rows + 1) // 2)
    batches = _batches(n_rows, size, generator)
    sizes = len(likelihood.weights), len(likelihood.y)
    sample = basis(training.X[next(batches)])
    layers = Layers.random(*sizes, sample, basis.groups[-1] + 1, generator)
    decay = _DECAY_FOR_CLASSES if training.loss._gives_probabilities else _DECAY
    bounds = None if basis.signs is None else monotone_bounds(basis.signs)
    optimiser = Optimiser(layers, min(decay / math.sqrt(n_rows), 1), bounds)
    scored = training.random_rows(_MOST_SCORED, likelihood.tests.sum(axis=0) > 0)
    held_out = _HeldOut(basis, judged := likelihood.take(scored), training.X[scored])

    def loss_of(layers: Layers) -> float:
        return float(judged.values(held_out.scores(layers)) @ training.weights[scored])

    best = layers._replace(last=0 * layers.last, direct=0 * layers.direct).copy()  # the constant
    least, last_gain, done = loss_of(best), 10, 0.0
    # Under bounds the loss falls more slowly, and could go on falling for many times as long.
    most = np.clip(10 * math.sqrt(n_rows), 500, _MOST_STEPS) if bounds else _MOST_STEPS
    while scored.size and (step := optimiser.step) < min(_PATIENCE * last_gain + 20, most):
        for _ in range(10 + step // 20):
            own = Pass(layers, basis.groups, basis(training.X[rows := next(batches)]))
            slopes = likelihood.take(rows).slopes(own.scores + likelihood.starts)
            optimiser.update(own.gradients(slopes / size))
        if (loss := loss_of(optimiser.average)) < (1 - _GAIN) * least:
            last_gain = optimiser.step
        if loss < least:
            best, least = optimiser.average.copy(), loss
        progress.advance(share := (1 - done) / 20)  # since the last step is not known
        done += share
        if progress.is_late:
            break
    progress.advance(1 - done)
    return best


def _batches(n_rows: int, size: int, generator: np.random.Generator) -> Iterator[Indices]:
    while True:
        yield from generator.permutation(n_rows)[n_rows % size :].reshape(-1, size)
