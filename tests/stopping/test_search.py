import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold

from stopwise import KernelStopRegressor, StopRegressor
from stopwise._search import earliest_minimum
from stopwise.schedules import Chain, Constant, Cosine, Exponential, Polynomial
from tests.oracles import descend, every_schedule, make_data, name_of


def search(curves):
    grid = np.unique(np.round(np.append(0, np.logspace(0, 6, 40))))
    return earliest_minimum(curves, grid, curves(grid[None]), probes=3, digits=6)


@pytest.mark.parametrize("seed", range(10))
def test_the_deeper_of_two_nearly_equal_minima_is_found(seed):
    rng = np.random.default_rng(seed)
    centres, depths = rng.uniform([2, 8], [5, 11]), 1 + 1e-4 * rng.standard_normal(2)

    def curve(steps):
        return 3 - np.exp(-((np.log1p(steps)[..., None] - centres) ** 2)) @ depths

    everywhere = curve(np.arange(1e5))
    assert search(curve)[0] == np.argmax(everywhere <= everywhere.min() * (1 + 1e-7))


def test_each_curve_gets_the_earliest_step_of_its_plateau():
    speeds = np.array([[0], [0.5], [0.001]])
    expected = [0, *np.ceil(np.log(1e7) / speeds[1:, 0])]
    assert_array_equal(search(lambda steps: 1 + np.exp(-speeds * steps)), expected)


@pytest.mark.filterwarnings("ignore:The held-out error was still falling")
@pytest.mark.parametrize("engine", ["spectral", "krylov"])
@pytest.mark.parametrize("schedule", every_schedule() + every_schedule(1.9), ids=name_of)
def test_the_stop_is_the_best_of_all_literal_steps(engine, schedule):
    X, y, _ = make_data("tall", seed=3)
    X_val, y_val, X, y = X[12:], y[12:], X[:12], y[:12]
    model = StopRegressor(schedule=schedule, max_steps=200, engine=engine)
    model.fit(X, y, X_val=X_val, y_val=y_val)
    fits = [descend(X, y, model.schedule_.rates(k)) for k in range(201)]
    losses = np.array([np.mean((X_val @ c + b - y_val) ** 2, axis=0) for c, b in fits])
    assert_array_equal(model.stop_, losses.argmin(axis=0))
    assert_allclose(model.path_.losses, losses[model.path_.steps.astype(int)], rtol=1e-6)
    model.set_params(per_target=False).fit(X, y, X_val=X_val, y_val=y_val)
    assert model.stop_ == losses.sum(axis=1).argmin()


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_step_zero_wins_when_learning_only_hurts(four_rows):
    X, y = four_rows
    model = StopRegressor().fit(X, y, X_val=X, y_val=y[::-1])
    assert model.stop_ == 0
    assert_allclose(model.predict(X), y.mean())


@pytest.mark.parametrize("engine", ["spectral", "krylov"])
def test_signal_in_a_small_column_is_found_past_an_early_minimum(engine):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 100))
    y = 0.2 * X[:, 0] + X[:, -1] + 0.3 * rng.standard_normal(600)
    X[:, -1] *= 1e-4
    assert StopRegressor(engine=engine).fit(X, y).score(X, y) > 0.9


def test_a_late_change_of_rate_is_searched_as_finely_as_the_rest():
    X, y, _ = make_data("tall")
    steady = Constant(0.01, relative=True)
    delayed = Chain([(Constant(1e-30), 1_000), (steady, np.inf)])
    stops = [StopRegressor(schedule=schedule).fit(X, y).stop_ for schedule in (steady, delayed)]
    assert_allclose(stops[1], stops[0] + 1_000, rtol=1e-4)


@pytest.mark.parametrize("cv", [None, KFold(4)])
def test_many_targets_stop_as_they_would_alone(cv):
    X, y, _ = make_data("tall", n_targets=80)
    together = StopRegressor(cv=cv).fit(X, y)
    assert_array_equal(together.path_.steps @ together.step_weights_, together.stop_)
    errors = np.mean((together.held_out_predictions_ - y) ** 2, axis=0)
    for target in range(0, 80, 10):
        alone = StopRegressor(cv=cv, average=False).fit(X, y[:, target])
        assert_allclose(errors[target], alone.path_.losses.min(), rtol=1e-3)


class TestLimits:
    X = np.array([[1, -1, 1, -1], [1e-3, 1e-3, -1e-3, -1e-3]]).T
    y = np.array([1.0, 1, -1, -1])

    def fit(self, **params):
        model = StopRegressor(**{"schedule": Constant(1.0), "average": False} | params)
        return model.fit(self.X, self.y, X_val=self.X, y_val=self.y)

    @pytest.mark.parametrize("engine", ["spectral", "krylov"])
    def test_only_a_search_that_is_cut_short_warns(self, engine):
        with pytest.warns(ConvergenceWarning, match="max_steps"):
            assert_allclose(self.fit(max_steps=1000, engine=engine).coef_[1], 0.9995, rtol=1e-5)
        model = self.fit(engine=engine)
        assert_allclose(model.path_.coef(1e6)[1], 632.12, rtol=1e-5)
        assert_allclose(model.coef_[1], 1000)

    def test_a_schedule_that_ends_too_soon_warns_and_one_that_converges_does_not(self):
        with pytest.warns(ConvergenceWarning, match="schedule ends"):
            assert self.fit(schedule=Cosine(1.0, 100)).stop_ > 90
        with pytest.warns(ConvergenceWarning, match="larger rates"):
            assert self.fit(schedule=Polynomial(1.0, 1)).stop_ > 1e100
        assert_allclose(self.fit(schedule=Exponential(1.0, 0.999)).coef_[1], 0.9995, rtol=1e-3)

    @pytest.mark.parametrize("engine", ["spectral", "krylov"])
    def test_a_limit_lost_in_rounding_is_reported(self, engine):
        X = np.linspace(0, 5, 80)[:, None]
        with pytest.warns(ConvergenceWarning, match="out of reach.*rounding"):
            model = KernelStopRegressor(stop=np.inf, engine=engine).fit(X, np.sin(X[:, 0]))
        assert model.stop_ == model.path_.horizon < np.inf
        assert_allclose(model.predict(X), np.sin(X[:, 0]), atol=1e-4)

    def test_krylov_learns_tiny_columns_or_says_that_it_may_not_have(self):
        X, y, _ = make_data("tall", n_targets=1)
        X[:, 0] *= 1e9
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            score = StopRegressor(engine="krylov").fit(X, y).score(X, y)
        assert score > 0.9 or "Standardise" in str(caught[0].message)
