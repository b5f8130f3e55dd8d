"""Rules that stop at the first step at which a condition on the training rows holds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import check_number
from stopwise._engines.engine import Need, Plan
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.path import Path
from stopwise._engines.problem import Problem
from stopwise._search import first_step
from stopwise._types import Array, Mask
from stopwise.losses import Loss, Squared
from stopwise.schedules._base import MAX_STEP
from stopwise.stopping._criterion import (
    Criterion,
    estimated_noise,
    estimated_variances,
    for_each_target,
    given_noise,
    sequence_model_of,
)
from stopwise.stopping._least import MARGIN, pooled
from stopwise.stopping._rule import Choice, Extension
from stopwise.theory._conditions import no_overshoot, no_ridge, require
from stopwise.theory._stops import estimated_time, signal_to_noise
from stopwise.theory._variances import Variances


@dataclass(repr=False, eq=False, kw_only=True)
class Discrepancy(Criterion):
    """Stops once the training error is down to the noise; ``stop="discrepancy"``.

    ``path_.losses`` holds the training error. Given `noise_var`, the rule needs no
    decomposition, and so runs on any engine, and with conjugate gradients.

    Parameters
    ----------
    noise_var : float or array-like of shape (n_targets,), optional
        The variance of the noise. By default it is estimated from the marginal likelihood.
    factor : float, default=1.0
        The stop is the first step whose mean squared error is at most ``factor * noise_var``.
    """

    noise_var: ArrayLike | None = None
    factor: float = 1.0
    _name, _title = "discrepancy", "training mean squared error"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("factor", self.factor, above=0)

    @property
    def _needs(self) -> Need:
        needs = Need.TRAINING_ERROR
        return needs | Need.SEQUENCE_MODEL if self.noise_var is None else needs

    def _check_loss(self, loss: Loss) -> None:
        if not isinstance(loss, Squared):
            raise ValueError(
                f"stop='discrepancy' is for the squared loss. With {loss!r}, use stop='cv' or a "
                "validation set."
            )

    def _plan(self, problem: Problem, plan: Plan) -> Plan:
        if self.noise_var is None:
            return plan
        return replace(plan, error_goal=self._allowed(given_noise(problem, self.noise_var)))

    def _choose(self, path: Any, problem: Problem, plan: Plan) -> Choice:
        variances = estimated_noise(path, problem, self.noise_var)
        allowed = self._allowed(variances)[:, None]

        def should_stop(steps: Array) -> Mask:
            return pooled(path.losses(steps), per_target=problem.per_target) <= allowed

        stop_when = _stop_when if isinstance(path, FilterPath) else _stop_at_checkpoint
        return replace(stop_when(path, should_stop, variances.noise), variances=variances)

    def _allowed(self, variances: Variances) -> Array:
        # With no signal, the estimated noise equals step 0's error. The slack makes step 0 pass.
        return self.factor * variances.noise * (1 + 1e-12)


@dataclass(repr=False, eq=False, kw_only=True)
class MeanEigenvalue(Criterion):
    """Stops at the time ``log(1 + n * s * σ² / τ²) / s`` (Eq. 11); ``stop="mean_eigenvalue"``.

    Here s is the mean eigenvalue: over the columns, or for a nonlinear kernel over the rows.
    It needs ``ridge=0``, and rates of at most 1 / curvature. On a strong signal it stops too soon.

    Parameters
    ----------
    noise_var : float or array-like of shape (n_targets,), optional
        The variance τ² of the noise. By default it is estimated from the marginal likelihood.
    signal_var : float or array-like of shape (n_targets,), optional
        The prior variance σ² of each coefficient about `coef_init`. By default, estimated too.
    """

    noise_var: ArrayLike | None = None
    signal_var: ArrayLike | None = None
    _name = "mean_eigenvalue"

    def _choose(self, path: FilterPath, problem: Problem, plan: Plan) -> Choice:
        model, dynamics = sequence_model_of(path), path.dynamics
        conditions = no_ridge(dynamics.ridge), no_overshoot(dynamics.schedule, dynamics.top)
        require("stop='mean_eigenvalue'", *conditions)
        variances = estimated_variances(path, problem, self.noise_var, self.signal_var)
        ratios = signal_to_noise(variances.signal, variances.noise, model.n_rows)
        times = estimated_time(model.eigenvalues.sum() / model.n_dimensions, ratios)[:, None]
        choice = _stop_when(path, lambda steps: dynamics.times(steps) >= times, variances.noise)
        return replace(choice, variances=variances)


@dataclass(repr=False, eq=False, kw_only=True)
class Rademacher(Criterion):
    """Stops by a bound on the local Rademacher complexity; ``stop="rademacher"``.

    The rule of Raskutti, Wainwright and Yu stops one step before the first time t with
    ``sqrt(sum(min(s, 1 / t)) / n) > radius / (2 * e * τ * t)``, summed over the eigenvalues.
    It guarantees a rate of convergence in sample, not the least risk, and stops early. It needs
    ``ridge=0``, and rates that never grow and are at most 1 / curvature.

    Parameters
    ----------
    noise_var : float or array-like of shape (n_targets,), optional
        The variance τ² of the noise. By default it is estimated from the marginal likelihood.
    radius : float or array-like of shape (n_targets,), optional
        A bound on the distance from `coef_init` to the true coefficients; the published rule
        has 1. By default, their expected distance within the span of the rows, at the
        estimated signal variance.
    """

    noise_var: ArrayLike | None = None
    radius: ArrayLike | None = None
    _name = "rademacher"

    def _choose(self, path: FilterPath, problem: Problem, plan: Plan) -> Choice:
        model, dynamics = sequence_model_of(path), path.dynamics
        schedule = dynamics.schedule
        require("stop='rademacher'", no_ridge(dynamics.ridge), no_overshoot(schedule, dynamics.top))
        if self.radius is None:
            variances = estimated_variances(path, problem, self.noise_var, None)
            # Count only eigenvalues above rounding error, since a kernel's smallest are arbitrary.
            smallest = 1 / (dynamics.time(path.resolved) or 1) if path.resolved < math.inf else 0
            radii = np.sqrt(variances.signal * np.count_nonzero(model.eigenvalues > smallest))
        else:
            variances = estimated_noise(path, problem, self.noise_var)
            squares = for_each_target("radius", self.radius, problem) ** 2
            radii = np.sqrt(pooled(squares, per_target=problem.per_target))
        ascending = model.eigenvalues[::-1]
        sums = np.append(0, np.cumsum(ascending))

        def should_stop(steps: Array) -> Mask:
            """Say whether one more step would be too many."""
            times = dynamics.times(np.minimum(steps + 1, min(dynamics.end, MAX_STEP)))
            n_below = np.searchsorted(ascending, 1 / np.maximum(times, 1e-300))
            # This is t·sqrt(sum(min(s, 1/t))), arranged so that it does not overflow.
            complexity = np.sqrt(times) * np.sqrt(times * sums[n_below] + len(ascending) - n_below)
            noise = 2 * math.e * np.sqrt(variances.noise[:, None] / model.n_rows)
            return np.asarray((noise * complexity > radii[:, None]) | (radii[:, None] == 0))

        choice = _stop_when(path, should_stop, variances.noise)
        if schedule._grows_by(choice.stop.max()):
            needed = "steps that never grow, but this schedule's do before the stop"
            require("stop='rademacher'", needed)
        return replace(choice, variances=variances)


def _stop_when(path: FilterPath, should_stop: Callable[[Array], Mask], noise: Array) -> Choice:
    """Stop each target at its first step that `should_stop`, a test of (targets or 1, n) steps."""
    # The condition may turn false again, so scan a grid first, and bisect up to the first hit.
    grid = np.union1d(path.dynamics.grid(path.search_end, 12), min(path.horizon, MAX_STEP))
    searched = np.union1d(grid, path.dynamics.oscillating_steps(path.search_end))
    is_met = should_stop(searched[None])
    is_found, seen = is_met.any(axis=1), searched[is_met.argmax(axis=1)]
    first = first_step(lambda steps: should_stop(steps[:, None])[:, 0], seen)
    stop = np.where(is_found, first, path.search_end)
    steps = np.union1d(grid[grid <= path.search_end], stop)
    return _checked(path, stop, steps, is_found, noise)


def _stop_at_checkpoint(path: Path, should_stop: Callable[[Array], Mask], noise: Array) -> Choice:
    """Do the same on a path that has only some steps."""
    steps = path.checkpoints
    is_found = (is_met := should_stop(steps[None])).any(axis=1)
    stop = np.where(is_found, steps[is_met.argmax(axis=1)], path.search_end)
    return _checked(path, stop, steps, is_found, noise)


def _checked(path: Path, stop: Array, steps: Array, is_found: Any, noise: Array) -> Choice:
    # With no noise the condition may never be met, and running to convergence is then right.
    if np.all(is_found | ((noise == 0) & (path.search_end == path.settled))):
        return Choice(stop, steps)
    extension = Extension(MARGIN, is_required=True)
    return Choice(stop, steps, extension, "The rule's condition was never met")
