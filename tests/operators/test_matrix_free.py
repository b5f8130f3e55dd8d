import gc
import pickle
import weakref

import numpy as np
import pylops
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from sklearn.model_selection import KFold

from stopwise import KernelStopRegressor, StopClassifier, StopRegressor, load, losses, save
from stopwise.schedules import Constant
from stopwise.stopping import Discrepancy

rng = np.random.default_rng(0)
X = rng.normal(1, 1, (80, 30)) / np.arange(1, 31)
y = X @ rng.normal(size=(30, 2)) + 0.3 * rng.normal(size=(80, 2))


def bare(matrix):
    """An operator that takes only flat vectors, and overwrites them."""

    def times(factor):
        def product(vector):
            assert vector.ndim == 1
            image, vector[:] = factor @ vector, np.nan
            return image

        return product

    return LinearOperator(matrix.shape, times(matrix), times(matrix.T), dtype=float)


@pytest.mark.parametrize("wrap", [aslinearoperator, bare, pylops.MatrixMult])
@pytest.mark.parametrize(
    ("params", "arguments"),
    [
        ({"cv": 5}, {}),
        ({"cv": KFold(3), "ridge": 0.01}, {"sample_weight": np.arange(80) % 3}),
        ({"fit_intercept": False}, {"groups": np.arange(80) // 4, "coef_init": np.ones(30)}),
        ({"stop": Discrepancy(noise_var=0.09)}, {}),
        ({"stop": [10, 10**6]}, {}),
    ],
)
def test_an_operator_gives_its_matrix_s_model(wrap, params, arguments):
    params = params | {"schedule": Constant(0.05)}
    expected = StopRegressor(engine="spectral", **params).fit(X, y, **arguments)
    model = StopRegressor(**params).fit(wrap(X), y, **arguments)
    assert model.engine_ == "krylov"
    assert_allclose(model.stop_, expected.stop_, rtol=0.02)
    assert_allclose(
        model.path_.coef(expected.stop_), expected.path_.coef(expected.stop_), atol=1e-6
    )
    assert_allclose(model.path_.held_out(9), expected.path_.held_out(9), atol=1e-6)
    assert_allclose(model.predict(wrap(X[:7])), model.predict(X[:7]))


def test_a_validation_set_and_classes():
    model = StopRegressor().fit(bare(X[:50]), y[:50], X_val=bare(X[50:]), y_val=y[50:])
    errors = np.mean((model.path_.predict(X[50:], model.stop_) - y[50:]) ** 2, axis=0)
    assert_allclose(model.path_.losses.min(axis=0), errors)
    labels, classifier = y[:, 0] > y[:, 0].mean(), StopClassifier(loss="squared", stop=5_000)
    expected = classifier.fit(X, labels).decision_function(X)
    assert_allclose(classifier.fit(bare(X), labels).decision_function(X), expected, atol=1e-5)


@pytest.mark.parametrize(("n_rows", "n_targets"), [(80, 1), (6, 9)])
def test_a_model_of_stored_rows_predicts_for_an_operator(n_rows, n_targets):
    model = StopRegressor(stop=300).fit(X[:n_rows] + 100, X[:n_rows, :n_targets])
    assert_allclose(model.predict(bare(X + 100)), model.predict(X + 100), atol=1e-9)


def test_the_model_does_not_keep_the_operator(tmp_path):
    model, alive = StopRegressor().fit(operator := bare(X), y), weakref.ref(operator)
    del operator
    gc.collect()
    assert alive() is None
    save(pickle.loads(pickle.dumps(model)), tmp_path / "model")
    assert_allclose(load(tmp_path / "model").predict_interval(bare(X)), model.predict_interval(X))


@pytest.mark.parametrize(
    ("model", "operator", "clue"),
    [
        (StopRegressor(stop="loo"), bare(X), "stop='loo' needs the entries.*Discrepancy"),
        (StopRegressor(stop="discrepancy"), bare(X), r"noise_var=\.\.\."),
        (StopRegressor(engine="spectral"), bare(X), "engine='krylov'"),
        (StopRegressor(loss=losses.Huber(1), stop="stability"), bare(X), "Give a kernel_bound"),
        (KernelStopRegressor(), bare(X), "Use StopRegressor"),
        (StopRegressor(), bare(X[:70]), "inconsistent numbers of samples"),
        (StopRegressor(), aslinearoperator(X * 1j), "complex"),
        (StopRegressor(), bare(X * np.nan), "NaN"),
        (StopRegressor(), LinearOperator(X.shape, X.dot), "no rmatvec"),
        (StopRegressor(), LinearOperator(X.shape, X.dot, (1.01 * X.T).dot), "not the transpose"),
    ],
)
def test_what_an_operator_cannot_do_is_named(model, operator, clue):
    with pytest.raises(ValueError, match=clue):
        model.fit(operator, y)


def test_an_operator_takes_any_loss():
    model = StopRegressor(loss=losses.Huber(1), stop=20, momentum=True)
    assert_allclose(model.fit(bare(X), y).coef_, model.fit(X, y).coef_, rtol=1e-8)
