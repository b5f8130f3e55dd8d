"""Streams and Dask arrays of generated rows, against the Gram products that they cannot avoid.

A fit also checks the rows, and gathers and shifts those of each fold. A stream can still be the
faster, as it gives each core its own rows. On so few columns, BLAS may not gain from a second core.
"""

import re
import statistics
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from dask.utils import key_split
from distributed import Client, LocalCluster, get_task_stream

from benchmarks.measure import in_fresh_process
from stopwise import StopRegressor

HEADER = ("Through", "Rows", "Fit (s)", "Gram products (s)", "Ratio", "Largest process (MB)")
# Chunks of 160 MB, near the size that Dask chooses by default.
_CHUNK_ROWS, _COLUMNS = 200_000, 100
_WORKERS = 2


def rows(repeats):
    """Yield a table row for each kind of input, at two sizes."""
    for name, run in ("`partial_fit`", _stream), ("Dask, two workers", _cluster):
        for n_chunks in 10, 100:
            fit, gram, peak = in_fresh_process(run, n_chunks, repeats)
            size = f"{n_chunks * _CHUNK_ROWS:,}"
            yield name, size, f"{fit:.3g}", f"{gram:.3g}", f"{fit / gram:.2f}", f"{peak / 1e6:,.0f}"


def _chunk(index):
    rng = np.random.default_rng(index)
    X = rng.random((_CHUNK_ROWS, _COLUMNS))
    return X, X[:, :10].sum(axis=1) + rng.standard_normal(_CHUNK_ROWS)


def _stream(n_chunks, repeats):
    def seconds(task):
        return sum(_timed(task, *_chunk(index)) for index in range(n_chunks))

    def fit():
        model = StopRegressor()
        return seconds(model.partial_fit) + _timed(lambda: model.coef_)

    fits, grams = zip(*((fit(), seconds(_gram)) for _ in range(repeats)), strict=True)
    return statistics.median(fits), statistics.median(grams), _peak_bytes()


def _cluster(n_chunks, repeats):
    chunks = [dask.delayed(_chunk, nout=2)(index) for index in range(n_chunks)]
    X = da.concatenate([da.from_delayed(X, (_CHUNK_ROWS, _COLUMNS), float) for X, _ in chunks])
    y = da.concatenate([da.from_delayed(y, (_CHUNK_ROWS,), float) for _, y in chunks])

    def fit():
        StopRegressor().fit(X, y)

    def grams():
        dask.compute(*(dask.delayed(_gram)(*chunk) for chunk in chunks))

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=_WORKERS, **options) as cluster, Client(cluster) as client:
        fit()
        times = [list(map(_timed_without_generation, (fit, grams))) for _ in range(repeats)]
        peak = max(_peak_bytes(), *client.run(_peak_bytes).values())
    return *np.median(times, axis=0), peak


def _timed_without_generation(task):
    with get_task_stream() as stream:
        seconds = _timed(task)
    made = [record for record in stream.data if key_split(record["key"]) == "chunk"]
    spans = [span["stop"] - span["start"] for record in made for span in record["startstops"]]
    assert spans, "Dask has renamed the tasks that generate the chunks."
    return seconds - sum(spans) / _WORKERS


def _gram(X, y):
    return X.T @ X


def _timed(task, *arguments):
    start = time.perf_counter()
    task(*arguments)
    return time.perf_counter() - start


def _peak_bytes():
    """Read the peak memory from /proc, since getrusage would include the parent's peak."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
