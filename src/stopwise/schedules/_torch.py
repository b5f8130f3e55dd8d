"""Reading the step sizes of a PyTorch scheduler."""

import copy
import math
import warnings
from typing import Any

import numpy as np

from stopwise._checks import check_count, check_number
from stopwise.schedules._explicit import Explicit


def from_torch(scheduler: Any, n_steps: int, *, ridge: float = 0.0) -> Explicit:
    """Return the next `n_steps` learning rates of a PyTorch scheduler, which is left as it was.

    They describe full-batch training that steps the scheduler after each step of the optimiser,
    on *half* the mean squared error. `torch.nn.MSELoss` is not halved, so for it use
    ``Explicit(2 * schedule.values)``, and half the weight decay as the ridge.

    Parameters
    ----------
    scheduler : torch.optim.lr_scheduler.LRScheduler
        Attached to `torch.optim.SGD` without momentum, with one rate for all parameters.
        A copy is stepped, so a `LambdaLR`'s function must depend on its argument alone.
    n_steps : int
        Number of steps to read.
    ridge : float, default=0.0
        The optimiser's ``weight_decay``. A schedule cannot carry that, so giving it here
        confirms that you pass the same ``ridge`` wherever you use the result.

    Returns
    -------
    Explicit

    Raises
    ------
    ValueError
        If the optimiser is not plain gradient descent. With Adam or momentum the best stop can
        come a hundred times sooner than these rates would suggest.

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
    _check_kind(scheduler)
    # The copy shares the model's weights, which may be large, and which it never touches.
    groups = scheduler.optimizer.param_groups
    twin = copy.deepcopy(scheduler, {id(p): p for group in groups for p in group["params"]})
    rates = [_rate(twin.optimizer.param_groups, ridge)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*`optimizer\.step\(\)`")  # which we never call
        while len(rates) < n_steps:
            twin.step()
            rates.append(_rate(twin.optimizer.param_groups, ridge))
    return Explicit(np.array(rates))


def _check_kind(scheduler: Any) -> None:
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


def _rate(groups: list[dict[str, Any]], ridge: float) -> float:
    """Return the rate of the coming step, unless that is not a step of plain descent."""
    for group in groups:
        if group["momentum"]:
            raise ValueError(
                f"The optimiser has momentum={group['momentum']:g}, which the theory does not "
                "describe, and which makes the best stop much earlier. Set momentum=0, and for "
                "OneCycleLR or CyclicLR also cycle_momentum=False."
            )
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
