"""The forecast of a run of SGD."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from stopwise.plots._display import Display, mark_stop, use_step_axis
from stopwise.theory import Forecast

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_FEWEST_STEPS = 10


@dataclass(eq=False, repr=False, kw_only=True)
class ForecastDisplay(Display):
    """The expected errors of a run, its best stop, and the test error of any suggested schedule.

    Parameters
    ----------
    forecast : stopwise.theory.Forecast
    """

    forecast: Forecast

    @classmethod
    def from_forecast(cls, forecast: Forecast, *, ax: "Axes | None" = None) -> Self:
        """Draw the result of `theory.forecast`.

        Parameters
        ----------
        forecast : stopwise.theory.Forecast
            Of the whole curve from step 0, as when ``steps`` is one number.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        ForecastDisplay
        """
        if not isinstance(forecast, Forecast):
            raise ValueError(f"Expected the result of theory.forecast; got {forecast!r}.")
        if (steps := forecast.steps).min() > 0 or len(steps) <= min(steps.max(), _FEWEST_STEPS):
            raise ValueError(
                "This forecast has too few steps to draw. For the whole curve, give "
                f"theory.forecast one number as steps, such as {steps.max()}."
            )
        return cls(forecast=forecast).plot(ax)

    def _draw(self, ax: "Axes") -> "list[Line2D]":
        own, order = self.forecast, self.forecast.steps.argsort()
        highest = 2 * own.test[order[0]]  # so that a run that diverges leaves the picture
        curves = {"new rows": own.test, "training rows": own.train}
        curves |= {"new rows, suggested schedule": own.suggested.test} if own.suggested else {}
        lines = [
            ax.plot(own.steps[order], errors[order].clip(max=10 * highest), style, label=name)[0]
            for (name, errors), style in zip(curves.items(), ["C0-", "C0:", "C1-"], strict=False)
        ]
        mark_stop(ax, "best stop", own.best_step)
        use_step_axis(ax, own.steps.astype(float))
        bottom, top = ax.get_ylim()
        ax.set(ylabel="mean squared error", ylim=(max(bottom, 0), min(top, highest or top)))
        return lines
