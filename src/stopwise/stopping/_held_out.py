"""Stopping where the error on held-out rows is least."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from stopwise._engines.model import Blend
from stopwise._engines.path import Path
from stopwise._engines.problem import Splits
from stopwise._types import Array
from stopwise.schedules._base import MAX_STEP
from stopwise.stopping._averaging import best_average
from stopwise.stopping._rule import Choice, Request
from stopwise.stopping._search import earliest_minimum

# With more stops than this to find, search coarsely: each probe is a product with all targets.
_MANY_STOPS = 64
# A minimum is believed once the path is known to this many times its elapsed time.
_MARGIN = 3.0


@dataclass(frozen=True)
class LeastHeldOutError:
    """Searches the whole path, step 0 included, for the least pooled held-out error."""

    splits: Splits
    per_target: bool
    average: bool

    def choose(self, path: Path) -> Choice:
        """Return the best steps so far, and ask for more path if better ones may follow."""
        dynamics, losses_at = path.dynamics, partial(self._losses, path)
        is_coarse = self.per_target and len(path.targets) > _MANY_STOPS
        per_decade, probes, digits = (4, 1, 2) if is_coarse else (12, 3, 6)
        end = min(path.horizon, path.settled)
        grid = dynamics.grid(end, per_decade)
        losses = losses_at(grid[None])
        stop = earliest_minimum(losses_at, grid, losses, probes=probes, digits=digits)

        times = dynamics.times(grid)
        earlier = losses[:, np.searchsorted(times, times[-1] / 2, side="right") - 1]
        last, lowest = losses[:, -1], losses.min(axis=1)
        request = None
        if (needed := _MARGIN * dynamics.time(stop.max())) > times[-1]:
            request = Request(needed / times[-1], insists=True)
        elif end == 0 or np.any((last < 1.01 * lowest) | (last - earlier < (last - lowest) / 20)):
            # A curve that is flat, or has barely turned, may fall again.
            request = Request(_MARGIN, insists=False)

        is_falling = (last == lowest) & (earlier - last > 1e-5 * last + 1e-12 * losses[:, 0])
        is_cut_short = (end == path.horizon or end > MAX_STEP / 2) and is_falling.any()
        shortfall = "The held-out error was still falling" if is_cut_short else None
        return Choice(stop, np.union1d(grid, stop), request, shortfall)

    def blend(self, path: Path, choice: Choice) -> Blend:
        """Return the best average of iterates, or the best iterate."""
        if self.average:
            return best_average(path, choice.steps, choice.stop)
        return Blend.single(choice.stop)

    def _losses(self, path: Path, steps: Array) -> Array:
        losses = path.losses(steps)
        return losses if self.per_target else losses.mean(axis=0, keepdims=True)
