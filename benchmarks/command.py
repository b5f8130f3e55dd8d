"""The whole ``stopwise fit`` command on a large CSV file, against pandas only reading it."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks import datasets

HEADER = ("File", "stopwise fit (s)", "read_csv (s)", "Ratio", "On one thread (s)", "Ratio")
PREDICT_HEADER = ("Program", "Seconds", "CPU seconds")
ROWS, COLUMNS = 1_000_000, 50
FIT = "-m", "stopwise", "fit", "--kernel", "linear", "--target", "y"


def rows(repeats):
    """Yield a table row for each way of writing the numbers."""
    data = datasets.dense(ROWS, COLUMNS - 1, n_test=0)
    columns = {f"x{j}": column for j, column in enumerate(data.X.T)} | {"y": data.y}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        read = f"pandas.read_csv({str(path)!r})"
        programs = [
            [*FIT, path, "--out", path.with_name("model")],
            ["-c", f"import pandas; {read}"],
            ["-c", f"import pandas; pandas.set_option('mode.max_threads', 1); {read}"],
        ]
        for title, decimals in ("Every digit", None), ("Four decimals", 4):
            written = {k: v.round(decimals) if decimals else v for k, v in columns.items()}
            pyarrow.csv.write_csv(pa.table(written), path)
            _, *runs = ([_seconds(program) for program in programs] for _ in range(1 + repeats))
            ours, *theirs = np.median(runs, axis=0)[:, 0]
            figures = [ours, *(figure for peer in theirs for figure in (peer, ours / peer))]
            yield f"{title}, {path.stat().st_size / 1e6:.0f} MB", *(f"{x:.2f}" for x in figures)


def predict_rows(repeats):
    """Yield a table row for predicting 100 rows, and for only importing the libraries."""
    data = datasets.dense(100, 5, n_test=0)
    with tempfile.TemporaryDirectory() as folder:
        path, model = Path(folder) / "table.csv", Path(folder) / "model"
        pyarrow.csv.write_csv(pa.table([*data.X.T, data.y], names=list("abcdey")), path)
        _seconds([*FIT, path, "--out", model])
        programs = {
            "`stopwise predict`": ["-m", "stopwise", "predict", model, path],
            "`import pandas, sklearn`": ["-c", "import pandas, sklearn"],
        }
        _, *runs = (list(map(_seconds, programs.values())) for _ in range(1 + 3 * repeats))
    for label, seconds in zip(programs, np.median(runs, axis=0), strict=True):
        yield label, *(f"{x:.2f}" for x in seconds)


def _seconds(program):
    """Return the wall time and the CPU time of a Python process."""

    def clocks():
        times = os.times()
        return np.array([time.perf_counter(), times.children_user + times.children_system])

    start = clocks()
    subprocess.run([sys.executable, *program], check=True, capture_output=True)
    return clocks() - start
