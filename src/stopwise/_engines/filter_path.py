"""The path of least squares, where a spectral filter gives any iterate without taking the steps."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stopwise._caching import cached_property
from stopwise._engines.dynamics import Dynamics
from stopwise._engines.eigenbasis import Decomposition
from stopwise._engines.engine import Engine, Need
from stopwise._engines.expansion import Expansion
from stopwise._engines.filters import Filter
from stopwise._engines.model import Average, CoefPath, FilterModel
from stopwise._engines.path import Limit, Path, ScoredRows
from stopwise._engines.precision import NOISE
from stopwise._engines.problem import Problem, Validation
from stopwise._engines.residuals import StartResiduals
from stopwise._memory import blocks
from stopwise._operators.decompositions import eigenpairs
from stopwise._types import Array, Indices
from stopwise.schedules._base import MAX_STEP

# Condensing pays with at least this many rows, and at most this many residual and basis vectors.
_MANY_ROWS, _FEW_VECTORS = 2_048, 128
# It is accurate only if the basis leaves at least this share of each target's square unexplained.
_UNEXPLAINED = 1e-4


@dataclass(frozen=True)
class HeldOut:
    """The residuals of some rows at every step, usually under a fit that did not see them."""

    rows: Indices | None  # ascending; None unless they are training rows that the fit left out
    weights: Array  # (rows,)
    start_residuals: Array | StartResiduals  # (targets, rows)
    change: Expansion  # of the predictions
    targets: Array | None = None  # None for training rows, whose targets the path holds
    start_predictions: Array | None = None  # (targets, rows or 1), unless only residuals are known

    @classmethod
    def of_rows(cls, problem: Problem, fit: Array, rows: Indices, change: Expansion) -> "HeldOut":
        """Describe training rows that were left out of a fit with the weights `fit`."""
        residuals = problem.held_out_residuals(fit, rows)
        is_kept = len(residuals) <= _FEW_VECTORS
        weights = problem.held_out_weights[rows]
        start = (residuals.level + residuals.means)[:, None]
        if problem.start is not None:
            start = start + problem.start_outputs[:, rows]
        return cls(rows, weights, residuals[:] if is_kept else residuals, change, None, start)

    @classmethod
    def of_training(cls, problem: Problem, change: Expansion) -> "HeldOut":
        """Describe all the training rows under the full fit, which did see them."""
        return cls(None, problem.weights, problem.residuals(problem.weights), change)

    @classmethod
    def of_validation(cls, validation: Validation, coef_path: CoefPath) -> "HeldOut":
        """Describe the user's validation rows under the full fit."""
        targets, start = validation.targets, coef_path.start_predictions(validation.X)
        change = replace(coef_path.change, basis=coef_path.basis_predictions(validation.X))
        return cls(None, validation.weights, targets - start, change, targets, start)

    @cached_property
    def condensed(self) -> "HeldOut | None":
        """A few synthetic rows that give the same losses, or None if no faster or not accurate.

        They are a square root of the weighted Gram matrix of the residuals and the basis.
        """
        basis, n_targets, n_rows = self.change.basis, *self.start_residuals.shape
        n_vectors = n_targets + math.prod(basis.shape[:-1])
        if n_rows < _MANY_ROWS or n_vectors > _FEW_VECTORS:
            return None
        gram = np.zeros((n_vectors, n_vectors))
        parts = self.start_residuals[:], basis.reshape(-1, n_rows)
        for rows in blocks(n_rows, 1, _MANY_ROWS):
            block = np.vstack([part[:, rows] for part in parts])
            block *= np.sqrt(self.weights[rows])
            gram += block @ block.T
        lengths = np.sqrt(gram.diagonal())
        units = np.where(lengths > 0, lengths, 1)
        values, vectors = eigenpairs(gram / units / units[:, None])
        # The inverse's diagonal is 1 / (the share of a vector that the others leave unexplained).
        if np.max(1 / np.maximum(values, NOISE) @ vectors[:, :n_targets] ** 2) > 1 / _UNEXPLAINED:
            return None
        root = lengths[:, None] * vectors.T * np.sqrt(np.maximum(values, 0))
        change = replace(self.change, basis=root[n_targets:].reshape(*basis.shape[:-1], n_vectors))
        return HeldOut(None, np.ones(n_vectors), root[:n_targets], change)

    def residuals(self, filter: Filter, targets: slice) -> Array:
        """Return (targets, count, rows) residuals for (targets or 1, count) filters."""
        change = self.change.select(targets).at(filter)
        return np.subtract(self.start_residuals[targets][:, None], change, out=change)


@dataclass(frozen=True)
class SequenceModel:
    """The Gaussian sequence model: step 0's residuals in the eigenbasis, for formulas for risk.

    An energy is a squared component. A target's energies and remainder sum to its mean squared
    error at step 0. Noise of variance τ² adds τ² / n_rows times `noise_scales` to the energies, and
    times `residual_dof` to the remainder. With equal weights, the scales are all 1.
    """

    eigenvalues: Array  # (directions,), positive and descending
    energies: Array  # (targets, directions)
    remainder: Array  # (targets,): what no iterate can explain
    test_variances: Array  # (directions,): of the rows to predict for
    noise_scales: Array  # (directions,)
    n_rows: float  # the effective number, 1 / sum(weights**2)
    residual_dof: float  # the rows, less the directions and any intercept
    noiseless_dof: Array  # (targets,): those without noise, from copied rows or prior centring
    n_dimensions: int  # of the feature space, or the rows if that is not known


