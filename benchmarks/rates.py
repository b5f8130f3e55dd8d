"""Learned rates, against the lasso, ridge, banded ridge and kernels without rates."""

import time
import warnings
from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, LeaveOneGroupOut
from sklearn.multioutput import MultiOutputRegressor

from benchmarks import datasets
from benchmarks.measure import first_fit, measure, time_fit
from benchmarks.peers import L1_LOGISTIC_CV, WIDE_GRID, FoldsInParallel
from benchmarks.summaries import Figure, Group
from stopwise import KernelStopRegressor, StopClassifier, StopRegressor

#: The constants of the method were chosen on these sets, and on simulations with other seeds.
TUNING_SETS = "airfoil", "concrete", "eyedata", "kin8nm", "pol", "protein", "tecator"
OTHER_SETS = tuple(name for name in datasets.REGRESSION_SETS if name not in TUNING_SETS)
SIMULATIONS = {
    "300 × 1,000, 10 useful": (300, 1_000, 10),
    "300 × 200, 50 useful": (300, 200, 50),
    "300 × 100, all useful": (300, 100, 100),
    "300 × 1,000, all useful": (300, 1_000, 1_000),
    "300 × 200, correlated, 20 useful": (300, 200, 20, 0.9),
    "300 × 200, correlated, all useful": (300, 200, 200, 0.9),
}
BANDS = {"three": [20, 160, 400], "ten": [10, 20, 20, 40, 40, 60, 60, 80, 100, 150]}
SPLITS = 5

LEARNED = StopRegressor(feature_rates="learn")


def tables(folder, repeats):
    """Return each table's header, and a generator of its rows."""
    return {
        "rates-linear": (_header("/ LassoCV", "/ RidgeCV", "/ the better"), linear_rows(folder)),
        "rates-speed": (
            ("Data", "Rates (s)", "Peers (s)", "Times faster", "Test error / the better peer's"),
            speed_rows(repeats),
        ),
        "rates-bands": (("Bands", "Model", "Seconds", "Mean test R²"), bands_rows()),
        "rates-large": (("Model", "Seconds", "Peak memory beyond the data (GB)"), large_rows()),
        "rates-kernels": (
            _header("Test error / plain", "Time / plain", "Error with noise columns / without"),
            kernel_rows(folder),
        ),
    }


def linear_rows(folder):
    """Yield the test error over the peers' for each set."""
    folds = KFold(5, shuffle=True, random_state=0)
    lasso = LassoCV(eps=1e-4, cv=folds, max_iter=5_000)
    models = LEARNED, lasso, RidgeCV(WIDE_GRID, alpha_per_target=True)

    def ratios(make_data):
        errors = np.zeros(len(models))
        for data in (make_data(seed=seed) for seed in range(SPLITS)):
            # The lasso takes one target at a time.
            own = MultiOutputRegressor(lasso) if data.y.ndim > 1 else lasso
            errors += [data.error(_fitted(own if m is lasso else m, data)) for m in models]
        return *(errors[0] / errors[1:]), errors[0] / errors[1:].min()

    simulated = {name: partial(datasets.few_useful, *shape) for name, shape in SIMULATIONS.items()}
    yield from _rows(ratios, _public_sets(folder) | {"Simulated": simulated})


def kernel_rows(folder):
    """Yield the test error and time over a plain RBF fit's, and the harm that noise columns do."""
    plain, learned = KernelStopRegressor(), KernelStopRegressor(feature_rates="learn")

    def ratios(make_data):
        totals = np.zeros((3, 2))
        for seed in range(3):
            data, noisy = make_data(seed=seed), make_data(seed=seed, n_noise=50)
            for total, model, own in zip(
                totals, (plain, learned, learned), (data, data, noisy), strict=True
            ):
                start, model = time.perf_counter(), _fitted(model, own)
                total += time.perf_counter() - start, own.error(model)
        seconds, errors = totals.T
        return errors[1] / errors[0], seconds[1] / seconds[0], errors[2] / errors[1]

    yield from _rows(ratios, _public_sets(folder))


