"""Dask arrays, on a real cluster of two worker processes."""

import os
import pickle
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit

from stopwise import KernelStopClassifier, KernelStopRegressor, StopClassifier, StopRegressor
from stopwise.losses import Huber
from tests.oracles import assert_close, assert_same_fit, awkward_rows

pytestmark = pytest.mark.xdist_group("cluster")

SIZES = (1, 2, 37, 20, 0, 1, 339, 200)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 60}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as workers:
        yield workers


@pytest.fixture
def client(cluster):
    # Not dask.config.set(scheduler=client): restarting a worker pickles the configuration. With a
    # client in it the restart fails, after which Dask 2025.1 never finishes closing the cluster.
    with Client(cluster) as client:
        yield client


def chunked(values):
    return da.from_array(values, (SIZES, *[4] * (values.ndim - 1)))


def watched(values, folder, before=lambda index: None):
    """Return chunks that write a file, named after the process, whenever they are computed."""

    def make(index):
        before(index)
        with open(folder / f"{index} {os.getpid()}", "a") as file:
            file.write("x")
        return np.split(values, 6)[index]

    shape = len(values) // 6, values.shape[1]
    return da.concatenate([da.from_delayed(dask.delayed(make)(i), shape, float) for i in range(6)])


@pytest.mark.parametrize("cv", [KFold(4), TimeSeriesSplit(3), ShuffleSplit(2, random_state=0)])
@pytest.mark.parametrize("estimator", [StopRegressor(), KernelStopRegressor(n_centers=40)])
def test_uneven_sorted_offset_chunks_give_the_model_in_memory(client, estimator, cv):
    X, y, weights = awkward_rows()
    settings = (
        estimator.get_params()
        | {"cv": cv}
        | ({"gamma": 0.2} if hasattr(estimator, "gamma") else {})
    )
    whole = type(estimator)(**settings).fit(X, y, weights)
    model = type(estimator)(**settings).fit(chunked(X), da.from_array(y, 250), weights)
    assert_same_fit(model, whole, X)
    lazy = model.predict(chunked(X))
    assert (type(lazy), lazy.shape) == (da.Array, y.shape)
    assert_allclose(lazy.compute(), model.predict(X), rtol=1e-12)


def test_scale_and_centres_are_those_in_memory(client):
    X, y, weights = awkward_rows()
    X, settings = X - X.mean(axis=0) + 1e7, {"n_centers": 30, "stop": 5_000}
    whole = KernelStopRegressor(**settings).fit(X, y[:, 1], weights)
    model = KernelStopRegressor(**settings).fit(chunked(X), y[:, 1], chunked(weights))
    assert_allclose(model.gamma_, whole.gamma_, rtol=1e-12)
    assert_array_equal(model.center_indices_, whole.center_indices_)
    assert_close(model.dual_coef_, whole.dual_coef_, 1e-6)


