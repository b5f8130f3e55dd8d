"""Ticks for the values of a table's columns."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GUIDE: dict[str, Any] = {"color": "0.35", "linewidth": 1, "linestyle": "--"}
_LONGEST_LABEL = 32


def write_in_full(axis: Any, n_intervals: int, *, is_whole: bool = False) -> None:
    """Label ticks with no offset or factor. Four digits have no comma, since they may be a year."""
    from matplotlib.ticker import FuncFormatter, MaxNLocator

    def text(value: float, _: int) -> str:
        is_long = max(np.abs(axis.get_view_interval())) >= 10_000
        return f"{value + 0:{',' if is_long else ''}.9g}".replace("-", "−")

    axis.set_major_locator(MaxNLocator(n_intervals, steps=[1, 2, 2.5, 5, 10], integer=is_whole))
    axis.set_major_formatter(FuncFormatter(text))


def along_x(ax: "Axes", values: NDArray[Any]) -> NDArray[Any]:
    """Give the x axis ticks for numbers, dates or times of day. Return where to draw each."""
    from matplotlib import dates
    from matplotlib.ticker import FuncFormatter, MultipleLocator

    if values.dtype.kind == "M":
        ax.xaxis.set_major_locator(ticks := dates.AutoDateLocator(minticks=2, maxticks=5))  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
        return np.asarray(dates.date2num(values))  # type: ignore[no-untyped-call]
    if values.dtype.kind == "m":
        ax.xaxis.set_major_locator(MultipleLocator(0.25))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda day, _: f"{24 * day:02.0f}:00"))
        ax.set_xlim(0, 1)
        return np.asarray(values / np.timedelta64(1, "D"))
    n_intervals = 5 if np.abs(values).max() < 1e5 else 4
    write_in_full(ax.xaxis, n_intervals, is_whole=bool(np.all(values % 1 == 0)))
    return values


def name_rows(ax: "Axes", names: list[str]) -> None:
    """Write the user's text down the y axis, from the top, and never as mathematics."""
    ax.set_yticks(range(len(names)), list(map(shortened, names)), parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)


def shortened(text: object) -> str:
    """Return text on one line, short enough to leave room for the picture."""
    line = " ".join(str(text).split())
    return line if len(line) <= _LONGEST_LABEL else line[: _LONGEST_LABEL - 1] + "…"
