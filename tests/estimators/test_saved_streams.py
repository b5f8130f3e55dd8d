"""Streams that are saved and go on, and streams with very uneven weights."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import PredefinedSplit

from stopwise import StopRegressor, load, save
from tests.storage.test_releases import FILES

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(5, 1, size=(240, 6)), columns=list("abcdef"))
Y = X.to_numpy() @ RNG.normal(size=(6, 2)) + RNG.normal(size=(240, 2))
GROUPS = np.array([f"patient {number}" for number in RNG.integers(40, size=240)])


@pytest.fixture(params=["file", "pickle"])
def reloaded(request, tmp_path):
    def by_file(model):
        save(model, tmp_path / "model")
        assert b"patient" not in (tmp_path / "model").read_bytes()
        return load(tmp_path / "model")

    return by_file if request.param == "file" else lambda model: pickle.loads(pickle.dumps(model))


@pytest.mark.filterwarnings("ignore:The weights are so uneven")
@pytest.mark.parametrize(
    ("params", "others"),
    [
        (dict, {}),
        (lambda: {"cv": 3, "feature_rates": "learn"}, {}),
        (lambda: {"cv": PredefinedSplit(np.arange(240) % 4)}, {}),
        (lambda: {"random_state": np.random.RandomState(1)}, {}),
        (dict, {"groups": GROUPS}),
        (dict, {"sample_weight": RNG.lognormal(0, 3, 240)}),
    ],
)
def test_a_saved_stream_goes_on_as_if_it_had_never_stopped(params, others, reloaded):
    straight, resumed = StopRegressor(**params()), StopRegressor(**params())
    for rows in slice(0, 200), slice(200, 203), slice(203, 240):
        own = {name: values[rows] for name, values in others.items()}
        straight.partial_fit(X[rows], Y[rows], **own)
        resumed = reloaded(resumed.partial_fit(X[rows], Y[rows], **own))
    assert_allclose(resumed.coef_, straight.coef_, rtol=1e-5, atol=1e-7)
    with pytest.raises(ValueError, match="feature names"):
        resumed.partial_fit(X[:1].rename(columns={"a": "z"}), Y[:1])


def test_a_model_without_a_summary_is_refused_and_stays_as_it_was(reloaded):
    (old,) = (f for f in FILES if f.parts[-2:] == ("release_7a24910", "stream.stopwise"))
    compact = StopRegressor().partial_fit(X, Y).compact()
    for model in load(old), compact, reloaded(StopRegressor().fit(X, Y)):
        before = model.coef_.copy()
        with pytest.raises(ValueError, match="would lose what this model has learned"):
            model.partial_fit(X, Y)
        assert np.array_equal(model.coef_, before)


def in_chunks(size):
    def fit(X, y, weights):
        model = StopRegressor()
        for rows in np.array_split(np.arange(len(y)), len(y) // size):
            model.partial_fit(X[rows], y[rows], weights[rows])
        return model

    return fit


@pytest.mark.filterwarnings("ignore:The weights are so uneven", "ignore:The model is a constant")
@pytest.mark.parametrize(
    "fit",
    [
        in_chunks(200),
        in_chunks(10),
        lambda X, *rest: StopRegressor().fit(da.from_array(X, 50), *rest),
    ],
    ids=["one chunk", "small chunks", "dask"],
)
@pytest.mark.parametrize("kind", ["lognormal", "three heavy rows", "precisions"])
def test_uneven_weights_stop_a_stream_as_well_as_fit(fit, kind):
    rng, ratios = np.random.default_rng(0), []
    for _ in range(10):
        X, coef, weights = (
            rng.normal(size=(200, 20)),
            rng.normal(0, 0.4, 20),
            rng.lognormal(0, 3, 200),
        )
        if kind == "three heavy rows":
            weights = np.append(np.ones(197), [1e3, 1e4, 1e4])
        y = X @ coef + rng.normal(size=200) * (3 / np.sqrt(weights) if kind == "precisions" else 1)
        models = fit(X, y, weights), StopRegressor().fit(X, y, weights)
        ours, whole = (1 + np.sum((m.coef_ - coef) ** 2) + m.intercept_**2 for m in models)
        ratios.append(ours / whole)
    assert np.exp(np.mean(np.log(ratios))) < 1.08


def test_a_stream_warns_of_uneven_weights_that_come_late():
    model = StopRegressor().partial_fit(X[:200], Y[:200, 0])
    model.partial_fit(X[200:], Y[200:, 0], np.append(np.ones(39), 1e4))
    with pytest.warns(UserWarning, match="the 240 rows count as only 1.0"):
        model.predict(X)
