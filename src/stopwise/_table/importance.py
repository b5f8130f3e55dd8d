"""Permutation importance (Breiman, 2001), on rows that the members were refitted without."""

from dataclasses import dataclass

import numpy as np

from stopwise._table.features import Features
from stopwise._table.refits import refitted
from stopwise._table.stack import Stack
from stopwise._table.training import Training
from stopwise._types import Array, Indices

# About this many rows are predicted for each column, or fewer if all would need over _MOST_IN_ALL.
_PREDICTIONS, _MOST_IN_ALL = 4_000, 100_000


@dataclass(frozen=True)
class Importances:
    """The rise in held-out loss when each column is shuffled, and its standard error."""

    means: Array
    errors: Array


def importances(stack: Stack, features: Features, training: Training) -> Importances:
    """Shuffle each column among the held-out rows of each part."""
    generator, n_columns = np.random.default_rng(training.seed), features.columns.max() + 1
    count = max(min(_PREDICTIONS, _MOST_IN_ALL // n_columns), 300) // len(training.parts)
    rises, weights, observed = [], [], training.as_observed()
    for number, part in enumerate(training.parts):
        if not (part.train.any() and part.test.any()):
            continue
        refit = refitted(stack, number, training, features)
        test = observed.sample(count, part.test)
        n_repeats = min(count // len(test), 10)
        X, targets = np.tile(test.X, (n_repeats, 1)), np.tile(test.targets, (n_repeats, 1))
        others = training.X[generator.choice(len(training), len(X), p=_shares(observed.weights))]
        rise = _rises(refit, features.columns, X, others, targets)
        rises.append(rise.reshape(n_columns, n_repeats, -1).mean(axis=1))
        weights.append(test.weights)
    rise, shares = np.hstack(rises), _shares(np.concatenate(weights))
    means = rise @ shares
    return Importances(means, np.sqrt((rise - means[:, None]) ** 2 @ shares**2))


def _rises(stack: Stack, columns: Indices, X: Array, others: Array, targets: Array) -> Array:
    """Return the rise in each row's loss when each column in turn is taken from other rows."""
    outputs, changed, combiner, losses = stack.outputs(X), X.copy(), stack.combiner, []
    for column in range(columns.max() + 1):
        is_changed, after = columns == column, outputs.copy()
        places = np.flatnonzero(is_changed)  # a mask would be read again for every row
        changed[:, places] = others[:, places]
        for own, (name, member) in zip(after, stack.members.items(), strict=True):
            if name in stack.used:
                own += member.change(own, X, changed, is_changed)
        changed[:, places] = X[:, places]
        losses.append(combiner.losses(combiner(after), targets))
    return np.asarray(losses - combiner.losses(combiner(outputs), targets))


def _shares(weights: Array) -> Array:
    return np.asarray(weights / weights.sum())
