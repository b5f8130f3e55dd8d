"""The Poisson, Gamma and Tweedie losses, against scikit-learn's in a grid search."""

import itertools
import statistics
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from benchmarks.summaries import Figure
from benchmarks.tables import read
from stopwise import StopRegressor, TableRegressor
from stopwise.losses import Tweedie

SPLITS, POLICIES = 3, 40_000


def tables(folder):
    """Return each table's header, and a generator of its rows."""
    linear = (
        "Data",
        "Power",
        Figure("Deviance / grid search's"),
        "Seconds",
        "Grid, default solver (s)",
        "Grid, fastest (s)",
        Figure("Times faster", min),
    )
    stacks = "Data", "Power", Figure("Deviance / linear model's"), Figure("Deviance / HistGB's")
    stacks += (Figure("Deviance / squared-loss stack's"),)
    return {
        "deviances": (linear, linear_rows(folder)),
        "deviances-tables": (stacks, stack_rows(folder)),
    }


def linear_rows(folder):
    """Yield the test deviance and the time of a linear model, beside those of a grid search."""
    for name, power, data in _sets(folder):
        deviance, seconds = _run(StopRegressor(loss=Tweedie(power)), power, *data)
        peers = []
        for solver, n_jobs in itertools.product(["lbfgs", "newton-cholesky"], [None, -1]):
            peer = TweedieRegressor(power=power, link="log", solver=solver)
            grid = GridSearchCV(peer, {"alpha": np.logspace(-4, 1, 10)}, n_jobs=n_jobs)
            with threadpool_limits(1):  # with more, these small fits take ten times as long
                peers.append(_run(grid, power, *data))
        times = seconds, peers[0][1], min(own for _, own in peers)
        cells = f"{deviance / peers[0][0]:.4f}", *(f"{t:.3f}" for t in times)
        yield name, f"{power:g}", *cells, f"{times[-1] / seconds:.1f}"


def stack_rows(folder):
    """Yield TableRegressor's test deviance over that of other models, on up to 4,000 rows."""
    for name, power, data in _sets(folder):
        boosting = HistGradientBoostingRegressor(
            loss="gamma" if power == 2 else "poisson", early_stopping=True, random_state=0
        )
        models = TableRegressor(loss=Tweedie(power)), StopRegressor(loss=Tweedie(power))
        own, *others = (
            _run(model, power, *data, 4_000, 1)[0]
            for model in (*models, boosting, TableRegressor())
        )
        yield name, f"{power:g}", *(f"{own / other:.3f}" for other in others)


def _sets(folder):
    for name, power in ("doctor_visits", 1), ("diamonds", 2):
        X, y = read(folder, name, may_log=False)
        X = pd.get_dummies(X, drop_first=True).to_numpy(float)
        yield name, power, ((X - X.mean(axis=0)) / X.std(axis=0), y, np.ones(len(y)))
    X, exposure, counts, totals = claims()
    has_claim = counts > 0
    yield "Claim frequency", 1, (X, counts / exposure, exposure)
    yield "Claim size", 2, (X[has_claim], totals[has_claim] / counts[has_claim], counts[has_claim])
    yield "Claim cost", 1.5, (X, totals / exposure, exposure)


def claims():
    """Simulate policies with 30 columns: their exposures, and their claims' counts and totals."""
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(POLICIES, 30)), rng.uniform(0.05, 1, POLICIES)
    risk = X @ rng.normal(0, 0.08, 30) + 0.3 * np.abs(X[:, 0]) + 0.2 * X[:, 1] * X[:, 2]
    counts = rng.poisson(exposure * np.exp(risk - 1.2))
    return X, exposure, counts, rng.gamma(2 * counts, np.exp(0.3 * X[:, 3]) / 2)


def _run(model, power, X, y, weights, most_rows=np.inf, n_splits=SPLITS):
    """Return the mean test deviance and the median seconds, on three quarters of the rows."""
    deviances, seconds = [], []
    for seed in range(n_splits):
        order = np.random.default_rng(seed).permutation(len(y))
        train, test = np.split(order, [int(min(3 * len(y) // 4, most_rows))])
        with warnings.catch_warnings(action="ignore"):
            start = time.perf_counter()
            model.fit(X[train], y[train], sample_weight=weights[train])
            seconds.append(time.perf_counter() - start)
            # The squared loss can predict below zero, where a deviance has no value.
            means = np.maximum(model.predict(X[test]), 0.01 * y.mean())
        deviances.append(
            mean_tweedie_deviance(y[test], means, sample_weight=weights[test], power=power)
        )
    return statistics.mean(deviances), statistics.median(seconds)
