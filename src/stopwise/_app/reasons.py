"""The columns of ``predict --explain``: each row's largest reasons."""

from typing import Any

import numpy as np
import pandas as pd

from stopwise._app import console
from stopwise._app.models.base import SavedModel
from stopwise._columns.column import Column
from stopwise._text import counted
from stopwise._types import Array, Indices, Matrix

# Rows are explained in about a hundred blocks, within these limits on a block's size.
_FEWEST_ROWS, _MOST_VALUES = 32, 2**22


def reasons(
    saved: SavedModel,
    columns: list[Column],
    X: Matrix,
    predicted: Indices,
    exposure: Array,
    count: int,
) -> dict[str, Any]:
    """Return the output's columns. `predicted` has each row's class, or 0 for a number."""
    n_rows, count = len(predicted), min(count, len(columns))
    labels = np.ones_like(predicted) if len(saved.classes) == 2 else predicted
    baselines, rest = np.empty((2, n_rows))
    chosen, sizes = np.empty((n_rows, count), dtype=np.intp), np.empty((n_rows, count))
    advance = console.percentage(f"Explaining {counted(n_rows, 'row')}")
    block = max(min(n_rows // 100, _MOST_VALUES // len(columns)), _FEWEST_ROWS)
    for label in np.unique(labels).tolist():
        own = np.flatnonzero(labels == label)
        baselines[own] = saved.baseline(label) * exposure[own]
        for rows in np.split(own, range(block, len(own), block)):
            values = saved.contributions(X[rows], label) * exposure[rows, None]
            order = np.argsort(-np.abs(values), axis=1, kind="stable")
            values = np.take_along_axis(values, order, axis=1)
            chosen[rows], sizes[rows] = order[:, :count], values[:, :count]
            rest[rows] = values[:, count:].sum(axis=1)
            advance(len(rows) / n_rows)

    cells = np.empty(chosen.shape, dtype=object)
    for index in np.unique(chosen):
        rows, places = np.nonzero(chosen == index)
        cells[rows, places] = columns[index].as_written().iloc[rows].to_numpy(object)
    names = pd.Series([column.name for column in columns]).array
    output = {"explained": pd.Series(saved.classes).array.take(labels)} if saved.classes else {}
    output["baseline"] = baselines
    for place in range(count):
        output[name := f"reason_{place + 1}"] = names.take(chosen[:, place])
        output[f"{name}_value"] = pd.array(cells[:, place], dtype="str")
        output[f"{name}_contribution"] = sizes[:, place]
    return output | {"other_contributions": rest}
