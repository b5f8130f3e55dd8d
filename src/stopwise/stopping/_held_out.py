"""Stopping where the error on held-out rows is least."""

from dataclasses import dataclass

from stopwise._engines.filter_path import FilterPath
from stopwise._engines.model import Blend
from stopwise._engines.problem import Splits
from stopwise.stopping._averaging import best_average
from stopwise.stopping._least import least
from stopwise.stopping._rule import Choice


@dataclass(frozen=True)
class LeastHeldOutError:
    """Searches the whole path, step 0 included, for the least pooled held-out error."""

    splits: Splits
    per_target: bool
    average: bool

    def choose(self, path: FilterPath) -> Choice:
        """Return the best steps so far, and ask for more path if better ones may follow."""
        return least("held-out error", path.losses, path, per_target=self.per_target)

    def blend(self, path: FilterPath, choice: Choice) -> Blend:
        """Return the best average of iterates, or the best iterate."""
        return best_average(path, choice) if self.average else Blend.single(choice.stop)