@pytest.mark.parametrize("groups", [None, np.arange(600) // 9])
def test_default_folds_match_those_of_a_stream(client, groups):
    X, y, _ = awkward_rows()
    model = StopRegressor().fit(chunked(X), y, groups=groups)
    assert_same_fit(model, StopRegressor().partial_fit(X, y, groups=groups), X)
    assert len(pickle.dumps(model)) < 30_000


@pytest.mark.parametrize(
    ("model", "n_passes"), [(StopRegressor(), 1), (KernelStopRegressor(n_centers=20, gamma=0.2), 2)]
)
def test_chunks_are_made_once_a_pass_and_only_on_workers(client, tmp_path, model, n_passes):
    rows, _, _ = awkward_rows()
    X = watched(rows, tmp_path)
    model.fit(X, X[:, 1] + da.sin(99 * X[:, 3])).predict(X)
    assert sum(len(file.read_text()) for file in tmp_path.iterdir()) == 6 * n_passes
    assert not list(tmp_path.glob(f"* {os.getpid()}"))


def test_a_bad_chunk_is_named_and_leaves_the_model_whole(client):
    X, y, _ = awkward_rows()
    model = StopRegressor().fit(chunked(X), y)
    before = model.coef_
    X[450, 2] = np.nan
    with pytest.raises(ValueError, match="chunk that starts at row 400: Input X contains NaN"):
        model.fit(chunked(X), y)
    assert_array_equal(model.coef_, before)
    with pytest.raises(ValueError, match="contains NaN"):
        model.predict(chunked(X)).compute()


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_least_squares_classifiers(client, class_weight):
    X, y, _ = awkward_rows()
    labels = np.array(["low", "mid", "top"])[np.digitize(X[:, 0] - 1e9 + y[:, 1] / 4, [-1, 0.5])]
    settings = {
        "loss": "squared",
        "class_weight": class_weight,
        "cv": KFold(3, shuffle=True, random_state=0),
    }
    model = StopClassifier(**settings).fit(chunked(X), chunked(labels))
    whole = StopClassifier(**settings).fit(X, labels)
    assert_close(model.decision_function(chunked(X)).compute(), whole.decision_function(X), 1e-5)
    assert_array_equal(model.predict(chunked(X)).compute(), whole.predict(X))


def test_a_validation_set_a_start_and_intervals(client):
    X, y, _ = awkward_rows()
    given = {"X_val": X[::3], "y_val": y[::3] + 0.1, "coef_init": np.ones(6)}
    model, whole = (StopRegressor().fit(rows, y, **given) for rows in (chunked(X), X))
    assert_same_fit(model, whole, X)
    bounds = dask.compute(*model.predict_interval(chunked(X)))
    assert_allclose(bounds, whole.predict_interval(X), rtol=1e-14, atol=1e-4)


def test_any_model_predicts_lazily(client):
    X, y, _ = awkward_rows()
    model = KernelStopClassifier(gamma=0.2, stop=3).fit(X[::9], y[::9, 1] > 0)
    assert_allclose(model.predict_proba(chunked(X)).compute(), model.predict_proba(X))


def never_computed(shape=(10, 2)):
    return da.from_delayed(dask.delayed(pytest.fail)("a chunk was computed"), shape, float)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (
            StopRegressor(),
            {"X": (X := never_computed())[X[:, 0] > 0]},
            r"X.compute_chunk_sizes\(\)",
        ),
        (StopRegressor(), {"y": X[X[:, 0] > 0, 0]}, r"y.compute_chunk_sizes\(\)"),
        (StopRegressor(), {"X": X[:, 0]}, "two dimensions"),
        (StopRegressor(), {"y": np.ones(9)}, "10 rows, but y has shape"),
        (StopRegressor(), {"X_val": X, "y_val": np.ones(10)}, r"X_val.compute\(\)"),
        (StopRegressor(stop="loo"), {}, "stop='loo' needs the rows themselves"),
        (KernelStopRegressor(loss=Huber(1.0)), {}, "needs the rows themselves"),
        (StopRegressor(cv=[([0, 0, 1], [2])]), {}, "repeat rows"),
        (StopRegressor(cv=KFold(2)), {"groups": np.arange(10)}, "a number as cv, with groups"),
        (StopRegressor(cv=StratifiedKFold(2)), {}, "more than the number of rows"),
        (KernelStopClassifier(), {}, "loss='logistic' needs the rows themselves"),
        (KernelStopRegressor(n_centers=None), {}, "n_centers='auto' or a number"),
        (KernelStopRegressor(gamma="search"), {}, "Search on a sample"),
    ],
)
def test_refusals_come_before_any_work(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": never_computed(), "y": np.arange(10.0)} | arguments)


def test_a_fit_in_memory_loads_neither_dask_nor_torch():
    code = (
        "import sys, stopwise; stopwise.StopRegressor().fit([[0], [1], [3]], [1, 2, 1]); "
        "assert not {'dask', 'torch'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_killed_worker_changes_nothing(client, tmp_path):
    X, y, _ = awkward_rows()
    fuse = tmp_path / "fuse"

    def die_once(index):
        # Late in the pass, so that summaries of other chunks are lost too.
        if len(list(tmp_path.glob("* *"))) >= 4 and fuse.exists():
            fuse.unlink()
            psutil.Process().kill()

    calm = StopRegressor().fit(da.from_array(X, (100, -1)), y)
    workers = set(client.run(os.getpid).values())
    fuse.touch()
    shaken = StopRegressor().fit(watched(X, tmp_path, die_once), y)
    assert not all(map(psutil.pid_exists, workers))
    assert_array_equal(shaken.coef_, calm.coef_)
    assert_array_equal(shaken.path_.losses, calm.path_.losses)
    client.wait_for_workers(2, timeout=60)  # leave the cluster whole
