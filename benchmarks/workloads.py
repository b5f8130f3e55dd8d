"""The data on which speed is measured, and the models that compete on each."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fastridge import RidgeEM, RidgeLOOCV
from himalaya.kernel_ridge import KernelRidgeCV
from himalaya.ridge import RidgeCV as HimalayaRidgeCV
from sklearn.base import BaseEstimator, clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV

from benchmarks import datasets, floors
from benchmarks.peers import (
    DENSE_GRID,
    LOGISTIC_CV,
    RBF_GRID,
    SPARSE_GRID,
    FoldsInParallel,
    RidgeByHand,
)
from stopwise import KernelStopRegressor, StopClassifier, StopRegressor


class Workload(NamedTuple):
    """Data, and the models that compete on it."""

    title: str
    make_data: Callable  # of the number of rows, after the data folder if it needs that
    n_rows: int
    ours: BaseEstimator
    tuned: dict[str, BaseEstimator]  # what most people would use
    experts: dict[str, BaseEstimator]  # what an expert might use
    untuned: BaseEstimator
    floor: Callable
    needs_folder: bool = False
    environment: tuple[tuple[str, str], ...] = ()  # of every contender's process

    def data(self, folder, n_rows=None, **options):
        """Return what makes the data."""
        arguments = [folder] * self.needs_folder + [n_rows or self.n_rows]
        return partial(self.make_data, *arguments, **options)


def _public(name, folder, n_rows):
    return datasets.split(*datasets.read(folder, name), n_rows, seed=0)


def _dense(title, make_data, n_rows, floor=floors.gram):
    tuned = {f"RidgeCV, {mode}": RidgeCV(DENSE_GRID, gcv_mode=mode) for mode in ("svd", "eigen")}
    experts = {
        "fastridge, EM": RidgeEM(normalize=False),
        "fastridge, leave-one-out": RidgeLOOCV(DENSE_GRID, normalize=False),
        "By hand": RidgeByHand(DENSE_GRID),
    }
    return Workload(title, make_data, n_rows, StopRegressor(), tuned, experts, Ridge(), floor)


def _gaussian(n_rows, n_columns):
    return _dense(
        f"{n_rows:,} × {n_columns:,}", partial(datasets.dense, n_columns=n_columns), n_rows
    )


def _grid_search(model, alphas):
    return GridSearchCV(model, {"alpha": alphas}, scoring="neg_mean_squared_error", n_jobs=-1)


_EACH = RidgeCV(DENSE_GRID, alpha_per_target=True)
WORKLOADS = {
    "tall": _gaussian(200_000, 500),
    "square": _gaussian(5_000, 2_000),
    "wide": _gaussian(2_000, 20_000),
    "many": Workload(
        "4,000 × 1,000, 4,000 float32 targets",
        partial(datasets.many_targets, n_columns=1_000, n_targets=4_000),
        4_000,
        StopRegressor(),
        {f"RidgeCV, {mode}": clone(_EACH).set_params(gcv_mode=mode) for mode in ("svd", "eigen")}
        | {"himalaya": HimalayaRidgeCV(DENSE_GRID, fit_intercept=True)},
        {"fastridge, EM": RidgeEM(normalize=False), "By hand": RidgeByHand(DENSE_GRID)},
        Ridge(),
        floors.gram,
    ),
    # On standardised data, every model's default gamma is 1/p.
    "rbf": Workload(
        "RBF, 6,000 rows of kin8nm",
        partial(_public, "kin8nm"),
        6_000,
        KernelStopRegressor(),
        {"himalaya": KernelRidgeCV(RBF_GRID, kernel="rbf")},
        {
            "KernelRidge, grid search": _grid_search(KernelRidge(kernel="rbf"), RBF_GRID),
            "By hand": RidgeByHand(RBF_GRID, is_rbf=True),
        },
        KernelRidge(kernel="rbf"),
        floors.kernel_passes,
        needs_folder=True,
    ),
    "large-rbf": Workload(
        "RBF, 18,000 rows of california",
        partial(_public, "california"),
        18_000,
        KernelStopRegressor(),
        {},
        {},
        KernelRidge(alpha=0.1, kernel="rbf"),
        floors.kernel_passes,
        needs_folder=True,
        # With AVX-512, OpenBLAS crashes in KernelRidge's Cholesky factorisation.
        environment=(("OPENBLAS_CORETYPE", "Haswell"),),
    ),
    "sparse": Workload(
        "Sparse 100,000 × 50,000, 4M entries",
        partial(datasets.zipf_sparse, n_columns=50_000, per_row=40),
        100_000,
        StopRegressor(),
        {"Ridge, grid search": _grid_search(Ridge(), SPARSE_GRID)},
        {},
        Ridge(),
        floors.sparse_passes,
    ),
    "classes": Workload(
        "20,000 × 512, ten classes",
        partial(datasets.ten_classes, n_columns=512),
        20_000,
        StopClassifier(),
        {"LogisticRegressionCV": LOGISTIC_CV},
        {"The same, folds in parallel": FoldsInParallel(LOGISTIC_CV)},
        LogisticRegression(max_iter=1000),
        floors.descent_steps,
    ),
    "small": _dense("442 × 10, diabetes", datasets.diabetes, 442, floors.input_check),
}
