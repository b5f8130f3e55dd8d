"""Offsets, against statsmodels and against what they mean."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.model_selection import KFold, cross_val_score

from stopwise import (
    KernelStopClassifier,
    KernelStopRegressor,
    StopClassifier,
    StopRegressor,
    load,
    save,
)
from stopwise.losses import Huber, Quantile, Tweedie

RNG = np.random.default_rng(0)
X, OFFSET, WEIGHTS = RNG.normal(size=(400, 3)), RNG.normal(size=400), RNG.uniform(0.5, 2, 400)
SCORES = X @ [0.5, -0.3, 0.1] + OFFSET
COUNTS, LABELS = RNG.poisson(np.exp(SCORES)), RNG.random(400) < expit(SCORES)
NOISY, LOG = SCORES + RNG.normal(size=400), sm.families.links.Log()


@pytest.mark.parametrize(
    ("model", "y", "family"),
    [
        (StopRegressor(), NOISY, sm.families.Gaussian()),
        (StopRegressor(loss="poisson"), COUNTS, sm.families.Poisson()),
        (
            StopRegressor(loss="gamma"),
            np.exp(SCORES) * RNG.gamma(4, size=400),
            sm.families.Gamma(LOG),
        ),
        (StopRegressor(loss=Tweedie(1.5)), COUNTS, sm.families.Tweedie(LOG, 1.5)),
        (StopClassifier(), LABELS, sm.families.Binomial()),
    ],
    ids=lambda own: type(own).__name__,
)
def test_the_end_of_the_path_is_the_glm(model, y, family):
    glm = sm.GLM(1.0 * y, sm.add_constant(X), family, offset=OFFSET, var_weights=WEIGHTS).fit(
        tol=1e-12
    )
    model.set_params(stop=math.inf).fit(X, y, WEIGHTS, offset=OFFSET)
    assert_allclose(np.append(model.intercept_, model.coef_), glm.params, atol=1e-7)
    predict = getattr(model, "predict_proba", model.predict)
    ours = predict(X[:9], offset=-OFFSET[:9]).reshape(9, -1)[:, -1]
    assert_allclose(ours, glm.predict(sm.add_constant(X[:9]), offset=-OFFSET[:9]), 1e-6)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (StopRegressor(average=False), NOISY),
        (StopRegressor(loss=Huber(1.0), average=False), NOISY),
        (StopRegressor(loss="poisson", average=False), COUNTS),
        (KernelStopRegressor(loss="poisson", gamma=0.2, average=False), COUNTS),
        (KernelStopClassifier(gamma=0.2, average=False), LABELS),
        (StopClassifier(loss="squared", average=False), LABELS),
    ],
    ids=lambda own: str(own)[:40],
)
def test_held_out_predictions_are_those_of_true_refits(model, y):
    model.set_params(cv=KFold(4)).fit(X, y, offset=OFFSET)
    steps = {"stop": model.stop_, "schedule": model.schedule_, "momentum": model.momentum_}
    refit = type(model)(**model.get_params(deep=False) | steps | {"cv": None})
    refit.fit(X[100:], y[100:], offset=OFFSET[100:])
    outputs = getattr(refit, "decision_function", refit.predict)(X[:100], offset=OFFSET[:100])
    assert_allclose(model.held_out_predictions_[:100], outputs, atol=1e-7)
    assert_allclose(model.path_.held_out(model.stop_)[:100], outputs, atol=1e-7)


@pytest.mark.parametrize(
    ("loss", "y"), [("squared", NOISY), (Quantile(0.5), NOISY), ("poisson", COUNTS)]
)
@pytest.mark.parametrize("intervals", ["constant", "adaptive"])
def test_intervals_and_scores_follow_the_offset_after_loading(loss, y, intervals, tmp_path):
    model = StopRegressor(loss=loss, intervals=intervals)
    save(model.fit(X[:250], y[:250], offset=OFFSET[:250]), tmp_path / "model")
    model, new, offset, y = load(tmp_path / "model"), X[250:], OFFSET[250:], y[250:]
    lower, upper = model.predict_interval(new, offset=offset)
    assert 0.83 < np.mean((lower <= y) & (y <= upper)) < 0.99
    assert model.score(new, y, offset=offset) > model.score(new, y) + 0.2


def test_each_class_may_have_its_own():
    offsets = RNG.normal(size=(400, 3))
    y = (X + offsets + RNG.gumbel(size=(400, 3))).argmax(axis=1)
    model = StopClassifier(stop=math.inf).fit(X, y, offset=offsets)
    chances = model.predict_proba(X, offset=offsets)
    assert_allclose(chances, softmax(model.decision_function(X) + offsets, axis=1))
    assert_allclose(sm.add_constant(X).T @ (chances - np.eye(3)[y]), 0, atol=1e-7)
    sets = StopClassifier().fit(X, y, offset=offsets).predict_set(X, offset=offsets)
    assert sets[np.arange(400), y].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"offset": OFFSET[:5]}, r"offset must have shape \(400,\)"),
        ({"offset": np.append(OFFSET[1:], -np.inf)}, "offset contains infinity"),
        ({"offset": pd.Series(OFFSET)[::-1]}, "another order"),
        ({"offset": OFFSET, "X_val": pd.DataFrame(X), "y_val": COUNTS}, "X_val has no offsets"),
    ],
)
def test_bad_offsets(loss, arguments, message):
    with pytest.raises(ValueError, match=message):
        StopRegressor(loss=loss).fit(pd.DataFrame(X), COUNTS, **arguments)


@pytest.mark.parametrize("params", [{}, {"cv": 3}, {"loss": Huber(1.0)}], ids=repr)
def test_scoring_is_of_y_itself(params):
    offsets = np.column_stack([100 + OFFSET, 50 - OFFSET])
    y = offsets + (NOISY - OFFSET)[:, None]
    model = StopRegressor(scoring="neg_mean_absolute_percentage_error", **params)
    errors = np.abs(model.fit(X, y, offset=offsets).held_out_predictions_ / y - 1).mean(axis=0)
    assert model.path_.losses.min(axis=0).mean() == pytest.approx(errors.mean(), rel=1e-3)


def test_an_offset_that_would_cancel_is_refused_and_a_short_y_is_blamed():
    with pytest.raises(ValueError, match=r"offset must have shape \(400, 3\);"):
        StopClassifier().fit(X, COUNTS % 3, offset=OFFSET)
    with pytest.raises(ValueError, match=r"inconsistent numbers of samples: \[400, 399\]"):
        StopRegressor().fit(X, NOISY[1:], offset=OFFSET)


def test_a_search_scores_with_offsets_that_are_routed():
    with config_context(enable_metadata_routing=True):
        model = StopRegressor().set_fit_request(offset=True).set_score_request(offset=True)
        scores = cross_val_score(model, X, NOISY + 9 * OFFSET, params={"offset": 10 * OFFSET})
    assert scores.min() > 0.97
