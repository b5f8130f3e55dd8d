"""Φ, 1 - Φ and elapsed time against 50-digit arithmetic."""

import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from stopwise import schedules as s

mp.mp.dps = 50
EIGENVALUES = np.array([0, 1e-18, 1e-12, 1e-6, 3e-3, 0.1, 0.26, 0.74, 0.9, 1.3, 1.7])


def cosine_rate(k, rate, period, floor):
    return floor + (rate - floor) * (1 + mp.cos(mp.pi * (k - 1) / period)) / 2


def random_schedules(seed):
    """Schedules of 400 steps or more, each with its rate at step k in exact arithmetic."""
    rng = np.random.default_rng(seed)
    rate, power, factor, floor = rng.uniform([0.5, 0, 0.9, 0], [1.1, 2.5, 1, 0.4])
    decay, period, values = rate / rng.uniform(400, 600), int(rng.integers(1, 9)), rng.random(400)
    r = mp.mpf(rate)
    cosine = s.Cosine(rate, period, floor)
    return [
        (s.Constant(rate), lambda k: r),
        (s.Polynomial(rate, power), lambda k: r / mp.mpf(k) ** power),
        (s.Linear(rate, decay), lambda k: r - (k - 1) * mp.mpf(decay)),
        (s.Exponential(rate, factor), lambda k: r * mp.mpf(factor) ** (k - 1)),
        (s.Cosine(rate, 400), lambda k: cosine_rate(k, r, 400, 0)),
        (s.Cosine(rate, 401, floor), lambda k: cosine_rate(k, r, 401, floor)),
        (s.Cyclic(cosine, period), lambda k: cosine_rate((k - 1) % period + 1, r, period, floor)),
        (s.Explicit(values), lambda k: mp.mpf(values[k - 1])),
        (
            s.Chain([(s.Constant(0.1), 70), (s.Polynomial(rate, 1), math.inf)]),
            lambda k: mp.mpf(0.1) if k <= 70 else r / (k - 70),
        ),
    ]


def assert_matches(schedule, steps, eigenvalue, exact):
    """Compare Φ, and also the gain (1 - Φ) / s, which sees the digits of a Φ near one."""
    steps = np.array(steps, dtype=float)
    factors = schedule.residual_factor(steps, eigenvalue)
    assert_allclose(factors, [float(value) for value in exact], rtol=2e-11, atol=1e-300)
    if eigenvalue:
        gain = schedule._gain(steps, np.array([eigenvalue]))[:, 0]
        assert_allclose(gain, [float((1 - value) / eigenvalue) for value in exact], rtol=1e-13)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("which", range(9))
def test_every_schedule_matches_the_literal_product(seed, which):
    schedule, rate_at = random_schedules(seed)[which]
    rates = [rate_at(k) for k in range(1, 401)]
    steps = [0, 1, 2, 7, 63, 64, 65, 66, 129, 300, 399, 400]
    assert_allclose(schedule.rates(400), [float(rate) for rate in rates], rtol=1e-12)
    # A sum of 400 terms is within 400 ε.
    assert_allclose(schedule.elapsed(steps), [float(sum(rates[:k])) for k in steps], rtol=1e-13)
    together = schedule.residual_factor(steps, EIGENVALUES)
    for column, eigenvalue in enumerate(EIGENVALUES):
        running = np.cumprod([mp.mpf(1), *(1 - rate * eigenvalue for rate in rates)])
        assert_matches(schedule, steps, eigenvalue, running[steps])
        assert_allclose(together[:, column], running[steps].astype(float), rtol=2e-11, atol=1e-300)


