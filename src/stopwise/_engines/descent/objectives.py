"""The objectives of several fits to the same rows, differentiated in one pass over the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np

from stopwise._engines.lanczos import Hessians
from stopwise._engines.problem import Problem
from stopwise._operators.arrays import require_finite
from stopwise._operators.feature_matrix import FeatureMatrix
from stopwise._threads import ELEMENTWISE, shares, thread_map
from stopwise._types import Array

#: Is shown some rows, and their predictions as (fits, outputs, rows), before those are lost.
Observer: TypeAlias = Callable[[slice, Array], None]


class Objectives(ABC):
    """Gradients and inner products of points, which are arrays of (fits, outputs, coordinates).

    A point begins with its coefficients, on centred features. Its last coordinate moves the
    intercept, as the coefficient of a constant feature. That feature's square is the data's
    variance along the first gradient, so that the intercept keeps pace in any units, and
    without making the objective more curved.
    """

    #: How many coordinates a point has for each coefficient.
    _copies: int

    @classmethod
    def of(cls, problem: Problem, fits: Array) -> "Objectives":
        """Return the objectives with these (fits, rows) weights."""
        return (_Dual if problem.operator.is_dual else _Primal)(problem, fits)

    def __init__(self, problem: Problem, fits: Array) -> None:
        self._problem, self._fits = problem, fits
        operator, loss, n_outputs = problem.operator, problem.loss, len(problem.targets)
        self._n_curves = loss._n_curves(n_outputs)
        self._centring = problem.centring(fits)
        self._means = self._mean_rows()
        self.start = np.zeros((len(fits), n_outputs, self._copies * operator.n_coefs + 1))
        self._levels = np.zeros((len(fits), n_outputs))
        self._constant_feature = np.zeros((len(fits), self._n_curves))

        head_start = None
        if problem.start is not None:
            head_start = operator.forward(problem.start)
            self.start[..., :-1] = self._coordinates(problem.start, head_start)
        if problem.fit_intercept:
            best = [loss._best_constant(problem.targets, weights, head_start) for weights in fits]
            self._levels = best - self.offsets(self.start)

        variances = self._variances_along(require_finite(self.gradients(self.start)))
        #: Of each fit and curve: the most that the objective can curve along its first gradient.
        self.first_curvatures = loss.smoothness * variances + problem.ridge
        if problem.fit_intercept:
            self._constant_feature = np.sqrt(self.first_curvatures / loss.smoothness)

    @cached_property
    def top(self) -> float:
        """The most that the full fit's loss can curve, in any direction."""
        return self._top_of(slice(1))

    @cached_property
    def exact_top(self) -> float:
        """The most that any fit's loss can curve."""
        return self.top if len(self._fits) == 1 else self._top_of(slice(None))

    def coefs(self, points: Array) -> Array:
        """Return the points' coefficients."""
        return points[..., : self._problem.operator.n_coefs]

    def offsets(self, points: Array) -> Array:
        """Return what the points add to the predictions of their coefficients, (fits, outputs)."""
        centres = np.vecdot(self.coefs(points), self._means[:, None])
        return np.asarray(self._levels + self._constant_feature * points[..., -1] - centres)

    def gradients(self, points: Array, observe: Observer | None = None) -> Array:
        """Return each objective's gradient at its point."""
        problem, offsets = self._problem, self.offsets(points)[..., None]

        def slopes(rows: slice, predictions: Array) -> Array:
            predictions += offsets
            if observe:
                observe(rows, predictions)
            derivatives = problem.loss._gradient(problem.targets[:, rows], predictions)
            return np.multiply(derivatives, self._fits[:, None, rows], out=derivatives)

        gradients = np.empty_like(points)
        gradients[..., :-1], totals = self._pull_back(points, slopes)
        gradients[..., -1] = self._constant_feature * totals
        if problem.ridge:
            gradients[..., :-1] += problem.ridge * points[..., :-1]
        return gradients

    def inner(self, left: Array, right: Array) -> Array:
        """Return the inner products of differences of points, (fits, curves)."""
        paired = right[..., -1 - self._problem.operator.n_coefs : -1]  # a kernel's predictions
        return self._by_curve(np.vecdot(self.coefs(left), paired) + left[..., -1] * right[..., -1])

    def _by_curve(self, values: Array) -> Array:
        return np.asarray(values.reshape(len(values), self._n_curves, -1).sum(axis=2))

    def _variances_along(self, directions: Array) -> Array:
        predictions = self._predictions(directions)
        predictions -= np.vecdot(predictions, self._centring[:, None])[..., None]
        squares = self._by_curve(np.vecdot(predictions**2, self._fits[:, None]))
        lengths = self.inner(directions, directions)
        return np.divide(squares, lengths, out=np.zeros_like(squares), where=lengths > 0)

    def _top_of(self, fits: slice) -> float:
        centred_away = self._problem.operator.squared_mean_lengths(self._centring[fits]).max()
        return self._problem.loss.smoothness * Hessians(self._problem, self._fits[fits]).top(
            centred_away
        )

    @abstractmethod
    def _mean_rows(self) -> Array:
        """Return, for each fit, the vector whose product with coefficients is their centre."""

    @abstractmethod
    def _coordinates(self, coefs: Array, predictions: Array) -> Array:
        """Return all but the last coordinate of a point."""

    @abstractmethod
    def _predictions(self, points: Array) -> Array:
        """Return a new array of the predictions of the points' coefficients."""

    @abstractmethod
    def _pull_back(
        self, points: Array, slopes: Callable[[slice, Array], Array]
    ) -> tuple[Array, Array]:
        """Return the coordinates of the gradients that `slopes` cause, and the slopes' sums."""


