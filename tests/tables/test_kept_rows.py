"""By default, a model and its file hold no training row."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

from stopwise import (
    KernelStopClassifier,
    KernelStopRegressor,
    TableClassifier,
    TableRegressor,
    save,
)
from stopwise._features.means import local_means

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 5))
Y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * RNG.normal(size=150)


def nearest_centre(model):
    """Return the least distance from a training row to a centre or a reference row."""
    ensemble = model._ensemble
    rows = ensemble.features(model._rows(X).X)
    distances = [cdist(rows, ensemble.reference.rows).min()]
    for stack in ensemble.stack, ensemble.spread:
        for member in getattr(stack, "members", {}).values():
            for fit in getattr(member, "fits", []):
                distances += [cdist(fit.embedding(rows), own.centres).min() for own in fit.leaves]
    return min(distances)


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("member", ["matern", "laplacian"])
def test_the_named_kernels_keep_rows_only_if_asked(member, repeats):
    model = TableRegressor(models=[member])
    table, y = np.tile(X, (repeats, 1)), np.tile(Y, repeats)
    assert nearest_centre(model.fit(table, y)) > 1e-3
    assert nearest_centre(model.set_params(keep_rows=True).fit(table, y)) < 1e-9


@pytest.mark.parametrize("n_columns", [12, 20])
def test_no_point_is_a_rare_row_of_flags(n_columns):
    flags = (rng := np.random.default_rng(0)).integers(2, size=(600, n_columns))
    model = TableRegressor(models=["laplacian"]).fit(flags, rng.normal(flags[:, :3].sum(axis=1)))
    rows, reference = model._ensemble.features(model._rows(flags).X), model._ensemble.reference
    assert cdist(rows, np.vstack([reference.rows, reference.starts])).min() > 1e-3


def holds_a_row(arrays):
    """Say whether any array has two standardised rows, even if they have been shifted."""
    gaps = np.sort(pdist(X / X.std(axis=0)))
    tables = [own[:6, :5] for own in arrays if own.ndim == 2 and own.shape[1] >= 5 < len(own)]
    return any(np.isclose(pdist(own)[:, None], gaps, 1e-11, 0).any() for own in tables)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (TableRegressor(models=KernelStopRegressor()), Y),
        (TableRegressor(models=KernelStopRegressor(n_centers=40), intervals="constant"), Y),
        (TableRegressor(models=KernelStopRegressor(gamma="search", n_centers=None)), Y),
        (TableRegressor(models=["linear", KernelStopRegressor(kernel="laplacian")]), Y),
        (TableClassifier(models=KernelStopClassifier()), Y > 0),
    ],
    ids=["auto", "drawn", "searched", "mixed", "classes"],
)
def test_an_estimator_keeps_rows_only_if_asked(model, y, tmp_path):
    for keep_rows in False, True:
        save(model.set_params(keep_rows=keep_rows).fit(X, y), tmp_path / "model")
        buffers = []
        pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
        pickled = [np.frombuffer(own.raw()) for own in buffers if not own.raw().nbytes % 40]
        assert holds_a_row(load_file(tmp_path / "model").values()) == keep_rows
        assert holds_a_row(own.reshape(-1, 5) for own in pickled) == keep_rows
        assert model.score(X, y) > 0.5


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_centre_is_the_mean_of_three_different_rows(form):
    rows = X[:30]
    means = local_means(form(np.vstack([rows, rows[:10]])), 100, np.random.default_rng(0))
    triples = [rows[list(own)].mean(axis=0) for own in itertools.combinations(range(30), 3)]
    assert means.shape == (10, 5)
    assert cdist(sparse.csr_array(means).toarray(), triples).min(axis=1).max() < 1e-12


def test_a_row_that_many_share_is_its_own_mean():
    rows = np.repeat(X[:4], 10, axis=0)
    means = local_means(rows, 100, np.random.default_rng(0))
    assert_allclose(np.sort(means, axis=0), np.sort(X[:4], axis=0))


@pytest.mark.parametrize("models", [["matern"], KernelStopRegressor()], ids=["named", "estimator"])
def test_no_mean_is_of_one_person_s_visits(models):
    people = np.repeat(np.arange(150), 4)
    visits = np.column_stack([X[people], np.tile(np.arange(4) / 9, 150)])
    model = TableRegressor(models=models).fit(visits, Y[people], groups=people)
    kept, traits = [model._ensemble.reference.rows], (X - X.mean(axis=0)) / X.std(axis=0)
    if hasattr(model, "estimator_"):
        features = model.estimator_._solution.fit.model.plain().features
        kept.append(features.centres + features.shift)
    assert cdist(np.vstack(kept)[:, :5], traits).min() > 1e-3


@pytest.mark.parametrize("n_people", [3, 8])
def test_nor_is_it_if_there_are_few_people(n_people):
    people = np.repeat(np.arange(n_people), 40)
    visits = np.column_stack([X[people], np.tile(np.arange(40) / 99, n_people)])
    means = local_means(visits, 100, np.random.default_rng(0), people)
    assert cdist(means[:, :5], X).min() > 0.1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(300,), (25, 25), (40, 3)])
def test_no_mean_of_evenly_spaced_rows_is_one_of_them(form, shape):
    grid = np.indices(shape, float).reshape(len(shape), -1).T
    means = local_means(form(grid), 1_000, np.random.default_rng(0))
    assert cdist(sparse.csr_array(means).toarray(), grid).min() > 0.1
