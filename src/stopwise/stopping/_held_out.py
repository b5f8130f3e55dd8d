"""Stopping where the error on held-out rows is least."""

from dataclasses import dataclass, replace

import numpy as np

from stopwise._engines.filter_path import FilterPath
from stopwise._engines.interpolation import can_interpolate, interpolated_losses
from stopwise._engines.model import Average
from stopwise._engines.problem import Splits
from stopwise._search import interpolated_minimum
from stopwise.stopping._averaging import best_average
from stopwise.stopping._least import has_many_stops, judged, least
from stopwise.stopping._rule import Choice

_NAME = "held-out error"


@dataclass(frozen=True)
class LeastHeldOutError:
    """Searches the whole path, step 0 included, for the least pooled held-out error."""

    splits: Splits
    per_target: bool
    average: bool
    n_rows: float

    def choose(self, path: FilterPath) -> Choice:
        """Return the best steps so far, and ask for more path if better ones may follow."""
        if has_many_stops(path, per_target=self.per_target) and can_interpolate(path):
            grid = path.dynamics.grid(path.search_end, per_decade=12)
            losses = interpolated_losses(path, grid)
            stop = interpolated_minimum(grid, losses, digits=2)
            choice = judged(_NAME, path, grid, losses, stop, np.union1d(grid, stop))
        else:
            choice = least(_NAME, path.losses, path, per_target=self.per_target)
        return replace(choice, n_rows=self.n_rows)

    def blend(self, path: FilterPath, choice: Choice) -> Average:
        """Return the best average of iterates, or the best iterate."""
        return best_average(path, choice) if self.average else Average.single(choice.stop)
