"""Learned rates: what they gain, that their scores are honest, and which inputs they take."""

import re

import dask.array as da
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LassoCV
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, TimeSeriesSplit

from benchmarks import datasets
from stopwise import KernelStopClassifier, KernelStopRegressor, StopClassifier, StopRegressor
from stopwise.losses import Huber, Quantile
from stopwise.schedules import Constant
from tests.oracles import outputs, peak_megabytes

LEARNED = StopRegressor(feature_rates="learn")
KERNEL = KernelStopRegressor(feature_rates="learn")
on_noise = pytest.mark.filterwarnings("ignore:The model is a constant")


def make(model=LEARNED, n_rows=120, seed=0):
    """Return twelve columns, of which only the first two matter."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 12))
    y = 2 * X[:, 0] - X[:, 1] + rng.normal(0, 0.7, n_rows)
    return X, np.digitize(y, [-1, 1]) if is_classifier(model) else y


def learning(model):
    return clone(model).set_params(feature_rates="learn")


def test_a_sparse_truth_is_fitted_better_than_by_the_lasso():
    data = datasets.few_useful(150, 400, 5)
    assert data.error(clone(LEARNED).fit(*data[:2])) < data.error(LassoCV().fit(*data[:2]))


def test_a_dense_truth_keeps_equal_rates():
    data = datasets.few_useful(100, 300, 300)
    assert_allclose(clone(LEARNED).fit(*data[:2]).feature_rates_, 1)


def test_a_kernel_finds_the_columns_that_matter():
    X = np.random.default_rng(0).standard_normal((700, 20))
    y = np.sin(X[:, 0]) * X[:, 1] + X[:, 0] + np.random.default_rng(1).normal(0, 0.2, 700)
    model = clone(KERNEL).fit(X[:300], y[:300])
    assert model.feature_rates_[:2].sum() > 0.95 * 20
    assert np.mean((model.predict(X[300:]) - y[300:]) ** 2) < 2.5 * 0.2**2


def test_a_kernel_finds_a_small_difference_of_columns_among_columns_of_noise():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((600, 40)), rng.standard_normal(600)
    X[:, 1] = X[:, 0] + 0.01 * y
    y += rng.normal(0, 0.1, 600)
    model = clone(KERNEL).fit(X[:200], y[:200])
    assert model.feature_rates_[:2].sum() > 0.95 * 40
    assert model.score(X[200:], y[200:]) > 0.9


def test_a_kernel_learns_rates_with_the_users_schedule():
    X, y = make()
    X[:, 2:] += 3 * X[:, [2]]
    model = clone(KERNEL).set_params(schedule=Constant(1.5)).fit(X, y)
    assert model.feature_rates_.argmax() == 0


MODELS = [
    StopRegressor(),
    StopRegressor(engine="krylov"),
    StopRegressor(engine="descent", max_steps=500),
    StopRegressor(fit_intercept=False, ridge=1e-3, cv=TimeSeriesSplit(3)),
    StopRegressor(stop=300),
    StopRegressor(scoring="neg_mean_absolute_error"),
    StopRegressor(loss=Huber(1.0)),
    StopRegressor(loss=Quantile(0.7)),
    StopClassifier(),
    StopClassifier(loss="squared", class_weight="balanced"),
    StopClassifier(loss="smooth_hinge", scoring="accuracy"),
    KernelStopRegressor(),
    KernelStopRegressor(gamma="search"),
    KernelStopRegressor(kernel="laplacian"),
    KernelStopRegressor(kernel="additive"),
    KernelStopRegressor(kernel="linear"),
    KernelStopRegressor(kernel="polynomial"),
    KernelStopRegressor(kernel="ntk"),
    KernelStopRegressor(kernel=rbf_kernel),
    KernelStopRegressor(loss=Huber(1.0)),
    KernelStopRegressor(kernel="matern", n_centers=40),
    KernelStopClassifier(),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: re.sub(r" at 0x\w+", "", repr(model)))
def test_the_useful_columns_are_found_in_any_units_and_storage(model):
    (X, y), (new, _) = make(model, n_rows=80), make(seed=1)
    units = 2.0 ** np.arange(-24, 24, 4)
    plain, other = learning(model).fit(X, y), learning(model).fit(sparse.csr_array(X * units), y)
    assert set(np.argsort(plain.feature_rates_)[-2:]) == {0, 1}
    assert_allclose(plain.feature_rates_.mean(), 1)
    assert_allclose(other.feature_rates_, plain.feature_rates_, atol=2e-3)
    assert_allclose(outputs(other, new * units), outputs(plain, new), atol=2e-2)


@pytest.mark.parametrize("seed", range(3))
def test_a_linear_truth_gives_no_rate_to_a_kernels_useless_or_constant_columns(seed):
    """Giving them the rate would widen the kernel along the useful ones, and so suit this truth."""
    X, y = make(n_rows=300, seed=seed)
    X[:, 5] = 7
    assert clone(KERNEL).fit(X, y).feature_rates_[:2].sum() > 0.9 * 12


def test_a_kernel_finds_the_group_that_matters():
    X, y = make()
    model = clone(KERNEL).set_params(feature_groups=[0] * 2 + [1] * 7 + [2] * 3).fit(X, y)
    assert 2 * model.feature_rates_[0] > 0.9 * 12


def test_a_kernels_rates_ignore_rows_of_little_weight():
    X, y = make(n_rows=400)
    y[120:] = 3 * X[120:, 7]
    model = clone(KERNEL).fit(X, y, np.where(np.arange(400) < 120, 1, 1e-4))
    assert model.feature_rates_[:2].sum() > 0.9 * 12


def test_a_robust_kernels_rates_ignore_outliers():
    X, y = make(n_rows=200)
    y[::20] = 1e4 * X[::20, 7]
    model = clone(KERNEL).set_params(loss=Huber(1.0)).fit(X, y)
    assert set(np.argsort(model.feature_rates_)[-2:]) == {0, 1}


def test_a_kernel_in_single_precision_learns_rates():
    def rounded(X, Z):
        return rbf_kernel(X, Z).astype(np.float32)

    assert clone(KERNEL).set_params(kernel=rounded).fit(*make()).feature_rates_[:2].sum() > 0.9 * 12


@on_noise
def test_a_kernel_on_pure_noise_gets_no_score():
    scores = []
    for rng in map(np.random.default_rng, range(10)):
        X, y = rng.standard_normal((100, 200)), rng.standard_normal(100)
        scores.append(r2_score(y, clone(KERNEL).fit(X, y).held_out_predictions_))
    assert np.mean(scores) < 0.03


@on_noise
def test_pure_noise_gets_no_score_and_intervals_that_cover():
    scores, covered = [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, y = rng.standard_normal((400, 2_000)), rng.standard_normal(400)
        model = clone(LEARNED).fit(X[:100], y[:100])
        lower, upper = model.predict_interval(X[100:])
        scores.append(r2_score(y[:100], model.held_out_predictions_))
        covered.append(np.mean((lower <= y[100:]) & (y[100:] <= upper)))
    assert np.mean(scores) < 0.03
    assert np.mean(covered) > 0.85


@on_noise
def test_replicates_in_a_group_do_not_teach_each_others_rates():
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(60, 300)), rng.normal(size=60), np.repeat(np.arange(60), 3)
    model = clone(LEARNED).fit(
        X[groups] + rng.normal(0, 0.05, (180, 300)), y[groups], groups=groups
    )
    assert r2_score(y[groups], model.held_out_predictions_) < 0.1


@pytest.mark.parametrize("model", [LEARNED, KERNEL], ids=repr)
def test_held_out_rows_are_predicted_with_rates_from_the_other_rows(model):
    """With one split, that is a fit on its training rows, which has the others as validation."""
    (X, y), train, test = make(), np.arange(80), np.arange(80, 120)
    for part in train, test:  # so that both fits standardise alike
        X[part] = (X[part] - X[part].mean(axis=0)) / X[part].std(axis=0)
    whole = clone(model).set_params(cv=[(train, test)], average=False).fit(X, y)
    alone = clone(model).set_params(average=False)
    alone.fit(X[train], y[train], X_val=X[test], y_val=y[test])
    assert_allclose(whole.feature_rates_, alone.feature_rates_, atol=1e-6)
    assert_allclose(whole.held_out_predictions_[test], alone.predict(X[test]), atol=1e-2)
    assert np.isnan(whole.held_out_predictions_[train]).all()


def test_the_model_is_an_ordinary_fit_with_its_rates():
    X, y = make()
    model = clone(LEARNED).set_params(average=False).fit(X := X * np.arange(1, 13) + 50, y)
    rates = model.feature_rates_ / X.var(axis=0)
    given = StopRegressor(feature_rates=rates, stop=model.stop_, schedule=model.schedule_).fit(X, y)
    assert_allclose(model.coef_, given.coef_, atol=1e-9)
    assert_allclose(model.path_.predict(X, model.stop_), given.predict(X), atol=1e-8)
    assert "rates were learned" in str(model.stability())


@pytest.mark.parametrize("n_rows", [60, 600])
def test_weights_act_as_repeated_rows(n_rows):
    (X, y), counts = make(n_rows=n_rows), np.arange(n_rows) % 4
    folds, rows = np.arange(n_rows) // 4 % 3, np.repeat(np.arange(n_rows), counts)

    def model(labels):
        cv = [(labels != fold, labels == fold) for fold in range(3)]
        return clone(LEARNED).set_params(cv=cv, average=False)

    assert_allclose(
        model(folds).fit(X, y, counts).coef_,
        model(folds[rows]).fit(X[rows], y[rows]).coef_,
        atol=1e-5,
    )


@pytest.mark.parametrize("n_targets", [0, 2, 12])
def test_streams_and_dask_arrays_learn_what_rows_in_memory_do(n_targets):
    X, y = make(n_rows=300)
    if n_targets:
        noise = np.random.default_rng(1).standard_normal((300, n_targets))
        y = X[:, :n_targets] + noise + 30
    groups = np.arange(12) // 4 if n_targets > 2 else None
    model, X = clone(LEARNED).set_params(cv=KFold(4), feature_groups=groups), X + 100
    in_memory, lazy = clone(model).fit(X, y), clone(model).fit(da.from_array(X, 70), y)
    assert_allclose(lazy.feature_rates_, in_memory.feature_rates_, atol=1e-3)
    assert_allclose(lazy.predict(X), in_memory.predict(X), atol=1e-3)
    stream = model.set_params(cv=None)
    for rows in np.array_split(np.arange(300), 3):
        stream.partial_fit(X[rows], y[rows])
    assert_allclose(stream.predict(X), clone(stream).fit(da.from_array(X, 70), y).predict(X), 1e-6)


def test_a_kernel_on_a_dask_array_refuses_rates():
    X, y = make()
    with pytest.raises(ValueError, match="feature_rates need the rows in memory"):
        clone(KERNEL).fit(da.from_array(X, 50), y)


def on_tensors(X, Z):
    return torch.exp(-torch.cdist(X, Z, p=1) / 12)


def test_a_callable_kernel_is_given_tensors_if_x_is_one():
    model = clone(KERNEL).set_params(kernel=on_tensors).fit(*map(torch.tensor, make()))
    assert set(np.argsort(np.asarray(model.feature_rates_))[-2:]) == {0, 1}


@pytest.mark.parametrize(
    "model", [LEARNED, KERNEL, KernelStopRegressor(kernel="additive")], ids=repr
)
def test_tensors_learn_what_arrays_do(model):
    X, y = make()
    on_device = learning(model).fit(torch.tensor(X), torch.tensor(y))
    assert_allclose(
        on_device.predict(torch.tensor(X)), learning(model).fit(X, y).predict(X), atol=1e-3
    )


def test_sparse_rows_stay_sparse():
    X = sparse.random_array((2_000, 40_000), density=2e-4, rng=0, format="csr")
    X = sparse.hstack([np.random.default_rng(0).standard_normal((2_000, 1)), X], format="csr")
    y = X[:, [0]].toarray()[:, 0] + np.random.default_rng(1).standard_normal(2_000)
    model = clone(LEARNED).set_params(cv=2)
    assert peak_megabytes(lambda: model.fit(X, y), warm_up=False) < 640 / 2
    assert model.feature_rates_.argmax() == 0


def test_a_large_kernel_learns_on_a_sample_of_its_rows():
    X, y = make(n_rows=4_000)
    model = clone(KERNEL).set_params(n_centers=50, cv=2).fit(X, y)
    assert r2_score(y, model.held_out_predictions_) > 0.89  # the truth has 0.91


@on_noise
@pytest.mark.parametrize("model", [LEARNED, KERNEL], ids=repr)
def test_constant_columns_and_targets_are_harmless(model):
    X, y = make()
    X[:, 5], X[:, 6] = 0, 1e9
    assert clone(model).fit(X, y).score(X, y) > 0.85
    assert_allclose(clone(model).fit(X, np.full(120, 3.0)).predict(X), 3, rtol=1e-12)


@pytest.mark.filterwarnings("ignore:The held-out error was still falling")  # as copies hide noise
def test_rows_are_not_duplicates_just_in_the_columns_that_are_kept():
    X, _ = make(n_rows=100)
    X[:, 0] = np.arange(100) % 20
    y = X[:, 0] + np.random.default_rng(1).normal(0, 0.1, 100)
    assert clone(KERNEL).fit(X, y).diagnostics_ == []
    rows = np.r_[:50, :50]
    found, given = (clone(KERNEL).fit(X[rows], y[rows], groups=own) for own in (None, rows))
    assert_allclose(found.predict(X), given.predict(X))
