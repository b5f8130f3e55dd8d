"""The stack learns, and its held-out predictions are honest."""

import itertools
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import log_loss, mean_squared_error, r2_score
from sklearn.model_selection import KFold, RepeatedKFold
from threadpoolctl import threadpool_limits

from stopwise import TableClassifier, TableRegressor
from stopwise import _progress as progress
from stopwise._table import fitting, stack, time_limit, training
from stopwise._table.members import additive, kernels
from tests.tables.houses import NOISE, QUICK, houses, in_classes

NEW, TRUTH = houses(4_000, seed=1)


def test_it_beats_boosting_and_knows_its_error(regressor):
    X, y = houses(400)
    error = mean_squared_error(TRUTH, regressor.predict(NEW))
    encoded = [pd.get_dummies(each.drop(columns="sold")) for each in (X, NEW)]
    peer = HistGradientBoostingRegressor().fit(encoded[0], y)
    assert error < 0.5 * mean_squared_error(TRUTH, peer.predict(encoded[1]))
    assert error < 2.5 * NOISE**2
    assert regressor.held_out_loss_ == pytest.approx(error, rel=0.25)
    assert regressor.held_out_loss_ == pytest.approx(
        mean_squared_error(y, regressor.held_out_predictions_)
    )
    lower, upper = regressor.predict_interval(NEW)
    assert 0.86 < np.mean((lower <= TRUTH) & (upper >= TRUTH)) < 0.95


def test_the_leaderboard_ranks_the_members(regressor, classifier):
    for model in regressor, classifier:
        board = model.leaderboard_
        assert sorted(board.index) == ["additive", "laplacian", "linear", "matern", "network"]
        assert list(board) == ["held_out_loss", "weight", "seconds"]
        assert board["held_out_loss"].is_monotonic_increasing
        assert board.index[-1] == "linear"
        assert model.model_weights_.sum() == pytest.approx(1)
        assert model.model_weights_.min() >= 0


def test_probabilities_are_calibrated(classifier, three_classes):
    for model in classifier, three_classes:
        labels = in_classes(TRUTH, len(model.classes_))
        probabilities, is_true = model.predict_proba(NEW), labels[:, None] == model.classes_
        assert_allclose(probabilities.sum(axis=1), 1)
        assert_array_equal(model.predict(NEW), model.classes_[probabilities.argmax(axis=1)])
        for low in 0, 0.25, 0.5, 0.75:
            within = (low <= probabilities) & (probabilities < low + 0.25)
            assert is_true[within].mean() == pytest.approx(probabilities[within].mean(), abs=0.1)
        own = in_classes(houses(len(model.held_out_predictions_))[1], len(model.classes_))
        assert model.held_out_loss_ == pytest.approx(log_loss(own, model.held_out_predictions_))


@pytest.mark.filterwarnings("ignore:.*(hardly better than a constant|too good)")
def test_pure_noise_gets_no_held_out_score():
    scores = []
    for rng in map(np.random.default_rng, range(4)):
        X, y = pd.DataFrame(rng.normal(size=(100, 30))), rng.normal(size=100)
        X["many levels"] = [f"shop{number}" for number in rng.integers(0, 40, 100)]
        scores.append(r2_score(y, TableRegressor().fit(X, y).held_out_predictions_))
    assert np.mean(scores) < 0.03


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.filterwarnings("ignore:.*(hardly better than a constant|too good)")
def test_groups_are_held_out_whole(by_name):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    X = pd.DataFrame(rng.normal(size=(40, 6))[groups] + 0.01 * rng.normal(size=(200, 6)))
    y, model = rng.normal(size=40)[groups], TableRegressor(models=["additive", "laplacian"])
    if by_name:
        model.fit(X.assign(patient=groups), y, groups="patient")
        assert model.set_aside_ == {"patient": "ignored"}
    else:
        shuffled = clone(model).set_params(cv=KFold(shuffle=True, random_state=0))
        assert r2_score(y, shuffled.fit(X, y).held_out_predictions_) > 0.9
        model.fit(X, y, groups=groups)
    assert r2_score(y, model.held_out_predictions_) < 0.2


@pytest.mark.filterwarnings("ignore:The errors drift")
@pytest.mark.filterwarnings("ignore:.*(hardly better than a constant|too good)")
def test_times_predict_only_forwards():
    rng = np.random.default_rng(0)
    order = rng.permutation(240)
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=240), "x": rng.normal(size=240)})
    X, y = X.iloc[order], np.cumsum(rng.normal(size=240))[order]
    shuffled = TableRegressor(models=["laplacian"], cv=KFold(shuffle=True, random_state=0)).fit(
        X, y
    )
    forwards = TableRegressor(models=["laplacian"]).fit(X, y, times="day")
    assert_array_equal(np.isnan(forwards.held_out_predictions_), order < 40)
    assert forwards.held_out_loss_ > 5 * shuffled.held_out_loss_
    given = TableRegressor(models=["laplacian"]).fit(X, y, times=order)
    assert_array_equal(np.isnan(given.held_out_predictions_), order < 40)
    assert given.held_out_loss_ > 5 * shuffled.held_out_loss_


