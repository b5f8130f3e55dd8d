"""Nyström centres and the search for gamma, against what scikit-learn offers for each."""

from functools import partial

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV

from benchmarks import datasets, speed
from benchmarks.measure import first_fit, measure
from benchmarks.peers import ExactKernelByCG, RidgeOnCentres
from benchmarks.summaries import Figure
from stopwise import KernelStopRegressor

SEARCH_HEADER = ("Data", "Search (s)", "Grid (s)")
SEARCH_HEADER += (Figure("Times faster", min), Figure("Test error / grid's"))
_EXACT = {"alpha 1": ExactKernelByCG(), "best alpha": ExactKernelByCG(1e-3, rank=3_000)}


def nystrom_rows(folder, repeats):
    """Yield a table row for each contender on protein, and one for a million rows."""
    protein = partial(_split, folder, "protein", 41_000, n_test=4_730)
    data = protein()
    centres = data.X[KernelStopRegressor(stop=0).fit(data.X, data.y).center_indices_]
    results = {
        f"Nystroem and RidgeCV, {mode}": measure(RidgeOnCentres(centres, mode), protein, repeats)
        for mode in ("svd", "eigen")
    }
    for label, model in _EXACT.items():
        results[f"Exact kernel by CG, {label}"] = first_fit(model, protein)
    ours = measure(KernelStopRegressor(), protein, repeats)
    yield from speed.compared("41,000 rows of protein", ours, results)
    million = partial(datasets.wavy, 1_000_000)
    yield from speed.compared("1,000,000 × 8", measure(KernelStopRegressor(), million, repeats), {})


def search_rows(folder, repeats):
    """Yield a table row for each data set."""
    for name in "kin8nm", "pol", "power_plant":
        make_data = partial(_split, folder, name, 3_000)
        gammas = np.logspace(-1.5, 1.5, 7) / make_data().X.shape[1]
        grid = {"gamma": gammas, "alpha": np.logspace(-6, 1, 10)}
        scoring = "neg_mean_squared_error"
        peer = GridSearchCV(KernelRidge(kernel="rbf"), grid, scoring=scoring, n_jobs=-1)
        theirs = measure(peer, make_data, repeats=1)
        ours = measure(KernelStopRegressor(gamma="search"), make_data, repeats)
        ratios = f"{theirs.seconds / ours.seconds:.1f}", f"{ours.error / theirs.error:.3f}"
        yield name, f"{ours.seconds:.3g}", f"{theirs.seconds:.3g}", *ratios


def _split(folder, name, n_train, **options):
    return datasets.split(*datasets.read(folder, name), n_train, seed=0, **options)
