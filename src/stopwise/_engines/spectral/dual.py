"""Dual eigendecompositions, of a matrix over the rows: a kernel matrix, or XX' for wide data."""

import math

import numpy as np

from stopwise._engines.precision import Precision
from stopwise._engines.problem import Problem
from stopwise._engines.spectral.primal import PrimalDecomposer
from stopwise._engines.spectral.spectrum import GRAM_RESOLUTION, Decomposer, Spectrum
from stopwise._memory import blocks
from stopwise._operators.decompositions import eigenpairs
from stopwise._operators.feature_matrix import FeatureMatrix
from stopwise._operators.gram import Gram
from stopwise._types import Array, Mask

# Rows are linearly dependent if a combination of them is, in every column, below this share of
# that column's norm.
_DEPENDENCE = 1e-10


class _Eigenpairs:
    """The eigenpairs of one fit's weighted and centred Gram matrix, descending."""

    def __init__(self, problem: Problem, gram: Gram, weights: Array) -> None:
        self._problem, self._gram, self._weights = problem, gram, weights
        self._rows = np.flatnonzero(weights)
        self._roots = np.sqrt(weights[self._rows])
        self._mean_row = gram.mean_row(problem.centring(weights))
        grand_mean = float(self._mean_row @ weights)

        xp, put = gram.device.xp, gram.device.put
        matrix, roots = gram.submatrix(self._rows), put(self._roots)
        half_centred = put(self._mean_row[self._rows] - grand_mean / 2)
        matrix -= half_centred + half_centred[:, None]
        matrix *= roots[:, None] * roots
        # Centring makes the constant vector null. Shift its eigenvalue below all others to drop it.
        skip = int(problem.centres)
        size = max(float(xp.linalg.matrix_norm(matrix)), abs(grand_mean))
        matrix -= (skip * (2 * size or 1.0) * roots)[:, None] * roots
        values, vectors = (array[: len(self._rows) - skip] for array in eigenpairs(matrix))
        # For a matrix of zeros, discard the rounding error that the shift caused.
        self.values, self._vectors = values * (size > 0), vectors
        self.scale = float(np.abs(self.values).max(initial=0)) + abs(grand_mean)

    def directions(self, which: Mask) -> Array:
        """Return some eigenvectors as dual coefficients."""
        directions = np.zeros((np.count_nonzero(which), len(self._weights)))
        directions[:, self._rows] = self._vectors[which] * self._roots
        return directions

    def spectrum(self, is_null: Mask, time_limit: float = math.inf) -> Spectrum:
        """Return the spectrum without the null directions."""
        directions = self.directions(~is_null)
        values = np.maximum(self.values[~is_null], 0)
        amplitudes = self._problem.residuals(self._weights) @ directions.T
        fields = self._gram, self._weights, values, directions, amplitudes, self._mean_row
        return Spectrum(*fields, time_limit, self._vectors[~is_null], self._vectors[is_null])


class KernelDecomposer(Decomposer):
    """Decomposes fits of which only a kernel matrix is known."""

    def __init__(self, problem: Problem, gram: Gram) -> None:
        self._problem, self._gram = problem, gram

    def decompose(self, weights: Array) -> Spectrum:
        pairs = _Eigenpairs(self._problem, self._gram, weights)
        precision = Precision.of(pairs.values, pairs.scale, entry_error=self._gram.entry_error)
        return pairs.spectrum(precision.is_null, precision.time_limit)


class WideDecomposer(Decomposer):
    """Decomposes fits with more columns than rows."""

    def __init__(self, problem: Problem, operator: FeatureMatrix, fits: list[Array]) -> None:
        self._problem, self._primal = problem, PrimalDecomposer(problem, operator, fits)
        problem.budget.require(
            operator.n_entries,
            "The copy of wide X that the spectral engine's path keeps",
            "Use engine='krylov' with stop='cv', which reads X in blocks.",
        )
        # A ridge on a nonzero start moves it outside the span of the rows, so XX' cannot be used.
        # Form XX' before copying X, since it may need a temporary copy of its own.
        self._gram = operator.dual() if problem.ridge_gradient is None else None
        self.rows = operator.copy()

    def decompose(self, weights: Array) -> Spectrum:
        """Return one fit's spectrum, from XX' where that is accurate enough."""
        if self._gram:
            pairs = _Eigenpairs(self._problem, self._gram, weights)
            is_small = pairs.values <= GRAM_RESOLUTION * pairs.scale
            if not is_small.any() or self._are_null(pairs.directions(is_small), weights):
                return pairs.spectrum(is_small)
        return self._primal.decompose(weights)

    def _are_null(self, combinations: Array, weights: Array) -> bool:
        """Check on X itself whether combinations of rows, too small for XX' to resolve, are 0."""
        limits = _DEPENDENCE * np.sqrt(weights @ (self.rows * self.rows))
        return all(
            np.all(np.abs(combinations[block] @ self.rows) <= limits)
            for block in blocks(len(combinations), len(limits))
        )
