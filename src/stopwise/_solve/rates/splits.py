"""Each fold's training and held-out rows, which its own rates will scale."""

from dataclasses import dataclass

import numpy as np

from stopwise._data.chunks.moments import Moments
from stopwise._data.data import Data
from stopwise._engines.problem import Validation
from stopwise._operators.arrays import as_dense, rows_of
from stopwise._operators.linear import LinearFeatures
from stopwise._operators.scaling import Scaling
from stopwise._types import Array, Indices, Matrix

# Summarising pays once there are this many rows for each column and target.
_TALL = 4


@dataclass(frozen=True)
class Rows:
    """Some rows of a matrix. They are copied only when they are scaled."""

    X: Matrix
    targets: Array  # (targets, all rows)
    chosen: Indices
    weights: Array  # of the chosen rows

    @classmethod
    def weighted(cls, X: Matrix, targets: Array, weights: Array) -> "Rows":
        """Choose the rows of positive weight."""
        return cls(X, targets, np.flatnonzero(weights), weights[weights > 0])

    def scaled(self, scaling: Scaling) -> tuple[Matrix, Array, Array]:
        """Return the rows, their targets and their weights."""
        return (
            scaling.rows(rows_of(self.X, self.chosen)),
            self.targets[:, self.chosen],
            self.weights,
        )

    def sample(self, count: int, generator: np.random.Generator) -> "Rows":
        """Return at most `count` of the rows that have any weight, with the same total weight."""
        if len(used := np.flatnonzero(self.weights)) <= count:
            return self
        some = np.sort(generator.choice(used, count, replace=False))
        weights = self.weights[some] * (self.weights.sum() / self.weights[some].sum())
        return Rows(self.X, self.targets, self.chosen[some], weights)

    def summarised(self) -> "Rows":
        """Return a few rows with the same moments, which is all that least squares reads."""
        if np.count_nonzero(self.weights) < _TALL * (self.X.shape[1] + len(self.targets) + 2):
            return self
        weights = np.zeros(self.X.shape[0])
        weights[self.chosen] = self.weights
        used = np.flatnonzero(weights)
        operator = LinearFeatures.of(self.X, weights, may_shift=True).operator(self.X)
        level = LinearFeatures.of(self.targets.T, weights, may_shift=True).shift
        moments = Moments.of(operator, used, weights[used], self.targets[:, used], level)
        X, y = moments.equivalent_rows()
        return Rows.weighted(
            X + operator.shift, (y + level).T, np.full(len(X), weights.sum() / len(X))
        )


def split(data: Data) -> tuple[list[Rows], list[Rows]]:
    """Return the training rows and the held-out rows of each fold, or of the validation set."""
    X, targets, folds = data.X, data.targets, data.folds or ()
    if validation := data.validation:
        rows, values = validation.X, validation.targets
        if summary := data.summarised:  # whose own rows and targets are shifted
            rows, values = as_dense(rows) - summary.shift, values - summary.level[:, None]
        held_out = Rows.weighted(rows, values, validation.weights)
        return [Rows.weighted(X, targets, data.weights)], [held_out]
    weights = data.uneven.capped if data.uneven else data.weights
    tests = [Rows(X, targets, fold.test, weights[fold.test] * fold.is_scored) for fold in folds]
    return [Rows.weighted(X, targets, fold.weights) for fold in folds], tests


def scaled_fold(data: Data, train: Rows, test: Rows, scaling: Scaling) -> Data:
    """Return `data` with a fold's scaled rows in place of its own, and `test` as validation."""
    X, targets, weights = train.scaled(scaling)
    y = targets.T.reshape(-1, *data.y.shape[1:])
    validation = Validation(*test.scaled(scaling))
    rest = data.total_weight, data.dtype, data.device
    return Data(data.schema, X, y, weights / weights.sum(), *rest, validation=validation)
