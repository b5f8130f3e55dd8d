"""The report's plots, each as an SVG data URL. They are given no text of the user's."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.base import is_regressor

from stopwise._table.outcomes import Outcomes
from stopwise._types import Array
from stopwise.losses import Squared
from stopwise.plots import CalibrationDisplay, HeldOutCurveDisplay, PredictionDisplay
from stopwise.plots._effects import draw_curves

#: One for each class that is drawn. They stay distinct with the common kinds of colour blindness.
COLOURS = "#2166ac", "#e08214", "#1b9e77", "#8e4b9e"
_SHOWN_PAST_THE_STOP = 1_000
_LARGE, _SMALL = (4.4, 3.4), (3.3, 2.3)  # in inches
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
    return _picture(PredictionDisplay(actual=outcomes.y, predicted=outcomes.outputs).plot, _LARGE)


def calibration(outcomes: Outcomes, labels: Sequence[int]) -> str:
    """Draw the mean outcome against the mean prediction, for a number or for each class."""
    curves = list(map(outcomes.calibration, labels))
    return _picture(
        CalibrationDisplay(curves=curves, has_classes=outcomes.has_classes).plot, _LARGE
    )


def effect(
    values: NDArray[Any], changes: Array, band: Array | None, limits: tuple[float, float]
) -> str:
    """Draw a line for each column of `changes`. The values are numbers, dates or times of day."""

    def draw(ax: Axes) -> None:
        draw_curves(ax, values, changes, band)
        margin = 0.05 * (limits[1] - limits[0]) or 1
        ax.set_ylim(limits[0] - margin, limits[1] + margin)

    return _picture(draw, _SMALL)


def _picture(draw: Callable[[Axes], object], size: tuple[float, float]) -> str:
    with style.context(["default", _STYLE]):
        figure = Figure(size, layout="constrained")
        draw(figure.subplots())
        figure.savefig(svg := io.BytesIO(), format="svg", dpi=200, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
