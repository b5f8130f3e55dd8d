"""Iterates against a literal descent loop."""

import math

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import expm
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits

from stopwise import KernelStopRegressor, StopRegressor
from stopwise.schedules import Constant, Flow
from tests.oracles import assert_close, descend, every_schedule, kernel_features, make_data, name_of

TOLERANCE = {"spectral": 1e-9, "krylov": 1e-6}
engines = pytest.mark.parametrize("engine", TOLERANCE)
shapes = pytest.mark.parametrize("shape", ["tall", "wide", "deficient"])


@engines
@shapes
@pytest.mark.parametrize("schedule", every_schedule() + every_schedule(1.9), ids=name_of)
def test_linear_iterates(engine, shape, schedule):
    rng = np.random.default_rng(1)
    for case in range(8):
        X, y, weights = make_data(shape, seed=case)
        ridge, intercept = 0.05 * (case & 1), bool(rng.integers(3))
        start = rng.standard_normal((2, X.shape[1])) if case & 2 else None
        model = StopRegressor(
            stop=200, schedule=schedule, engine=engine, ridge=ridge, fit_intercept=intercept
        ).fit(sparse.csr_array(X) if case & 4 else X, y, weights, coef_init=start)
        for k in 1, 12, 200:
            coef, level = descend(X, y, model.schedule_.rates(k), weights, ridge, start, intercept)
            assert_close(model.path_.coef(k), coef.T, TOLERANCE[engine])
            assert_close(model.path_.predict(X + 1, k), (X + 1) @ coef + level, TOLERANCE[engine])
        assert_close(X @ model.coef_.T + model.intercept_, X @ coef + level, TOLERANCE[engine])


@engines
@pytest.mark.parametrize("schedule", every_schedule(), ids=name_of)
@pytest.mark.parametrize(("intercept", "ridge"), [(True, 0), (True, 0.01), (False, 0)])
def test_kernel_iterates(engine, schedule, intercept, ridge):
    X, y, weights = make_data("tall")
    features = kernel_features(K := rbf_kernel(X, gamma=0.5))
    model = KernelStopRegressor(
        gamma=0.5, stop=200, schedule=schedule, engine=engine, ridge=ridge, fit_intercept=intercept
    ).fit(X[:30], y[:30], weights[:30])
    rates = model.schedule_.rates(200)
    coef, level = descend(features[:30], y[:30], rates, weights[:30], ridge, intercept=intercept)
    assert_close(model.predict(X), features @ coef + level, TOLERANCE[engine])
    assert_close(K[:, :30] @ model.dual_coef_ + model.intercept_, model.predict(X), 1e-12)


@engines
def test_flow_solves_the_differential_equation(engine):
    X, y, _ = make_data("tall")
    model = StopRegressor(stop=7, schedule=Flow(3.0), engine=engine, fit_intercept=False).fit(X, y)
    limit = np.linalg.lstsq(X, y)[0]
    assert_close(model.coef_.T, limit - expm(-21 * X.T @ X / len(X)) @ limit, TOLERANCE[engine])


@engines
@shapes
@pytest.mark.parametrize("ridge", [0, 0.1])
def test_the_limit_is_minimum_norm_least_squares_or_ridge(engine, shape, ridge):
    X, y, _ = make_data(shape)
    model = StopRegressor(stop=math.inf, engine=engine, ridge=ridge).fit(X, y)
    expected = np.linalg.pinv(X - X.mean(axis=0), rcond=1e-10) @ y
    if ridge:
        expected = Ridge(alpha=len(X) * ridge).fit(X, y).coef_.T
    assert_close(model.coef_.T, expected, TOLERANCE[engine])
    assert model.stop_ == math.inf


@pytest.mark.parametrize("k", [30, 3_000, 100_000])
@pytest.mark.parametrize("schedule", [None, Constant(1.9, relative=True)])
@pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])
def test_krylov_is_accurate_up_to_its_horizon_and_refuses_beyond(estimator, schedule, k):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 300)) / np.arange(1, 301) ** 1.5
    y = X @ rng.standard_normal(300) + 0.1 * rng.standard_normal(500)
    krylov, spectral = (
        estimator(stop=k, schedule=schedule, engine=engine).fit(X, y).path_
        for engine in ("krylov", "spectral")
    )
    assert k <= krylov.horizon < math.inf
    for step in k, krylov.horizon:
        assert_close(krylov.coef(step), spectral.coef(step), 1e-6)
    with pytest.raises(ValueError, match="horizon"):
        krylov.coef(2 * krylov.horizon)


