"""partial_fit, and memory-mapped arrays."""

import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.model_selection import KFold, PredefinedSplit
from threadpoolctl import threadpool_limits

from stopwise import KernelStopRegressor, StopRegressor, load, save
from stopwise._data.chunks.assigner import FoldAssigner, first_labels
from stopwise._solve import solve
from stopwise.losses import Huber
from stopwise.schedules import Constant
from tests.oracles import (
    assert_close,
    assert_same_fit,
    awkward_rows,
    descend,
    make_data,
    peak_megabytes,
    refit_predictions,
)

CUTS = [0, 1, 3, 40, 60, 61, 400, 600]
FOLDS = PredefinedSplit(np.random.default_rng(0).integers(-1, 4, 600))


def streamed(model, X, y, weights=None, cuts=CUTS, groups=None):
    for rows in itertools.starmap(slice, itertools.pairwise(cuts)):
        own_weights, own_groups = (None if a is None else a[rows] for a in (weights, groups))
        model.partial_fit(X[rows], y[rows], own_weights, groups=own_groups)
    return model


@pytest.mark.parametrize(
    "settings", [{}, {"ridge": 0.1, "per_target": False}, {"engine": "krylov"}]
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_uneven_sorted_offset_chunks_give_the_model_of_one_fit(settings, is_weighted):
    X, y, weights = awkward_rows()
    weights = weights if is_weighted else None
    whole = StopRegressor(cv=FOLDS, **settings).fit(X, y, weights)
    model = streamed(StopRegressor(cv=FOLDS, **settings), X, y, weights)
    assert_same_fit(model, whole, X)
    assert_close(model.path_.coef(500), whole.path_.coef(500), 1e-9)
    if "engine" not in settings:
        assert_allclose(model.alpha_, whole.alpha_, rtol=1e-3)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("shape", ["tall", "wide", "deficient"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_stream_is_literal_descent_with_true_refits(shape, intercept, container):
    X, y, weights = make_data(shape)
    folds = PredefinedSplit(np.arange(len(y)) % 3)
    model = StopRegressor(cv=folds, schedule=Constant(0.01), fit_intercept=intercept)
    streamed(model, container(X), y, weights, [0, 2, 11, len(y)])
    step = int(model.path_.steps[12])
    coef, offset = descend(X, y, [0.01] * step, weights, intercept=intercept)
    assert_close(model.path_.predict(X, step), X @ coef + offset, 1e-10)
    refits = refit_predictions(X, y, folds.split(), [0.01] * step, weights, intercept=intercept)
    assert_close(model.path_.losses[12], np.average((refits - y) ** 2, 0, weights), 1e-10)


def test_ill_conditioned_columns_and_tiny_noise_keep_their_digits():
    rng = np.random.default_rng(0)
    X = np.vander(rng.uniform(0, 1, 600), 11)
    y = X @ np.ones(11) + 1e-9 * rng.standard_normal(600)
    assert_allclose(streamed(StopRegressor(stop=math.inf), X, y).coef_[:-1], 1, atol=1e-3)
    assert_allclose(streamed(StopRegressor(), X, y).path_.losses.min(), 1e-18, rtol=0.2)


def test_a_first_chunk_far_from_the_rest_costs_no_digits():
    X, y, _ = awkward_rows()
    weights = np.append(1e-30, np.ones(599))
    X[0], y[0] = 0, 0
    whole = StopRegressor(stop=900).fit(X, y, weights)
    assert_close(streamed(StopRegressor(stop=900), X, y, weights).coef_, whole.coef_, 1e-9)


@pytest.mark.parametrize("stop", ["gcv", "plugin", "discrepancy", "mean_eigenvalue", "rademacher"])
def test_rules_that_hold_nothing_out_count_the_real_rows(stop):
    X, y, _ = awkward_rows()
    model, whole = streamed(StopRegressor(stop=stop), X, y), StopRegressor(stop=stop).fit(X, y)
    assert_allclose(model.stop_, whole.stop_, rtol=1e-4)
    assert_allclose(model.noise_var_, whole.noise_var_, rtol=1e-6)


@pytest.mark.parametrize("groups", [None, np.arange(600) // 7, (np.arange(600) % 31).astype(str)])
def test_default_folds_do_not_depend_on_the_chunks(groups):
    X, y, _ = awkward_rows()
    one = streamed(StopRegressor(), X, y, cuts=[0, 600], groups=groups)
    assert_same_fit(streamed(StopRegressor(), X, y, groups=groups), one, X)
    other = streamed(StopRegressor(random_state=1), X, y, groups=groups)
    assert not np.allclose(other.path_.losses.min(), one.path_.losses.min(), rtol=1e-5)


def test_default_folds_are_even_follow_no_period_and_keep_groups_whole():
    assigner = FoldAssigner.of(None, 0, None, has_groups=False)
    parts = assigner.parts(5_000, None)
    assert_array_equal(np.bincount(parts), 1_000)
    assert_allclose(np.bincount(parts[::5]), 200, rtol=0.2)
    parts = assigner.parts(90_000, None)
    assert_array_equal(np.bincount(parts), 18_000)
    for first, count in (49_990, 5), (49_990, 99), (50_001, 7), (70_013, 9_000):
        assert_array_equal(
            assigner.for_rows(first, count).parts(count, None), parts[first:][:count]
        )
    assigner = assigner.with_groups(first_labels(groups := np.arange(2_000)))
    assert_array_equal(
        assigner.parts(2_000, groups), assigner.parts(2_000, groups[::-1] * 1.0)[::-1]
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_groups", [2, 5])
def test_a_few_groups_are_each_a_fold(seed, n_groups):
    X, y, _ = awkward_rows()
    groups = np.arange(600) % n_groups
    model = streamed(StopRegressor(random_state=seed), X, y, groups=groups)
    assert_same_fit(model, StopRegressor().fit(X, y, groups=groups), X)


def test_a_chunk_may_be_tiny_but_not_all_of_them():
    X = np.linspace(0, 30, 600)[:, None]
    y = np.exp(-(X[:, 0] ** 2))
    assert_allclose(
        streamed(StopRegressor(stop=9), X, y, cuts=[0, 250, 600]).coef_,
        StopRegressor(stop=9).fit(X, y).coef_,
    )
    with pytest.raises(ValueError, match="so small"):
        StopRegressor().partial_fit(X[250:], y[250:]).predict(X)


def test_a_stream_says_why_it_has_no_model_yet_and_goes_on():
    X, y, _ = make_data("tall")
    model = StopRegressor().partial_fit(X[:0], y[:0]).partial_fit(X[:1], y[:1], 1e20)
    assert not hasattr(model, "coef_")
    assert "StopRegressor" in model._repr_html_()
    with pytest.raises(ValueError, match="outweighs all other rows"):
        model.partial_fit(X[1:9], y[1:9]).predict(X)
    assert model.partial_fit(X[9:], y[9:], 1e20).score(X, y) > 0.5


def test_a_date_is_one_group_in_any_unit():
    days = np.arange(3).astype("M8[D]")
    assert first_labels(days) == first_labels(days.astype("M8[ns]"))


def test_a_summary_that_would_not_fit_is_refused():
    with pytest.raises(MemoryError, match="summary of 20,001 columns"):
        StopRegressor(memory_limit=1e7).partial_fit(sparse.eye_array(1_000, 20_000), np.ones(1_000))


def test_it_solves_only_when_asked_and_keeps_nothing_of_each_row(monkeypatch):
    solves, run = [], solve.run
    monkeypatch.setattr(solve, "run", lambda *work: solves.append(1) or run(*work))
    X, y, _ = awkward_rows(20_000)
    model = streamed(StopRegressor(), X, y, cuts=range(0, 20_001, 2_000))
    assert not solves
    assert model.coef_.shape == (2, 6)
    assert model.score(X, y) > 0
    assert len(solves) == 1
    assert len(pickle.dumps(model)) < 40_000
    assert model.held_out_predictions_ is None
    for ask in (lambda: model.path_.held_out(1), lambda: model.predict_interval(X)):
        with pytest.raises(ValueError, match="keeps nothing of each row"):
            ask()


def test_a_stream_resumes_from_a_pickle_and_saves_as_any_model_does(tmp_path):
    X, y, _ = awkward_rows()
    half = streamed(StopRegressor(cv=FOLDS), X, y, cuts=CUTS[:-1])
    earlier, path = half.predict(X), half.path_
    resumed = pickle.loads(pickle.dumps(half)).partial_fit(X[400:], y[400:])
    save(resumed, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(X), resumed.predict(X))
    assert_close(half.partial_fit(X[400:], y[400:]).coef_, resumed.coef_, 1e-6)
    assert half.path_ is not path
    assert not np.array_equal(half.predict(X), earlier)


def test_settings_take_effect_with_the_next_chunk_even_an_empty_one():
    X, y, _ = awkward_rows()
    model = streamed(StopRegressor(stop=7, schedule=Constant(0.1)), X, y)
    model.set_params(stop=90, schedule__rate=0.2)
    assert (model.stop_, model.schedule_.rate) == (7, 0.1)
    assert model.partial_fit(X[:0], y[:0]).stop_ == 90
    assert_close(model.coef_, StopRegressor(stop=90, schedule=Constant(0.2)).fit(X, y).coef_, 1e-9)


def test_fit_forgets_a_stream_and_a_stream_never_forgets_a_fit():
    X, y, _ = awkward_rows()
    model = streamed(StopRegressor(stop=90), X, y).fit(X[:50], y[:50])
    assert not hasattr(model, "partial_fit")
    with pytest.raises(ValueError, match="would lose what this model has learned"):
        model.partial_fit(X[50:], y[50:])
    assert_close(model.coef_, StopRegressor(stop=90).fit(X[:50], y[:50]).coef_, 1e-9)


def spoiled(values, value):
    values = values.copy()
    values.iloc[-1] = value
    return values


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (spoiled(X, np.nan), y), "X contains NaN"),
        (lambda X, y: (spoiled(X, np.inf), y), "X contains infinity"),
        (lambda X, y: (spoiled(X, np.nan), y, spoiled(y * 0 + 1, 0)), "X contains NaN"),
        (lambda X, y: (X, spoiled(y, np.nan)), "y contains NaN"),
        (lambda X, y: (spoiled(X, 1e200), y), "so large"),
        (lambda X, y: (X.iloc[:, 1:], y), "feature names"),
        (lambda X, y: (X.iloc[:, ::-1], y), "same order"),
        (lambda X, y: (X, y[1:]), "inconsistent numbers"),
        (lambda X, y: (X, np.c_[y, y]), "earlier chunks had 1-D y"),
        (lambda X, y: (X, y, -np.ones(len(y))), "negative"),
        (lambda X, y: (X, y, np.full(len(y), 1e308)), "sample_weight is so large"),
        (lambda X, y: (aslinearoperator(X.to_numpy()), y), "Pass it to fit"),
    ],
)
@pytest.mark.parametrize("size", [4, 300])
def test_a_bad_chunk_is_refused_and_changes_nothing(spoil, message, size):
    X, y, _ = awkward_rows()
    X, y = pd.DataFrame(X, columns=list("abcdef")), pd.Series(y[:, 1])
    model = StopRegressor().partial_fit(X[:300], y[:300])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(*spoil(X[-size:], y[-size:]))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"stop": "loo"}, {}, "stop='loo' needs the rows themselves.*as stop 'cv'"),
        ({"scoring": "r2"}, {}, "scoring='r2' needs the rows"),
        ({"momentum": True}, {}, "momentum=True needs the rows"),
        ({"stop": "gcv"}, {"sample_weight": 2}, "with weights needs the rows"),
        ({"stop": "validation"}, {}, "needs X_val"),
        ({"cv": KFold(3)}, {}, "needs all the rows at once.*PredefinedSplit"),
        ({"stop": -1}, {}, "must count steps"),
        ({"cv": 1}, {}, "whole number >= 2"),
        ({"cv": PredefinedSplit([0, 1])}, {}, "folds of 2 rows, but this chunk would make 40"),
    ],
)
def test_what_a_stream_cannot_do_is_refused_at_once(settings, arguments, message):
    model = StopRegressor(**settings)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(*make_data("tall")[:2], **arguments)
    assert not hasattr(model, "n_features_in_")


