"""The Huber loss under gross outliers, and the coverage of a quantile, on public data."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks import datasets
from benchmarks.summaries import Figure
from stopwise import KernelStopRegressor, StopRegressor
from stopwise.losses import Huber, Quantile

HEADER = ("Data", Figure("Squared loss, error ratio"), Figure("Huber loss, error ratio"))
HEADER += (Figure("Below the quantile, linear (%)", min), Figure("The same, RBF (%)", min))
SETS = "airfoil", "california", "concrete", "energy", "kin8nm", "pol", "power_plant", "protein"
SPLITS = 5


def rows(folder):
    """Yield a table row for each data set."""
    for name in SETS:
        X, y = datasets.read(folder, name)
        splits = [datasets.split(X, y, min(2_000, 3 * len(y) // 4), s) for s in range(SPLITS)]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            clean, squared, huber, *coverage = np.mean(list(map(_measure, splits)), axis=0)
        errors = (f"{error / clean:.2f}" for error in (squared, huber))
        yield name, *errors, *(f"{100 * share:.1f}" for share in coverage)


def _measure(data):
    rng = np.random.default_rng(0)
    spoilt = data.y + (rng.random(len(data.y)) < 0.1) * rng.normal(10, 10, len(data.y))
    fits = [("squared", data.y), ("squared", spoilt), (Huber(0.5), spoilt)]
    errors = [data.error(StopRegressor(loss=loss).fit(data.X, y)) for loss, y in fits]
    models = (kind(loss=Quantile(0.9)) for kind in (StopRegressor, KernelStopRegressor))
    return errors + [
        np.mean(data.y_test <= m.fit(data.X, data.y).predict(data.X_test)) for m in models
    ]
