"""Fitting a stack's members again without a part of the rows, in the coordinates that they have."""

from dataclasses import replace

import numpy as np

from stopwise._table.features import Features
from stopwise._table.members.kernels import KernelAverage, embedded_parts, fit_leaves
from stopwise._table.progress import Progress
from stopwise._table.stack import RECIPES, Member, Stack
from stopwise._table.training import Training

_ROWS_KEPT = 10_000


def sample_for_refits(training: Training) -> Training:
    """Return some rows, and the parts that have an embedding."""
    return replace(training, parts=embedded_parts(training)).sample(_ROWS_KEPT)


def refitted(stack: Stack, part: int, training: Training, features: Features) -> Stack:
    """Return a stack whose members have seen only the training rows of a part."""
    rows = training.take(np.flatnonzero(training.parts[part].train))

    def member(name: str) -> Member:
        if name not in stack.used:
            return stack.members[name]
        if not isinstance(fitted := stack.members[name], KernelAverage):
            refit: Member = RECIPES[name].fit(rows, features, Progress()).member
            return refit
        embedding = fitted.fits[min(part, len(fitted.fits) - 1)].embedding
        return KernelAverage(fit_leaves(name, [embedding], rows, Progress())[0], np.ones(1))

    return replace(stack, members={name: member(name) for name in stack.members})