def speed_rows(repeats):
    """Yield the time of learning rates, beside LassoCV and RidgeCV together, or L1 logistic."""
    for shape in (100_000, 10), (10_000, 100), (2_500, 400), (1_000, 1_000), (250, 4_000):
        make_data = partial(datasets.few_useful, *shape, 10)
        ours = measure(LEARNED, make_data, repeats)
        lassos = [measure(LassoCV(n_jobs=n_jobs), make_data, repeats) for n_jobs in (None, -1)]
        peers = min(lassos), measure(RidgeCV(WIDE_GRID[::3]), make_data, repeats)
        seconds, error = sum(peer.seconds for peer in peers), min(peer.error for peer in peers)
        yield _compared("{:,} × {:,}".format(*shape), ours, seconds, error)
    make_data = partial(datasets.few_useful_classes, 500, 1_000, 10)
    ours = measure(StopClassifier(feature_rates="learn"), make_data, repeats)
    models = L1_LOGISTIC_CV, FoldsInParallel(L1_LOGISTIC_CV)
    peer = min(measure(model, make_data, repeats) for model in models)
    yield _compared("Logistic, 500 × 1,000", ours, peer.seconds, peer.error)


def bands_rows():
    """Yield the time and R² of three models on each set of bands."""
    from himalaya.ridge import GroupRidgeCV

    runs = np.repeat(np.arange(6), 150)
    cv = list(LeaveOneGroupOut().split(runs, groups=runs))
    search = {"n_iter": 30, "alphas": np.logspace(0, 5, 11), "progress_bar": False}
    for name, sizes in BANDS.items():
        data, groups = datasets.bands(sizes, 1_000, dtype=np.float32), _labels(sizes)
        models = {
            "One rate": StopRegressor(cv=cv),
            "Learned rates": StopRegressor(feature_rates="learn", feature_groups=groups, cv=cv),
            "himalaya": GroupRidgeCV(
                groups, solver_params=search, fit_intercept=True, cv=cv, random_state=0
            ),
        }
        for label, model in models.items():
            seconds = time_fit(model, data)
            yield (
                name,
                label,
                f"{seconds:.3g}",
                f"{r2_score(data.y_test, model.predict(data.X_test)):.4f}",
            )


def large_rows():
    """Yield the time and peak memory of three bands, on 3,000 × 10,000 with 10,000 targets."""
    sizes = [1_000, 3_000, 6_000]
    model = StopRegressor(feature_rates="learn", feature_groups=_labels(sizes))
    result = first_fit(model, partial(datasets.bands, sizes, 10_000, 3_000, dtype=np.float32))
    yield "Learned rates", f"{result.seconds:.0f}", f"{result.peak_bytes / 1e9:.2f}"


def _labels(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def _public_sets(folder):
    halves = {"Tuning": TUNING_SETS, "Other": OTHER_SETS}
    return {
        half: {name: partial(_split, *datasets.read(folder, name)) for name in names}
        for half, names in halves.items()
    }


def _split(X, y, seed, n_noise=0):
    noise = np.random.default_rng(seed).standard_normal((len(X), n_noise))
    return datasets.split(np.hstack([X, noise]), y, min(1_000, 3 * len(y) // 4), seed)


def _fitted(model, data):
    with warnings.catch_warnings():
        # Some sets have no noise, and the lasso converges slowly on spectra.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return clone(model).fit(data.X, data.y)


def _header(*figures):
    return "Data", Group("Kind"), *map(Figure, figures)


def _rows(ratios_of, collections):
    for label, sets in collections.items():
        for name, make_data in sets.items():
            yield name, label, *(f"{ratio:.3f}" for ratio in ratios_of(make_data))


def _compared(name, ours, seconds, error):
    ratios = f"{seconds / ours.seconds:.1f}", f"{ours.error / error:.3f}"
    return name, f"{ours.seconds:.3g}", f"{seconds:.3g}", *ratios
