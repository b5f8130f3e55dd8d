"""Nyström centres, and exact kernels that do not fit in memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold

from stopwise import KernelStopClassifier, KernelStopRegressor, StopRegressor, load, save
from stopwise._features.base import Options
from stopwise._features.nystrom import Nystrom
from stopwise._memory import Budget
from stopwise.losses import Huber
from stopwise.schedules import Constant
from tests.oracles import assert_close, descend, peak_megabytes, refit_predictions


def wavy(n_rows, n_columns=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] ** 2 / 4 + 0.3 * rng.standard_normal(n_rows)


@pytest.mark.parametrize("engine", ["spectral", "krylov", "descent"])
def test_centres_give_literal_descent_on_scikit_learns_features(engine):
    X, y = wavy(120)
    weights, folds = np.random.default_rng(1).lognormal(size=120), list(KFold(3).split(X))
    settings = {"gamma": 0.4, "n_centers": 25, "schedule": Constant(2.0), "engine": engine}
    model = KernelStopRegressor(cv=folds, **settings).fit(X, y, weights)
    centres = X[model.center_indices_]
    features = Nystroem(gamma=0.4, n_components=25).fit(centres).transform(X)
    coef, intercept = descend(features, y, [2.0] * 8, weights)
    assert_close(model.path_.predict(X, 8), features @ coef + intercept, 1e-7)
    expected = refit_predictions(features, y, folds, [2.0] * 8, weights)
    assert_close(model.path_.held_out(8), expected, 1e-7)
    by_hand = rbf_kernel(X, centres, 0.4) @ model.dual_coef_ + model.intercept_
    assert_close(model.predict(X), by_hand, 1e-10)


@pytest.mark.parametrize(
    "kernel", ["rbf", "laplacian", "matern", "poly", "ntk", "linear", rbf_kernel]
)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_every_row_as_a_centre_is_the_exact_kernel(kernel, container):
    X, y = wavy(60)
    X[5] = X[4]
    exact = KernelStopRegressor(kernel=kernel, cv=3).fit(container(X + 2), y)
    drawn = KernelStopRegressor(kernel=kernel, cv=3, n_centers=99).fit(container(X + 2), y)
    assert (exact.n_centers_, exact.center_indices_, drawn.n_centers_) == (None, None, 60)
    assert_close(drawn.path_.held_out(5_000), exact.path_.held_out(5_000), 1e-7)
    assert_close(drawn.predict(X / 2 + 2), exact.predict(X / 2 + 2), 1e-5)
    assert_allclose(drawn.intercept_, exact.intercept_, rtol=1e-4)


@pytest.mark.parametrize(
    "stop", ["loo", "cv", "gcv", "plugin", "discrepancy", "rademacher", "mean_eigenvalue"]
)
@pytest.mark.parametrize("n_columns", [1, 4], ids=["singular", "unformed eigenvectors"])
def test_every_row_as_a_centre_stops_as_the_exact_kernel_does(stop, n_columns):
    X, y = wavy(260, n_columns)
    # With weights, the estimate of the noise depends on the basis of the null space.
    weights = 1 + np.arange(260) % 3 if stop in ("loo", "cv", "gcv") else None
    exact = KernelStopRegressor(stop=stop).fit(X, y, weights)
    drawn = KernelStopRegressor(stop=stop, n_centers=260).fit(X, y, weights)
    assert_close(drawn.path_.predict(X, exact.stop_), exact.path_.predict(X, exact.stop_), 1e-6)
    assert_allclose(drawn.stop_, exact.stop_, rtol=1e-3)


def test_a_classifier_on_every_row_as_a_centre_is_the_exact_one():
    X, y = wavy(80)
    labels = np.digitize(y, [0, 0.7])
    exact, drawn = (KernelStopClassifier(n_centers=n).fit(X, labels) for n in (None, 80))
    assert_close(drawn.predict_proba(X / 2), exact.predict_proba(X / 2), 1e-5)


def test_auto_draws_centres_above_20_000_rows(tmp_path):
    X, y = wavy(20_001, 1)
    model = KernelStopRegressor(kernel="poly").fit(X, y)
    assert model.n_centers_ == len(model.dual_coef_) == len(set(model.center_indices_)) == 2_000
    exact = model._features().fitted(X[1:], np.ones(20_000), 0)
    assert exact.size(X[1:]) == ("kernel", 20_000)
    lower, upper = model.predict_interval(X[:2_000])
    assert 0.88 < np.mean((lower < y[:2_000]) & (y[:2_000] < upper)) < 0.92

    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.predict(X[:50]), model.predict(X[:50]))
    assert_array_equal(loaded.dual_coef_, model.dual_coef_)
    assert_array_equal(loaded.center_indices_, model.center_indices_)


@pytest.mark.parametrize("loss", ["squared", Huber(1.0)])
def test_features_are_made_in_blocks(loss):
    X, y = wavy(40_000, 4)
    model = KernelStopRegressor(n_centers=150, loss=loss, stop=2)
    assert peak_megabytes(lambda: model.fit(X, y)) < 40_000 * 150 * 8e-6 / 2


def test_wide_rows_are_read_in_blocks_however_few_the_centres():
    X = np.random.default_rng(0).random((8_000, 1_000), np.float32)
    model = KernelStopRegressor(n_centers=5, engine="krylov", stop=2)
    assert peak_megabytes(lambda: model.fit(X, X[:, 0])) < 8e-6 * X.size * 0.7


def test_centres_are_drawn_by_weight_and_by_seed():
    X, y = wavy(3_000)
    weights = np.arange(3_000) % 3 * 1.0
    first, again, other = (
        KernelStopRegressor(n_centers=150, stop=1, random_state=seed).fit(X, y, weights)
        for seed in (0, 0, 1)
    )
    assert_array_equal(first.center_indices_, again.center_indices_)
    assert len(np.intersect1d(first.center_indices_, other.center_indices_)) < 40
    assert_allclose(np.bincount(first.center_indices_ % 3), [0, 50, 100], rtol=0.3)


@pytest.mark.parametrize("settings", [{"engine": "krylov"}, {"loss": Huber(1.0), "max_steps": 16}])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_kernel_that_does_not_fit_is_recomputed_to_the_same_result(settings):
    X, y = wavy(1_100)
    settings = settings | {"n_centers": None, "cv": 2, "gamma": 1.0}
    whole = KernelStopRegressor(**settings).fit(X, y)
    tiled = KernelStopRegressor(memory_limit=5e6, **settings).fit(X, y)
    assert_close(tiled.predict(X[:99] / 2), whole.predict(X[:99] / 2), 1e-6)
    assert_close(tiled.held_out_predictions_, whole.held_out_predictions_, 1e-6)


def test_a_kernel_that_does_not_fit_is_not_held():
    X, y = wavy(2_500)
    model = KernelStopRegressor(memory_limit=10e6, loss=Huber(1.0), stop=1)
    assert peak_megabytes(lambda: model.fit(X, y)) < 16  # of the matrix's 50


def test_a_linear_kernel_needs_few_centres():
    X, y = wavy(200)
    drawn = KernelStopRegressor(kernel="linear", n_centers=9, cv=4).fit(X + 1e6, y)
    assert_close(drawn.predict(X + 1e6), StopRegressor(cv=4).fit(X, y).predict(X), 1e-6)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("n_centres", [2, 9])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_linear_kernels_coefficients_are_for_the_users_own_rows(n_centres, intercept):
    X, y = wavy(200)
    model = KernelStopRegressor(kernel="linear", n_centers=n_centres, fit_intercept=intercept)
    model.fit(X := X + 30, y)
    by_hand = X @ X[model.center_indices_].T @ model.dual_coef_ + model.intercept_
    assert_close(by_hand, model.predict(X), 1e-8)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_constant_rows_give_the_mean(kernel):
    model = KernelStopRegressor(kernel=kernel, n_centers=3).fit(np.ones((9, 2)), np.arange(9))
    assert_allclose(model.predict([[1, 1], [2, 0]]), 4)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"n_centers": 0}, {}, "n_centers, if not 'auto' or None, must be a whole number"),
        ({"n_centers": "many"}, {}, "n_centers, if not"),
        ({"n_centers": 5, "kernel": "precomputed"}, {}, "is exact"),
        ({"n_centers": 5}, {"coef_init": np.zeros(5)}, "Set n_centers=None"),
        ({"n_centers": 9, "kernel": lambda X, Z: np.tanh(X @ Z.T - 1)}, {}, "indefinite"),
        ({"n_centers": 9, "kernel": lambda X, Z: (X + 1) @ Z.T}, {}, "not symmetric"),
    ],
)
def test_refusals(settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        KernelStopRegressor(**settings).fit(*wavy(30), **arguments)


@pytest.mark.parametrize(("n_columns", "is_late"), [(8, True), (2, False)])
def test_whitening_the_gram_matrix_loses_no_digits(n_columns, is_late):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((3_000, n_columns)), rng.uniform(0, 1, 3_000) / 1_500
    features = Nystrom("rbf", 2 / n_columns, n_centres=300).fitted(X, weights, 0)
    operator = features.operator(X, weights, Options(True, False, Budget.of(None)))
    gram, cross = operator.moments(np.arange(3_000), weights, X.T[:2])
    assert (operator._late is not None) == is_late
    whitened = operator.take(slice(None))
    # In two columns the kernel is nearly singular, and whitening amplifies each product's rounding.
    tolerance = 1e-12 if is_late else 1e-9
    assert_close(gram, whitened.T * weights @ whitened, tolerance)
    assert_close(cross[1:], X.T[:2] * weights @ whitened, 10 * tolerance)
