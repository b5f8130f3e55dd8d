"""The report's plots, each as an SVG data URL. They are given no text of the user's."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import dates, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator, PercentFormatter
from numpy.typing import NDArray
from sklearn.base import is_regressor

from stopwise._summaries.report.classes import Calibration
from stopwise._table.outcomes import Outcomes
from stopwise._types import Array
from stopwise.losses import Squared
from stopwise.plots import HeldOutCurveDisplay

#: One for each class that is drawn. They stay distinct with the common kinds of colour blindness.
COLOURS = "#2166ac", "#e08214", "#1b9e77", "#8e4b9e"
MOST_POINTS = 3_000
_SHOWN_PAST_THE_STOP = 1_000
_LARGE, _SMALL = (4.4, 3.4), (3.3, 2.3)  # in inches
_GUIDE: dict[str, Any] = {"color": "0.35", "linewidth": 1, "linestyle": "--"}
_STYLE = {
    "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in COLOURS]})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.hashsalt": "stopwise",
}


def curve(estimator: Any) -> str:
    """Draw the held-out error against the step."""

    def draw(ax: Axes) -> None:
        display = HeldOutCurveDisplay.from_estimator(estimator, ax=Figure().subplots())
        # Cut the curve some way past the stop, as it can be flat for twenty orders of magnitude.
        is_shown = display.steps <= _SHOWN_PAST_THE_STOP * max(display.stop, 1)
        display.steps, display.losses = display.steps[is_shown], display.losses[is_shown]
        if isinstance(estimator.loss_, Squared) and is_regressor(estimator):
            display.losses, display.score_name = np.sqrt(display.losses), "held-out RMSE"
        display.plot(ax)

    return _picture(draw, _LARGE)


def predictions(outcomes: Outcomes) -> str:
    """Draw predicted against actual numbers."""

    def draw(ax: Axes) -> None:
        shown = np.random.default_rng(0).permutation(len(outcomes.y))[:MOST_POINTS]
        actual, predicted = outcomes.y[shown], outcomes.outputs[shown]
        opacity = float(np.clip(300 / len(shown), 0.2, 0.7))
        ax.scatter(actual, predicted, s=12, alpha=opacity, linewidths=0, rasterized=True)
        ax.axline((actual.mean(), actual.mean()), slope=1, **_GUIDE)
        ax.set(xlabel="actual", ylabel="predicted")
        _write_in_full(ax.xaxis, 5)
        _write_in_full(ax.yaxis, 6)

    return _picture(draw, _LARGE)


def calibration(curves: Sequence[Calibration]) -> str:
    """Draw how often each class occurs against its predicted probability."""

    def draw(ax: Axes) -> None:
        for predicted, observed, errors in curves:
            bars = errors if len(curves) == 1 else None
            ax.errorbar(predicted, observed, bars, marker="o", markersize=4, elinewidth=1)
        middle = float(curves[0].predicted.mean())
        ax.axline((middle, middle), slope=1, **_GUIDE)
        ax.set(xlabel="predicted probability", ylabel="share of rows with the class")
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_formatter(PercentFormatter(1))

    return _picture(draw, _LARGE)


def effect(values: NDArray[Any], changes: Array, limits: tuple[float, float]) -> str:
    """Draw a line for each column of `changes`. The values are numbers, dates or times of day."""

    def draw(ax: Axes) -> None:
        x = values / np.timedelta64(1, "D") if values.dtype.kind == "m" else values
        ax.axhline(0, color="0.75", linewidth=1)
        ax.plot(x, changes, marker="o", markersize=2.5)
        if values.dtype.kind == "M":
            ax.xaxis.set_major_locator(ticks := dates.AutoDateLocator(minticks=2, maxticks=5))  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
        elif values.dtype.kind == "m":
            ax.xaxis.set_major_locator(MultipleLocator(0.25))
            ax.xaxis.set_major_formatter(FuncFormatter(lambda day, _: f"{24 * day:02.0f}:00"))
            ax.set_xlim(0, 1)
        else:
            _write_in_full(
                ax.xaxis,
                5 if np.abs(values).max() < 1e5 else 4,
                is_whole=bool(np.all(values % 1 == 0)),
            )
        margin = 0.05 * (limits[1] - limits[0]) or 1
        ax.set_ylim(limits[0] - margin, limits[1] + margin)
        _write_in_full(ax.yaxis, 6)

    return _picture(draw, _SMALL)


def _write_in_full(axis: Any, n_intervals: int, *, is_whole: bool = False) -> None:
    """Label ticks with no offset or factor. Four digits have no comma, since they may be a year."""

    def text(value: float, _: int) -> str:
        is_long = max(np.abs(axis.get_view_interval())) >= 10_000
        return f"{value + 0:{',' if is_long else ''}.9g}".replace("-", "−")

    axis.set_major_locator(MaxNLocator(n_intervals, steps=[1, 2, 2.5, 5, 10], integer=is_whole))
    axis.set_major_formatter(FuncFormatter(text))


def _picture(draw: Callable[[Axes], None], size: tuple[float, float]) -> str:
    with style.context(["default", _STYLE]):
        figure = Figure(size, layout="constrained")
        draw(figure.subplots())
        figure.savefig(svg := io.BytesIO(), format="svg", dpi=200, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
