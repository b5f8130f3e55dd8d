"""Conjugate gradients, and coefficients that must not be negative."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse.linalg import aslinearoperator, lsqr
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, cross_val_predict

import stopwise
from benchmarks import datasets
from examples import deblurring
from stopwise import KernelStopRegressor, StopClassifier, StopRegressor, theory
from stopwise.schedules import Chain, ConjugateGradient, Constant
from stopwise.stopping import Discrepancy
from tests.oracles import kernel_features

CG = ConjugateGradient()


def draw(n=60, p=12, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * np.geomspace(1, 0.2, p) + 1
    return X, X @ rng.normal(size=p) + 0.5 * rng.normal(size=n)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array, aslinearoperator])
@pytest.mark.parametrize("ridge", [0, 0.05])
def test_each_step_is_that_of_lsqr(stored, ridge):
    X, y = draw()
    model = StopRegressor(schedule=CG, stop=5, ridge=ridge, fit_intercept=False).fit(stored(X), y)
    for k in range(1, 6):
        expected = lsqr(X, y, math.sqrt(60 * ridge), 0, 0, 0, k)[0]
        assert_allclose(model.path_.coef(k), expected, rtol=1e-7)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("shape", [(60, 12), (20, 50)])
def test_steps_and_folds_are_those_of_partial_least_squares(shape):
    X, y = draw(*shape)
    path = StopRegressor(schedule=CG, cv=KFold(4)).fit(X, np.column_stack([y, y**2])).path_
    for k in 1, 4, 9:
        peer = PLSRegression(k, scale=False)
        assert_allclose(path.predict(X + 1, k)[:, 1], peer.fit(X, y**2).predict(X + 1))
        assert_allclose(path.held_out(k)[:, 0], cross_val_predict(peer, X, y, cv=KFold(4)))


def test_many_components_of_ill_conditioned_spectra(data_folder):
    X, y = datasets.read(data_folder, "tecator")
    ours = StopRegressor(schedule=CG, stop=25).fit(X, y[:, 1]).predict(X)
    assert_allclose(ours, PLSRegression(25, scale=False).fit(X, y[:, 1]).predict(X), rtol=1e-6)


@pytest.mark.parametrize("shape", [(60, 12), (20, 50)])
def test_the_limit_is_least_squares_from_the_start(shape):
    (X, y), start = draw(*shape), np.ones(shape[1])
    X[:, 1] = X[:, 0]
    model = StopRegressor(schedule=CG, stop=math.inf, fit_intercept=False).fit(
        X, y, coef_init=start
    )
    assert_allclose(model.coef_, start + np.linalg.pinv(X) @ (y - X @ start), atol=1e-9)
    assert not StopRegressor(schedule=CG).fit(X, np.ones(len(y))).coef_.any()


def test_weights_kernels_streams_and_files(tmp_path):
    (X, y), counts, params = draw(), np.arange(60) % 3, {"schedule": CG, "stop": 4, "ridge": 0.01}
    expected = StopRegressor(**params).fit(X.repeat(counts, 0), y.repeat(counts)).predict(X)
    stopwise.save(StopRegressor(**params).fit(X, y, counts), tmp_path / "model")
    assert_allclose(stopwise.load(tmp_path / "model").predict(X), expected)
    assert_allclose(StopRegressor(**params).partial_fit(X, y, counts).predict(X), expected)
    features = kernel_features(rbf_kernel(X, gamma=0.2))
    kernel = KernelStopRegressor(gamma=0.2, **params).fit(X, y, counts)
    assert_allclose(
        kernel.predict(X), StopRegressor(**params).fit(features, y, counts).predict(features)
    )


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        (StopRegressor(engine="krylov"), {}),
        (StopRegressor(feature_rates="learn", intervals="adaptive"), {}),
        (StopRegressor(), dict(zip(["X_val", "y_val"], (a[200:] for a in draw(300)), strict=True))),
        (KernelStopRegressor(gamma="search"), {}),
    ],
)
def test_held_out_rules_stop_it(model, arguments):
    X, y = draw(300)
    model.set_params(schedule=CG).fit(X[:200], y[:200], **arguments)
    assert model.engine_ == "conjugate"
    assert np.mean((model.predict(X[200:]) - y[200:]) ** 2) < 0.36


def test_the_discrepancy_rule_takes_about_the_products_of_cgls():
    _, seen = deblurring.blurred(48)
    stop, picture = deblurring.by_conjugate_gradients(ours := deblurring.Blur(48), seen)
    step, expected = deblurring.by_cgls(theirs := deblurring.Blur(48), seen)
    assert 0.9 * step <= stop <= step  # rounding delays the loop, which does not orthogonalise
    assert_allclose(picture, expected, atol=0.01)
    assert ours.n_products < 1.2 * theirs.n_products
    model = StopRegressor(schedule=CG, fit_intercept=False).fit(ours := deblurring.Blur(48), seen)
    assert ours.n_products < 1.2 * 6 * 2 * model.stop_


def test_what_does_not_hold_for_conjugate_gradients_is_refused():
    X, y = draw()
    for use in (
        lambda: CG.rates(3),
        lambda: CG.residual_factor(1, [1.0]),
        lambda: Chain([(CG, 3)]).rates(2),
        lambda: theory.trajectory(X, y, CG),
        lambda: theory.Risk.from_data(X, y).at(CG, 3),
        lambda: theory.forecast(X, y, CG, 3),
    ):
        with pytest.raises(ValueError, match="chooses its steps from y"):
            use()
    conflicts = {"stop": "loo"}, {"stop": "plugin"}, {"engine": "spectral"}, {"momentum": True}
    for params in *conflicts, {"positive": True}, {"loss": stopwise.losses.Huber(1)}:
        with pytest.raises(ValueError, match="ConjugateGradient"):
            StopRegressor(schedule=CG, **params).fit(X, y)
    with pytest.raises(ValueError, match="no conjugate gradients"):
        StopRegressor(schedule=CG).fit(X, y).path_.leverage()


@pytest.mark.parametrize("stored", [np.asarray, aslinearoperator])
def test_positive_steps_are_those_of_a_literal_loop_up_to_the_discrepancy(stored):
    X, _ = draw()
    y = X @ np.maximum(np.arange(12) - 5, 0) + np.random.default_rng(1).normal(size=60)
    coef, step = np.zeros(12), 0
    while np.mean((X @ coef - y) ** 2) > 1.1:
        coef, step = np.maximum(coef - 0.05 * X.T @ (X @ coef - y) / 60, 0), step + 1
    params = {
        "schedule": Constant(0.05),
        "stop": Discrepancy(noise_var=1.1),
        "fit_intercept": False,
    }
    model = StopRegressor(positive=True, **params).fit(stored(X), y)
    assert (model.stop_, coef.min()) == (step, 0)
    assert_allclose(model.coef_, coef, atol=1e-10)


@pytest.mark.parametrize("momentum", [False, True])
def test_the_positive_limit_is_non_negative_least_squares(momentum):
    (X, y), params = draw(), {"positive": True, "stop": math.inf, "momentum": momentum}
    expected = nnls(X - X.mean(axis=0), y - y.mean())[0]
    assert_allclose(StopRegressor(**params).fit(X, y).coef_, expected, atol=1e-9)
    peer, ours = Ridge(6, positive=True, tol=1e-12).fit(X, y), StopRegressor(ridge=0.1, **params)
    assert_allclose(ours.fit(X, y).predict(X), peer.predict(X), atol=1e-4)


@pytest.mark.parametrize("rates", [None, "learn"])
def test_a_true_sign_constraint_helps_a_held_out_stop(rates):
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(80, 100)), np.maximum(rng.normal(-0.7, 1, 100), 0)
    y = X @ coef + rng.normal(size=80)
    plain, positive = (
        StopRegressor(positive=p, feature_rates=rates).fit(X, y) for p in (False, True)
    )
    assert positive.coef_.min() == 0
    assert np.sum((positive.coef_ - coef) ** 2) < 0.9 * np.sum((plain.coef_ - coef) ** 2)
    assert StopClassifier(positive=True).fit(X, y > 0).coef_.min() == 0


def test_mistakes_with_positive():
    X, y = draw()
    with pytest.raises(ValueError, match="coef_init must have no negative"):
        StopRegressor(positive=True).fit(X, y, coef_init=-np.ones(12))
    with pytest.raises(ValueError, match="positive=True needs engine='descent'"):
        StopRegressor(positive=True, engine="spectral").fit(X, y)
    with pytest.raises(ValueError, match="positive=True needs the rows"):
        StopRegressor(positive=True).partial_fit(X, y)
    with pytest.raises(ValueError, match="no positive=True"):
        StopRegressor(positive=True).fit(X, y).path_.coef_std()


def test_a_start_that_the_bound_makes_optimal_is_the_limit():
    X = np.random.default_rng(0).normal(size=(100, 3))
    model = StopRegressor(positive=True, stop=math.inf).fit(X, 3 - X.sum(axis=1))
    assert not model.coef_.any()
    assert not model.diagnostics_


@pytest.mark.parametrize("other", [{"positive": True}, {"momentum": True}, {"loss": "logistic"}])
def test_a_conflict_with_conjugate_gradients_names_both_settings(other):
    ((name, value),), kind = other.items(), StopClassifier if "loss" in other else StopRegressor
    with pytest.raises(ValueError, match=f"for loss='squared', and cannot .* {name}={value!r}"):
        kind(schedule=CG, **other).fit(np.eye(10), np.arange(10) % 2)
