"""Default descent on columns in their own units, such as an income, an age and a flag."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from stopwise import KernelStopClassifier, StopClassifier, StopRegressor, load, losses, save
from stopwise._engines.descent import engine
from stopwise._solve.rates import unequal_scales
from stopwise.schedules import Constant

UNITS = np.array([2e4, 10, 0.3, 0.5])


@pytest.fixture(autouse=True)
def fewer_steps(monkeypatch):
    monkeypatch.setattr(engine, "_MOST_STEPS", 1_000)


def draw(model, n_rows=1_600):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(n_rows, 4))
    signal = Z @ [0.5, 0.5, 1.5, 1.5]
    if hasattr(model, "decision_function"):
        y = signal + rng.logistic(size=n_rows) > 0
    elif model.loss in ("poisson", "gamma"):
        y = rng.poisson(np.exp(signal / 3)) + (model.loss == "gamma")
    else:
        y = signal + rng.normal(size=n_rows)
    return (Z + 2 * model.fit_intercept) * UNITS, y


@pytest.mark.parametrize(
    "model",
    [
        StopClassifier(),
        StopClassifier(loss="smooth_hinge"),
        StopClassifier(ridge="auto"),
        StopClassifier(fit_intercept=False),
        KernelStopClassifier(kernel="linear"),
        StopRegressor(loss="poisson"),
        StopRegressor(loss="gamma"),
        StopRegressor(loss=losses.Huber(1.0)),
        StopRegressor(loss=losses.Quantile(0.5)),
        StopRegressor(positive=True),
    ],
    ids=repr,
)
def test_raw_columns_score_as_standardised_ones_do(model):
    X, y = draw(model)
    raw, standard = (
        clone(model).fit(Z[:400], y[:400]).score(Z[400:], y[400:]) for Z in (X, scale(X))
    )
    assert raw > standard - 0.03


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_rates_are_reported_and_give_the_same_fit_again(form, tmp_path):
    X, y = draw(model := StopClassifier(average=False), 400)
    model.fit(form(X), y)
    assert_allclose(model.feature_rates_, 1 / X.var(axis=0))
    fixed = {"stop": model.stop_, "schedule": model.schedule_, "momentum": model.momentum_}
    again = StopClassifier(feature_rates=model.feature_rates_, **fixed).fit(X, y)
    assert_allclose(again.coef_, model.coef_, rtol=1e-6)
    save(model, tmp_path / "model")
    assert_allclose(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


def test_the_krylov_engine_gets_rates_too():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(1_600, 150))
    X, y = Z * np.geomspace(1e-4, 1e6, 150), Z.sum(axis=1) / 6 + rng.normal(size=1_600)
    raw, standard = (
        StopRegressor(engine="krylov").fit(A[:800], y[:800]).score(A[800:], y[800:]) for A in (X, Z)
    )
    assert raw > standard - 0.03


def test_scales_that_carry_meaning_are_kept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_300, 200)) / np.arange(1, 201) ** 1.5
    y = 3 * X[:, :3].sum(axis=1) + rng.logistic(size=1_300) > 0
    model = StopClassifier().fit(X[:300], y[:300])
    equal = StopClassifier(feature_rates=np.ones(200)).fit(X[:300], y[:300])
    assert_array_equal(model.feature_rates_, 1)
    assert_allclose(model.coef_, equal.coef_, rtol=1e-6, atol=1e-12)
    standard = StopClassifier().fit(scale(X)[:300], y[:300])
    assert model.score(X[300:], y[300:]) > standard.score(scale(X)[300:], y[300:]) + 0.03


@pytest.mark.parametrize("params", [{"schedule": Constant(1, relative=True)}, {"max_steps": 300}])
def test_steps_that_the_user_chose_keep_their_meaning(params):
    X, y = draw(model := StopClassifier(**params), 400)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    assert_array_equal(model.feature_rates_, 1)


def test_of_many_rows_only_a_sample_runs_out_of_steps(monkeypatch):
    sizes, solve = [], unequal_scales.solve_with_search
    monkeypatch.setattr(
        unequal_scales, "solve_with_search", lambda *a: sizes.append(len(a[0].y)) or solve(*a)
    )
    X, y = draw(model := StopClassifier(), 25_000)
    assert model.fit(X, y).score(X, y) > 0.79
    assert max(sizes) <= 2_000
