"""Timing one model's fit, with its peak memory and test error."""

import multiprocessing
import statistics
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import psutil
from joblib.externals.loky import get_reusable_executor

# A fit slower than this is timed once, since warming up could change it very little.
_SLOW_SECONDS = 60


class Measurement(NamedTuple):
    """What one contender did."""

    seconds: float
    peak_bytes: int
    error: float
    alpha: Any  # the penalty that it chose, if it chose one


def measure(model, make_data, repeats):
    """Return the time, memory and error of one model."""
    return in_fresh_process(_measure, model, make_data, repeats)


def in_fresh_process(task, *arguments):
    """Return the result of a task that is run where nothing has left memory to reuse."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(task, *arguments).result()


def time_fit(model, data):
    """Return the seconds that one fit takes."""
    start = time.perf_counter()
    model.fit(data.X, data.y)
    return time.perf_counter() - start


def _measure(model, make_data, repeats):
    data = make_data()
    seconds, peak_bytes = _with_peak_memory(lambda: time_fit(model, data))
    if seconds < _SLOW_SECONDS:
        seconds = statistics.median(time_fit(model, data) for _ in range(repeats))
    alpha = getattr(model, "best_params_", {}).get("alpha", getattr(model, "alpha_", None))
    # A grid search's idle workers would otherwise keep this process alive.
    get_reusable_executor().shutdown(kill_workers=True)
    return Measurement(seconds, peak_bytes, data.error(model), alpha)


def _with_peak_memory(task):
    """Return the task's result, and how far resident memory rose, workers included."""
    process, done = psutil.Process(), threading.Event()

    def resident():
        return sum(member.memory_info().rss for member in [process, *process.children()])

    def watch():
        while not done.wait(0.01):
            samples.append(resident())

    samples = [resident()]
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = task()
    finally:
        done.set()
        watcher.join()
    return result, max(*samples, resident()) - samples[0]
