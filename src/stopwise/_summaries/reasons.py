"""Each row's largest reasons, as columns of a table."""

from typing import Any

import numpy as np
import pandas as pd

from stopwise._progress import Progress
from stopwise._table.new_rows import NewRows
from stopwise._types import Array, Indices

# Rows are explained in about a hundred blocks, within these limits on a block's size.
_FEWEST_ROWS, _MOST_VALUES = 32, 2**22


def largest_reasons(
    new: NewRows,
    labels: Indices,
    exposure: Array,
    count: int,
    progress: Progress,
) -> dict[str, Any]:
    """Return the columns. `labels` has the class to explain in each row, or 0 for a number."""
    columns, n_rows, count = new.columns, len(labels), min(count, len(new.columns))
    baselines, rest = np.empty((2, n_rows))
    chosen, sizes = np.empty((n_rows, count), dtype=np.intp), np.empty((n_rows, count))
    block = max(min(n_rows // 100, _MOST_VALUES // len(columns)), _FEWEST_ROWS)
    for label in np.unique(labels).tolist():
        own = np.flatnonzero(labels == label)
        baselines[own] = new.ensemble.baseline(label) * exposure[own]
        for rows in np.split(own, range(block, len(own), block)):
            values = new.contributions(label, rows) * exposure[rows, None]
            order = np.argsort(-np.abs(values), axis=1, kind="stable")
            values = np.take_along_axis(values, order, axis=1)
            chosen[rows], sizes[rows] = order[:, :count], values[:, :count]
            rest[rows] = values[:, count:].sum(axis=1)
            progress.advance(len(rows) / n_rows)

    cells = np.empty(chosen.shape, dtype=object)
    for index in np.unique(chosen):
        rows, places = np.nonzero(chosen == index)
        cells[rows, places] = columns[index].as_written().iloc[rows].to_numpy(object)
    names = pd.Series([column.name for column in columns]).array
    output: dict[str, Any] = {"baseline": baselines}
    for place in range(count):
        output[name := f"reason_{place + 1}"] = names.take(chosen[:, place])
        output[f"{name}_value"] = pd.array(cells[:, place], dtype="str")
        output[f"{name}_contribution"] = sizes[:, place]
    return output | {"other_contributions": rest}
