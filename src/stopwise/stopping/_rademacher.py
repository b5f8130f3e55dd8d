"""The rule of Raskutti, Wainwright and Yu."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from stopwise._engines.engine import Plan
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.problem import Problem
from stopwise._types import Array, Mask
from stopwise.schedules._base import MAX_STEP
from stopwise.stopping._in_sample import (
    Criterion,
    first_passage,
    for_each_target,
    noise_of,
    sequence_model,
    variances_of,
)
from stopwise.stopping._least import pooled
from stopwise.stopping._rule import Choice
from stopwise.theory._conditions import no_overshoot, no_ridge, require


@dataclass(repr=False, eq=False, kw_only=True)
class Rademacher(Criterion):
    """Stops before the local Rademacher complexity outgrows the signal; ``stop="rademacher"``.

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
        model, dynamics = sequence_model(path), path.dynamics
        schedule = dynamics.schedule
        require("stop='rademacher'", no_ridge(dynamics.ridge), no_overshoot(schedule, dynamics.top))
        if self.radius is None:
            variances = variances_of(path, self.noise_var, None, per_target=problem.per_target)
            # How many of a kernel's faintest eigenvalues are positive is a matter of rounding.
            faintest = 1 / (dynamics.time(path.resolved) or 1) if path.resolved < math.inf else 0
            radii = np.sqrt(variances.signal * np.count_nonzero(model.eigenvalues > faintest))
        else:
            variances = noise_of(path, self.noise_var, per_target=problem.per_target)
            squares = for_each_target("radius", self.radius, path) ** 2
            radii = np.sqrt(pooled(squares, per_target=problem.per_target))
        ascending = model.eigenvalues[::-1]
        sums = np.append(0, np.cumsum(ascending))

        def is_due(steps: Array) -> Mask:
            """Say whether one more step would be too many."""
            times = dynamics.times(np.minimum(steps + 1, min(dynamics.end, MAX_STEP)))
            n_below = np.searchsorted(ascending, 1 / np.maximum(times, 1e-300))
            # This is t·sqrt(sum(min(s, 1/t))), arranged so that it does not overflow.
            spread = np.sqrt(times) * np.sqrt(times * sums[n_below] + len(ascending) - n_below)
            noise = 2 * math.e * np.sqrt(variances.noise / model.n_rows)
            return np.asarray((noise[:, None] * spread > radii[:, None]) | (radii[:, None] == 0))

        choice = first_passage(path, is_due, variances.noise)
        if schedule._grows_by(choice.stop.max()):
            require(
                "stop='rademacher'", "steps that never grow, but this schedule's do before the stop"
            )
        return replace(choice, variances=variances)
