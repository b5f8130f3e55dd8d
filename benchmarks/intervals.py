"""How many test rows the 90% prediction intervals hold, on public data."""

import warnings

import numpy as np

from benchmarks import datasets
from stopwise import KernelStopRegressor, StopRegressor

HEADER = ("Data", "Linear (%)", "RBF (%)")
SPLITS = 10


def rows(folder):
    """Yield a table row for each data set."""
    for name in datasets.REGRESSION_SETS:
        models = StopRegressor(), KernelStopRegressor()
        yield name, *(f"{100 * coverage(model, folder, name):.1f}" for model in models)


def coverage(model, folder, name):
    """Return the mean over random splits, and over the targets."""
    X, y = datasets.read(folder, name)
    shares = []
    for seed in range(SPLITS):
        data = datasets.split(X, y, min(2_000, 3 * len(y) // 4), seed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            lower, upper = model.fit(data.X, data.y).predict_interval(data.X_test)
        shares.append(np.mean((lower <= data.y_test) & (data.y_test <= upper)))
    return np.mean(shares)
