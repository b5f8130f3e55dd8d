"""The rules that choose the stop of least squares without holding rows out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import check_number, check_per_target
from stopwise._component import Component
from stopwise._engines.engine import Need, Plan
from stopwise._engines.filter_path import FilterPath, SequenceModel
from stopwise._engines.path import Path
from stopwise._engines.problem import Problem
from stopwise._memory import blocks
from stopwise._search import first_step
from stopwise._types import Array, Mask
from stopwise.losses import Loss, Squared
from stopwise.schedules._base import MAX_STEP
from stopwise.stopping._least import MARGIN, least, pooled
from stopwise.stopping._rule import Choice, Extension, Rule
from stopwise.theory._conditions import no_overshoot, no_ridge, require
from stopwise.theory._setting import Setting
from stopwise.theory._stops import estimated_time, signal_to_noise
from stopwise.theory._variances import Variances, estimate_variances

# GCV is 0 / 0 for an iterate that interpolates. It scores this multiple of step 0's error instead.
_INTERPOLATION_PENALTY = 1e30


class Criterion(Component, Rule):
    """A rule that estimates the best stop of least squares from the training rows alone."""

    def __post_init__(self) -> None:
        for name in ("noise_var", "signal_var", "radius"):
            # Each is None, a non-negative number, or a list of them.
            if (value := getattr(self, name, None)) is not None:
                for number in np.ravel(value).tolist() if np.ndim(value) == 1 else [value]:
                    check_number(name, number)

    @property
    def _needs(self) -> Need:
        return Need.SEQUENCE_MODEL

    @property
    def _assumes_independent_rows(self) -> bool:
        return getattr(self, "noise_var", None) is None


@dataclass(repr=False, eq=False, kw_only=True)
class PlugInRisk(Criterion):
    """Minimises the exact risk under an isotropic prior (Theorem 4); ``stop="plugin"``.

    The risk is for rows like those of `X_target`, if `fit` is given any, and otherwise for the
    training rows. ``path_.losses`` holds it, without the part that no step changes.

    Parameters
    ----------
    noise_var : float or array-like of shape (n_targets,), optional
        The variance of the noise. By default it is estimated from the marginal likelihood.
    signal_var : float or array-like of shape (n_targets,), optional
        The prior variance of each coefficient about `coef_init`. By default, estimated too.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from stopwise import StopRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = StopRegressor(stop="plugin").fit(X[:300], y[:300], X_target=X[300:])
    >>> round(model.noise_var_**0.5)
    55
    """

    noise_var: ArrayLike | None = None
    signal_var: ArrayLike | None = None
    _name, _title = "plugin", "estimated excess risk"

    def _choose(self, path: FilterPath, problem: Problem, plan: Plan) -> Choice:
        model, dynamics = _sequence_model(path), path.dynamics
        variances = _variances_of(path, problem, self.noise_var, self.signal_var)
        unit = Setting.of_unit_variances(model, dynamics.ridge)
        shrinkage = _shrinkage(path, problem)

        def risks(steps: Array) -> Array:
            curve, (noise, signal) = unit.of_descent(dynamics.schedule, steps), variances
            return signal[:, None] * curve.bias + noise[:, None] * curve.variance + shrinkage(steps)

        choice = least("estimated risk", risks, path, per_target=problem.per_target)
        return replace(choice, scores=risks(choice.steps[None]), variances=variances)


@dataclass(repr=False, eq=False)
class GCV(Criterion):
    """Minimises the training error over ``(1 - dof / n)**2``; ``stop="gcv"``.

    The degrees of freedom count the intercept; with weights, ``dof / n`` is the weighted mean
    leverage. ``path_.losses`` holds the score. For gradient descent it is not a consistent
    estimate of the test error when the columns are comparable in number to the rows (Patil, Wu
    and Tibshirani, 2024), so prefer ``stop="loo"`` there.
    """

    _name, _title = "gcv", "GCV score"

    def _choose(self, path: FilterPath, problem: Problem, plan: Plan) -> Choice:
        _refuse_ridge_with_start(self, path)
        model, dynamics = _sequence_model(path), path.dynamics
        worst = _INTERPOLATION_PENALTY * (model.energies.sum(axis=1) + model.remainder)[:, None]
        n_rows = model.n_rows - model.noiseless_dof[:, None]
        final_dof = model.residual_dof - model.noiseless_dof[:, None]  # left at least squares
        final_dof[np.abs(final_dof) < 1e-9] = 0

        def scores(steps: Array) -> Array:
            errors, residual_dof = np.empty((2, len(worst), steps.shape[1]))
            for block in blocks(steps.shape[1], len(steps) * len(model.eigenvalues)):
                # Both tend to 0 at interpolation. Computing them from 1 - sG avoids cancellation.
                unlearnt = dynamics.filter(steps[:, block]).factors(model.eigenvalues).unlearnt
                errors[:, block] = (unlearnt**2 @ model.energies[:, :, None])[..., 0]
                residual_dof[:, block] = final_dof + unlearnt @ model.noise_scales
            has_dof = residual_dof > 1e-100
            inflation = (n_rows / np.where(has_dof, residual_dof, 1)) ** 2
            return np.where(has_dof, (errors + model.remainder[:, None]) * inflation, worst)

        choice = least("GCV score", scores, path, per_target=problem.per_target)
        return replace(choice, scores=scores(choice.steps[None]))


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
        return replace(plan, error_goal=self._allowed(_given_noise(problem, self.noise_var)))

    def _choose(self, path: Any, problem: Problem, plan: Plan) -> Choice:
        variances = _noise_of(path, problem, self.noise_var)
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
        model, dynamics = _sequence_model(path), path.dynamics
        conditions = no_ridge(dynamics.ridge), no_overshoot(dynamics.schedule, dynamics.top)
        require("stop='mean_eigenvalue'", *conditions)
        variances = _variances_of(path, problem, self.noise_var, self.signal_var)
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
        model, dynamics = _sequence_model(path), path.dynamics
        schedule = dynamics.schedule
        require("stop='rademacher'", no_ridge(dynamics.ridge), no_overshoot(schedule, dynamics.top))
        if self.radius is None:
            variances = _variances_of(path, problem, self.noise_var, None)
            # Count only eigenvalues above rounding error, since a kernel's smallest are arbitrary.
            smallest = 1 / (dynamics.time(path.resolved) or 1) if path.resolved < math.inf else 0
            radii = np.sqrt(variances.signal * np.count_nonzero(model.eigenvalues > smallest))
        else:
            variances = _noise_of(path, problem, self.noise_var)
            squares = _for_each_target("radius", self.radius, problem) ** 2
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


def _shrinkage(path: FilterPath, problem: Problem) -> Callable[[Array], Array | float]:
    """Return the squared bias, by step, from a ridge that pulls the start towards zero."""
    if problem.ridge_gradient is None:
        return lambda steps: 0.0
    assert path.decomposition
    change, pulls = path.coef_path.change, -path.coef_path.change.amplitudes
    pulls[:, : len(path.decomposition.eigenvalues)] += path.decomposition.amplitudes
    gram = np.diag(change.nodes)
    if (rows := problem.target_rows) is not None:
        parts = (
            path.coef_path.basis_predictions(rows[some])
            for some in blocks(rows.shape[0], len(gram))
        )
        gram = sum(part @ part.T for part in parts) / rows.shape[0]

    def biases(steps: Array) -> Array:
        moves = path.dynamics.filter(steps).gain(change.nodes) * pulls[:, None]
        return np.asarray(np.vecdot(moves @ gram, moves))

    return biases


def _sequence_model(path: FilterPath) -> SequenceModel:
    """Return the residuals in the eigenbasis, which `Need.SEQUENCE_MODEL` guarantees."""
    assert path.sequence_model is not None
    return path.sequence_model


def _for_each_target(name: str, value: ArrayLike | None, problem: Problem) -> Array:
    """Return a setting as one number for each target, or NaN if it was not given."""
    n_targets = len(problem.targets)
    values = np.asarray(value, dtype=np.float64)
    check_per_target(name, "number", values.shape, n_targets)
    return np.full(n_targets, values)


def _variances_of(
    path: FilterPath, problem: Problem, noise_var: ArrayLike | None, signal_var: ArrayLike | None
) -> Variances:
    """Return the variances that were given, and estimates of the others."""
    noise = _for_each_target("noise_var", noise_var, problem)
    signal = _for_each_target("signal_var", signal_var, problem)
    return estimate_variances(_sequence_model(path), noise, signal, per_target=problem.per_target)


def _noise_of(path: FilterPath, problem: Problem, noise_var: ArrayLike | None) -> Variances:
    """Return the variances for a rule that needs only the noise's. If that is given, σ² is NaN."""
    if noise_var is None:
        return _variances_of(path, problem, None, None)
    return _given_noise(problem, noise_var)


def _given_noise(problem: Problem, noise_var: ArrayLike) -> Variances:
    noise = pooled(_for_each_target("noise_var", noise_var, problem), per_target=problem.per_target)
    return Variances(noise, np.full_like(noise, np.nan))


def _refuse_ridge_with_start(criterion: Criterion, path: FilterPath) -> None:
    """Refuse both at once: the ridge shrinks the start, which the rule's formula leaves out."""
    if path.dynamics.ridge and path.coef_path.start is not None:
        raise ValueError(
            f"stop={criterion._name!r} cannot take both coef_init and a ridge. Set ridge=0, "
            "leave coef_init out, or use a rule that holds rows out."
        )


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
