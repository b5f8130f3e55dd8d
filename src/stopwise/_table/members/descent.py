"""Accelerated gradient descent on a basis, for some folds and for all rows at once.

A member preconditions its basis by (H + λM)⁻¹, for the Hessian H and the metric M that says which
functions are simple. A step is then an implicit gradient step of length 1/λ in that metric, and k
steps with momentum go as far as k²/8 of those. So a few dozen steps cover the whole path.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stopwise._operators.arrays import inverse_root
from stopwise._table.combiners import Blend, Mean
from stopwise._table.members.likelihood import Likelihood, single
from stopwise._table.members.orthant import Orthant
from stopwise._table.training import Training
from stopwise._types import Array, Matrix
from stopwise.losses import Squared

_CHECKPOINTS = 9
_MOST_SCORED = 20_000  # the stop is chosen on about this many held-out scores
_OVERSHOOT, _LEAST_RATE = 0.1, 1e-6


class Path(NamedTuple):
    """The iterates at some steps, which start at 0."""

    coefs: Array  # (steps, fits, targets, basis), beside each fit's constant start
    held_out: Array  # (steps, targets, rows): the sum of the scores of the folds that test a row


def checkpoints(n_steps: int) -> list[int]:
    """Return the steps that a path keeps."""
    return [0, *sorted({round(step) for step in np.geomspace(1, n_steps, _CHECKPOINTS)})]


def descend(
    basis: Matrix,
    likelihood: Likelihood,
    n_steps: int,
    rates: Array | None = None,
    penalty: Array | None = None,
    signs: Array | None = None,
) -> Path:
    """Descend on a (basis, rows) matrix, with a matrix of `rates` if it is not yet preconditioned.

    The last fit must be the only one to all rows. If the loss's curvature changes much, the rates
    are renewed along the way, given the `penalty` λM. With `signs` for the coefficients of one
    target, each step is projected onto those.
    """
    shape = len(likelihood.weights), *likelihood.y.shape
    scores, motion = np.broadcast_to(likelihood.starts, shape).copy(), np.zeros(shape, np.float32)
    coef, velocity = np.zeros((2, *shape[:2], basis.shape[0]), np.float32)
    kept, coefs, held_out, rate = checkpoints(n_steps), [], [], 1.0
    orthant = None if signs is None else Orthant(signs, len(coef))
    for step in range(n_steps + 1):
        if step in kept:
            coefs.append(coef)
            held_out.append(np.einsum("ftn,fn->tn", scores[:-1], likelihood.tests))
        if step == n_steps:
            break
        if step in kept and likelihood.is_uneven and penalty is not None:
            curvatures = likelihood.weights[-1] * likelihood.curvatures(scores).max(axis=0)
            rates, rate = inverse(gram(basis, curvatures) + penalty), 1.0
        motion *= (momentum := step / (step + 3))
        slopes = likelihood.slopes(ahead := scores + motion)
        direction = slopes.reshape(-1, shape[2]) @ basis.T
        direction = direction if rates is None else single(direction @ rates)
        change = (direction @ basis).reshape(shape)
        # Halve the rate until no fit steps past the least loss along its line.
        allowed = -_OVERSHOOT * np.einsum("ftn,ftn->f", slopes, change) - _LEAST_RATE
        while rate > _LEAST_RATE and np.any(
            np.einsum("ftn,ftn->f", likelihood.slopes(ahead - rate * change), change) < allowed
        ):
            rate /= 2
        motion -= rate * change
        velocity = momentum * velocity - rate * direction.reshape(coef.shape)
        coef = coef + velocity
        if orthant and rates is not None:
            coef, outside = orthant.nearest(coef[:, 0], rates)[:, None], coef
            velocity += coef - outside
            motion += ((coef - outside)[:, 0] @ basis)[:, None]
        scores += motion
    return Path(np.array(coefs), np.array(held_out))


def stopped(
    training: Training, likelihoods: Sequence[Likelihood], held_out: Array
) -> tuple[Array, Array]:
    """Weigh the steps of some paths, given the sum of their `held_out` scores.

    Return the weights, and the held-out outputs of that average of the iterates, or NaN.
    """
    counts, first = sum(own.tests.sum(axis=0) for own in likelihoods), likelihoods[0]
    counts = np.where(counts > 0, counts, np.nan)
    rows = training.random_rows(max(_MOST_SCORED // len(first.y), 2_000), counts > 0)
    weights = np.eye(len(held_out))[0]
    if rows.size:
        outputs = first.outputs(held_out[:, :, rows] / counts[rows])
        own = outputs, training.targets[rows], training.weights[rows]
        if isinstance(loss := training.loss, Squared):
            weights = Mean.fit(*own).slopes
        else:
            weights = Blend.fit(*own, loss=loss, has_classes=loss._gives_probabilities).slopes
    return weights, first.outputs(np.tensordot(single(weights), held_out, axes=1) / counts)


def inverse(matrix: Array) -> Array:
    """Invert a positive definite matrix."""
    root = inverse_root(matrix)
    return np.asarray(root.T @ root)


def gram(basis: Array, weights: Array) -> Array:
    """Return the weighted products of the basis's functions, in double precision."""
    scaled = basis * np.sqrt(weights, dtype=basis.dtype)
    products = np.asarray(scaled @ scaled.T, dtype=np.float64)
    # Rounding must not leave it indefinite.
    return products + np.diag(100 * np.finfo(basis.dtype).eps * products.diagonal())