def test_any_splitter_serves():
    cv = RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    model = TableRegressor(models=["linear", "matern"], cv=cv).fit(*houses(150))
    assert np.isfinite(model.held_out_predictions_).all()
    assert model.score(NEW, TRUTH) > 0.85


def test_rows_of_no_weight_change_nothing():
    X, y = houses(150)
    weights = np.append(np.random.default_rng(0).uniform(1, 2, 120), np.zeros(30))
    model = TableRegressor(models=[*QUICK, "matern"])
    expected = model.fit(X[:120], y[:120], weights[:120]).predict(NEW)
    model.fit(X, np.where(weights > 0, y, 1e6), weights)
    assert_allclose(model.predict(NEW), expected, atol=1e-6)
    assert_allclose(model.held_out_predictions_[120:], model.predict(X[120:]))


def test_class_weights_shift_the_probabilities():
    X, y = houses(400)
    X, is_rare = X[["age", "town"]], y > 2.5
    plain = TableClassifier(models=QUICK).fit(X, is_rare).predict_proba(X)[:, 1]
    assert plain.mean() == pytest.approx(is_rare.mean(), abs=0.01)
    even = TableClassifier(models=QUICK, class_weight="balanced").fit(X, is_rare).predict_proba(X)
    assert (even[is_rare, 1].mean() + even[~is_rare, 1].mean()) / 2 == pytest.approx(0.5, abs=0.03)


def test_the_units_of_the_target_do_not_matter():
    X, y = houses(150)
    model = TableRegressor(models=QUICK)
    expected = model.fit(X, y).predict(NEW)
    assert_allclose(model.fit(X, 1e9 + 1e6 * y).predict(NEW), 1e9 + 1e6 * expected)


def test_many_rows_are_fitted_in_leaves_and_on_samples(monkeypatch):
    monkeypatch.setattr(training, "MANY_ROWS", 1_400)
    monkeypatch.setattr(kernels, "_LEAF_ROWS", 100)
    monkeypatch.setattr(kernels, "_MOST_LEAVES", 3)
    monkeypatch.setattr(additive, "_MOST_VALUES", 60_000)
    model = TableRegressor(models=["additive", "laplacian"]).fit(*houses(1_500))
    error = mean_squared_error(TRUTH, model.predict(NEW))
    assert error < 2 * NOISE**2
    assert model.held_out_loss_ == pytest.approx(error, rel=0.2)


def test_many_equal_rows_share_a_leaf():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"smoker": rng.random(3_000) < 0.05})
    y = 2.0 * X["smoker"] + rng.normal(size=3_000)
    model = TableRegressor(models=["laplacian"]).fit(X, y)
    means = y.groupby(X["smoker"]).mean()
    assert_allclose(model.predict(pd.DataFrame({"smoker": [False, True]})), means, atol=0.1)


@pytest.mark.parametrize(
    ("models", "checks", "expected"),
    [("auto", 0, ["linear"]), ([*QUICK, "matern"], 16, QUICK), (["matern"], 0, ["linear"])],
)
def test_the_time_limit_keeps_the_members_that_are_done(monkeypatch, models, checks, expected):
    clock = itertools.chain([0], itertools.repeat(0, checks), itertools.repeat(np.inf))
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=clock.__next__))
    lacks = pytest.warns(UserWarning, match="time ran out, so the stack lacks .*'matern'")
    with lacks, threadpool_limits(1):  # so that the members take their turns
        model = TableRegressor(models=models, time_limit=60).fit(*houses(200))
    assert sorted(model.leaderboard_.index) == sorted(expected)
    assert model.score(NEW, TRUTH) > 0.3


@pytest.mark.parametrize(("seconds", "n_fitted"), [(1e6, 5_000), (4, 2_160), (1.5, 1_000)])
def test_a_time_limit_sets_how_many_rows_are_fitted(monkeypatch, seconds, n_fitted):
    """On this clock, every fit takes one second."""
    now = [0.0]
    for module in progress, time_limit:
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now[0]))

    def fit_stack(*arguments):
        now[0] += 1
        return stack.fit_stack(*arguments)

    monkeypatch.setattr(fitting, "fit_stack", fit_stack)
    with warnings.catch_warnings(action="ignore"):
        model = TableRegressor(models=["linear"], time_limit=seconds).fit(*houses(5_000))
    fact = f"The time ran out, so the stack was fitted on {n_fitted:,} of the 5,000 rows."
    assert [each.fact for each in model.diagnostics_] == [fact] * (n_fitted < 5_000)
    assert np.isfinite(model.held_out_predictions_).sum() == n_fitted
    assert model.importances_.index[0] == "area"


def test_verbose_shows_a_bar_that_fills(capsys):
    TableRegressor(verbose=True).fit(*houses(60))
    assert "100%" in capsys.readouterr().err
    TableRegressor(models=QUICK).fit(*houses(60))
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("seed", range(4))
def test_a_useless_category_with_many_levels_does_not_leak_the_target(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=600), "shop": rng.integers(0, 50, 600).astype(str)})
    X["shop"] = "shop " + X["shop"]
    y = rng.random(600) < np.where(X["x"] > 1, 0.6, 0.1)
    with_it, without = (
        TableClassifier(models=["additive"]).fit(own, y).held_out_loss_ for own in (X, X[["x"]])
    )
    assert with_it > 0.97 * without
