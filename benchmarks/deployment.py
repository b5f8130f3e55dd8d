"""What comes after the fit: predictions, files, explanations and ONNX, against CatBoost."""

import math
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import psutil

import stopwise
from benchmarks import arena, boosting
from benchmarks.summaries import Figure, Group
from benchmarks.tables import ours, run
from stopwise._operators import numba_loops

FEWEST_ROWS, MANY, EXPLAINED, IN_FILE = 1_000, 100_000, 1_000, 1_000_000
FILE_TABLES = "magic_telescope", "bank_churn", "adult"
MOST_COLUMNS, ROWS_CHECKED, ORDERS = 10, 24, 8_000


def tables(folder):
    """Return each table's header, and a generator of its rows."""
    by_table = "Data", Group("Work"), Figure("Figure")
    of_files = "Data", "File (MB)", "`stopwise predict` (s)", "Without Numba (s)", "Peak (MB)"
    return {
        "deployment": (by_table, rows(folder)),
        "deployment-files": ((*of_files, "`read_csv` (s)", "Ratio"), file_rows(folder)),
        "shapley": (("Data", Group("Task"), Figure("Error (%)")), shapley_rows(folder)),
    }


def rows(folder):
    """Yield each figure of each arena table that has enough rows."""
    for (name, *_), _, data, _ in arena.splits(folder):
        if len(data.y) >= FEWEST_ROWS:
            with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as place:
                figures = list(_figures(data, Path(place)))
            yield from ((f"{name}, {len(data.y):,}", work, f"{own:.3f}") for work, own in figures)


def _figures(data, place):
    model, peer = run(ours(data), data).model, run(boosting.catboost(data), data).model
    saving = _seconds(lambda: stopwise.save(model, place / "ours"), 1)
    peer.model.save_model(place / "theirs")
    model, method = (
        stopwise.load(place / "ours"),
        "predict_proba" if data.has_classes else "predict",
    )
    predict, theirs = getattr(model, method), getattr(peer.model, method)
    bounded = model.predict_set if data.has_classes else model.predict_interval
    many = data.X_test.sample(MANY, replace=True, random_state=0).reset_index(drop=True)
    prepared = peer.prepare(many, peer.levels_)

    def for_one(task, rows):
        return np.median([_seconds(partial(task, row)) for row in rows])

    frames, prepared_frames = ([own[i : i + 1] for i in range(50)] for own in (many, prepared))
    one, for_many = for_one(predict, frames), _seconds(lambda: predict(many), 2)
    theirs_for_many = _seconds(lambda: theirs(prepared))
    yield "One row of a frame / CatBoost's", one / for_one(theirs, prepared_frames)
    yield "One row of a frame (ms)", 1e3 * one
    yield "A dict / one row of a frame", for_one(predict, many[:50].to_dict("records")) / one
    yield "100,000 rows / CatBoost's", for_many / theirs_for_many
    yield "Interval or set of one row / its prediction", for_one(bounded, frames) / one
    yield (
        "Intervals or sets of 100,000 / predictions",
        _seconds(lambda: bounded(many), 2) / for_many,
    )
    yield "File / CatBoost's", (place / "ours").stat().st_size / (place / "theirs").stat().st_size
    yield "`save` (s)", saving

    def explain():
        model.explain(many[:EXPLAINED], *getattr(model, "classes_", [])[1:2])

    yield "`explain`, 1,000 rows (s)", _seconds(explain, 1)
    with mock.patch.object(numba_loops, "has_compiled_loops", bool):
        slowly = _seconds(lambda: predict(many), 1)
        yield "Without Numba: 100,000 rows / CatBoost's", slowly / theirs_for_many
        yield "Without Numba: `explain`, 1,000 rows (s)", _seconds(explain, 1)
    yield from _of_graph(model, data, predict)


def _of_graph(model, data, predict):
    import onnxruntime

    session = onnxruntime.InferenceSession(stopwise.to_onnx(model).SerializeToString())
    rows = data.X_test[:2_000]
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.02)
    inputs = {own.name: _as_input(rows[own.name], own.type) for own in session.get_inputs()}
    wanted = ["probabilities" if data.has_classes else "prediction"]
    gaps = np.abs(session.run(wanted, inputs)[0] - predict(rows))
    spread = 1 if data.has_classes else np.std(data.y)
    yield "ONNX: largest difference, in 10⁻¹² of the spread", max(1e12 * gaps.max() / spread, 0.001)
    first = {name: own[:1] for name, own in inputs.items()}
    yield "ONNX: one row (ms)", 1e3 * _seconds(lambda: session.run(wanted, first), 20)
    yield (
        "ONNX: each of many rows (µs)",
        1e6 * _seconds(lambda: session.run(wanted, inputs), 2) / len(rows),
    )


