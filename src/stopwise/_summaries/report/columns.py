"""The report's sections on columns: their ranking, and a panel for each leading one's effect."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stopwise._columns.encoders.base import Encoder
from stopwise._summaries.lines import Record
from stopwise._summaries.report import pictures
from stopwise._table.ensemble import Ensemble
from stopwise._text import counted
from stopwise._types import Array

_MOST_RANKED, _MOST_PANELS, _MOST_LEVELS, _FEWEST_FOR_A_LINE = 12, 6, 10, 4
_FEWEST_TO_TRIM = 10
_LONG_LABEL = 20  # a panel with a longer one takes the page's width


class Effect(NamedTuple):
    """The mean output if every row had each of some values of a column, less the mean output."""

    values: NDArray[Any]  # as in a `Grid`
    changes: Array  # (values, labels)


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
    effects = []
    indices = map(ensemble.columns.index, leading)
    for index in [own for own in indices if len(ensemble.grids[own].values)][:_MOST_PANELS]:
        own = np.transpose([ensemble.effects(index, label) for label in labels])
        encoder, effect = ensemble.encoders[index], Effect(ensemble.grids[index].values, own)
        effects.append((encoder, _without_extremes(encoder, effect)))
    if not effects:
        return []
    changes = np.concatenate([effect.changes.ravel() for _, effect in effects])
    limits = min(changes.min(), 0), max(changes.max(), 0)
    return [
        {"name": encoder.column, "largest": max(-limits[0], limits[1])}
        | (_line if _is_line(encoder, effect) else _bars)(encoder, effect, limits)
        for encoder, effect in effects
    ]


def _is_line(encoder: Encoder, effect: Effect) -> bool:
    return encoder.is_ordered and int(pd.notna(effect.values).sum()) >= _FEWEST_FOR_A_LINE


def _without_extremes(encoder: Encoder, effect: Effect) -> Effect:
    """Leave out a least or greatest value that would squeeze the others into part of the axis."""
    if not _is_line(encoder, effect):
        return effect
    values = effect.values
    if len(known := values[~np.isnan(values)]) < _FEWEST_TO_TRIM:
        return effect
    margin = (known[-2] - known[1]) / 2
    is_far = (values < known[1] - margin) | (values > known[-2] + margin)
    return Effect(values[~is_far], effect.changes[~is_far])


def _line(encoder: Encoder, effect: Effect, limits: tuple[float, float]) -> dict[str, Any]:
    is_known = ~np.isnan(effect.values)
    picture = pictures.effect(
        encoder.shown(effect.values[is_known]), effect.changes[is_known], limits
    )
    missing = effect.changes[~is_known].ravel().tolist()
    return {"picture": picture, "is_wide": False, "missing": missing}


def _bars(encoder: Encoder, effect: Effect, limits: tuple[float, float]) -> dict[str, Any]:
    """Show the values with the largest effects. Labels are sorted by effect."""
    values, changes = effect
    shown = np.sort(np.argsort(-np.abs(changes).max(axis=1), kind="stable")[:_MOST_LEVELS])
    if not encoder.is_ordered:
        shown = shown[np.argsort(-changes[shown, 0], kind="stable")]
    low, span = limits[0], (limits[1] - limits[0]) or 1
    levels = [
        {
            "label": _label(encoder, values[index]),
            "bars": [
                {"value": own, "start": (min(own, 0) - low) / span, "length": abs(own) / span}
                for own in changes[index].tolist()
            ],
        }
        for index in shown
    ]
    among = counted(len(values), "common word" if encoder.kind == "text" else "common value")
    return {
        "picture": None,
        "is_wide": any(len(str(values[index])) > _LONG_LABEL for index in shown),
        "levels": levels,
        "zero": -low / span,
        "among": among if len(shown) < len(values) else None,
    }


def _label(encoder: Encoder, value: Any) -> str | None:
    """Return a value of a `Grid` as text, or None if it is missing."""
    if pd.isna(value):
        return None
    if (kind := encoder.shown(np.array([value])).dtype.kind) in "mM":
        text = str(np.datetime64(round(1_440 * value), "m")).replace("T", " ")
        return text[-5:] if kind == "m" else text.removesuffix(" 00:00")
    return f"{value:.10g}" if encoder.is_ordered else str(value)
