"""Forecasts with a kernel, and with the last batch dropped, against literal runs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from stopwise import plots
from stopwise.schedules import Constant
from stopwise.theory import best_schedule, forecast

RNG = np.random.default_rng(0)
X, X_TEST = RNG.normal(size=(2, 50, 6))
Y, Y_TEST = np.sin([X[:, 0], X_TEST[:, 0]]) + 0.3 * RNG.normal(size=(2, 50))


@pytest.mark.parametrize("run", [{"momentum": 0.8, "ridge": 0.1}, {"batch_size": 8}], ids=str)
@pytest.mark.parametrize("has_test", [True, False])
def test_a_precomputed_kernel_agrees_with_its_features(run, has_test):
    tests = [
        {"X_test": own, "y_test": Y_TEST} if has_test else {} for own in (X_TEST, X_TEST @ X.T)
    ]
    plain = forecast(X, Y, Constant(0.05), 40, **run, **tests[0])
    dual = forecast(X @ X.T, Y, Constant(0.05), 40, kernel="precomputed", **run, **tests[1])
    assert_allclose([dual.train, dual.test], [plain.train, plain.test], 1e-8)
    assert dual.stable_rate == pytest.approx(plain.stable_rate)


def test_a_named_kernel_is_descent_on_its_dual_coefficients():
    K, K_test, duals, errors = (
        rbf_kernel(X, gamma=0.3),
        rbf_kernel(X_TEST, X, 0.3),
        np.zeros(50),
        [],
    )
    for _ in range(31):
        errors.append([np.mean((K @ duals - Y) ** 2), np.mean((K_test @ duals - Y_TEST) ** 2)])
        duals -= 2 * (K @ duals - Y) / 50
    given = {"kernel": "rbf", "gamma": 0.3, "X_test": X_TEST, "y_test": Y_TEST}
    own = forecast(X, Y, Constant(2), 30, **given)
    assert_allclose(np.transpose([own.train, own.test]), errors, 1e-9)
    assert forecast(X, Y, best_schedule(X, Y, 30, **given), 30, **given).test[-1] < own.test[-1]


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (X, {"kernel": "precomputed"}, "square matrix"),
        (-X @ X.T, {"kernel": "precomputed"}, "semidefinite"),
        (X @ X.T, {"kernel": "precomputed", "X_test": X_TEST, "y_test": Y}, "the 50 columns"),
        (X, {"kernel": "rbf", "coef_init": Y}, "starts from zero"),
        (X, {"kernel": "rbf", "gamma": "search"}, "a number or 'scale'"),
        (X, {"batch_size": 8, "drop_last": True}, "reshuffle=True"),
    ],
)
def test_mistakes_are_named(rows, arguments, message):
    with pytest.raises(ValueError, match=message):
        forecast(rows, Y, Constant(0.01), 5, **arguments)


def test_dropping_the_last_batch_follows_the_mean_of_real_runs():
    coefs, errors = np.zeros((4_000, 6)), []
    for _ in range(10):
        epoch = RNG.random((4_000, 50)).argsort(axis=1)
        for rows in np.split(epoch[:, :48], 3, axis=1):  # A last batch of two would be far noisier.
            residuals = np.einsum("rbj,rj->rb", X[rows], coefs) - Y[rows]
            coefs -= 0.2 * np.einsum("rbj,rb->rj", X[rows], residuals) / 16
            errors.append(np.mean((coefs @ X.T - Y) ** 2))
    run = {"batch_size": 16, "reshuffle": True, "drop_last": True}
    assert_allclose(forecast(X, Y, Constant(0.2), 30, **run).train[1:], errors, 0.02)


@pytest.mark.usefixtures("figures")
def test_the_display_has_the_curves():
    own = forecast(X, Y, Constant(0.05), 40, batch_size=8, suggest=True)
    lines = plots.ForecastDisplay.from_forecast(own).lines_
    assert_allclose([line.get_ydata() for line in lines], [own.test, own.train, own.suggested.test])


@pytest.mark.parametrize("steps", [[0, 1, 500], [500], range(50, 99)], ids=repr)
def test_a_few_steps_are_not_drawn_as_a_curve(steps):
    with pytest.raises(ValueError, match="one number as steps"):
        plots.ForecastDisplay.from_forecast(forecast(X, Y, Constant(0.05), steps))


def test_gamma_needs_a_kernel():
    with pytest.raises(ValueError, match="need a kernel"):
        forecast(X, Y, Constant(0.05), 5, gamma=2.0)
