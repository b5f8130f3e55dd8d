"""Primal eigendecompositions, of X'X, with one pass over the rows shared by all folds.

If X'X cannot resolve some eigenvalues, they are first checked on X for being exactly zero. If they
are not, large data tries the Gram matrix of columns of equal length. The last resort is to
factorise X itself, by QR and then an SVD.
"""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from stopwise._caching import cached_property
from stopwise._engines.precision import NOISE, Precision
from stopwise._engines.problem import Problem
from stopwise._engines.spectral.eigenvectors import ImplicitEigenvectors
from stopwise._engines.spectral.spectrum import GRAM_RESOLUTION, Decomposer, Spectrum
from stopwise._memory import blocks
from stopwise._operators.arrays import triangularise
from stopwise._operators.decompositions import accurate_svd, eigenpairs
from stopwise._operators.devices import HOST
from stopwise._operators.feature_matrix import TARGETS_AT_ONCE, FeatureMatrix
from stopwise._threads import n_threads, thread_map
from stopwise._types import Array, Indices, Matrix

# An ill-conditioned X is factorised by QR, the most accurate way, if that takes so few operations.
_CHEAP_FACTORISATION = 1e8
# Up to this many eigenvectors, forming them all takes no time worth saving.
_FEW_EIGENVECTORS = 200


class _Moments(NamedTuple):
    """One fit's sufficient statistics."""

    covariance: Array
    mean_row: Array
    lengths: Array  # of the columns, before centring
    residual_means: Array
    crosses: list[Array]  # each part's weighted sums of [1, residuals] x'
    total_weight: float  # of the parts

    def gradient_along(self, directions: Matrix, operator: FeatureMatrix) -> Array:
        """Return the (targets, directions) products of the first gradients with `directions`."""
        components = np.empty((len(self.residual_means), directions.shape[0]))
        for group in blocks(len(components), 1, TARGETS_AT_ONCE):
            gradient = reduce(np.add, (cross[1:][group] for cross in self.crosses))
            gradient = gradient / self.total_weight
            gradient -= np.outer(self.residual_means[group], self.mean_row)
            components[group] = operator.project(gradient, directions)
        return components


@dataclass(frozen=True)
class _Part:
    """A group of rows that belong to the same fits. Its statistics are computed once for all."""

    problem: Problem
    operator: FeatureMatrix
    rows: Indices
    total_weight: float
    weights: Array  # of all rows

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The weighted sums of x x' and of [1, residuals] x'."""
        residuals = self.problem.start_residuals.of_rows(self.rows)
        return self.operator.moments(self.rows, self.weights[self.rows], residuals)

    @cached_property
    def triangle(self) -> tuple[Array, Array]:
        """R and Q' residuals, where the weighted rows of [1, X] are QR."""
        problem, rows = self.problem, self.rows
        weights, residuals = self.weights[rows], problem.residuals(problem.weights, rows)
        return self.operator.triangle(rows, weights, residuals, with_ones=problem.centres)[:2]


