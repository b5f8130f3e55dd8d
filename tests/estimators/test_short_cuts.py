"""Large linear models take short cuts, and small separable classifiers try a penalty."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import scale

from benchmarks.datasets import clusters, zipf_sparse
from stopwise import StopClassifier, StopRegressor, TableClassifier, _classes, load, save
from stopwise._solve import method
from stopwise.losses import Huber
from stopwise.schedules import Preconditioned
from stopwise.stopping import _patience

DATA = clusters(2_400, 64, 24, 0.35, n_test=3_000)


@pytest.fixture(autouse=True)
def _all_is_large(monkeypatch):
    monkeypatch.setattr(method, "_COSTLY", 1e6)
    monkeypatch.setattr(method, "_HELD_OUT_ROWS", 400)
    monkeypatch.setattr(_classes, "_MANY", 0)


def test_one_fold_in_float32_is_a_true_refit_and_as_good_as_a_tuned_penalty(tmp_path):
    X, y, X_test, y_test = DATA
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = StopClassifier(average=False).fit(X + 3, y, weights)
    is_held = ~np.isnan(model.held_out_predictions_[:, 0])
    assert is_held.sum() == 400
    assert isinstance(model.schedule_, Preconditioned)
    steps = {"schedule": model.schedule_, "momentum": True, "average": False}
    exact = StopClassifier(cv=PredefinedSplit(is_held - 1), **steps).fit(
        (X + 3).astype(float), y, weights
    )
    assert_allclose(model.coef_, exact.path_.coef(model.stop_), atol=2e-4)
    assert_allclose(model.held_out_predictions_, exact.path_.held_out(model.stop_), atol=2e-3)

    save(StopClassifier().fit(X, y), tmp_path / "model")
    model = load(tmp_path / "model")
    peers = (LogisticRegression(C=C, max_iter=500).fit(X, y) for C in (0.03, 0.1, 0.3, 1))
    best = min(log_loss(y_test, own.predict_proba(X_test)) for own in peers)
    assert log_loss(y_test, model.predict_proba(X_test)) < 1.01 * best
    assert model.predict_set(X_test)[np.arange(len(y_test)), y_test].mean() > 0.88


@pytest.mark.parametrize(
    ("params", "given"),
    [
        ({"stop": 5}, {}),
        ({"cv": 3, "class_weight": "balanced"}, {}),
        ({"ridge": "auto"}, {"groups": np.arange(600) // 5}),
        ({"fit_intercept": False}, {"X_val": DATA.X_test[:300], "y_val": DATA.y_test[:300]}),
        ({"positive": True}, {"offset": np.eye(24)[DATA.y[:600]]}),
    ],
    ids=["stop", "cv", "groups", "validation", "offset"],
)
def test_signs_of_one_byte_change_nothing(params, given, monkeypatch):
    X, y, model = DATA.X[:600].astype(float), DATA.y[:600], StopClassifier(**params)
    compact = clone(model).fit(X, y, **given)
    monkeypatch.setattr(_classes, "_MANY", np.inf)
    assert_allclose(compact.coef_, model.fit(X, y, **given).coef_, atol=1e-7)
    if (held_out := model.held_out_predictions_) is not None:
        assert_allclose(compact.held_out_predictions_, held_out, atol=1e-6)


def test_labels_without_a_signal_give_a_constant_model():
    with pytest.warns(UserWarning, match="The model is a constant"):
        model = StopClassifier().fit(np.ones((2_400, 2)), DATA.y)
    assert_allclose(model.predict_proba([[1, 1]])[0], np.bincount(DATA.y) / 2_400, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-20, 1e18])
def test_float32_rows_in_extreme_units_give_the_same_probe(unit):
    usual, scaled = (StopClassifier().fit(DATA.X * np.float32(own), DATA.y) for own in (1, unit))
    assert_allclose(
        scaled.predict_proba(DATA.X * np.float32(unit)), usual.predict_proba(DATA.X), atol=5e-3
    )


@pytest.mark.parametrize("params", [{"loss": Huber(1.35)}, {"engine": "krylov"}], ids=repr)
def test_adaptive_intervals_on_many_rows_follow_the_noise(params, monkeypatch):
    monkeypatch.setattr(method, "_LONG", 1_000)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 3))
    y = X[:, 0] + rng.normal(size=12_000) * np.exp(0.7 * X[:, 1])
    model = StopRegressor(intervals="adaptive", **params).fit(X[:4_000], y[:4_000])
    lower, upper = model.predict_interval(X[4_000:])
    is_inside = (lower <= y[4_000:]) & (y[4_000:] <= upper)
    assert is_inside.mean() == pytest.approx(0.9, abs=0.02)
    assert is_inside[X[4_000:, 1] > 1].mean() > 0.78  # 0.59 with a constant width


def test_groups_and_a_given_cv_hold_every_row_out():
    for params, given in ({"cv": 2}, {}), ({}, {"groups": np.arange(2_400) // 4}):
        model = StopClassifier(max_steps=30, **params).fit(DATA.X, DATA.y, **given)
        assert not np.isnan(model.held_out_predictions_).any()


def test_a_table_of_one_such_model_scores_its_held_out_rows():
    model = TableClassifier(models=StopClassifier()).fit(DATA.X, DATA.y)
    actual = log_loss(DATA.y_test, model.predict_proba(DATA.X_test))
    assert model.held_out_loss_ == pytest.approx(actual, rel=0.15)


def test_a_weak_probe_ends_soon_after_its_best_step_although_one_step_overshoots(monkeypatch):
    monkeypatch.setattr(_patience, "_COSTLY_PASS", 0)
    model = StopClassifier().fit(*clusters(8_000, 256, 50, 0.1)[:2])
    assert model.path_.steps[-1] <= 3 * model.stop_


def test_long_sparse_rows_hold_one_fifth_out_unless_folds_are_given(monkeypatch):
    monkeypatch.setattr(method, "_LONG_SPARSE", 1_000)
    X, y, *_ = zipf_sparse(2_000, n_columns=300, per_row=10)
    model = StopRegressor(engine="krylov", average=False).fit(X, y)
    is_held = ~np.isnan(model.held_out_predictions_)
    assert is_held.sum() == 400
    refit = StopRegressor(schedule=model.schedule_, stop=model.stop_).fit(X[~is_held], y[~is_held])
    assert_allclose(model.held_out_predictions_[is_held], refit.predict(X[is_held]), atol=1e-4)
    assert not np.isnan(model.set_params(cv=3).fit(X, y).held_out_predictions_).any()


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array], ids=["memory", "dask"])
def test_descent_on_many_rows_holds_one_fifth_out_and_its_intervals_cover(wrap, monkeypatch):
    monkeypatch.setattr(method, "_LONG", 1_000)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8_000, 3))
    y = rng.gamma(4, np.exp(X @ [0.5, -0.3, 0]) / 4)
    model = StopRegressor(loss="gamma").fit(wrap(X[:4_000]), y[:4_000])
    assert np.isfinite(model.held_out_predictions_).sum() == 800
    lower, upper = model.predict_interval(X[4_000:], 0.9)
    assert np.mean((lower <= y[4_000:]) & (y[4_000:] <= upper)) == pytest.approx(0.9, abs=0.03)


def test_many_targets_in_float32_agree_with_float64_in_any_units(monkeypatch):
    monkeypatch.setattr(method, "_has_many_targets", lambda shape: True)
    rng = np.random.default_rng(0)
    X, units = DATA.X * np.float32(1e-10), 10.0 ** np.linspace(-30, 30, 70)
    y = (DATA.X @ rng.normal(size=(64, 70)) + rng.normal(size=(2_400, 70))) * units
    y[:, 5] = 0
    single = StopRegressor().fit(X, y)
    double = StopRegressor(schedule=single.schedule_, stop=single.stop_).fit(X.astype(float), y)
    assert_allclose(single.predict(X) / units, double.predict(X) / units, atol=1e-4)


def test_separable_classes_get_a_penalty_by_default_unless_ridge_is_given():
    X, y = load_digits(return_X_y=True)
    X = np.maximum(scale(X) @ np.random.default_rng(0).normal(size=(64, 200)) / 8, 0)
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:400], order[400:]
    default, plain = (StopClassifier(**own).fit(X[train], y[train]) for own in ({}, {"ridge": 0}))
    assert default.ridge_ > 0 == plain.ridge_
    losses = [log_loss(y[test], own.predict_proba(X[test])) for own in (default, plain)]
    assert losses[0] < losses[1]
    assert StopClassifier().fit(DATA.X[:1_200], DATA.y[:1_200]).ridge_ == 0
