"""Averages of iterates, weighted to minimise the held-out error.

Ridge is one such average, with exponentially fading weights, so they can match ridge where
it beats every single iterate.
"""

import numpy as np
from scipy.optimize import LinearConstraint, minimize, nnls

from stopwise._engines.descent import CheckpointPath
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.model import Average
from stopwise._engines.path import Path
from stopwise._operators.arrays import pivoted_cholesky
from stopwise._types import Array
from stopwise.losses import Loss
from stopwise.stopping._rule import Choice

# Iterates far past the best fit noise. They can cancel some held-out residuals by luck, and
# then wreck predictions elsewhere, so only those within this factor in time take part.
REACH = 10.0
# Least squares looks further, as no filter exceeds its time: it is the average's mean time that
# bounds the harm, and a small share of a late iterate picks up faint but real directions.
_FAR_REACH, _MEAN_REACH = 300.0, 30.0
# On few rows such a share is often luck. So an iterate past the first reach is charged its squared
# distance from the best, times this over the number of rows.
_CHARGE = 20.0
# Neighbouring iterates are so alike that, without a penalty, rounding would choose among them.
_EVENNESS = 1e-9
# Each candidate costs a pass over the held-out predictions whenever a loss other than the squared
# one is evaluated, so only those at these multiples of the best time take part there.
_MULTIPLES = np.array([0, 1 / 256, 1 / 64, 1 / 16, 1 / 4, 1 / 2, 1, 2, 4, REACH])
_LEAST_EXCESS = 1e-3


def best_average(path: Path, choice: Choice) -> Average:
    """Return the best average of iterates for each curve, or for all if they share a stop."""
    if isinstance(path, FilterPath):
        return _least_squares_average(path, choice)
    assert isinstance(path, CheckpointPath)
    return _checkpoint_average(path, choice.stop)


def _least_squares_average(path: FilterPath, choice: Choice) -> Average:
    steps, stop, times = choice.steps, choice.stop, path.times(choice.steps)
    weights = np.zeros((len(stop), len(steps)))
    for index, best in enumerate(stop):
        time = path.time(best)
        count = np.count_nonzero(times <= _FAR_REACH * time)
        targets = [index] if len(stop) > 1 else range(len(path.targets))
        gram = np.sum([path.residual_gram(steps[:count], target) for target in targets], axis=0)
        multiples, position = times[:count] / (time or 1), int(np.searchsorted(steps, best))
        weights[index, :count] = _best_weights(gram, multiples, position, choice.n_rows)
    return _blend(steps, weights)


def _checkpoint_average(path: CheckpointPath, stop: Array) -> Average:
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
                path.predictions(Average.single(steps[[k]]))[outputs] for k in [best, *others]
            )
            scale = path.standings.typical[outputs, best].sum() or 1
            losses = path.standings.change[outputs].sum(axis=0)
            excess = (losses[others] - losses[best]) / scale
            weights[index, others] = _shares(
                path.loss, targets[outputs], row_weights / scale, own, np.array(rest) - own, excess
            )
        weights[index, best] = max(1 - weights[index].sum(), 0)
    return _blend(steps, weights)


def _blend(steps: Array, weights: Array) -> Average:
    is_used = weights.any(axis=0)
    return Average(steps[None, is_used], weights[:, is_used], is_tuned=True)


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


def _best_weights(gram: Array, multiples: Array, best: int, n_rows: float) -> Array:
    """Minimise w' gram w, with charges, over w ≥ 0 that sum to one and keep within reach.

    `best` is the best single iterate, of whose time the others' are these `multiples`.
    """
    count = len(gram)
    if gram[best, best] <= 1e-12 * gram.max():
        # The fit is exact as far as a Gram matrix can tell.
        return np.eye(1, count, best).ravel()
    gram = gram / gram[best, best]
    root, _ = pivoted_cholesky(gram + _EVENNESS * np.eye(count), _EVENNESS / 2)
    charges = (gram.diagonal() - 2 * gram[best] + 1) * (multiples > REACH) * _CHARGE / n_rows
    system = np.zeros((count + 3, count + 1))
    system[: len(root), :count] = root
    # Squared, this is 1 + w' charges, to first order.
    system[-3, :count] = 1 + charges / 2
    # The last unknown takes up the slack in the mean time, in an equation that outweighs the rest.
    system[-2] = 1e3 * np.append(multiples / _MEAN_REACH - 1, 1)
    # All that is homogeneous, so penalising sum - 1 changes the solution's scale alone.
    system[-1, :count] = 1
    weights = nnls(system, np.eye(1, count + 3, count + 2)[0], maxiter=100 * count)[0][:count]
    return np.asarray(weights / weights.sum())
