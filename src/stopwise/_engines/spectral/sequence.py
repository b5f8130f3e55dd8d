"""Reading the full fit's sequence model off its spectrum."""

import numpy as np

from stopwise._engines.filter_path import SequenceModel
from stopwise._engines.problem import Problem
from stopwise._engines.replicates import weight_of_copies
from stopwise._engines.spectral.spectrum import Spectrum
from stopwise._memory import blocks
from stopwise._operators.arrays import as_dense
from stopwise._types import Array, Mask

# A squared mean this far below what chance would give was subtracted, perhaps before rounding.
_CENTRED = 1e-3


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
    n_spare = n_rows - problem.fit_intercept - noise_scales.sum()
    return SequenceModel(
        eigenvalues,
        energies=spectrum.amplitudes[:, is_positive] ** 2 * (squared_lengths / eigenvalues),
        remainder=_remainder(problem, spectrum),
        test_variances=test_variances,
        noise_scales=noise_scales,
        n_rows=n_rows,
        n_spare=n_spare if n_spare > 1e-9 * n_rows else 0.0,
        n_void=n_rows * weight_of_copies(problem) + _were_centred(problem, eigenvalues, n_rows),
        n_dimensions=problem.operator.n_dimensions or int(np.count_nonzero(problem.weights)),
    )


def _remainder(problem: Problem, spectrum: Spectrum) -> Array:
    """Measure the error of least squares, as subtracting energies would lose a faint noise."""
    weights, residuals = problem.weights, problem.residuals(problem.weights)
    if spectrum.null_row_vectors is None:
        solution = spectrum.amplitudes / spectrum.eigenvalues @ spectrum.directions
        return (residuals - spectrum.operator.centred(solution, spectrum.mean_row)) ** 2 @ weights
    unseen = (residuals * np.sqrt(weights))[:, weights > 0] @ spectrum.null_row_vectors.T
    idle = np.hstack([unseen, spectrum.amplitudes[:, spectrum.eigenvalues == 0]])
    return np.asarray(np.sum(idle**2, axis=1))


def _mean_weights(spectrum: Spectrum) -> Array:
    """Return the mean weight of the rows, by their share in each direction."""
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
    rows_were = n_rows * squared_mean_row < _CENTRED * eigenvalues.sum()
    return np.asarray(
        rows_were & (n_rows * (targets @ weights) ** 2 < _CENTRED * targets**2 @ weights)
    )
