import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import stopwise
from benchmarks import datasets
from stopwise import (
    KernelStopClassifier,
    KernelStopRegressor,
    StopClassifier,
    StopRegressor,
    _memory,
)
from stopwise.plots import HeldOutCurveDisplay


@pytest.mark.parametrize("n_rows", [150, 600])
def test_a_pickle_is_little_more_than_the_coefficients(n_rows):
    data = datasets.many_targets(n_rows, 300, 500)
    with pytest.warns(UserWarning, match="constant"):
        model = StopRegressor(cv=list(KFold(3).split(data.X))).fit(data.X, data.y)
    text = pickle.dumps(model.compact())
    assert len(text) < 1.2 * model.coef_.nbytes
    assert_allclose(pickle.loads(text).predict(data.X_test), model.predict(data.X_test), atol=1e-4)
    assert model.path_.losses.size


@pytest.mark.parametrize(
    "kind", [StopRegressor, KernelStopRegressor, StopClassifier, KernelStopClassifier]
)
def test_it_predicts_and_saves_and_says_what_it_lacks(kind, tmp_path):
    X = np.random.default_rng(0).normal(size=(90, 3))
    model = kind().fit(X, X[:, 0] + X[::-1, 1] > 0)
    stopwise.save(compact := model.compact(), tmp_path / "model")
    for own in compact, stopwise.load(tmp_path / "model"):
        assert_allclose(own.predict(X), model.predict(X))
        assert (own.stop_, own.n_features_in_) == (model.stop_, 3)
        with pytest.raises(ValueError, match="compact model"):
            own.predict_set(X) if hasattr(own, "classes_") else own.predict_interval(X)
        assert not any(hasattr(own, name) for name in ("step_weights_", "held_out_predictions_"))


def test_the_default_budget_is_within_a_container_s_limit(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("5000\n")
    (tmp_path / "memory.stat").write_text("anon 1000\nfile 3000\n")
    monkeypatch.setattr(_memory, "_CONTROL_GROUP", tmp_path)
    monkeypatch.setattr(_memory, "_container_limit", _memory._container_limit.__wrapped__)
    assert _memory.Budget.of(None).limit == 4_000


def test_errors_name_compacting_as_their_cause():
    X = np.random.default_rng(0).normal(size=(90, 3))
    compact = StopRegressor(cv=KFold(3)).fit(X, X[:, 0]).compact().compact()
    with pytest.raises(ValueError, match="compact model keeps no curve"):
        HeldOutCurveDisplay.from_estimator(compact)
    with pytest.raises(AttributeError, match="compact model"):
        compact.path_.coef(3)
    with pytest.raises(ValueError, match=r"cv was a KFold.*compact model"):
        compact.fit(X, X[:, 0])
