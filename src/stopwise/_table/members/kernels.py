"""The kernel members: early-stopped kernel fits in learned coordinates.

Many rows are split into leaves of nearby ones, each with an exact fit of its own, as in the xRFM of
Beaglehole and others (2025). The cost is then linear in the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stopwise._features.kernel import Kernel
from stopwise._memory import blocks
from stopwise._operators.kernels import KERNELS
from stopwise._table.features import Features
from stopwise._table.members.additive import Fitted
from stopwise._table.members.metric import Embedding, learn_embedding
from stopwise._table.members.partition import Branch, partition, routed
from stopwise._table.progress import Progress
from stopwise._table.training import Split, Training, pooled
from stopwise._threads import thread_map
from stopwise._types import Array, Indices, Mask

# With these, the kernels are (1 + r) exp(-r) of the distance r, and exp(-r) of the L1 distance.
_GAMMA = {"matern": 1 / 6, "laplacian": 1.0}
#: Past this many rows, one embedding serves them all, and leaves are smaller.
MANY_ROWS = 100_000
_LEAF_ROWS, _SMALL_LEAF_ROWS = 700, 500
_LEARNING_ROWS = 50_000


@dataclass(frozen=True)
class Leaf:
    """A kernel fit."""

    centres: Array
    coef: Array  # (centres, targets)
    intercept: Array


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


@dataclass(frozen=True)
class KernelAverage:
    """The mean of fits to all rows, each in coordinates that were learned without one part."""

    fits: Sequence[LocalKernel]
    weights: Array

    def __call__(self, X: Array) -> Array:
        return np.asarray(np.tensordot(self.weights, [fit(X) for fit in self.fits], axes=1))

    def change(self, outputs: Array, X: Array, changed: Array, is_changed: Mask) -> Array:
        """Return how the `outputs` for X differ for rows in which some features are changed."""
        is_used = any(is_changed[fit.embedding.ramps.features].any() for fit in self.fits)
        return self(changed) - outputs if is_used else np.zeros_like(outputs)


def embedded_parts(training: Training) -> Sequence[Split]:
    """Return the parts for which a kernel member learns an embedding."""
    return training.parts[:1] if len(training) > MANY_ROWS else training.parts


def fit_kernel(kernel: str, training: Training, features: Features, progress: Progress) -> Fitted:
    """Learn an embedding for each part, and keep its fit's held-out predictions for that part."""
    parts = embedded_parts(training)
    learning_share = 1 / (1 + len(training) / 2_000)
    learning = progress.portion(learning_share / len(parts))

    def learn(number: int) -> Embedding:
        rows = replace(training, seed=training.seed + number)
        rows = rows.sample(_LEARNING_ROWS, parts[number].train)
        return learn_embedding(kernel, rows, features, learning)

    embeddings = thread_map(learn, range(len(parts)), np.inf)
    fits, held_out = fit_leaves(kernel, embeddings, training, progress.portion(1 - learning_share))
    sizes = np.array([part.train.sum() for part in parts])
    # Among so many rows, the few hundred parameters of an embedding flatter no row measurably.
    parts = [Split(parts[0].train, training.weights > 0)] if len(training) > MANY_ROWS else parts
    return Fitted(KernelAverage(fits, sizes / sizes.sum()), pooled(held_out, parts))


def fit_leaves(
    kernel: str, embeddings: Sequence[Embedding], training: Training, progress: Progress
) -> tuple[list[LocalKernel], list[Array]]:
    """Return a fit in each embedding, and its held-out predictions."""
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
        model, predictions, _ = own.solve(Kernel(kernel, _GAMMA[kernel]))
        held_out[index][rows] = own.mean
        held_out[index][used] = np.where(np.isnan(predictions), mean, predictions)
        progress.advance(len(rows) / (n_rows * len(embeddings)))
        return Leaf(own.X, model.coef.T, model.offset)

    jobs = [(index, rows) for index, own in enumerate(regions) for rows in own]
    leaves = iter(thread_map(fit, jobs, np.inf))
    return [
        LocalKernel(kernel, embedding, tree, [next(leaves) for _ in own])
        for embedding, tree, own in zip(embeddings, trees, regions, strict=True)
    ], held_out
