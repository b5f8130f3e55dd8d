"""What the displays share: their axes, and how they show steps, stops and names."""

import contextlib
import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from stopwise._estimators.base import BaseStopEstimator, solution_of
from stopwise._table.estimators.base import TableEstimator
from stopwise._types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


_INVISIBLE = "\N{ZERO WIDTH SPACE}"


class Display(ABC):
    """Data that can draw itself."""

    _legend_place: ClassVar[Any] = None  # by default, where Matplotlib finds room

    def plot(self, ax: "Axes | None" = None, **line_style: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new figure.
        **line_style
            Properties to set on the curves, such as ``linewidth``.

        Returns
        -------
        self
            With ``ax_``, ``figure_``, and the curves as ``lines_``.
        """
        if ax is None:
            try:
                from matplotlib import pyplot
            except ImportError as error:
                raise ImportError(
                    "stopwise.plots needs matplotlib: pip install 'stopwise[plot]'."
                ) from error
            _, ax = pyplot.subplots(layout="constrained")
        self.ax_, self.figure_, self.lines_ = ax, ax.figure, self._draw(ax)
        for line in self.lines_:
            line.set(**line_style)
        if ax.get_legend_handles_labels()[0]:
            for text in ax.legend(fontsize="small", loc=self._legend_place).get_texts():
                # Stop Matplotlib from reading a name that contains "$" as mathtext.
                text.set(text=text.get_text().removeprefix(_INVISIBLE), parse_math=False)
        return self

    @abstractmethod
    def _draw(self, ax: "Axes") -> "list[Line2D]": ...


def name_line(line: "Line2D", name: str) -> None:
    """Label a line with the user's text, which a legend would skip if it began with "_"."""
    line.set_label(_INVISIBLE + name if name.startswith("_") else name)


def fitted(estimator: Any) -> BaseStopEstimator:
    """Return a fitted stopwise estimator, which may end a pipeline, or be the best of a search."""
    best = getattr(estimator, "best_estimator_", estimator)
    model = best[-1] if isinstance(best, Pipeline) else best
    if not isinstance(model, BaseStopEstimator):
        raise ValueError(
            f"Expected a stopwise estimator, or a Pipeline that ends in one; got {model!r}."
        )
    check_is_fitted(model)
    return model


def fitted_table(estimator: Any) -> TableEstimator:
    """Return a fitted table estimator, which may be the best of a search."""
    if not isinstance(model := getattr(estimator, "best_estimator_", estimator), TableEstimator):
        raise ValueError(f"Expected a TableRegressor or a TableClassifier; got {model!r}.")
    check_is_fitted(model)
    return model


def feature_names_of(estimator: Any) -> Any:
    """Return the names of the columns that reach the model, if they are known."""
    best = getattr(estimator, "best_estimator_", estimator)
    if isinstance(best, Pipeline) and len(best) > 1:
        # Not every transformer can name its output.
        with contextlib.suppress(AttributeError):
            return best[:-1].get_feature_names_out()
    return getattr(fitted(best), "feature_names_in_", None)


def target_index(model: BaseStopEstimator, target: int | None) -> int:
    """Return which target, or which class, to show."""
    return checked_target(target, math.prod(solution_of(model).fit.target_shape))


def checked_target(target: int | None, n_targets: int) -> int:
    """Return the index that `target` gives. It may be None if there is only one."""
    if target not in range(n_targets) and (target is not None or n_targets > 1):
        raise ValueError(
            f"target must say which to show, from 0 to {n_targets - 1}; got {target!r}."
        )
    return int(target or 0)


def use_step_axis(ax: "Axes", steps: Array) -> None:
    """Put steps on a logarithmic axis that also shows step 0."""
    ax.set_xscale("symlog", linthresh=1, linscale=0.5)
    # Several displays may share the axes, so extend them to the last step of any.
    last = max(steps[np.isfinite(steps)].max(), np.nan_to_num(ax.dataLim.x1, posinf=0), 1)
    stride = 1 + int(np.log10(last)) // 6
    decades = np.arange(stride if stride > 1 else 0, np.log10(last) + 1e-9, stride)
    ax.set(xlabel="step", xticks=[0, *10**decades], xlim=(-0.1, last))
    ax.set_xticks([], minor=True)


def mark_stop(ax: "Axes", name: str, step: float, color: Any = "0.2") -> None:
    """Draw a vertical line at a stop, unless the stop is infinite."""
    if np.isfinite(step):
        label = f"{name}: {step:,.0f}" if step < 1e9 else f"{name}: {step:.3g}"
        ax.axvline(step, color=color, linestyle="--", linewidth=1, label=label)
