import math
import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics.pairwise import rbf_kernel

import stopwise
from stopwise import KernelStopRegressor, StopClassifier, StopRegressor
from stopwise._solve import smoother
from stopwise.schedules import Constant
from stopwise.stopping import PlugInRisk


def draw(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * rng.uniform(0.5, 2, p) + 3
    return X, X @ rng.normal(size=p) / math.sqrt(p) + rng.normal(size=n)


def literal_map(X, weights, rate, shares, ridge=0.0, intercept=True):
    """Return the matrices that take y to the coefficients, and the gradient to them, by a loop."""
    centred = X - intercept * weights @ X
    hessian = centred.T * weights @ centred + ridge * np.eye(X.shape[1])
    gain, total = np.zeros_like(hessian), np.zeros_like(hessian)
    for step in range(int(max(shares)) + 1):
        total += shares.get(step, 0) * gain
        gain = gain + rate * (np.eye(len(gain)) - hessian @ gain)
    return centred, total @ centred.T * weights, total


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("shape", [(40, 6), (20, 50)])
@pytest.mark.parametrize(
    ("params", "is_weighted"),
    [({}, False), ({}, True), ({"fit_intercept": False}, False), ({"ridge": 0.3}, True)],
)
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_all_agree_with_a_literal_smoother_matrix(shape, params, is_weighted, stored):
    (X, y), n, intercept = draw(*shape), shape[0], params.get("fit_intercept", True)
    new = draw(7, shape[1], seed=1)[0]
    weights = np.random.default_rng(2).uniform(0.2, 2, n) if is_weighted else np.ones(n)
    model = StopRegressor(schedule=Constant(0.002), max_steps=25, **params)
    path = model.fit(stored(X), y, weights).path_
    weights /= weights.sum()
    average = dict(zip(path.steps, model.step_weights_, strict=True))
    for k, shares in (None, average), (20, {20: 1}):
        centred, to_coef, gain = literal_map(X, weights, 0.002, shares, model.ridge, intercept)
        hat = centred @ to_coef + intercept * weights
        assert path.degrees_of_freedom(k) == pytest.approx(np.trace(hat))
        assert_allclose(path.leverage(k), hat.diagonal())
        assert_allclose(path.leverage(k, X), hat.diagonal())
        variances = model.noise_var_ * to_coef**2 @ (1 / (n * weights))
        assert_allclose(path.coef_std(k), np.sqrt(variances))
        if k is None:
            freedom = n - 2 * np.trace(hat) + np.trace(hat @ hat)
            assert model.noise_var_ == pytest.approx(n * (y - hat @ y) ** 2 @ weights / freedom)
            rows = new - intercept * weights @ X
            expected = model.noise_var_ * (1 + (intercept + np.sum(rows @ gain * rows, 1)) / n)
            means, deviations = model.predict(stored(new), return_std=True)
            assert_allclose(means, model.predict(new))
            assert_allclose(deviations, np.sqrt(expected))


@pytest.mark.parametrize("noise", [1, 1e-7])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_limit_is_ordinary_or_weighted_least_squares(is_weighted, noise):
    X, y = draw(60, 5)
    y, weights = X.sum(axis=1) + noise * y, np.linspace(0.5, 1.5, 60) ** is_weighted
    peer = sm.WLS(y, sm.add_constant(X), weights).fit()
    model = StopRegressor(stop=math.inf).fit(X, y, 7 * weights)
    assert model.noise_var_ == pytest.approx(peer.scale)
    assert model.path_.degrees_of_freedom(math.inf) == pytest.approx(6)
    assert_allclose(model.path_.coef_std(math.inf), peer.bse[1:], rtol=1e-6)
    expected = peer.get_prediction(sm.add_constant(X + 1), weights=np.ones(60)).se_obs
    assert_allclose(model.predict(X + 1, return_std=True)[1], expected, rtol=1e-6)


def test_a_repeated_column_leaves_the_limit_finite():
    X, y = draw(60, 3)
    twice = np.column_stack([X, X[:, 0]])
    alone, both = (StopRegressor(stop=math.inf).fit(Z, y) for Z in (X, twice))
    assert_allclose(both.predict(twice, True), alone.predict(X, True))


def test_the_noise_allows_for_a_start_that_a_ridge_pulls_on():
    X, y = draw(40, 5)
    model = StopRegressor(stop=50, ridge=0.5).fit(X, y, coef_init=np.arange(5.0))
    _, to_coef, _ = literal_map(X, np.full(40, 1 / 40), model.schedule_.rate, {50: 1}, 0.5)
    rest = np.eye(40) - (X - X.mean(axis=0)) @ to_coef - 1 / 40
    assert model.noise_var_ == pytest.approx(np.sum((y - model.predict(X)) ** 2) / np.sum(rest**2))


@pytest.mark.parametrize("params", [{}, {"engine": "krylov", "cv": 3}, {"n_centers": 60}])
def test_a_kernel_with_a_ridge_is_a_gaussian_process(params):
    (X, y), new = draw(60, 2), 2 * draw(9, 2, seed=1)[0] - 3
    model = KernelStopRegressor(gamma=0.5, ridge=0.01, fit_intercept=False, **params)
    path = model.fit(X, y).path_
    K, limit = rbf_kernel(X, gamma=0.5), min(path.horizon, 1e7)
    hat = K @ np.linalg.inv(K + 0.6 * np.eye(60))
    assert path.degrees_of_freedom(limit) == pytest.approx(np.trace(hat))
    assert_allclose(path.leverage(limit), hat.diagonal(), rtol=1e-6)
    if "engine" not in params:
        model.set_params(stop=math.inf).fit(X, y)
        peer = GaussianProcessRegressor(RBF(1.0), alpha=0.6, optimizer=None).fit(X, y)
        expected = model.noise_var_ * (1 + peer.predict(new, return_std=True)[1] ** 2 / 0.6)
        assert_allclose(model.predict(new, return_std=True)[1] ** 2, expected, rtol=1e-6)


def test_a_linear_kernel_is_the_linear_model_and_its_duals_vary_as_a_map_of_y():
    X, y = draw(12, 30)
    linear = StopRegressor(stop=80).fit(X, y)
    kernel = KernelStopRegressor(kernel="linear", stop=80).fit(X, y)
    assert_allclose(kernel.predict(X + 1, True), linear.predict(X + 1, True))
    to_duals = KernelStopRegressor(kernel="linear", stop=80).fit(X, np.eye(12)).dual_coef_
    assert_allclose(kernel.path_.coef_std() ** 2, kernel.noise_var_ * np.sum(to_duals**2, axis=1))


@pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])
def test_rates_act_as_scaled_columns(estimator):
    (X, y), factors = draw(15, 20), np.linspace(0, 2, 20)
    rated = estimator(feature_rates=factors**2, stop=200).fit(X, y)
    scaled = estimator(stop=200).fit(X * factors, y)
    assert_allclose(rated.predict(X + 1, True), scaled.predict((X + 1) * factors, True))
    assert_allclose(rated.path_.leverage(X=X), scaled.path_.leverage())
    unit = factors if estimator is StopRegressor else 1
    assert_allclose(rated.path_.coef_std(), scaled.path_.coef_std() * unit)


