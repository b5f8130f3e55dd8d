"""The report's sections on columns: their ranking, their effects, and the pairs that interact."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stopwise._columns.encoders.base import Encoder
from stopwise._summaries.lines import Record
from stopwise._summaries.report import pictures
from stopwise._table.effects import Effect, as_text
from stopwise._table.ensemble import Ensemble
from stopwise._text import counted
from stopwise._types import Array
from stopwise.plots._effects import is_curve, on_curve

_MOST_RANKED, _MOST_PANELS, _MOST_LEVELS = 12, 6, 10
_LONG_LABEL = 20  # a panel with a longer one takes the page's width
_MOST_PAIRS, _LEAST_SHARE, _PAIR_VALUES = 5, 0.005, 5


class _Panel(NamedTuple):
    """A column's effects on each of the labels that are drawn."""

    encoder: Encoder
    values: NDArray[Any]
    changes: Array  # (values, labels)
    band: Array | None  # (2, values, 1), if there is one label

    @classmethod
    def of(cls, ensemble: Ensemble, index: int, labels: list[int]) -> "_Panel":
        first, *others = each = [Effect.of(ensemble, [index], label) for label in labels]
        (values,), changes = first.shown, np.transpose([own.changes for own in each])
        kept = on_curve(values) | pd.isna(values) if is_curve(values) else slice(None)
        band = None if others or first.band is None else first.band[:, kept, None]
        return cls(first.encoders[0], values[kept], changes[kept], band)


def ranking(measured: Record, clear: set[str]) -> dict[str, Any]:
    """Return a bar for each leading column, with lengths as shares of the longest."""
    shown, errors = [*measured["importances"].items()][:_MOST_RANKED], measured["importances_std"]
    longest = max(value + errors[name] for name, value in shown)

    def length(value: float) -> float:
        return max(value, 0) / longest if longest > 0 else 0

    bars = [
        {"name": name, "value": value, "is_clear": name in clear, "length": length(value)}
        | {"low": length(value - errors[name]), "high": length(value + errors[name])}
        for name, value in shown
    ]
    return {"bars": bars, "n_others": len(errors) - len(shown)}


def panels(ensemble: Ensemble, leading: list[str], labels: list[int]) -> list[dict[str, Any]]:
    """Return a picture or bars for each leading column. All pictures share a scale, as bars do."""
    indices = [own for own in map(ensemble.columns.index, leading) if _has_values(ensemble, own)]
    if not (each := [_Panel.of(ensemble, index, labels) for index in indices[:_MOST_PANELS]]):
        return []
    changes = np.concatenate([panel.changes.ravel() for panel in each])
    limits = min(changes.min(), 0), max(changes.max(), 0)
    return [
        {"name": panel.encoder.column, "largest": max(-limits[0], limits[1])}
        | (_line if is_curve(panel.values) else _bars)(panel, limits)
        for panel in each
    ]


def interactions(ensemble: Ensemble, label: int) -> dict[str, Any]:
    """Return a bar for each of the strongest pairs, and a table of the first one's joint effect."""
    strong = [own for own in ensemble.interactions.items() if own[1] >= _LEAST_SHARE][:_MOST_PAIRS]
    bars = [
        {"names": [ensemble.columns[own] for own in pair], "value": share}
        | {"length": share / strong[0][1]}
        for pair, share in strong
    ]
    if not (strong and all(_has_values(ensemble, own) for own in strong[0][0])):
        return {"bars": bars, "table": None}
    # The column with fewer values goes across, which suits a narrow page.
    pair = sorted(strong[0][0], key=lambda own: -len(ensemble.grids[own].values))
    effect = Effect.of(ensemble, pair, label, most=_PAIR_VALUES)
    table = {"names": [own.column for own in effect.encoders], "changes": effect.changes.tolist()}
    table |= {"labels": [as_text(own, digits=4) for own in effect.shown]}
    return {"bars": bars, "table": table | {"largest": np.abs(effect.changes).max() or 1}}


def _has_values(ensemble: Ensemble, index: int) -> bool:
    return len(ensemble.grids[index].values) > 0


def _line(panel: _Panel, limits: tuple[float, float]) -> dict[str, Any]:
    picture = pictures.effect(panel.values, panel.changes, panel.band, limits)
    missing = panel.changes[pd.isna(panel.values)].ravel().tolist()
    return {"picture": picture, "is_wide": False, "missing": missing}


def _bars(panel: _Panel, limits: tuple[float, float]) -> dict[str, Any]:
    """Show the values with the largest effects. Labels with no order are sorted by effect."""
    encoder, values, changes, _ = panel
    shown = np.sort(np.argsort(-np.abs(changes).max(axis=1), kind="stable")[:_MOST_LEVELS])
    if not (encoder.is_ordered or encoder.rises):
        shown = shown[np.argsort(-changes[shown, 0], kind="stable")]
    low, span, labels = limits[0], (limits[1] - limits[0]) or 1, as_text(values[shown], digits=10)
    levels = [
        {
            "label": label,
            "bars": [
                {"value": own, "start": (min(own, 0) - low) / span, "length": abs(own) / span}
                for own in of_label
            ],
        }
        for label, of_label in zip(labels, changes[shown].tolist(), strict=True)
    ]
    among = counted(len(values), "common word" if encoder.kind == "text" else "common value")
    return {
        "picture": None,
        "is_wide": any(len(label or "") > _LONG_LABEL for label in labels),
        "levels": levels,
        "zero": -low / span,
        "among": among if len(shown) < len(values) else None,
    }
