"""Averages of iterates, weighted to minimise the held-out error.

Ridge is one such average, with exponentially fading weights, so they can match ridge where
it beats every single iterate.
"""

import numpy as np
from scipy.optimize import nnls

from stopwise._engines.model import Blend
from stopwise._engines.path import Path
from stopwise._types import Array

# Iterates far past the best fit noise. They can cancel some held-out residuals by luck, and
# then wreck predictions elsewhere, so only those within this factor in time take part.
_REACH = 10.0


def best_average(path: Path, steps: Array, stop: Array) -> Blend:
    """Return the best average of `steps` for each target, or for all if they share a `stop`."""
    times = path.dynamics.times(steps)
    weights = np.zeros((len(stop), len(steps)))
    for index, best in enumerate(stop):
        count = np.count_nonzero(times <= _REACH * path.dynamics.time(best))
        targets = [index] if len(stop) > 1 else range(len(path.targets))
        gram = np.sum([path.residual_gram(steps[:count], target) for target in targets], axis=0)
        weights[index, :count] = _simplex_minimum(gram, int(np.searchsorted(steps, best)))
    is_used = weights.any(axis=0)
    return Blend(steps[None, is_used], weights[:, is_used])


def _simplex_minimum(gram: Array, best: int) -> Array:
    """Minimise w' gram w over non-negative w that sum to one. `best` is the best single entry."""
    if gram[best, best] <= 1e-12 * gram.max():
        # The fit is exact as far as a Gram matrix can tell.
        return np.eye(1, len(gram), best).ravel()
    values, vectors = np.linalg.eigh(gram / gram[best, best])
    root = vectors.T * np.sqrt(np.maximum(values, 0))[:, None]
    # The objective is homogeneous, so penalising sum - 1 changes the solution's scale alone.
    system = np.vstack([root, np.ones(len(gram))])
    weights, _ = nnls(system, np.append(np.zeros(len(gram)), 1), maxiter=100 * len(gram))
    return np.asarray(weights / weights.sum())
