"""Whether stopping early can beat running to the end (Theorems 5 to 8)."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np

from stopwise._checks import as_count
from stopwise._search import first_step
from stopwise._types import Array, Mask
from stopwise.schedules import Schedule
from stopwise.schedules._base import MAX_STEP
from stopwise.theory._conditions import no_overshoot
from stopwise.theory._setting import Setting


@dataclass(frozen=True, eq=False)
class Verdict:
    """What the theorems say about stopping early. `Risk.verdict` returns it; it prints as text.

    A direction's Φ falls from 1, and its risk is least when Φ equals its threshold. Stopping early
    helps if Φ ends below the threshold in every direction that affects risk, and cannot if in none.

    Attributes
    ----------
    conclusion : {"beneficial", "not beneficial", "undecided"}
        Beneficial means that an earlier step, which may be 0, has less risk than the schedule's
        limit. Not beneficial means that risk never rises.
    reason : str
        The argument, or the condition that fails.
    theorem : {5, 6, 7, 8} or None
        The theorem that decided.
    assumption : {3, 4} or None
        3 for known coefficients, with a test covariance that shares its eigenvectors with X'X;
        4 for an isotropic error at the start; None if the theorems do not apply.
    stop_range : (int, int) or None
        If beneficial, bounds on the best stop, inclusive.
    eigenvalues : ndarray of shape (n_features,)
    weights : ndarray of shape (n_features,)
        The test rows' variance along each direction. Those with none do not affect the risk.
    thresholds : ndarray of shape (n_features,)
        Each direction's best Φ. NaN if the theorems do not apply.
    limits : ndarray of shape (n_features,)
        Each direction's Φ at the schedule's end.
    overfits : ndarray of bool of shape (n_features,)
        Which directions affect the risk, and end below their thresholds.
    """

    conclusion: Literal["beneficial", "not beneficial", "undecided"]
    reason: str
    theorem: int | None = None
    stop_range: tuple[float, float] | None = None
    assumption: int | None = field(kw_only=True)
    eigenvalues: Array = field(kw_only=True, repr=False)
    weights: Array = field(kw_only=True, repr=False)
    thresholds: Array = field(kw_only=True, repr=False)
    limits: Array = field(kw_only=True, repr=False)
    overfits: Mask = field(kw_only=True, repr=False)

    def __str__(self) -> str:
        source = f" (Theorem {self.theorem}, Assumption {self.assumption})" if self.theorem else ""
        return f"{self.conclusion}{source}: {self.reason}"

    def __bool__(self) -> bool:
        raise TypeError("A verdict has three values. Compare its conclusion with 'beneficial'.")


def decide(setting: Setting, schedule: Schedule) -> Verdict:
    """Return the verdict on a schedule in absolute rates."""
    curvatures, relevant = setting.eigenvalues + setting.ridge, setting.affects_risk
    end = schedule.n_steps
    broken = setting.why_not_separable() or no_overshoot(schedule, curvatures.max())
    # Compare logarithms, which differ even where Φ and its threshold both round to 0 or to 1.
    log_thresholds = -np.log1p(np.full_like(curvatures, np.nan) if broken else setting.snr)
    limits = schedule._product(np.array([end]), curvatures)[0]
    overfits = relevant & (limits.log < log_thresholds) & (setting.noise_var > 0)
    verdict = partial(
        Verdict,
        assumption=None if broken else 4 if setting.is_isotropic else 3,
        eigenvalues=setting.eigenvalues.copy(),
        weights=setting.weights.copy(),
        thresholds=np.exp(log_thresholds),
        limits=limits.value(),
        overfits=overfits,
    )
    if broken:
        return verdict("undecided", f"The theorems need {broken}. {_ADVICE}")

    theorem, n_matter = 7 if setting.is_isotropic else 5, np.count_nonzero(relevant)
    if not overfits.any():
        reason = "No direction goes past its best point, so the risk never rises."
        return verdict("not beneficial", reason, theorem + 1)
    if (n_overfit := np.count_nonzero(overfits)) < n_matter:
        reason = f"Of the {n_matter} directions that matter, {n_overfit} go past their best point"
        return verdict("undecided", f"{reason}, and the others stop short of it. {_ADVICE}")

    first, last = _crossings(schedule, curvatures[relevant], log_thresholds[relevant])
    low, high = as_count(max(first - 1, 0)), as_count(last)
    if not _moves_after(schedule, last, curvatures[relevant]):
        # The end is then among the candidates, and the theorem does not say which is best.
        steps = np.array([low, max(high - 1, 0), end], dtype=np.float64)
        *before, at_end = setting.of_descent(schedule, steps).total
        if min(before) >= at_end * (1 - 1e-12):
            reason = "Every direction goes past its best point, but none moves after the last has"
            return verdict("undecided", f"{reason}, so the end may be the best. {_ADVICE}")
    reason = "Every direction goes past its best point, and the end is not the best step."
    where = f"at step {low:,}" if low == high else f"between steps {low:,.15g} and {high:,.15g}"
    return verdict("beneficial", f"{reason} The risk is least {where}.", theorem, (low, high))


_ADVICE = "The exact curve still decides: see optimal_stop."


def _crossings(
    schedule: Schedule, eigenvalues: Array, log_thresholds: Array
) -> tuple[float, float]:
    """Return the steps by which the first direction, and the last, reach their thresholds."""

    def have_crossed(steps: Array) -> Mask:
        for_first, for_last = schedule._product(steps, eigenvalues).log <= log_thresholds
        return np.array([for_first.any(), for_last.all()])

    steps = first_step(have_crossed, np.full(2, float(min(schedule.n_steps, MAX_STEP))))
    return float(steps[0]), float(steps[1]) if have_crossed(steps)[1] else math.inf


def _moves_after(schedule: Schedule, step: float, eigenvalues: Array) -> bool:
    steps = np.array([min(step, MAX_STEP), schedule.n_steps])
    then, at_end = schedule._product(steps, eigenvalues).log
    # A rate of 1 / s takes Φ to zero up to rounding. Later changes in Φ are not real movement.
    is_solved = (schedule._peak * eigenvalues > 1 - 1e-9) & (then < math.log(1e-15))
    return bool(np.any((at_end < then) & ~is_solved))
