"""Permutation importance (Breiman, 2001), on rows that the members held out.

scikit-learn's `permutation_importance` predicts afresh for each column, and has no standard error
over the rows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stopwise._records import record
from stopwise._table.trials import Trial, Trials
from stopwise._types import Array, Matrix

# About this many rows are predicted for each column, or fewer if all would need over _MOST_IN_ALL.
_PREDICTIONS, _MOST_IN_ALL = 4_000, 40_000


@record
@dataclass(frozen=True)
class Importances:
    """The rise in held-out loss when each column is shuffled, and its standard error."""

    means: Array
    errors: Array

    @classmethod
    def of(cls, rises: Array, weights: Array) -> Self:
        """Average the (columns, rows) rises."""
        means = rises @ (shares := weights / weights.sum())
        return cls(means, np.sqrt((rises - means[:, None]) ** 2 @ shares**2))


def importances(trials: Trials) -> Importances:
    """Shuffle each column among the held-out rows of each trial."""
    training, n_columns = trials.training.as_observed(), trials.features.columns.max() + 1
    generator, shares = (
        np.random.default_rng(training.seed),
        training.weights / training.weights.sum(),
    )
    count = max(min(_PREDICTIONS, _MOST_IN_ALL // n_columns), 300)
    samples, rises = trials.samples(count), [np.zeros((n_columns, 0))]
    each = count // (len(training.parts) or 1)
    repeated = [np.tile(test, np.clip(each // len(test), 1, 10)) for _, test in samples]
    others = [generator.choice(len(training), len(rows), p=shares) for rows in repeated]

    def measured(number: int) -> Array:
        (trial, test), rows, X = samples[number], repeated[number], training.X
        own = _rises(trial, X[rows], X[others[number]], training.targets[rows])
        return np.asarray(own.reshape(n_columns, -1, len(test)).mean(axis=1))

    rises += trials.map(measured, range(len(samples)))
    weights = np.concatenate([[], *(training.weights[test] for _, test in samples)])
    return Importances.of(np.hstack(rises), weights)


def _rises(trial: Trial, X: Matrix, others: Matrix, targets: Array) -> Array:
    """Return the rise in each row's loss when each column in turn is taken from other rows."""
    losses = trial.stack.combiner.losses
    after = [
        losses(np.concatenate(own), np.tile(targets, (len(own), 1)))
        for own in trial.changed(X, others)
    ]
    return np.asarray(
        np.concatenate(after).reshape(-1, len(targets)) - losses(trial.stack(X), targets)
    )
