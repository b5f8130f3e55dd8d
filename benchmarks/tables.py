"""The table estimators, against gradient boosting."""

import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_squared_error

from benchmarks import boosting
from benchmarks.summaries import Figure, Group
from stopwise import TableClassifier, TableRegressor

#: The constants of the encoders and the intervals were chosen on the tuning sets.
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
TEST_ROWS = 4_000


@dataclass(frozen=True, eq=False)
class Split:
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
    header = "Data", Group("Task"), Group("Training rows"), "Rows", "Loss"
    header += Figure("Loss / CatBoost's"), "Held-out / test", Figure("Time / CatBoost's")
    return {"tables-catboost": (header, catboost_rows(folder))}


def catboost_rows(folder):
    """Yield each set's test loss and its ratio to CatBoost's, at each size that differs."""
    for fewest, most in (0, 1_000), (4_000, 40_000):
        for (task, _), names in SETS.items():
            for name in names:
                data = split(*read(folder, name), task == "classes", most, 0)
                if len(data.y) > fewest:
                    own, peer = run(ours(data), data), run(boosting.catboost(data), data)
                    ratios = own.loss / peer.loss, own.model.held_out_loss_ / own.loss
                    cells = (f"{each:.3f}" for each in (*ratios, own.seconds / peer.seconds))
                    labels = name, task.capitalize(), f"Up to {most:,}"
                    yield *labels, f"{len(data.y):,}", f"{own.loss:.4g}", *cells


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
