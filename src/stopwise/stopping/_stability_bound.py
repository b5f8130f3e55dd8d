"""The stop that minimises the lecture's bound on the excess risk."""

from dataclasses import dataclass

from stopwise._checks import check_number
from stopwise._component import Component
from stopwise.losses import Loss
from stopwise.schedules import Constant, Schedule
from stopwise.theory import Stability


@dataclass(repr=False, eq=False, kw_only=True)
class StabilityBound(Component):
    """Stops after B√n / (2ηLκ) plain steps, where Ciliberto's bound is least; ``stop="stability"``.

    It looks at no target, so ``stability()`` can vouch for the model. The bound is a worst case,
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

    def __post_init__(self) -> None:
        for name in ("norm_bound", "kernel_bound"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), above=0)

    def _plan(
        self, loss: Loss, n_samples: int, kernel_bound: float, schedule: Schedule | None
    ) -> tuple[Constant, int]:
        """Return the schedule, and the number of steps."""
        if not (schedule is None or (isinstance(schedule, Constant) and not schedule.relative)):
            raise ValueError(
                f"stop='stability' needs schedule=None, or Constant(rate) with an absolute rate; "
                f"got {schedule!r}."
            )
        rate = schedule.rate if schedule else None
        bounds = Stability(loss, n_samples=n_samples, kernel_bound=kernel_bound, rate=rate)
        norm_bound = self.norm_bound or 2 * bounds.rate * bounds.lipschitz
        return Constant(bounds.rate), bounds.optimal_stop(norm_bound)
