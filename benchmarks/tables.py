"""The table estimators, against gradient boosting."""

import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_squared_error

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


def read(folder, name):
    """Return a table's columns and its target, which is its last column."""
    (path,) = Path(folder).glob(f"**/{name}.csv.gz")
    table = pd.read_csv(path)
    y = table.pop(table.columns[-1]).to_numpy()
    return table, np.log(y) if name in LOGGED else y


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
