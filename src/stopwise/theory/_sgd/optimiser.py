"""One step of PyTorch's SGD, as a linear map of the error, the velocity and the gradient."""

import math
from dataclasses import dataclass

import numpy as np

from stopwise._checks import check_count, check_number, check_option
from stopwise._types import Array, Indices


@dataclass(frozen=True)
class Optimiser:
    """The settings of a run, apart from its rates."""

    n_rows: int
    momentum: float = 0.0
    nesterov: bool = False
    batch_size: int | None = None
    reshuffle: bool = False
    drop_last: bool = False

    def __post_init__(self) -> None:
        check_number("momentum", self.momentum)
        if self.momentum >= 1:
            raise ValueError(f"momentum must be at least 0 and below 1; got {self.momentum!r}.")
        check_option("nesterov", self.nesterov, [True, False])
        check_option("reshuffle", self.reshuffle, [True, False])
        check_option("drop_last", self.drop_last, [True, False])
        if self.drop_last and not self.reshuffle:
            raise ValueError("drop_last is for batches from epochs. Give reshuffle=True too.")
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size)
            if self.batch_size > self.n_rows:
                raise ValueError(
                    f"batch_size must be at most the {self.n_rows:,} rows of X; got "
                    f"{self.batch_size:,}."
                )

    @property
    def has_noise(self) -> bool:
        return self.batch_size not in (None, self.n_rows)

    @property
    def epoch(self) -> int:
        """The steps in a pass over the rows. The last batch may be smaller, as in a DataLoader."""
        batches = self.n_rows / (self.batch_size or self.n_rows)
        return math.floor(batches) if self.drop_last else math.ceil(batches)

    def batch_sizes(self, steps: Indices) -> Array:
        """Return the rows in each of these steps, which are counted from 0."""
        size = self.batch_size or self.n_rows
        left = self.n_rows - size * (steps % self.epoch) if self.reshuffle else math.inf
        return np.asarray(np.minimum(np.full(len(steps), float(size)), left))

    @property
    def move(self) -> tuple[float, float]:
        """The factors on the old velocity and on the gradient, in the direction of a step."""
        return (self.momentum**2, 1 + self.momentum) if self.nesterov else (self.momentum, 1.0)

    @property
    def limit(self) -> float:
        """The largest product of rate and curvature at which full batches converge."""
        return 2 * (1 + self.momentum) / (1 + 2 * self.momentum * self.nesterov)

    def first_moments(self, rates: Array) -> Array:
        """Return (steps, 2, 3) maps from [error, velocity, gradient] to the next two of those."""
        maps = np.zeros((len(rates), 2, 3))
        maps[:, 0, 0], maps[:, 0, 1:] = 1, -np.outer(rates, self.move)
        maps[:, 1, 1:] = self.momentum, 1
        return maps

    def second_moments(self, rates: Array) -> Array:
        """Return (steps, 3, 6) maps from [ee, ev, vv, eg, vg, gg] to the next three of those."""
        maps, rows, columns = self.first_moments(rates), [0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2]
        outer = maps[:, rows[:3], :, None] * maps[:, columns[:3], None, :]
        both = (outer + outer.swapaxes(2, 3))[..., rows, columns]
        return np.asarray(both / np.where(np.equal(rows, columns), 2, 1))
