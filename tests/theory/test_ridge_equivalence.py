"""Theorems 2 and 3, against ridge problems that are really solved."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from stopwise import theory
from stopwise.schedules import Constant, Exponential, Flow
from tests.oracles import assert_close, descend, every_schedule, make_data, name_of

shapes = pytest.mark.parametrize("shape", ["tall", "wide", "deficient"])


def solve(X, y, penalty):
    return np.linalg.pinv(X.T @ X / len(X) + penalty, 1e-12) @ X.T @ y / len(X)


@shapes
@pytest.mark.parametrize("schedule", every_schedule(1.9), ids=name_of)
@pytest.mark.parametrize(("step", "ridge"), [(1, 0), (3, 0), (40, 0), (3, 0.2)])
def test_the_penalty_solved_as_a_ridge_problem_returns_the_iterate(shape, schedule, step, ridge):
    X, y, _ = make_data(shape)
    rates = schedule.resolve(np.linalg.norm(X, 2) ** 2 / len(X) + ridge).rates(step)
    penalty = theory.equivalent_penalty(X, schedule, step, ridge=ridge)
    assert_close(solve(X, y, penalty), descend(X, y, rates, None, ridge, intercept=False)[0], 1e-9)
    assert np.linalg.eigvalsh(X.T @ X / len(X) + penalty)[0] > -1e-10


@shapes
def test_a_penalty_around_the_start_holds_the_null_space_in_place(shape):
    X, y, _ = make_data(shape)
    start = np.ones((X.shape[1], 2))
    penalty = theory.equivalent_penalty(X, Constant(0.01), 7, around_start=True)
    solved = np.linalg.solve(X.T @ X / len(X) + penalty, X.T @ y / len(X) + penalty @ start)
    assert_close(solved, descend(X, y, [0.01] * 7, start=start.T, intercept=False)[0], 1e-10)


def test_one_column_equals_an_ordinary_ridge(four_rows):
    X, y = four_rows[0] - 1.5, four_rows[1]
    assert_allclose(theory.equivalent_penalty(X, Constant(0.4), 2), [[5 / 12]])
    assert_allclose(
        Ridge(alpha=5 / 3).fit(X, y).coef_, theory.trajectory(X, y, Constant(0.4)).coef(2)
    )


@shapes
@pytest.mark.parametrize("rate", [0.5, 1.0])
def test_the_factor_and_the_directions_describe_the_same_penalty(shape, rate):
    arguments = make_data(shape)[0], Constant(rate, relative=True), 5
    penalty, factor = theory.equivalent_penalty(*arguments), theory.penalty_factor(*arguments)
    assert_close(factor.T @ factor, penalty, 1e-12)
    assert_close(np.sum(factor**2, axis=1), theory.direction_penalties(*arguments), 1e-10)


class TestOvershooting:
    X = np.diag([2.0, 1.0]) * math.sqrt(2)  # eigenvalues 4 and 1

    def test_a_negative_penalty_has_no_real_factor(self):
        assert_allclose(theory.direction_penalties(self.X, Constant(0.375), 1), [-4 / 3, 5 / 3])
        with pytest.raises(ValueError, match=r"Direction 0 has overshot.*no real D"):
            theory.penalty_factor(self.X, Constant(0.375), 1)

    @pytest.mark.parametrize("step", [0, 2, 1000])
    @pytest.mark.parametrize("seed", range(4))
    def test_a_direction_at_its_start_has_an_infinite_penalty(self, step, seed):
        X = make_data("tall", seed)[0]
        schedule = Constant(2 * len(X) / np.linalg.norm(X, 2) ** 2)
        assert theory.direction_penalties(X, schedule, step)[0] == math.inf
        for function in theory.equivalent_penalty, theory.penalty_factor:
            with pytest.raises(ValueError, match="infinite"):
                function(X, schedule, step)

    def test_a_grown_error_is_no_minimiser(self):
        with pytest.raises(ValueError, match=r"not its minimiser.*below 0\.5"):
            theory.direction_penalties(self.X, Constant(0.75), 2)
        assert_allclose(theory.direction_penalties(self.X, Constant(0.75), 1)[0], -8 / 3)

    def test_the_limit_has_no_penalty(self):
        assert_array_equal(theory.equivalent_penalty(self.X, Constant(0.1), math.inf), 0)


@shapes
@pytest.mark.parametrize("ridge", [0, 1e-3, 2.0])
def test_one_step_at_the_ridge_rates_is_ridge(shape, ridge):
    X, y, _ = make_data(shape)
    expected, rates = solve(X, y, ridge * np.eye(X.shape[1])).T, theory.ridge_rates(X, ridge)
    assert_close(theory.trajectory(X, y, rates).coef(1), expected, 1e-9)
    assert_close(theory.trajectory(X, y, rates, ridge).coef([1, 5]), [expected] * 2, 1e-9)


@pytest.mark.parametrize("schedule", every_schedule(0.9) + every_schedule(1.8), ids=name_of)
def test_ridge_stops_are_the_nearest_of_all_steps(schedule):
    X = make_data("tall")[0]
    values, ridge = np.linalg.eigvalsh(X.T @ X / len(X))[::-1], 0.2
    absolute, target = schedule.resolve(values[0]), ridge / (values + ridge)
    every_step = np.cumprod(
        np.vstack([values**0, 1 - np.outer(absolute.rates(200), values)]), axis=0
    )
    stops = theory.ridge_stops(X, schedule, ridge)
    reached = absolute.residual_factor(stops, values).diagonal()
    assert np.all(np.abs(reached - target) <= np.abs(every_step - target).min(axis=0) + 1e-12)


@shapes
@pytest.mark.parametrize("ridge", [0, 1e-6, 0.1, 1e3])
def test_small_steps_stopped_in_each_direction_reach_ridge(shape, ridge):
    X, y, _ = make_data(shape)
    stops = theory.ridge_stops(X, Flow(1e-12), ridge)
    reached = theory.trajectory(X, y, Flow(1e-12)).coef(stops, per_direction=True)
    assert_close(reached, solve(X, y, ridge * np.eye(X.shape[1])).T, 1e-8)


def test_a_direction_that_falls_short_never_stops():
    X = np.diag([2.0, 0.01]) * math.sqrt(2)
    assert_array_equal(theory.ridge_stops(X, Exponential(0.125, 0.5), 4.0)[0], 1)
    assert theory.ridge_stops(X, Exponential(0.125, 0.5), 1e-3).tolist() == [math.inf] * 2
