"""The kernel members: early-stopped kernel fits in learned coordinates.

Many rows are split into leaves of nearby ones, each with a fit of its own, as in the xRFM of
Beaglehole and others (2025). The cost is then linear in the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import ClassVar

import numpy as np
from scipy.linalg import block_diag

from stopwise._engines.problem import Fold
from stopwise._features.means import Neighbourhoods, local_means
from stopwise._operators.arrays import inverse_root
from stopwise._progress import Progress
from stopwise._records import record
from stopwise._table.features import Features
from stopwise._table.members.base import Fitted, Member
from stopwise._table.members.descent import Path, checkpoints, descend, gram, stopped
from stopwise._table.members.leaves import Leaf, LocalKernel, kernel_values
from stopwise._table.members.likelihood import Likelihood, single
from stopwise._table.members.metric import Embedding, learn_embedding
from stopwise._table.members.partition import partition
from stopwise._table.training import MANY_ROWS, Training
from stopwise._threads import thread_map
from stopwise._types import Array, Indices, Mask

_LEAF_ROWS, _MOST_CENTRES = 750, 250
_MOST_LEAVES = 48  # past this, leaves grow, and each centre stands for more rows
_LEARNING_ROWS = 20_000
# The first step's penalty is _PENALTY times the embedding's noise, plus a floor.
_STEPS, _PENALTY, _LEAST_PENALTY = 32, 20.0, 0.6
_JITTER = 1e-6


@dataclass(frozen=True, repr=False)
class KernelAverage(Member):
    """The mean of fits to all rows, each in coordinates that were learned without one part."""

    kernel: ClassVar[str]
    cost: ClassVar[float] = 20
    fits: Sequence[LocalKernel]
    weights: Array

    @classmethod
    def fit(cls, training: Training, features: Features, progress: Progress) -> Fitted:
        """Learn an embedding for each part, and keep its fit's predictions for that part."""
        parts = training.lessons[: 1 if len(training) > MANY_ROWS else None]
        learning_share = 1 / (1 + len(training) / 2_000)
        learning = progress.portion(learning_share / len(parts))

        def learn(number: int) -> tuple[Embedding, float]:
            rows = replace(training, seed=training.seed + number)
            rows, _ = rows.sample(_LEARNING_ROWS, parts[number].train).distinct()
            return learn_embedding(cls.kernel, rows, features, learning)

        embeddings = thread_map(learn, range(len(parts)))
        # Among very many rows, an embedding's few hundred parameters do not flatter those that
        # taught it, so one embedding is scored on all.
        folds = [training.folds_within(own) for own in parts]
        if len(parts) < len(training.lessons):
            folds = [dict(enumerate(training.small_folds))]
        rest = progress.portion(1 - learning_share)
        own = [list(each.values()) for each in folds]
        fits, held_out = _fit_leaves(cls.kernel, embeddings, own, training, rest)
        of_folds = dict(chain(*map(zip, folds, fits)))
        sizes = np.array([part.train.sum() for part in parts])
        member = cls([each[-1] for each in fits], sizes / sizes.sum())
        others = [cls([of_folds[number]], np.ones(1)) for number in sorted(of_folds)]
        return Fitted(member, held_out, of_folds=others)

    def __call__(self, X: Array) -> Array:
        terms: list[Array] = [
            own * fit(X) for own, fit in zip(self.weights, self.fits, strict=True)
        ]
        return sum(terms[1:], start=terms[0])

    def refit(self, training: Training, features: Features, part: int) -> Member:
        return self._in_embedding(min(part, len(self.fits) - 1), training).member

    def reads(self, features: Mask) -> bool:
        return any(features[fit.embedding.ramps.features].any() for fit in self.fits)

    def fit_spread(self, training: Training) -> Fitted:
        """Fit the sizes of a stack's errors, in coordinates that were learned for its targets."""
        return self._in_embedding(0, training)

    def _in_embedding(self, number: int, training: Training) -> Fitted:
        embeddings, folds = (
            [(self.fits[number].embedding, self.fits[number].noise)],
            training.small_folds,
        )
        fits, held_out = _fit_leaves(self.kernel, embeddings, [folds], training, Progress())
        return Fitted(type(self)(fits[0][-1:], np.ones(1)), held_out)


