"""The cost of exact risk curves, against a decomposition and against Landweber iteration."""

import statistics
import timeit

import numpy as np

from benchmarks import datasets
from stopwise import theory
from stopwise.schedules import Constant, Cosine, Polynomial

HEADER = ("Risk at 1,000 steps up to 10⁹, from X", "Time (ms)", "Time / decomposition's")
PEER_HEADER = ("Risk at every step up to 1,000, on 200 × 50", "Time (ms)", "Largest relative gap")
_REPEATS = 15


def rows():
    """Yield the time of a bare decomposition of 2,000 × 500, then of whole curves."""
    X, rng = datasets.dense(2_000, 500).X, np.random.default_rng(1)
    steps = np.arange(1_000) + np.geomspace(1, 1e9 - 999, 1_000).round()
    prior = {"signal_var": 1}
    shifted = {"coef": rng.standard_normal(500), "test_cov": np.cov(rng.random((500, 900)))}

    def curve(schedule, truth):
        return lambda: theory.Risk(X, noise_var=9, **truth).at(schedule, steps)

    tasks = {
        "`numpy.linalg.eigh(X.T @ X)` alone": lambda: np.linalg.eigh(X.T @ X),
        "Constant": curve(Constant(0.9, relative=True), prior),
        "Polynomial, power ½": curve(Polynomial(0.9, 0.5, relative=True), prior),
        "Cosine": curve(Cosine(0.9, 10**9, relative=True), prior),
        "Constant, known coefficients, dense `test_cov`": curve(
            Constant(0.9, relative=True), shifted
        ),
    }
    seconds = _interleaved_medians(list(tasks.values()))
    for name, time in zip(tasks, seconds, strict=True):
        yield name, f"{1e3 * time:.0f}", f"{time / seconds[0]:.2f}"


def peer_rows():
    """Yield our time and EarlyStoppingPy's for the risk in coefficients, and their disagreement."""
    from EarlyStopping import Landweber

    data, coef = datasets.dense(200, 50), np.random.default_rng(1).standard_normal(50)
    rate = 0.9 * len(data.X) / np.linalg.norm(data.X, 2) ** 2

    def ours():
        risk = theory.Risk(data.X, noise_var=9, coef=coef, test_cov=np.eye(50))
        return risk.at(Constant(rate), np.arange(1_001))

    def theirs():
        # Its loss is a sum over the rows, not a mean.
        peer = Landweber(data.X, data.y, rate / len(data.X), np.zeros(50), coef, true_noise_level=3)
        peer.iterate(1_000)
        return peer

    curve, peer = ours(), theirs()
    gap = np.abs(peer.strong_risk / curve.total - 1).max()
    our_time, their_time = _interleaved_medians([ours, theirs])
    yield "`theory.Risk`", f"{1e3 * our_time:.1f}", ""
    yield "EarlyStoppingPy's `Landweber`", f"{1e3 * their_time:.0f}", f"{gap:.0e}"


def _interleaved_medians(tasks):
    """Interleave the tasks' runs, so that a drift in the machine's speed affects all alike."""
    rounds = [[timeit.timeit(task, number=1) for task in tasks] for _ in range(1 + _REPEATS)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]
