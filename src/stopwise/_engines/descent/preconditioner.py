"""EigenPro's preconditioner: the features, shortened along their leading eigenvectors.

Preconditioned descent is plain descent on those features, so the steps need no change. The
eigenvectors are found in the span of some sampled rows. They are exactly orthonormal, so the
preconditioner is positive definite however rough they are.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from stopwise._engines.filters import Ridge
from stopwise._engines.problem import Problem
from stopwise._operators.arrays import pivoted_cholesky
from stopwise._operators.base import Operator
from stopwise._operators.decompositions import eigenpairs
from stopwise._operators.feature_matrix import FeatureMatrix
from stopwise._operators.gram import Dual
from stopwise._operators.linear import Dense
from stopwise._random import spread_sample
from stopwise._types import Array, Indices

# An exact kernel's eigenvectors are sought in the span of a quarter of the rows, up to this many.
_MOST_SPANNING = 1_000
# A row this near to the others' span, relative to the kernel's largest value, adds no leading one.
_REDUNDANT = 1e-4
# Nyström features' second moments are estimated from at most this many rows.
_MOST_ROWS = 16_000
# The ceiling is at least this multiple of the curvature that one row has alone. A lower one would
# allow no larger rates.
_OF_ONE_ROW = 4.0
# So low a ceiling can cost 3% of the log loss. The multiple is therefore also at least this over
# the operations in a pass: the cheaper the steps, the more of them are taken.
_AFFORDABLE, _HIGHEST = 5e9, 100
# Directions above the ceiling are learnt at one speed, so early stopping cannot favour the larger.
# That does no harm if they are far above the noise: at this multiple of the best ridge penalty.
_OF_PENALTY = 100.0
# A linear model lowers this many eigenvalues, which halves its steps. Lowering 40 cost 1% of the
# log loss of real embeddings. An eigenvalue under this share of the largest may be only rounding.
_LOWERED, _LEAST_SHARE, _ROWS_FOR_COLUMNS = 12, 1e-6, 8_000
_ADVICE = "Give momentum=True, and no schedule, for steps without one."


class _Spectrum(NamedTuple):
    """Leading eigenvectors of the second moments, each of length one in feature space."""

    eigenvalues: Array  # descending
    gradients: Array  # (targets, directions), of the squared loss at step 0
    rows: Indices  # from which those were computed
    trace: float  # the mean squared length of the rows
    support: Indices | slice  # the coefficients that the eigenvectors use
    vectors: Array  # (directions, support)
    inner_products: Array | None  # of a dual support's rows with every row


class Preconditioner(Operator):
    """An operator with no eigenvalue much over `ceiling`."""

    def __init__(self, problem: Problem, ceiling: float | None) -> None:
        """Find the leading eigenvectors, and choose the ceiling unless it is given."""
        self._base = base = problem.operator
        if not (base.is_kernel or isinstance(base, Dense)) or problem.positive:
            raise ValueError(
                "Preconditioned is for kernels, and for dense rows in memory without positive=True."
            )
        if problem.ridge:
            raise ValueError("Preconditioned steps take no ridge. " + _ADVICE)
        self.is_dual, self.is_kernel, self.entry_error = (
            base.is_dual,
            base.is_kernel,
            base.entry_error,
        )
        self.n_rows, self.n_coefs, self.precision = base.n_rows, base.n_coefs, base.precision
        if base.is_kernel:
            spectrum = (_of_exact_kernel if base.is_dual else _of_features)(problem)
            self.ceiling = ceiling or _ceiling(problem, spectrum)
        else:
            values = (spectrum := _of_columns(problem)).eigenvalues[:_LOWERED]
            self.ceiling = ceiling or float(max(values[-1], _LEAST_SHARE * values[0])) or 1.0
        is_lowered = spectrum.eigenvalues > self.ceiling
        # Dual coefficients meet the preconditioner once in a step, and primal ones twice.
        factors = (self.ceiling / spectrum.eigenvalues[is_lowered]) ** (1 if base.is_dual else 0.5)
        self._support, self._vectors = spectrum.support, spectrum.vectors[is_lowered]
        #: Its product with coefficients is how much of each eigenvector to take from them.
        self._removed = (1 - factors)[:, None] * self._vectors
        if spectrum.inner_products is not None:
            self._removed = self._removed @ spectrum.inner_products

    def original(self, coefs: Array) -> Array:
        """Return the kernel's own coefficients for the same predictions."""
        coefs = coefs.copy()
        coefs[..., self._support] -= coefs @ self._removed.T @ self._vectors
        return coefs

    def preconditioned(self, coefs: Array) -> Array:
        """Return the inverse of `original`, by Woodbury's identity."""
        core = np.eye(len(self._vectors)) - self._removed[:, self._support] @ self._vectors.T
        amounts, coefs = np.linalg.solve(core, self._removed @ coefs.T), coefs.copy()
        coefs[:, self._support] += amounts.T @ self._vectors
        return coefs

    def forward(self, coefs: Array, rows: Indices | None = None) -> Array:
        return self._base.forward(self.original(coefs), rows)

    def adjoint(self, residuals: Array) -> Array:
        return residuals if self.is_dual else self.original(self._base.adjoint(residuals))

    def sweep(self, coefs: Array, respond: Callable[[slice, Array], Array]) -> tuple[Array, Array]:
        assert not self.is_dual
        gradients, sums = self._base.sweep(self.original(coefs), respond)
        return self.original(gradients), sums

    def passes(self) -> AbstractContextManager[object]:
        return self._base.passes()