def test_the_folds_cannot_change_midway():
    X, y, _ = make_data("tall")
    model = StopRegressor().partial_fit(X, y)
    with pytest.raises(ValueError, match="groups with every chunk"):
        model.partial_fit(X, y, groups=np.arange(40))
    with pytest.raises(ValueError, match="already assigned"):
        model.set_params(cv=3).partial_fit(X, y)
    assert not hasattr(StopRegressor(loss=Huber(1.0)), "partial_fit")


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.uint8])
@pytest.mark.parametrize(
    "model",
    [
        StopRegressor(stop=50),
        StopRegressor(loss=Huber(9.0), stop=1),
        KernelStopRegressor(n_centers=9),
    ],
    ids=["spectral", "descent", "kernel"],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_mapped_file_is_read_in_blocks(dtype, model, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 99, (40_000, 200), np.uint8).astype(dtype)
    X[:, 1:] //= 9
    y = X[:, 0] + rng.standard_normal(len(X))
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    with threadpool_limits(1):  # each thread holds a block
        assert peak_megabytes(lambda: model.fit(mapped, y).predict(mapped)) < 8e-6 * X.size * 0.7
    predictions = model.predict(mapped[:99])
    assert type(predictions) is np.ndarray
    assert_allclose(predictions, model.fit(X, y).predict(X[:99]), rtol=1e-6)


def test_chunks_from_several_threads_all_count():
    X, y, _ = awkward_rows(4_000)
    model = StopRegressor(stop=90)

    def add(first):
        return model.partial_fit(X[first : first + 100], y[first : first + 100]).predict(X[:1])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(0, 4_000, 100)))
    assert_close(model.coef_, StopRegressor(stop=90).fit(X, y).coef_, 1e-9)
