"""Theorems 5 to 8, against the exact risk curves."""

import math
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stopwise.schedules import Constant, Cosine, Explicit, Exponential, Flow, Polynomial
from stopwise.theory import Risk
from tests.oracles import make_data


def random_case(seed):
    """Return a risk for which the theorems hold, and a schedule whose rates soon vanish."""
    rng = np.random.default_rng(seed)
    n, p = rng.integers(2, 7, 2)
    X = rng.standard_normal((n, p))
    vectors = np.linalg.svd(X)[2]
    test_cov = vectors.T * (rng.random(p) * (rng.random(p) > 0.2)) @ vectors
    given = {"coef": rng.standard_normal(p), "test_cov": test_cov}
    if seed % 2:
        given = {"signal_var": 1.0, "test_cov": np.atleast_2d(np.cov(rng.random((p, 9))))}
    rate = rng.uniform(0.05, 1)
    schedule = [
        Exponential(rate, rng.uniform(0.3, 0.99), relative=True),
        Cosine(rate, rng.integers(2, 500), relative=True),
        Explicit(rate * rng.random(rng.integers(1, 90)), relative=True),
    ][seed % 3]
    return Risk(X, noise_var=10 ** rng.uniform(-2, 2), **given), schedule


def test_verdicts_agree_with_the_curves():
    seen = Counter()
    for seed in range(240):
        risk, schedule = random_case(seed)
        verdict = risk.verdict(schedule)
        curve = risk.at(schedule, np.arange(min(schedule.n_steps, 4000) + 1)).total
        rounding = 1e-12 * curve.max()
        assert curve.min() >= risk.lower_bound() - rounding
        assert verdict.assumption == (4 if seed % 2 else 3)
        if verdict.conclusion == "beneficial":
            low, high = verdict.stop_range
            assert curve[low : high + 1].min() == curve.min() < curve[-1]
            assert np.all(np.diff(curve[high:]) >= -rounding)
        elif verdict.conclusion == "not beneficial":
            assert np.all(np.diff(curve) <= rounding)
        seen[verdict.theorem] += 1
    assert min(seen[theorem] for theorem in (5, 6, 7, 8, None)) >= 10


@pytest.mark.parametrize("schedule", [Constant(0.9), Flow(5.0), Polynomial(0.9, 1)], ids=repr)
@pytest.mark.parametrize("noise_var", [1e-9, 1.0, 1e20])
def test_infinite_time_always_overfits(schedule, noise_var):
    risk = Risk.from_spectrum([1, 1e-4, 0], 10, noise_var=noise_var, signal_var=1)
    verdict = risk.verdict(schedule)
    assert (verdict.conclusion, verdict.theorem) == ("beneficial", 7)
    assert_array_equal(verdict.overfits, [True, True, False])
    assert_allclose(verdict.thresholds, noise_var / (np.array([10, 1e-3, 0]) + noise_var))
    assert_array_equal(verdict.limits, [0, 0, 1])
    assert str(verdict).startswith("beneficial (Theorem 7, Assumption 4)")


def test_without_noise_there_is_nothing_to_overfit():
    verdict = Risk.from_spectrum([1], 5, noise_var=0, coef=[1]).verdict(Constant(0.5))
    assert verdict.conclusion == "not beneficial"


def test_a_step_that_lands_on_the_limit_proves_nothing():
    risk = Risk(make_data("tall")[0][:, :1], noise_var=1, signal_var=1)
    assert risk.verdict(Constant(1.0, relative=True)).conclusion == "undecided"
    assert risk.optimal_stop(Constant(1.0, relative=True)) == 1


def test_stops_past_64_bits_are_counted():
    verdict = Risk.from_spectrum([1], 1, noise_var=1e-20, signal_var=1).verdict(Polynomial(0.5, 1))
    assert verdict.conclusion == "beneficial"
    assert verdict.stop_range[1] == pytest.approx(1e40 / math.pi)  # as Φ tends to (πk)^(-1/2)


def test_a_single_step_too_many_is_seen():
    verdict = Risk.from_spectrum([1], 1, noise_var=10, signal_var=1e-3).verdict(Explicit([0.9]))
    assert (verdict.conclusion, verdict.stop_range) == ("beneficial", (0, 1))


@pytest.mark.parametrize(
    ("given", "schedule", "condition"),
    [
        ({"ridge": 0.1}, Constant(0.1), "ridge=0"),
        ({}, Constant(0.6), r"rates of at most 1 / curvature, which is 0.5,"),
        ({}, Constant(60.0), "rates of at most"),
        ({"test_cov": [[2, 1], [1, 2]]}, Constant(0.1), "Assumption 3"),
    ],
)
def test_a_broken_condition_is_named(given, schedule, condition):
    verdict = Risk.from_spectrum([2, 1], 5, noise_var=1, coef=[1, 1], **given).verdict(schedule)
    assert verdict.conclusion == "undecided"
    assert condition in verdict.reason
    assert verdict.theorem is verdict.assumption is None
    assert np.isnan(verdict.thresholds).all()
    with pytest.raises(TypeError, match="three values"):
        bool(verdict)


def test_directions_rotate_inside_a_repeated_eigenvalue():
    rng = np.random.default_rng(0)
    basis, coef = np.linalg.qr(rng.standard_normal((5, 5))).Q, rng.standard_normal(5)
    values, weights = np.array([2, 2, 1, 0, 0]), np.array([1, 3, 2, 5, 4])
    X, test_cov = np.sqrt(3 * values)[:3, None] * basis[:3], basis.T * weights @ basis
    risk = Risk(X, noise_var=1, coef=coef, test_cov=test_cov)
    errors = (basis @ coef) ** 2
    assert risk.verdict(Constant(0.1)).theorem == 5
    assert_allclose(risk.lower_bound(), np.sum(weights * errors / (1 + 3 * values * errors)))
    assert_allclose(risk.at(Flow(1.0), math.inf).bias, weights[3:] @ errors[3:])


@pytest.mark.parametrize("shape", ["tall", "wide", "deficient"])
@pytest.mark.parametrize("spread", [0, 3, 6])
def test_the_training_covariance_commutes_with_itself(shape, spread):
    X = make_data(shape)[0]
    X = X * np.logspace(0, spread, X.shape[1])
    given = {"noise_var": 1, "coef": np.ones(X.shape[1])}
    risk = Risk(X, test_cov=X.T @ X / len(X), **given)
    assert risk.verdict(Constant(0.5, relative=True)).theorem == 5
    assert_allclose(risk.lower_bound(), Risk(X, **given).lower_bound(), rtol=1e-3)
