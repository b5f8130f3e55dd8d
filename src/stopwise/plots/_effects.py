"""What one column of a table, or a pair, does to a prediction."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stopwise._table.effects import as_text
from stopwise._types import Array
from stopwise.plots._axes import GUIDE, along_x, name_rows, shortened, write_in_full
from stopwise.plots._display import Display, fitted_table, name_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_FEWEST_FOR_A_LINE, _FEWEST_TO_TRIM = 4, 10
_MOST_LABELS, _MOST_LINES, _MOST_TICKS = 20, 8, 10


@dataclass(eq=False, repr=False, kw_only=True)
class EffectDisplay(Display):
    """A column's effect, as a curve or a point for each label. A pair has curves or a heat map.

    Parameters
    ----------
    values : list of ndarray
        For each of one column or two: numbers, dates, times of day, or labels as objects.
    names : list of str
    effects : ndarray
        With an axis for each column.
    band : ndarray of shape (2, n_values), optional
    counts : ndarray of shape (n_values,), optional
        Of many labels, the commonest are drawn.
    quantity : str, default="effect"
    neutral : float, default=0.0
        The effect of an average value, which is 1 for factors.
    """

    values: list[NDArray[Any]]
    names: list[str]
    effects: Array
    band: Array | None = None
    counts: NDArray[Any] | None = None
    quantity: str = "effect"
    neutral: float = 0.0

    @classmethod
    def from_estimator(
        cls, estimator: Any, column: Any, *, label: Any = None, ax: "Axes | None" = None
    ) -> Self:
        """Draw a table estimator's ``effect``. On a log scale, it draws the factors.

        Parameters
        ----------
        estimator : fitted TableRegressor or TableClassifier
        column : str or int, or a list of two
        label : one of ``classes_``, optional
            As for `TableClassifier.effect`.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        EffectDisplay
        """
        model = fitted_table(estimator)
        effect = model._effect(column, position := model._position(label))
        return cls(
            values=effect.shown,
            names=[encoder.column for encoder in effect.encoders],
            effects=effect.as_factors(effect.changes),
            band=None if effect.band is None else effect.as_factors(effect.band),
            counts=effect.counts,
            quantity="factor" if effect.base else f"effect on {model._quantity(position)}",
            neutral=1.0 if effect.base else 0.0,
        ).plot(ax)

    def _draw(self, ax: "Axes") -> "list[Line2D]":
        if len(self.values) == 1:
            return self._curve(ax) if is_curve(self.values[0]) else self._points(ax)
        along = int(len(self.values[1]) > len(self.values[0]))
        is_few = len(self.values[1 - along]) <= _MOST_LINES
        return self._curves(ax, along) if is_few and is_curve(self.values[along]) else self._map(ax)

    def _curve(self, ax: "Axes") -> "list[Line2D]":
        kept = on_curve(self.values[0])
        band = None if self.band is None else self.band[:, kept, None]
        lines = draw_curves(ax, self.values[0][kept], self.effects[kept, None], band, self.neutral)
        for effect in self.effects[pd.isna(self.values[0])]:
            ax.axhline(effect, label="a missing value", **GUIDE)
        self._name_axes(ax, self.names[0], self.quantity)
        return lines

    def _curves(self, ax: "Axes", along: int) -> "list[Line2D]":
        effects, kept = self.effects.T if along else self.effects, on_curve(self.values[along])
        lines = draw_curves(ax, self.values[along][kept], effects[kept], None, self.neutral)
        for line, text in zip(lines, _texts(self.values[1 - along]), strict=True):
            name_line(line, shortened(f"{self.names[1 - along]} = {text}"))
        self._name_axes(ax, self.names[along], self.quantity)
        return lines

    def _points(self, ax: "Axes") -> "list[Line2D]":
        sizes = np.abs(self.effects - self.neutral) if self.counts is None else self.counts
        shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LABELS])
        ax.axvline(self.neutral, color="0.75", linewidth=1)
        if self.band is not None:
            ax.hlines(range(len(shown)), *self.band[:, shown], alpha=0.4, linewidth=3)
        lines = ax.plot(self.effects[shown], range(len(shown)), "o")
        name_rows(ax, _texts(self.values[0][shown]))
        write_in_full(ax.xaxis, 5)
        rest = f" ({len(shown)} of {len(sizes):,} values)" * (len(shown) < len(sizes))
        self._name_axes(ax, self.quantity, self.names[0] + rest)
        return lines

    def _map(self, ax: "Axes") -> "list[Line2D]":
        from matplotlib.colors import CenteredNorm, LogNorm

        largest = np.exp(np.abs(np.log(self.effects)).max() + 1e-9) if self.neutral else 0
        norm = LogNorm(1 / largest, largest) if self.neutral else CenteredNorm()
        image = ax.imshow(self.effects.T, "RdBu_r", norm, aspect="auto", origin="lower")
        bar = ax.figure.colorbar(image, ax=ax)
        bar.set_label(shortened(self.quantity), parse_math=False)
        bar.minorticks_off()
        write_in_full(bar.ax.yaxis, 6)
        for axis, values in zip((ax.xaxis, ax.yaxis), self.values, strict=True):
            step = 1 if values.dtype == object else -(-len(values) // _MOST_TICKS)
            texts = list(map(shortened, _texts(values[::step])))
            slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if axis is ax.xaxis else {}
            axis.set_ticks(range(0, len(values), step), texts, parse_math=False, **slant)
        self._name_axes(ax, *self.names)
        return []

    @staticmethod
    def _name_axes(ax: "Axes", x: str, y: str) -> None:
        ax.set_xlabel(shortened(x), parse_math=False)
        ax.set_ylabel(shortened(y), parse_math=False)


def is_curve(values: NDArray[Any]) -> bool:
    """Say whether values are on a scale, and are enough for a line."""
    return values.dtype != object and int(pd.notna(values).sum()) >= _FEWEST_FOR_A_LINE


def on_curve(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the values to draw. A far least or greatest one would squeeze the others together."""
    if len(known := values[pd.notna(values)]) < _FEWEST_TO_TRIM:
        return np.asarray(pd.notna(values))
    margin = (known[-2] - known[1]) / 2
    return np.asarray((values >= known[1] - margin) & (values <= known[-2] + margin))


def draw_curves(
    ax: "Axes", values: NDArray[Any], effects: Array, band: Array | None, neutral: float = 0.0
) -> "list[Line2D]":
    """Draw (values, lines) effects, within any (2, values, lines) band."""
    x = along_x(ax, values[is_drawn := pd.notna(values)])
    ax.axhline(neutral, color="0.75", linewidth=1)
    lines = ax.plot(x, effects[is_drawn], marker="o", markersize=2.5)
    for line, ends in zip(lines, () if band is None else band[:, is_drawn].T, strict=False):
        ax.fill_between(x, *ends.T, color=line.get_color(), alpha=0.15, linewidth=0)
    write_in_full(ax.yaxis, 6)
    return lines


def _texts(values: NDArray[Any]) -> list[str]:
    return [text or "missing" for text in as_text(values, digits=4)]
