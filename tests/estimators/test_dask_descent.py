"""Descent on a Dask array is descent in memory, even if a worker dies."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone

from stopwise import KernelStopClassifier, StopClassifier, StopRegressor, TableRegressor
from stopwise._engines.descent.stepper import Stepper
from stopwise.losses import Huber, Quantile, Tweedie

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 5)) + 1e4 * np.eye(5)[0]
SCORES, WEIGHTS = X[:, 1] - X[:, 2] / 2, RNG.uniform(0, 2, 600) * (RNG.random(600) > 0.1)
NOISY, COUNTS = SCORES + RNG.normal(size=600), RNG.poisson(np.exp(SCORES))
LABELS = np.array(["a", "b", "c"])[np.digitize(NOISY, [-0.7, 0.7])]
LAZY = da.from_array(X, chunks=((250, 0, 50, 300), (2, 3)))


@pytest.fixture
def in_turn():
    with dask.config.set(scheduler="synchronous"):
        yield


def assert_same(model, other):
    assert model.stop_ == other.stop_
    assert_allclose(model.coef_, other.coef_, atol=1e-8, rtol=0)
    assert_allclose(model.intercept_, other.intercept_, rtol=1e-8)


@pytest.mark.usefixtures("in_turn")
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (StopClassifier(class_weight="balanced"), LABELS),
        (StopClassifier(momentum=True, ridge=0.01), NOISY > 0),
        (StopClassifier(loss="smooth_hinge", feature_rates=[1, 2, 3, 0, 1]), LABELS),
        (StopRegressor(loss="poisson"), COUNTS),
        (StopRegressor(loss="gamma"), np.exp(NOISY)),
        (StopRegressor(loss=Tweedie(1.5), momentum=True), COUNTS),
        (StopRegressor(loss=Huber(1.0)), np.column_stack([NOISY, COUNTS])),
        (StopRegressor(loss=Quantile(0.8, smoothing=0.1)), NOISY),
        (StopRegressor(positive=True), NOISY),
    ],
    ids=lambda own: str(own)[:40].split("\n")[0],
)
def test_a_fixed_stop_gives_the_model_in_memory(model, y):
    lazy = clone(model.set_params(stop=12)).fit(LAZY, da.from_array(y, 77), da.from_array(WEIGHTS))
    assert_same(lazy, model.fit(X, y, WEIGHTS))


@pytest.mark.usefixtures("in_turn")
def test_so_does_a_held_out_stop_with_groups_and_offsets():
    given = {"groups": np.arange(600) // 4, "offset": X[:, 3] / 2}
    lazy, model = (
        StopRegressor(loss="poisson", max_steps=30).fit(rows, COUNTS, WEIGHTS, **given)
        for rows in (LAZY, X)
    )
    assert_same(lazy, model)
    assert_allclose(lazy.held_out_predictions_, model.held_out_predictions_, 1e-7)


@pytest.mark.usefixtures("in_turn")
def test_mistakes_are_named():
    bad = da.from_array(np.where(np.arange(600)[:, None] == 310, np.nan, X), (100, -1))
    with pytest.raises(ValueError, match="chunk that starts at row 300: Input X contains NaN"):
        StopClassifier().fit(bad, LABELS)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        StopClassifier().fit(LAZY, LABELS[1:])
    with pytest.raises(ValueError, match="needs the rows themselves"):
        KernelStopClassifier().fit(LAZY, LABELS)


def test_a_cluster_that_loses_a_worker_gives_the_same_model(monkeypatch):
    model, advance = StopClassifier(max_steps=25), Stepper.advance
    expected = clone(model).fit(X, LABELS, WEIGHTS)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, silence_logs=50, **options) as cluster,
        Client(cluster) as client,
    ):
        killed = []

        def advance_and_kill(stepper, *arguments):
            if stepper.step == 5:
                held = client.has_what()
                killed.append(client.run(os.getpid)[max(held, key=lambda own: len(held[own]))])
                os.kill(killed[0], signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
            advance(stepper, *arguments)

        monkeypatch.setattr(Stepper, "advance", advance_and_kill)
        assert_same(model.fit(LAZY, LABELS, WEIGHTS), expected)
        assert len(killed) == 1
        assert_allclose(model.predict_proba(LAZY).compute(), expected.predict_proba(X), atol=1e-8)

        table = pd.DataFrame({"score": SCORES, "town": LABELS[::-1]})
        fitted = TableRegressor(models=["additive"]).fit(table, NOISY)
        parts = dd.from_pandas(table.assign(row=range(600)), npartitions=3)
        parts = parts[parts["row"] >= 200]  # which leaves one empty
        assert_allclose(parts.map_partitions(fitted.predict).compute(), fitted.predict(table[200:]))


@pytest.mark.usefixtures("in_turn")
def test_columns_on_unequal_scales_get_the_rates_that_they_do_in_memory():
    units, weights = [1e4, 1, 1, 1, 1], WEIGHTS * (np.arange(600) >= 250)  # a chunk has none
    lazy = StopClassifier().fit(LAZY * units, NOISY > 0, weights)
    stored = StopClassifier().fit(X * units, NOISY > 0, weights)
    assert np.ptp(stored.feature_rates_) > 0
    assert_allclose(lazy.feature_rates_, stored.feature_rates_)
    assert_allclose(lazy.predict_proba(X * units), stored.predict_proba(X * units), atol=1e-6)
