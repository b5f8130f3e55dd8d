"""The Krylov engine: descent projected onto a Lanczos basis, with a bound on the error."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from stopwise._caching import cached_property
from stopwise._engines.deflation import Deflation
from stopwise._engines.dynamics import Dynamics
from stopwise._engines.engine import Need, Plan
from stopwise._engines.expansion import Expansion, map_basis
from stopwise._engines.filter_path import FilterEngine, FilterPath, HeldOut
from stopwise._engines.lanczos import Hessians, Lanczos, Ritz
from stopwise._engines.model import CoefPath
from stopwise._engines.path import Limit
from stopwise._engines.precision import EPSILON, Precision
from stopwise._engines.problem import Problem
from stopwise._memory import VectorBuffer
from stopwise._operators.gram import Gram
from stopwise._types import Array, Indices

# A component below this share of the gradient's norm may be only rounding.
_ROUNDING = 1e-12
# The loss of orthogonality allowed in a basis, which becomes a relative error in the iterates. Dual
# bases are allowed none, as dual iterates can exceed their predictions by the condition number.
_SLACK = 1e-11


class Effort(NamedTuple):
    """The relative error allowed in an iterate, and the sizes of the Lanczos bases."""

    tolerance: float
    first: int  # the size to start with
    optional: int  # the limit for extensions that are not required
    largest: int  # the limit for those that are


FULL = Effort(5e-7, first=48, optional=256, largest=2048)
# For `Plan.is_rough`. The tolerance bounds coefficients, and held-out errors converge much sooner.
_ROUGH = Effort(0.2, first=48, optional=48, largest=256)


@dataclass(frozen=True)
class _Projection:
    """Descent for one target of one fit, projected onto its Krylov basis."""

    ritz: Ritz
    settled: float  # the step at which it converges
    resolved: float  # the last step at which it is accurate
    limit: Limit  # why later steps are not


class KrylovEngine(FilterEngine):
    """Runs Lanczos for every target of the full fit and of each fold, in one block."""

    provides = Need.FOLDS | Need.VALIDATION | Need.TRAINING_ERROR | Need.OPERATOR | Need.SUMMARY

    def __init__(
        self, problem: Problem, plan: Plan, effort: Effort | None = None, dual: Gram | None = None
    ) -> None:
        """Start the recurrences. Given `dual`, the matrix XX' of wide data, they run on that."""
        self._original, self._effort = problem, effort or (_ROUGH if plan.is_rough else FULL)
        problem = replace(problem, operator=dual) if dual else problem
        super().__init__(problem, plan)
        self._fits, self._scores_training = problem.fits, Need.TRAINING_ERROR in plan.needs
        self._n_targets = len(problem.targets)
        max_size = min(problem.operator.n_rows + 2, problem.operator.n_coefs)
        first_size = min(self._effort.first, max_size)
        self._require_memory(first_size)
        # Products are centred afterwards, so their rounding error grows with the mean row's length.
        self._squared_means = problem.operator.squared_mean_lengths(problem.centring(self._fits))
        self._mean_row = problem.operator.mean_row(problem.centring(problem.weights))
        self.top = self._top_of(self._fits[:1])
        self._deflation = deflation = Deflation.of(problem)
        variances = self._original.column_variances
        variances = np.delete(variances, deflation.columns) if deflation else variances
        self._variances = variances[variances > 0]

        self._hessians = Hessians(problem, np.repeat(self._fits, self._n_targets, axis=0))
        residuals = np.vstack([problem.residuals(weights) for weights in self._fits])
        gradients = self._hessians.gradients(residuals)
        self._residual_sizes = np.sqrt(np.vecdot(residuals**2, self._hessians.weights))
        if problem.ridge_gradient is not None:
            gradients -= np.tile(problem.ridge_gradient, (len(self._fits), 1))
        scored = {number: fold.test for number, fold in enumerate(problem.folds, start=1)}
        if self._scores_training:
            scored[0] = np.arange(problem.operator.n_rows)
        # Each basis vector's predictions for the rows that score its fit: a by-product of Lanczos.
        self._predictions: list[tuple[int, Indices, VectorBuffer]] = [
            (number, rows, VectorBuffer(self._n_targets * len(rows), len(scored), max_size))
            for number, rows in scored.items()
        ]
        # The full fit's basis as coefficients of the columns, if Lanczos runs on the rows instead.
        self._by_column = np.empty((self._n_targets, 0, self._original.operator.n_coefs))
        slack = 0 if problem.operator.is_dual else _SLACK
        stores = [(self._of_fit(fit), rows, buffer) for fit, rows, buffer in self._predictions]
        # Give Lanczos a partial, and not a method of self. That would be a reference cycle, which
        # keeps the kernel matrix in memory until the next garbage collection.
        multiply = partial(_multiply_and_store, self._hessians, stores)
        self._gradients = gradients if deflation else None
        deflate = deflation.project_off if deflation else None
        self._lanczos = Lanczos(multiply, gradients, max_size, slack, deflate)
        self._advance(first_size)
        self._is_limited_by_basis = True

    def exact_top(self) -> float:
        return self._top_of(self._fits)

    def path(self) -> FilterPath:
        problem, dynamics = self._problem, self._dynamics
        projections = [self._project(index) for index in range(len(self._hessians.weights))]
        shortest = min(projections, key=lambda projection: projection.resolved)
        settled = max(projection.settled for projection in projections)
        self._is_limited_by_basis = (
            shortest.limit is Limit.KRYLOV_LIMIT and shortest.resolved < dynamics.last_step
        )

        full = Hessians(problem, self._hessians.weights[self._of_fit(0)])
        basis = full.coefs(self._lanczos.bases(self._of_fit(0)))
        if self._deflation:
            basis = _prefixed(self._deflation.fits[0].vectors, basis)
        basis_means = basis @ self._mean_row[:, None]
        if problem is not self._original:
            more = map_basis(basis[:, self._by_column.shape[1] :], self._original.operator.adjoint)
            self._by_column = basis = np.concatenate([self._by_column, more], axis=1)
        change = _expansion(projections[self._of_fit(0)], basis, dynamics)
        coef_path = CoefPath.of(problem, change, basis_means)
        held_out = []
        for number, rows, buffer in self._predictions:
            stacked = buffer.array.reshape(-1, self._n_targets, len(rows)).swapaxes(0, 1)
            if self._deflation:
                vectors = self._deflation.fits[number].vectors
                leading = problem.operator.centred(vectors, self._fit_means[number], rows)
                stacked = _prefixed(leading, stacked)
            change = _expansion(projections[self._of_fit(number)], stacked, dynamics)
            if number:
                held_out.append(HeldOut.of_rows(problem, self._fits[number], rows, change))
            else:
                held_out.append(HeldOut.of_training(problem, change))
        if problem.validation:
            held_out.append(HeldOut.of_validation(problem.validation, coef_path))
        resolved = shortest.resolved
        path = FilterPath.of(
            dynamics,
            resolved,
            shortest.limit,
            targets=problem.targets,
            settled=settled,
            coef_path=coef_path,
            held_out=held_out,
        )
        has_later_losses = self._is_limited_by_basis and held_out and not self._scores_training
        return replace(
            path,
            held_out=[
                replace(part, change=part.change.compressed(dynamics, min(settled, resolved)))
                for part in held_out
            ],
            # Directions that the bases have yet to find may be arbitrarily slow.
            settled=settled if resolved == math.inf else dynamics.settling_step(0),
            later_losses=_later_losses(path) if has_later_losses else None,
        )

    def extend(self, factor: float, *, is_required: bool) -> bool:
        size, effort = self._lanczos.size, self._effort
        largest = effort.largest if is_required else effort.optional
        if size >= largest or not self._is_limited_by_basis or self._lanczos.is_exhausted:
            return False
        # On decaying spectra, the time resolved grows about as the cube of the basis's size.
        size = min(max(math.ceil(size * min(factor ** (1 / 3), 1.5)), size + 8), largest)
        self._require_memory(size)
        self._advance(size)
        return True

    @cached_property
    def _fit_means(self) -> Array:
        return self._problem.operator.adjoint(self._problem.centring(self._fits))

    def _advance(self, size: int) -> None:
        with self._problem.operator.passes():
            self._lanczos.advance(size)

    def _project(self, index: int) -> _Projection:
        """Project descent onto one recurrence's basis, and find the last step that is accurate.

        The projected iterate follows true descent but for a residual along the next Lanczos vector.
        Stable steps amplify no error, so the error is at most that residual's integral over time.
        Rates above 2 / curvature can amplify errors for a while, which this does not allow for.
        """
        ritz, dynamics = self._lanczos.ritz(index), self._dynamics
        scale, gradient_scale = self._scales(ritz, index // self._n_targets)
        # A primal gradient is orthogonal to X's null space, so a tiny Ritz value is null only if
        # its amplitude is tiny too. Dual residuals do have a null part, which predicts nothing.
        rounding_scale = self._residual_sizes[index] * gradient_scale**0.5
        gradient_size = max(np.linalg.norm(ritz.amplitudes), rounding_scale)
        is_small = np.abs(ritz.amplitudes) <= _ROUNDING * gradient_size
        # A nonzero XX' of wide X gets the primal test, as rounding may have hidden eigenvalues.
        is_dual = (self._original if scale else self._problem).operator.is_dual
        entry_error = self._problem.operator.entry_error
        precision = Precision.of(ritz.values, scale, is_dual | is_small, entry_error)
        keep = ~precision.is_null
        values = np.maximum(ritz.values[keep], 0)
        ritz = Ritz(values, ritz.vectors[keep], ritz.amplitudes[keep], ritz.residuals[keep])
        ritz = self._with_dominant(ritz, index)
        values = ritz.values
        settled = dynamics.settling_step(values.min(initial=math.inf))
        # A column smaller than the others' rounding yields no Ritz value, so check variances too.
        columns = Precision.of(self._variances, scale, may_be_null=False)
        accurate = dynamics.last_accurate_step(min(precision.time_limit, columns.time_limit))

        steps = dynamics.grid(min(settled, accurate), per_decade=24)
        iterates = dynamics.filter(steps).gain(values) * ritz.amplitudes
        residual, length = np.abs(iterates @ ritz.residuals), np.linalg.norm(iterates, axis=1)
        # A residual this small is within the rounding error of the products themselves.
        residual[residual <= 16 * EPSILON * scale * length] = 0
        times = dynamics.times(steps)
        # Integrate the larger end of each interval. The mask avoids 0 * inf at infinite times.
        heights, widths = np.maximum(residual[:-1], residual[1:]), np.diff(times)
        areas = np.multiply(heights, widths, out=np.zeros_like(heights), where=heights > 0)
        errors = np.append(0, np.cumsum(areas))
        if dynamics.ridge:
            # A ridge makes old errors decay, so they accumulate only for a time of 1 / ridge.
            errors = np.minimum(errors, np.maximum.accumulate(residual) / dynamics.ridge)
        tolerance = self._effort.tolerance
        is_wrong = errors > tolerance * np.maximum.accumulate(length)
        if is_wrong.any():
            return _Projection(ritz, settled, steps[np.argmax(is_wrong) - 1], Limit.KRYLOV_LIMIT)
        if residual[-1] > 0 and accurate > settled:
            # The projection has converged, but its residual keeps adding to the error bound.
            allowed = times[-1] + (tolerance * length[-1] - errors[-1]) / residual[-1]
            if (resolved := dynamics.last_accurate_step(allowed)) < accurate:
                return _Projection(ritz, settled, resolved, Limit.KRYLOV_LIMIT)
        return _Projection(ritz, settled, accurate, Limit.rounding(self._original))

    def _scales(self, ritz: Ritz, number: int) -> tuple[float, float]:
        """Return the variances that set the rounding in a fit's Ritz values and in its gradient."""
        if not self._deflation:
            scale = np.abs(ritz.values).max(initial=self.top) + self._squared_means[number]
            return scale, scale
        mean_row = np.delete(self._fit_means[number], self._deflation.columns)
        scale = np.abs(ritz.values).max(initial=self._variances.max()) + mean_row @ mean_row
        # Large columns that cancel each other leave their rounding errors behind.
        cancelled = self._deflation.fits[number].dependent_variance
        return scale + math.sqrt(scale) * math.sqrt(cancelled), scale + cancelled

    def _with_dominant(self, ritz: Ritz, index: int) -> Ritz:
        """Put any deflated eigenpairs before the Ritz pairs. They have no residuals."""
        if not self._deflation or self._gradients is None:
            return ritz
        dominant = self._deflation.fits[index // self._n_targets]
        return Ritz(
            np.append(dominant.values, ritz.values),
            block_diag(np.eye(len(dominant.values)), ritz.vectors),
            np.append(dominant.vectors @ self._gradients[index], ritz.amplitudes),
            np.append(np.zeros_like(dominant.values), ritz.residuals),
        )

    def _top_of(self, fits: Array) -> float:
        return Hessians(self._problem, fits).top(self._squared_means.max())

    def _of_fit(self, number: int) -> slice:
        """Return the recurrences, one for each target, of the full fit (0) or of a fold."""
        return slice(number * self._n_targets, (number + 1) * self._n_targets)

    def _require_memory(self, size: int) -> None:
        operator, n_fits = self._problem.operator, len(self._fits)
        n_held_out = sum(len(fold.test) for fold in self._problem.folds)
        n_held_out += self._scores_training * operator.n_rows
        size = min(size, operator.n_coefs)
        stored = (n_fits + 1) * operator.n_coefs + 2 * n_held_out + 2 * n_fits * size
        self._problem.budget.require(
            self._n_targets * (size * stored + 5 * n_fits * operator.n_rows),
            f"The Krylov basis of {size} vectors for {self._n_targets:,} target(s)",
            "Fit fewer targets at a time, use fewer folds, or set max_steps.",
        )


def _multiply_and_store(
    hessians: Hessians, stores: list[tuple[slice, Indices, VectorBuffer]], vectors: Array
) -> Array:
    """Return the Hessians' products, and store each fit's predictions for its scored rows."""
    predictions, products = hessians.products(vectors)
    for recurrences, rows, buffer in stores:
        buffer.append(predictions[recurrences, rows].ravel())
    return products


def _prefixed(shared: Array, bases: Array) -> Array:
    """Put the same vectors in front of each target's basis."""
    return np.concatenate([np.broadcast_to(shared, (len(bases), *shared.shape)), bases], axis=1)


def _later_losses(path: FilterPath) -> Array:
    """Return each target's held-out errors past the horizon, until the projections converge.

    Those are not accurate iterates of descent, but they are valid models from far later times.
    They cannot show a direction that the bases do not yet contain.
    """
    dynamics = path.dynamics
    # A Ritz value of zero never settles, and its gain would grow until it overflows.
    longest = dynamics.step_at(1 / (EPSILON**2 * dynamics.curvature))
    steps = dynamics.grid(min(path.settled, longest), per_decade=2)
    return path.losses(steps[None, steps > path.horizon])


def _expansion(projections: list[_Projection], basis: Array, dynamics: Dynamics) -> Expansion:
    """Stack the targets of one fit. Those with fewer Ritz pairs are padded with zero amplitudes."""
    size = basis.shape[1]
    amplitudes = np.zeros((len(projections), size))
    # Pad with an eigenvalue whose gain is finite at every step, to avoid 0 * inf.
    padding = dynamics.top if dynamics.top + dynamics.ridge else 1 / max(dynamics.schedule._peak, 1)
    nodes = np.full_like(amplitudes, padding)
    mixing = np.zeros((len(projections), size, size))
    for target, projection in enumerate(projections):
        ritz, count = projection.ritz, len(projection.ritz.values)
        nodes[target, :count], amplitudes[target, :count] = ritz.values, ritz.amplitudes
        mixing[target, :count] = ritz.vectors
    return Expansion(nodes, amplitudes, mixing, basis)
