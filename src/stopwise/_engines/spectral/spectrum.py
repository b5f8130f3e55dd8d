"""The eigendecomposition of one fit, and the sequence model that can be read from it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stopwise._engines.centred import CENTRED
from stopwise._engines.dynamics import Dynamics
from stopwise._engines.expansion import Expansion, map_basis
from stopwise._engines.filter_path import SequenceModel
from stopwise._engines.problem import Problem
from stopwise._engines.replicates import weight_of_copies
from stopwise._engines.spectral.eigenvectors import ImplicitEigenvectors
from stopwise._memory import blocks
from stopwise._operators.arrays import as_dense
from stopwise._operators.base import Operator
from stopwise._types import Array, Indices, Mask, Matrix

# A Gram matrix gives its eigenvalues to about 1e-16 of the largest. Those above this share
# of it are good to nine digits; smaller ones must be shown to be zero, or be computed from X.
GRAM_RESOLUTION = 1e-7
# A least-squares error above this share of step 0's keeps six digits when it is a difference.
_UNEXPLAINED = 1e-3


@dataclass(frozen=True)
class Spectrum:
    """One fit's eigenpairs, and the components of its first descent direction along them."""

    operator: Operator  # whose coefficients the directions are
    weights: Array  # (rows,)
    eigenvalues: Array  # (directions,), descending
    directions: Matrix  # (directions, coefs); for Nyström features, maybe `ImplicitEigenvectors`
    amplitudes: Array  # (targets, directions)
    mean_row: Array  # (coefs,), zero without an intercept
    time_limit: float = math.inf
    # A dual decomposition also knows its unit eigenvectors over the training rows.
    row_vectors: Array | None = None  # (directions, rows of positive weight)
    null_row_vectors: Array | None = None

    @property
    def top(self) -> float:
        """The largest eigenvalue."""
        return float(self.eigenvalues.max(initial=0))

    def slowest(self, problem: Problem) -> float:
        """Return the smallest eigenvalue of a direction that moves."""
        moves_in_null_space = problem.ridge_gradient is not None
        return 0.0 if moves_in_null_space else float(self.eigenvalues.min(initial=math.inf))

    def change(self, problem: Problem) -> Expansion:
        """Return the change in the coefficients since step 0."""
        if (gradient := problem.ridge_gradient) is None:
            return Expansion(self.eigenvalues, self.amplitudes, None, self.directions)
        # The ridge also shrinks the start's part in X's null space: add it, with eigenvalue 0.
        in_span = gradient @ self.directions.T
        nodes = np.concatenate([self.eigenvalues, np.zeros(len(gradient))])
        amplitudes = np.hstack([self.amplitudes - in_span, -np.eye(len(gradient))])
        basis = np.vstack([self.directions, gradient - in_span @ self.directions])
        return Expansion(nodes, amplitudes, None, basis)

    def prediction_change(
        self, problem: Problem, rows: Indices, dynamics: Dynamics, last: float
    ) -> Expansion:
        """Return the change in the predictions for `rows`, up to step `last`."""
        change = self.change(problem)
        # Implicit eigenvectors cost as much to write out as a decomposition.
        if len(rows) > len(self.eigenvalues) or isinstance(self.directions, ImplicitEigenvectors):
            change = change.compressed(dynamics, last, len(rows))
        predict = partial(self.operator.centred, mean_row=self.mean_row, rows=rows)
        return replace(change, basis=map_basis(change.basis, predict))


class Decomposer(ABC):
    """Computes the eigendecompositions of fits that weigh the same rows differently."""

    @abstractmethod
    def decompose(self, weights: Array) -> Spectrum:
        """Return one fit's spectrum."""

    def decompose_each(self, fits: list[Array]) -> list[Spectrum]:
        """Return the spectra of several fits. To save memory, only the first has `row_vectors`."""
        first = list(map(self.decompose, fits[:1]))
        return first + [replace(self.decompose(fit), row_vectors=None) for fit in fits[1:]]