def test_each_target_has_its_own_and_a_stream_the_same():
    X, y = draw(50, 4)
    Y = np.column_stack([y, 10 * y[::-1]])
    both, stream = StopRegressor(stop=[50, 400]).fit(X, Y), StopRegressor(stop=[50, 400])
    stream.partial_fit(X[:20], Y[:20]).partial_fit(X[20:], Y[20:])
    assert_allclose(stream.predict(X, True), both.predict(X, True))
    assert_allclose(stream.path_.coef_std(), both.path_.coef_std())
    one = StopRegressor(stop=400).fit(X, Y[:, 1])
    assert_allclose(both.noise_var_[1], one.noise_var_)
    assert_allclose(both.predict(X, True)[1][:, 1], one.predict(X, True)[1])
    assert_allclose(both.path_.coef_std()[1], one.path_.coef_std())
    assert_allclose(both.path_.leverage([1, 400])[:, 1], one.path_.leverage())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("n", "p", "noise"), [(300, 40, 1), (100, 400, 1), (100, 400, 0.3)])
def test_bands_cover_draws_from_the_prior(n, p, noise):
    covered = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n + 200, p))
        y = X @ rng.normal(size=p) / math.sqrt(p) + noise * rng.normal(size=n + 200)
        means, deviations = StopRegressor().fit(X[:n], y[:n]).predict(X[n:], return_std=True)
        covered.append(np.mean(np.abs(y[n:] - means) < 1.96 * deviations))
    assert 0.93 < np.mean(covered) < 0.97


