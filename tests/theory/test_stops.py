"""The best stop, its estimate and the lower bound."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from examples.figure_1 import SETTINGS
from stopwise.schedules import Constant, Cosine, Cyclic, Explicit, Exponential, Flow, Polynomial
from stopwise.theory import Risk, trajectory
from tests.oracles import every_schedule, make_data, name_of

# For powers 0, 1/4, 1/2 and 3/4: the best stop, its risk, the estimate, and their ratio of risks.
FIGURE_1 = {
    "A": [
        (2, 1.7745e-3, 3, 1.041),
        (2, 1.7638e-3, 3, 1.022),
        (2, 1.7592e-3, 4, 1.029),
        (2, 1.7584e-3, 5, 1.021),
    ],
    "B": [
        (97, 6.9152e-5, 53, 1.052),
        (309, 6.9128e-5, 138, 1.053),
        (2458, 6.9119e-5, 738, 1.053),
        (409134, 6.9117e-5, 39271, 1.054),
    ],
    "C": [
        (3, 3.3833e-4, 5, 1.025),
        (4, 3.3789e-4, 6, 1.015),
        (5, 3.3741e-4, 8, 1.010),
        (7, 3.3709e-4, 15, 1.012),
    ],
    "D": [
        (113, 1.5240e-5, 93, 1.005),
        (374, 1.5236e-5, 289, 1.005),
        (3265, 1.5235e-5, 2214, 1.005),
        (714318, 1.5235e-5, 332979, 1.005),
    ],
    "E": [(0, 1.0127e-3, 1, 10.3)] * 4,
    "F": [
        (203, 2.6710e-6, 38, 17.1),
        (830, 2.6710e-6, 88, 18.2),
        (10774, 2.6710e-6, 379, 18.7),
        (7551848, 2.6710e-6, 10943, 18.8),
    ],
}
# Eq. 11 as printed: its stop, and the ratio of risks.
AS_PRINTED = {
    "A": [(1, 1.015), (1, 1.021), (1, 1.024), (1, 1.024)],
    "B": [(1, 4.519), (1, 4.520), (1, 4.521), (1, 4.521)],
    "C": [(1, 1.071), (1, 1.072), (1, 1.074), (1, 1.075)],
    "D": [(3, 2.657), (3, 2.796), (4, 2.745), (4, 2.888)],
    "E": [(1, 10.3)] * 4,
    "F": [(1, 1445.1)] * 4,
}


@pytest.mark.parametrize("name", FIGURE_1)
@pytest.mark.parametrize("column", range(4))
def test_the_settings_of_figure_1(name, column):
    setting = SETTINGS[name]
    risk, schedule = setting.risk(), Polynomial(0.9, column / 4, relative=True)
    best, lowest, estimate, ratio = FIGURE_1[name][column]
    stop = risk.optimal_stop(schedule)
    least = risk.at(schedule, stop).total
    # The latest minima are flat to rounding.
    assert stop == best or (best > 1e5 and least < risk.at(schedule, best).total * (1 + 1e-12))
    assert float(f"{least:.4e}") == lowest
    assert risk.estimated_stop(schedule) == estimate
    assert 1 <= least / risk.lower_bound() <= 1.053

    mean = risk.eigenvalues.mean()
    time = math.log1p(setting.n * mean * risk.signal_var / risk.noise_var) / (setting.n * mean)
    printed = np.searchsorted(schedule.resolve(risk.eigenvalues[0]).elapsed(range(10)), time)
    assert printed == AS_PRINTED[name][column][0]
    for step, expected in (estimate, ratio), AS_PRINTED[name][column]:
        assert round(risk.at(schedule, step).total / least, 3 if expected < 10 else 1) == expected


def test_the_later_of_two_minima_can_be_the_deeper():
    risk = Risk.from_spectrum([1, 1e-3], 1, noise_var=1, coef=[1, 100], test_cov=[1, 1e-4])
    assert risk.optimal_stop(Constant(0.1)) == 23978
    assert risk.optimal_stop(Constant(0.1), max_steps=100) == 7
    assert_allclose(risk.at(Constant(0.1), [7, 23978]).total, [1.4995, 1.0909], atol=5e-5)


@pytest.mark.parametrize("schedule", every_schedule(0.9) + every_schedule(1.95), ids=name_of)
@pytest.mark.parametrize("seed", range(6))
def test_the_optimum_is_the_least_of_all_steps(schedule, seed):
    rng = np.random.default_rng(seed)
    roots, (coef, start) = rng.standard_normal((5, 5)), rng.standard_normal((2, 5))
    risk = Risk.from_spectrum(
        10 ** rng.uniform(-2.5, 0, 5),
        10,
        noise_var=10 ** rng.uniform(-1.5, 1),
        coef=coef,
        coef_init=start,
        test_cov=roots @ roots.T,
        ridge=0.01 * (seed % 2),
    )
    last = min(schedule.n_steps, 3000)
    curve = risk.at(schedule, np.arange(last + 1)).total
    assert_allclose(curve[risk.optimal_stop(schedule, max_steps=last)], curve.min(), rtol=1e-12)


@pytest.mark.parametrize(
    "schedule", [Constant(1.999), Cyclic(Explicit([0.3, 0.3, 3]), 3), Constant(2.1)], ids=repr
)
@pytest.mark.parametrize("seed", range(6))
def test_the_optimum_of_a_jagged_curve(schedule, seed):
    rng = np.random.default_rng(seed)
    roots, last = rng.standard_normal((3, 3)), 300 if schedule._peak > 2 else 20_000
    risk = Risk.from_spectrum(
        [1, 3e-3, 1e-3], 10, noise_var=1e-3, coef=rng.standard_normal(3), test_cov=roots @ roots.T
    )
    curve = risk.at(schedule, np.arange(last + 1)).total
    assert_allclose(curve[risk.optimal_stop(schedule, max_steps=last)], curve.min(), rtol=1e-12)


def test_a_risk_that_only_falls_is_least_at_the_end():
    risk = Risk.from_spectrum([1, 0.1], 10, noise_var=1e-3, signal_var=1)
    assert risk.optimal_stop(Exponential(0.5, 0.9)) == math.inf
    assert risk.optimal_stop(Polynomial(0.5, 2)) == math.inf
    assert risk.optimal_stop(Cosine(0.5, 10)) == 10
    assert Risk.from_spectrum([1], 1, noise_var=0, coef=[1]).optimal_stop(Flow(1.0)) == math.inf


def test_a_risk_that_stops_moving_is_least_where_it_does():
    assert Risk.from_spectrum([2, 2], 9, noise_var=1, signal_var=1).optimal_stop(Constant(0.5)) == 1
    assert Risk(np.zeros((3, 2)), noise_var=1, signal_var=1).optimal_stop(Constant(0.5)) == 0


def test_a_stop_that_cannot_be_counted_is_an_error():
    risk = Risk.from_spectrum([1, 1e-4], 10, noise_var=1e-6, signal_var=1, test_cov=[0, 1])
    with pytest.raises(ValueError, match="past step 1e\\+200"):
        risk.optimal_stop(Polynomial(0.9, 1))


@pytest.mark.parametrize("shape", ["tall", "wide", "deficient"])
@pytest.mark.parametrize("is_known", [False, True])
def test_stops_for_each_direction_reach_the_lower_bound(shape, is_known):
    X, flow = make_data(shape)[0], Flow(1e-7)
    n, p = X.shape
    given = {"coef": np.linspace(-1, 1, p)} if is_known else {"signal_var": 0.5}
    risk = Risk(X, noise_var=2, test_cov=np.eye(p) + X.T @ X, **given)
    stops = risk.optimal_direction_stops(flow)
    assert_allclose(risk.at(flow, stops, per_direction=True).total, risk.lower_bound(), rtol=1e-10)
    moves = risk.eigenvalues > 0
    assert_allclose(risk.estimated_direction_stops(flow)[moves], stops[moves], atol=1)
    if not is_known:
        assert_allclose(risk.of_ridge(2 / (n * 0.5)).total, risk.lower_bound())


@pytest.mark.parametrize("is_repeated", [False, True])
def test_real_iterates_stopped_in_each_direction_reach_the_lower_bound(is_repeated):
    rng, flow = np.random.default_rng(0), Flow(1e-7)
    X, coef, roots = make_data("tall")[0][:9, :4], rng.standard_normal(4), rng.random((4, 4))
    X, test_cov = (2 * np.eye(4), roots @ roots.T) if is_repeated else (X, np.eye(4))
    risk = Risk(X, noise_var=1, coef=coef, test_cov=test_cov)
    stops = risk.optimal_direction_stops(flow)
    # Descent is linear, so the noise-free targets give the bias, and unit vectors the variance.
    path = trajectory(X, np.c_[X @ coef, np.eye(len(X))], flow)
    errors = path.coef(stops, per_direction=True)
    if is_repeated:
        errors = sum(
            path.coef(k) @ np.outer(v, v) for k, v in zip(stops, risk.directions, strict=True)
        )
    errors[0] -= coef
    assert_allclose(np.sum(errors @ test_cov * errors), risk.lower_bound())


def test_the_estimate_in_the_null_space_and_beyond_a_schedule():
    risk = Risk.from_spectrum([1, 0], 10, noise_var=2, signal_var=1)
    assert_array_equal(risk.estimated_direction_stops(Constant(0.1)), [18, 50])
    assert (
        risk.estimated_stop(Exponential(0.1, 0.9))
        == risk.estimated_stop(Cosine(0.1, 9))
        == math.inf
    )
    assert Risk.from_spectrum([1], 1, noise_var=0, signal_var=0).estimated_stop(Flow(1.0)) == 0
    assert (
        Risk.from_spectrum([1], 1, noise_var=0, signal_var=1).estimated_stop(Flow(1.0)) == math.inf
    )