@record
class Matern(KernelAverage):
    """Smooth functions of several columns."""

    kernel = "matern"


@record
class Laplacian(KernelAverage):
    """Rougher functions, such as steps."""

    kernel = "laplacian"


def _fit_leaves(
    kernel: str,
    embeddings: Sequence[tuple[Embedding, float]],
    folds: Sequence[Sequence[Fold]],
    training: Training,
    progress: Progress,
) -> tuple[list[list[LocalKernel]], Array]:
    """Fit in each embedding without each of its folds, and lastly with all rows, to one stop.

    Also return the outputs for the rows that were held out.
    """
    size = _LEAF_ROWS if training.keeps_rows else max(_LEAF_ROWS, len(training) // _MOST_LEAVES)
    embedded, generator = [own(training.X) for own, _ in embeddings], training.generator()
    trees, regions = zip(*(partition(Z, size, generator) for Z in embedded), strict=True)
    likelihoods = [Likelihood.of(training, own) for own in folds]

    def fit(job: tuple[int, Indices]) -> tuple[Array, Path]:
        progress.check()
        index, rows = job
        Z, penalty = embedded[index][rows], _LEAST_PENALTY + _PENALTY * embeddings[index][1]
        if training.keeps_rows:
            centres = Z[training.generator().permutation(Neighbourhoods(Z).distinct)[:size]]
        else:
            centres = local_means(Z, _MOST_CENTRES, training.generator(), training.owners_of(rows))
            centres = centres.astype(np.float16)  # Any nearby point would do, and files shrink.
        path = _descend(kernel, centres.astype(float), Z, likelihoods[index].take(rows), penalty)
        progress.advance(len(rows) / (len(training) * len(embeddings)))
        return centres, path

    jobs = [(index, rows) for index, own in enumerate(regions) for rows in own]
    fits, first = thread_map(fit, jobs), likelihoods[0]
    held_out = np.zeros((len(checkpoints(_STEPS)), *first.y.shape), first.y.dtype)
    for (_, rows), (_, path) in zip(jobs, fits, strict=True):
        held_out[:, :, rows] += path.held_out
    weights, outputs = stopped(training, likelihoods, held_out)
    fitted, kernels = iter(fits), []
    for (embedding, noise), tree, rows, own in zip(
        embeddings, trees, regions, likelihoods, strict=True
    ):
        leaves = []  # of each region, and in that of each fit
        for centres, path in islice(fitted, len(rows)):
            coefs = own.averaged(path.coefs, weights)
            intercepts = own.constants + coefs[:, -1]
            leaves.append(map(partial(Leaf, centres), coefs[:, :-1], intercepts))
        each = zip(*leaves, strict=True)
        kernels.append([LocalKernel(kernel, embedding, tree, list(fit), noise) for fit in each])
    return kernels, outputs


def _descend(kernel: str, centres: Array, Z: Array, likelihood: Likelihood, penalty: float) -> Path:
    """Descend in the kernel's own metric, within the span of the centres and a constant."""
    values = kernel_values(kernel, centres, np.vstack([Z, centres]))
    basis = np.vstack([values[:, : len(Z)], np.ones(len(Z))])
    metric = block_diag(values[:, len(Z) :] + _JITTER * np.eye(len(centres)), 0.1)
    hessian = gram(basis, likelihood.weights[-1]) + penalty * metric
    # The basis is too ill-conditioned for single precision until it is preconditioned.
    root = inverse_root(likelihood.first_curvature * hessian)
    renewed = root @ (penalty * metric) @ root.T if likelihood.is_uneven else None
    path = descend(single(root @ basis), likelihood, _STEPS, penalty=renewed)
    return path._replace(coefs=np.tensordot(path.coefs, root, axes=1))
