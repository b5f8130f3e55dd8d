"""Stopping where the error on held-out rows is least."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from stopwise._engines.model import Blend
from stopwise._engines.path import Limit, Path
from stopwise._engines.problem import Splits
from stopwise._types import Array
from stopwise.stopping._averaging import best_average
from stopwise.stopping._rule import Choice, Request
from stopwise.stopping._search import earliest_minimum

# With more stops than this to find, search coarsely: each probe is a product with all targets.
_MANY_STOPS = 64
# A minimum is believed once the path is known to this many times its elapsed time.
_MARGIN = 3.0
# A curve may fall again unless it has risen this clearly, with this share in its second half.
_CLEAR_RISE, _RECENT = 1.01, 0.05
# A fall deserves a warning if it is this share of the error, and the fit is not exact already.
_NOTABLE_FALL, _EXACT_FIT = 1e-5, 1e-12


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
        end = path.search_end
        grid = dynamics.grid(end, per_decade)
        losses = losses_at(grid[None])
        stop = earliest_minimum(losses_at, grid, losses, probes=probes, digits=digits)

        times = dynamics.times(grid)
        halfway = losses[:, np.searchsorted(times, times[-1] / 2, side="right") - 1]
        last, lowest = losses[:, -1], losses.min(axis=1)
        has_turned = (last >= _CLEAR_RISE * lowest) & (last - halfway >= _RECENT * (last - lowest))
        least_fall = _NOTABLE_FALL * last + _EXACT_FIT * losses[:, 0]
        is_falling = (last == lowest) & (halfway - last > least_fall)

        request = shortfall = None
        if (needed := _MARGIN * dynamics.time(stop.max())) > times[-1]:
            request = Request(needed / times[-1], insists=True)
        elif end == 0 or not has_turned.all():
            request = Request(_MARGIN, insists=False)
        if is_falling.any() and (end == path.horizon or end < path.settled):
            shortfall = "The held-out error was still falling"
        elif request and end == path.horizon and path.limit is Limit.CONDITIONING:
            shortfall = "Some directions in X may be too faint to have been learnt"
        return Choice(stop, np.union1d(grid, stop), request, shortfall)

    def blend(self, path: Path, choice: Choice) -> Blend:
        """Return the best average of iterates, or the best iterate."""
        if self.average:
            return best_average(path, choice.steps, choice.stop)
        return Blend.single(choice.stop)

    def _losses(self, path: Path, steps: Array) -> Array:
        losses = path.losses(steps)
        return losses if self.per_target else losses.mean(axis=0, keepdims=True)
