"""Theorem 4, against matrix algebra on real descent, and against simulation."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from stopwise.schedules import Constant, Explicit, Flow
from stopwise.theory import Risk
from tests.oracles import descend, every_schedule, make_data, name_of

shapes = pytest.mark.parametrize("shape", ["tall", "wide", "deficient"])


def random_covariance(size, seed=0):
    rows = np.random.default_rng(seed).standard_normal((size + 3, size)) + 0.5
    return rows.T @ rows / len(rows)


def linear_risk(X, from_y, from_start, *, test_cov, coef, start, signal_var=0, init_var=0):
    """Bias, and variance at unit noise, of the estimate from_y @ y + from_start @ start."""
    from_coef = from_y @ X - np.eye(X.shape[1])
    mean = from_coef @ coef + from_start @ start
    spread = signal_var * from_coef @ from_coef.T + init_var * from_start @ from_start.T
    return mean @ test_cov @ mean + np.trace(test_cov @ spread), np.trace(
        from_y.T @ test_cov @ from_y
    )


@shapes
@pytest.mark.parametrize("schedule", every_schedule(1.6)[::3], ids=name_of)
@pytest.mark.parametrize("ridge", [0, 0.2])
@pytest.mark.parametrize("truth", ["known", "prior", "random start"])
@pytest.mark.parametrize("is_shifted", [False, True])
def test_risk_is_that_of_the_linear_map_that_descent_is(shape, schedule, ridge, truth, is_shifted):
    X = make_data(shape)[0]
    n, p = X.shape
    coef, start = np.random.default_rng(2).standard_normal((2, p))
    test_cov = random_covariance(p) if is_shifted else None
    given = {"signal_var": 0.7} if truth == "prior" else {"coef": coef}
    given["init_var"] = 0.4 * (truth == "random start")
    risk = Risk(X, noise_var=2.0, test_cov=test_cov, ridge=ridge, coef_init=start, **given)
    rates = schedule.resolve(risk.eigenvalues[0] + ridge).rates(25)
    common = {"test_cov": test_cov if is_shifted else X.T @ X / n, "coef": start, "start": start}

    for k in 0, 1, 25:
        from_y = descend(X, np.eye(n), rates[:k], None, ridge, intercept=False)[0]
        from_start = descend(X, np.zeros((n, p)), rates[:k], None, ridge, np.eye(p), False)[0]
        bias, variance = linear_risk(X, from_y, from_start, **common | given)
        curve = risk.at(schedule, k)
        assert_allclose([curve.bias, curve.variance], [bias, 2 * variance], rtol=1e-9)
    for penalty in 0, 0.05:
        from_y = np.linalg.pinv(X.T @ X / n + penalty * np.eye(p), 1e-12) @ X.T / n
        bias, variance = linear_risk(X, from_y, np.zeros((p, p)), **common | given)
        curve = risk.of_ridge(penalty)
        assert_allclose([curve.bias, curve.variance], [bias, 2 * variance], rtol=1e-8, atol=1e-12)


@shapes
@pytest.mark.parametrize(("ridge", "is_known"), [(0, True), (0.1, True), (0, False), (0.1, False)])
def test_risk_agrees_with_simulation_of_real_descent(shape, ridge, is_known):
    X, rng, n_draws = make_data(shape)[0], np.random.default_rng(0), 20_000
    (n, p), rates = X.shape, rng.uniform(0, len(X) / np.linalg.norm(X, 2) ** 2, 12)
    test_cov, coef, start = random_covariance(p), rng.standard_normal(p), rng.standard_normal(p)
    truths = coef[:, None] if is_known else start[:, None] + 0.5 * rng.standard_normal((p, n_draws))
    # The noise need not be Gaussian.
    y = X @ truths + 3 * (rng.exponential(size=(n, n_draws)) - 1)
    errors = descend(X, y, rates, None, ridge, start[None], intercept=False)[0] - truths
    draws = np.sum(errors * (test_cov @ errors), axis=0)
    given = {"coef": coef} if is_known else {"signal_var": 0.25}
    risk = Risk(X, noise_var=9, test_cov=test_cov, ridge=ridge, coef_init=start, **given)
    assert abs(risk.at(Explicit(rates), 12).total - draws.mean()) < 4 * draws.std() / n_draws**0.5


def test_a_singular_design():
    risk = Risk([[1, 1]], noise_var=1, coef=[1, 1], test_cov=np.eye(2))
    steps = np.array([0, 1, 5, math.inf])
    curve = risk.at(Constant(0.25), steps)
    assert_allclose(curve.bias, 2 * 0.25**steps, atol=1e-30)
    assert_allclose(curve.variance, (1 - 0.5**steps) ** 2 / 2)


@shapes
def test_a_spectrum_in_any_order_is_as_good_as_the_data(shape):
    X = make_data(shape)[0]
    n, p = X.shape
    values, vectors = np.linalg.eigh(X.T @ X / n)
    coef, test_cov = np.arange(p) / p, random_covariance(p)
    common = {"noise_var": 1, "ridge": 0.1}
    turned = {"coef": coef @ vectors, "test_cov": vectors.T @ test_cov @ vectors}
    risks = [
        Risk(X, coef=coef, test_cov=test_cov, **common),
        Risk(sparse.csr_array(X), coef=coef, test_cov=sparse.csr_array(test_cov), **common),
        Risk.from_spectrum(values, n, **turned, **common),
    ]
    expected, *others = (risk.at(Flow(0.1), [[0, 3], [50, math.inf]]).total for risk in risks)
    assert expected.shape == (2, 2)
    assert_allclose(others, [expected] * 2, rtol=1e-9)


@shapes
def test_rounding_error_in_null_eigenvalues_is_not_learnt(shape):
    X = make_data(shape)[0]
    given = {"noise_var": 1, "signal_var": 1, "test_cov": np.eye(X.shape[1])}
    risk = Risk.from_spectrum(np.linalg.eigvalsh(X.T @ X / len(X)), len(X), **given)
    assert_allclose(risk.of_ridge(0).total, Risk(X, **given).of_ridge(0).total)


def test_wide_data_needs_no_square_matrix():
    rng = np.random.default_rng(0)
    X, coef = rng.standard_normal((5, 200_000)), rng.standard_normal(200_000)
    curve = Risk(X, noise_var=1, coef=coef).at(Flow(1.0), [0, math.inf])
    assert_allclose(curve.total, [np.mean((X @ coef) ** 2), 1])


def test_an_infinite_penalty_predicts_zero():
    risk = Risk(np.eye(2), noise_var=1, coef=[3, 4], test_cov=np.eye(2), coef_init=[1, 1])
    assert_allclose(risk.of_ridge(math.inf).total, 25)


@pytest.mark.parametrize("seed", range(10))
def test_flow_is_within_the_bounds_of_ali_kolter_and_tibshirani(seed):
    rng = np.random.default_rng(seed)
    values, weights = 10 ** rng.uniform(-4, 0, (2, 6))
    risk = Risk.from_spectrum(
        values, 20, noise_var=10 ** rng.uniform(-4, 1), signal_var=1, test_cov=weights
    )
    flow, steps = Flow(1e-3), np.geomspace(1, 1e9, 200).round()
    assert np.all(risk.at(flow, steps).total <= 1.6862 * risk.of_ridge(1e3 / steps).total)
    assert np.all(risk.at(Constant(1.0), steps).total <= 4 * risk.of_ridge(1 / steps).total)
    assert 1 <= risk.at(flow, risk.optimal_stop(flow)).total / risk.lower_bound() <= 1.2147