@pytest.mark.parametrize("ridge", [1e-3, 0.014, 0.018])
def test_krylov_bounds_its_error_under_a_ridge(ridge):
    rng = np.random.default_rng(0)
    X = np.linalg.qr(rng.standard_normal((500, 300)))[0] * np.sqrt(np.linspace(5e-3, 500, 300))
    y = rng.standard_normal(500)
    model = StopRegressor(stop=math.inf, ridge=ridge, engine="krylov", fit_intercept=False)
    expected = Ridge(500 * ridge, fit_intercept=False).fit(X, y).coef_
    assert_close(model.fit(X, y).coef_, expected, 1e-6)


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_units_of_a_column_cannot_hide_the_others(shape, container):
    X, y, _ = make_data(shape)
    expected = StopRegressor(stop=math.inf).fit(X, y).predict(X)
    X[:, 2] *= 1e10
    assert_close(StopRegressor(stop=math.inf).fit(container(X), y).predict(X), expected, 1e-9)


@pytest.mark.parametrize("offset", [np.float32(0), np.float32(300), np.float64(1e7)])
def test_dependent_columns_stay_dependent_when_the_input_is_rounded(offset):
    X, y, _ = make_data("deficient")
    rounded = StopRegressor(stop=math.inf).fit(X.astype(offset.dtype) + offset, y)
    assert_close(rounded.coef_, StopRegressor(stop=math.inf).fit(X, y).coef_, 1e-3)


@engines
def test_a_fit_continues_from_its_own_coefficients(engine):
    X, y, _ = make_data("tall")
    for estimator, coef in (StopRegressor, "coef_"), (KernelStopRegressor, "dual_coef_"):
        half, whole = (estimator(stop=k, engine=engine).fit(X, y) for k in (300, 600))
        half.fit(X, y, coef_init=getattr(half, coef))
        assert_close(half.predict(X), whole.predict(X), TOLERANCE[engine])


@threadpool_limits.wrap(2)
def test_large_inputs_are_split_over_threads_without_changing_the_result():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30_000, 80)) + rng.integers(0, 9, 80)
    y, weights = X @ rng.standard_normal(80) + rng.standard_normal(30_000), rng.random(30_000)
    expected, _ = descend(X, y, np.full(9, 0.3), weights)
    for engine in TOLERANCE:
        for rows in X, np.asfortranarray(X), sparse.csr_array(X):
            model = StopRegressor(stop=9, schedule=Constant(0.3), engine=engine)
            assert_close(model.fit(rows, y, weights).coef_, expected, 1e-9)


def test_a_large_kernel_is_split_over_threads_without_changing_the_result():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((2_500, 3)), rng.standard_normal((2_500, 2))
    predictions = []
    for n_threads in 1, 2:
        with threadpool_limits(n_threads):
            model = KernelStopRegressor(engine="krylov", cv=3).fit(X, np.sin(X[:, :2]) + y)
            predictions.append(model.path_.predict(X, 1000))
    assert_close(*predictions, 1e-9)


@pytest.mark.parametrize("closeness", [1, 1e-5, 0])
def test_large_unscaled_data_keeps_its_digits(closeness):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30_000, 80)) + rng.integers(0, 9, 80)
    X[:, 0] = X[:, 1] + closeness * X[:, 0]
    X[:, 2] = 7
    y = X @ rng.standard_normal(80) + rng.standard_normal(30_000)
    scales = np.append([1, 1], np.logspace(0, 9, 78))
    # LAPACK itself errs by 1e-9 on nearly equal columns, so the reference uses their difference.
    basis = np.eye(80)
    if closeness:
        basis[:2, 0] = 2.0 ** -round(math.log2(closeness)) * np.array([1, -1])
    apart = X @ basis
    expected = basis @ np.linalg.lstsq(apart - apart.mean(axis=0), y - y.mean())[0]
    # Rounding X * scales alone moves the solution by more than its condition number times ε.
    tolerance = 1e-8 if closeness == 1e-5 else 1e-9
    coef = StopRegressor(stop=math.inf).fit(X * scales, y).coef_
    assert_close(coef * scales, expected, tolerance)


@pytest.mark.parametrize("decades", [4, 5, 8])
@pytest.mark.parametrize("n_targets", [1, 2_500])
def test_many_unscaled_columns_keep_their_digits(decades, n_targets):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((400, 110)), rng.standard_normal((400, n_targets))
    scales = rng.permutation(np.logspace(0, decades, 110))
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(axis=0))[0].T
    assert_close(StopRegressor(stop=math.inf).fit(X * scales, y).coef_ * scales, expected, 1e-9)
