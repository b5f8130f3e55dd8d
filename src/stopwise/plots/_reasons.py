"""Which columns matter to a table estimator, over all rows and in one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from stopwise._checks import check_count
from stopwise.plots._axes import GUIDE, name_rows, shortened, write_in_full
from stopwise.plots._display import Display, fitted_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_RISES, _FALLS = "#b2452b", "#2166ac"


@dataclass(eq=False, repr=False, kw_only=True)
class ImportanceDisplay(Display):
    """The largest importances, with one standard error each way. Grey ones may be zero.

    Parameters
    ----------
    importances, errors : Series
        With the largest first.
    n_shown : int, default=15
    """

    importances: pd.Series
    errors: pd.Series
    n_shown: int = 15

    def __post_init__(self) -> None:
        check_count("n_shown", self.n_shown)

    @classmethod
    def from_estimator(cls, estimator: Any, *, n_shown: int = 15, ax: "Axes | None" = None) -> Self:
        """Draw a table estimator's ``importances_``.

        Parameters
        ----------
        estimator : fitted TableRegressor or TableClassifier
        n_shown : int, default=15
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        ImportanceDisplay
        """
        model = fitted_table(estimator)
        own = cls(importances=model.importances_, errors=model.importances_std_, n_shown=n_shown)
        return own.plot(ax)

    def _draw(self, ax: "Axes") -> "list[Line2D]":
        shown, errors = self.importances.iloc[: self.n_shown], self.errors.iloc[: self.n_shown]
        colours = np.where(shown > 2 * errors, _FALLS, "#a9b4c4")
        ax.barh(range(len(shown)), shown, xerr=errors, color=colours, error_kw={"linewidth": 1})
        name_rows(ax, list(shown.index))
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:z.6g}%")
        ax.set_xlabel("rise in held-out loss when shuffled")
        return []


@dataclass(eq=False, repr=False, kw_only=True)
class ExplanationDisplay(Display):
    """The steps from the baseline to one row's prediction, with the largest first.

    Parameters
    ----------
    contributions : Series
        Under the text to show for each.
    baseline : float
    quantity : str, default="prediction"
        What they add up to.
    n_shown : int, default=10
        The other columns are drawn as one.
    """

    contributions: pd.Series
    baseline: float
    quantity: str = "prediction"
    n_shown: int = 10

    def __post_init__(self) -> None:
        check_count("n_shown", self.n_shown)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        row: Any,
        *,
        label: Any = None,
        n_shown: int = 10,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw what a table estimator's ``explain`` says of one row.

        Parameters
        ----------
        estimator : fitted TableRegressor or TableClassifier
        row : data frame of one row, Series or dict
        label : one of ``classes_``, optional
            As for `TableClassifier.explain`.
        n_shown : int, default=10
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        ExplanationDisplay
        """
        model = fitted_table(estimator)
        rows = model._rows(row.to_frame().T.infer_objects() if isinstance(row, pd.Series) else row)
        if len(rows.index) != 1:
            raise ValueError(f"An explanation is drawn for one row; got {len(rows.index):,}.")
        position, size = model._position(label), model._exposure(rows, None)[0]
        cells = [column.as_written().iloc[0] for column in rows.columns]
        names = [
            f"{column.name} = {_rounded(cell)}"
            for column, cell in zip(rows.columns, cells, strict=True)
        ]
        values = size * rows.contributions(position, np.arange(1))[0]
        return cls(
            contributions=pd.Series(values, names),
            baseline=size * rows.ensemble.baseline(position),
            quantity=model._quantity(position),
            n_shown=n_shown,
        ).plot(ax)

    def _draw(self, ax: "Axes") -> "list[Line2D]":
        steps = self.contributions.sort_values(key=np.abs, ascending=False, kind="stable")
        if (n_others := len(steps) - self.n_shown) > 1:
            rest = pd.Series({f"{n_others:,} other columns": steps.iloc[self.n_shown :].sum()})
            steps = pd.concat([steps.iloc[: self.n_shown], rest])
        ends, colours = self.baseline + steps.cumsum(), np.where(steps > 0, _RISES, _FALLS)
        ax.use_sticky_edges = False
        ax.barh(range(len(steps)), steps, left=ends - steps, color=colours)
        name_rows(ax, list(steps.index))
        write_in_full(ax.xaxis, 5)
        ax.set_xlabel(shortened(self.quantity), parse_math=False)
        return [
            ax.axvline(self.baseline, label=f"baseline: {_rounded(self.baseline)}", **GUIDE),
            ax.axvline(end := ends.iloc[-1], label=f"this row: {_rounded(end)}", color="k", lw=1),
        ]


def _rounded(cell: Any) -> str:
    """Write a cell, with a fraction cut to four digits."""
    if pd.isna(cell) or cell == "":
        return "missing"
    if pd.isna(number := pd.to_numeric(str(cell), errors="coerce")) or "." not in str(cell):
        return str(cell)
    return f"{number:.0f}" if 1e3 <= abs(number) < 1e15 else f"{number:.4g}"
