"""Morozov's discrepancy principle."""

from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from stopwise._checks import check_number
from stopwise._engines.engine import Need, Plan
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.problem import Problem
from stopwise._types import Array, Mask
from stopwise.stopping._in_sample import (
    Criterion,
    first_passage,
    noise_of,
)
from stopwise.stopping._least import pooled
from stopwise.stopping._rule import Choice


@dataclass(repr=False, eq=False, kw_only=True)
class Discrepancy(Criterion):
    """Stops once the training error is down to the noise; ``stop="discrepancy"``.

    ``path_.losses`` holds the training error. Given `noise_var`, the rule needs no
    decomposition, and so runs on the Krylov engine too.

    Parameters
    ----------
    noise_var : float or array-like of shape (n_targets,), optional
        The variance of the noise. By default it is estimated from the marginal likelihood.
    factor : float, default=1.0
        The stop is the first step whose mean squared error is at most ``factor * noise_var``.
    """

    noise_var: ArrayLike | None = None
    factor: float = 1.0
    _name = "discrepancy"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("factor", self.factor, above=0)

    @property
    def _needs(self) -> Need:
        needs = Need.TRAINING_ERROR
        return needs | Need.SEQUENCE_MODEL if self.noise_var is None else needs

    def _choose(self, path: FilterPath, problem: Problem, plan: Plan) -> Choice:
        variances = noise_of(path, self.noise_var, per_target=problem.per_target)
        # With no signal, the estimated noise is step 0's error, and rounding must not decide.
        allowed = self.factor * variances.noise[:, None] * (1 + 1e-12)

        def is_due(steps: Array) -> Mask:
            return pooled(path.losses(steps), per_target=problem.per_target) <= allowed

        return replace(first_passage(path, is_due, variances.noise), variances=variances)
