"""Held-out predictions against true refits, to 1e-6 of y's spread."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from stopwise import KernelStopRegressor, StopRegressor
from stopwise._estimators.base import solution_of
from stopwise.schedules import Constant, Explicit, Flow, Polynomial
from tests.oracles import (
    every_schedule,
    kernel_features,
    leave_one_out_by_svd,
    make_data,
    name_of,
    refit_predictions,
)

pytestmark = pytest.mark.filterwarnings("ignore:The held-out error was still falling")
shapes = pytest.mark.parametrize("shape", ["tall", "wide", "deficient"])


def assert_matches(actual, expected, y, tolerance=1e-6):
    assert_allclose(actual, expected, rtol=0, atol=tolerance * y.std(axis=0).min())


def one_out(X):
    return list(ms.LeaveOneOut().split(X))


@pytest.mark.filterwarnings("ignore:The model is a constant")
@shapes
@pytest.mark.parametrize("schedule", every_schedule(0.7) + every_schedule(1.45), ids=name_of)
def test_leave_one_out_under_every_schedule(shape, schedule):
    X, y, weights = make_data(shape)
    model = StopRegressor(stop="loo", schedule=schedule).fit(X, y, weights)
    for k in 0, 1, 2, 37, 173:
        expected = refit_predictions(X, y, one_out(X), model.schedule_.rates(k), weights)
        assert_matches(model.path_.held_out(k), expected, y)


@shapes
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("ridge", "has_start"), [(0.03, False), (0, True), (0.03, True)])
@pytest.mark.parametrize(
    ("engine", "cv"), [("spectral", None), ("spectral", ms.KFold(3)), ("krylov", ms.KFold(3))]
)
def test_ridge_start_and_intercept(shape, intercept, ridge, has_start, engine, cv):
    X, y, weights = make_data(shape, seed=1)
    weights[3] = 0
    start = np.random.default_rng(0).standard_normal((2, X.shape[1])) if has_start else None
    model = StopRegressor(
        cv=cv,
        engine=engine,
        ridge=ridge,
        fit_intercept=intercept,
        schedule=Constant(0.5, relative=True),
    ).fit(X, y, weights, coef_init=start)
    splits = list(cv.split(X)) if cv else one_out(X)
    options = {"ridge": ridge, "start": start, "intercept": intercept}
    for k in 0, 3, 150:
        expected = refit_predictions(X, y, splits, model.schedule_.rates(k), weights, **options)
        assert_matches(model.path_.held_out(k), expected, y)


def awkward_data(kind):
    rng = np.random.default_rng(2)
    X, weights = rng.standard_normal((40, 6)), rng.lognormal(size=40)
    if "leverage one" in kind:
        X = np.hstack([X, np.eye(40, 3) * [1, 30, 0.1]])
    if "unscaled" in kind:
        X[:, :6] *= np.logspace(-3, 3, 6)
    if "steep row" in kind:
        X[0, 6] = 1e3
    if "wide" in kind:
        X = rng.standard_normal((40, 90)) / np.arange(1, 91) ** (3 if "steep" in kind else 1)
    if "duplicates" in kind:
        X[:4] = X[4:8]
    if "outlier" in kind:
        X[0] *= 1e5
    if "heavy" in kind:
        weights[0] = 1e7 if "very" in kind else 300
    if "light" in kind:
        weights[:4] = 1e-6, 1e-12, 1e-16, 1e-200
    signal = (X / X.std(axis=0))[:, :6].sum(axis=1)
    return X, signal + rng.standard_normal(40), weights


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.filterwarnings("ignore:The weights are so uneven")
@pytest.mark.parametrize(
    "kind",
    [
        "leverage one",
        "unscaled",
        "unscaled, leverage one",
        "unscaled, leverage one, steep row",
        "wide",
        "wide, steep",
        "wide, duplicates",
        "wide, heavy",
        "outlier",
        "heavy",
        "very heavy",
        "light",
        "wide, light",
    ],
)
def test_leave_one_out_all_along_an_awkward_path(kind):
    X, y, weights = awkward_data(kind)
    model = StopRegressor(stop="loo").fit(X, y, weights)
    steps = np.append(10.0 ** np.arange(22), math.inf)
    expected = leave_one_out_by_svd(X, y, model.schedule_.rate, steps, weights)
    for k, predictions in zip(steps, expected, strict=True):
        assert_matches(model.path_.held_out(k), predictions, y)


@pytest.mark.filterwarnings("ignore:The weights are so uneven")
@pytest.mark.parametrize(("n_features", "gamma"), [(1, 1.0), (3, 0.1), (6, 1.0)])
def test_kernel_leave_one_out_far_along_the_path(n_features, gamma):
    rng = np.random.default_rng(0)
    X, weights = rng.uniform(-2, 2, (60, n_features)), rng.lognormal(size=60)
    X[:3] = X[3:6]
    y = np.sin(X.sum(axis=1)) + 0.2 * rng.standard_normal(60)
    model = KernelStopRegressor(gamma=gamma, stop="loo").fit(X, y, weights)
    steps = 10.0 ** np.arange(10)  # at the default rate, the last has t * s = 1e7
    features = kernel_features(rbf_kernel(X, gamma=gamma))
    expected = leave_one_out_by_svd(features, y, model.schedule_.rate, steps, weights)
    for k, predictions in zip(steps, expected, strict=True):
        # The kernel's own rounding grows in proportion to the step, in the reference too.
        assert_matches(model.path_.held_out(k), predictions, y, max(1e-6, 2e-14 * k))


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("engine", ["spectral", "krylov"])
@pytest.mark.parametrize("form", ["dense", "sparse", "wide", "kernel"])
@pytest.mark.parametrize(
    "cv",
    [
        ms.GroupKFold(3),
        ms.TimeSeriesSplit(3),
        ms.RepeatedKFold(n_splits=3, n_repeats=3, random_state=0),
        ms.ShuffleSplit(4, train_size=0.5, test_size=0.2, random_state=0),
        [(np.array([0, 0, 1, 2, 2, 2, 5, 6]), np.array([3, 4]))],
    ],
    ids=name_of,
)
def test_any_splitter(engine, form, cv):
    X, y, weights = make_data("wide" if form == "wide" else "tall")
    groups = np.arange(len(X)) // 4 if isinstance(cv, ms.GroupKFold) else None
    estimator = KernelStopRegressor if form == "kernel" else StopRegressor
    model = estimator(cv=cv, engine=engine, schedule=Constant(0.3, relative=True))
    model.fit(sparse.csc_matrix(X) if form == "sparse" else X, y, weights, groups=groups)
    features = kernel_features(rbf_kernel(X, gamma=model.gamma_)) if form == "kernel" else X
    splits = list(ms.check_cv(cv).split(X, y, groups))
    for k in 0, 5, 300:
        expected = refit_predictions(features, y, splits, model.schedule_.rates(k), weights)
        assert_matches(model.path_.held_out(k), expected, y)


@pytest.mark.parametrize("engine", ["spectral", "krylov"])
@pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])
@pytest.mark.parametrize("n_targets", [1, 3])
def test_compressed_folds_equal_cross_val_predict(estimator, engine, n_targets):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((900, 220)) / np.arange(1, 221)
    y = X @ rng.standard_normal((220, n_targets)) + 0.01 * rng.standard_normal((900, n_targets))
    model = estimator(cv=ms.KFold(3), engine=engine).fit(X, y)
    refit = estimator(schedule=model.schedule_, engine="spectral")
    if estimator is KernelStopRegressor:
        refit.set_params(gamma=model.gamma_)
    for k in 1, 777, min(model.path_.horizon, 1e9):
        expected = ms.cross_val_predict(refit.set_params(stop=k), X, y, cv=ms.KFold(3))
        assert_matches(model.path_.held_out(k), expected, y)


def test_few_columns_are_compressed_for_many_rows_and_still_equal_refits():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((52_000, 40)) / np.arange(1, 41) ** 0.25
    y = X.sum(axis=1) + rng.standard_normal(52_000)
    model = StopRegressor(cv=ms.KFold(2)).fit(X, y)
    assert solution_of(model).curve.path.held_out[0].change.basis.shape[-2] < 32
    for k in 1, 777, math.inf:
        refit = StopRegressor(schedule=model.schedule_, stop=k)
        assert_matches(model.path_.held_out(k), ms.cross_val_predict(refit, X, y, cv=2), y)


@pytest.mark.parametrize("pattern", ["near the limit", "chebyshev"])
def test_leave_one_out_with_oscillating_filters(pattern):
    X, y, _ = make_data("wide")
    top = max(np.linalg.eigvalsh(np.cov(X[train].T, bias=True))[-1] for train, _ in one_out(X))
    roots = 0.01 + 0.99 * np.cos(np.pi * (np.arange(16) + 0.5) / 32) ** 2
    rates = np.full(600, 1.999 / top) if pattern == "near the limit" else 1 / (top * roots)
    model = StopRegressor(stop="loo", schedule=Explicit(rates)).fit(X, y)
    for k in 3, len(rates) // 2 + 1, len(rates):
        assert_matches(model.path_.held_out(k), refit_predictions(X, y, one_out(X), rates[:k]), y)


@pytest.mark.parametrize("rate", [1.0, 1.5])
@pytest.mark.parametrize("ridge", [0, 0.01, 1, 100])
@pytest.mark.parametrize("n_columns", [10, 60])
@pytest.mark.parametrize("seed", range(3))
def test_leave_one_out_with_overshooting_steps_and_a_ridge(rate, ridge, n_columns, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((50, n_columns)) / np.arange(1, n_columns + 1) ** (0.75 * seed)
    y, start = (
        X @ rng.standard_normal(n_columns) + 0.1 * rng.standard_normal(50),
        rng.random(n_columns),
    )
    model = StopRegressor(schedule=Constant(rate, relative=True), ridge=ridge)
    model.fit(X, y, coef_init=start)
    for k in 1, 25, 130:
        rates = model.schedule_.rates(k)
        expected = refit_predictions(X, y, one_out(X), rates, ridge=ridge, start=start)
        assert_matches(model.path_.held_out(k), expected, y)


@shapes
@pytest.mark.parametrize("schedule", [Polynomial(0.01, 1, relative=True), Flow(1e100)], ids=name_of)
@pytest.mark.parametrize("params", [{}, {"cv": ms.LeaveOneOut(), "engine": "krylov"}])
def test_the_limit_does_not_depend_on_how_fast_time_passes(shape, schedule, params):
    X, y, weights = make_data(shape, n_targets=1)
    path = StopRegressor(schedule=schedule, **params).fit(X, y[:, 0], weights).path_
    expected = leave_one_out_by_svd(X, y[:, 0], 1e-3, np.array([math.inf]), weights)
    assert_matches(path.held_out(math.inf), expected[0], y)


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_early_steps_stay_exact_when_one_held_out_row_is_extreme():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((600, 100)), rng.standard_normal(600)
    X[:, 0] *= 1e-11
    X[0, 0] = 1
    model = StopRegressor(cv=ms.KFold(3)).fit(X, y)
    expected = refit_predictions(X, y, model.cv.split(X), model.schedule_.rates(300))
    assert_matches(model.path_.held_out(300), expected, y)


def test_too_many_rows_to_refit_end_the_path_early_and_say_so():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 900))
    X[1] = X[0] + 1e-7 * rng.standard_normal(900)
    y = X.sum(axis=1)
    with pytest.warns(ConvergenceWarning, match="rounding"):
        model = StopRegressor(stop="loo").fit(X, y)
    horizon, rate = model.path_.horizon, model.schedule_.rate
    assert 1e8 < horizon < math.inf
    expected = leave_one_out_by_svd(X, y, rate, np.array([horizon]), np.ones(150))
    assert_matches(model.path_.held_out(horizon), expected[0], y)


def test_losses_of_condensed_folds_are_those_of_their_rows():
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((30_000, 3)), rng.random(30_000)
    y = X[:, :2] + rng.standard_normal((30_000, 2))
    for engine in "spectral", "krylov":
        path = StopRegressor(cv=2, engine=engine).fit(X, y, weights).path_
        errors = [(path.held_out(k) - y) ** 2 for k in path.steps[::9]]
        assert_allclose(path.losses[::9], np.average(errors, axis=1, weights=weights))


def test_each_target_may_ask_for_its_own_step():
    X, y, _ = make_data("tall")
    path = StopRegressor().fit(X, y).path_
    for method in path.held_out, lambda k: path.coef(k).T, lambda k: path.predict(X, k):
        assert_allclose(method([5, 900]), np.c_[method(5)[:, 0], method(900)[:, 1]])
