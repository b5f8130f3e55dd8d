"""Each method's time on either side of the thresholds at which "auto" changes method.

Leave-one-out and the spectral engine are preferred even when they are two or three times slower.
Leave-one-out holds out fewer rows at a time. The spectral engine searches the whole path, and its
time does not depend on the eigenvalues. On wide dense data, "auto" first tries the Krylov engine on
XX', which is faster than the "krylov" column shows.
"""

import statistics
from functools import partial

from sklearn.datasets import make_friedman1

from benchmarks import datasets
from benchmarks.measure import time_fit
from stopwise import KernelStopRegressor, StopRegressor

METHODS = (("spectral", "loo"), ("spectral", "cv"), ("krylov", "cv"))
HEADER = ("Data", *(f"{engine}, {rule} (s)" for engine, rule in METHODS), "Auto")
SPARSE_HEADER = ("Shape", "Entries a row", "Targets", "spectral (s)", "krylov (s)", "Auto")
SPARSE_HEADER += ("Auto's time / the best",)
_SLOW_SECONDS = 3
# Rows, columns, entries in a row, and numbers of targets.
_SPARSE_GRID = [
    (5_000, 2_000, 40, (3, 10, 100)),
    (5_000, 1_200, 100, (3, 30)),
    (30_000, 1_500, 10, (1, 3, 20)),
    (100_000, 1_200, 20, (1, 5)),
    (10_000, 600, 20, (1, 10)),
    (2_000, 20_000, 40, (2, 10)),
    (3_000, 6_000, 20, (5, 15)),
]


def _friedman(n_rows):
    X, y = make_friedman1(n_rows + 100, noise=1.0, random_state=0)
    return datasets.split(X, y[:, None], n_rows, seed=0)


def _cases():
    for shape in (2_000, 50), (10_000, 50), (4_000, 400), (16_000, 400), (40_000, 2_000):
        yield "Dense", shape, StopRegressor, partial(datasets.dense, *shape, n_test=1)
    for shape in (3_000, 1_500), (6_000, 3_000), (1_500, 15_000), (3_000, 15_000):
        yield "Dense", shape, StopRegressor, partial(datasets.dense, *shape, n_test=1)
    for shape in (30_000, 500), (30_000, 1_500), (1_000, 20_000), (2_000, 20_000):
        yield "Sparse", shape, StopRegressor, partial(datasets.zipf_sparse, *shape, 20, n_test=1)
    for n_rows in 500, 1_000, 2_000, 3_000:
        yield "RBF", (n_rows, 10), KernelStopRegressor, partial(_friedman, n_rows)


def rows(repeats):
    """Yield a table row for each shape."""
    for kind, shape, estimator, make_data in _cases():
        data, cells = make_data(), []
        automatic = estimator().fit(data.X, data.y)
        for engine, rule in METHODS:
            model = estimator(engine=engine, stop=rule)
            if (seconds := time_fit(model, data)) < _SLOW_SECONDS:
                seconds = statistics.median(time_fit(model, data) for _ in range(repeats))
            cells.append(f"{seconds:.2g}")
        title = f"{kind} {shape[0]:,} × {shape[1]:,}"
        yield title, *cells, f"{automatic.engine_}, {automatic.rule_}"


def sparse_rows():
    """Yield a table row for each sparse shape and number of targets. Each fit is timed once."""
    warm_up = datasets.zipf_sparse(30_000, 1_500, 20, n_test=1)
    StopRegressor(engine="krylov").fit(warm_up.X, warm_up.y)
    for n_rows, n_columns, per_row, counts in _SPARSE_GRID:
        for count in counts:
            data = datasets.zipf_sparse(n_rows, n_columns, per_row, n_test=1, n_targets=count)
            models = [StopRegressor(engine=engine) for engine in ("auto", "spectral", "krylov")]
            auto, *others = (time_fit(model, data) for model in models)
            if models[1].rule_ != "loo" and n_rows * count <= 50_000:
                others[0] = min(others[0], time_fit(StopRegressor(stop="loo"), data))
            cells = *(f"{seconds:.2g}" for seconds in others), models[0].engine_
            title = f"{n_rows:,} × {n_columns:,}"
            yield title, per_row, count, *cells, f"{auto / min(others):.2f}"
