"""Theorems 1 and 9, against a literal loop."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from stopwise import theory
from stopwise.schedules import Constant, Cosine, Polynomial
from tests.oracles import assert_close, descend, every_schedule, make_data, name_of

shapes = pytest.mark.parametrize("shape", ["tall", "wide", "deficient"])


def top(X):
    return np.linalg.norm(X, 2) ** 2 / len(X)


@shapes
@pytest.mark.parametrize("schedule", every_schedule(1.7), ids=name_of)
@pytest.mark.parametrize(("ridge", "has_start"), [(0, False), (0, True), (0.3, False), (0.3, True)])
def test_iterates_are_those_of_real_descent(shape, schedule, ridge, has_start):
    X, y, _ = make_data(shape)
    start = np.random.default_rng(1).standard_normal((2, X.shape[1])) if has_start else None
    rates = schedule.resolve(top(X) + ridge).rates(150)
    steps = [0, 1, 2, 37, 150]
    literal = [descend(X, y, rates[:k], None, ridge, start, intercept=False)[0].T for k in steps]
    assert_close(theory.trajectory(X, y, schedule, ridge, start).coef(steps), literal, 1e-10)


@shapes
@pytest.mark.parametrize("ridge", [0, 0.3])
def test_the_limit_is_the_solution_plus_what_the_data_cannot_see_of_the_start(shape, ridge):
    X, y, _ = make_data(shape, n_targets=1)
    (n, p), y = X.shape, y[:, 0]
    start = np.ones(p)
    expected = np.linalg.pinv(X.T @ X / n + ridge * np.eye(p), 1e-12) @ X.T @ y / n
    if not ridge:
        expected += start - np.linalg.pinv(X, 1e-12) @ X @ start
    path = theory.trajectory(X, y, Polynomial(1.0, 1, relative=True), ridge, start)
    assert_close(path.limit, expected, 1e-9)


def test_a_schedule_that_ends_or_is_summable_has_its_own_limit():
    X, y = [[1.0]], [1.0]
    assert_allclose(theory.trajectory(X, y, Polynomial(0.25, 2)).limit, 1 - 2 / math.pi)
    assert_allclose(theory.trajectory(X, y, Cosine(0.5, 2)).limit, 1 - 0.5 * 0.75)


@shapes
@pytest.mark.parametrize("ridge", [0, 0.3])
def test_rates_for_each_direction_are_preconditioned_descent(shape, ridge):
    X, y, _ = make_data(shape, n_targets=1)
    (n, p), y = X.shape, y[:, 0]
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(X.T @ X / n))
    rates = np.random.default_rng(0).uniform(0, 1.5, p) / (values + ridge + 0.01)
    rates[1], rates[np.linalg.matrix_rank(X) :] = 0, 0.7
    coef = np.ones(p)
    path = theory.trajectory(X, y, rates, ridge, coef)
    for _ in range(9):
        coef = coef - vectors * rates @ vectors.T @ (X.T @ (X @ coef - y) / n + ridge * coef)
    assert_close(path.coef(9), coef, 1e-9)
    assert_allclose(path.directions[1] @ path.limit, path.directions[1].sum())


@shapes
def test_each_direction_can_stop_at_its_own_step(shape):
    X, y, _ = make_data(shape, n_targets=1)
    path = theory.trajectory(X, y[:, 0], Polynomial(0.9, 0.5, relative=True))
    stops = np.random.default_rng(0).integers(0, 500, X.shape[1])
    expected = sum(v * (v @ path.coef(k)) for v, k in zip(path.directions, stops, strict=False))
    assert_close(path.coef(stops, per_direction=True), expected, 1e-10)
    assert_allclose(path.directions @ path.directions.T, np.eye(len(path.directions)), atol=1e-10)


@shapes
def test_sparse_rows_give_the_same_path(shape):
    X, y, _ = make_data(shape)
    dense, same = (theory.trajectory(rows, y, Constant(0.01)) for rows in (X, sparse.csc_matrix(X)))
    assert_close(same.coef([3, 1e4]), dense.coef([3, 1e4]), 1e-10)


def test_diverging_steps_are_exact_until_they_overflow():
    path = theory.trajectory([[1.0]], [1.0], Constant(3.0))
    assert_allclose(path.coef(5), 1 - (-2) ** 5)
    for k in 1e4, math.inf:
        with pytest.raises(ValueError, match="diverges"):
            path.coef(k)
    with pytest.raises(ValueError, match="no limit"):
        _ = theory.trajectory([[1.0]], [1.0], Constant(2.0)).limit


def test_rows_of_zeros_leave_the_start_to_the_ridge():
    X, y, start = np.zeros((3, 2)), np.ones(3), [1.0, 2.0]
    assert_allclose(theory.trajectory(X, y, Constant(0.5), 0, start).limit, start)
    assert_allclose(theory.trajectory(X, y, Constant(0.5), 1, start).coef(1), [0.5, 1])


def test_the_null_space_takes_one_rate_and_one_stop_if_a_ridge_moves_it():
    X, y, start = [[1.0, 0, 0]], [1.0], np.ones(3)
    path = theory.trajectory(X, y, Constant(0.25), 1, start)
    assert_allclose(path.coef([1, 2, 2], per_direction=True), [0.75, 0.75**2, 0.75**2])
    with pytest.raises(ValueError, match="no preferred directions"):
        path.coef([1, 2, 3], per_direction=True)
    with pytest.raises(ValueError, match="no preferred directions"):
        theory.trajectory(X, y, [0.1, 0.2, 0.3], 1, start).coef(1)
