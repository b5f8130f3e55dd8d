"""Forecasts of stochastic gradient descent, against the mean of real runs."""

import itertools
import statistics
import time
import warnings

import numpy as np

from benchmarks import datasets
from benchmarks.summaries import Figure
from stopwise import theory
from stopwise.schedules import Constant, Explicit
from stopwise.theory._forecast import forecast_of
from stopwise.theory._sgd.experiment import Experiment

RUNS, STEPS, ROWS = 200, 400, 1_000
SHAPES = {
    "constant": lambda share: np.ones_like(share),
    "cosine": lambda share: (1 + np.cos(np.pi * share)) / 2,
    "linear": lambda share: 1 - share,
    "warm-up": lambda share: np.minimum(10 * share + 0.01, (1 - share) / 0.9),
}


def tables(folder):
    """Return each table's header, and a generator of its rows."""
    errors = (
        "Batches",
        "Peak / stable rate",
        "Runs",
        "Median (%)",
        "Nine in ten (%)",
        "Worst with no warning (%)",
        "Warned",
    )
    schedules = "Data", Figure("From folds"), "Worst", Figure("From the test rows"), "Worst"
    return {
        "forecast": (errors, error_rows(folder)),
        "best-schedule": (schedules, schedule_rows(folder)),
        "forecast-speed": (("Run", "Seconds"), speed_rows()),
    }


def sgd(data, rates, steps, momentum, batch_size, *, reshuffle=False, n_runs=RUNS):
    """Return the mean test error after each of `steps`, over runs of a literal loop."""
    rng, (n_rows, n_columns) = np.random.default_rng(1), data.X.shape
    y, y_test = (own.reshape(len(own), -1) for own in (data.y, data.y_test))
    (coef, velocity), errors, batches = np.zeros((2, n_runs, n_columns, y.shape[1])), [], []
    with np.errstate(all="ignore"):
        for step in range(len(rates) + 1):
            if step in steps:
                errors.append(np.mean((np.tensordot(coef, data.X_test, (1, 1)) - y_test.T) ** 2))
            if reshuffle and not batches:
                orders = rng.permuted(np.tile(np.arange(n_rows), (n_runs, 1)), axis=1)
                batches = np.split(orders, range(batch_size, n_rows, batch_size), axis=1)
            rows = batches.pop(0) if reshuffle else rng.integers(n_rows, size=(n_runs, batch_size))
            X = data.X[rows]
            velocity = momentum * velocity + X.mT @ (X @ coef - y[rows]) / rows.shape[1]
            coef = coef - (rates[step] * velocity if step < len(rates) else 0)
    return np.nan_to_num(errors, nan=np.inf)


def read(folder, name):
    """Return standardised columns and targets."""
    X, y = datasets.read(folder, name)
    return datasets.split(X, y, min(ROWS, 3 * len(y) // 4), 0)


def settings(folder, names, sizes):
    """Yield each data set with each momentum and each batch size that it has the rows for."""
    for name in names:
        data = read(folder, name)
        for momentum, size in itertools.product([0, 0.9], sizes):
            if size < len(data.y) and size * data.X.shape[1] < 20_000:
                yield name, data, momentum, size


def cases(folder, names, share, *, reshuffle):
    """Yield the largest relative error along each test curve, and whether there was a warning."""
    steps = np.unique(np.geomspace(1, STEPS, 30).round()).astype(int)
    for _, data, momentum, size in settings(folder, names, [8, 32, 256]):
        options = {"momentum": momentum, "batch_size": size, "reshuffle": reshuffle}
        options |= {"X_test": data.X_test, "y_test": data.y_test}
        limit = theory.forecast(data.X, data.y, Constant(1), 0, **options).stable_rate
        for shape in "constant", "cosine", "warm-up":
            rates = share * limit * SHAPES[shape](np.arange(STEPS) / STEPS)
            with warnings.catch_warnings(record=True, action="always") as caught:
                ours = theory.forecast(data.X, data.y, Explicit(rates), steps, **options).test
            real = sgd(data, rates, steps, momentum, size, reshuffle=reshuffle)
            yield np.abs(ours / real - 1).max(), bool(caught)


def error_rows(folder):
    """Yield the errors of the forecasts, for each way of drawing batches."""
    for reshuffle, share in itertools.product([False, True], [0.05, 0.2, 0.5]):
        errors, warned = np.transpose(
            list(cases(folder, datasets.REGRESSION_SETS, share, reshuffle=reshuffle))
        )
        figures = *np.quantile(errors, [0.5, 0.9]), errors[warned == 0].max()
        label = "Reshuffled epochs" if reshuffle else "With replacement"
        yield (
            label,
            share,
            len(errors),
            *(f"{100 * each:.1f}" for each in figures),
            int(warned.sum()),
        )


def ratios_to_tuned(data, momentum, size):
    """Return our final errors over a tuned schedule's, given folds and given the test rows."""
    options = {"momentum": momentum, "batch_size": size}
    test = {"X_test": data.X_test, "y_test": data.y_test}
    ours = [
        theory.best_schedule(data.X, data.y, STEPS, **options, **rows).values for rows in ({}, test)
    ]
    limit = theory.forecast(data.X, data.y, Constant(1), 0, **options, **test).stable_rate
    shapes = [SHAPES[name](np.arange(STEPS) / STEPS) for name in ("constant", "cosine", "linear")]
    candidates = [1.4 * limit / 2**power * shape for shape in shapes for power in range(12)]
    tuned = min(
        candidates, key=lambda rates: sgd(data, rates, [STEPS], momentum, size, n_runs=20)[0]
    )
    *own, theirs = (sgd(data, rates, [STEPS], momentum, size)[0] for rates in (*ours, tuned))
    return np.divide(own, theirs)


def schedule_rows(folder):
    """Yield each data set's ratios, over the batch sizes and momenta."""
    for name in datasets.REGRESSION_SETS:
        ratios = [ratios_to_tuned(*case) for _, *case in settings(folder, [name], [8, 32, 128])]
        if ratios:
            yield name, *_summary(ratios)


def _summary(ratios):
    for own in np.transpose(ratios):
        yield from (f"{statistics.geometric_mean(own):.3f}", f"{own.max():.3f}")


def speed_rows():
    """Yield the time of 100,000 steps on 2,000 features, once the rows are decomposed."""
    data = datasets.dense(5_000, 2_000)
    test = {"X_test": data.X_test, "y_test": data.y_test}
    runs = {
        "test rows": test,
        "five folds": {},
        "test rows, reshuffled": test | {"reshuffle": True},
    }
    for label, options in runs.items():
        experiment = Experiment.of(data.X, data.y, momentum=0.9, batch_size=64, **options)
        schedule = Explicit(
            0.1 * experiment.stable_rate * SHAPES["cosine"](np.arange(100_000) / 100_000)
        )
        forecast_of(experiment, schedule, np.array(1))
        start = time.perf_counter()
        forecast_of(experiment, schedule, np.array(100_000))
        yield f"Momentum 0.9, batches of 64, {label}", f"{time.perf_counter() - start:.2f}"
