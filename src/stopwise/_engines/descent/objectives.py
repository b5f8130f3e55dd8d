"""The objectives of several fits to the same rows, differentiated in one pass over the data."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial, reduce
from operator import iadd
from typing import Any

import numpy as np

from stopwise._caching import cached_property
from stopwise._engines.descent.held_out import HeldOutRows
from stopwise._engines.descent.rows import Rows, Swept, swept
from stopwise._engines.lanczos import Hessians
from stopwise._engines.precision import NOISE
from stopwise._engines.problem import Problem
from stopwise._operators.arrays import require_finite
from stopwise._threads import ELEMENTWISE, shares, thread_map
from stopwise._types import Array
from stopwise.losses import Squared


class Objectives(ABC):
    """Gradients and inner products of points, which are arrays of (fits, outputs, coordinates).

    A point begins with its coefficients, on centred features. Its last coordinate moves the
    intercept, as the coefficient of a constant feature. That feature's square is the data's
    variance along the first gradient, so that the intercept is learnt as fast as the coefficients
    in any units, and without making the objective more curved.
    """

    def __init__(self, problem: Problem, fits: Array, held_out: HeldOutRows | None) -> None:
        """Set up an objective for each row of `fits`, which holds weights as (fits, rows)."""
        self.problem, self._fits = problem, fits
        operator, loss, n_outputs = problem.operator, problem.loss, len(problem.targets)
        self._n_curves = loss._n_curves(n_outputs)
        self._rows = Rows(
            loss,
            problem.targets,
            fits.astype(operator.precision, copy=False),
            problem.offsets,
            held_out,
        )
        self._centring = problem.centring(fits)
        self._centring[0] *= problem.fit_intercept  # without one, only refits may be centred
        # For each fit, the vector whose product with coefficients is their mean prediction.
        self._means = (operator.forward if operator.is_dual else operator.adjoint)(self._centring)
        size = 2 * operator.n_coefs if operator.is_dual else operator.n_coefs
        self.start = np.zeros((len(fits), n_outputs, size + 1))
        self._levels = np.zeros((len(fits), n_outputs))
        self._constant_feature = np.zeros((len(fits), self._n_curves))

        predictions = None
        if problem.start is not None:
            predictions = problem.start_outputs
            self.start[..., : operator.n_coefs] = problem.start
            if operator.is_dual:
                self.start[..., operator.n_coefs : -1] = predictions
        if problem.offsets is not None:
            predictions = problem.offsets + (0 if predictions is None else predictions)
        best = np.zeros_like(self._levels)
        if problem.fit_intercept:
            best = np.array([loss._best_constant(problem.targets, w, predictions) for w in fits])
            self._levels = best - self.offsets(self.start)
        first = best[0, :, None] + (0 if predictions is None else predictions)
        self._smoothness = loss._curvature(problem.targets, first, fits[0])

        variances = self._variances_along(require_finite(self.gradients(self.start)))
        #: (fits, curves): a bound on the objective's curvature along its first gradient.
        self.first_curvatures = self._smoothness * variances + problem.ridge
        if problem.fit_intercept:
            self._constant_feature = np.sqrt(self.first_curvatures / self._smoothness)

    @property
    def is_smooth(self) -> bool:
        """Whether the curvature has a bound. If not, `top` and `first_curvatures` are estimates."""
        return self.problem.loss.smoothness < math.inf

    @cached_property
    def top(self) -> float:
        """A bound on the curvature of the full fit's loss, in any direction."""
        return self._top_of(slice(1))

    @cached_property
    def exact_top(self) -> float:
        """The largest such bound over the full fit and the folds."""
        if not self.is_smooth:
            return math.inf
        return self.top if len(self._fits) == 1 else self._top_of(slice(None))

    def coefs(self, points: Array) -> Array:
        """Return the points' coefficients."""
        return points[..., : self.problem.operator.n_coefs]

    def offsets(self, points: Array) -> Array:
        """Return what the points add to the predictions of their coefficients, (fits, outputs)."""
        centres = np.vecdot(self.coefs(points), self._means[:, None])
        return np.asarray(self._levels + self._constant_feature * points[..., -1] - centres)

    def gradients(self, points: Array, held_out: Array | None = None) -> Array:
        """Return each objective's gradient at its point, and fill in any `held_out` predictions."""
        problem, gradients = self.problem, np.empty_like(points)
        gradients[..., :-1], totals = self._backpropagate(points, held_out)
        gradients[..., -1] = self._constant_feature * totals
        if problem.ridge:
            gradients[..., :-1] += problem.ridge * points[..., :-1]
        return gradients

    def projected(self, points: Array) -> Array:
        """Move new points, in place, to the nearest that the problem allows."""
        if self.problem.positive:
            np.maximum(coefs := self.coefs(points), 0, out=coefs)
        return points

    def unblocked(self, points: Array, gradients: Array) -> Array:
        """Return the gradients without the parts that push a coefficient against its bound."""
        if not self.problem.positive:
            return gradients
        is_blocked = (points <= 0) & (gradients > 0)
        is_blocked[..., -1] = False  # the intercept is free
        return np.where(is_blocked, 0, gradients)

    def inner(self, left: Array, right: Array) -> Array:
        """Return the inner products of differences of points, (fits, curves)."""
        # The last n_coefs coordinates are the coefficients c again, or for a kernel K, they are Kc.
        paired = right[..., -1 - self.problem.operator.n_coefs : -1]
        return self._by_curve(np.vecdot(self.coefs(left), paired) + left[..., -1] * right[..., -1])

    def error_of_squares(self, points: Array, entry_error: float = 0.0) -> float:
        """Return how much a kernel's errors can change `inner(points, points)`."""
        if not self.problem.operator.is_dual:
            return 0.0
        # Centring cancels the kernel's mean values, but leaves their rounding errors.
        error = entry_error + NOISE * float(np.abs(self._means).max())
        return error * float(np.abs(self.coefs(points)).sum(axis=(1, 2)).max()) ** 2

    def _by_curve(self, values: Array) -> Array:
        return np.asarray(values.reshape(len(values), self._n_curves, -1).sum(axis=2))

    def _variances_along(self, directions: Array) -> Array:
        squares = self._by_curve(self._mean_squares(directions))
        lengths = self.inner(directions, directions)
        return np.divide(squares, lengths, out=np.zeros_like(squares), where=lengths > 0)

    def _top_of(self, fits: slice) -> float:
        problem = self.problem
        squared_mean = problem.operator.squared_mean_lengths(self._centring[fits]).max()
        return self._smoothness * Hessians(problem, self._fits[fits]).top(squared_mean)

    @abstractmethod
    def _mean_squares(self, points: Array) -> Array:
        """Return the (fits, outputs) mean squares of the coefficients' centred predictions."""

    @abstractmethod
    def _backpropagate(self, points: Array, held_out: Array | None) -> tuple[Array, Array]:
        """Return the loss's gradients without their last coordinate, and the derivatives' sums."""


