"""The paper's estimate of the best stop."""

from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from stopwise._engines.engine import Plan
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.problem import Problem
from stopwise.stopping._in_sample import (
    Criterion,
    first_passage,
    sequence_model,
    variances_of,
)
from stopwise.stopping._rule import Choice
from stopwise.theory._conditions import no_overshoot, no_ridge, require
from stopwise.theory._estimate import estimated_time, signal_to_noise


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
        The prior variance σ² of each coefficient about `coef_init`, likewise.
    """

    noise_var: ArrayLike | None = None
    signal_var: ArrayLike | None = None
    _name = "mean_eigenvalue"

    def _choose(self, path: FilterPath, problem: Problem, plan: Plan) -> Choice:
        model, dynamics = sequence_model(path), path.dynamics
        conditions = no_ridge(dynamics.ridge), no_overshoot(dynamics.schedule, dynamics.top)
        require("stop='mean_eigenvalue'", *conditions)
        variances = variances_of(
            path, self.noise_var, self.signal_var, per_target=problem.per_target
        )
        ratios = signal_to_noise(variances.signal, variances.noise, model.n_rows)
        times = estimated_time(model.eigenvalues.sum() / model.n_dimensions, ratios)[:, None]
        choice = first_passage(path, lambda steps: dynamics.times(steps) >= times, variances.noise)
        return replace(choice, variances=variances)
