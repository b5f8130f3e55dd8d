"""Rules that minimise an estimate of the risk, made from the training rows alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from stopwise._engines.engine import Plan
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.problem import Problem
from stopwise._memory import blocks
from stopwise._types import Array
from stopwise.stopping._criterion import Criterion, estimated_variances, sequence_model_of
from stopwise.stopping._least import least
from stopwise.stopping._rule import Choice
from stopwise.theory._setting import Setting

# GCV is 0 / 0 for an iterate that interpolates. It scores this multiple of step 0's error instead.
_INTERPOLATION_PENALTY = 1e30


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
        model, dynamics = sequence_model_of(path), path.dynamics
        variances = estimated_variances(path, problem, self.noise_var, self.signal_var)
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
        if problem.ridge_gradient is not None:  # which shrinks the start, and the score omits that
            raise ValueError(
                "stop='gcv' cannot take both coef_init and a ridge. Set ridge=0, leave coef_init "
                "out, or use a rule that holds rows out."
            )
        model, dynamics = sequence_model_of(path), path.dynamics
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


def _shrinkage(path: FilterPath, problem: Problem) -> Callable[[Array], Array | float]:
    """Return the squared bias, by step, from a ridge that pulls the start towards zero."""
    if problem.ridge_gradient is None:
        return lambda steps: 0.0
    assert path.decomposition
    change, pulls = path.coef_path.change, path.decomposition.pulls()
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