def _as_input(cells, kind):
    if kind == "tensor(string)":
        return cells.fillna("").to_numpy(object)
    if cells.dtype == "str":
        cells = (pd.to_datetime(cells) - pd.Timestamp(0)).dt.total_seconds()
    return cells.to_numpy(float, na_value=np.nan)


def file_rows(folder):
    """Yield the whole command on a million rows, beside a process that only reads them."""
    for (name, *_), _, data, _ in arena.splits(folder):
        if name in FILE_TABLES and len(data.y) > arena.SMALL:
            with tempfile.TemporaryDirectory() as place:
                model, table, out = (Path(place) / own for own in ("model", "rows.csv", "out.csv"))
                stopwise.save(run(ours(data), data).model, model)
                data.X_test.sample(IN_FILE, replace=True, random_state=0).to_csv(table, index=False)
                command = "-m", "stopwise", "predict", model, table, "--out", out
                seconds, peak = min(_process(command) for _ in range(2))
                slowly, _ = _process(command, NUMBA_DISABLE_JIT="1")
                reading = "-c", f"import pandas; pandas.read_csv({str(table)!r})"
                theirs, _ = min(_process(reading) for _ in range(3))
                size = table.stat().st_size / 1e6
            figures = f"{seconds:.1f}", f"{slowly:.1f}", f"{peak / 1e6:.0f}", f"{theirs:.2f}"
            yield name, f"{size:.0f}", *figures, f"{seconds / theirs:.1f}"


def _process(arguments, **environment):
    """Return a Python process's seconds and its peak memory."""
    start, peak = time.perf_counter(), 0
    program = [sys.executable, *arguments]
    own = psutil.Popen(program, env=os.environ | environment, stderr=subprocess.DEVNULL)
    while own.poll() is None:
        peak = max(peak, own.memory_info().rss)
        time.sleep(0.02)
    assert own.returncode == 0
    return time.perf_counter() - start, peak


def shapley_rows(folder):
    """Yield the mean over rows of the largest error, as a share of the row's largest part."""
    for (name, task, _), _, data, _ in arena.splits(folder):
        if data.X.shape[1] <= MOST_COLUMNS:
            model, new = run(ours(data), data).model, data.X_test[:ROWS_CHECKED]
            model._ensemble.cases = []  # What is remembered is added to the parts, not sampled.
            with warnings.catch_warnings(action="ignore"):
                sampled = model.explain(new, *getattr(model, "classes_", [])[1:2]).to_numpy()
                exact = np.array([_shapley(model, data, new[i : i + 1]) for i in range(len(new))])
            errors = np.abs(sampled - exact).max(axis=1) / np.abs(exact).max(axis=1)
            yield f"{name}, {len(data.y):,}", task, f"{max(100 * errors.mean(), 0.01):.2f}"


def _shapley(model, data, row):
    """Change every training row into this one, in some orders and in their reverses."""
    n_rows, n_columns = data.X.shape
    starts = np.tile(np.arange(n_rows), math.ceil(ORDERS / 2 / n_rows))
    ranks = np.random.default_rng(0).random((len(starts), n_columns)).argsort(axis=1)
    ranks, starts = np.vstack([ranks, n_columns - 1 - ranks]), np.tile(starts, 2)
    is_changed = (ranks[:, None] < np.arange(n_columns + 1)[:, None]).reshape(-1, n_columns)
    sources = np.where(is_changed, n_rows, starts.repeat(n_columns + 1)[:, None])
    both = pd.concat([data.X, row])
    steps = pd.DataFrame({own: both[own].array.take(sources[:, j]) for j, own in enumerate(both)})
    if data.has_classes:
        chances = model.predict_proba(steps)
        outputs = np.log(chances[:, 1] / np.delete(chances, 1, axis=1).sum(axis=1))
    else:
        outputs = model.predict(steps)
    return np.take_along_axis(np.diff(outputs.reshape(len(ranks), -1)), ranks, axis=1).mean(axis=0)


def _seconds(task, repeats=3):
    """Return the least time of some runs."""

    def once():
        start = time.perf_counter()
        task()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))
