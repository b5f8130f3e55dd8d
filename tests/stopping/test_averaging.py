import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from stopwise import KernelStopRegressor, StopRegressor
from tests.oracles import make_data


def average(model, values_at):
    pairs = zip(model.path_.steps, model.step_weights_, strict=True)
    return sum(weight * values_at(step) for step, weight in pairs)


@pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])
@pytest.mark.parametrize("params", [{}, {"cv": 4, "per_target": False}, {"engine": "krylov"}])
def test_the_model_and_its_held_out_predictions_are_the_stated_average(estimator, params):
    X, y, weights = make_data("wide")
    model = estimator(**params).fit(X, y, weights)
    assert model.step_weights_.min() >= 0
    assert_allclose(model.step_weights_.sum(axis=0), 1)
    assert_allclose(model.predict(X), average(model, lambda k: model.path_.predict(X, k)))
    assert_allclose(model.held_out_predictions_, average(model, model.path_.held_out))
    assert not model.step_weights_[model.path_.steps > 10 * np.max(model.stop_)].any()


def test_no_other_average_has_less_held_out_error():
    X, y, weights = make_data("tall", n_targets=1)
    model = KernelStopRegressor().fit(X, y[:, 0], weights)
    steps = model.path_.steps[model.path_.steps <= 10 * model.stop_]
    residuals = np.array([model.path_.held_out(k) for k in steps]) - y[:, 0]
    peer = minimize(
        lambda mix: (mix @ residuals) ** 2 @ weights,
        np.full(len(steps), 1 / len(steps)),
        bounds=[(0, 1)] * len(steps),
        constraints={"type": "eq", "fun": lambda mix: mix.sum() - 1},
        tol=1e-12,
    )
    error = (model.held_out_predictions_ - y[:, 0]) ** 2 @ weights
    assert error <= peer.fun * (1 + 1e-8)
    assert error < model.path_.losses.min() * weights.sum()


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
