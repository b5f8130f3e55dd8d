"""Stacking: the convex combination of several models that has the least held-out loss.

The models are known only by their predictions for the same held-out rows, so they can be iterates
of one fit, or fits on different features.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import LinearConstraint, minimize, nnls

from stopwise._engines.path import HeldOutScorer, ScoredRows
from stopwise._operators.arrays import pivoted_cholesky
from stopwise._types import Array
from stopwise.losses import Loss

# A tiny ridge on the weights. Without it, rounding would choose among nearly equal candidates.
_RIDGE = 1e-9
_LEAST_EXCESS = 1e-3  # a floor on the relative excess loss that scales each weight in `_by_slsqp`


@dataclass(frozen=True)
class Predictions:
    """Candidates given by their predictions, under any loss."""

    values: Array  # (candidates, outputs, rows)
    rows: ScoredRows
    loss: Loss
    best: int  # the candidate that the search starts from
    losses: Array  # of each candidate, up to a constant
    typical: float  # the typical size of the best one's loss, which scales the objective

    @classmethod
    def of(cls, values: Array, rows: ScoredRows, loss: Loss) -> "Predictions":
        scores = list(map(HeldOutScorer(loss, rows), values))
        losses = np.array([score.change.sum() for score in scores])
        best = int(losses.argmin())
        return cls(values, rows, loss, best, losses, scores[best].typical.sum())


@dataclass(frozen=True)
class ResidualGram:
    """Candidates under the squared loss, given by the inner products of their residuals."""

    gram: Array  # (candidates, candidates)
    best: int  # the candidate that the others are compared with
    #: A penalty on each weight, as a multiple of the candidate's squared distance from the best.
    penalties: Array | float = 0.0
    #: A cost for each candidate. The weights are constrained to a mean cost of at most one.
    costs: Array | float = 0.0


def stack(candidates: Predictions | ResidualGram) -> Array:
    """Return a weight for each candidate. The weights are non-negative, and sum to one."""
    if isinstance(candidates, ResidualGram):
        return _by_least_squares(candidates)
    return _by_slsqp(candidates)


def _by_least_squares(candidates: ResidualGram) -> Array:
    """Minimise w' gram w plus the penalties, by non-negative least squares."""
    gram, best, count = candidates.gram, candidates.best, len(candidates.gram)
    if gram[best, best] <= 1e-12 * gram.max():
        # The best candidate's error is zero, up to the Gram matrix's rounding.
        return np.eye(1, count, best).ravel()
    gram = gram / gram[best, best]
    root, _ = pivoted_cholesky(gram + _RIDGE * np.eye(count), _RIDGE / 2)
    system = np.zeros((count + 3, count + 1))
    system[: len(root), :count] = root
    # To first order, the square of this row's product with w is 1 plus the penalty.
    system[-3, :count] = 1 + (gram.diagonal() - 2 * gram[best] + 1) * candidates.penalties / 2
    # The limit on the mean cost is a heavily weighted equation, whose slack is the last unknown.
    system[-2] = 1e3 * np.append(np.broadcast_to(candidates.costs, count) - 1, 1)
    # The rows above are homogeneous in w, so asking for a sum near one only sets the scale of w.
    system[-1, :count] = 1
    weights = nnls(system, np.eye(1, count + 3, count + 2)[0], maxiter=100 * count)[0][:count]
    return np.asarray(weights / weights.sum())


def _by_slsqp(candidates: Predictions) -> Array:
    """Start from the best candidate, and find how much weight to move to each of the others."""
    loss, (_, row_weights, targets), best = candidates.loss, candidates.rows, candidates.best
    if len(candidates.values) == 1:
        return np.ones(1)
    start, scale = candidates.values[best], candidates.typical or 1
    changes = (np.delete(candidates.values, best, axis=0) - start).reshape(-1, start.size)
    # Scale the weights so that the loss has similar curvature in each, which speeds up SLSQP.
    excess = (np.delete(candidates.losses, best) - candidates.losses[best]) / scale
    units = 1 / np.sqrt(np.maximum(excess, _LEAST_EXCESS))
    baseline = loss._value(targets, start)
    # Held-out losses are clipped, which is not convex. So leave out the rows that are clipped.
    row_weights = row_weights / scale * np.all(baseline < loss._worst_score, axis=0)

    def objective(amounts: Array) -> tuple[float, Array]:
        average = start + ((amounts * units) @ changes).reshape(start.shape)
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
    others = np.where((result.x > 1e-12) & (result.fun < 0), result.x * units, 0)
    others /= max(others.sum(), 1)
    return np.insert(others, best, max(1 - others.sum(), 0))
