"""The paper's technical results, as statements about the library's Φ."""

import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from stopwise import theory
from stopwise.schedules import Exponential
from tests.oracles import every_schedule, name_of

pairs = pytest.mark.parametrize(("x", "q"), [(0.3, 0.5), (0.9, 0.8), (1.6, 0.7)])


def factor(x, q, k):
    """The q-Pochhammer symbol (x; q)_k, by Proposition 4."""
    return Exponential(1.0, q).residual_factor(k, x)


def interpolant(x, q, u):
    return factor(x, q, math.inf) / factor(x * q**u, q, math.inf)


def log_derivative(x, q, u):
    terms = x * q ** (u + np.arange(400))
    return math.log(q) * np.sum(terms / (1 - terms))


@pytest.mark.parametrize("schedule", every_schedule(), ids=name_of)
@pytest.mark.parametrize("eigenvalue", [0.01, 0.3])
def test_proposition_1_telescopes(schedule, eigenvalue):
    schedule = schedule.resolve(1.0)
    factors = schedule.residual_factor(np.arange(1, 41), eigenvalue)
    assert_allclose(np.cumsum(schedule.rates(40) / factors), (1 / factors - 1) / eigenvalue)


@pytest.mark.parametrize("schedule", every_schedule(), ids=name_of)
def test_the_gain_obeys_its_recurrence_even_where_a_factor_vanishes(schedule):
    schedule = schedule.resolve(1.0)
    rates = schedule.rates(30)
    eigenvalue = 1 / rates[2]
    gains = theory.trajectory([[eigenvalue**0.5]], [eigenvalue**-0.5], schedule).coef(range(31))[
        :, 0
    ]
    assert_allclose(gains[1:], (1 - rates * eigenvalue) * gains[:-1] + rates, atol=1e-12)


@pairs
def test_lemma_1_the_limit_is_continuous(x, q):
    nudges = np.array([1e-3, 1e-6, 1e-9])
    gaps = np.abs(factor(x + nudges, q, math.inf) - factor(x, q, math.inf))
    assert_allclose(gaps / nudges, abs(float(mp.diff(lambda a: mp.qp(a, q), x))), rtol=0.02)


@pairs
def test_lemma_2_the_symbol_converges_uniformly_to_its_limit(x, q):
    nearby = x * np.linspace(0.9, 1.1, 5)
    limits = [float(mp.qp(value, q)) for value in nearby]
    gaps = np.abs(factor(nearby, q, [10, 30, 300]) - limits).max(axis=1)
    assert gaps[0] > gaps[1] > 1e-14 > gaps[2]


@pairs
def test_the_ratio_of_limits_interpolates(x, q):
    assert_allclose([interpolant(x, q, k) for k in range(8)], factor(x, q, range(8)))


@pairs
@pytest.mark.parametrize("u", [0.4, 3.0, 7.5])
def test_lemma_3_gives_the_derivative(x, q, u):
    slope = (interpolant(x, q, u + 1e-5) - interpolant(x, q, u - 1e-5)) / 2e-5
    assert_allclose(slope, interpolant(x, q, u) * log_derivative(x, q, u), rtol=1e-7)


@pairs
def test_lemma_4_derivatives_decay_geometrically(x, q):
    k = round(math.log(1e-4) / math.log(q))
    early, late = (interpolant(x, q, u + 0.01) - interpolant(x, q, u - 0.01) for u in (k, k + 3))
    assert_allclose(early / late, q**-3, rtol=2e-3)


@pytest.mark.parametrize("u", [0.5, 2.0, 4.3])
def test_the_q_gamma_function_is_such_a_ratio(u):
    ratio = factor(0.6, 0.6, math.inf) / factor(0.6**u, 0.6, math.inf)
    assert_allclose(0.4 ** (1 - u) * ratio, float(mp.qgamma(u, 0.6)))
