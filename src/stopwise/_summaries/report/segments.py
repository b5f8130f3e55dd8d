"""The report's errors by segment: the rows, split by each of the leading columns in turn."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from stopwise._table.effects import as_text
from stopwise._table.ensemble import Ensemble
from stopwise._table.outcomes import Outcomes
from stopwise._types import Array, Indices

_MOST_COLUMNS, _MOST_SEGMENTS, _RANGES = 4, 8, 5
_FEWEST_ROWS = 10  # A smaller segment would say little, and would show its rows' targets.


def segments(
    ensemble: Ensemble, outcomes: Outcomes, places_of: Callable[[int], Indices], leading: list[str]
) -> list[dict[str, Any]]:
    """Return a table for each leading column, given the rows' places in each column's grid."""
    indices = map(ensemble.columns.index, leading)
    kinds, tables = [encoder.kind for encoder in ensemble.encoders], []
    figures, exposures = _figures(ensemble, outcomes), outcomes.weights * outcomes.exposure
    for index in [own for own in indices if kinds[own] not in ("text", "vector")][:_MOST_COLUMNS]:
        places = places_of(index)
        names, numbers = _split(ensemble, index, places)
        rows: list[dict[str, Any]] = []
        for number, name in enumerate(names):
            if (is_in := (numbers[places] == number) & (exposures > 0)).sum() >= _FEWEST_ROWS:
                weights = outcomes.weights[is_in] / exposures[is_in].sum()
                means = [float(own[is_in] @ weights) for own in figures.values()]
                rows.append({"label": name, "rows": int(is_in.sum()), "figures": means})
        if len(rows) > 1:
            largest = max(abs(own) for row in rows for own in row["figures"])
            name = ensemble.columns[index]
            tables.append({"name": name, "titles": list(figures), "rows": rows, "largest": largest})
    return tables


def _figures(ensemble: Ensemble, outcomes: Outcomes) -> dict[str, Array]:
    """Return what is averaged in each segment, for each row."""
    y, outputs = outcomes.y, outcomes.outputs
    if not outcomes.has_classes:
        means = {"Actual": y, "Predicted": outputs}
        # The size of a rare count's error says only how rare it is.
        return means if ensemble.loss._power else means | {"Off by": np.abs(y - outputs)}
    accuracy = {"Accuracy": 1.0 * (outputs.argmax(axis=1) == y)}
    if outputs.shape[1] > 2 or not ensemble.loss._gives_probabilities:
        return accuracy
    return {"Actual": 1.0 * (y == 1), "Predicted": outcomes.chances(1)} | accuracy


def _split(ensemble: Ensemble, index: int, places: Indices) -> tuple[list[str | None], Indices]:
    """Return the segments' names, and the segment of each place. The last is that of -1."""
    encoder, values = ensemble.encoders[index], ensemble.grids[index].values
    counts = np.bincount(places + 1, minlength=len(values) + 1)[1:]
    if not (encoder.is_ordered and len(values) > _MOST_SEGMENTS):
        shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_SEGMENTS])
        numbers = np.full(len(values) + 1, len(shown))
        numbers[shown] = np.arange(len(shown))
        return [*as_text(encoder.shown(values[shown]), digits=4), "(others)"], numbers
    known = values[pd.notna(values)]
    totals = np.cumsum(counts[: len(known)])
    cuts = np.unique(totals.searchsorted(totals[-1] * np.arange(1, _RANGES) / _RANGES))
    cuts = cuts[cuts < len(known) - 1]
    edges = (known[cuts] + known[cuts + 1]) / 2  # as a row's place is its nearest value
    is_whole = encoder.kind == "number" and not np.any(known % 1)
    ends, starts = (
        as_text(encoder.shown(np.floor(edges) + step if is_whole else edges), digits=4)
        for step in (0, 1)
    )
    between = (
        f"{low} to {high}" if low != high else low
        for low, high in zip(starts, ends[1:], strict=False)
    )
    names = [f"up to {ends[0]}", *between, f"from {starts[-1]}", None] if ends else ["any", None]
    numbers = np.full(len(values) + 1, len(cuts) + 1)
    numbers[: len(known)] = cuts.searchsorted(np.arange(len(known)))
    return names, numbers
