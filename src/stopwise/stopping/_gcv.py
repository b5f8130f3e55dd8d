"""Generalised cross-validation."""

from dataclasses import dataclass, replace

import numpy as np

from stopwise._engines.engine import Plan
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.problem import Problem
from stopwise._memory import blocks
from stopwise._types import Array
from stopwise.stopping._in_sample import Criterion, require_no_pull, sequence_model
from stopwise.stopping._least import least
from stopwise.stopping._rule import Choice

# The score of an iterate that leaves no degree of freedom, as a multiple of step 0's error.
_HOPELESS = 1e30


@dataclass(repr=False, eq=False)
class GCV(Criterion):
    """Minimises the training error over ``(1 - dof / n)**2``; ``stop="gcv"``.

    The degrees of freedom count the intercept; with weights, ``dof / n`` is the weighted mean
    leverage. ``path_.losses`` holds the score. For gradient descent it is not a consistent
    estimate of the test error when the columns are comparable in number to the rows (Patil, Wu
    and Tibshirani, 2024), so prefer ``stop="loo"`` there.
    """

    _name = "gcv"

    def _choose(self, path: FilterPath, problem: Problem, plan: Plan) -> Choice:
        require_no_pull(self, path)
        model, dynamics = sequence_model(path), path.dynamics
        hopeless = _HOPELESS * (model.energies.sum(axis=1) + model.remainder)[:, None]
        n_rows, n_spare = (count - model.n_void[:, None] for count in (model.n_rows, model.n_spare))
        n_spare[np.abs(n_spare) < 1e-9] = 0

        def scores(steps: Array) -> Array:
            errors, n_left = np.empty((2, len(hopeless), steps.shape[1]))
            for block in blocks(steps.shape[1], len(steps) * len(model.eigenvalues)):
                # Both come from what is unlearnt, as both vanish when descent interpolates.
                unlearnt = dynamics.filter(steps[:, block]).factors(model.eigenvalues).unlearnt
                errors[:, block] = (unlearnt**2 @ model.energies[:, :, None])[..., 0]
                n_left[:, block] = n_spare + unlearnt @ model.noise_scales
            is_left = n_left > 1e-100
            inflation = (n_rows / np.where(is_left, n_left, 1)) ** 2
            return np.where(is_left, (errors + model.remainder[:, None]) * inflation, hopeless)

        choice = least("GCV score", scores, path, per_target=problem.per_target)
        return replace(choice, scores=scores(choice.steps[None]))
