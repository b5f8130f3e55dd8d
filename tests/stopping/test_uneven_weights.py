"""Weights under which a few rows would decide the stop."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import KFold

from stopwise import KernelStopRegressor, StopClassifier, StopRegressor, losses
from stopwise._data.weights import effective_rows, uneven_weights


def heavy_rows(weight, count=1, seed=3):
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((1400, 20))
    y = X @ generator.standard_normal(20) + 0.5 * generator.standard_normal(1400)
    return X[:400], y[:400], np.where(np.arange(400) < count, weight, 1.0), X[400:], y[400:]


def fit_with_warning(model, *data, **arguments):
    with pytest.warns(UserWarning, match="400 rows count as only"):
        model.fit(*data, **arguments)
    assert [diagnostic.code for diagnostic in model.diagnostics_] == ["uneven_weights"]
    return model


@pytest.mark.parametrize(("weight", "count"), [(1e4, 1), (1e6, 1), (1e4, 3)])
@pytest.mark.parametrize(
    ("model", "form", "groups"),
    [
        (StopRegressor(), np.asarray, None),
        (StopRegressor(), np.asarray, np.arange(400) % 40),
        (StopRegressor(cv=5), np.asarray, None),
        (StopRegressor(cv=KFold(5)), np.asarray, None),
        (StopRegressor(engine="krylov"), sparse.csr_array, None),
        (StopRegressor(momentum=True), np.asarray, None),
        (StopRegressor(scoring="neg_mean_absolute_error"), np.asarray, None),
        (KernelStopRegressor(kernel="linear"), np.asarray, None),
    ],
)
def test_heavy_rows_cost_no_more_than_they_cost_ridge(model, form, groups, weight, count):
    X, y, weights, X_test, y_test = heavy_rows(weight, count)
    fit_with_warning(model, form(X), y, weights, groups=groups)
    ours, ridge = (
        np.mean((fitted.predict(X_test) - y_test) ** 2)
        for fitted in (model, RidgeCV().fit(X, y, weights))
    )
    assert ours < 1.1 * ridge


def test_the_full_fit_keeps_the_weights_as_given():
    X, y, weights, _, _ = heavy_rows(1e4)
    path = fit_with_warning(StopRegressor(), X, y, weights).path_
    assert_allclose(path.coef(np.inf), Ridge(1e-9).fit(X, y, weights).coef_, atol=1e-7)


def test_a_dominant_row_counts_as_an_ordinary_one_in_the_held_out_error():
    X, y, weights, _, _ = heavy_rows(1e4)
    path = fit_with_warning(StopRegressor(), X, y, weights).path_
    assert_allclose(path.losses[20], np.mean((path.held_out(path.steps[20]) - y) ** 2))


def test_folds_never_hold_out_a_dominant_row():
    X, y, weights, _, _ = heavy_rows(1e4)
    model = fit_with_warning(StopRegressor(cv=5), X, y, weights)
    assert np.flatnonzero(np.isnan(model.held_out_predictions_)).tolist() == [0]


@pytest.mark.parametrize("case", [(1e4, 1), (1e5, 5), (1e4, 2, 0), (1e3, 10, 0)], ids=str)
def test_a_classifier_with_heavy_rows_is_as_accurate_as_its_peer(case):
    X, y, weights, X_test, y_test = heavy_rows(*case)
    model = fit_with_warning(StopClassifier(), X, y > 0, weights)
    peer = LogisticRegression(max_iter=10_000).fit(X, y > 0, weights)
    assert model.score(X_test, y_test > 0) > peer.score(X_test, y_test > 0) - 0.02


@pytest.mark.parametrize("count", [1, 2])
def test_a_robust_loss_with_heavy_rows_learns_the_signal(count):
    X, y, weights, X_test, y_test = heavy_rows(1e4, count)
    model = fit_with_warning(StopRegressor(loss=losses.Huber(1.0)), X, y, weights)
    assert model.score(X_test, y_test) > 0.97


def test_ordinary_weights_and_class_weights_are_left_alone():
    generator = np.random.default_rng(0)
    rare = (np.arange(400) < 3).astype(np.intp)
    for weights, classes in [
        (generator.exponential(size=20), None),
        (generator.lognormal(size=400), None),
        (np.where(np.arange(400) < 40, 1, 1e-9), None),
        (np.where(np.arange(400) < 10, 1.0, 0), None),
        (1 / np.bincount(rare)[rare], rare),
    ]:
        assert uneven_weights(weights / weights.sum(), classes) is None


@pytest.mark.parametrize("light", [1e-3, 1e-30, 1e-310])
def test_the_cap_makes_every_light_row_count(light):
    weights = np.where(np.arange(400) < 10, 1, light)
    uneven = uneven_weights(weights / weights.sum(), None)
    assert_allclose(effective_rows(uneven.capped), 400)


def test_heavy_tailed_weights_stay_within_a_tenth_of_ridge():
    for seed in range(10):
        X, y, _, X_test, y_test = heavy_rows(1)
        weights = np.random.default_rng(seed).lognormal(sigma=4, size=400)
        models = fit_with_warning(StopRegressor(), X, y, weights), RidgeCV().fit(X, y, weights)
        ours, ridge = (np.mean((model.predict(X_test) - y_test) ** 2) for model in models)
        assert ours < 1.1 * ridge