@pytest.mark.parametrize(
    "model",
    [
        StopRegressor(),
        StopRegressor(engine="krylov"),
        StopRegressor(engine="descent"),
        StopRegressor(feature_rates="learn"),
        KernelStopRegressor(engine="krylov"),
        KernelStopRegressor(n_centers=200),
    ],
    ids=repr,
)
def test_every_engine_estimates_the_noise(model):
    X, y = draw(1_200, 8)
    assert_allclose(model.fit(X, np.column_stack([y, 2 * y])).noise_var_, [1, 4], rtol=0.12)


def test_the_noise_of_a_rule_is_kept():
    assert StopRegressor(stop=PlugInRisk(noise_var=0.7)).fit(*draw(50, 3)).noise_var_ == 0.7


@pytest.mark.parametrize(
    "model",
    [
        StopRegressor(),
        StopRegressor(feature_rates=np.arange(6)),
        KernelStopRegressor(feature_rates=np.arange(6), ridge=0.001),
        KernelStopRegressor(engine="krylov", ridge=0.001),
        KernelStopRegressor(n_centers=30),
    ],
    ids=repr,
)
def test_they_survive_saving_twice_and_pickling(model, tmp_path):
    (X, y), file = draw(150, 6), tmp_path / "model"
    loaded = model.fit(X, y, np.arange(150) % 3)
    for _ in range(2):
        stopwise.save(loaded, file)
        loaded = stopwise.load(file)
    for copy in loaded, pickle.loads(pickle.dumps(model)):
        assert_allclose(copy.predict(X + 1, True), model.predict(X + 1, True))
        for k in None, 20:
            assert_allclose(copy.path_.degrees_of_freedom(k), model.path_.degrees_of_freedom(k))
            assert_allclose(copy.path_.coef_std(k), model.path_.coef_std(k), atol=1e-9)
            assert_allclose(copy.path_.leverage(k, X), model.path_.leverage(k))


def test_a_file_leaves_out_eigenvectors_that_outweigh_the_model(tmp_path):
    X, y = draw(300, 150)
    stopwise.save(model := StopRegressor().fit(X, y), file := tmp_path / "model")
    loaded = stopwise.load(file)
    assert file.stat().st_size < 20_000
    assert loaded.noise_var_ == model.noise_var_
    assert_allclose(loaded.path_.coef_std(), model.path_.coef_std())
    assert loaded.path_.degrees_of_freedom(9) == pytest.approx(model.path_.degrees_of_freedom(9))
    with pytest.raises(ValueError, match="file does not hold"):
        loaded.predict(X, return_std=True)


def test_what_cannot_be_given_says_why(monkeypatch):
    X, y = draw(30, 3)
    for model, message in [
        (StopRegressor(engine="krylov"), "Refit with engine='spectral'"),
        (StopRegressor(loss=stopwise.losses.Huber(1)), "the squared loss"),
        (StopRegressor(momentum=True), "no momentum"),
        (KernelStopRegressor(engine="krylov", stop=9), "could not estimate"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y).predict(X, return_std=True)
    with pytest.raises(ValueError, match="for a regressor"):
        StopClassifier(loss="squared").fit(X, y > y.mean()).path_.coef_std()
    with pytest.raises(ValueError, match="with itself"):
        KernelStopRegressor(kernel="precomputed").fit(K := rbf_kernel(X), y).predict(K, True)
    with pytest.raises(ValueError, match="past this path's horizon"):
        StopRegressor(stop=5, max_steps=10).fit(X, y).path_.leverage(11)
    monkeypatch.setattr(smoother, "_MOST_VALUES_KEPT", 10)
    path = StopRegressor().fit(X, y).path_
    with pytest.raises(ValueError, match=r"leverage\(k, X=X\)"):
        path.leverage()
    with pytest.raises(ValueError, match="the 30 training rows"):
        path.leverage(X=X[:5])