@pytest.mark.parametrize("eigenvalue", EIGENVALUES[1:])
@pytest.mark.parametrize("k", [10**3, 10**12, 10**18])
class TestVeryManySteps:
    def test_constant_and_flow(self, k, eigenvalue):
        a = mp.mpf(eigenvalue)
        assert_matches(s.Constant(1.0), [k], eigenvalue, [(1 - a) ** k])
        assert_matches(s.Flow(0.5), [k], eigenvalue, [mp.exp(-a * k / 2)])

    @pytest.mark.parametrize("power", [1, 2, 3])
    def test_polynomial_is_a_ratio_of_gamma_functions(self, k, eigenvalue, power):
        with mp.workdps(80):
            roots = [mp.root(eigenvalue, power, i) for i in range(power)]
            exact = mp.fprod(mp.gammaprod([k + 1 - z], [1 - z, k + 1]) for z in roots).real
            assert_matches(s.Polynomial(1.0, power), [k], eigenvalue, [exact])

    def test_linear_is_a_ratio_of_gamma_functions(self, k, eigenvalue):
        with mp.workdps(120):
            a, decay = mp.mpf(eigenvalue), 0.75 / k
            exact = (a * decay) ** k * mp.rf((1 - a) / (a * decay), k)
            assert_matches(s.Linear(1.0, decay), [k], eigenvalue, [exact])

    def test_a_whole_cosine_period_is_a_chebyshev_polynomial(self, k, eigenvalue):
        a = mp.mpf(eigenvalue)
        g, h = mp.sqrt(1 - a), mp.sqrt(1 - a / 8)
        exact = mp.re(g / h * (((h + g) / 2) ** (2 * k) - ((h - g) / 2) ** (2 * k)))
        assert_matches(s.Cosine(1.0, k, 0.125), [k], eigenvalue, [exact])

    def test_cycles_are_powers(self, k, eigenvalue):
        a = mp.mpf(eigenvalue)
        exact = ((1 - a) * (1 - a / 2)) ** (k // 2)
        assert_matches(s.Cyclic(s.Explicit([1, 0.5]), 2), [k], eigenvalue, [exact])


@pytest.mark.parametrize("power", [0.25, 0.75, 1.5])
def test_fractional_powers_match_a_series_in_zeta_functions(power):
    k, a = 10**12, mp.mpf(1e-9)
    sums = [mp.zeta(power * r) - mp.zeta(power * r, k + 1) for r in (1, 2, 3)]
    exact = mp.exp(-sum(a**r * total / r for r, total in enumerate(sums, start=1)))
    assert_matches(s.Polynomial(1.0, power), [k], 1e-9, [exact])
    assert_allclose(s.Polynomial(1.0, power).elapsed(k), float(sums[0]), rtol=1e-13)


@pytest.mark.parametrize("eigenvalue", EIGENVALUES[1:])
def test_summable_schedules_stop_short_of_least_squares(eigenvalue):
    angle = mp.pi * mp.sqrt(eigenvalue)
    assert_matches(s.Polynomial(1.0, 2), [math.inf], eigenvalue, [mp.sin(angle) / angle])
    limit = mp.qp(eigenvalue, mp.mpf(0.9))
    assert_matches(s.Exponential(1.0, 0.9), [1e12, math.inf], eigenvalue, [limit, limit])


@pytest.mark.parametrize(
    "schedule",
    [
        s.Constant(1.0),
        s.Flow(1.0),
        s.Polynomial(1.0, 1),
        s.Polynomial(1.0, 0),
        s.Polynomial(1.0, 0.01),
        s.Linear(1.0, 0),
        s.Exponential(1.0, 1),
        s.Cyclic(s.Cosine(1.0, 5), 5),
    ],
    ids=repr,
)
def test_endless_schedules_reach_least_squares(schedule):
    assert_allclose(schedule.residual_factor(math.inf, [0, 1e-18, 1, 1.7]), [1, 0, 0, 0])
    assert schedule.elapsed(math.inf) == math.inf


def test_a_vanishing_factor_and_a_diverging_one():
    assert_allclose(s.Polynomial(2.0, 1).residual_factor([1, 2, 1e12], 1.0), [-1, 0, 0])
    assert_allclose(s.Constant(1.0).residual_factor([0, 3, 1e9], 3.0), [1, -8, np.inf])
    assert np.isnan(s.Constant(1.0).residual_factor(math.inf, 2.0))
