"""Exact risk curves: one split into bias and variance, or several schedules together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from stopwise._checks import check_option
from stopwise._types import Array
from stopwise.plots._display import Display, checked_target, mark_stop, name_line, use_step_axis
from stopwise.schedules import Schedule
from stopwise.theory import Risk, RiskCurve

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


@dataclass(eq=False, repr=False, kw_only=True)
class BiasVarianceDisplay(Display):
    """The excess risk against the step, with its squared bias, its variance and its minimum.

    Parameters
    ----------
    steps : ndarray of shape (n_steps,)
    curve : RiskCurve
    stop : float
    """

    steps: Array
    curve: RiskCurve
    stop: float

    @classmethod
    def from_risk(
        cls,
        risk: Risk,
        schedule: Schedule,
        *,
        max_steps: float | None = None,
        target: int | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the exact risk of a schedule.

        Parameters
        ----------
        risk : stopwise.theory.Risk
        schedule : Schedule
        max_steps : int, optional
            The last step to consider. By default, the curve runs until it settles.
        target : int, optional
            Which target, if there are several.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        BiasVarianceDisplay
        """
        risk = _of_target(risk, target)
        steps = risk.steps_to_plot(schedule, max_steps=max_steps)
        stop = risk.optimal_stop(schedule, max_steps=max_steps)
        return cls(steps=steps, curve=risk.at(schedule, steps), stop=stop).plot(ax)

    def _draw(self, ax: "Axes") -> "list[Line2D]":
        lines = ax.plot(self.steps, self.curve.total, "k", linewidth=2, label="risk")
        lines += ax.plot(self.steps, self.curve.bias, label="squared bias")
        lines += ax.plot(self.steps, self.curve.variance, label="variance")
        mark_stop(ax, "best stop", self.stop)
        use_step_axis(ax, self.steps)
        _use_risk_axis(ax, self.curve.total, self.curve.variance.max() or math.inf, room_below=10)
        return lines


@dataclass(eq=False, repr=False, kw_only=True)
class ScheduleComparisonDisplay(Display):
    """The excess risk of several schedules, with a dot at the least of each.

    Parameters
    ----------
    curves : dict of str to (ndarray, ndarray)
        Each schedule's name, with its steps or times, and its risks.
    against : {"step", "time"}, default="step"
        What the first of those arrays holds.
    """

    curves: Mapping[str, tuple[Array, Array]]
    against: str = "step"

    def __post_init__(self) -> None:
        check_option("against", self.against, ["step", "time"])
        if not self.curves:
            raise ValueError("There are no schedules to compare.")

    @classmethod
    def from_risk(
        cls,
        risk: Risk,
        schedules: Sequence[Schedule] | Mapping[str, Schedule] | Schedule,
        *,
        against: str = "step",
        max_steps: float | None = None,
        target: int | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the exact risk of each schedule.

        Parameters
        ----------
        risk : stopwise.theory.Risk
        schedules : list of Schedule, or dict of them by name
        against : {"step", "time"}, default="step"
            Time is the sum of the step sizes. Against it, all small-step schedules nearly agree.
        max_steps : int, optional
            The last step to consider. By default, each curve runs until it settles.
        target : int, optional
            Which target, if there are several.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        ScheduleComparisonDisplay
        """
        if isinstance(schedules, Schedule):
            schedules = [schedules]
        if not isinstance(schedules, Mapping):
            schedules = {f"{i}. {each._short_name}": each for i, each in enumerate(schedules, 1)}
        risk, curves = _of_target(risk, target), {}
        for name, schedule in schedules.items():
            steps = risk.steps_to_plot(schedule, max_steps=max_steps)
            times = risk._setting.dynamics(schedule, max_steps).times(steps)
            curves[name] = times if against == "time" else steps, risk.at(schedule, steps).total
        return cls(curves=curves, against=against).plot(ax)

    def _draw(self, ax: "Axes") -> "list[Line2D]":
        lines = []
        for name, (points, risks) in self.curves.items():
            lines += ax.plot(points, risks, marker="o", markevery=[risks.argmin()])
            name_line(lines[-1], str(name))
        points, risks = map(np.concatenate, zip(*self.curves.values(), strict=True))
        if self.against == "step":
            use_step_axis(ax, points)
        else:
            first = 10 ** math.floor(math.log10(points[points > 0].min()))
            ax.set_xscale("symlog", linthresh=first)
            ax.set(xlabel="time, the sum of the step sizes", xlim=(0, points.max()))
        _use_risk_axis(ax, risks, math.inf, room_below=1)
        return lines


def _of_target(risk: Risk, target: int | None) -> Risk:
    if not isinstance(risk, Risk):
        raise ValueError(f"risk must be a stopwise.theory.Risk; got {risk!r}.")
    each = risk._targets or [risk]
    return each[checked_target(target, len(each))]


def _use_risk_axis(ax: "Axes", risks: Array, also_shown: float, *, room_below: float) -> None:
    ax.set_ylabel("excess risk")
    if (top := risks.max()) > 0:
        bottom = max(min(risks.min(), also_shown), 1e-12 * top) / room_below
        margin = (top / bottom) ** 0.05 * 1.001
        ax.set(yscale="log", ylim=(bottom / margin, top * margin))
