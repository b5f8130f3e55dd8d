"""Rows that come after the training period, with times and without."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from stopwise import TableClassifier, TableRegressor, describe, load, save

pytestmark = pytest.mark.filterwarnings("ignore:The errors drift|.* outside its range")
SMALL = ["linear", "laplacian"]


def drifting(seed, size=0.4):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"day": pd.date_range("2021", periods=360), "x": rng.normal(size=360)})
    return X, X.x + lfilter([size], [1, -0.9], rng.normal(size=360)) + rng.normal(0, 0.2, 360)


def covered(model, X, y):
    lower, upper = model.predict_interval(X)
    return np.mean((lower <= y) & (y <= upper))


def test_later_rows_are_covered_and_rows_in_between_keep_narrow_intervals(tmp_path):
    later, between, ratios = [], [], []
    for seed in range(5):
        (X, y), rows = drifting(seed), np.random.default_rng(seed).permutation(300)
        model = TableRegressor(models=SMALL, keep_rows=True)  # which interpolates closely
        model.fit(X.iloc[rows[:240]], y[rows[:240]])
        later.append(covered(model, X[300:], y[300:]))
        between.append(covered(model, X.iloc[rows[240:]], y[rows[240:]]))
        assert "later rows, by 'day'" in model.held_out_rows_
        ratios.append(model.held_out_loss_ / describe(model).record["easy_case"]["score"] ** 2)
    assert min(ratios) > 1
    assert np.median(ratios) > 2
    assert np.mean(later) > 0.82
    assert 0.85 < np.mean(between) < 0.95
    assert not np.isnan(model.held_out_predictions_).any()
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize("seed", range(4))
def test_a_date_without_drift_changes_nothing(seed):
    model = TableRegressor(models=SMALL).fit(*drifting(seed, size=0))
    assert model.held_out_rows_ == "Held out: rows in shuffled folds."


def test_a_mistyped_date_does_not_end_the_period_and_a_row_without_one_may_be_later():
    X, y = drifting(0)
    X.loc[7, "day"] = pd.Timestamp("2099-01-01")
    model = TableRegressor(models=SMALL).fit(X[:300], y[:300])
    rows = {"day": [X.day[150], X.day[330], pd.NaT], "x": [0, 0, 0]}
    within, *others = np.diff(model.predict_interval(rows), axis=0)[0]
    assert min(others) > 1.5 * within


def test_later_sets_of_classes_are_larger():
    X, y = drifting(0, size=0.8)
    model = TableClassifier(models=SMALL).fit(X[:300], y[:300] > 0)
    assert model.predict_set(X[300:]).mean() > model.predict_set(X[:300]).mean() + 0.1


def test_a_panel_that_drifts_has_intervals_for_each_case():
    rng = np.random.default_rng(0)
    shops, days = rng.integers(80, size=1_600), rng.integers(200, size=1_600)
    y = rng.normal(size=80)[shops] + np.sin(days / 9) + rng.normal(0, 0.2, 1_600)
    X = pd.DataFrame({"shop": shops.astype(str) + "x", "day": days.astype("datetime64[D]")})
    model = TableRegressor(models=["linear", "additive"]).fit(X, y)
    rows = {"shop": ["1x", "1x", "new", "new"], "day": np.array([100, 230] * 2, "datetime64[D]")}
    known, known_later, new, new_later = np.diff(model.predict_interval(rows), axis=0)[0]
    assert 1.5 * known < min(known_later, new) <= max(known_later, new) < new_later


def test_growth_and_a_growing_season_go_on():
    months, rng = np.arange(144), np.random.default_rng(0)
    means = np.exp(0.02 * months + 0.3 * (months % 12 == 11) + 0.1 * np.sin(months * np.pi / 6))
    X = pd.DataFrame({"month": months.astype("datetime64[M]")})
    y = means[:96] * rng.lognormal(0, 0.02, 96)
    model = TableRegressor(models=["recent", "additive"]).fit(X[:96], y, times="month")
    assert_allclose(model.predict(X[96:]), means[96:], rtol=0.08)  # up to 2.6 times the last peak


@pytest.mark.parametrize("slope", [2, -1])
def test_recent_rows_count_for_more_only_if_that_forecasts_better(slope):
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=900), np.arange(900)
    y = np.where(t < 400, 2, slope) * x + rng.normal(0, 0.5, 900)
    model = TableRegressor(models=["linear", "recent"]).fit({"x": x}, y, times=t)
    assert np.diff(model.predict({"x": [-0.5, 0.5]})) == pytest.approx(slope, abs=0.2)


def test_times_does_not_harm_a_cycle_that_is_longer_than_a_fold():
    rng, t = np.random.default_rng(0), np.arange(400)
    X = pd.DataFrame({"t": t, "phase": t % 130 / 130})
    y = 10 * np.sin(4 * np.pi * X.phase) * X.phase + rng.normal(0, 0.5, 400)
    model = TableRegressor(models=SMALL).fit(X[:330], y[:330], times="t")
    assert np.std(model.predict(X[330:]) - y[330:]) < 0.75


def test_the_member_for_forecasts_needs_times():
    with pytest.raises(ValueError, match="'recent' is for forecasts, so it needs times="):
        TableRegressor(models=["recent"]).fit(*drifting(0))
