"""Copies of rows are held out together, and remembered if that helps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score, log_loss

from stopwise import KernelStopRegressor, StopRegressor, TableClassifier, TableRegressor, load, save
from stopwise._data.copies import find_copies
from stopwise._table.cases.copies import Copies, keys_of

SMALL = ["linear", "laplacian"]


def draw(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.7, n_rows)


def found(X, y):
    return find_copies(X, np.array(y, dtype=float, ndmin=2), np.arange(len(y)))


RESAMPLINGS = {
    "twice": lambda rng: np.r_[:400, :400],
    "twenty times": lambda rng: np.arange(100).repeat(20),
    "bootstrap": lambda rng: rng.integers(400, size=400),
    "a few rows often": lambda rng: np.r_[:400, rng.integers(60, size=200)],
}


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("name", RESAMPLINGS)
def test_exact_copies_are_found(name, form):
    (X, y), rows = draw(400), RESAMPLINGS[name](np.random.default_rng(0))
    assert adjusted_rand_score(rows, found(form(X[rows]), y[rows])) == 1


@pytest.mark.parametrize("jitter", [1e-7, 1e-2])
@pytest.mark.parametrize("name", RESAMPLINGS)
def test_near_copies_are_found(name, jitter):
    (X, y), rows = draw(400), RESAMPLINGS[name](rng := np.random.default_rng(0))
    codes = found(X[rows] + jitter * rng.normal(size=(len(rows), 5)), y[rows] > 0)
    assert adjusted_rand_score(rows, codes) > 0.97


@pytest.mark.parametrize("noise", [0, 0.05, 1])
@pytest.mark.parametrize("seed", range(5))
def test_independent_rows_are_not_copies(seed, noise):
    rng = np.random.default_rng(seed)
    cells, levels = rng.integers(5, size=(300, 3)), rng.integers(60, size=300)
    one_hot = np.eye(60)[levels], rng.normal(size=60)[levels]
    line = rng.normal(size=(300, 1))
    for X, y in (cells, rng.normal(size=(5, 5, 5))[*cells.T]), one_hot, (line, line[:, 0]):
        y = y + noise * rng.normal(size=300)
        assert found(1.0 * X, y) is None
        assert found(1.0 * X, y > 0) is None


def test_clusters_that_each_have_one_class_are_not_copies():
    rng = np.random.default_rng(0)
    clusters = rng.integers(30, size=600)
    X = 15 * rng.normal(size=(30, 8))[clusters] + rng.normal(size=(600, 8))
    assert found(X, clusters % 2) is None


def test_a_table_given_twice_has_the_score_that_it_has_once():
    X, y = draw(200)
    once = TableRegressor(models=["linear"]).fit(X, y)
    table = (
        pd.DataFrame(np.r_[X, X])
        .add_prefix("x")
        .assign(row=np.arange(400), at=pd.date_range("2020", periods=400, freq="min"))
    )
    twice = TableRegressor(models=["linear"]).fit(table, np.r_[y, y])
    assert twice.held_out_loss_ == pytest.approx(once.held_out_loss_, rel=0.03)
    assert "with their copies, because 50%" in twice.held_out_rows_
    assert twice.leaderboard_.attrs["held_out"] == twice.held_out_rows_


@pytest.mark.parametrize("model", [TableRegressor(models=SMALL), KernelStopRegressor()], ids=repr)
def test_intervals_cover_new_rows_after_a_bootstrap(model):
    (X, y), (new, truth) = draw(500), draw(2_000, seed=1)
    rows = np.random.default_rng(0).integers(500, size=500)
    lower, upper = model.fit(X[rows], y[rows]).predict_interval(new)
    assert 0.86 < np.mean((lower <= truth) & (truth <= upper)) < 0.94


def test_rows_without_weight_and_models_with_few_coefficients_are_left_alone():
    X, y = draw(200)
    assert StopRegressor().fit(np.r_[X, X], np.r_[y, y]).rule_ == "loo"
    weights = np.repeat([1, 0], 200)
    assert KernelStopRegressor().fit(np.r_[X, X], np.r_[y, y], weights).rule_ == "loo"


@pytest.fixture(scope="module")
def recurring():
    """Visits by 150 people who have no label, and who keep their class on most visits."""
    rng = np.random.default_rng(0)
    people, classes = (
        pd.DataFrame(rng.normal(size=(150, 3))).add_prefix("x"),
        rng.integers(3, size=150),
    )
    who = rng.integers(150, size=1_000)
    y = np.where(rng.random(1_000) < 0.9, classes[who], rng.integers(3, size=1_000))
    return people.iloc[who], y


@pytest.mark.filterwarnings("ignore:The model is hardly better")
def test_rows_that_recur_are_remembered_explained_and_saved(recurring, tmp_path):
    X, y = recurring
    model = TableClassifier(models=SMALL).fit(X[:500], y[:500])
    assert log_loss(y[500:], model.predict_proba(X[500:])) < 0.55 < 1 < model.held_out_loss_
    parts = model.explain(X[500:520], label=2).sum(axis=1)
    assert_allclose(parts + model.baseline_[2], model.decision_function(X[500:520])[:, 2])
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
    assert_allclose(model.predict_proba(X[7:8]), model.predict_proba(X)[7:8])


def test_a_remembered_row_is_shrunk_to_its_weighted_copies():
    (X, y), rows = draw(200), np.r_[:200, :200]
    weights = np.random.default_rng(0).uniform(0.5, 1.5, 400)
    model = TableRegressor(models=SMALL).fit(X[rows], y[rows], weights)
    (prior,) = (own.prior for own in model._ensemble.cases if isinstance(own, Copies))
    counts = np.bincount(rows, weights / weights.mean())
    expected = (prior * model.predict(X + 1e-3) + counts * y) / (prior + counts)
    assert_allclose(model.predict(X), expected, atol=2e-3)


def test_a_sum_over_the_columns_remembers_nothing():
    X, y = draw(200)
    model = TableRegressor(models=["linear", "additive"]).fit(np.r_[X, X], np.r_[y, y])
    assert np.median(np.abs(model.predict(X + 2e-4) - model.predict(X))) < 0.005


def test_keys_are_exact_arithmetic_on_rounded_features():
    X, is_read = 100 * draw(5_000)[0], np.ones(5, dtype=bool)
    keys = keys_of(X, is_read)
    assert len(np.unique(keys)) == 5_000
    assert_array_equal(keys_of(sparse.csr_array(X), is_read), keys)
    assert_array_equal(keys_of(np.round(X * 2**13) / 2**13, is_read), keys)
