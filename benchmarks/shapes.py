"""The table estimators on tables of extreme shapes, each as the first fit in a new process."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import boosting, datasets
from benchmarks.measure import in_fresh_process
from benchmarks.tables import Split, ours, run

HEADER = ("Rows × columns", "Fit (s)", "Command (s)", "CatBoost (s)", "Loss / CatBoost's")
HEADER += ("Peak memory (GB)",)
SHAPES = (200, 10, 0), (3_000, 1_000, 0), (5_000, 20, 50), (1_000_000, 20, 0)  # the last is classes
USEFUL = 8  # columns


def rows():
    """Yield a table row for each shape."""
    for shape in SHAPES:
        loss, seconds, peak = in_fresh_process(_fit, ours, shape)
        peer_loss, peer_seconds, _ = in_fresh_process(_fit, boosting.catboost, shape)
        title = "{:,} × {:,}".format(*shape) + f", {shape[2]} classes" * bool(shape[2])
        times = (f"{each:.1f}" for each in (seconds, _command(_table(*shape)), peer_seconds))
        yield title, *times, f"{loss / peer_loss:.2f}", f"{peak:.1f}"


def _table(n_rows, n_columns, n_classes):
    """Return a wavy function of a few columns, beside noise. Classes are its quantiles."""
    X, y, X_test, y_test = datasets.wavy(n_rows, USEFUL)[:4]
    X, y = np.vstack([X, X_test]), np.append(y, y_test)
    X = np.hstack([X, np.random.default_rng(1).standard_normal((len(X), n_columns - USEFUL))])
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    X = pd.DataFrame(X).add_prefix("x")
    return Split(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], bool(n_classes))


def _fit(make_model, shape):
    data = _table(*shape)
    loss, seconds, _ = run(make_model(data), data)
    return loss, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _command(data):
    with tempfile.TemporaryDirectory() as folder:
        data.X.assign(y=data.y).to_parquet(path := Path(folder) / "table.parquet")
        task = "classification" if data.has_classes else "regression"
        options = "--target", "y", "--task", task, "--out", path.with_name("model")
        start = time.perf_counter()
        program = sys.executable, "-m", "stopwise", "fit", path, *options
        subprocess.run(program, check=True, capture_output=True)
        return time.perf_counter() - start
