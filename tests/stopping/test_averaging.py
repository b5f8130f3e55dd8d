import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import PredefinedSplit

from stopwise import KernelStopRegressor, StopRegressor
from stopwise._estimators.base import solution_of
from tests.oracles import best_average, make_data


def average(model, values_at):
    pairs = zip(model.path_.steps, model.step_weights_, strict=True)
    return sum(weight * values_at(step) for step, weight in pairs)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])
@pytest.mark.parametrize("params", [{}, {"cv": 4, "per_target": False}, {"engine": "krylov"}])
def test_the_model_and_its_held_out_predictions_are_the_stated_average(estimator, params):
    X, y, weights = make_data("wide")
    model = estimator(**params).fit(X, y, weights)
    assert model.step_weights_.min() >= 0
    assert_allclose(model.step_weights_.sum(axis=0), 1)
    assert_allclose(model.predict(X), average(model, lambda k: model.path_.predict(X, k)))
    assert_allclose(model.held_out_predictions_, average(model, model.path_.held_out))
    assert not model.step_weights_[model.path_.steps > 300 * np.max(model.stop_)].any()
    assert np.all(model.path_.steps @ model.step_weights_ <= 30.0001 * model.stop_)


@pytest.mark.parametrize("n_rows", [40, 400])
def test_no_other_average_has_less_held_out_error(n_rows):
    rng = np.random.default_rng(1)
    X, weights = rng.uniform(-2, 2, (n_rows, 2)), rng.integers(1, 4, n_rows)
    y = np.sin(2 * X[:, 0]) + np.abs(X[:, 1]) + 0.05 * rng.standard_normal(n_rows)
    model = KernelStopRegressor().fit(X, y, weights)
    iterates = np.array([model.path_.held_out(k) for k in model.path_.steps])
    theirs, cost = best_average(iterates - y, weights, model.path_.steps, model.stop_, n_rows)
    assert cost(model.step_weights_) <= cost(theirs) * (1 + 1e-8)
    error = np.average((model.held_out_predictions_ - y) ** 2, weights=weights)
    assert error < model.path_.losses.min()


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize(("n_targets", "setting"), [(2, False), (11, "auto")])
def test_without_averaging_the_model_is_the_iterate(n_targets, setting):
    X, y, _ = make_data("wide", n_targets=n_targets)
    model = StopRegressor(average=setting).fit(X, y)
    assert_allclose(model.coef_, model.path_.coef(model.stop_))
    assert_allclose(model.held_out_predictions_, model.path_.held_out(model.stop_))


@pytest.mark.filterwarnings("ignore:The held-out error was still falling")
def test_averaging_never_wrecks_a_one_feature_kernel_fit():
    ratios = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((1100, 1))
        y = np.sin(2 * X[:, 0]) + 0.3 * rng.standard_normal(1100)
        model = KernelStopRegressor().fit(X[:100], y[:100])
        predictions = model.predict(X[100:]), model.path_.predict(X[100:], model.stop_)
        ratios.append(np.divide(*np.mean((predictions - y[100:]) ** 2, axis=1)))
    assert max(ratios) < 1.5
    assert np.mean(np.log(ratios)) < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_rounding_does_not_move_the_average(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((150, 3))
    y = np.sin(2 * X[:, 0]) + 0.3 * rng.standard_normal(150)
    order = rng.permutation(150)
    first, second = KernelStopRegressor().fit(X, y), KernelStopRegressor().fit(X[order], y[order])
    assert_allclose(first.predict(X), second.predict(X), atol=1e-7)


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_only_the_rows_that_are_held_out_count_in_the_penalty_on_late_iterates():
    X, y = np.random.default_rng(0).standard_normal((2, 200, 3))
    by_split = StopRegressor(cv=PredefinedSplit([0] * 40 + [-1] * 160)).fit(X, y)
    by_rows = StopRegressor().fit(X[40:], y[40:], X_val=X[:40], y_val=y[:40])
    for model, count in (by_split, 40), (by_rows, 40), (StopRegressor().fit(X, y), 200):
        assert_allclose(solution_of(model).average.tuned_on, count)
