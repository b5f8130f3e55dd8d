"""Whether the lecture's stability theorem covers a fitted model, and what it then says."""

import math
from dataclasses import dataclass

from stopwise._checks import check_number
from stopwise._engines.problem import Problem
from stopwise.losses import Loss
from stopwise.schedules import Schedule
from stopwise.theory._conditions import rate_within
from stopwise.theory._stability import Stability

# Rows that were scaled to a length exceed it by their rounding, in float32 too.
_LENGTH_ROUNDING = 1 + 1e-6


@dataclass(frozen=True)
class Guarantee:
    """What replacing one training row can do to a model. It is true if it `holds`.

    An estimator's ``stability`` makes it; print it to read it. A classifier's new row must be of
    a class that it knows.

    Attributes
    ----------
    holds : bool
        Whether the theorem's conditions are met.
    reasons : tuple of str
        Each condition that is not.
    bound : float or None
        The most that the loss of any row, seen or not, can change. It also bounds the expected
        gap between test loss and training loss. With several targets, or with classes each
        fitted against the rest, it is for each one's own loss.
    distance : float or None
        The most that the model can move, in the norm of its coefficients or kernel.
    norm : float or None
        The most that the model's own norm can be.
    """

    holds: bool
    reasons: tuple[str, ...] = ()
    bound: float | None = None
    distance: float | None = None
    norm: float | None = None

    def __bool__(self) -> bool:
        return self.holds

    def __str__(self) -> str:
        if self.holds:
            return (
                f"Replacing one training row changes no row's loss by more than {self.bound:.4g}."
            )
        return "\n- ".join(["No stability guarantee:", *self.reasons])


@dataclass(frozen=True)
class Premises:
    """What the theorem needs to know about a fit."""

    obstacles: tuple[str, ...]  # the conditions that the estimator's settings break
    loss: Loss
    n_rows: int
    schedule: Schedule
    stop: float
    kernel_bound: float | None  # if one is known without looking at the rows
    longest_row: float

    @classmethod
    def of(
        cls,
        problem: Problem,
        schedule: Schedule,
        stop: float,
        kernel_bound: float | None,
        obstacles: list[str],
    ) -> "Premises":
        """Note them, with a pass over the rows only if the theorem may apply."""
        n_rows = problem.n_used
        longest = math.nan if obstacles else problem.longest_row
        return cls(tuple(obstacles), problem.loss, n_rows, schedule, stop, kernel_bound, longest)

    def guarantee(self, kernel_bound: float | None) -> Guarantee:
        """Return the theorem's bounds for this κ, or why there are none."""
        if kernel_bound is not None:
            check_number("kernel_bound", kernel_bound, above=0)
        reasons, bound = list(self.obstacles), kernel_bound or self.kernel_bound
        if bound is None:
            reasons.append(
                "no bound on the length of a row is known beforehand; pass kernel_bound= to "
                "stability()"
            )
        elif not reasons:
            reasons += self._broken_by(bound)
        if reasons or bound is None:
            return Guarantee(False, tuple(reasons))
        # Only the sum of the rates enters the proof, and the bounds are proportional to it.
        time = float(self.schedule.elapsed(self.stop))
        bounds = Stability(self.loss, n_samples=self.n_rows, kernel_bound=bound)
        each = bounds.uniform_stability, bounds.iterate_distance, bounds.iterate_norm
        return Guarantee(True, (), *(float(of(1)) * time / bounds.rate for of in each))

    def _broken_by(self, bound: float) -> list[str]:
        reasons = []
        if self.longest_row > bound * _LENGTH_ROUNDING:
            reasons.append(
                f"a training row has length {self.longest_row:.7g}, over kernel_bound={bound:g}"
            )
        if needed := rate_within(self.schedule._peak, 2, self.loss.smoothness * bound**2):
            reasons.append(f"the theorem needs {needed}")
        if self.stop == math.inf:
            reasons.append("the bound grows with the steps, and stop is infinite")
        return reasons