def sequence_model(
    problem: Problem, spectrum: Spectrum, prediction_squares: Array | None
) -> SequenceModel:
    """Return the sequence model, given the directions' mean squares on any test rows."""
    is_positive = spectrum.eigenvalues > 0
    eigenvalues = spectrum.eigenvalues[is_positive]
    # A dual direction has length sqrt(s) in feature space, and a primal one length 1.
    squared_lengths = eigenvalues if spectrum.operator.is_dual else np.ones_like(eigenvalues)
    test_variances = eigenvalues
    if prediction_squares is not None:
        test_variances = prediction_squares[: len(is_positive)][is_positive] / squared_lengths

    if problem.n_summarised:
        n_rows, noise_scales = float(problem.n_used), np.ones_like(eigenvalues)
    else:
        n_rows = 1 / float(problem.weights @ problem.weights)
        noise_scales = n_rows * _mean_weights(spectrum)[is_positive]
    residual_dof = n_rows - problem.fit_intercept - noise_scales.sum()
    n_copies = n_rows * weight_of_copies(problem)
    return SequenceModel(
        eigenvalues,
        energies=spectrum.amplitudes[:, is_positive] ** 2 * (squared_lengths / eigenvalues),
        remainder=_remainder(problem, spectrum),
        test_variances=test_variances,
        noise_scales=noise_scales,
        n_rows=n_rows,
        residual_dof=residual_dof if residual_dof > 1e-9 * n_rows else 0.0,
        noiseless_dof=n_copies + _were_centred(problem, eigenvalues, n_rows),
        n_dimensions=problem.operator.n_dimensions or int(np.count_nonzero(problem.weights)),
    )


def quick_remainder(problem: Problem, spectrum: Spectrum) -> Array:
    """Return the least-squares error, with no pass over X unless the fit is nearly exact."""
    if spectrum.null_row_vectors is None:
        total = problem.start_residuals.reduced(lambda block: block**2 @ problem.weights)
        amplitudes, inverses = spectrum.amplitudes, 1 / spectrum.eigenvalues
        remainder = total - np.einsum("ij,ij,j->i", amplitudes, amplitudes, inverses)
        if np.all(remainder >= _UNEXPLAINED * total):
            return np.asarray(remainder)
    return _remainder(problem, spectrum)


def _remainder(problem: Problem, spectrum: Spectrum) -> Array:
    """Compute the least-squares error directly, as subtracting the energies would cancel."""
    weights, residuals = problem.weights, problem.residuals(problem.weights)
    if spectrum.null_row_vectors is None:
        solution = spectrum.amplitudes / spectrum.eigenvalues @ spectrum.directions
        return (residuals - spectrum.operator.centred(solution, spectrum.mean_row)) ** 2 @ weights
    in_null_space = (residuals * np.sqrt(weights))[:, weights > 0] @ spectrum.null_row_vectors.T
    unexplained = np.hstack([in_null_space, spectrum.amplitudes[:, spectrum.eigenvalues == 0]])
    return np.asarray(np.sum(unexplained**2, axis=1))


def _mean_weights(spectrum: Spectrum) -> Array:
    """Return Σ_i u_i² weight_i for each unit eigenvector u over the rows."""
    weights, rows = spectrum.weights, np.flatnonzero(spectrum.weights)
    if np.ptp(weights[rows]) == 0:
        return np.full(len(spectrum.eigenvalues), weights[rows[0]])
    if spectrum.row_vectors is not None:
        return np.asarray(spectrum.row_vectors**2 @ weights[rows])
    totals, directions = np.zeros(len(spectrum.eigenvalues)), as_dense(spectrum.directions)
    for block in blocks(len(rows), spectrum.operator.n_coefs):
        images = spectrum.operator.centred(directions, spectrum.mean_row, rows[block])
        totals += images**2 @ weights[rows[block]] ** 2
    return np.asarray(totals / spectrum.eigenvalues)


def _were_centred(problem: Problem, eigenvalues: Array, n_rows: float) -> Mask:
    """Say for which targets the user removed the means, and with them one dimension of noise."""
    operator, weights, targets = problem.operator, problem.weights, problem.targets
    if problem.fit_intercept:
        return np.zeros(len(targets), dtype=bool)
    (squared_mean_row,) = operator.squared_mean_lengths(weights[None])
    is_x_centred = n_rows * squared_mean_row < CENTRED * eigenvalues.sum()
    is_y_centred = n_rows * (targets @ weights) ** 2 < CENTRED * targets**2 @ weights
    return np.asarray(is_x_centred & is_y_centred)
