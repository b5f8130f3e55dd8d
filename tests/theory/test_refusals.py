"""Input that the theory does not cover gets an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

from stopwise import theory
from stopwise.schedules import Constant, Cosine
from stopwise.theory import Risk

X, y, STEADY = np.array([[2.0, 0, 1], [0, 1, 1]]), np.ones(2), Constant(0.1)


def risk(**given):
    return Risk(X, **{"noise_var": 1, "signal_var": 1} | given)


def known(**given):
    return risk(signal_var=None, coef=[1, 2, 3], **given)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: risk(noise_var=-1), "noise_var must be"),
        (lambda: risk(signal_var=np.nan), "signal_var must be"),
        (lambda: risk(init_var=-1), "init_var must be"),
        (lambda: risk(ridge=-1), "ridge must be"),
        (lambda: risk(signal_var=None), "either coef.*or signal_var"),
        (lambda: risk(coef=[1, 2, 3]), "either coef.*or signal_var"),
        (lambda: risk(coef_init=[1, 2]), r"coef_init must have shape \(3,\); got \(2,\)"),
        (lambda: risk(coef_init=[1, 2, np.inf]), "coef_init contains infinity"),
        (lambda: risk(test_cov=np.eye(2)), r"test_cov must have shape \(3, 3\)"),
        (lambda: risk(test_cov=np.ones(3)), r"test_cov must have shape \(3, 3\)"),
        (lambda: risk(test_cov=np.tri(3)), "not symmetric"),
        (lambda: risk(test_cov=2 - np.eye(3)), "not positive semidefinite"),
        (lambda: risk(test_cov=np.diag([1e9, 1, -1e-3])), "not positive semidefinite"),
        (lambda: Risk([[1, np.nan]], noise_var=1, signal_var=1), "X contains NaN"),
        (lambda: Risk([1, 2], noise_var=1, signal_var=1), "2D array"),
        (lambda: Risk.from_spectrum([1, -0.1], 5, noise_var=1, signal_var=1), "entry 1 is -0.1"),
        (lambda: Risk.from_spectrum(np.eye(2), 5, noise_var=1, signal_var=1), "eigenvalues must"),
        (lambda: Risk.from_spectrum([1], 0, noise_var=1, signal_var=1), "n_samples"),
        (lambda: Risk.from_spectrum([1], 1, noise_var=1, coef=[1], test_cov=[-1]), "test_cov"),
        (lambda: Risk.from_spectrum([1e200], 1, noise_var=1, signal_var=1), "so large"),
        (lambda: risk(noise_var=1e200), "noise_var must be"),
        (lambda: Risk.from_data(X, [1, 2, 3]), r"y must have shape \(2,\)"),
        (lambda: Risk.from_data(X, y, noise_var=-1), "noise_var must be"),
        (lambda: risk().at(0.1, 5), "schedule must be one of"),
        (lambda: risk().at(STEADY, -1), "must count steps"),
        (lambda: risk().at(STEADY, 1.5), "must count steps"),
        (lambda: risk().at(Cosine(0.1, 5), 6), "past the end"),
        (lambda: risk().at(Constant(9.0), 1e6), "diverges"),
        (lambda: risk().at(STEADY, [1, 2], per_direction=True), "each of the 3 directions"),
        (lambda: risk().of_ridge([1, -1]), "penalties must be"),
        (lambda: risk().of_ridge(np.nan), "penalties must be"),
        (lambda: risk().optimal_stop(Constant(9.0)), "diverges.*on this data, rates must"),
        (lambda: risk().optimal_stop(STEADY, max_steps=0), "max_steps"),
        (lambda: risk().estimated_stop(Constant(1.5, relative=True)), "at most 1 / curvature"),
        (lambda: risk(ridge=1).estimated_stop(STEADY), "needs ridge=0"),
        (lambda: risk(ridge=1).lower_bound(), "needs ridge=0"),
        (lambda: known(test_cov=np.diag([1, 2, 3])).lower_bound(), "Assumption 3"),
        (lambda: known(ridge=1).optimal_direction_stops(STEADY), "needs ridge=0"),
        (lambda: theory.trajectory(X, [1, 2, 3], STEADY), "y must have shape"),
        (lambda: theory.trajectory(X, y, 0.1), "schedule must be one of"),
        (lambda: theory.trajectory(X, y, [0.1] * 9), "use Explicit"),
        (lambda: theory.trajectory(X, y, [0.1, -0.1, 0]), "not be negative"),
        (lambda: theory.trajectory(X[:1], y[:1], [0.1, 0.1, 0.2], 1, X[1]).coef(1), "null space"),
        (lambda: theory.equivalent_penalty(X, STEADY, [1, 2]), "single step"),
        (lambda: theory.equivalent_penalty(X, STEADY, 1, ridge=1, around_start=True), "ridge=0"),
        (lambda: theory.ridge_rates(X, -1), "ridge must be"),
        (lambda: theory.ridge_stops(X, Constant(9.0), 1), "diverges"),
    ],
)
def test_the_error_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_rounding_of_a_singular_covariance_is_no_fault(dtype):
    rows = np.random.default_rng(0).standard_normal((2, 3)).astype(dtype)
    start = risk(test_cov=pd.DataFrame(rows.T @ rows)).at(STEADY, 0).total
    assert start == pytest.approx(np.sum(rows**2))
