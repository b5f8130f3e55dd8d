import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit

from benchmarks import intervals
from stopwise import KernelStopRegressor, StopRegressor, losses
from stopwise._estimators.base import solution_of
from tests.oracles import best_average


def task(n_rows, n_columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, 0] + rng.normal(size=n_rows)


def radius(model, X, coverage):
    lower, upper = model.predict_interval(X, coverage)
    assert_allclose((lower + upper) / 2, model.predict(X), atol=1e-6)
    return (upper - lower)[0] / 2


@pytest.mark.parametrize("coverage", ["0.01", "0.07", "0.5", "0.9", "0.955", "0.99"])
@pytest.mark.parametrize(
    "params", [{}, {"cv": 5, "engine": "krylov"}, {"loss": losses.Huber(1)}, {"scoring": "r2"}]
)
def test_the_radius_is_the_residual_of_the_finite_sample_rank(params, coverage):
    X, y = task(99)
    model = StopRegressor(average=False, **params).fit(X, y)
    rank = math.ceil(100 * Fraction(coverage))
    expected = np.sort(np.abs(y - model.held_out_predictions_))[rank - 1]
    assert radius(model, X, float(coverage)) == pytest.approx(expected)


def test_only_rows_that_were_held_out_count():
    X, y = task(120)
    model = StopRegressor(cv=TimeSeriesSplit(2), average=False).fit(X, y)
    errors = np.sort(np.abs(y - model.held_out_predictions_)[40:])
    assert radius(model, X, 0.9) == pytest.approx(errors[72])

    model = StopRegressor(average=False).fit(X[:80], y[:80], X_val=X[80:], y_val=y[80:])
    assert radius(model, X, 0.9) == pytest.approx(np.sort(np.abs(y - model.predict(X))[80:])[36])

    with pytest.raises(ValueError, match="needs 199 held-out rows or more, but this model has 120"):
        StopRegressor(cv=RepeatedKFold(random_state=0)).fit(X, y).predict_interval(X, 0.995)


def test_weights_count_and_zero_weights_do_not():
    X, y = task(400)
    y[::2] += 10 * np.random.default_rng(1).normal(size=200)
    quiet = radius(StopRegressor().fit(X[1::2], y[1::2]), X, 0.9)
    assert radius(StopRegressor().fit(X, y, [0, 1] * 200), X, 0.9) == pytest.approx(quiet)
    assert quiet < radius(StopRegressor().fit(X, y, [1, 30] * 200), X, 0.9) < 1.2 * quiet


@pytest.mark.parametrize("params", [{}, {"per_target": False}, {"loss": losses.Huber(1.0)}])
def test_each_target_has_its_own_width(params):
    X, y = task(200)
    X = X.astype(np.float32)
    model = KernelStopRegressor(**params).fit(X, np.column_stack([y, 2 * y]))
    assert {(bound.shape, bound.dtype.name) for bound in model.predict_interval(X)} == {
        ((200, 2), "float32")
    }
    narrow, wide = radius(model, X, 0.9)
    assert wide == pytest.approx(2 * narrow, rel=0.05)


def test_no_row_affects_the_weights_that_predict_it():
    X, y = task(100, 60)
    model = StopRegressor(cv=KFold(5)).fit(X, y)
    path, first = model.path_, slice(20)
    iterates = np.array([path.held_out(k) for k in path.steps])
    stop = path.steps[np.square(iterates - y)[:, 20:].sum(axis=1).argmin()]
    mix, _ = best_average((iterates - y)[:, 20:], np.ones(80), path.steps, stop, n_rows=100)
    average = mix @ iterates
    assert_allclose(solution_of(model).curve.cross_fitted[0, first], average[first], atol=2e-3)
    assert np.abs(model.held_out_predictions_ - average)[first].max() > 1e-2


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_coverage_with_few_rows_and_many_columns():
    def covered(seed):
        X, y = task(540, 30, seed)
        lower, upper = StopRegressor().fit(X[:40], y[:40]).predict_interval(X[40:])
        return np.mean((lower <= y[40:]) & (y[40:] <= upper))

    assert 0.88 < np.mean(list(map(covered, range(60)))) < 0.93


@pytest.mark.filterwarnings("ignore:The weights are so uneven")
def test_uneven_weights_count_as_fewer_rows():
    X, y = task(100)
    with pytest.raises(ValueError, match="has 8, allowing for weights"):
        StopRegressor().fit(X, y, [1] * 8 + [1e-6] * 92).predict_interval(X)


@pytest.mark.parametrize("name", ["airfoil", "concrete", "energy"])
def test_coverage_on_public_data(data_folder, name):
    assert 0.88 < intervals.coverage(StopRegressor(), data_folder, name) < 0.94


def test_refusals():
    X, y = task(30)
    with pytest.raises(NotFittedError):
        StopRegressor().predict_interval(X)
    for stop in 10, "gcv", "discrepancy":
        with pytest.raises(ValueError, match="held none out"):
            StopRegressor(stop=stop).fit(X, y).predict_interval(X)
    for coverage in 0, 1, 90, math.nan, "0.9":
        with pytest.raises(ValueError, match="between 0 and 1"):
            StopRegressor().fit(X, y).predict_interval(X, coverage)
