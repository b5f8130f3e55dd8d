"""The search for very many stops, against scoring every target on a fine grid."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold

from stopwise import KernelStopRegressor, StopRegressor
from stopwise._estimators.base import solution_of
from stopwise.schedules import Polynomial


def many_targets(n_rows, n_columns, rows="gaussian"):
    """Return rows, and 80 targets that range from pure noise to almost none, in any units."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns)) / np.sqrt(np.arange(1, n_columns + 1))
    if rows == "heavy tails":
        X *= np.abs(rng.standard_t(2, (n_rows, 1)))
    elif rows == "drifting":
        X += np.outer(np.linspace(-3, 3, n_rows) ** 3, rng.standard_normal(n_columns))
    signal = X @ rng.standard_normal((n_columns, 80)) * np.append(0, np.geomspace(1e-2, 1e4, 79))
    return X, (signal + rng.standard_normal((n_rows, 80))) * 10.0 ** rng.integers(-30, 30, 80)


def two_digit_steps(last):
    """Return `last`, and every earlier step that has at most two significant digits."""
    steps = np.unique(np.outer(10.0 ** np.arange(np.ceil(np.log10(last))), np.arange(100)))
    return np.append(steps[steps < last], last)


def assert_near_the_least(model):
    path = solution_of(model).curve.path
    curves = path.losses(path.dynamics.grid(path.search_end, per_decade=40)[None])
    excess = path.losses(model.stop_[:, None])[:, 0] / curves.min(axis=1) - 1
    is_noisy = curves.min(axis=1) > 0.01 * curves[:, 0]
    assert np.median(excess) < 1e-4
    # The sketch and the grid may cost 2e-3. A stop is also rounded to two digits, which moves it by
    # up to 5%. At a narrow minimum even the best two-digit step costs over 2e-3. Then the stop
    # must be as good as that step.
    rounding = path.losses(two_digit_steps(path.search_end)[None]).min(axis=1) / curves.min(axis=1)
    assert np.all((excess < np.maximum(2e-3, rounding - 1 + 1e-9))[is_noisy])
    # With almost no noise, a curve has chance minima that are narrower than the grid.
    assert excess.max() < 0.1


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.filterwarnings("ignore:The held-out error was still falling")
@pytest.mark.parametrize("rows", ["gaussian", "heavy tails", "drifting"])
@pytest.mark.parametrize(
    ("estimator", "shape"),
    [(StopRegressor, (700, 60)), (StopRegressor, (150, 400)), (KernelStopRegressor, (200, 3))],
)
def test_each_stop_is_as_good_as_the_best(estimator, shape, rows):
    X, y = many_targets(*shape, rows)
    model = estimator(cv=KFold(4)).fit(X, y, 1 + np.arange(len(y)) % 3)
    assert_near_the_least(model)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.filterwarnings("ignore:The held-out error was still falling")
@pytest.mark.parametrize(
    "params", [{}, {"ridge": 0.01}, {"coef_init": np.ones(40), "ridge": 0.01}, {"max_steps": 9}]
)
@pytest.mark.parametrize("schedule", [None, Polynomial(0.7, 0.5, relative=True)])
def test_on_a_validation_set(params, schedule):
    X, y = many_targets(200, 40)
    start, y = params.get("coef_init"), y / y.std(axis=0)
    model = StopRegressor(schedule=schedule, **{k: params[k] for k in params if k != "coef_init"})
    model.fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:], coef_init=start)
    assert_near_the_least(model)


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_exact_and_constant_targets():
    X, y = many_targets(700, 20)
    y[:, 0], y[:, 1] = 7, X[:, 3] - X[:, 19]
    model = StopRegressor().fit(X, y)
    assert model.stop_[0] == 0
    assert np.abs(model.predict(X)[:, :2] - y[:, :2]).max() < 1e-6


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_a_path_that_ends_too_soon_warns():
    with pytest.warns(ConvergenceWarning, match="still falling"):
        model = StopRegressor(max_steps=123).fit(*many_targets(700, 20))
    assert model.stop_.max() == 123
