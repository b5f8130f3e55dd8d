"""The curve that chose a model's stop."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from stopwise._solve.settings import PUBLIC_RULES
from stopwise._types import Array
from stopwise.plots._display import Display, fitted, mark_stop, name_line, use_step_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_MOST_NAMED = 10


@dataclass(eq=False, repr=False, kw_only=True)
class HeldOutCurveDisplay(Display):
    """The held-out error against the step, with the stop.

    Parameters
    ----------
    steps : ndarray of shape (n_steps,)
    losses : ndarray of shape (n_steps,) or (n_steps, n_targets)
    stop : float or ndarray of shape (n_targets,)
    score_name : str, default="held-out mean squared error"
    name : str, optional
    """

    steps: Array
    losses: Array
    stop: Any
    score_name: str = "held-out mean squared error"
    name: str | None = None

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, name: str | None = None, ax: "Axes | None" = None
    ) -> Self:
        """Draw the curve from which a fitted model's stop was chosen.

        Parameters
        ----------
        estimator : fitted stopwise estimator, or a Pipeline that ends in one
        name : str, optional
            What the legend calls the curve, to tell models apart on shared axes.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        HeldOutCurveDisplay
        """
        model = fitted(estimator)
        path = model.path_
        if not path.steps.size:
            raise ValueError("A compact model keeps no curve. Plot the model that it came from.")
        if np.isnan(path.losses).all():
            raise ValueError(
                f"This model's rule, {model.rule_!r}, scored no curve. Fit with stop='auto' to "
                "see the held-out error."
            )
        title = getattr(PUBLIC_RULES.get(model.rule_), "_title", None)
        score_name = title or f"held-out {model.loss_._title}"
        if model.scoring not in (None, model.loss_._scoring):
            name_of_score = model.scoring if isinstance(model.scoring, str) else "score"
            score_name = f"minus the held-out {name_of_score}"
        return cls(
            steps=path.steps, losses=path.losses, stop=model.stop_, score_name=score_name, name=name
        ).plot(ax)

    def _draw(self, ax: "Axes") -> "list[Line2D]":
        curves = np.reshape(self.losses, (len(self.steps), -1))
        stops = np.broadcast_to(self.stop, curves.shape[1]).astype(np.float64)
        earlier = ax.get_ylim() if ax.lines else None
        lines = ax.plot(self.steps, curves)
        at_stops = curves[np.searchsorted(self.steps, stops), np.arange(len(stops))]
        if len(lines) == 1 and self.name is not None:
            name_line(lines[0], self.name)
        elif 1 < len(lines) <= _MOST_NAMED:
            for target, line in enumerate(lines):
                name_line(line, f"{self.name or ''} target {target}".strip())
        if len(set(stops)) == 1:
            mark_stop(ax, "stop", stops[0], lines[0].get_color() if len(lines) == 1 else "0.2")
        else:
            ax.plot(stops, at_stops, "o", color="0.2", markersize=4, label="stops")
        use_step_axis(ax, self.steps)
        ax.set_ylabel(self.score_name)

        if (least := np.nanmin(curves)) < 0:  # a negated score, which the scaling below cannot take
            return lines
        # Limit the y-axis, or extreme late values would flatten the curve around the stop.
        top, low = max(curves[0].max(), at_stops.max()), max(least, at_stops.min() / 10)
        most = np.nanmax(curves)
        if top > 30 * low > 0:
            ax.set(yscale="log", ylim=(low / 1.5, 1.5 * min(most, 3 * top)))
        elif most > 2 * top:
            ax.set_ylim(low - top / 20, 2 * top)
        if earlier:  # the axes already had a curve, so widen the limits to show both
            bottom = min(earlier[0], low / 1.05) if earlier[0] > 0 else low / 1.5
            ax.set_ylim(bottom, max(earlier[1], 1.05 * top))
        return lines
