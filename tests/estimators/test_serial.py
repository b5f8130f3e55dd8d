"""The warning about rows that depend on their neighbours. Any other warning fails a test."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

from stopwise import KernelStopClassifier, KernelStopRegressor, StopClassifier, StopRegressor
from stopwise._estimators.base import solution_of

MODELS = [
    StopRegressor(),
    StopRegressor(engine="krylov", cv=3),
    StopRegressor(engine="descent"),
    KernelStopRegressor(),
    KernelStopRegressor(kernel="laplacian"),
    KernelStopRegressor(kernel="laplacian", engine="krylov"),
    StopClassifier(),
    KernelStopClassifier(kernel="laplacian", max_steps=100),
    KernelStopClassifier(kernel="laplacian", loss="squared"),
]


def random_walks(n_rows=300):
    walks = scale(np.random.default_rng(3).normal(size=(n_rows, 6)).cumsum(axis=0))
    return walks[:, 1:], walks[:, 0]


def warns(model, X, y, **arguments):
    with warnings.catch_warnings(action="ignore"):
        model = clone(model).fit(X, y > 0 if is_classifier(model) else y, **arguments)
    return "serial_correlation" in [diagnostic.code for diagnostic in model.diagnostics_]


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_unrelated_random_walks_warn_until_they_are_shuffled(model):
    X, y = random_walks()
    order = np.random.default_rng(1).permutation(len(y))
    assert warns(model, X, y)
    assert not warns(model, X[order], y[order])


def test_the_correlation_is_that_of_the_held_out_errors():
    X, y = random_walks()
    with pytest.warns(UserWarning, match="cv=.*groups=") as caught:
        model = StopRegressor().fit(X, y)
    errors = y - solution_of(model).curve.held_out_predictions[0]
    errors -= errors.mean()
    assert f"correlation {errors[1:] @ errors[:-1] / (errors @ errors):.2f}" in str(
        caught[0].message
    )


@pytest.mark.parametrize("engine", ["spectral", "krylov", "descent"])
def test_a_sample_of_the_held_out_predictions(engine):
    X, y = random_walks()
    with warnings.catch_warnings(action="ignore"):
        model = StopRegressor(engine=engine).fit(X, np.column_stack([y, y**2, y**3]))
    curve, rows = solution_of(model).curve, np.arange(0, 300, 13)
    sample = curve.path.sampled_predictions(curve.average, rows, slice(2))
    np.testing.assert_allclose(sample, curve.held_out_predictions[:2, rows])


def test_other_forms_of_dependent_rows():
    X, y = random_walks(3_000)
    rng, model = np.random.default_rng(1), StopRegressor()
    noise = rng.normal(size=X.shape)
    assert warns(model, sparse.csr_array(X), y)
    assert warns(model, X, y, sample_weight=rng.integers(3, size=3_000))
    assert warns(model, X, y[:, None] + 0.5 * rng.normal(size=(3_000, 20)))
    assert warns(model, np.column_stack([np.arange(3_000), X]), y)
    assert warns(model, noise, 10 * noise[:, 0] + np.repeat(rng.normal(size=300), 10))


def test_no_warning_if_the_user_chose_the_held_out_rows_or_there_are_none():
    X, y = random_walks()
    assert not warns(StopRegressor(cv=KFold(3)), X, y)
    assert not warns(StopRegressor(), X, y, groups=np.arange(300) // 50)
    assert not warns(StopRegressor(), X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    assert not warns(StopRegressor(stop=10), X, y)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_dependent_features_do_not_flatter_a_true_linear_model(noise):
    X, _ = random_walks()
    y = X.sum(axis=1) + noise * np.random.default_rng(1).normal(size=300)
    assert not warns(StopRegressor(), X, y)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[4], MODELS[6], MODELS[8]], ids=str)
@pytest.mark.parametrize("n_columns", [1, 3])
def test_sorted_independent_rows_do_not_warn(model, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, n_columns))
    X[:, -1] = X[:, -1].round(1)
    y = np.cos(2 * X[:, 0]) + X[:, -1] ** 2 - 1 + 0.1 * rng.normal(size=200)
    for key in y, -y, X[:, 0], -X[:, -1]:
        order = np.argsort(key, kind="stable")
        assert not warns(model, X[order], y[order])


def test_independent_rows_in_a_few_stretches_of_each_class_do_not_warn():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 0, 1], 75)
    StopClassifier().fit(rng.normal(size=(300, 5)) + 3 * labels[:, None], labels)


def test_adjacent_replicates_are_reported_only_as_near_duplicates():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 200)).repeat(3, axis=0) + 0.01 * rng.normal(size=(120, 200))
    with pytest.warns(UserWarning, match="near-duplicate"):
        model = StopRegressor(stop="loo").fit(X, rng.normal(size=40).repeat(3))
    assert [diagnostic.code for diagnostic in model.diagnostics_] == ["near_duplicates"]


def test_a_grid_and_classes_in_any_order_do_not_warn():
    rng, grid = np.random.default_rng(0), np.linspace(-1, 1, 200)[:, None]
    StopRegressor().fit(grid ** [1, 2], np.sin(4 * grid[:, 0]) + 0.1 * rng.normal(size=200))
    labels = np.repeat([2, 0, 3, 1], 50)
    StopClassifier().fit(rng.normal(size=(200, 3)) + 0.5 * labels[:, None], labels)


def test_one_dependent_target_among_independent_ones_warns():
    X, y = random_walks()
    noise = np.random.default_rng(1).normal(size=(300, 7))
    assert warns(StopRegressor(), X, np.column_stack([noise, y]))


@pytest.mark.parametrize("model", [MODELS[0], MODELS[4]], ids=str)
@pytest.mark.parametrize("n_columns", [1, 2])
def test_columns_for_the_year_and_month_do_not_hide_dependent_rows(model, n_columns):
    X, y = random_walks()
    calendar = scale(np.column_stack(np.divmod(np.arange(300), 12)))[:, :n_columns]
    assert warns(model, np.column_stack([X, calendar]), y)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[4]], ids=str)
@pytest.mark.parametrize("n_keys", [1, 2, 3])
def test_independent_rows_sorted_by_several_columns_do_not_warn(model, n_keys):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(-2, 3, (400, 2)), rng.normal(size=(400, 2))])
    y = np.cos(2 * X[:, :3]).sum(axis=1) + 0.1 * rng.normal(size=400)
    order = np.lexsort(X[:, :n_keys].T[::-1])
    assert not warns(model, X[order], y[order])
