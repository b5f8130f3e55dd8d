"""Default stopwise against a tuned peer, and against one fit at the alpha that the peer chose."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_diabetes
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV

from benchmarks import datasets
from benchmarks.measure import measure
from benchmarks.peers import DENSE_GRID, RBF_GRID, SPARSE_GRID
from stopwise import KernelStopRegressor, StopRegressor

HEADER = ("Workload", "Model", "Fit (s)", "Time / stopwise's", "Extra memory (MB)", "Test MSE")


class Workload(NamedTuple):
    """Data, and the models that compete on it."""

    title: str
    make_data: Callable
    ours: BaseEstimator
    tuned: dict[str, BaseEstimator]
    untuned: BaseEstimator
    needs_folder: bool = False


def _kin8nm(folder):
    return datasets.split(*datasets.read(folder, "kin8nm"), 6_000, seed=0)


def _diabetes():
    X, y = load_diabetes(return_X_y=True)
    return datasets.split(X, y[:, None], 332, seed=0)


def _against_ridge_cv(title, make_data):
    tuned = {f"RidgeCV, {mode}": RidgeCV(DENSE_GRID, gcv_mode=mode) for mode in ("svd", "eigen")}
    return Workload(title, make_data, StopRegressor(), tuned, Ridge())


def _grid_search(model, alphas):
    search = GridSearchCV(model, {"alpha": alphas}, scoring="neg_mean_squared_error", n_jobs=-1)
    return {f"{type(model).__name__}, grid search": search}


WORKLOADS = {
    "tall": _against_ridge_cv("200,000 × 500", partial(datasets.dense, 200_000, 500)),
    "square": _against_ridge_cv("5,000 × 2,000", partial(datasets.dense, 5_000, 2_000)),
    "wide": _against_ridge_cv("2,000 × 20,000", partial(datasets.dense, 2_000, 20_000)),
    "small": _against_ridge_cv("diabetes, 332 × 10", _diabetes),
    "rbf": Workload(
        "RBF, 6,000 rows of kin8nm",
        _kin8nm,
        # On standardised data, both models' default gamma is 1/p.
        KernelStopRegressor(),
        _grid_search(KernelRidge(kernel="rbf"), RBF_GRID),
        KernelRidge(kernel="rbf"),
        needs_folder=True,
    ),
    "sparse": Workload(
        "Sparse 100,000 × 50,000, 4M entries",
        partial(datasets.zipf_sparse, 100_000, 50_000, per_row=40),
        StopRegressor(),
        _grid_search(Ridge(), SPARSE_GRID),
        Ridge(),
    ),
}


def rows(name, folder, repeats):
    """Return a table row for each contender on the named workload."""
    workload = WORKLOADS[name]
    make_data = partial(workload.make_data, folder) if workload.needs_folder else workload.make_data
    results = {label: measure(peer, make_data, repeats) for label, peer in workload.tuned.items()}
    alpha = float(next(iter(results.values())).alpha)
    untuned = clone(workload.untuned).set_params(alpha=alpha)
    results[f"{type(untuned).__name__}, best alpha given"] = measure(untuned, make_data, repeats)
    return compared(workload.title, measure(workload.ours, make_data, repeats), results)


def compared(title, ours, results):
    """Yield a table row for our measurement, and for each of the others."""
    for label, result in ({"**stopwise**": ours} | results).items():
        yield (
            title if result is ours else "",
            label,
            f"{result.seconds:.3g}",
            f"{result.seconds / ours.seconds:.2f}",
            f"{result.peak_bytes / 1e6:,.0f}",
            f"{result.error:.4g}",
        )
