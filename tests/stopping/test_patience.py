"""How many steps descent takes, which iterates it averages, and when it warns."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_wine, make_classification, make_regression
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from stopwise import KernelStopClassifier, StopClassifier, StopRegressor, losses
from stopwise.schedules import Constant, Cosine


def noisy_labels(signal, seed=1):
    return 1 * (signal + np.random.default_rng(seed).logistic(size=len(signal)) > 0)


@pytest.fixture
def X():
    return np.random.default_rng(0).standard_normal((1_000, 4))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("n_rows", "shared_signal"), [(600, 0), (600, 1), (2_500, 0), (2_500, 1)])
def test_a_plateau_is_crossed_to_a_signal_between_near_copies(seed, n_rows, shared_signal):
    shared, *own = np.random.default_rng(seed).standard_normal((6, n_rows))
    X = shared[:, None] + np.transpose(own) / 100
    y = noisy_labels(3 * (own[0] - own[1]) + shared_signal * shared, seed)
    assert StopClassifier().fit(X, y).score(X, y) > 0.83


@pytest.mark.parametrize("seed", range(4))
def test_an_early_rise_does_not_end_descent_on_unscaled_columns(seed):
    X, X_test, y, y_test = train_test_split(*load_wine(return_X_y=True), random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert StopClassifier(max_steps=1_000).fit(X, y).score(X_test, y_test) > 0.88


@pytest.mark.parametrize("seed", range(6))
def test_a_small_column_of_noise_is_not_waited_for(seed):
    X = np.random.default_rng(seed).standard_normal((300, 3))
    model = StopClassifier().fit(X * [1, 1, 1e-5], noisy_labels(2 * X[:, 0], seed))
    assert model.path_.horizon <= 500


def test_a_plateau_is_crossed_to_a_signal_in_a_small_column(X):
    y = noisy_labels(4 * X[:, 1])
    X[:, 0] *= 300
    assert StopClassifier().fit(X, y).score(X, y) > 0.85


def test_a_wide_kernel_gets_past_its_linear_terms(X):
    X, y = X[:300], 1 * (X[:300, 0] * X[:300, 1] > 0)
    assert KernelStopClassifier(gamma=0.003).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("seed", range(6))
def test_oscillation_from_momentum_is_not_mistaken_for_overfitting(seed):
    X, y = make_regression(2_000, 20, noise=1.0, random_state=seed)
    rng = np.random.default_rng(0)
    spoilt = y + (rng.random(2_000) < 0.1) * rng.normal(0, 1e4, 2_000)
    model = StopRegressor(loss=losses.Huber(1.35)).fit(X, spoilt)
    best = np.mean((LinearRegression().fit(X, y).predict(X) - y) ** 2)
    assert np.mean((model.predict(X) - y) ** 2) < 1.05 * best


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_rows", [600, 2_000])
def test_folds_and_the_full_fit_may_stop_oscillating_at_different_steps(seed, n_rows):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 8))
    signal = 3e4 * X @ rng.standard_normal(8)
    model = StopRegressor(loss=losses.Huber(1.35)).fit(X, signal + rng.standard_normal(n_rows))
    assert np.std(model.predict(X) - signal) < 0.3


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("loss", ["logistic", "smooth_hinge"])
def test_a_column_too_small_to_learn_warns_to_scale(X, loss):
    y = noisy_labels(4 * X[:, 1])
    X[:, 0] *= 1e8
    with pytest.warns(ConvergenceWarning, match="smaller scale.*scale them"):
        StopClassifier(loss=loss, max_steps=300).fit(X, y)


def test_unscaled_features_exhaust_the_default_limit_and_scaled_ones_do_not():
    X, y = load_breast_cancer(return_X_y=True)
    assert StopClassifier().fit(scale(X), y).path_.horizon < 100
    X[:, 3] *= 100
    with pytest.warns(ConvergenceWarning, match="step 10000.*scale them"):
        StopClassifier(cv=2, feature_rates=np.ones(30)).fit(X[::4], y[::4])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_steps": 3}, "raise max_steps"),
        ({"schedule": Constant(1e-5), "max_steps": 700}, "still falling"),
        ({"schedule": Cosine(0.1, 20)}, "schedule ends there"),
    ],
)
def test_a_search_cut_short_warns(X, params, message):
    with pytest.warns(ConvergenceWarning, match=message):
        StopClassifier(**params).fit(X, noisy_labels(4 * X[:, 1]))


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("estimator", [StopClassifier, KernelStopClassifier])
def test_noise_gives_nearly_the_prior_without_a_convergence_warning(X, estimator, seed):
    y = noisy_labels(np.ones(300), seed)
    assert estimator().fit(X[:300], y).predict_proba(X[300:])[:, 1].std() < 0.06


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_average_is_of_iterates_and_is_the_best_of_them(n_classes):
    X, y = make_classification(300, 40, n_informative=6, n_classes=n_classes, random_state=0)
    model = StopClassifier().fit(X * np.geomspace(1, 0.1, 40), y)
    path, weights = model.path_, model.step_weights_
    assert weights.min() >= 0
    assert_allclose(weights.sum(), 1)
    assert_allclose(np.tensordot(weights, [path.coef(k) for k in path.steps], 1), model.coef_)
    held_out = np.array([path.held_out(k) for k in path.steps])
    assert_allclose(np.tensordot(weights, held_out, 1), model.held_out_predictions_, atol=1e-12)

    held_out = held_out[: np.flatnonzero(weights)[-1] + 1]

    def loss_of(logits):
        return model.loss_.value(y, np.tensordot(softmax(logits), held_out, 1)).mean()

    reached = model.loss_.value(y, model.held_out_predictions_).mean()
    assert reached < path.losses.min()
    assert reached < 1.005 * minimize(loss_of, np.zeros(len(held_out))).fun


@pytest.mark.parametrize("loss", ["logistic", "smooth_hinge"])
def test_one_outlying_value_does_not_decide_the_stop(X, loss):
    y = noisy_labels(X @ [3, -2, 1, 0])
    X[0, 0] = -100 if y[0] else 100
    X = scale(X)
    limit = StopClassifier(loss=loss, stop=300, momentum=True).fit(X, y)
    assert StopClassifier(loss=loss).fit(X, y).score(X, y) > limit.score(X, y) - 0.01


def test_without_averaging_the_model_is_the_best_iterate_on_the_validation_rows(X):
    y = np.array(["no", "yes"])[noisy_labels(X[:, 0])]
    model = StopClassifier(average=False).fit(X[:15], y[:15], X_val=X[15:], y_val=y[15:])
    path = model.path_
    expected = [log_loss(y[15:], path.predict_proba(X[15:], k)) for k in path.steps]
    assert_allclose(path.losses, expected)
    assert model.stop_ == path.steps[np.argmin(expected)] < path.steps[-1]
    assert_allclose(model.coef_, path.coef(model.stop_))


def test_each_target_has_its_own_stop(X):
    y = np.c_[X[:60, 0], np.random.default_rng(3).standard_normal(60)]
    model = StopRegressor(loss=losses.Huber(1.0)).fit(X[:60], y)
    assert model.stop_[0] > 5 > model.stop_[1]
    assert model.step_weights_.shape == model.path_.losses.shape == (len(model.path_.steps), 2)
    assert_allclose(model.coef_[0], [1, 0, 0, 0], atol=1e-2)
    assert isinstance(model.set_params(per_target=False).fit(X[:60], y).stop_, int)