class PrimalDecomposer(Decomposer):
    """Decomposes X'X for fits that weigh the same rows differently."""

    def __init__(self, problem: Problem, operator: FeatureMatrix, fits: list[Array]) -> None:
        self._problem, self._operator = problem, operator
        groups = _partition(problem.weights, fits)
        self._parts = [self._part(rows, problem.weights) for rows in groups]

    def decompose_each(self, fits: list[Array]) -> list[Spectrum]:
        """Return the spectra of several fits, in parallel if that is faster."""
        operator = self._operator
        # One fit per thread beats threaded LAPACK. But kernels call SciPy's, which holds the GIL.
        is_faster = not operator.is_kernel and operator.device is HOST and len(fits) >= n_threads()
        n_values = (6 * n_threads() + 2 * len(fits)) * operator.n_coefs**2
        if not (is_faster and self._problem.budget.allows(n_values)):
            return super().decompose_each(fits)
        for part in self._parts:
            _ = part.moments  # fill the caches before threads share them
        return thread_map(self.decompose, fits, len(fits) * operator.n_coefs**3)

    def decompose(self, weights: Array) -> Spectrum:
        """Return one fit's spectrum, by the cheapest way that is accurate enough."""
        parts = self._parts_of(weights)
        n_rows, n_coefs = self._operator.n_rows, self._operator.n_coefs
        if self._operator.is_kernel:
            return self._from_kernel_gram(weights, self._moments(weights, parts))
        spectrum = None
        if n_coefs <= n_rows:
            moments = self._moments(weights, parts)
            spectrum = self._from_gram(weights, moments)
            qr_work = n_rows * n_coefs * (n_coefs + len(self._problem.targets))
            if not spectrum and qr_work > max(10 * n_coefs**3, _CHEAP_FACTORISATION):
                spectrum = self._from_scaled_gram(weights, moments)
        return spectrum or self._from_qr(weights, parts)

    def _part(self, rows: Indices, weights: Array) -> _Part:
        total = float(weights[rows].sum())
        return _Part(self._problem, self._operator, rows, total, weights)

    def _parts_of(self, weights: Array) -> list[_Part]:
        """Return the shared parts that make up this fit, or else a part of its own."""
        parts = [part for part in self._parts if weights[part.rows[0]] > 0]
        shared = np.zeros_like(weights)
        for part in parts:
            shared[part.rows] = part.weights[part.rows]
        if parts and np.all(np.abs(shared / shared.sum() - weights) <= 1e-13 * weights):
            return parts
        return [self._part(np.flatnonzero(weights), weights)]

    def _moments(self, weights: Array, parts: list[_Part]) -> _Moments:
        total = sum(part.total_weight for part in parts)
        gram = reduce(np.add, (part.moments[0] for part in parts)) / total
        crosses = [part.moments[1] for part in parts]
        mean_row = np.sum([cross[0] for cross in crosses], axis=0) / total * self._problem.centres
        means = self._problem.start_residuals.reduced(lambda block: block @ weights)
        covariance = gram - np.outer(mean_row, mean_row)
        return _Moments(covariance, mean_row, np.sqrt(gram.diagonal()), means, crosses, total)

    def _from_gram(self, weights: Array, moments: _Moments) -> Spectrum | None:
        pairs = self._eigenpairs(weights, moments, np.ones_like(moments.lengths))
        if pairs is None:
            return None
        values, directions = pairs
        amplitudes = moments.gradient_along(directions, self._operator)
        return Spectrum(self._operator, weights, values, directions, amplitudes, moments.mean_row)

    def _from_kernel_gram(self, weights: Array, moments: _Moments) -> Spectrum:
        """Decompose Nyström features, which are no more accurate than their Gram matrix anyway."""
        device = self._operator.device
        is_large = device is HOST and self._operator.n_coefs > _FEW_EIGENVECTORS
        decompose = ImplicitEigenvectors.eigenpairs if is_large else eigenpairs
        values, vectors = decompose(device.put(moments.covariance))
        mean_row = moments.mean_row
        scale = values.max(initial=0) + mean_row @ mean_row
        time_limit, keep = Precision.of(values, scale).time_limit, values > NOISE * scale
        values, directions = values[keep], vectors[keep]
        amplitudes = moments.gradient_along(directions, self._operator)
        operator = self._operator
        return Spectrum(operator, weights, values, directions, amplitudes, mean_row, time_limit)

    def _from_scaled_gram(self, weights: Array, moments: _Moments) -> Spectrum | None:
        """Handle columns that are ill-conditioned only by their units, with no second pass."""
        pairs = self._eigenpairs(weights, moments, moments.lengths)
        if pairs is None:
            return None
        singular_values, directions = np.sqrt(pairs[0]), pairs[1]
        root = singular_values[:, None] * directions * moments.lengths**2
        rotated = moments.gradient_along(directions, self._operator) / singular_values
        return self._from_root(weights, root, rotated, moments.mean_row, moments.lengths)

    def _from_qr(self, weights: Array, parts: list[_Part]) -> Spectrum:
        n_rows, n_coefs = self._operator.n_rows, self._operator.n_coefs
        self._problem.budget.require(
            6 * min(n_rows, n_coefs) * n_coefs,
            "Factorising this ill-conditioned X",
            "Standardise its columns, or use engine='krylov'.",
        )
        norm = np.sqrt(sum(part.total_weight for part in parts))
        stacked = map(np.vstack, zip(*(part.triangle for part in parts), strict=True))
        triangle, rotated = (array / norm for array in triangularise(*stacked)[:2])
        # Eliminating a leading column of ones is what centres the others.
        skip = int(self._problem.centres)
        mean_row = triangle[0, skip:] * triangle[0, 0] * skip
        lengths = np.linalg.norm(triangle[:, skip:], axis=0)
        return self._from_root(weights, triangle[skip:, skip:], rotated[skip:].T, mean_row, lengths)

    def _from_root(
        self, weights: Array, root: Array, rotated: Array, mean_row: Array, lengths: Array
    ) -> Spectrum:
        """Decompose a fit whose covariance is root' root, and whose gradient is rotated @ root."""
        used = np.flatnonzero(lengths)
        left, singular_values, right = accurate_svd(root[:, used])
        values, amplitudes = singular_values**2, rotated @ left * singular_values
        keep = values > right**2 @ self._operator.noise(lengths)[used] ** 2
        directions = np.zeros((np.count_nonzero(keep), len(lengths)))
        directions[:, used] = right[keep]
        values, amplitudes = values[keep], amplitudes[:, keep]
        return Spectrum(self._operator, weights, values, directions, amplitudes, mean_row)

    def _eigenpairs(
        self, weights: Array, moments: _Moments, units: Array
    ) -> tuple[Array, Array] | None:
        """Decompose the covariance of columns in these units, unless it is too ill-conditioned.

        Null directions are left out, and the rest come as coefficients of the original columns.
        """
        used = np.flatnonzero(moments.lengths)
        units, mean_row = units[used], moments.mean_row
        scaled = moments.covariance[np.ix_(used, used)] / np.outer(units, units)
        values, vectors = eigenpairs(self._operator.device.put(scaled))
        directions = np.zeros((len(used), len(mean_row)))
        directions[:, used] = vectors / units

        noise = directions**2 @ self._operator.noise(moments.lengths) ** 2
        scale = values.max(initial=0) + np.sum((mean_row[used] / units) ** 2)
        is_small = values <= GRAM_RESOLUTION * scale
        # The Gram matrix cannot resolve these eigenvalues, so check on X that they are exactly 0.
        small = np.flatnonzero(is_small)
        for block in blocks(len(small), len(weights)):
            predictions = self._operator.centred(directions[small[block]], mean_row)
            if np.any(predictions**2 @ weights > noise[small[block]]):
                return None
        keep = ~is_small & (values > noise)
        return values[keep], directions[keep]


def _partition(weights: Array, fits: list[Array]) -> list[Indices]:
    """Group the rows by the fits that they enter, unless that makes more groups than fits."""
    rows = np.flatnonzero(weights)
    labels = np.zeros(len(rows), dtype=np.intp)
    for fit in fits:
        refined = 2 * labels + (fit[rows] > 0)
        labels = (np.cumsum(np.bincount(refined) > 0) - 1)[refined]
        if labels.max() > len(fits):
            return []
    return [rows[labels == label] for label in range(labels.max() + 1)]