@dataclass(frozen=True, kw_only=True)
class FilterPath(Path):
    """Every iterate up to `horizon`, with its held-out residuals."""

    dynamics: Dynamics
    coef_path: CoefPath
    held_out: list[HeldOut]
    resolved: float  # the engine is accurate up to this step
    eigenvalues: Array | None = None  # the full fit's positive ones, if the engine knows them
    decomposition: Decomposition | None = None
    sequence_model: SequenceModel | None = None
    later_losses: Array | None = None  # (targets, some): of approximate fits past the horizon

    @classmethod
    def of(cls, dynamics: Dynamics, resolved: float, limit: Limit, **fields: Any) -> Self:
        """Return a path that ends at `resolved` because of `limit`, unless the steps end sooner."""
        horizon = min(resolved, dynamics.last_step)
        if horizon > MAX_STEP / 2:
            limit = Limit.SCHEDULE_DECAYED
        elif horizon == dynamics.last_step:
            limit = Limit.SCHEDULE_ENDED if horizon == dynamics.end else Limit.MAX_STEPS
        fields |= {"schedule": dynamics.schedule, "horizon": horizon, "limit": limit}
        return cls(dynamics=dynamics, resolved=resolved, **fields)

    @property
    def search_end(self) -> float:
        return min(self.horizon, self.settled, MAX_STEP)

    @property
    def scored(self) -> ScoredRows | None:
        if not self.held_out:
            return None
        weights = np.concatenate([part.weights for part in self.held_out])
        weights /= weights.sum()
        if self.held_out[0].rows is None:
            return ScoredRows(None, weights, np.hstack(list(map(self._targets_of, self.held_out))))
        rows = np.concatenate([part.rows for part in self.held_out])
        return ScoredRows(rows, weights, self.targets[:, rows])

    def times(self, steps: Array) -> Array:
        return self.dynamics.times(steps)

    def model(self, average: Average) -> FilterModel:
        filter = self.dynamics.filter(average.steps, average.weights)
        return FilterModel(self.coef_path, self.coef_path.change.coordinates(filter))

    def losses(self, steps: Array) -> Array:
        totals = np.zeros((len(self.targets), steps.shape[1]))
        for part in (whole.condensed or whole for whole in self.held_out):
            width = max(len(part.weights), part.change.nodes.shape[-1])
            for columns in blocks(steps.shape[1], width):
                for targets in blocks(len(self.targets), width * (columns.stop - columns.start)):
                    own_steps = steps[targets, columns] if len(steps) > 1 else steps[:, columns]
                    residuals = part.residuals(self.dynamics.filter(own_steps), targets)
                    totals[targets, columns] += np.square(residuals, out=residuals) @ part.weights
        return totals / sum(part.weights.sum() for part in self.held_out)

    def residual_gram(self, steps: Array, target: int) -> Array:
        """Return the weighted inner products of one target's held-out residuals at `steps`."""
        gram, filter = np.zeros((len(steps), len(steps))), self.dynamics.filter(steps[None])
        for part in (whole.condensed or whole for whole in self.held_out):
            residuals = part.residuals(filter, slice(target, target + 1))[0]
            residuals *= np.sqrt(part.weights)
            gram += residuals @ residuals.T
        return gram

    def predictions(self, average: Average) -> Array:
        filter = self.dynamics.filter(average.steps, average.weights)

        def of_part(part: HeldOut) -> Array:
            if part.start_predictions is None:
                return self._targets_of(part) - part.residuals(filter, slice(None))[:, 0]
            # Going through the residuals would leave rounding errors that depend on the targets.
            # Those would break ties in a ranking, and so leak the targets into it.
            return np.asarray(part.start_predictions + part.change.at(filter)[:, 0])

        return np.hstack(list(map(of_part, self.held_out)))

    def sampled_predictions(self, average: Average, rows: Indices, targets: slice) -> Array:
        own = average.select(targets)
        filter = self.dynamics.filter(own.steps, own.weights)
        residuals = np.full_like(self.targets[targets, rows], np.nan)
        for part in self.held_out:
            if part.rows is None or not part.rows.size:
                continue
            places = part.rows[:-1].searchsorted(rows)
            is_here = part.rows[places] == rows
            places, change = places[is_here], part.change.select(targets)
            change = replace(change, basis=change.basis[..., places])
            residuals[:, is_here] = part.start_residuals[targets, places] - change.at(filter)[:, 0]
        return self.targets[targets, rows] - residuals

    def reweighted(self, weights: Array) -> Self:
        ends = np.cumsum([len(part.weights) for part in self.held_out])
        parts = zip(self.held_out, np.split(weights, ends[:-1]), strict=True)
        return replace(self, held_out=[replace(part, weights=own) for part, own in parts])

    def without_rows(self) -> Self:
        return replace(self, targets=self.targets[:, :0], held_out=[])

    def _targets_of(self, part: HeldOut) -> Array:
        if part.targets is not None:
            return part.targets
        return self.targets if part.rows is None else self.targets[:, part.rows]


class FilterEngine(Engine):
    """An engine for least squares. It computes eigenpairs, which do not depend on the schedule."""

    #: The largest eigenvalue of the full fit's second moments.
    top: float

    @abstractmethod
    def exact_top(self) -> float:
        """Return the largest eigenvalue of the full fit or any refit."""

    @staticmethod
    def synchronise(engines: Sequence["FilterEngine"]) -> None:
        """Make engines that have yet to give a path share one schedule, which suits them all."""
        steepest = max(engines, key=lambda engine: engine.top)
        for engine in engines:
            engine._dynamics = steepest._dynamics

    @cached_property
    def _dynamics(self) -> Dynamics:
        problem, plan = self._problem, self._plan
        return Dynamics.plan(
            plan.schedule,
            ridge=problem.ridge,
            max_steps=plan.max_steps,
            top=self.top,
            inflation=problem.inflation(leave_one_out=Need.LEAVE_ONE_OUT in plan.needs),
            exact_top=self.exact_top,
        )
