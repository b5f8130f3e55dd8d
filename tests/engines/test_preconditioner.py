"""Preconditioned steps on kernels, against a literal loop on explicit features."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold

import stopwise
import stopwise.theory
from stopwise import KernelStopClassifier, KernelStopRegressor, StopClassifier
from stopwise.schedules import Chain, Constant, Preconditioned


def rows(n_rows, n_columns=4):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns)) * np.geomspace(3, 0.1, n_columns)
    return X, X @ np.geomspace(1, 10, n_columns) > rng.logistic(size=n_rows)


@pytest.mark.parametrize(("n_centers", "has_start"), [(None, False), (None, True), (30, False)])
def test_iterates_are_those_of_a_literal_preconditioned_loop(n_centers, has_start):
    # A linear kernel has few features, so the sampled rows span every eigenvector.
    X, y = rows(120)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    rate, ceiling, shares = 6.0, 0.3, weights / weights.sum()
    values, vectors = np.linalg.eigh(X.T @ (shares[:, None] * X))
    assert 0 < np.sum(values > ceiling) < 4
    preconditioner = vectors * np.minimum(1, ceiling / values) @ vectors.T
    start = np.random.default_rng(2).normal(0, 0.02, len(y)) if has_start else None
    coef = start @ X if has_start else np.zeros(4)
    for _ in range(25):
        coef -= rate * preconditioner @ X.T @ (shares * (expit(X @ coef) - y))
    schedule = Preconditioned(Constant(rate), ceiling)
    model = KernelStopClassifier(
        kernel="linear", n_centers=n_centers, stop=25, schedule=schedule, fit_intercept=False
    )
    model.fit(X, y, weights, coef_init=start)
    assert_allclose(model.decision_function(X), X @ coef, rtol=1e-9)


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3_100, 3))
    y = np.argmax(np.sin(X @ rng.standard_normal((3, 12))), axis=1)
    model = KernelStopClassifier(average=False, cv=2).fit(X[:2_100], y[:2_100])
    return model, X[:2_100], y[:2_100], X[2_100:], y[2_100:]


def test_a_large_classifier_takes_fewer_steps_to_the_same_loss(large):
    model, X, y, X_test, y_test = large
    plain = KernelStopClassifier(average=False, cv=2, momentum=True).fit(X, y)
    assert isinstance(model.schedule_, Preconditioned)
    assert not isinstance(plain.schedule_, Preconditioned)
    lower = Preconditioned(ceiling=model.schedule_.ceiling / 16)
    fastest = KernelStopClassifier(average=False, cv=2, momentum=True, schedule=lower).fit(X, y)
    assert 2 * fastest.stop_ <= model.stop_ < plain.stop_
    ours, theirs = (log_loss(y_test, each.predict_proba(X_test)) for each in (model, plain))
    assert ours < 1.02 * theirs


def test_the_fitted_schedule_repeats_the_fit_and_is_saved(large, tmp_path):
    model, X, y, X_test, _ = large
    stopwise.save(model, tmp_path / "model")
    loaded = stopwise.load(tmp_path / "model")
    again = KernelStopClassifier(stop=model.stop_, schedule=loaded.schedule_, momentum=True)
    expected = model.decision_function(X_test)
    assert_allclose(again.fit(X, y).decision_function(X_test), expected, atol=1e-7)
    assert_allclose(loaded.decision_function(X_test), expected)
    by_hand = rbf_kernel(X_test, X, gamma=model.gamma_) @ model.dual_coef_ + model.intercept_
    assert_allclose(by_hand, expected, atol=1e-7)
    assert "the steps were preconditioned by the rows" in model.stability().reasons


def test_a_precomputed_kernel_gives_the_same_model():
    X, y = rows(200)
    options = {"schedule": Preconditioned(), "momentum": True, "cv": KFold(3)}
    named = KernelStopClassifier(gamma=0.1, **options).fit(X, y)
    kernel = rbf_kernel(X, gamma=0.1)
    given = KernelStopClassifier(kernel="precomputed", **options).fit(kernel, y)
    assert_allclose(given.decision_function(kernel), named.decision_function(X), atol=1e-6)


def test_noise_raises_the_ceiling():
    X, _ = rows(400)
    signal, noise = np.sin(X[:, 0]), np.random.default_rng(2).standard_normal(400)
    model = KernelStopRegressor(schedule=Preconditioned(), stop=1)
    clean, noisy = (model.fit(X, y).schedule_.ceiling for y in (signal, signal + 5 * noise))
    assert clean == pytest.approx(100 / 400)  # the lowest default, as the kernel's diagonal is 1
    assert noisy > 2 * clean


def test_a_kernel_of_zeros_gives_the_constant_model():
    _, y = rows(40)
    model = KernelStopClassifier(kernel="linear", schedule=Preconditioned(), stop=3)
    assert_allclose(model.fit(np.zeros((40, 2)), y).predict_proba([[1, 1]])[0, 1], y.mean())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (StopClassifier(positive=True), "without positive=True"),
        (KernelStopClassifier(ridge=0.1), "take no ridge"),
        (KernelStopRegressor(engine="krylov"), "needs engine='descent'"),
        (KernelStopRegressor(stop="loo"), "stop='cv'"),
    ],
)
def test_what_cannot_be_preconditioned_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(schedule=Preconditioned()).fit(*rows(40))


def test_the_schedule_checks_its_parts():
    with pytest.raises(ValueError, match="applies to all steps"):
        Chain([(Preconditioned(Constant(1.0), 1.0), 3)])
    with pytest.raises(ValueError, match="completed by a fit"):
        Preconditioned().rates(2)
    with pytest.raises(ValueError, match="ceiling"):
        Preconditioned(ceiling=0)


def test_formulas_for_plain_steps_refuse_the_schedule():
    (X, y), schedule = rows(40), Preconditioned(Constant(0.01), 1.0)
    for formula in stopwise.theory.forecast, stopwise.theory.trajectory:
        with pytest.raises(ValueError, match="only the kernel estimators"):
            formula(X, y, schedule, 5)


def test_the_open_schedule_has_momentum():
    assert KernelStopClassifier(schedule=Preconditioned()).fit(*rows(60)).momentum_


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_fit_with_coef_init_starts_there(kernel):
    X, y = rows(200)
    first = KernelStopClassifier(kernel=kernel, schedule=Preconditioned(ceiling=0.01)).fit(X, y)
    again = KernelStopClassifier(kernel=kernel, schedule=first.schedule_, momentum=True, stop=2)
    again.fit(X, y, coef_init=first.dual_coef_)
    assert_allclose(again.path_.coef(0), first.dual_coef_, atol=1e-9)
