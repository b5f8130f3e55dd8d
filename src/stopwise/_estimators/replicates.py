"""Noticing replicated rows, which make held-out scores far too good."""

import warnings

import numpy as np

from stopwise._engines.problem import Problem

_SAMPLE_SIZE = 48
_MOST_REPLICATES = 16
# Rows are near-duplicates if they are this many times closer than the next nearest.
_GAP = 5.0


def warn_if_replicated(problem: Problem) -> None:
    """Warn if most rows have a near-duplicate with nearly the same target."""
    operator, rows = problem.operator, np.flatnonzero(problem.weights)
    # With few rows, close pairs arise by chance. With few coefficients, none can be memorised.
    if len(rows) < 24 or len(rows) > 5 * operator.n_coefs:
        return
    sample = rows[:: max(1, len(rows) // _SAMPLE_SIZE)]
    distances = operator.squared_distances(sample)
    distances[:, problem.weights == 0] = distances[np.arange(len(sample)), sample] = np.inf
    nearest = np.sort(np.partition(distances, _MOST_REPLICATES)[:, : _MOST_REPLICATES + 1])
    # Rounding leaves exact duplicates at tiny, uneven distances, which are no gap.
    nearest = np.maximum(nearest, 1e-9 * nearest[:, -1:])
    is_clustered = np.any(nearest[:, 1:] > _GAP**2 * nearest[:, :-1], axis=1)

    targets = problem.targets
    differences = targets[:, sample] - targets[:, distances.argmin(axis=1)]
    agrees = np.mean(differences**2, axis=0) < np.mean(targets[:, rows].var(axis=1)) / _GAP**2
    if np.mean(is_clustered & agrees) > 0.6:
        warnings.warn(
            "Most rows have a near-duplicate. Holding out one while training on the other "
            "understates the error, and stops too late. If they are replicates of the same "
            "samples, pass groups= to fit, so that they are held out together.",
            UserWarning,
            stacklevel=3,
        )