class PrimalObjectives(Objectives):
    """A coefficient for each column."""

    @cached_property
    def _beside_rows(self) -> Callable[..., list[Any]]:
        return self.problem.operator.beside(self._rows)

    def _mean_squares(self, points: Array) -> Array:
        # A sweep of least squares on targets of zero holds no predictions for all rows at once.
        zeros, coefs = (
            np.broadcast_to(0 * self.problem.targets[0, 0], self.problem.targets.shape),
            self.coefs(points),
        )
        run = self.problem.operator.beside(Rows(Squared(), zeros, self._rows.weights, None, None))
        centres = np.vecdot(coefs, self._means[:, None])
        products, totals = _summed(run(swept, coefs, -centres, False), coefs.shape)
        return np.asarray(np.vecdot(products, coefs) - totals * centres).clip(0)

    def _backpropagate(self, points: Array, held_out: Array | None) -> tuple[Array, Array]:
        coefs, intercepts = self.coefs(points), self.offsets(points)
        parts = self._beside_rows(swept, coefs, intercepts, held_out is not None)
        gradients, totals = _summed(parts, coefs.shape)
        if held_out is not None:
            np.concatenate([own.held_out for own in parts], axis=1, out=held_out)
        gradients -= totals[..., None] * self._means[:, None]
        return gradients, totals


class DualObjectives(Objectives):
    """A point holds a dual coefficient for each row, and then their predictions Kc.

    Updates are linear, so they keep Kc current, and one product a step also gives inner products.
    """

    def _predictions(self, points: Array) -> Array:
        return points[..., self.problem.operator.n_rows : -1].copy()

    def _mean_squares(self, points: Array) -> Array:
        predictions = self._predictions(points)
        predictions -= np.vecdot(predictions, self._centring[:, None])[..., None]
        return np.asarray(np.vecdot(predictions**2, self._fits[:, None]))

    def _backpropagate(self, points: Array, held_out: Array | None) -> tuple[Array, Array]:
        operator, values = self.problem.operator, self._predictions(points)
        parts, work = shares(operator.n_rows), ELEMENTWISE * values.size
        differentiate = partial(self._rows.derivatives, self.offsets(points), held_out)
        thread_map(lambda rows: differentiate(rows, values[..., rows]), parts, work)
        coefs, totals = values, values.sum(axis=2)
        coefs -= totals[..., None] * self._centring[:, None]
        predictions = operator.forward(_flat(coefs)).reshape(coefs.shape)
        return np.concatenate([coefs, predictions], axis=-1), totals


def _summed(parts: list[Swept], shape: tuple[int, ...]) -> tuple[Array, Array]:
    gradients, totals, _ = zip(*parts, strict=True)
    return reduce(iadd, gradients).reshape(shape), reduce(iadd, totals).reshape(shape[:2])


def _flat(vectors: Array) -> Array:
    return vectors.reshape(-1, vectors.shape[-1])
