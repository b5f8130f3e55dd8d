"""Timing one model's fit, with its peak memory and test error."""

import multiprocessing
import statistics
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import psutil
from joblib.externals.loky import get_reusable_executor

# A fit slower than this is timed once, since warming up could change it very little.
_SLOW_SECONDS = 60
_PAUSE = 0.2


class Measurement(NamedTuple):
    """What one contender did."""

    seconds: float
    peak_bytes: int
    error: float
    penalty: dict  # that it chose, if it chose one, as parameters of the untuned model


def measure(model, make_data, repeats, slow_seconds=_SLOW_SECONDS):
    """Return the time, memory and error of one model."""
    return in_fresh_process(_measure, model, make_data, repeats, slow_seconds)


def first_fit(model, make_data):
    """Return the same, from a single fit."""
    return measure(model, make_data, repeats=0, slow_seconds=0)


def seconds_in_turns(tasks, repeats):
    """Return each task's median time. Runs are interleaved, so that load affects all alike."""
    times = {label: [] for label in tasks}
    for _ in range(repeats):
        for label, task in tasks.items():
            time.sleep(_PAUSE)  # for the last task's threads to stop spinning
            began = time.perf_counter()
            while (start := time.perf_counter()) < began + _PAUSE:
                task()
                times[label].append(time.perf_counter() - start)
    _stop_workers()
    return {label: statistics.median(own) for label, own in times.items()}


def in_fresh_process(task, *arguments):
    """Run a task in a new process, so that it cannot reuse memory that was freed earlier."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(task, *arguments).result()


def time_fit(model, data):
    """Return the seconds that one fit takes."""
    start = time.perf_counter()
    model.fit(data.X, data.y)
    return time.perf_counter() - start


def _measure(model, make_data, repeats, slow_seconds):
    data = make_data()
    seconds, peak_bytes = _with_peak_memory(lambda: time_fit(model, data))
    if seconds < slow_seconds:
        seconds = statistics.median(time_fit(model, data) for _ in range(repeats))
    _stop_workers()
    return Measurement(seconds, peak_bytes, data.error(model), _penalty(model))


def _penalty(model):
    for attribute, parameter in ("alpha_", "alpha"), ("best_alphas_", "alpha"), ("C_", "C"):
        if attribute in vars(model):
            return {parameter: float(np.median(getattr(model, attribute)))}
    return getattr(model, "best_params_", {})


def _stop_workers():
    # A grid search's idle workers would otherwise keep this process alive.
    get_reusable_executor().shutdown(kill_workers=True)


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
