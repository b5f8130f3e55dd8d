"""The table estimators against bagged CatBoost, which is an ensemble as a stack is.

The folder ``arena`` holds shuffled tables, an ``index.csv`` with each one's name and task, and a
``reference.csv`` with the splits. The peer is slow, so that file also gives its loss on each split.
Where that cell is empty, the peer is fitted here.
"""

import math
from functools import cache
from pathlib import Path

import pandas as pd

from benchmarks import boosting
from benchmarks.summaries import REFUSED, Figure, Group
from benchmarks.tables import Split, ours, read, run

SMALL, LARGE, TEST_ROWS = 3_000, 20_000, 6_000
MOST_FOR_EBM = 1_100  # training rows, as it takes minutes on more
OTHERS = "`keep_rows=True`", "CatBoost", "LightGBM", "EBM"


def tables(folder):
    """Return each table's header, and a generator of its rows. One run measures both."""
    labels = "Data", Group("Task"), Group("Training rows")
    figures = Figure("Loss / bagged CatBoost's"), Figure("Time / CatBoost's")
    own = *labels, Group("Half", total="Both"), *figures, Figure("Held-out / test", min), "Seconds"
    return {
        "tables-bagged": (own, own_rows(folder)),
        "tables-peers": ((*labels, Group("Model"), *figures), other_rows(folder)),
    }


def own_rows(folder):
    """Yield a table row for each split: regression first, and within a task the small ones."""
    for labels, half, data, bagged in splits(folder):
        try:
            own = run(ours(data), data)
        except ValueError as error:
            yield *labels, half, REFUSED, REFUSED, REFUSED, " ".join(str(error).split())
            continue
        figures = own.model.held_out_loss_ / own.loss, own.seconds
        yield *labels, half, *_ratios(own, data, bagged), *(f"{each:.3f}" for each in figures)


def other_rows(folder):
    """Yield a table row for each of the OTHERS on each split."""
    for labels, _, data, bagged in splits(folder):
        runs = [run(ours(data, keep_rows=True), data), _catboost(data)]
        runs.append(run(boosting.lightgbm(data), data))
        runs += [run(boosting.ebm(data), data)] if len(data.y) <= MOST_FOR_EBM else []
        for title, each in zip(OTHERS, runs, strict=False):
            yield *labels, title, *_ratios(each, data, bagged)


@cache
def splits(folder):
    """Return each split's labels, half, rows and bagged loss. Every second name is for tuning."""
    folder = Path(folder) / "arena"
    index, reference = (pd.read_csv(folder / f"{name}.csv") for name in ("index", "reference"))
    index["is_tuning"] = index.sort_values("name").groupby("task").cumcount() % 2 == 1
    splits = index[["name", "task", "is_tuning"]].merge(reference, on="name")
    splits["has_classes"] = splits["task"] == "classes"
    splits["is_large"] = splits["training_rows"] > SMALL
    found = []
    for each in splits.sort_values(["has_classes", "is_large"]).itertuples():
        data = _split(*read(folder, each.name, may_log=False), each.has_classes, each.training_rows)
        labels = each.name, each.task.capitalize(), f"Up to {LARGE if each.is_large else SMALL:,}"
        if math.isnan(bagged := each.bagged_catboost):
            bagged = run(boosting.bagged_catboost(data), data).loss
        found.append((labels, "Tuning" if each.is_tuning else "Other", data, bagged))
    return found


def _split(X, y, has_classes, n_rows):
    """Train on the first rows, and test on the next."""
    train, test = slice(n_rows), slice(n_rows, n_rows + TEST_ROWS)
    return Split(X.iloc[train], y[train], X.iloc[test], y[test], has_classes)


@cache
def _catboost(data):
    return run(boosting.catboost(data), data)._replace(model=None)


def _ratios(own, data, bagged):
    return f"{own.loss / bagged:.3f}", f"{own.seconds / _catboost(data).seconds:.3f}"
