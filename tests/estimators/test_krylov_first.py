"""Trying the Krylov engine before a large decomposition, here on data of a tenth of the size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict

from stopwise import StopRegressor
from stopwise._engines.problem import Problem
from stopwise._solve import krylov_first
from stopwise._solve.krylov_first import far_end_errors, trial_passes
from stopwise._solve.method import Shape, choose_method
from stopwise._solve.settings import Settings
from tests.oracles import assert_close


@pytest.fixture
def krylov_is_tried(monkeypatch):
    monkeypatch.setattr(krylov_first, "_affordable_passes", lambda shape: 80)


def decaying(n_rows, n_columns, noise, power=1.0):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns)) * np.arange(1.0, n_columns + 1) ** (-power / 2)
    return X, X @ rng.standard_normal(n_columns) + noise * rng.standard_normal(n_rows)


@pytest.mark.parametrize(
    ("shape", "engine", "rule", "is_tried"),
    [
        (Shape("dense", 5_000, 2_000, 1), "auto", "auto", True),
        (Shape("dense", 2_000, 20_000, 1), "auto", "cv", True),
        (Shape("dense", 5_000, 2_000, 1), "spectral", "auto", False),
        (Shape("dense", 5_000, 2_000, 1), "auto", 10, False),
        (Shape("dense", 2_000, 2_000, 1), "auto", "loo", False),
        (Shape("dense", 5_000, 2_000, 3), "auto", "auto", False),
        (Shape("dense", 5_000, 1_000, 1), "auto", "auto", False),
        (Shape("dense", 50_000, 2_000, 1), "auto", "auto", False),
    ],
)
def test_when_it_is_tried(shape, engine, rule, is_tried):
    settings = Settings(engine=engine, stop=rule)
    method = choose_method(shape, settings.rule(None), settings)
    assert bool(trial_passes(method, settings)) == is_tried


@pytest.mark.usefixtures("krylov_is_tried")
@pytest.mark.parametrize("shape", [(300, 150), (200, 300)])
@pytest.mark.parametrize("params", [{}, {"fit_intercept": False}, {"ridge": 1e-3}])
@pytest.mark.parametrize("has_start", [False, True])
def test_what_it_finds_is_the_decomposition_s_path(shape, params, has_start):
    X, y = decaying(*shape, noise=3)
    X, y, weights = X + 0.2, np.column_stack([y, y + X[:, 0]]), 1 + np.arange(len(y)) % 3
    start = np.full(shape[1], 0.1) if has_start else None
    model = StopRegressor(**params).fit(X, y, weights, coef_init=start)
    exact = StopRegressor(engine="spectral", stop="cv", **params).fit(
        X, y, weights, coef_init=start
    )
    assert (model.engine_, model.rule_) == ("krylov", "cv")
    assert_close(model.stop_, exact.stop_, 1e-3)
    for step in model.stop_, min(model.path_.horizon, 1e9):
        assert_close(model.path_.coef(step), exact.path_.coef(step), 1e-6)
        assert_close(model.path_.predict(X + 1, step), exact.path_.predict(X + 1, step), 1e-6)
        assert_close(model.path_.held_out(step), exact.path_.held_out(step), 1e-6)


@pytest.mark.usefixtures("krylov_is_tried")
def test_without_noise_the_decomposition_follows():
    X, y = decaying(300, 150, noise=0, power=2)
    model = StopRegressor().fit(X, y)
    assert (model.engine_, model.rule_) == ("spectral", "loo")
    assert_close(model.predict(X), y, 1e-8)


@pytest.mark.usefixtures("krylov_is_tried")
def test_a_generator_of_folds_serves_both():
    X, y = decaying(300, 150, noise=1e-3, power=2)
    model = StopRegressor(cv=KFold(3).split(X)).fit(X, y)
    assert model.engine_ == "spectral"
    refit = StopRegressor(stop=model.stop_, schedule=model.schedule_)
    assert_close(model.path_.held_out(model.stop_), cross_val_predict(refit, X, y, cv=3), 1e-6)


@pytest.mark.usefixtures("krylov_is_tried")
def test_a_deeper_minimum_in_a_small_column_is_not_missed():
    X, _ = decaying(2_400, 150, noise=0)
    X[:, -1] *= 1e-4
    y = X[:, 0] + X[:, -1] / X[:, -1].std() + 0.1 * np.random.default_rng(1).standard_normal(2_400)
    assert StopRegressor().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.98


@pytest.mark.usefixtures("krylov_is_tried")
@pytest.mark.filterwarnings("ignore:The held-out error was still falling")
@pytest.mark.parametrize("scale", [1e10, 1e16])
def test_wide_columns_that_inner_products_would_lose_are_not_lost(scale):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_100, 5)) @ rng.standard_normal((5, 300))
    y = X[:, 1] + 0.1 * rng.standard_normal(1_100)
    X[:, 0] = scale * rng.standard_normal(1_100)
    assert StopRegressor().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.98


def with_a_telling_difference(n_rows, n_columns, closeness):
    """Most of y is the difference between the first two columns."""
    X, signal = decaying(n_rows + 500, n_columns, noise=1)
    difference = np.random.default_rng(1).standard_normal(len(X))
    X[:, 1], y = X[:, 0] + closeness * difference, 3 * difference + signal / 4
    return (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])


def assert_as_good_as_ridge(model, train, test):
    peer = RidgeCV(np.logspace(-11, 3, 15), gcv_mode="svd")
    ours, ridge = (1 - m.fit(*train).score(*test) for m in (model, peer))
    assert ours < 1.05 * ridge < 0.05


@pytest.mark.usefixtures("krylov_is_tried")
@pytest.mark.parametrize("closeness", [1e-2, 1e-3, 1e-5])
def test_a_deeper_minimum_in_a_difference_of_columns_is_not_missed(closeness):
    assert_as_good_as_ridge(StopRegressor(), *with_a_telling_difference(600, 300, closeness))


@pytest.mark.usefixtures("krylov_is_tried")
def test_a_deeper_minimum_in_wide_data_is_not_missed():
    parts = with_a_telling_difference(400, 200, 1e-3)
    assert_as_good_as_ridge(StopRegressor(), *((np.tile(X, 3), y) for X, y in parts))


def test_the_krylov_engine_goes_on_towards_a_deeper_minimum():
    train, test = with_a_telling_difference(1_200, 300, 1e-3)
    assert_as_good_as_ridge(StopRegressor(engine="krylov"), train, test)


@pytest.mark.parametrize("scale", [1e8, 1e12, 1e16])
def test_the_krylov_engine_gets_past_a_column_that_dominates_the_others(scale):
    X, y = decaying(300, 60, noise=0.1)
    X[:, -1] = scale * np.random.default_rng(1).standard_normal(300)
    expected = StopRegressor(engine="spectral", stop="cv").fit(X, y).predict(X)
    assert_close(StopRegressor(engine="krylov").fit(X, y).predict(X), expected, 1e-6)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.usefixtures("krylov_is_tried")
@pytest.mark.parametrize("shape", [(20, 30), (30, 20)])
def test_constant_columns_give_the_mean(shape):
    y = np.arange(float(shape[0]))
    assert_allclose(StopRegressor().fit(np.ones(shape), y).predict(np.ones(shape)), y.mean())


@pytest.mark.parametrize(
    ("shape", "has_dependences"), [((90, 30), 0), ((90, 30), 1), ((30, 90), 0)]
)
def test_the_far_end_is_generalised_cross_validation_as_the_ridge_vanishes(shape, has_dependences):
    X, y = decaying(*shape, noise=1)
    if has_dependences:
        X[:, 10:] = X[:, :10] @ np.eye(10, shape[1] - 10)
    centre = len(X) > X.shape[1]
    rows = np.column_stack([np.ones(len(X)), X]) if centre else X
    left, values, _ = np.linalg.svd(rows)
    unlearnt = 1e-9 / (np.pad(values**2, (0, len(X) - len(values))) + 1e-9)
    targets = np.array([y, y**2])
    expected = np.mean((targets @ left * unlearnt) ** 2, axis=1) / unlearnt.mean() ** 2
    actual = far_end_errors(Problem.of_rows(X, targets, centre=centre))
    assert_allclose(actual, expected, rtol=1e-6)
