"""The table estimators against bagged CatBoost, which is an ensemble as a stack is.

The folder ``arena`` holds shuffled tables, an ``index.csv`` with each one's name and task, and a
``reference.csv`` with the splits. The peer is slow, so that file also gives its loss on each split.
Where that cell is empty, the peer is fitted here.
"""

import math
from pathlib import Path

import pandas as pd

from benchmarks import boosting
from benchmarks.summaries import REFUSED, Figure, Group
from benchmarks.tables import Split, ours, read, run

HEADER = ("Data", Group("Task"), Group("Training rows"), "Rows", "Loss", "Bagged CatBoost's")
HEADER += (Figure("Ratio"), Figure("Held-out / test", min), "Fit (s)", "Note")
SMALL, LARGE, TEST_ROWS = 3_000, 20_000, 6_000


def rows(folder):
    """Yield a table row for each split: regression first, and within a task the small ones."""
    folder = Path(folder) / "arena"
    index, reference = (pd.read_csv(folder / f"{name}.csv") for name in ("index", "reference"))
    splits = index[["name", "task"]].merge(reference, on="name")
    splits["has_classes"] = splits["task"] == "classes"
    splits["is_large"] = splits["training_rows"] > SMALL
    for each in splits.sort_values(["has_classes", "is_large"]).itertuples():
        data = _split(*read(folder, each.name, may_log=False), each.has_classes, each.training_rows)
        size = f"Up to {LARGE if each.is_large else SMALL:,}"
        labels = each.name, each.task.capitalize(), size, f"{len(data.y):,}"
        yield *labels, *_compared(data, each.bagged_catboost)


def _split(X, y, has_classes, n_rows):
    """Train on the first rows, and test on the next."""
    train, test = slice(n_rows), slice(n_rows, n_rows + TEST_ROWS)
    return Split(X.iloc[train], y[train], X.iloc[test], y[test], has_classes)


def _compared(data, peer_loss):
    try:
        own = run(ours(data), data)
    except ValueError as error:
        return "", "", REFUSED, REFUSED, "", " ".join(str(error).split())
    note = ""
    if math.isnan(peer_loss):
        peer_loss, note = run(boosting.bagged_catboost(data), data).loss, "The peer was fitted here"
    losses = f"{own.loss:.6g}", f"{peer_loss:.6g}", f"{own.loss / peer_loss:.3f}"
    return *losses, f"{own.model.held_out_loss_ / own.loss:.3f}", f"{own.seconds:.3g}", note
