"""A schedule as a PyTorch scheduler. Importing this module imports PyTorch."""

from typing import Any

import numpy as np
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from stopwise.schedules._base import Schedule


class Scheduler(LRScheduler):  # type: ignore[misc]
    """Sets absolute rates. It leaves ``initial_lr`` alone, which other schedulers multiply."""

    def __init__(self, optimizer: Optimizer, schedule: Schedule, loss_factor: float) -> None:
        self._schedule, self._loss_factor = schedule, loss_factor
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        step, schedule = self.last_epoch + 1.0, self._schedule
        rate = float(schedule._rates(np.array([step]))[0]) if step <= schedule.n_steps else 0.0
        return [rate / self._loss_factor] * len(self.optimizer.param_groups)

    def state_dict(self) -> dict[str, Any]:
        """Return the position without the schedule, which ``torch.load`` would refuse."""
        ours = "_schedule", "_loss_factor"
        return {key: value for key, value in super().state_dict().items() if key not in ours}
