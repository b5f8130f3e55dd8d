"""A pickle holds no training rows that a model file would not, and a deep copy is whole."""

import copy
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from stopwise import (
    KernelStopRegressor,
    StopClassifier,
    StopRegressor,
    TableRegressor,
    losses,
    plots,
    schedules,
)

pytestmark = pytest.mark.filterwarnings("ignore:The model is a constant")
N_ROWS = 211
MODELS = {
    "leave-one-out": StopRegressor(),
    "folds": StopRegressor(cv=3, intervals="adaptive"),
    "krylov": StopRegressor(engine="krylov"),
    "conjugate": StopRegressor(schedule=schedules.ConjugateGradient()),
    "huber": StopRegressor(loss=losses.Huber(1.0)),
    "rates": StopRegressor(feature_rates="learn"),
    "plug-in": StopRegressor(stop="plugin"),
    "logistic": StopClassifier(),
    "squared": StopClassifier(loss="squared"),
    "logistic rates": StopClassifier(feature_rates="learn"),
}


def rows_for(model, n_columns=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, n_columns)) / np.arange(1, n_columns + 1)
    y = 2 * X[:, 0] + X[:, 1] + rng.normal(size=N_ROWS)
    return X, y > 0 if isinstance(model, StopClassifier) else y


def arrays_in(model):
    """Return every array that pickling the model writes."""
    found = []

    class Spy(pickle.Pickler):
        def reducer_override(self, value):
            found.extend([value] * isinstance(value, np.ndarray))
            return NotImplemented

    Spy(io.BytesIO()).dump(model)
    return found


def values_for_each_row(model):
    """Count them in the arrays that have an axis as long as all the rows, or as a fold."""
    lengths = N_ROWS, N_ROWS // 3, N_ROWS // 3 + 1, N_ROWS // 5, N_ROWS // 5 + 1
    own = [a for a in arrays_in(model) if a.dtype.kind == "f" and np.isin(a.shape, lengths).any()]
    return [a.size // max(set(a.shape) & set(lengths)) for a in own]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [6, 300])
@pytest.mark.parametrize("name", MODELS)
def test_a_pickled_linear_model_has_no_rows_and_predicts_alike(name, n_columns, form):
    X, y = rows_for(MODELS[name], n_columns)
    model = copy.deepcopy(MODELS[name]).fit(form(X), y)
    for part in model, model.path_:
        written = pickle.dumps(part)
        assert not any(value.tobytes() in written for value in [*X[:, 2], *y[y * 1.0 % 1 > 0]])
    loaded = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    assert_allclose(loaded.predict(X), model.predict(X), atol=1e-12)
    for attribute in "coef_", "stop_", "step_weights_", "held_out_predictions_":
        assert_array_equal(getattr(loaded, attribute), getattr(model, attribute))
    assert_array_equal(loaded.path_.losses, model.path_.losses)
    if name != "plug-in":
        method = "predict_set" if isinstance(model, StopClassifier) else "predict_interval"
        assert_allclose(getattr(loaded, method)(X), getattr(model, method)(X), atol=1e-12)


@pytest.mark.parametrize("name", ["leave-one-out", "folds", "krylov", "logistic", "rates"])
def test_nothing_is_kept_from_which_rows_could_be_computed(name):
    """A fold's predictions along each eigenvector are its rows, rotated."""
    model = copy.deepcopy(MODELS[name]).fit(*rows_for(MODELS[name]))
    assert max(values_for_each_row(model)) == 1
    assert max(values_for_each_row(model._solution.curve.path)) > 1


@pytest.mark.parametrize("n_columns", [6, 300])
@pytest.mark.parametrize("n_targets", [2, 40])
@pytest.mark.parametrize("rates", [None, "learn"])
def test_a_pickle_of_many_targets_has_no_rows(n_columns, n_targets, rates):
    X, y = rows_for(None, n_columns)
    y = y[:, None] + np.random.default_rng(1).normal(size=(N_ROWS, n_targets))
    model = StopRegressor(feature_rates=rates, feature_groups=np.arange(n_columns) % 2).fit(X, y)
    written = pickle.dumps(model)
    assert not any(value.tobytes() in written for value in [*X[:20, 2], *y[:20, 1]])
    assert max(values_for_each_row(model)) <= n_targets
    assert_allclose(pickle.loads(written).predict(X), model.predict(X), atol=1e-10)


def test_centres_are_the_only_rows_of_a_kernel():
    X, y = rows_for(None)
    model = KernelStopRegressor(n_centers=20).fit(X, y)
    assert max(values_for_each_row(model)) == 1
    exact = KernelStopRegressor().fit(X, y)
    assert_allclose(pickle.loads(pickle.dumps(exact)).path_.held_out(5), exact.path_.held_out(5))
    validated = KernelStopRegressor().fit(X[:100], y[:100], X_val=X[100:], y_val=y[100:])
    assert y[150].tobytes() not in pickle.dumps(validated)


@pytest.mark.parametrize("name", MODELS)
def test_the_iterates_are_kept_and_a_copy_is_whole(name, figures):
    X, y = rows_for(MODELS[name])
    model = copy.deepcopy(MODELS[name]).fit(X, y)
    loaded, step = pickle.loads(pickle.dumps(model)), model.path_.steps[2]
    assert_array_equal(loaded.path_.coef(step), model.path_.coef(step))
    assert_array_equal(loaded.path_.predict(X, step), model.path_.predict(X, step))
    plots.CoefficientPathDisplay.from_estimator(loaded)
    with pytest.raises(ValueError, match="A pickle holds no training rows"):
        loaded.path_.held_out(step)
    for whole in copy.deepcopy(model), copy.copy(model):
        assert_array_equal(whole.path_.held_out(step), model.path_.held_out(step))


@pytest.mark.parametrize("n_columns", [6, 300])
def test_a_pickle_has_the_statistics_that_a_file_has(n_columns):
    X, y = rows_for(None, n_columns)
    model = StopRegressor().fit(X, y)
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.alpha_ == pytest.approx(model.alpha_)
    assert_allclose(loaded.path_.coef_std(), model.path_.coef_std())
    assert_allclose(copy.deepcopy(model).path_.leverage(), model.path_.leverage())
    with pytest.raises(ValueError, match="pickle"):
        loaded.path_.leverage()


def test_a_pickled_table_estimator_has_importances_in_place_of_its_rows():
    X, y = rows_for(None)
    model = TableRegressor(models=["linear"]).fit(pd.DataFrame(X), y)
    whole = copy.deepcopy(model)
    assert len(whole._ensemble.measured.training) == N_ROWS
    assert max(values_for_each_row(model)) == 1
    assert_allclose(pickle.loads(pickle.dumps(model)).importances_, whole.importances_)


def test_a_pickled_stream_has_mixed_its_buffered_rows():
    X, y = rows_for(None, 20)
    model = StopRegressor()
    for row in range(150):
        model.partial_fit(X[[row]], y[[row]], groups=[f"patient {row}"])
    assert model.coef_.size == 20
    assert b"patient" not in pickle.dumps(model)
    # Each fold has 30 rows, which are few enough to be buffered.
    assert max(len(a) for a in arrays_in(model) if a.ndim == 2 and a.shape[1] == 21) <= 21
