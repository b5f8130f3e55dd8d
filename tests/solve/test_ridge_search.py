"""ridge="auto", against a tuned penalty and against the fits that it chooses from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import stopwise
from stopwise import KernelStopClassifier, StopClassifier, StopRegressor
from stopwise.schedules import Preconditioned


def test_separable_classes_match_the_best_penalty(tmp_path):
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = X[::3] / 16, X[1::3] / 16, y[::3], y[1::3]
    model = StopClassifier(ridge="auto").fit(X, y)
    peers = [LogisticRegression(C=C, max_iter=500).fit(X, y) for C in (3, 10, 30, 100)]
    best = min(log_loss(y_test, peer.predict_proba(X_test)) for peer in peers)
    assert model.ridge_ > 0
    assert log_loss(y_test, model.predict_proba(X_test)) < 1.01 * best
    assert_allclose(StopClassifier(ridge=model.ridge_).fit(X, y).coef_, model.coef_)
    stopwise.save(model, tmp_path / "model")
    assert stopwise.load(tmp_path / "model").ridge_ == model.ridge_


def test_the_penalty_is_tried_at_the_gamma_that_was_found():
    X, y = make_moons(80, noise=0.2, random_state=0)
    plain = KernelStopClassifier(gamma="search").fit(X, y)
    model = KernelStopClassifier(gamma="search", ridge="auto").fit(X, y)
    assert model.gamma_ == plain.gamma_
    assert model.path_.losses.min() <= plain.path_.losses.min()


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_a_constant_model_has_no_penalty():
    assert StopClassifier(ridge="auto").fit(np.ones((20, 1)), np.arange(20) % 2).ridge_ == 0


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (StopClassifier(stop=5), "holds no rows out"),
        (StopClassifier(feature_rates="learn"), "learned rates"),
        (KernelStopClassifier(schedule=Preconditioned()), "schedule=Preconditioned"),
        (StopRegressor(), "ridge must be"),
    ],
)
def test_what_cannot_be_compared_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(ridge="auto").fit(*make_moons(30, random_state=0))


@pytest.mark.filterwarnings("ignore")
def test_a_warning_about_gamma_is_kept_with_a_penalty(monkeypatch):
    monkeypatch.setattr("stopwise._solve.search._MOST_STEPS", 1)
    X, y = make_moons(40, noise=0.25, random_state=8)
    model = KernelStopClassifier(gamma="search", ridge="auto").fit(X, y)
    assert model.ridge_ > 0
    assert "largest_gamma" in [diagnostic.code for diagnostic in model.diagnostics_]
