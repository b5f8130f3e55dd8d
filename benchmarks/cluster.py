"""Descent on a Dask cluster, against dask-ml's models with their quickest solver and no tuning."""

import warnings

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from scipy.special import expit
from sklearn.metrics import log_loss, mean_poisson_deviance

from benchmarks.datasets import Classes
from benchmarks.measure import time_fit
from stopwise import StopClassifier, StopRegressor

HEADER = ("Loss", "Rows", "Fit (s)", "Time / dask-ml's", "Test loss / dask-ml's")
_CHUNK_ROWS, _COLUMNS, _TEST_ROWS = 125_000, 50, 200_000
_SOLVERS = "lbfgs", "newton"  # its default, ADMM, is slower than both


def rows():
    """Yield a table row for each loss, at two sizes."""
    from dask_ml.linear_model import LogisticRegression, PoissonRegression

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    contests = {
        "Logistic": (StopClassifier(), LogisticRegression, _log_loss),
        "Poisson": (StopRegressor(loss="poisson"), PoissonRegression, _deviance),
    }
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        for name, (ours, peer, loss) in contests.items():
            models = ours, *(peer(solver=solver) for solver in _SOLVERS)
            for n_rows in 10_000, 250_000, 2_000_000:
                data = _data(name, n_rows)
                with warnings.catch_warnings(action="ignore"):
                    own, *others = ((time_fit(model, data), loss(model, data)) for model in models)
                seconds, losses = np.divide(own, min(others))
                if n_rows > _CHUNK_ROWS:  # the first fits only warm the workers up
                    yield name, f"{n_rows:,}", f"{own[0]:.3g}", f"{seconds:.2f}", f"{losses:.3f}"


def _data(name, n_rows):
    """Return correlated rows that are already on the workers, and test rows in memory."""
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((_COLUMNS, _COLUMNS)))[0]
    mixing = rotation / np.sqrt(np.arange(1, _COLUMNS + 1))
    X = rng.standard_normal((n_rows + _TEST_ROWS, _COLUMNS)) @ mixing.T
    scores = X @ rng.normal(0, 0.4, _COLUMNS)
    y = 1.0 * (rng.poisson(np.exp(scores)) if name == "Poisson" else rng.binomial(1, expit(scores)))
    with warnings.catch_warnings(action="ignore"):  # that the graph is large
        placed = [da.from_array(array[:n_rows], _CHUNK_ROWS).persist() for array in (X, y)]
    wait(placed)
    return Classes(*placed, X[n_rows:], y[n_rows:])


def _log_loss(model, data):
    return log_loss(data.y_test, model.predict_proba(data.X_test))


def _deviance(model, data):
    return mean_poisson_deviance(data.y_test, model.predict(data.X_test))
