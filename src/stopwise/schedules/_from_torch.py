"""Reading the rates of a PyTorch scheduler, and checking that its optimiser takes our steps."""

import copy
import math
import warnings
from typing import Any

import numpy as np

from stopwise._checks import check_count, check_number, check_option
from stopwise.schedules._base import loss_factor
from stopwise.schedules._explicit import Explicit

# The options of SGD. The first six are checked, and the rest change only how a step is computed.
_KNOWN = {
    *("lr", "weight_decay", "momentum", "nesterov", "dampening", "maximize"),
    *("foreach", "fused", "differentiable"),
}


def from_torch(
    scheduler: Any,
    n_steps: int,
    *,
    mse_outputs: int | None = None,
    ridge: float = 0.0,
    momentum: float = 0.0,
    nesterov: bool = False,
) -> Explicit:
    """Return the next `n_steps` learning rates of a PyTorch scheduler, which is left as it was.

    They describe training that steps the scheduler after each step of the optimiser. A schedule
    holds only rates, so giving `ridge`, `momentum` and `nesterov` here confirms that you pass the
    same values wherever you use the result.

    Parameters
    ----------
    scheduler : torch.optim.lr_scheduler.LRScheduler
        Attached to `torch.optim.SGD`, with one rate for all parameters.
        A copy is stepped, so a `LambdaLR`'s function must depend on its argument alone.
    n_steps : int
        Number of steps to read.
    mse_outputs : int, optional
        If the loss is `torch.nn.MSELoss`, the model's number of outputs. By default the loss is
        *half* the squared error, summed over the outputs and averaged over the rows.
    ridge : float, default=0.0
        The penalty that the optimiser's ``weight_decay`` amounts to. Without `mse_outputs`, they
        are equal. If it is wrong, the error gives the right value.
    momentum : float, default=0.0
        The optimiser's ``momentum``.
    nesterov : bool, default=False
        The optimiser's ``nesterov``.

    Returns
    -------
    Explicit

    Raises
    ------
    ValueError
        If the optimiser is not SGD with those options. With Adam or momentum the best stop can
        come a hundred times sooner than these rates would suggest. Also for `ReduceLROnPlateau`,
        whose rates depend on the run, for ``maximize``, and for momentum that has ``dampening``
        or is left from earlier steps.

    Examples
    --------
    >>> import torch
    >>> from stopwise.schedules import from_torch
    >>> optimizer = torch.optim.SGD(torch.nn.Linear(3, 1).parameters(), lr=0.4)
    >>> scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2, gamma=0.5)
    >>> from_torch(scheduler, 5).rates(5)
    array([0.4, 0.4, 0.2, 0.2, 0.1])
    >>> from_torch(scheduler, 5, mse_outputs=1).rates(5)
    array([0.8, 0.8, 0.4, 0.4, 0.2])
    """
    check_count("n_steps", n_steps)
    check_number("ridge", ridge)
    check_number("momentum", momentum)
    check_option("nesterov", nesterov, (True, False))
    factor = loss_factor(mse_outputs)
    _check_scheduler(scheduler)
    buffers = (own.get("momentum_buffer") for own in scheduler.optimizer.state.values())
    if momentum and any(buffer is not None for buffer in buffers):
        raise ValueError(
            "The optimiser has momentum from earlier steps, but a forecast starts at rest. Call "
            "from_torch before training, or on a new optimiser."
        )
    # Step a copy of the scheduler. It shares the weights, which may be large and are never changed.
    groups = scheduler.optimizer.param_groups
    copied = copy.deepcopy(scheduler, {id(p): p for group in groups for p in group["params"]})
    rates = np.empty(n_steps)
    with warnings.catch_warnings():
        # PyTorch warns if the scheduler steps before the optimiser, which we never step.
        warnings.filterwarnings("ignore", r".*`optimizer\.step\(\)`")
        for step in range(n_steps):
            if step:
                copied.step()
            for group in copied.optimizer.param_groups:  # a scheduler may change any option
                _check_direction(group, momentum, nesterov)
            rates[step] = factor * _rate(copied.optimizer.param_groups, ridge, factor)
    return Explicit(rates)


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
    if type(optimizer := scheduler.optimizer) is not SGD:
        raise ValueError(
            f"The optimiser is {type(optimizer).__name__}, but only torch.optim.SGD "
            "itself is known to take the plain steps that the theory describes. With an adaptive "
            "method, the best stop can come a hundred times sooner."
        )
    if newer := [name for name in optimizer.defaults.keys() - _KNOWN if optimizer.defaults[name]]:
        raise ValueError(f"The optimiser has the option {newer[0]}, which stopwise does not know.")


def _check_direction(group: dict[str, Any], momentum: float, nesterov: bool) -> None:
    """Raise unless a parameter group steps downhill, with this momentum."""
    if not math.isclose(group["momentum"], momentum):
        raise ValueError(
            f"The optimiser has momentum={group['momentum']:g}, which changes the best stop, "
            f"but momentum={momentum:g}. Pass the optimiser's to from_torch, and to "
            "theory.forecast. For OneCycleLR or CyclicLR, also set cycle_momentum=False."
        )
    if momentum and bool(group["nesterov"]) != nesterov:
        raise ValueError(
            f"The optimiser has nesterov={not nesterov}, which changes its steps and its largest "
            f"stable rate. Pass nesterov={not nesterov} to from_torch, and to theory.forecast."
        )
    if momentum and group["dampening"]:
        raise ValueError("The optimiser has dampening, which no forecast describes.")
    if group["maximize"]:
        raise ValueError("The optimiser has maximize=True, so it does not descend.")


def _rate(groups: list[dict[str, Any]], ridge: float, factor: float) -> float:
    """Return the groups' one learning rate. Raise unless their weight decay is this ridge."""
    rates = {float(group["lr"]) for group in groups}
    decays = {float(group["weight_decay"]) for group in groups}
    if len(rates) > 1 or len(decays) > 1:
        raise ValueError(
            "The optimiser's parameter groups differ in lr or weight_decay, but a schedule has "
            "one rate, and a ridge one strength, for all coefficients."
        )
    if not math.isclose(own := (decay := decays.pop()) / factor, ridge):
        raise ValueError(
            f"The optimiser has weight_decay={decay:g}, which is a ridge, but ridge={ridge:g}. "
            f"Pass ridge={own:.12g} to from_torch, and also wherever you use its result."
        )
    return rates.pop()
