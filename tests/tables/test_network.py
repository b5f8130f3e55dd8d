"""The network's gradients and steps, and what the member learns."""

import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import TimeSeriesSplit
from threadpoolctl import threadpool_limits

from stopwise import TableClassifier, TableRegressor, _progress, load, save
from stopwise._table.members.layers import WIDTH, Layers, Pass, _orthogonal


def crossed(n_rows, seed=0):
    """Return a target that no sum over the columns predicts, with noise of variance 0.09."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    return X, X.a * X.b + rng.normal(0, 0.3, n_rows)


NEW, TRUTH = crossed(3_000, seed=1)


@pytest.mark.parametrize("n_targets", [1, 3])
def test_the_gradients_are_those_of_torch(n_targets):
    torch = pytest.importorskip("torch")
    rng, groups = np.random.default_rng(0), np.array([0, 0, 1, 3, 3, 4])
    inputs, slopes = rng.normal(size=(20, 6)), rng.normal(size=(2, n_targets, 20))
    shapes = [own.shape for own in Layers.random(2, n_targets, inputs, 5, rng)]
    layers = Layers._make(rng.normal(size=shape) for shape in shapes)
    ours = Pass(layers, groups, inputs)

    leaves = Layers._make(torch.tensor(own, requires_grad=True) for own in layers)
    gated = torch.tensor(inputs.T) * leaves.gates[:, groups, None]
    hidden = torch.relu(leaves.second @ torch.relu(leaves.first @ gated) + leaves.biases)
    scores = leaves.last @ hidden + leaves.direct @ gated
    (scores * torch.tensor(slopes)).sum().backward()
    assert_allclose(ours.scores, scores.detach())
    for own, leaf in zip(ours.gradients(slopes), leaves, strict=True):
        assert_allclose(own, leaf.grad, atol=1e-9)


def test_a_step_keeps_the_singular_vectors_and_evens_out_the_values():
    matrices = np.random.default_rng(0).normal(size=(2, WIDTH, 100))
    left, _, right = np.linalg.svd(matrices, full_matrices=False)
    values = left.mT @ _orthogonal(matrices, 2.0) @ right.mT
    assert_allclose(values * (1 - np.eye(WIDTH)), 0, atol=1e-9)
    assert_allclose(values.diagonal(axis1=1, axis2=2), 2, rtol=0.35)


def test_it_learns_a_product_knows_its_error_and_is_saved(tmp_path):
    model = TableRegressor(models=["network"], intervals="constant").fit(*crossed(1_500))
    error = mean_squared_error(TRUTH, predictions := model.predict(NEW))
    assert error < 0.13
    assert error < model.held_out_loss_ < 1.25 * error  # as one network scores each row
    assert set(model.importances_.index[:2]) == {"a", "b"}
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(NEW), predictions)
    assert_allclose(model.predict(NEW[7:8]), predictions[7:8], rtol=1e-12)


def test_it_learns_classes():
    X, y = crossed(1_500)
    model = TableClassifier(models=["network"]).fit(X, np.digitize(y, [-0.3, 0.3]))
    assert log_loss(np.digitize(TRUTH, [-0.3, 0.3]), model.predict_proba(NEW)) < 0.65


def test_with_forward_folds_it_still_learns_from_the_last_rows():
    X, y = crossed(600)
    X["late"] = 1.0 * (X.index >= 520)
    model = TableRegressor(models=["network"], cv=TimeSeriesSplit()).fit(X, y + 3 * X.late)
    assert np.isnan(model.held_out_predictions_[:100]).all()
    assert np.mean(model.predict(NEW.assign(late=1.0)) - TRUTH) > 0.3


def test_the_threads_do_not_change_the_model():
    expected = TableRegressor().fit(*crossed(200)).predict(NEW)
    with threadpool_limits(1):
        assert_allclose(TableRegressor().fit(*crossed(200)).predict(NEW), expected, atol=1e-9)


def test_when_its_time_is_up_it_keeps_the_best_step_so_far(monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(_progress, "time", SimpleNamespace(monotonic=clock.__next__))
    model = TableRegressor(models=["network"], time_limit=20).fit(*crossed(600))
    assert list(model.members_) == ["network"]
    assert 0.15 < mean_squared_error(TRUTH, model.predict(NEW)) < 0.9
