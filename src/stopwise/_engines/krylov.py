"""Replaying descent in the Krylov spaces of the first gradients, with a bound on the error."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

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
from stopwise.schedules._base import MAX_STEP

# A share of a gradient that rounding alone could have put there.
_ROUNDING = 1e-12
# A basis this far from orthogonal errs by as much of an iterate's length. Dual iterates get no
# slack, as they can be longer than their predictions by the whole condition number.
_SLACK = 1e-11


class Effort(NamedTuple):
    """The error allowed in an iterate, and the sizes that the bases may grow to."""

    tolerance: float
    first: int
    fair: int  # the most for a rule that merely wishes for more
    largest: int


FULL = Effort(5e-7, first=48, fair=256, largest=2048)
# The bound is on coefficients, and held-out errors settle long before those do.
_ROUGH = Effort(0.2, first=48, fair=48, largest=256)


@dataclass(frozen=True)
class _Replay:
    """One target of one fit, as far as its basis resolves it."""

    ritz: Ritz
    settled: float
    resolved: float
    limit: Limit


class KrylovEngine(FilterEngine):
    """Runs Lanczos for every target of the full fit and of each fold, in one block."""

    provides = Need.TRAINING_ERROR | Need.OPERATOR | Need.SUMMARY

    def __init__(
        self, problem: Problem, plan: Plan, effort: Effort | None = None, dual: Gram | None = None
    ) -> None:
        """Start the recurrences. Given `dual`, the matrix XX' of wide data, they run on that."""
        self._given, self._effort = problem, effort or (_ROUGH if plan.is_rough else FULL)
        super().__init__(problem := replace(problem, operator=dual) if dual else problem, plan)
        self._fits, self._scores_training = problem.fits, Need.TRAINING_ERROR in plan.needs
        self._n_targets = len(problem.targets)
        most = min(problem.operator.n_rows + 2, problem.operator.n_coefs)
        first_size = min(self._effort.first, most)
        self._require_memory(first_size)
        # The products' rounding still feels the mean rows that centring takes away.
        self._centred_away = problem.operator.squared_mean_lengths(problem.centring(self._fits))
        self._mean_row = problem.operator.mean_row(problem.centring(problem.weights))
        self._variances = self._given.column_variances[self._given.column_variances > 0]
        self.top = self._top_of(self._fits[:1])

        self._hessians = Hessians(problem, np.repeat(self._fits, self._n_targets, axis=0))
        residuals = np.vstack([problem.residuals(weights) for weights in self._fits])
        gradients = self._hessians.gradients(residuals)
        self._residual_sizes = np.sqrt(np.vecdot(residuals**2, self._hessians.weights))
        if (pull := problem.ridge_gradient) is not None:
            gradients -= np.tile(pull, (len(self._fits), 1))
        scored = {number: fold.test for number, fold in enumerate(problem.folds, start=1)}
        if self._scores_training:
            scored[0] = np.arange(problem.operator.n_rows)
        # Each basis vector's predictions for the rows that score its fit: a by-product of Lanczos.
        self._images: list[tuple[int, Indices, VectorBuffer]] = [
            (number, rows, VectorBuffer(self._n_targets * len(rows), len(scored), most))
            for number, rows in scored.items()
        ]
        # The full fit's basis as coefficients of the columns, if Lanczos runs on the rows instead.
        self._by_column = np.empty((self._n_targets, 0, self._given.operator.n_coefs))
        slack = 0 if problem.operator.is_dual else _SLACK
        self._lanczos = Lanczos(self._multiply, gradients, most, slack)
        self._advance(first_size)
        self._is_limited_by_basis = True

    def exact_top(self) -> float:
        return self._top_of(self._fits)

    def path(self) -> FilterPath:
        problem, dynamics = self._problem, self._dynamics
        count = len(self._hessians.weights)
        replays = [self._replay(index, dynamics) for index in range(count)]
        shortest = min(replays, key=lambda replay: replay.resolved)
        settled = max(replay.settled for replay in replays)
        self._is_limited_by_basis = (
            shortest.limit is Limit.KRYLOV_LIMIT and shortest.resolved < dynamics.last_step
        )

        full = Hessians(problem, self._hessians.weights[self._of_fit(0)])
        basis = full.coefs(self._lanczos.bases(self._of_fit(0)))
        basis_means = basis @ self._mean_row[:, None]
        if problem is not self._given:
            more = map_basis(basis[:, self._by_column.shape[1] :], self._given.operator.adjoint)
            self._by_column = basis = np.concatenate([self._by_column, more], axis=1)
        coef_path = CoefPath(
            problem.operator.features,
            problem.start,
            problem.start_intercept,
            _expansion(replays[self._of_fit(0)], basis, dynamics),
            basis_means,
        )
        held_out = []
        for number, rows, images in self._images:
            stacked = images.array.reshape(-1, self._n_targets, len(rows)).swapaxes(0, 1)
            change = _expansion(replays[self._of_fit(number)], stacked, dynamics)
            held_out.append(
                HeldOut.of_rows(problem, self._fits[number], rows, change)
                if number
                else HeldOut.of_training(problem, change)
            )
        if self._problem.validation:
            held_out.append(HeldOut.of_validation(self._problem.validation, coef_path))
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
        """Grow the bases towards resolving `factor` times as much time, if that can help."""
        size, effort = self._lanczos.size, self._effort
        largest = effort.largest if is_required else effort.fair
        if size >= largest or not self._is_limited_by_basis or self._lanczos.is_exhausted:
            return False
        # On decaying spectra, the time resolved grows about as the cube of the basis's size.
        size = min(max(math.ceil(size * min(factor ** (1 / 3), 1.5)), size + 8), largest)
        self._require_memory(size)
        self._advance(size)
        return True

    def _advance(self, size: int) -> None:
        with self._problem.operator.passes():
            self._lanczos.advance(size)

    def _multiply(self, vectors: Array) -> Array:
        predictions, products = self._hessians.products(vectors)
        for number, rows, images in self._images:
            images.append(predictions[self._of_fit(number), rows].ravel())
        return products

    def _replay(self, index: int, dynamics: Dynamics) -> _Replay:
        """Find how far one recurrence is accurate.

        The replayed iterate takes true steps but for a small force along the next basis
        vector. Stable steps amplify no error, so the error is at most that force times the time.
        """
        ritz = self._lanczos.ritz(index)
        scale = np.abs(ritz.values).max(initial=self.top)
        scale += self._centred_away[index // self._n_targets]
        # A gradient has no part in the null space of X, so a faint direction that it does
        # push is real. Dual residuals do have such a part, which predicts nothing.
        gradient_size = max(
            np.linalg.norm(ritz.amplitudes), self._residual_sizes[index] * scale**0.5
        )
        is_small = np.abs(ritz.amplitudes) <= _ROUNDING * gradient_size
        # Wide rows do not count as dual: their XX', if not zero, may have rounded directions away.
        is_dual = (self._given if scale else self._problem).operator.is_dual
        precision = Precision.of(ritz.values, scale, is_dual | is_small)
        keep = ~precision.is_null
        values = np.maximum(ritz.values[keep], 0)
        ritz = Ritz(values, ritz.vectors[keep], ritz.amplitudes[keep], ritz.residuals[keep])
        settled = dynamics.settling_step(values.min(initial=math.inf))
        # A column that is lost in the others' rounding leaves no Ritz value to show it.
        columns = Precision.of(self._variances, scale, may_be_null=False)
        accurate = dynamics.last_accurate_step(min(precision.time_limit, columns.time_limit))

        steps = dynamics.grid(min(settled, accurate), per_decade=24)
        iterates = dynamics.filter(steps).gain(values) * ritz.amplitudes
        force, length = np.abs(iterates @ ritz.residuals), np.linalg.norm(iterates, axis=1)
        # A force this small is no more than the rounding of the products themselves.
        force[force <= 16 * EPSILON * scale * length] = 0
        times = dynamics.times(steps)
        errors = _drift(force, times)
        if dynamics.ridge:
            # A ridge makes old errors fade, so that the force acts only for a time of 1 / ridge.
            errors = np.minimum(errors, np.maximum.accumulate(force) / dynamics.ridge)
        tolerance = self._effort.tolerance
        is_wrong = errors > tolerance * np.maximum.accumulate(length)
        if is_wrong.any():
            return _Replay(ritz, settled, steps[np.argmax(is_wrong) - 1], Limit.KRYLOV_LIMIT)
        if force[-1] > 0 and accurate > settled:
            # The replay has stopped, but the force keeps acting for as long as time passes.
            allowed = times[-1] + (tolerance * length[-1] - errors[-1]) / force[-1]
            if (resolved := dynamics.last_accurate_step(allowed)) < accurate:
                return _Replay(ritz, settled, resolved, Limit.KRYLOV_LIMIT)
        return _Replay(ritz, settled, accurate, Limit.rounding(self._given))

    def _top_of(self, fits: Array) -> float:
        return Hessians(self._problem, fits).top(self._centred_away.max())

    def _of_fit(self, number: int) -> slice:
        """Return the rows of the block that belong to the full fit (0) or to a fold."""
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


def _later_losses(path: FilterPath) -> Array:
    """Return each target's held-out errors past the horizon, until the replays settle.

    Those are not descent's iterates. But they are fits all the same, and reach far later times.
    """
    dynamics = path.dynamics
    steps = dynamics.grid(min(path.settled, dynamics.last_step, MAX_STEP), per_decade=2)
    return path.losses(steps[None, steps > path.horizon])


def _drift(force: Array, times: Array) -> Array:
    """Return the running integral of a force over time, where no force for ever is no drift."""
    strongest = np.maximum(force[:-1], force[1:])
    steps = np.multiply(
        strongest, np.diff(times), out=np.zeros_like(strongest), where=strongest > 0
    )
    return np.append(0, np.cumsum(steps))


def _expansion(replays: list[_Replay], basis: Array, dynamics: Dynamics) -> Expansion:
    """Stack the targets of one fit, padding those with fewer Ritz pairs by silent nodes."""
    size = basis.shape[1]
    amplitudes = np.zeros((len(replays), size))
    nodes = np.full_like(amplitudes, dynamics.harmless_eigenvalue)
    mixing = np.zeros((len(replays), size, size))
    for target, replay in enumerate(replays):
        ritz, count = replay.ritz, len(replay.ritz.values)
        nodes[target, :count], amplitudes[target, :count] = ritz.values, ritz.amplitudes
        mixing[target, :count] = ritz.vectors
    return Expansion(nodes, amplitudes, mixing, basis)