class _Primal(Objectives):
    """A coefficient for each column."""

    _copies = 1

    def _mean_rows(self) -> Array:
        return self._problem.operator.adjoint(self._centring)

    def _coordinates(self, coefs: Array, predictions: Array) -> Array:
        return coefs

    def _predictions(self, points: Array) -> Array:
        predictions = self._problem.operator.forward(_flat(self.coefs(points)))
        return predictions.reshape(*points.shape[:2], -1)

    def _pull_back(
        self, points: Array, slopes: Callable[[slice, Array], Array]
    ) -> tuple[Array, Array]:
        def respond(rows: slice, predictions: Array) -> Array:
            return _flat(slopes(rows, predictions.reshape(*shape, -1)))

        shape, operator = points.shape[:2], self._problem.operator
        assert isinstance(operator, FeatureMatrix)
        gradients, totals = operator.sweep(_flat(self.coefs(points)), respond)
        gradients, totals = gradients.reshape(*shape, -1), totals.reshape(shape)
        gradients -= totals[..., None] * self._means[:, None]
        return gradients, totals


class _Dual(Objectives):
    """A coefficient for each row, and then the predictions that they make.

    Those follow every linear update, so one product a step gives the inner products as well.
    """

    _copies = 2

    def _mean_rows(self) -> Array:
        return self._problem.operator.forward(self._centring)

    def _coordinates(self, coefs: Array, predictions: Array) -> Array:
        return np.concatenate([coefs, predictions], axis=-1)

    def _predictions(self, points: Array) -> Array:
        return points[..., self._problem.operator.n_rows : -1].copy()

    def _pull_back(
        self, points: Array, slopes: Callable[[slice, Array], Array]
    ) -> tuple[Array, Array]:
        operator, predictions = self._problem.operator, self._predictions(points)
        work = ELEMENTWISE * predictions.size
        thread_map(lambda rows: slopes(rows, predictions[..., rows]), shares(operator.n_rows), work)
        coefs, totals = predictions, predictions.sum(axis=2)
        coefs -= totals[..., None] * self._centring[:, None]
        return self._coordinates(coefs, operator.forward(_flat(coefs)).reshape(coefs.shape)), totals


def _flat(vectors: Array) -> Array:
    return vectors.reshape(-1, vectors.shape[-1])
