"""Averages of iterates, weighted to minimise the held-out error.

Ridge is one such average, with exponentially fading weights, so they can match ridge where
it beats every single iterate.
"""

import numpy as np
from scipy.optimize import LinearConstraint, minimize, nnls

from stopwise._engines.descent import WalkedPath
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.model import Blend
from stopwise._engines.path import Path
from stopwise._types import Array
from stopwise.losses import Loss
from stopwise.stopping._rule import Choice

# Iterates far past the best fit noise. They can cancel some held-out residuals by luck, and
# then wreck predictions elsewhere, so only those within this factor in time take part.
REACH = 10.0
# Each candidate costs a pass over the held-out predictions whenever a loss other than the squared
# one is evaluated, so only those at these multiples of the best time take part there.
_MULTIPLES = np.array([0, 1 / 256, 1 / 64, 1 / 16, 1 / 4, 1 / 2, 1, 2, 4, REACH])
_LEAST_EXCESS = 1e-3


def best_average(path: Path, choice: Choice) -> Blend:
    """Return the best average of iterates for each curve, or for all if they share a stop."""
    if isinstance(path, FilterPath):
        return _least_squares_average(path, choice.steps, choice.stop)
    assert isinstance(path, WalkedPath)
    return _checkpoint_average(path, choice.stop)


def _least_squares_average(path: FilterPath, steps: Array, stop: Array) -> Blend:
    times = path.dynamics.times(steps)
    weights = np.zeros((len(stop), len(steps)))
    for index, best in enumerate(stop):
        count = np.count_nonzero(times <= REACH * path.dynamics.time(best))
        targets = [index] if len(stop) > 1 else range(len(path.targets))
        gram = np.sum([path.residual_gram(steps[:count], target) for target in targets], axis=0)
        weights[index, :count] = _simplex_minimum(gram, int(np.searchsorted(steps, best)))
    return _blend(steps, weights)


def _checkpoint_average(path: WalkedPath, stop: Array) -> Blend:
    assert path.scored is not None
    steps, (_, row_weights, targets) = path.checkpoints, path.scored
    times = path.times(steps)
    weights = np.zeros((len(stop), len(steps)))
    for index, best in enumerate(np.searchsorted(steps, stop)):
        outputs = slice(index, index + 1) if len(stop) > 1 else slice(None)
        nearest = np.searchsorted(times, _MULTIPLES * times[best], side="right") - 1
        others = np.setdiff1d(nearest[~path.is_lagging[outputs, nearest].any(axis=0)], best)
        if others.size:
            own, *rest = (
                path.predictions(Blend.single(steps[[k]]))[outputs] for k in [best, *others]
            )
            scale = path.standings.typical[outputs, best].sum() or 1
            losses = path.standings.change[outputs].sum(axis=0)
            excess = (losses[others] - losses[best]) / scale
            weights[index, others] = _shares(
                path.loss, targets[outputs], row_weights / scale, own, np.array(rest) - own, excess
            )
        weights[index, best] = max(1 - weights[index].sum(), 0)
    return _blend(steps, weights)


def _blend(steps: Array, weights: Array) -> Blend:
    is_used = weights.any(axis=0)
    return Blend(steps[None, is_used], weights[:, is_used], is_tuned=True)


def _shares(
    loss: Loss, targets: Array, row_weights: Array, best: Array, changes: Array, excess: Array
) -> Array:
    """Return the share of each of `changes` to add to the `best` predictions, at most one in all.

    The whole of each would add its `excess` to the loss. In units of that, all are about equally
    curved, and the search is short and does not magnify rounding.
    """
    units = 1 / np.sqrt(np.maximum(excess, _LEAST_EXCESS))
    changes, baseline = changes.reshape(len(units), -1), loss._value(targets, best)
    # A row whose score is capped has no say, and leaving it out keeps the problem convex.
    row_weights = row_weights * np.all(baseline < loss._worst_score, axis=0)

    def objective(amounts: Array) -> tuple[float, Array]:
        average = best + ((amounts * units) @ changes).reshape(best.shape)
        value = np.sum((loss._value(targets, average) - baseline) @ row_weights)
        return value, units * (changes @ (loss._gradient(targets, average) * row_weights).ravel())

    result = minimize(
        objective,
        np.zeros(len(units)),
        jac=True,
        method="SLSQP",
        bounds=[(0, None)] * len(units),
        constraints=LinearConstraint(units, ub=1),
        tol=1e-6,
    )
    shares = np.where((result.x > 1e-12) & (result.fun < 0), result.x * units, 0)
    return np.asarray(shares / max(shares.sum(), 1))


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
