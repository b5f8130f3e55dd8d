"""The spectral filter of a model, compared with that of ridge."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from stopwise._engines.filters import Descent, Filter
from stopwise._estimators.base import solution_of
from stopwise._types import Array
from stopwise.plots._display import Display, fitted, target_index
from stopwise.schedules import Schedule
from stopwise.theory._inputs import as_absolute, as_spectrum, as_step
from stopwise.theory._ridge import matching_ridge

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


@dataclass(eq=False, repr=False, kw_only=True)
class FilterDisplay(Display):
    """The fraction of the least-squares solution that descent and ridge keep, by eigenvalue.

    Parameters
    ----------
    points : ndarray of shape (n_points,)
        Positive eigenvalues at which the filter is known, ascending.
    learnt : ndarray of shape (n_points,)
        Descent's fraction at each of `points`. Without a ridge it is 1 - Φ.
    eigenvalues : ndarray of shape (n_eigenvalues,)
        The data's eigenvalues within that range, which are marked along the axis.
    ridge : float
        The penalty to compare with. The ``from_`` methods match the degrees of freedom.
    """

    points: Array
    learnt: Array
    eigenvalues: Array
    ridge: float

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, target: int | None = None, ax: "Axes | None" = None
    ) -> Self:
        """Draw the filter of a fitted model, which may be an average of iterates.

        Parameters
        ----------
        estimator : stopwise estimator fitted by the spectral engine, or a Pipeline that ends in one
        target : int, optional
            Which target, if there are several.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        FilterDisplay
        """
        model = fitted(estimator)
        if (solution := solution_of(model).with_spectrum).eigenvalues is None:
            raise ValueError(
                "A filter needs the eigenvalues. Only engine='spectral' knows them, and they are "
                "not kept when each target has learned its own rates."
            )
        return cls._of(solution.filter, solution.eigenvalues, target_index(model, target)).plot(ax)

    @classmethod
    def from_schedule(
        cls, schedule: Schedule, step: float, eigenvalues: ArrayLike, *, ax: "Axes | None" = None
    ) -> Self:
        """Draw the filter of one iterate of unpenalised descent.

        Parameters
        ----------
        schedule : Schedule
        step : int or math.inf
        eigenvalues : array-like of shape (n_eigenvalues,)
            Those of X'X/n, such as ``Risk.eigenvalues``. Zeros are left out.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        FilterDisplay
        """
        values = np.sort(as_spectrum(eigenvalues))[::-1]
        schedule, values = as_absolute(schedule, values[0]), values[values > 0]
        return cls._of(Descent(schedule, as_step(schedule, step)), values).plot(ax)

    @classmethod
    def _of(cls, filter: Filter, eigenvalues: Array, target: int = 0) -> Self:
        if not eigenvalues.size:
            raise ValueError("There is no positive eigenvalue, and so no filter to draw.")
        ridges = matching_ridge(filter, eigenvalues)
        nearest = ridges[row := min(target, len(ridges) - 1)]  # targets may share one filter
        # A kernel's eigenvalues span many decades. Skip those where the filter is nearly zero.
        lowest = max(eigenvalues.min() / 10, min(nearest, eigenvalues.max()) / 1e3)
        points = np.geomspace(lowest, eigenvalues.max(), 400)
        learnt = points * filter.factors(points).gain.reshape(-1, len(points))[row]
        shown = eigenvalues[eigenvalues >= lowest]
        return cls(points=points, learnt=learnt, eigenvalues=shown, ridge=nearest)

    def _draw(self, ax: "Axes") -> "list[Line2D]":
        points, label = self.points, f"ridge at alpha / n = {self.ridge:.3g}"
        lines = ax.plot(points, self.learnt, label="gradient descent")
        lines += ax.plot(points, points / (points + self.ridge), "--", label=label)
        ax.plot(self.eigenvalues, 0 * self.eigenvalues, "|", color="0.2", label="eigenvalues")
        ax.set(xscale="log", xlabel="eigenvalue", ylabel="share learnt")
        return lines
