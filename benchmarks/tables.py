"""The table estimators, against gradient boosting."""

import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_squared_error

from benchmarks import boosting, datasets
from benchmarks.measure import first_fit
from benchmarks.summaries import Figure, Group
from stopwise import TableClassifier, TableRegressor

#: The constants of the method were chosen on the tuning sets, with other splits than these.
SETS = {
    ("regression", "tuning"): (
        *("airfoil", "check_times", "concrete", "deliveries", "doctor_visits"),
        *("pol", "protein", "saratoga", "wage"),
    ),
    ("regression", "other"): (
        *("california", "car_prices", "college_distance", "diamonds", "energy"),
        *("kin8nm", "language", "power_plant", "sacramento"),
    ),
    ("classes", "tuning"): ("churn", "credit", "email", "satellite", "votes"),
    ("classes", "other"): ("attrition", "letter", "mortgages", "remote_work", "spambase"),
}
LOGGED = "check_times", "diamonds"  # whose targets span several powers of ten
SPLITS, TEST_ROWS = 3, 4_000


class Split(NamedTuple):
    """Training and test rows of a raw table."""

    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray
    has_classes: bool

    def loss(self, model):
        """Return a fitted model's squared error or log loss on the test rows."""
        if self.has_classes:
            return log_loss(self.y_test, model.predict_proba(self.X_test), labels=model.classes_)
        return mean_squared_error(self.y_test, model.predict(self.X_test))


class Run(NamedTuple):
    """A model's test loss, the seconds of its fit, and the model."""

    loss: float
    seconds: float
    model: Any


def tables(folder):
    """Return each table's header, and a generator of its rows."""
    labels = "Data", Group("Task"), Group("Half", total="Both")
    header = *labels, "Rows", "Loss", Figure("Loss / CatBoost's"), "/ linear", "Held-out / test"
    header += (Figure("Time / CatBoost's"),)
    peers = *labels, "HistGB", Figure("HistGB, tuned"), "LightGBM", Figure("LightGBM, tuned")
    return {
        **{f"tables-{n}": (header, catboost_rows(folder, n)) for n in (1_000, 4_000, 40_000)},
        "tables-peers": (peers, peer_rows(folder)),
        "tables-large": (("Data", "Seconds", "Peak memory beyond the data (GB)"), large_rows()),
    }


def catboost_rows(folder, n_rows):
    """Yield each set's test loss, and its ratios to CatBoost's and the linear member's."""

    def measured(splits):
        totals = np.zeros(6)
        for data in splits:
            own, peer = run(ours(data), data), run(boosting.catboost(data), data)
            linear, held_out = run(ours(data, models=["linear"]), data), own.model.held_out_loss_
            totals += own.loss, peer.loss, linear.loss, held_out, own.seconds, peer.seconds
        loss, catboost, linear, held_out, seconds, peer_seconds = totals / len(splits)
        ratios = loss / catboost, loss / linear, held_out / loss, seconds / peer_seconds
        return (f"{len(splits[0].y):,}", f"{loss:.4g}"), ratios

    # The largest size leaves out the sets that the size before it already uses whole.
    yield from _for_each_set(measured, folder, n_rows, SPLITS, 4_000 * (n_rows > 4_000))


def peer_rows(folder):
    """Yield each set's test loss over that of the other boosting models, on 1,000 rows."""
    makers = ours, boosting.histogram, boosting.tuned_histogram
    makers += boosting.lightgbm, boosting.tuned_lightgbm

    def measured(splits):
        own, *peers = (sum(run(make(data), data).loss for data in splits) for make in makers)
        return (), [own / peer for peer in peers]

    yield from _for_each_set(measured, folder, 1_000, n_splits=1)


def large_rows():
    """Yield the time and peak memory of simulated tables with twenty columns."""
    for n_rows in 40_000, 1_000_000:
        result = first_fit(TableRegressor(), partial(datasets.wavy, n_rows, 20))
        yield f"{n_rows:,} × 20", f"{result.seconds:.0f}", f"{result.peak_bytes / 1e9:.2f}"


def _for_each_set(measured, folder, n_rows, n_splits, more_than=0):
    """Yield a row for each set that has more than so many training rows."""
    for (task, half), names in SETS.items():
        for name in names:
            X, y = read(folder, name)
            splits = [split(X, y, task == "classes", n_rows, seed) for seed in range(n_splits)]
            if len(splits[0].y) > more_than:
                facts, ratios = measured(splits)
                cells = (f"{ratio:.3f}" for ratio in ratios)
                yield name, task.capitalize(), half.capitalize(), *facts, *cells


def read(folder, name, *, may_log=True):
    """Return a table's columns and its target, which is its last column."""
    (path,) = Path(folder).glob(f"**/{name}.csv.gz")
    table = pd.read_csv(path)
    y = table.pop(table.columns[-1]).to_numpy()
    return table, np.log(y) if may_log and name in LOGGED else y


def split(X, y, has_classes, n_rows, seed):
    """Shuffle, and train on `n_rows` rows or on three quarters of all, whichever is fewer."""
    order, n_rows = np.random.default_rng(seed).permutation(len(y)), min(n_rows, 3 * len(y) // 4)
    train, test = order[:n_rows], order[n_rows : n_rows + TEST_ROWS]
    return Split(X.iloc[train], y[train], X.iloc[test], y[test], has_classes)


def ours(data, **params):
    """Return the table estimator for this data."""
    return (TableClassifier if data.has_classes else TableRegressor)(**params)


def run(model, data):
    """Fit and score a model."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        start = time.perf_counter()
        model.fit(data.X, data.y)
        seconds = time.perf_counter() - start
        return Run(data.loss(model), seconds, model)
