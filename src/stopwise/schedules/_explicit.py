"""Schedules given as a list of step sizes, directly or by a PyTorch scheduler."""

import copy
import math
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stopwise._checks import check_count, check_number, check_option
from stopwise._types import Array
from stopwise.schedules._varying import VaryingSchedule


@dataclass(repr=False, eq=False)
class Explicit(VaryingSchedule):
    """Any finite list of step sizes. Evaluating it costs one pass over the list.

    Parameters
    ----------
    values : array-like of shape (n_steps,)
        Non-negative step sizes, at least one of them positive.
    relative : bool, default=False
        Whether `values` are multiples of 1 / curvature.

    Examples
    --------
    >>> from stopwise.schedules import Explicit
    >>> Explicit([0.5, 0.25]).residual_factor([1, 2], 1.0)
    array([0.5  , 0.375])
    """

    values: ArrayLike
    relative: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        check_option("relative", self.relative, (True, False))
        values = np.array(self.values, dtype=np.float64)
        if values.ndim != 1 or not np.all(np.isfinite(values) & (values >= 0)) or not values.any():
            raise ValueError(
                "values must be a flat list of finite, non-negative step sizes, "
                f"at least one of them positive; got {values!r}."
            )
        self._values = values
        self._times = np.concatenate([[0], np.cumsum(values)])
        self._largest = float(values.max())

    @property
    def _n_steps(self) -> float:
        return float(len(self._values))

    @property
    def _is_relative(self) -> bool:
        return self.relative

    @property
    def _peak(self) -> float:
        return self._largest

    def _grows_by(self, step: float) -> bool:
        return bool(np.any(np.diff(self._values[: int(step)]) > 0))

    def _absolute_params(self, curvature: float) -> dict[str, Any]:
        return {"values": self._values / curvature, "relative": False}

    def _rates(self, steps: Array) -> Array:
        return self._values[steps.astype(np.intp) - 1]

    def _elapsed(self, steps: Array) -> Array:
        return self._times[steps.astype(np.intp)]


def from_torch(
    scheduler: Any, n_steps: int, *, ridge: float = 0.0, momentum: float = 0.0
) -> Explicit:
    """Return the next `n_steps` learning rates of a PyTorch scheduler, which is left as it was.

    They describe full-batch training that steps the scheduler after each step of the optimiser,
    on *half* the mean squared error. `torch.nn.MSELoss` is not halved, so for it use
    ``Explicit(2 * schedule.values)``, and half the weight decay as the ridge.

    Parameters
    ----------
    scheduler : torch.optim.lr_scheduler.LRScheduler
        Attached to `torch.optim.SGD`, with one rate for all parameters.
        A copy is stepped, so a `LambdaLR`'s function must depend on its argument alone.
    n_steps : int
        Number of steps to read.
    ridge : float, default=0.0
        The optimiser's ``weight_decay``. A schedule cannot carry that, so giving it here
        confirms that you pass the same ``ridge`` wherever you use the result.
    momentum : float, default=0.0
        The optimiser's ``momentum``, which likewise confirms that you pass it to `theory.forecast`.

    Returns
    -------
    Explicit

    Raises
    ------
    ValueError
        If the optimiser is not SGD with that ridge and momentum. With Adam or momentum the best
        stop can come a hundred times sooner than these rates would suggest.

    Examples
    --------
    >>> import torch
    >>> from stopwise.schedules import from_torch
    >>> optimizer = torch.optim.SGD(torch.nn.Linear(3, 1).parameters(), lr=0.4)
    >>> from_torch(torch.optim.lr_scheduler.StepLR(optimizer, 2, gamma=0.5), 5).rates(5)
    array([0.4, 0.4, 0.2, 0.2, 0.1])
    """
    check_count("n_steps", n_steps)
    check_number("ridge", ridge)
    check_number("momentum", momentum)
    _check_scheduler(scheduler)
    # Step a copy of the scheduler. It shares the weights, which may be large and are never changed.
    groups = scheduler.optimizer.param_groups
    copied = copy.deepcopy(scheduler, {id(p): p for group in groups for p in group["params"]})
    rates = [_rate(copied.optimizer.param_groups, ridge, momentum)]
    with warnings.catch_warnings():
        # PyTorch warns if the scheduler steps before the optimiser, which we never step.
        warnings.filterwarnings("ignore", r".*`optimizer\.step\(\)`")
        while len(rates) < n_steps:
            copied.step()
            rates.append(_rate(copied.optimizer.param_groups, ridge, momentum))
    return Explicit(np.array(rates))


def _check_scheduler(scheduler: Any) -> None:
    from torch.optim import SGD, lr_scheduler

    if not isinstance(scheduler, lr_scheduler.LRScheduler):
        raise ValueError(
            "from_torch needs a scheduler from torch.optim.lr_scheduler; got a "
            f"{type(scheduler).__name__}. For an optimiser without one, use Constant(lr)."
        )
    if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
        raise ValueError(
            "The rates of ReduceLROnPlateau depend on the run, so they cannot be read ahead. "
            "Record them while training, and pass them to Explicit."
        )
    if type(scheduler.optimizer) is not SGD:
        raise ValueError(
            f"The optimiser is {type(scheduler.optimizer).__name__}, but only torch.optim.SGD "
            "itself is known to take the plain steps that the theory describes. With an adaptive "
            "method, the best stop can come a hundred times sooner."
        )


def _rate(groups: list[dict[str, Any]], ridge: float, momentum: float) -> float:
    """Return the next step's learning rate. Raise if the step is not plain gradient descent."""
    for group in groups:
        if not math.isclose(group["momentum"], momentum):
            raise ValueError(
                f"The optimiser has momentum={group['momentum']:g}, which changes the best stop, "
                f"but momentum={momentum:g}. Pass the optimiser's to from_torch, and to "
                "theory.forecast. For OneCycleLR or CyclicLR, also set cycle_momentum=False."
            )
        if momentum and group["dampening"]:
            raise ValueError("The optimiser has dampening, which no forecast describes.")
        if group["maximize"]:
            raise ValueError("The optimiser has maximize=True, so it does not descend.")
    rates = {float(group["lr"]) for group in groups}
    decays = {float(group["weight_decay"]) for group in groups}
    if len(rates) > 1 or len(decays) > 1:
        raise ValueError(
            "The optimiser's parameter groups differ in lr or weight_decay, but a schedule has "
            "one rate, and a ridge one strength, for all coefficients."
        )
    if not math.isclose(decay := decays.pop(), ridge):
        raise ValueError(
            f"The optimiser has weight_decay={decay:g}, which is a ridge, but ridge={ridge:g}. "
            f"Pass ridge={decay:g} to from_torch, and also wherever you use its result."
        )
    return rates.pop()
