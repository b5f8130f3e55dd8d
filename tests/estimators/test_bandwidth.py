import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning

from stopwise import KernelStopClassifier, KernelStopRegressor
from stopwise._diagnostics import warn
from stopwise._solve.search import best_gamma


def ripples(frequency, n_rows=200, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 1))
    return X, np.sin(frequency * X[:, 0]) + 0.2 * rng.standard_normal(n_rows)


@pytest.mark.parametrize("best", [1e-3, 0.2, 1.0, 1.5, 700.0])
def test_the_search_finds_a_parabolas_minimum_from_either_side(best):
    assert_allclose(best_gamma(lambda gamma: 1 + np.log(gamma / best) ** 2, 1.0)[0], best)


def test_the_search_says_when_it_runs_out_of_range():
    gamma, diagnostics = best_gamma(lambda gamma: 1 / gamma, 1.0)
    assert gamma == 3**8
    with pytest.warns(ConvergenceWarning, match="largest gamma"):
        warn(*diagnostics)


def test_the_search_crosses_a_level_stretch_and_stays_put_on_an_endless_one():
    assert_allclose(best_gamma(lambda gamma: min(1, 0.5 + np.log(gamma / 243) ** 2), 1.0)[0], 243)
    assert best_gamma(lambda gamma: 1.0, 0.3) == (0.3, [])
    assert best_gamma(lambda gamma: 0.0, 0.3) == (0.3, [])


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("settings", [{}, {"engine": "krylov"}, {"n_centers": 80}])
def test_it_finds_a_fine_signal_that_scale_misses(settings):
    (X, y), test = ripples(40), ripples(40, seed=1)
    searched = KernelStopRegressor(gamma="search", **settings).fit(X, y)
    assert KernelStopRegressor(**settings).fit(X, y).score(*test) < 0.2
    assert searched.score(*test) > 0.85
    again = KernelStopRegressor(gamma=searched.gamma_, **settings).fit(X, y)
    assert_allclose(again.predict(X), searched.predict(X))


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_it_is_as_good_as_a_fine_grid_on_a_validation_set():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 3))
    y = np.sin(3 * X[:, 0]) * X[:, 1] + 0.1 * rng.standard_normal(400)

    def least_error(gamma):
        model = KernelStopRegressor(gamma=gamma)
        return model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:]).path_.losses.min()

    assert least_error("search") < 1.05 * min(map(least_error, np.geomspace(0.01, 10, 16)))


@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_a_classifier_searches_too(scoring, capsys):
    X, y = make_moons(200, noise=0.25, random_state=0)
    model = KernelStopClassifier(gamma="search", scoring=scoring, verbose=True).fit(
        X[:120], y[:120]
    )
    assert model.score(X[120:], y[120:]) > 0.9
    assert capsys.readouterr().out.count("gamma") >= 3


@pytest.mark.parametrize("stop", [10, "gcv"])
def test_it_needs_held_out_rows(stop):
    with pytest.raises(ValueError, match="holds no rows out"):
        KernelStopRegressor(gamma="search", stop=stop).fit(*ripples(3, 30))
