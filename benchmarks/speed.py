"""Default stopwise against tuned peers, one fit at the penalty that they chose, and the floor.

Each model is first fitted in a fresh process, where the rise in resident memory is sampled. A slow
peer is timed by that fit. The other models and the floor then take turns in one process, and their
times are medians after a warm-up.
"""

import os
from functools import partial
from unittest.mock import patch

from sklearn.base import clone

from benchmarks.measure import first_fit, in_fresh_process, measure, seconds_in_turns
from benchmarks.summaries import Figure, Group
from benchmarks.workloads import WORKLOADS

SUMMARY_HEADER = (
    "Workload",
    "Fit (s)",
    "Times faster than the usual peer",
    "Than the fastest",
    "Time / one untuned fit's",
    "Time / floor",
    "Test error / usual peer's",
    "Extra memory (MB)",
    "One untuned fit's",
)
HEADER = ("Workload", "Model", "Fit (s)", "Time / stopwise's", "Extra memory (MB)", "Test error")
SPECTRA_HEADER = ("Workload", Group("Variances"), "Fit (s)")
SPECTRA_HEADER += (Figure("Times faster", min), Figure("Test error / peer's"))
GROWTH_HEADER = ("Workload", Group("Model"), "Rows", "Fit (s)", Figure("Growth in time"))
GROWTH_HEADER += ("Extra memory (MB)", Figure("Growth in memory"))
OURS, UNTUNED, FLOOR = "**stopwise**", "One untuned fit", "Floor"
# Peers that take longer than this are timed once.
_SLOW_SECONDS = 10
_FASTEST = dict.fromkeys(("tall", "square", "many"), "RidgeCV, svd")
_FASTEST |= {"wide": "RidgeCV, eigen", "classes": "LogisticRegressionCV"}


def contest(name, folder, repeats):
    """Return the named workload's row of the summary, and a row for each contender."""
    with patch.dict(os.environ, WORKLOADS[name].environment):
        return _contest(WORKLOADS[name], folder, repeats)


def _contest(workload, folder, repeats):
    make_data, peers = workload.data(folder), workload.tuned | workload.experts
    models = {OURS: workload.ours} | peers
    results = {label: first_fit(model, make_data) for label, model in models.items()}
    usual = min(workload.tuned, key=lambda label: results[label].seconds, default=None)
    models[UNTUNED] = clone(workload.untuned).set_params(**results[usual].penalty if usual else {})
    results[UNTUNED] = first_fit(models[UNTUNED], make_data)
    results, floor = _retimed(results, models, make_data, workload.floor, repeats)

    ours, seconds = results[OURS], {label: result.seconds for label, result in results.items()}
    gains = (
        f"{min(seconds[label] for label in among) / ours.seconds:.3g}" if among else ""
        for among in (workload.tuned, peers)
    )
    costs = (f"{ours.seconds / other:.2f}" for other in (seconds[UNTUNED], floor))
    error = f"{ours.error / results[usual].error:.3f}" if usual else ""
    memory = (f"{result.peak_bytes / 1e6:,.0f}" for result in (ours, results[UNTUNED]))
    summary = workload.title, f"{ours.seconds:.3g}", *gains, *costs, error, *memory
    return summary, list(compared(workload.title, results.pop(OURS), results))


def compared(title, ours, results):
    """Yield a table row for our measurement, and for each of the others."""
    for label, result in ({OURS: ours} | results).items():
        yield (
            title if result is ours else "",
            label,
            f"{result.seconds:.3g}",
            f"{result.seconds / ours.seconds:.2f}",
            f"{result.peak_bytes / 1e6:,.0f}",
            f"{result.error:.4g}",
        )


def spectra_rows(repeats):
    """Yield a table row for each synthetic dense workload, with flat and with steep variances."""
    for name, peer in _FASTEST.items():
        workload = WORKLOADS[name]
        for label, power in ("Equal", 0), ("1/j³", 3):
            make_data = workload.data(None, power=power)
            ours = measure(workload.ours, make_data, repeats)
            theirs = measure(workload.tuned[peer], make_data, repeats, _SLOW_SECONDS)
            ratios = f"{theirs.seconds / ours.seconds:.3g}", f"{ours.error / theirs.error:.3f}"
            yield workload.title, label, f"{ours.seconds:.3g}", *ratios


def growth_rows(folder):
    """Yield a table row for each large workload, comparing one size with ten times its rows."""
    for name, workload in WORKLOADS.items():
        if name == "small":
            continue
        # Public data has no more rows, so start from fewer.
        fewer = workload.n_rows // 10 if workload.needs_folder else workload.n_rows
        small, large = (
            measure(workload.ours, workload.data(folder, n_rows), 1, _SLOW_SECONDS)
            for n_rows in (fewer, 10 * fewer)
        )
        yield (
            workload.title,
            "Exact kernel" if hasattr(workload.ours, "kernel") else "Linear",
            f"{fewer:,} to {10 * fewer:,}",
            f"{small.seconds:.3g} to {large.seconds:.3g}",
            f"{large.seconds / small.seconds:.1f}",
            f"{small.peak_bytes / 1e6:,.0f} to {large.peak_bytes / 1e6:,.0f}",
            f"{large.peak_bytes / small.peak_bytes:.1f}",
        )


def _retimed(results, models, make_data, floor, repeats):
    """Return the results with medians for ours and the quick peers, and the floor's time."""
    quick = {k: m for k, m in models.items() if k == OURS or results[k].seconds < _SLOW_SECONDS}
    seconds = in_fresh_process(_in_turns, quick, make_data, floor, repeats)
    retimed = {label: results[label]._replace(seconds=seconds[label]) for label in quick}
    return results | retimed, seconds[FLOOR]


def _in_turns(models, make_data, floor, repeats):
    data = make_data()
    tasks = {label: partial(model.fit, data.X, data.y) for label, model in models.items()}
    for task in tasks.values():
        task()
    return seconds_in_turns(tasks | {FLOOR: floor(data, models[OURS])}, repeats)
