"""Schedules made of other schedules."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from stopwise._checks import check_count
from stopwise._types import Array, Mask
from stopwise.schedules._base import Schedule
from stopwise.schedules._preconditioned import Preconditioned
from stopwise.schedules._product import Product


@dataclass(repr=False, eq=False)
class Cyclic(Schedule):
    """The first `period` steps of a schedule, repeated without end.

    Parameters
    ----------
    base : Schedule
        The schedule to restart.
    period : int
        Steps in each cycle.

    Examples
    --------
    >>> from stopwise.schedules import Cyclic, Exponential
    >>> Cyclic(Exponential(1.0, 0.5), 2).rates(3)
    array([1. , 0.5, 1. ])
    """

    base: Schedule
    period: int

    def __post_init__(self) -> None:
        check_count("period", self.period)
        _check_part(self.base, self.period)
        if not self.base._elapsed(np.array([float(self.period)]))[0]:
            raise ValueError(f"The first {self.period} step(s) of {self.base!r} are all zero.")

    @property
    def _is_relative(self) -> bool:
        return self.base._is_relative

    @property
    def _peak(self) -> float:
        return self.base._peak

    def _grows_by(self, step: float) -> bool:
        return self.base._grows_by(min(step, self.period)) or _grows_after(self, self.period, step)

    def _absolute_params(self, curvature: float) -> dict[str, Any]:
        return {"base": self.base.resolve(curvature)}

    def _rates(self, steps: Array) -> Array:
        return self.base._rates((steps - 1) % self.period + 1)

    def _flows(self, steps: Array) -> Mask:
        return self.base._flows((steps - 1) % self.period + 1)

    def _elapsed(self, steps: Array) -> Array:
        cycles, partial_and_whole = self._in_cycles(steps)
        times = self.base._elapsed(partial_and_whole)
        return np.asarray(cycles * times[-1] + times[:-1])

    def _product(self, steps: Array, eigenvalues: Array) -> Product:
        cycles, partial_and_whole = self._in_cycles(steps)
        products = self.base._product(partial_and_whole, eigenvalues)
        return products[-1].repeated(cycles) * products[:-1]

    def _in_cycles(self, steps: Array) -> tuple[Array, Array]:
        """Return each count's number of whole cycles, and the steps left over after them.

        The period is appended to the latter, so that one call on `base` also gives a whole cycle.
        """
        left_over = np.where(np.isinf(steps), 0, steps) % self.period
        return (steps - left_over) / self.period, np.append(left_over, float(self.period))


@dataclass(repr=False, eq=False)
class Chain(Schedule):
    """Schedules one after another, each from its own first step.

    Parameters
    ----------
    stages : list of (Schedule, int)
        Each schedule with its number of steps. The last number may be ``math.inf``.

    Examples
    --------
    >>> import math
    >>> from stopwise.schedules import Chain, Constant
    >>> Chain([(Constant(0.1), 2), (Constant(0.5), math.inf)]).rates(3)
    array([0.1, 0.1, 0.5])
    """

    stages: Sequence[tuple[Schedule, float]]

    def __post_init__(self) -> None:
        stages = self.stages if isinstance(self.stages, Sequence) else []
        if not stages or not all(isinstance(s, Sequence) and len(s) == 2 for s in stages):
            raise ValueError(f"stages must list (schedule, n_steps) pairs; got {self.stages!r}.")
        for number, (schedule, length) in enumerate(stages, start=1):
            if number < len(stages) or length != math.inf:
                check_count(f"n_steps of stage {number}", length)
            _check_part(schedule, length)

    @property
    def n_steps(self) -> float:
        return float(sum(length for _, length in self.stages))

    @property
    def _is_relative(self) -> bool:
        return any(schedule._is_relative for schedule, _ in self.stages)

    @property
    def _peak(self) -> float:
        return max(schedule._peak for schedule, _ in self.stages)

    def _grows_by(self, step: float) -> bool:
        stages = self._taken_in_each_stage(np.array(step))
        boundaries = accumulate(length for _, length in self.stages[:-1])
        return any(part._grows_by(float(taken)) for part, taken in stages) or any(
            _grows_after(self, boundary, step) for boundary in boundaries
        )

    def _absolute_params(self, curvature: float) -> dict[str, Any]:
        return {"stages": [(part.resolve(curvature), length) for part, length in self.stages]}

    def _rates(self, steps: Array) -> Array:
        rates = np.empty(steps.shape)
        for schedule, taken in self._taken_in_each_stage(steps):
            rates[taken > 0] = schedule._rates(taken[taken > 0])
        return rates

    def _flows(self, steps: Array) -> Mask:
        flows = np.empty(steps.shape, dtype=bool)
        for schedule, taken in self._taken_in_each_stage(steps):
            flows[taken > 0] = schedule._flows(taken[taken > 0])
        return flows

    def _elapsed(self, steps: Array) -> Array:
        times = [part._elapsed(taken) for part, taken in self._taken_in_each_stage(steps)]
        return np.asarray(np.sum(times, axis=0))

    def _product(self, steps: Array, eigenvalues: Array) -> Product:
        product = Product.empty(len(steps), len(eigenvalues))
        for schedule, taken in self._taken_in_each_stage(steps):
            product *= schedule._product(taken, eigenvalues)
        return product

    def _taken_in_each_stage(self, steps: Array) -> Iterator[tuple[Schedule, Array]]:
        """Yield each stage's schedule, and how many of the first `steps` steps fall in it."""
        before = 0.0
        for schedule, length in self.stages:
            yield schedule, np.clip(steps - before, 0, float(length))
            before += length


def _grows_after(schedule: Schedule, boundary: float, last: float) -> bool:
    """Say whether step `boundary` + 1 is at most `last`, and is larger than step `boundary`."""
    return boundary < last and bool(
        np.diff(schedule._rates(np.array([boundary, boundary + 1.0])))[0] > 0
    )


def _check_part(schedule: object, n_steps: float) -> None:
    if not isinstance(schedule, Schedule):
        raise ValueError(f"Expected a schedule such as Constant(0.1); got {schedule!r}.")
    if isinstance(schedule, Preconditioned):
        raise ValueError("Preconditioned applies to all steps. Put the other schedules inside it.")
    schedule._check_reaches(n_steps)
