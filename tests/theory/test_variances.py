"""Variances from the marginal likelihood, against the Gaussian density and the truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.linear_model import BayesianRidge

from stopwise import StopRegressor
from stopwise.theory import Risk


def draw(n, p, noise_var, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) / np.arange(1, p + 1) ** 0.75
    return X, X @ rng.standard_normal(p) + noise_var**0.5 * rng.standard_normal(n)


@pytest.mark.parametrize("shape", [(600, 200), (300, 900)])
def test_clear_data_gives_the_maximum_of_the_likelihood(shape):
    X, y = draw(*shape, 0.05)
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = BayesianRidge(fit_intercept=False, tol=1e-9, **flat).fit(X, y)
    risk = Risk.from_data(X, y, fit_intercept=False)
    ours, best = (
        multivariate_normal(cov=noise * np.eye(len(y)) + signal * X @ X.T).logpdf(y)
        for noise, signal in [
            (risk.noise_var, risk.signal_var),
            (1 / peer.alpha_, 1 / peer.lambda_),
        ]
    )
    assert 0 < best - ours < 0.02  # a fifth of a standard error


@pytest.mark.parametrize("shape", [(30, 8), (20, 50)])
@pytest.mark.parametrize(
    ("known", "unknown"), [("noise_var", "signal_var"), ("signal_var", "noise_var")]
)
def test_one_variance_is_the_median_of_the_likelihood_given_the_other(shape, known, unknown):
    X, y = draw(*shape, 1.0)
    y, logs = 2 * y, np.linspace(-4, 6, 401)
    grams = {"noise_var": np.eye(len(y)), "signal_var": X @ X.T}
    density = [
        multivariate_normal(cov=4 * grams[known] + np.exp(log) * grams[unknown]).pdf(y)
        for log in logs
    ]
    median = np.interp(0.5, np.cumsum(density) / np.sum(density), logs + 0.0125)
    risk = Risk.from_data(X, y, fit_intercept=False, **{known: 4})
    assert getattr(risk, known) == 4
    assert_allclose(getattr(risk, unknown), np.exp(median), rtol=0.05)


@pytest.mark.parametrize("noise_var", [1e-20, 1e-8, 1.0])
@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
def test_noise_is_found_at_any_scale(noise_var, unit):
    X, y = draw(1000, 100, noise_var)
    risk = Risk.from_data(X * unit, y)
    assert_allclose(risk.noise_var, noise_var, rtol=0.15)
    assert_allclose(risk.signal_var * unit**2, 1, rtol=0.4)


def test_pure_noise_seldom_passes_for_signal():
    X, rng = draw(200, 50, 1)[0], np.random.default_rng(1)
    signals = [Risk.from_data(X, rng.standard_normal(200)).signal_var for _ in range(100)]
    assert np.mean(np.equal(signals, 0)) > 0.9


@pytest.mark.parametrize("shape", [(100, 200), (200, 20)])
def test_the_intercept_is_that_of_the_estimators(shape):
    X, y = draw(*shape, 1.0)
    risk, model = Risk.from_data(X + 1e4, y[:, None] + 50), StopRegressor(stop="plugin").fit(X, y)
    assert_allclose([risk.noise_var, risk.signal_var], [model.noise_var_, model.signal_var_])
    assert risk.optimal_stop(model.schedule_) == pytest.approx(model.stop_, rel=2e-3)


def test_a_start_leaves_only_its_own_error_as_signal():
    X, y = draw(100, 10, 0.1)
    moved, plain = Risk.from_data(X, y + X.sum(axis=1), coef_init=np.ones(10)), Risk.from_data(X, y)
    assert_allclose([moved.noise_var, moved.signal_var], [plain.noise_var, plain.signal_var])


def test_targets_of_zero_have_neither():
    risk = Risk.from_data(np.eye(3), np.zeros(3))
    assert risk.noise_var == risk.signal_var == 0
    assert repr(risk) == "<In-sample risk on 3 × 3, noise_var=0, signal_var=0>"
    assert Risk(np.eye(1), noise_var=1, coef=[0]).signal_var is None
