"""Several targets, each with rates of its own."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold

from benchmarks import datasets
from stopwise import KernelStopRegressor, StopRegressor, load, save
from stopwise._solve.rates import candidates
from stopwise.losses import Huber
from tests.oracles import peak_megabytes

pytestmark = pytest.mark.filterwarnings("ignore:The model is a constant")


def make(n_targets, n_groups=3, n_rows=150, seed=0):
    """Return groups of eight columns, and targets that use them in turn."""
    rng, groups = np.random.default_rng(seed), np.arange(8 * n_groups) // 8
    X = rng.standard_normal((n_rows, len(groups)))
    coef = rng.choice([-0.5, 0.5], (n_targets, len(groups)))
    coef *= groups == np.arange(n_targets)[:, None] % n_groups
    return X + 10, X @ coef.T + rng.standard_normal((n_rows, n_targets)), groups


@pytest.mark.parametrize("stop", ["auto", [50, 500, 5_000]])
@pytest.mark.parametrize(
    "model", [StopRegressor(), KernelStopRegressor(kernel="laplacian")], ids=repr
)
def test_a_few_targets_are_fitted_as_each_is_alone(model, stop):
    X, y, groups = make(3)
    model = clone(model).set_params(feature_rates="learn", feature_groups=groups, stop=stop)
    model.fit(X, y)
    for target in range(3):
        alone = clone(model).set_params(stop=stop if stop == "auto" else stop[target])
        alone.fit(X, y[:, target])
        assert_allclose(model.predict(X)[:, target], alone.predict(X), atol=1e-9)
        assert_allclose(model.intercept_[target], alone.intercept_, atol=1e-9)
        assert_allclose(model.feature_rates_[target], alone.feature_rates_)
        assert_allclose(model.held_out_predictions_[:, target], alone.held_out_predictions_)
        assert model.stop_[target] == alone.stop_
        assert_allclose(model.schedule_[target].rate, alone.schedule_.rate)
        own = model.path_.steps.searchsorted(alone.path_.steps)
        assert_allclose(model.path_.losses[own, target], alone.path_.losses)
        assert_allclose(model.step_weights_[own, target], alone.step_weights_)
        if stop == "auto":
            assert_allclose(model.predict_interval(X)[0][:, target], alone.predict_interval(X)[0])


def test_targets_can_share_their_rates():
    X, y, groups = make(2)
    model = StopRegressor(feature_rates="learn", feature_groups=groups, per_target=False).fit(X, y)
    assert model.feature_rates_.shape == (3,)
    assert model.path_.coef(model.stop_).shape == (2, 24)


@pytest.mark.parametrize(
    ("model", "n_groups"),
    [
        (StopRegressor(), 3),
        (StopRegressor(), 6),
        (StopRegressor(average=True, fit_intercept=False, cv=3), 3),
        (StopRegressor(loss=Huber(2.0)), 3),
        (KernelStopRegressor(), 3),
    ],
    ids=repr,
)
def test_many_targets_find_their_groups(model, n_groups):
    X, y, groups = make(36, n_groups)
    model = clone(model).set_params(feature_rates="learn", feature_groups=groups).fit(X - 10, y)
    own = model.feature_rates_[np.arange(36), np.arange(36) % n_groups]
    assert_array_equal(own, model.feature_rates_.max(axis=1))  # a useless group may tie with it
    assert own.mean() > n_groups / 2
    assert_allclose(model.feature_rates_.mean(axis=1), 1)
    assert_allclose(model.step_weights_.sum(axis=0), 1)


def test_each_of_many_targets_has_the_best_of_true_refits_on_subsets_of_groups():
    X, y, groups = make(20, n_groups=2)
    X = X / X.std(axis=0)
    model = StopRegressor(feature_rates="learn", feature_groups=groups, cv=KFold(5)).fit(X, y)
    subsets = groups >= 0, groups == 0, groups == 1
    refits = [StopRegressor(cv=KFold(5)).fit(X[:, subset], y) for subset in subsets]
    errors = np.array([(refit.held_out_predictions_ - y) ** 2 for refit in refits])
    predictions = [refit.predict(X[:, own]) for refit, own in zip(refits, subsets, strict=True)]
    assert_allclose(
        model.predict(X), np.choose(errors.sum(axis=1).argmin(axis=0), predictions), atol=1e-5
    )
    for others, fold in KFold(5).split(X):
        chosen = errors[:, others].sum(axis=1).argmin(axis=0)
        expected = np.choose(chosen, [refit.held_out_predictions_[fold] for refit in refits])
        assert_allclose(model.held_out_predictions_[fold], expected, atol=1e-5)


@pytest.mark.parametrize("has_validation", [False, True])
@pytest.mark.parametrize("n_groups", [2, 5])
def test_batches_of_targets_change_nothing(n_groups, has_validation, monkeypatch):
    X, y, groups = make(1_200, n_groups, n_rows=100)
    held_out = {"X_val": X[70:], "y_val": y[70:]} if has_validation else {}
    whole = StopRegressor(feature_rates="learn", feature_groups=groups)
    batched = clone(whole)
    whole.fit(X[:70], y[:70], **held_out)
    monkeypatch.setattr(candidates, "_SMALLEST_BATCH", 300)
    batched.fit(X[:70], y[:70], **held_out)
    for name in "feature_rates_", "coef_", "stop_", "held_out_predictions_":
        assert_allclose(getattr(batched, name), getattr(whole, name), atol=1e-9)
    assert_allclose(batched.predict_interval(X), whole.predict_interval(X), atol=1e-9)


def test_many_targets_need_only_a_few_copies_of_y():
    X, y, groups = make(16_000, n_groups=2, n_rows=300)
    model = StopRegressor(feature_rates="learn", feature_groups=groups)
    assert peak_megabytes(lambda: model.fit(X, y)) < 7 * y.nbytes / 1e6


@pytest.mark.parametrize("n_groups", [3, 8])
def test_choosing_rates_does_not_flatter_the_score_on_noise(n_groups):
    (X, _, groups), y = make(1, n_groups), np.random.default_rng(1).standard_normal((150, 200))
    with pytest.warns(UserWarning, match="constant for \\d+ of 200 targets") as caught:
        model = StopRegressor(feature_rates="learn", feature_groups=groups).fit(X, y)
    assert f"for {np.sum(~model.coef_.any(axis=1))} of" in str(caught[0].message)
    assert r2_score(y, model.held_out_predictions_) < 0


def test_the_held_out_score_and_intervals_hold_on_new_rows():
    data, groups = datasets.bands([5, 20, 60], 200, 300), np.repeat([0, 1, 2], [5, 20, 60])
    model = StopRegressor(feature_rates="learn", feature_groups=groups, cv=KFold(6))
    score = model.fit(data.X, data.y).score(data.X_test, data.y_test)
    assert score > 0.02 + StopRegressor(cv=KFold(6)).fit(*data[:2]).score(*data[2:])
    assert -0.03 < r2_score(data.y, model.held_out_predictions_) - score < 0
    lower, upper = model.predict_interval(data.X_test)
    assert 0.89 < np.mean((lower <= data.y_test) & (data.y_test <= upper)) < 0.92


def test_validation_rows_choose_the_rates():
    X, y, groups = make(12, n_rows=300)
    model = StopRegressor(feature_rates="learn", feature_groups=groups)
    model.fit(X[:100], y[:100], X_val=X[100:], y_val=y[100:])
    assert_array_equal(model.feature_rates_.argmax(axis=1), np.arange(12) % 3)
    assert np.isnan(model.held_out_predictions_).all()
    assert 1.5 < np.mean(model.predict_interval(X)[1] - model.predict(X)) < 1.9


@pytest.mark.parametrize("n_targets", [2, 12])
def test_validation_rows_choose_the_same_rates_for_a_dask_array(n_targets):
    X, y, groups = make(n_targets)
    model = StopRegressor(feature_rates="learn", feature_groups=groups)
    held_out = {"X_val": X[100:], "y_val": y[100:]}
    chunked = clone(model).fit(da.from_array(X[:100], (40, -1)), y[:100], **held_out)
    model.fit(X[:100], y[:100], **held_out)
    assert_allclose(chunked.feature_rates_, model.feature_rates_, atol=1e-4)
    assert_allclose(chunked.predict_interval(X), model.predict_interval(X), atol=1e-4)


def test_what_is_not_kept_says_so():
    model = StopRegressor(feature_rates="learn").fit(*make(2)[:2])
    for read in lambda: model.path_.coef(1), lambda: model.alpha_:
        with pytest.raises(AttributeError, match="each target has learned its own rates"):
            read()


@pytest.mark.parametrize("n_targets", [1, 2, 12])
@pytest.mark.parametrize(
    "model",
    [
        StopRegressor(),
        KernelStopRegressor(kernel="laplacian"),
        KernelStopRegressor(kernel="additive", n_centers=30),
    ],
    ids=repr,
)
def test_a_file_keeps_the_rates(model, n_targets, tmp_path):
    X, y, groups = make(n_targets, n_rows=60)
    model = clone(model).set_params(
        feature_rates="learn", feature_groups=np.array(list("cab"))[groups]
    )
    save(model.fit(X, y), tmp_path / "model")
    loaded = load(tmp_path / "model")
    for method in filter(lambda name: hasattr(model, name), ["predict_interval", "predict_groups"]):
        assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    for name in "feature_rates_", "stop_", "step_weights_", "feature_groups":
        assert_array_equal(getattr(loaded, name), getattr(model, name))
    assert repr(loaded.schedule_) == repr(model.schedule_)
