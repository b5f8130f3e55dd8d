"""Conjugate gradients for least squares (CGLS), on the full fit and every fold together."""

import math

import numpy as np

from stopwise._engines.descent.held_out import scored_rows
from stopwise._engines.descent.path import Checkpoint, CheckpointPath
from stopwise._engines.engine import Engine, Need, Plan
from stopwise._engines.path import HeldOutScorer, Limit
from stopwise._engines.problem import Problem
from stopwise._memory import VectorBuffer
from stopwise._operators.arrays import require_finite
from stopwise._types import Array
from stopwise.schedules import ConjugateGradient

_MOST_STEPS = 10_000
# A gradient is only rounding if its square is below this share of the largest that the first
# residuals could give. A kernel gives the squares themselves, so they have half the digits.
_ROUNDING, _KERNEL_ROUNDING = 1e-28, 1e-14


class ConjugatePath(CheckpointPath):
    """Every iterate of conjugate gradients. A step's time is its number."""


class ConjugateEngine(Engine):
    """Takes one product with X and one with its transpose for each step of each fit and target.

    Each gradient is orthogonalised against the earlier ones, so the iterates are those of exact
    arithmetic. Arrays have a row for each target of each fit.
    """

    provides = Need.CONJUGATE | Need.FOLDS | Need.VALIDATION | Need.TRAINING_ERROR
    provides |= Need.OPERATOR | Need.SUMMARY

    def __init__(self, problem: Problem, plan: Plan) -> None:
        super().__init__(problem, plan)
        fits, (n_targets, n_rows), n_coefs = (
            problem.fits,
            problem.targets.shape,
            problem.operator.n_coefs,
        )
        self._weights = np.repeat(fits, n_targets, axis=0)
        self._residuals = np.vstack([problem.residuals(weights) for weights in fits])
        self._first_errors = np.vecdot(self._residuals**2, self._weights)
        count, self._n_values = len(self._weights), 0
        start = np.zeros((n_targets, n_coefs)) if problem.start is None else problem.start
        self._coefs, self._offsets = np.tile(start, (len(fits), 1)), problem.start_intercept
        # The search direction, its uncentred predictions, and the last gradient's squared length.
        self._direction, self._moves = np.zeros((count, n_coefs)), np.zeros((count, n_rows))
        self._squares, self._top = np.full(count, np.inf), np.zeros(count)
        self._is_moving = np.ones(count, dtype=bool)
        # Each unit gradient; and for a kernel its predictions too, which give inner products.
        width = n_coefs * (1 + problem.operator.is_dual)
        self._bases = [VectorBuffer(width, count, 32) for _ in range(count)]
        self._rows, self._scored = scored_rows(problem, plan.needs, may_recompute=False)
        self._scorer = self._scored and HeldOutScorer(problem.loss, self._scored)
        self._kept: list[Checkpoint] = []
        self._add_checkpoint()
        wanted = 1 if plan.stops is None else plan.stops.max()
        latest = max(_MOST_STEPS, wanted if wanted < math.inf else 0)
        self._last_step = latest if plan.max_steps == math.inf else plan.max_steps
        self._advance(wanted)

    def path(self) -> ConjugatePath:
        step, is_settled = len(self._kept) - 1, not self._is_moving.any()
        horizon = self._plan.max_steps if is_settled else step
        return ConjugatePath(
            targets=self._problem.targets,
            schedule=ConjugateGradient(),
            horizon=horizon,
            limit=Limit.STEP_LIMIT if horizon >= self._last_step else Limit.DESCENT_STOPPED,
            settled=step if is_settled else math.inf,
            loss=self._problem.loss,
            features=self._problem.operator.features,
            kept=tuple(self._kept),
            folds=None,
            _scored=self._scored,
        )

    def extend(self, factor: float, *, is_required: bool) -> bool:
        """Go on for a tenth of the steps so far, at most."""
        step = len(self._kept) - 1
        self._advance(max(step + 1, math.floor(step * min(factor, 1.1))))
        return len(self._kept) - 1 > step

    def _advance(self, goal: float) -> None:
        with self._problem.operator.passes():
            while len(self._kept) <= min(goal, self._last_step) and self._is_moving.any():
                self._step()
                self._add_checkpoint()

    def _step(self) -> None:
        gradients, predictions, squares = self._new_gradients()
        # Fletcher and Reeves's ratio makes the new direction conjugate to the earlier ones.
        ratios = (np.where(self._is_moving, squares, 0) / self._squares)[:, None]
        self._direction = gradients + ratios * self._direction
        self._moves, self._squares = predictions + ratios * self._moves, squares
        self._minimise_along_direction()

    def _new_gradients(self) -> tuple[Array, Array, Array]:
        """Return the downhill gradients, their predictions, and their squared lengths.

        A fit whose gradient is only rounding stops moving, and has an infinite length.
        """
        problem, operator = self._problem, self._problem.operator
        gradients = operator.adjoint(self._weights * self._residuals) - problem.ridge * self._coefs
        n_coefs = gradients.shape[1]
        for gradient, basis in zip(gradients, self._bases, strict=True):
            gradient -= basis.array[:, -n_coefs:] @ gradient @ basis.array[:, :n_coefs]
        predictions = require_finite(operator.forward(gradients))
        squares = self._squared_lengths(gradients, predictions)
        rounding = _KERNEL_ROUNDING if operator.is_dual else _ROUNDING
        self._is_moving &= squares > rounding * self._top * self._first_errors
        squares = np.where(self._is_moving, squares, np.inf)
        units = np.hstack([gradients, predictions]) if operator.is_dual else gradients
        for basis, unit in zip(self._bases, units / np.sqrt(squares)[:, None], strict=True):
            basis.append(unit)
        return gradients, predictions, squares

    def _squared_lengths(self, coefs: Array, predictions: Array) -> Array:
        return np.asarray(
            np.vecdot(coefs, predictions if self._problem.operator.is_dual else coefs)
        )

    def _minimise_along_direction(self) -> None:
        problem, weights, squares = self._problem, self._weights, self._squares
        means = np.vecdot(self._moves, problem.centring(weights))
        centred = self._moves - means[:, None]
        lengths = self._squared_lengths(self._direction, self._moves)
        curvatures = np.vecdot(centred**2, weights) + problem.ridge * lengths
        self._is_moving &= curvatures > 0
        sizes = np.divide(squares, curvatures, out=np.zeros_like(squares), where=self._is_moving)
        self._top = np.maximum(self._top, curvatures / np.where(self._is_moving, lengths, np.inf))
        self._coefs = self._coefs + sizes[:, None] * self._direction
        self._residuals -= sizes[:, None] * centred
        self._offsets = (
            self._offsets - (sizes * means)[: len(self._offsets)] * problem.fit_intercept
        )

    def _add_checkpoint(self) -> None:
        problem, (n_targets, n_rows), step = (
            self._problem,
            self._problem.targets.shape,
            len(self._kept),
        )
        coefs, predictions = self._coefs[:n_targets].copy(), None
        if problem.validation:
            features = problem.operator.features
            predictions = features.apply(coefs, problem.validation.X) + self._offsets[:, None]
        elif rows := self._rows:
            residuals = self._residuals.reshape(-1, n_targets, n_rows)[rows.fits, :, rows.rows].T
            predictions = problem.targets[:, rows.rows] - residuals
        scores = self._scorer(predictions) if self._scorer and predictions is not None else None
        self._n_values += 3 * self._coefs.size + problem.targets.size
        advice = "Use fewer folds, a validation set, or max_steps."
        problem.budget.require(self._n_values, f"Conjugate gradients with {step:,} steps", advice)
        no = np.zeros(n_targets, dtype=bool)
        iterate = coefs[None], self._offsets[None], predictions, scores
        self._kept.append(Checkpoint(step, float(step), np.zeros((1, n_targets)), no, *iterate, no))
