"""The descent engine, against a literal loop, true refits and penalised solutions."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.integrate import solve_ivp
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, ShuffleSplit
from threadpoolctl import threadpool_info, threadpool_limits

from stopwise import StopClassifier, StopRegressor, losses
from stopwise import schedules as s
from tests.oracles import (
    EVERY_LOSS,
    assert_close,
    every_schedule,
    kernel_features,
    make_data,
    make_task,
    name_of,
    outputs,
    peak_megabytes,
    slopes_of,
    walk,
)

every_loss = pytest.mark.parametrize("loss", EVERY_LOSS, ids=name_of)
every_form = pytest.mark.parametrize("form", ["dense", "sparse", "kernel"])
short_paths = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def in_form(form, loss, shape="tall"):
    """Return the rows, their explicit features, targets, weights and an estimator."""
    X, y, weights, linear, kernel = make_task(loss, shape)
    if form == "kernel":
        model = kernel(loss=loss, gamma=0.3, engine="descent")
        return X, kernel_features(rbf_kernel(X, gamma=0.3)), y, weights, model
    rows = sparse.csr_array(X) if form == "sparse" else X
    return rows, X, y, weights, linear(loss=loss, engine="descent")


@every_loss
@every_form
@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize(("ridge", "momentum"), [(0, False), (0.05, False), (0, True)])
def test_iterates_match_a_literal_loop(loss, form, shape, ridge, momentum):
    X, features, y, weights, model = in_form(form, loss, shape)
    schedule = s.Polynomial(0.9, 0.1, relative=True)
    model.set_params(stop=57, schedule=schedule, ridge=ridge, momentum=momentum)
    found = outputs(model.set_params(fit_intercept=False).fit(X, y, weights), X)
    zero, rates = np.zeros((len(features.T), *found.shape[1:])), model.schedule_.rates(57)
    assert_close(
        found, features @ walk(features, y, loss, rates, zero, weights, ridge, momentum), 1e-9
    )
    top = np.linalg.eigvalsh((features.T * weights / weights.sum()) @ features)[-1]
    assert_allclose(rates[0], 0.9 / (loss.smoothness * top + ridge), rtol=1e-8)


@pytest.mark.parametrize("schedule", every_schedule(), ids=name_of)
def test_every_schedule_and_checkpoint_from_a_start(schedule):
    loss = losses.Multinomial()
    X, y, *_ = make_task(loss)
    start = np.random.default_rng(0).standard_normal((3, 7))
    model = StopClassifier(stop=200, schedule=schedule, fit_intercept=False)
    path = model.fit(X, y, coef_init=start).path_
    assert {*range(17), 20, 25, 50, 100, 200} <= set(path.steps)
    for k in path.steps[::4].astype(int):
        assert_close(path.coef(k), walk(X, y, loss, model.schedule_.rates(k), start.T).T, 1e-9)


def test_a_flow_is_integrated_also_within_a_chain():
    loss = losses.Logistic()
    X, y, *_ = make_task(loss)
    schedule = s.Chain([(s.Constant(0.3), 2), (s.Flow(5.0), math.inf)])
    model = StopClassifier(stop=6, schedule=schedule, fit_intercept=False).fit(X, y)

    def velocity(_, coef):
        return -slopes_of(loss, y, X @ coef) @ X / len(y)

    start = walk(X, y, loss, [0.3, 0.3], np.zeros(7))
    flow = solve_ivp(velocity, (0, 20), start, "Radau", rtol=1e-11, atol=1e-13)
    assert_close(model.coef_[0], flow.y[:, -1], 1e-9)


@every_form
@pytest.mark.parametrize("schedule", [s.Cosine(1, 90, relative=True), s.Flow(1, relative=True)])
def test_the_squared_loss_matches_the_spectral_engine(form, schedule):
    X, _, y, weights, model = in_form(form, losses.Squared())
    model.set_params(stop=[7, 13], schedule=schedule, ridge=0.01)
    exact = clone(model).set_params(engine="spectral").fit(X, y + 5, weights)
    assert_close(model.fit(X, y + 5, weights).predict(X), exact.predict(X), 1e-9)
    assert_close(model.intercept_, exact.intercept_, 1e-8)


@pytest.mark.parametrize("loss", [losses.Logistic(), losses.Multinomial()], ids=name_of)
@every_form
@pytest.mark.parametrize("params", [{"stop": 10**9}, {"stop": math.inf, "momentum": True}])
def test_a_long_run_with_a_ridge_reaches_the_penalised_solution(loss, form, params):
    X, features, y, weights, model = in_form(form, loss)
    model.set_params(ridge=0.02, **params).fit(X, y, weights)
    peer = LogisticRegression(C=1 / (0.02 * weights.sum()), solver="newton-cholesky", tol=1e-13)
    assert_close(
        model.predict_proba(X), peer.fit(features, y, weights).predict_proba(features), 1e-8
    )
    assert model.stop_ == params["stop"]
    assert model.path_.horizon == math.inf


@short_paths
@every_loss
@every_form
@pytest.mark.parametrize("momentum", [False, True])
def test_held_out_predictions_are_true_refits(loss, form, momentum):
    X, _, y, weights, model = in_form(form, loss)
    # These folds hold some rows out twice, and some never.
    splits = list(ShuffleSplit(3, test_size=0.3, random_state=0).split(y))
    model.set_params(cv=splits, momentum=momentum, max_steps=30).fit(X, y, weights)
    k = model.path_.steps[-1]
    refit = clone(model).set_params(cv=None, stop=k, schedule=model.schedule_)
    totals, counts, pooled = np.zeros_like(model.held_out_predictions_), np.zeros(len(y)), 0
    for train, test in splits:
        scores = outputs(refit.fit(X[train], y[train], weights[train]), X[test])
        totals[test] += scores
        counts[test] += 1
        if isinstance(loss, losses.Logistic | losses.Multinomial):
            pooled += weights[test] @ loss.value(y[test], scores)
    assert_close(model.path_.held_out(k), (totals.T / np.where(counts, counts, np.nan)).T, 1e-9)
    if pooled:
        assert_allclose(model.path_.losses[-1], pooled / (weights @ counts))
    assert_close(refit.fit(X, y, weights).intercept_, model.path_.intercept(k), 1e-9)


@every_loss
@pytest.mark.parametrize("has_start", [False, True])
def test_step_zero_has_the_best_constant(loss, has_start):
    X, y, weights, linear, _ = make_task(loss)
    start = np.linspace(-1, 1, 7) if has_start else None
    model = linear(loss=loss, stop=0, engine="descent").fit(X, y, weights, coef_init=start)
    assert_allclose(weights @ slopes_of(loss, y, outputs(model, X)), 0, atol=1e-9)


@every_loss
@every_form
def test_integer_weights_are_repeated_rows_and_units_do_not_matter(loss, form):
    X, _, y, _, model = in_form(form, loss)
    model.set_params(stop=25, momentum=True)
    counts = np.arange(len(y)) % 4
    rows = np.repeat(np.arange(len(y)), counts)
    expected = outputs(model.fit(X[rows], y[rows]), X)
    assert_close(outputs(model.fit(X, y, counts), X), expected, 1e-9)
    if form != "kernel":
        for unit in 1e-6, 1e3:
            assert_close(outputs(model.fit(X * unit, y, counts), X * unit), expected, 1e-9)


@every_form
def test_large_offsets_change_nothing(form):
    X, y, _, linear, kernel = make_task(losses.Logistic())
    X, model = np.round(8 * X), kernel(gamma=0.01) if form == "kernel" else linear()
    moved = sparse.csr_array(X + 1e9) if form == "sparse" else X + 1e9
    assert_close(outputs(model.fit(moved, y), moved), outputs(model.fit(X, y), X), 1e-7)


def test_the_linear_kernel_is_the_linear_model():
    X, y, weights, linear, kernel = make_task(losses.Multinomial())
    expected, found = linear().fit(X, y, weights), kernel(kernel="linear").fit(X, y, weights)
    assert found.stop_ == expected.stop_
    assert_close(found.predict_proba(X), expected.predict_proba(X), 1e-7)
    assert_close(X @ X.T @ found.dual_coef_ + found.intercept_, expected.decision_function(X), 1e-7)


def test_blocks_of_rows_and_threads_do_not_change_the_result():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((6_000, 4)) + 3
    y = np.argmax(X @ rng.standard_normal((4, 8)) / 2 + rng.gumbel(size=(6_000, 8)), axis=1)
    with threadpool_limits(3):
        before = threadpool_info()
        dense = StopClassifier().fit(X, y)
        assert threadpool_info() == before
    with threadpool_limits(1):
        as_sparse = StopClassifier().fit(sparse.csr_array(X), y)
    assert_close(dense.held_out_predictions_, as_sparse.held_out_predictions_, 1e-7)
    assert_allclose(dense.path_.losses, as_sparse.path_.losses, rtol=1e-9)
    # Dense X with few columns is stored, in place of every checkpoint's predictions.
    paths = [model._solution.curve.path for model in (dense, as_sparse)]
    assert len(pickle.dumps(paths[0])) < len(pickle.dumps(paths[1])) / 4


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize(
    "params", [{}, {"stop": 3}, {"stop": 3, "schedule": s.Flow(1.0)}, {"momentum": False}]
)
def test_constant_columns_give_the_prior(params):
    model = StopClassifier(**params).fit(np.full((20, 2), 3.0), np.arange(20) < 5)
    assert_allclose(model.predict_proba([[0, 9]]), [[0.75, 0.25]])


def test_the_path_gives_iterates_only_at_its_checkpoints():
    X, y, *_ = make_task(losses.Logistic())
    path = StopClassifier(stop=123).fit(X, y).path_
    with pytest.raises(ValueError, match="nearest are 100 and 110"):
        path.coef(101)
    with pytest.raises(ValueError, match="past this path's horizon, 123"):
        path.coef(124)


def test_memory_does_not_grow_with_the_number_of_steps():
    X, y = np.random.default_rng(0).standard_normal((20, 500)), np.arange(20) % 2
    peak = peak_megabytes(lambda: StopClassifier(stop=3_000).fit(X, y))
    assert peak < 3_000 * X[0].nbytes / 5e6
    with pytest.raises(MemoryError, match="Descent with"):
        StopClassifier(memory_limit=1e5).fit(X, y)


def test_a_summable_schedule_settles_short_of_the_minimum():
    loss = losses.Huber(0.4)
    X, y, _ = make_data("tall")
    schedule = s.Exponential(0.1, 0.8)
    model = StopRegressor(loss=loss, schedule=schedule, stop=math.inf, fit_intercept=False)
    expected = walk(X, y, loss, schedule.rates(500), np.zeros((7, 2)))
    assert_close(model.fit(X, y).coef_, expected.T, 1e-12)


@every_loss
@every_form
@pytest.mark.parametrize("momentum", [False, True])
def test_a_diverging_schedule_names_the_limit(loss, form, momentum):
    X, _, y, _, model = in_form(form, loss)
    model.set_params(schedule=s.Constant(100, relative=True), momentum=momentum, stop=20)
    with pytest.raises(ValueError, match=f"diverges.* which is {1.333 if momentum else 2} with"):
        model.fit(X, y)
    with pytest.raises(ValueError, match=r"diverges.*held-out refits included"):
        model.set_params(stop="cv", cv=KFold(8)).fit(X, y)
