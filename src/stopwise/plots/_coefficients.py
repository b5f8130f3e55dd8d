"""Coefficients along the path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from stopwise._checks import check_count
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.model import Average
from stopwise._estimators.base import solution_of
from stopwise._estimators.fitted_path import NO_ITERATES
from stopwise._types import Array
from stopwise.plots._display import (
    Display,
    feature_names_of,
    fitted,
    mark_stop,
    name_line,
    target_index,
    use_step_axis,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# At most this many coefficients are drawn, since more would merge into a grey block.
_MOST_LINES = 200


@dataclass(eq=False, repr=False, kw_only=True)
class CoefficientPathDisplay(Display):
    """Each coefficient against the step. Those largest at the stop are named, the rest grey.

    Parameters
    ----------
    steps : ndarray of shape (n_steps,)
    coefs : ndarray of shape (n_steps, n_features)
        Only the 200 largest at the stop are drawn.
    stop : float
    feature_names : sequence of str, optional
    n_named : int, default=10
    """

    steps: Array
    coefs: Array
    stop: float
    feature_names: Sequence[str] | None = None
    n_named: int = 10

    def __post_init__(self) -> None:
        check_count("n_named", self.n_named, at_least=0)
        if self.feature_names is not None and len(self.feature_names) != self.coefs.shape[1]:
            raise ValueError(
                f"feature_names must name the {self.coefs.shape[1]} features; "
                f"got {len(self.feature_names)} names."
            )

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        target: int | None = None,
        feature_names: Sequence[str] | None = None,
        n_named: int = 10,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the path of a fitted linear model, up to 1,000 times its stop's sum of rates.

        Parameters
        ----------
        estimator : fitted StopRegressor or StopClassifier, or a Pipeline that ends in one
        target : int, optional
            Which target, if there are several; or which class, if there are over two.
        feature_names : sequence of str, optional
            By default, those of the columns that reached the model.
        n_named : int, default=10
            How many coefficients get a colour and a name.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        CoefficientPathDisplay
        """
        model = fitted(estimator)
        if (solution := solution_of(model)).fit.model.features.has_centres:
            raise ValueError("A kernel model has no coefficient for each feature to draw.")
        if (path := solution.curve.path) is None:
            raise AttributeError(NO_ITERATES)
        index = target_index(model, target)
        stop = float(np.broadcast_to(model.stop_, len(path.targets))[index])
        if isinstance(path, FilterPath):
            steps, coefs = _on_grid(path, index, stop)
        else:
            steps = path.checkpoints
            coefs = np.array([path.model(Average.single(k)).coef[index] for k in steps[:, None]])
        if scaling := solution.curve.scaling:
            coefs = scaling.widened(coefs) * scaling.factors
        names = feature_names_of(estimator) if feature_names is None else feature_names
        display = cls(steps=steps, coefs=coefs, stop=stop, feature_names=names, n_named=n_named)
        return display.plot(ax)

    def _draw(self, ax: "Axes") -> "list[Line2D]":
        # At step 0 all coefficients may be equal, so the end of the path breaks ties.
        at_stop = self.coefs[np.searchsorted(self.steps[:-1], self.stop)]
        order = np.lexsort((-np.abs(self.coefs[-1]), -np.abs(at_stop)))
        named, others = order[: self.n_named], order[self.n_named : _MOST_LINES]
        names = None if self.feature_names is None else list(self.feature_names)
        lines = ax.plot(self.steps, self.coefs[:, named])
        for line, feature in zip(lines, named, strict=True):
            name_line(line, f"x{feature}" if names is None else str(names[feature]))
        lines += ax.plot(self.steps, self.coefs[:, others], color="0.8", linewidth=0.6, zorder=1)
        mark_stop(ax, "stop", self.stop)
        use_step_axis(ax, self.steps)
        ax.set_ylabel("coefficient")
        return lines


def _on_grid(path: FilterPath, target: int, stop: float) -> tuple[Array, Array]:
    """Return a logarithmic grid of steps, and one target's coefficients there."""
    dynamics, start = path.dynamics, path.coef_path.start
    reach = dynamics.step_at(1e3 * dynamics.time(stop)) if stop else np.inf
    steps = np.union1d(dynamics.grid(min(reach, path.search_end), per_decade=16), stop)
    change = path.coef_path.change.select(slice(target, target + 1))
    coefs = change.at(dynamics.filter(steps[None]))[0]
    return steps, coefs if start is None else coefs + start[target]
