"""The kernel members: early-stopped kernel fits in learned coordinates.

Many rows are split into leaves of nearby ones, each with an exact fit of its own, as in the xRFM of
Beaglehole and others (2025). The cost is then linear in the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from stopwise._engines.problem import Fold
from stopwise._features.kernel import Kernel
from stopwise._memory import blocks
from stopwise._operators.kernels import KERNELS
from stopwise._progress import Progress
from stopwise._records import record
from stopwise._table.features import Features
from stopwise._table.members.base import Fitted, Member
from stopwise._table.members.metric import Embedding, learn_embedding
from stopwise._table.members.partition import Branch, partition, routed
from stopwise._table.training import MANY_ROWS, Training, pooled
from stopwise._threads import thread_map
from stopwise._types import Array, Indices, Mask

# With these, the kernels are (1 + r) exp(-r) of the distance r, and exp(-r) of the L1 distance.
_GAMMA = {"matern": 1 / 6, "laplacian": 1.0}
_LEAF_ROWS, _SMALL_LEAF_ROWS = 700, 500  # the second is for over MANY_ROWS
_LEARNING_ROWS = 50_000


@record
@dataclass(frozen=True)
class Leaf:
    """A kernel fit."""

    centres: Array
    coef: Array  # (centres, targets)
    intercept: Array


@record
@dataclass(frozen=True)
class LocalKernel:
    """A kernel fit for each region of an embedding."""

    kernel: str
    embedding: Embedding
    tree: Branch | int
    leaves: Sequence[Leaf]

    def __call__(self, X: Array) -> Array:
        Z, outputs = self.embedding(X), np.empty((len(X), len(self.leaves[0].intercept)))
        jobs = [
            (self.leaves[number], rows[block])
            for number, rows in routed(self.tree, Z, np.arange(len(X)))
            for block in blocks(len(rows), len(self.leaves[number].coef), 2**17)
        ]

        def predict(job: tuple[Leaf, Indices]) -> None:
            leaf, rows = job
            values = KERNELS[self.kernel](Z[rows], leaf.centres, _GAMMA[self.kernel])
            outputs[rows] = values @ leaf.coef + leaf.intercept

        thread_map(predict, jobs, 10 * _LEAF_ROWS * len(X))
        return outputs


@dataclass(frozen=True, repr=False)
class KernelAverage(Member):
    """The mean of fits to all rows, each in coordinates that were learned without one part."""

    kernel: ClassVar[str]
    cost: ClassVar[float] = 25
    fits: Sequence[LocalKernel]
    weights: Array

    @classmethod
    def fit(cls, training: Training, features: Features, progress: Progress) -> Fitted:
        """Learn an embedding for each part, and keep its fit's predictions for that part."""
        parts, learning_share = training.fewer_parts, 1 / (1 + len(training) / 2_000)
        learning = progress.portion(learning_share / len(parts))

        def learn(number: int) -> Embedding:
            rows = replace(training, seed=training.seed + number)
            rows, _ = rows.sample(_LEARNING_ROWS, parts[number].train).distinct()
            return learn_embedding(cls.kernel, rows, features, learning)

        embeddings = thread_map(learn, range(len(parts)), np.inf)
        rest = progress.portion(1 - learning_share)
        fits, held_out = _fit_leaves(cls.kernel, embeddings, training, rest)
        sizes = np.array([part.train.sum() for part in parts])
        if len(training) > MANY_ROWS:
            # Among so many, an embedding's few hundred parameters do not flatter the rows that
            # taught it, so every row is scored.
            parts = [Fold(parts[0].weights, np.arange(len(training)))]
        return Fitted(cls(fits, sizes / sizes.sum()), pooled(held_out, parts))

    def __call__(self, X: Array) -> Array:
        return np.asarray(np.tensordot(self.weights, [fit(X) for fit in self.fits], axes=1))

    def refit(self, training: Training, features: Features, part: int) -> Member:
        return self._in_embedding(min(part, len(self.fits) - 1), training).member

    def reads(self, features: Mask) -> bool:
        return any(features[fit.embedding.ramps.features].any() for fit in self.fits)

    def fit_spread(self, training: Training) -> Fitted:
        return self._in_embedding(0, training)

    def _in_embedding(self, number: int, training: Training) -> Fitted:
        embeddings = [self.fits[number].embedding]
        fits, (held_out,) = _fit_leaves(self.kernel, embeddings, training, Progress())
        return Fitted(type(self)(fits, np.ones(1)), held_out)


@record
class Matern(KernelAverage):
    """Smooth functions of several columns."""

    kernel = "matern"


@record
class Laplacian(KernelAverage):
    """Rougher functions, such as steps."""

    kernel = "laplacian"


def _fit_leaves(
    kernel: str, embeddings: Sequence[Embedding], training: Training, progress: Progress
) -> tuple[list[LocalKernel], list[Array]]:
    """Return a fit in each embedding, and its held-out predictions."""
    training, places = training.distinct()
    n_rows, generator = len(training), np.random.default_rng(training.seed)
    size = _SMALL_LEAF_ROWS if n_rows > MANY_ROWS else _LEAF_ROWS
    embedded = [training.with_features(embedding(training.X)) for embedding in embeddings]
    trees, regions = zip(*(partition(each.X, size, generator) for each in embedded), strict=True)
    mean, held_out = training.mean, [np.empty_like(training.targets) for _ in embeddings]

    def fit(job: tuple[int, Indices]) -> Leaf:
        progress.check()
        index, rows = job
        # A larger leaf is one whose rows all coincide, so a sample of them is enough.
        used = np.sort(np.random.default_rng(training.seed).permutation(rows)[:size])
        own = embedded[index].take(used)
        model, predictions = own.solve(Kernel(kernel, _GAMMA[kernel]))
        held_out[index][rows] = own.mean
        held_out[index][used] = np.where(np.isnan(predictions), mean, predictions)
        progress.advance(len(rows) / (n_rows * len(embeddings)))
        return Leaf(own.X, model.coef.T, model.offset)

    jobs = [(index, rows) for index, own in enumerate(regions) for rows in own]
    leaves = iter(thread_map(fit, jobs, np.inf))
    return [
        LocalKernel(kernel, embedding, tree, [next(leaves) for _ in own])
        for embedding, tree, own in zip(embeddings, trees, regions, strict=True)
    ], [own[places] for own in held_out]
