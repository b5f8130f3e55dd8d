"""Quantiles are at their levels, never cross, and agree with the intervals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from stopwise import StopRegressor, TableRegressor, load, predict_frame, save

LEVELS = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95])
QUICK = ["linear", "additive"]


def skewed(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((n, 2)), columns=["level", "noise"])
    scales = 0.3 + 2 * X["noise"].to_numpy()
    truth = 5 * X[["level"]].to_numpy() - 3 + scales[:, None] * stats.gamma.ppf(LEVELS, 2)
    return X, 5 * X["level"].to_numpy() - 3 + scales * rng.gamma(2, size=n), truth


X, Y, _ = skewed(4_000, 0)
NEW, NEW_Y, TRUTH = skewed(5_000, 1)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of gaps and far values


@pytest.fixture(scope="module")
def model():
    return TableRegressor(models=QUICK).fit(X, Y)


def test_they_are_near_the_true_quantiles(model):
    quantiles = model.predict_quantile(NEW, LEVELS)
    assert_allclose(np.mean(NEW_Y[:, None] <= quantiles, axis=0), LEVELS, atol=0.025)
    assert np.abs(quantiles - TRUTH).mean() < 0.2
    assert np.all(quantiles[:, 3] < model.predict(NEW))  # as the noise is skewed


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"intervals": "constant"},
        {"target_transform": "log"},
        {"models": StopRegressor()},
        {"target_transform": "log", "intervals": "constant"},
    ],
    ids=str,
)
def test_they_agree_with_intervals_and_never_cross_with_gaps_and_far_rows(params, tmp_path):
    save(TableRegressor(**{"models": QUICK} | params).fit(X[:600], Y[:600] + 4), tmp_path / "model")
    model, rows = load(tmp_path / "model"), NEW[:40].copy()
    rows.iloc[:10, 0], rows.iloc[10:20, 1] = np.nan, 3.0
    assert_allclose(
        model.predict_quantile(rows, [0.05, 0.95]).T, model.predict_interval(rows), 1e-9
    )
    assert np.diff(model.predict_quantile(rows, np.arange(1, 100) / 100)).min() >= 0


def test_known_entities_have_their_own():
    rng = np.random.default_rng(0)
    shops, offsets = rng.integers(300, size=5_000), 4 * rng.normal(size=300)
    rows = NEW.assign(shop=[f"shop {own}" for own in shops])
    y = rows["level"] + offsets[shops] + rng.normal(size=5_000)
    model = TableRegressor(models=QUICK).fit(rows[:2_500], y[:2_500])
    assert model.entity_ == "shop"
    quantiles = model.predict_quantile(rows[2_500:], LEVELS)
    assert_allclose(np.mean(y.to_numpy()[2_500:, None] <= quantiles, axis=0), LEVELS, atol=0.04)
    assert_allclose(quantiles[:, [0, -1]].T, model.predict_interval(rows[2_500:]))


def test_those_of_small_counts_are_whole_and_follow_the_exposure():
    rng = np.random.default_rng(0)
    years, rates = rng.uniform(0.1, 3, 4_000), np.exp(2 * X["level"] - 2)
    model = TableRegressor(models=["linear"]).fit(X, rng.poisson(years * rates), exposure=years)
    quantiles = model.predict_quantile(X, LEVELS, exposure=years)
    exact = stats.poisson.ppf(LEVELS, (years * rates).to_numpy()[:, None])
    assert np.mean(quantiles == exact) > 0.85
    assert not model.predict_quantile(X[:2], LEVELS, exposure=[0, 0]).any()


def test_shapes_and_frames(model):
    both = model.predict_quantile(NEW[:3], [0.9, 0.1, 0.9])
    assert_array_equal(both[:, 1], model.predict_quantile(NEW[:3], 0.1))
    assert_array_equal(both[:, 0], both[:, 2])
    assert_allclose(model.predict_quantile(NEW.iloc[0].to_dict(), [0.9, 0.1]), both[:1, :2])
    frame = predict_frame(model, NEW[:3], quantiles=[0.9, 0.1])
    assert_array_equal(frame[["quantile_0.9", "quantile_0.1"]], both[:, :2])


@pytest.mark.parametrize("levels", [0, 1.0, 90, [], [0.5, np.nan], "0.5", [[0.5]], None])
def test_bad_levels(model, levels):
    with pytest.raises(ValueError, match="levels takes numbers between 0 and 1"):
        model.predict_quantile(NEW[:1], levels)


def test_a_level_needs_enough_rows(model):
    with pytest.raises(ValueError, match=r"The quantile 0\.0001 needs 9,999 held-out rows"):
        model.predict_quantile(NEW[:1], 0.0001)