def _of_exact_kernel(problem: Problem) -> _Spectrum:
    """Decompose the Nyström features of all rows, with the sampled rows as the centres."""
    operator, weights = problem.operator, problem.weights
    assert isinstance(operator, Dual)
    rows = np.flatnonzero(weights)
    centres = spread_sample(rows, min(1 + len(rows) // 4, _MOST_SPANNING))
    problem.budget.require(3 * len(centres) * len(weights), "The preconditioner", _ADVICE)
    values = operator.inner_products(centres)
    least = max(_REDUNDANT * values[:, centres].max(), len(centres) * operator.entry_error, 1e-300)
    root, spanning = pivoted_cholesky(values[:, centres], least)
    whitening = lapack.dtrtri(root[:, spanning])[0].T if spanning.size else np.empty((0, 0))
    values = values[spanning]
    scaled = whitening @ values
    scaled *= np.sqrt(weights)
    eigenvalues, vectors = eigenpairs(scaled @ scaled.T)
    gradients = (problem.residuals(weights) * np.sqrt(weights)) @ scaled.T @ vectors.T
    trace, vectors = float(weights @ operator.squared_lengths()), vectors @ whitening
    return _Spectrum(eigenvalues, gradients, rows, trace, centres[spanning], vectors, values)


def _of_features(problem: Problem) -> _Spectrum:
    operator = problem.operator
    assert isinstance(operator, FeatureMatrix)
    problem.budget.require(6 * operator.n_coefs**2, "The preconditioner", _ADVICE)
    rows = spread_sample(np.flatnonzero(problem.weights), _MOST_ROWS)
    weights = problem.weights[rows] / problem.weights[rows].sum()
    gram, cross = operator.moments(rows, weights, problem.residuals(problem.weights, rows))
    eigenvalues, vectors = eigenpairs(gram)
    gradients, trace = cross[1:] @ vectors.T, np.trace(gram)
    return _Spectrum(eigenvalues, gradients, rows, trace, slice(None), vectors, None)


def _of_columns(problem: Problem) -> _Spectrum:
    """Decompose one covariance matrix, which serves every class."""
    operator = problem.operator
    assert isinstance(operator, Dense)
    problem.budget.require(6 * operator.n_coefs**2, "The preconditioner", _ADVICE)
    rows = spread_sample(np.flatnonzero(problem.weights), _ROWS_FOR_COLUMNS)
    weights = problem.weights[rows] / problem.weights[rows].sum()
    gram, (mean,) = operator.moments(rows, weights, np.empty((0, len(rows))))
    eigenvalues, vectors = eigenpairs(gram - problem.centres * np.outer(mean, mean))
    return _Spectrum(eigenvalues, np.empty(0), rows, np.trace(gram), slice(None), vectors, None)


def _ceiling(problem: Problem, spectrum: _Spectrum) -> float:
    """Return a ceiling far above the noise, as GCV finds it for ridge regression on the targets."""
    weights = problem.weights[spectrum.rows] / problem.weights[spectrum.rows].sum()
    n_rows, total = 1 / (weights @ weights), problem.residuals(problem.weights, spectrum.rows) ** 2
    multiple = max(_OF_ONE_ROW, min(_AFFORDABLE / problem.pass_cost, _HIGHEST))
    lowest = multiple * spectrum.trace / n_rows
    if not lowest > 0:  # the kernel is zero
        return 1.0
    ceilings = lowest * 2 ** np.arange(0, 20, 0.5)
    eigenvalues = np.maximum(spectrum.eigenvalues, 0)
    gains = Ridge(ceilings / _OF_PENALTY).gain(eigenvalues)
    explained = gains * (2 - gains * eigenvalues) @ np.sum(spectrum.gradients**2, axis=0)
    spare = np.maximum(1 - gains @ eigenvalues / n_rows, 1 / n_rows)
    return float(ceilings[np.argmin((total.sum(axis=0) @ weights - explained) / spare**2)])
