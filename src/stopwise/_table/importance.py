"""Permutation importance (Breiman, 2001), on rows that the members were refitted without.

scikit-learn's `permutation_importance` predicts afresh for each column, and has no standard error
over the rows. Here a member that is a sum, or that does not read the column, predicts only once.
"""

from dataclasses import dataclass

import numpy as np

from stopwise._memory import blocks
from stopwise._records import record
from stopwise._table.features import Features, mixed
from stopwise._table.stack import Stack
from stopwise._table.training import Training
from stopwise._types import Array, Indices, Matrix

# About this many rows are predicted for each column, or fewer if all would need over _MOST_IN_ALL.
_PREDICTIONS, _MOST_IN_ALL = 4_000, 100_000
_BLOCK = 2**20  # about this many of the members' outputs are combined at once


@record
@dataclass(frozen=True)
class Importances:
    """The rise in held-out loss when each column is shuffled, and its standard error."""

    means: Array
    errors: Array


def importances(stack: Stack, features: Features, training: Training) -> Importances:
    """Shuffle each column among the held-out rows of each part.

    If the rows have no parts, the stack has not seen any of them, and is not refitted.
    """
    generator, n_columns = np.random.default_rng(training.seed), features.columns.max() + 1
    count = max(min(_PREDICTIONS, _MOST_IN_ALL // n_columns), 300) // (len(training.parts) or 1)
    rises, weights, observed = [np.zeros((n_columns, 0))], [np.zeros(0)], training.as_observed()
    tests = (
        (stack.refitted(training, features, number), part.is_test)
        for number, part in enumerate(training.parts)
        if part.test.size
    )
    for refit, is_test in tests if training.parts else [(stack, None)]:
        if refit is None:
            continue
        test = observed.sample(count, is_test)
        rows = np.tile(np.arange(len(test)), min(count // len(test), 10))
        others = generator.choice(len(training), len(rows), p=_shares(observed.weights))
        rise = _rises(refit, features.columns, test.X[rows], training.X[others], test.targets[rows])
        rises.append(rise.reshape(n_columns, -1, len(test)).mean(axis=1))
        weights.append(test.weights)
    rise, shares = np.hstack(rises), _shares(np.concatenate(weights))
    means = rise @ shares
    return Importances(means, np.sqrt((rise - means[:, None]) ** 2 @ shares**2))


def _rises(stack: Stack, columns: Indices, X: Matrix, others: Matrix, targets: Array) -> Array:
    """Return the rise in each row's loss when each column in turn is taken from other rows."""
    outputs, combiner, losses = stack.outputs(X), stack.combiner, []
    sums = {index: own for index, member in stack.used if (own := member.as_sum)}
    moves = {index: own.ramps(others) - own.ramps(X) for index, own in sums.items()}
    for block in blocks(columns.max() + 1, outputs.size, _BLOCK):
        after = np.repeat(outputs[:, None], block.stop - block.start, axis=1)
        for index, member in stack.used:
            if index in sums:
                after[index] += sums[index].terms(moves[index], columns, block).swapaxes(0, 1)
                continue
            for column, own in enumerate(after[index], block.start):
                if member.reads(is_changed := columns == column):
                    own[:] = member(mixed(X, others, is_changed))
        predictions = combiner(after.reshape(len(after), -1, after.shape[3]))
        losses.append(combiner.losses(predictions, np.tile(targets, (after.shape[1], 1))))
    before = combiner.losses(combiner(outputs), targets)
    return np.asarray(np.concatenate(losses).reshape(-1, len(targets)) - before)


def _shares(weights: Array) -> Array:
    return np.asarray(weights / weights.sum())
