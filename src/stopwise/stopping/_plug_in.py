"""Stopping where the exact risk is least, at estimated variances."""

from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from stopwise._engines.engine import Plan
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.problem import Problem
from stopwise._types import Array
from stopwise.stopping._in_sample import (
    Criterion,
    require_no_pull,
    sequence_model,
    variances_of,
)
from stopwise.stopping._least import least
from stopwise.stopping._rule import Choice
from stopwise.theory._setting import Setting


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
        The prior variance of each coefficient about `coef_init`, likewise.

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
    _name = "plugin"

    def _choose(self, path: FilterPath, problem: Problem, plan: Plan) -> Choice:
        require_no_pull(self, path)
        model, dynamics = sequence_model(path), path.dynamics
        variances = variances_of(
            path, self.noise_var, self.signal_var, per_target=problem.per_target
        )
        unit = Setting.of_unit_variances(model, dynamics.ridge)

        def risks(steps: Array) -> Array:
            curve = unit.of_descent(dynamics.schedule, steps)
            return (
                variances.signal[:, None] * curve.bias + variances.noise[:, None] * curve.variance
            )

        choice = least("estimated risk", risks, path, per_target=problem.per_target)
        return replace(choice, scores=risks(choice.steps[None]), variances=variances)
