"""Gaps and levels that training never had, and values beyond its range."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from stopwise import StopRegressor, TableClassifier, TableRegressor, load, save
from stopwise.losses import Quantile

pytestmark = pytest.mark.filterwarnings(
    "ignore:In .* every value is missing|.* has no value in|.* outside its range"
)
QUICK = ["linear", "additive"]


def draw(n_rows, seed):
    rng = np.random.default_rng(seed)
    a, b, c, d, noise = rng.normal(size=(5, n_rows))
    X = pd.DataFrame({"skewed": np.exp(1.5 * a), "b": b, "twin": b + 0.3 * c, "idle": d})
    X["kind"] = np.where(rng.random(n_rows) < 0.3, "big", "small")
    return X, 2 * a + b + X.twin + 3 * (X.kind == "big") + 0.5 * noise


NEW, TRUTH = draw(3_000, 1)


def without(*columns):
    return NEW.assign(**dict.fromkeys(columns, np.nan))


def coverage(model, X, y=TRUTH):
    lower, upper = model.predict_interval(X)
    return np.mean((lower <= y) & (y <= upper))


@pytest.fixture(scope="module")
def model():
    return TableRegressor(models=QUICK).fit(*draw(1_000, 0))


@pytest.mark.parametrize(
    "columns",
    [["skewed"], ["kind"], ["b"], ["idle"], ["b", "twin"], ["skewed", "kind"], list(NEW)],
    ids=str,
)
def test_a_new_gap_is_unbiased_and_covered(model, columns):
    errors = model.predict(without(*columns)) - TRUTH
    assert abs(errors.mean()) < 0.1 * errors.std()
    assert 0.86 < coverage(model, without(*columns)) < 0.94


@pytest.mark.parametrize("count", [1, 5, 30])
@pytest.mark.parametrize("column", ["skewed", "kind"])
def test_a_few_gaps_in_training_are_as_none(column, count):
    X, y = draw(1_000, 0)
    model = TableRegressor(models=QUICK).fit(X.assign(**{column: X[column][count:]}), y)
    errors = model.predict(without(column)) - TRUTH
    assert abs(errors.mean()) < 0.15 * errors.std()
    assert coverage(model, without(column)) > 0.86


def test_a_few_gaps_that_say_something_are_learned():
    X, y = draw(1_000, 0)
    model = TableRegressor(models=QUICK).fit(X.assign(idle=X.idle[15:]), y + 6 * (X.index < 15))
    assert np.mean(model.predict(without("idle")) - TRUTH) == pytest.approx(6, abs=1)


def test_a_quantile_stays_one():
    model = TableRegressor(loss=Quantile(0.9)).fit(*draw(1_000, 0))
    assert 0.86 < np.mean(model.predict(without("kind")) > TRUTH) < 0.94


@pytest.mark.parametrize("columns", [["skewed"], ["b"], ["skewed", "kind"], list(NEW)], ids=str)
@pytest.mark.parametrize("edges", [[1], [-2, 1, 4]], ids=str)
def test_sets_cover_all_rows_and_with_one_gap_each_class(edges, columns):
    (X, y), labels = draw(1_000, 0), np.digitize(TRUTH, edges)
    model = TableClassifier(models=QUICK).fit(X, np.digitize(y, edges))
    is_covered = model.predict_set(without(*columns))[np.arange(len(labels)), labels]
    assert is_covered.mean() > 0.87
    if len(columns) == 1:
        assert np.min(np.bincount(labels, is_covered) / np.bincount(labels)) > 0.85


def test_another_column_stands_in(model):
    refit = TableRegressor(models=QUICK, ignore=["b"]).fit(*draw(1_000, 0))
    assert np.std(model.predict(without("b")) - TRUTH) < 1.1 * np.std(refit.predict(NEW) - TRUTH)


def test_a_new_level_is_a_gap(model):
    rows = NEW[:10].assign(kind="huge"), without("kind")[:10]
    assert_array_equal(*map(model.predict_interval, rows))


def test_a_row_s_answer_is_its_own_and_is_explained_and_saved(model, tmp_path):
    X = NEW[:40].mask(np.random.default_rng(0).random((40, 5)) < 0.3)
    alone = [model.predict_interval(X[row : row + 1]) for row in range(40)]
    assert_allclose(np.hstack(alone), model.predict_interval(X))
    assert_allclose(model.explain(X).sum(axis=1) + model.baseline_, model.predict(X))
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_interval(X), model.predict_interval(X))


def test_a_single_model_keeps_its_predictions_and_widens_its_intervals():
    model, X = TableRegressor(models=StopRegressor()).fit(*draw(1_000, 0)), without("b", "twin")
    assert_allclose(model.predict(X), model.estimator_.predict(model.transform(X)))
    assert 0.86 < coverage(model, X) < 0.94


def test_on_a_log_scale_the_mean_is_kept():
    X, y = draw(1_000, 0)
    model = TableRegressor(models=QUICK, target_transform="log").fit(X, np.exp(y / 4))
    assert model.predict(without("skewed")).mean() == pytest.approx(np.exp(TRUTH / 4).mean(), 0.05)
    assert 0.86 < coverage(model, without("skewed"), np.exp(TRUTH / 4)) < 0.94


def test_probabilities_are_averaged_over_what_is_hidden():
    X, y = draw(2_000, 0)
    model = TableClassifier(models=QUICK).fit(X, y > 1)
    exact = norm.sf(1, NEW.b + NEW.twin + 3 * (NEW.kind == "big"), np.hypot(2, 0.5))
    assert np.abs(model.predict_proba(without("skewed"))[:, 1] - exact).mean() < 0.04


@pytest.mark.parametrize("sign", [-1, 1])
def test_an_interval_reaches_the_trend_that_the_model_stops_following(sign):
    x = np.linspace(0, 10, 300)
    y = sign * 3 * x + np.random.default_rng(0).normal(size=300)
    model = TableRegressor(models=["additive"], intervals="constant").fit({"x": x}, y)
    lower, upper = model.predict_interval({"x": [5, 18, -8]})
    assert np.all(
        (lower < sign * np.array([15, 54, -24])) & (sign * np.array([15, 54, -24]) < upper)
    )
    assert_allclose(upper - lower, [3.3, 27.3, 27.3], rtol=0.15)
