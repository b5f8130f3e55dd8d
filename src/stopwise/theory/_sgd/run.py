"""A run's training rows in the eigenbasis of X'X/n, with the rows that score it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stopwise._caching import cached_property
from stopwise._memory import blocks
from stopwise._operators.arrays import as_dense, squared_norms
from stopwise._operators.decompositions import eigenvalues
from stopwise._types import Array, Indices, Matrix
from stopwise.theory._decomposition import Decomposition

#: Noise is followed in this many bins of similar eigenvalues, of which the first few hold one each.
N_BINS, _SINGLE = 40, 8
_LONG_ROWS = 200
_RANGE = 1e-7  # eigenvalues below this share of the largest are in the last bin


class Rows(NamedTuple):
    """Features, and (targets, rows) values."""

    X: Matrix
    targets: Array

    def take(self, rows: Indices) -> "Rows":
        return Rows(self.X[rows], self.targets[:, rows])


class Noise(NamedTuple):
    """How one row's gradient varies, in bins of directions. Errors are parts of the training error.

    A bin's gradient has the variance ``floor + coupling @ errors``, times its eigenvalue.
    """

    eigenvalues: Array  # (bins,)
    floor: Array  # from the residuals of least squares
    coupling: Array  # (bins, bins), from the rows' fourth moments
    test_ratios: Array  # a bin's variance on the test rows, over that on the training rows


@dataclass(frozen=True)
class Run:
    """The mean iterate is the start, plus (1 - Φ) times `distances` along each direction."""

    train: Rows
    test: Rows
    start: Array  # (targets, columns)
    ridge: float
    eigenvalues: Array  # (directions,), descending; zeros last
    directions: Array  # (directions, columns)
    distances: Array  # (targets, directions), from the start to the minimum of the objective
    gaps: Array  # the same, to least squares; zero outside the span of the rows

    @classmethod
    def of(cls, train: Rows, test: Rows, start: Array, ridge: float) -> "Run":
        decomposition = Decomposition(train.X, train.targets, start=start if start.any() else None)
        eigenvalues, directions = decomposition.engine.eigenvalues, decomposition.directions
        residuals = train.targets - start @ train.X.T
        slopes = residuals @ train.X @ directions.T / train.X.shape[0]
        in_span = start @ directions.T
        distances, gaps = (slopes - ridge * in_span) / (eigenvalues + ridge), slopes / eigenvalues
        if ridge and start.any():  # the ridge also shrinks the start's part outside the span
            directions = np.vstack([directions, start - in_span @ directions])
            eigenvalues = np.pad(eigenvalues, (0, len(start)))
            distances, gaps = (
                np.hstack([distances, -np.eye(len(start))]),
                np.pad(gaps, [(0, 0), (0, len(start))]),
            )
        return cls(train, test, start, ridge, eigenvalues, directions, distances, gaps)

    @property
    def curvatures(self) -> Array:
        return self.eigenvalues + self.ridge

    def training_errors(self, remaining: Array) -> tuple[Array, Array]:
        """Given (steps, directions) values of Φ, return the mean iterate's error and its bins."""
        moved, left = self.distances, self.gaps - self.distances
        squares = np.mean([moved**2, 2 * moved * left, left**2], axis=1) * self.eigenvalues
        parts = np.maximum((squares[0] * remaining + squares[1]) * remaining + squares[2], 0)
        return self._training_moments[0] + parts.sum(axis=1), parts @ self._bins

    def test_errors(self, remaining: Array) -> Array:
        """Return the mean iterate's mean squared error on the test rows."""
        (constant, linear, quadratic, _), learnt = self._test_moments, 1 - remaining
        return np.asarray(
            np.maximum(constant + np.vecdot(learnt @ quadratic - 2 * linear, learnt), 0)
        )

    @cached_property
    def noise(self) -> Noise:
        _, floor, fourth = self._training_moments
        totals, means = self._bin_eigenvalues
        # The square of the mean gradient is no part of its variance.
        coupling = means[:, None] * (fourth / totals - np.diag(means))
        test_ratios = self._test_moments[3] @ self._bins / totals
        return Noise(means, means * floor, coupling, test_ratios)

    @cached_property
    def long_row_feedback(self) -> float:
        """The factor by which the longest rows feed their noise back, at a rate and a batch of 1.

        It includes the correlations between directions, which `noise` leaves out. With small steps,
        noise along two directions lasts for a time of one over the sum of their curvatures.
        """
        X, curvatures = self.train.X, self._bin_eigenvalues[1] + self.ridge
        rows = as_dense(X[np.argsort(-squared_norms(X))[:_LONG_ROWS]] @ self.directions.T)
        grams = np.array([rows[:, own] @ rows[:, own].T for own in self._bins.T > 0])
        decays = curvatures + curvatures[:, None]
        durations = np.divide(1, decays, out=np.zeros_like(decays), where=decays > 0)
        feedback = np.sum(grams * np.tensordot(durations, grams, 1), axis=0) / X.shape[0]
        return float(eigenvalues(feedback)[0])

    @cached_property
    def _bin_eigenvalues(self) -> tuple[Array, Array]:
        """Each bin's total variance, or 1 if it is empty, and its mean eigenvalue by variance."""
        totals = self.eigenvalues @ self._bins
        totals[totals == 0] = 1
        return totals, self.eigenvalues**2 @ self._bins / totals

    @cached_property
    def _bins(self) -> Array:
        """Indicators of (directions, bins). A direction outside the span is in none."""
        values, bins = self.eigenvalues, np.arange(len(self.eigenvalues))
        if (rank := np.count_nonzero(values)) > N_BINS:
            top = values[_SINGLE]
            edges = np.geomspace(top, max(values[rank - 1], _RANGE * top), N_BINS - _SINGLE + 1)
            bins[_SINGLE:] = _SINGLE + np.sum(values[_SINGLE:, None] < edges[1:-1], axis=1)
        return np.asarray(1.0 * (bins[:, None] == np.arange(N_BINS)) * (values > 0)[:, None])

    @cached_property
    def _training_moments(self) -> tuple[float, Array, Array]:
        """The error of least squares, and the moments behind `noise`."""
        total, floor, fourth = 0.0, np.zeros(N_BINS), np.zeros((N_BINS, N_BINS))
        for coordinates, residuals in self._blocks(self.train):
            squares = np.mean((residuals - self.gaps @ coordinates.T) ** 2, axis=0)
            sizes = coordinates**2 @ self._bins
            total += squares.sum()
            floor += squares @ sizes
            fourth += sizes.T @ sizes
        n_rows = self.train.X.shape[0]
        return total / n_rows, floor / n_rows, fourth / n_rows

    @cached_property
    def _test_moments(self) -> tuple[float, Array, Array, Array]:
        """The test error as a quadratic in 1 - Φ, and each direction's test variance."""
        (n_targets, size), n_rows = self.distances.shape, self.test.X.shape[0]
        constant, linear, gram = 0.0, np.zeros(size), np.zeros((size, size))
        for coordinates, residuals in self._blocks(self.test):
            constant += np.sum(residuals**2)
            linear += np.sum(residuals @ coordinates * self.distances, axis=0)
            gram += coordinates.T @ coordinates
        count, variances = n_rows * n_targets, gram.diagonal() / n_rows
        gram *= self.distances.T @ self.distances / count
        return constant / count, linear / count, gram, variances

    def _blocks(self, rows: Rows) -> Iterator[tuple[Array, Array]]:
        """Yield some rows' coordinates, and their residuals at the start."""
        for block in blocks(rows.X.shape[0], len(self.directions), 2**22):
            X = rows.X[block]
            yield as_dense(X @ self.directions.T), rows.targets[:, block] - self.start @ X.T
