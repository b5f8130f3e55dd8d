"""The stop that minimises Ciliberto's stability bound on the excess risk."""

import math
from dataclasses import dataclass, replace

from stopwise._checks import check_number
from stopwise._component import Component
from stopwise._engines.engine import Need, Plan
from stopwise._engines.problem import Problem
from stopwise.losses import Loss
from stopwise.schedules import Constant
from stopwise.stopping._rule import Fixed, Planned
from stopwise.theory import Stability


@dataclass(repr=False, eq=False, kw_only=True)
class StabilityBound(Component, Planned):
    """Stops after B√n / (2ηLκ) plain steps, where Ciliberto's bound is least; ``stop="stability"``.

    The stop does not depend on y, so ``stability()`` can give a guarantee. The bound is worst-case,
    and a held-out rule usually predicts better. The loss must be Lipschitz, and the schedule
    ``Constant(rate)`` with a rate of at most 1 / (M₀κ²), which is its default.

    Parameters
    ----------
    norm_bound : float, optional
        B, a bound on the norm of the best model. Without it, the stop is √n.
    kernel_bound : float, optional
        κ, such that K(x, x) ≤ κ² for every possible row. It is 1 for RBF, Laplacian and Matérn
        kernels. Otherwise its default is the longest training row, which voids the guarantee.

    See Also
    --------
    stopwise.theory.Stability : The bounds.
    """

    norm_bound: float | None = None
    kernel_bound: float | None = None
    _name = "stability"
    _needs = Need.STEPS

    def __post_init__(self) -> None:
        for name in ("norm_bound", "kernel_bound"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), above=0)

    def _check_loss(self, loss: Loss) -> None:
        if loss.lipschitz == math.inf:
            Stability(loss, n_samples=1, kernel_bound=1.0)  # which raises, and says why

    def _plan(self, problem: Problem, plan: Plan) -> Plan:
        if plan.momentum:
            raise ValueError("stop='stability' counts plain steps. Set momentum=False.")
        schedule = plan.schedule
        if not (schedule is None or (isinstance(schedule, Constant) and not schedule.relative)):
            raise ValueError(
                f"stop='stability' needs schedule=None, or Constant(rate) with an absolute rate; "
                f"got {schedule!r}."
            )
        known = self.kernel_bound or problem.operator.features.kernel_bound
        if not known and problem.longest_row == math.inf:
            raise ValueError("An operator's rows cannot be measured. Give a kernel_bound.")
        bounds = Stability(
            problem.loss,
            n_samples=problem.n_used,
            kernel_bound=known or problem.longest_row or 1.0,
            rate=schedule.rate if schedule else None,
        )
        stop = bounds.optimal_stop(self.norm_bound or 2 * bounds.rate * bounds.lipschitz)
        plan = replace(plan, schedule=Constant(bounds.rate))
        return Fixed(stop, has_classes=False)._plan(problem, plan)
