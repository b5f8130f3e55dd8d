"""How many test rows the 90% prediction intervals hold, on public data."""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

from benchmarks import boosting, datasets
from benchmarks import tables as raw_tables
from benchmarks.summaries import Figure, Group
from stopwise import KernelStopRegressor, StopRegressor, TableRegressor

HEADER = ("Data", Figure("Linear (%)", min), Figure("RBF (%)", min))
SPLITS, TABLE_SPLITS = 10, 2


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


def tables(folder):
    """Return each table's header, and a generator of its rows."""
    header = "Data", Group("Half"), "Test rows"
    header += Figure("Covered (%)", min), Figure("Covered in the worst fifth (%)", min)
    header += Figure("Score / constant width's"), Figure("Score / CQR's")
    in_time = "Target", "Linear (%)", "Stack (%)", "Warned of drift"
    return {
        "intervals-adaptive": (header, adaptive_rows(folder)),
        "intervals-time": (in_time, time_rows(folder)),
    }


def adaptive_rows(folder):
    """Yield the coverage of TableRegressor's intervals, and their score over that of others."""
    for half in "tuning", "other":
        for name in raw_tables.SETS["regression", half]:
            X, y = raw_tables.read(folder, name, may_log=False)
            n_rows = min(4_000, len(y) // 2)
            splits = [raw_tables.split(X, y, False, n_rows, seed) for seed in range(TABLE_SPLITS)]
            *fifths, own, constant, peer = np.mean(list(map(_measured, splits)), axis=0)
            shares = f"{100 * np.mean(fifths):.1f}", f"{100 * min(fifths):.1f}"
            ratios = f"{own / constant:.3f}", f"{own / peer:.3f}"
            yield name, half.capitalize(), f"{len(splits[0].y_test):,}", *shares, *ratios


def _measured(data):
    """Return the coverage in each fifth, and the scores of adaptive, constant and CQR intervals."""
    model = raw_tables.run(TableRegressor(), data).model
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        predictions, (lower, upper) = (
            model.predict(data.X_test),
            model.predict_interval(data.X_test),
        )
    is_inside = (lower <= data.y_test) & (data.y_test <= upper)
    fifths = [own.mean() for own in np.array_split(is_inside[np.argsort(predictions)], 5)]
    radius = _conformal(np.abs(data.y - model.held_out_predictions_))
    each = (lower, upper), (predictions - radius, predictions + radius), _quantile_regression(data)
    return *fifths, *(interval_score(data.y_test, *bounds) for bounds in each)


def interval_score(y, lower, upper):
    """Return the mean width, plus twenty times the distance by which a target is outside."""
    return np.mean(upper - lower + 20 * np.maximum(np.maximum(lower - y, y - upper), 0))


def _conformal(scores):
    return np.quantile(scores, 0.9 * (1 + 1 / len(scores)), method="inverted_cdf")


def _quantile_regression(data):
    """Fit two quantiles on three quarters of the rows, and conformalise them on the rest."""
    n_rows, sides = 3 * len(data.y) // 4, []
    for level in 0.05, 0.95:
        model = boosting.histogram(data).set_params(model__loss="quantile", model__quantile=level)
        sides.append(model.fit(data.X[:n_rows], data.y[:n_rows]))
    (lower, upper), y = (side.predict(data.X[n_rows:]) for side in sides), data.y[n_rows:]
    margin = _conformal(np.maximum(lower - y, y - upper))
    return sides[0].predict(data.X_test) - margin, sides[1].predict(data.X_test) + margin


def time_rows(folder):
    """Yield how much of the last quarter of the air quality file the command's intervals hold."""
    header, *lines = (Path(folder) / "raw/AirQualityUCI.csv").read_text().splitlines()[:9_358]
    with tempfile.TemporaryDirectory() as name:
        early, late, model = (Path(name) / file for file in ("early.csv", "late.csv", "model"))
        early.write_text("\n".join([header, *lines[: 3 * len(lines) // 4]]))
        late.write_text("\n".join([header, *lines[3 * len(lines) // 4 :]]))
        for target in "CO(GT)", "NO2(GT)", "NOx(GT)", "PT08.S1(CO)", "T":
            shares, warned = [], []
            options = "--target", target, "--time", "Date", "--missing", "-200", "--out", model
            for kind, more in {"linear": ("--kernel", "linear"), "stack": ()}.items():
                codes = [
                    each["code"] for each in _json("fit", early, *options, *more)["diagnostics"]
                ]
                warned += [kind] * ("drift" in codes)
                shares.append(f"{100 * _json('evaluate', model, late)['coverage_90']:.1f}")
            yield target, *shares, ", ".join(warned) or "no"


def _json(*arguments):
    command = [sys.executable, "-m", "stopwise", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
