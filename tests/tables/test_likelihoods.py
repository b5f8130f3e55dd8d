"""The named members descend the loss itself, and pairs of categories get values of their own."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error

from stopwise import TableClassifier, TableRegressor, losses
from stopwise._engines.problem import Fold
from stopwise._table import tryouts
from stopwise._table.members.descent import checkpoints, descend
from stopwise._table.members.likelihood import Likelihood, single
from stopwise._table.training import Arguments, Training

RNG = np.random.default_rng(0)
X = RNG.normal(size=(4_000, 3))
SCORES = X @ [1.5, -1, 0]


def rows_of(X, y, loss):
    weights = np.ones(len(y))
    return Training(X, y[:, None], weights, [], None, 0, Arguments(y, weights), loss=loss)


def test_descent_is_nesterov_s_on_each_fold():
    basis, y = X[:60].T / 8, 1.0 * (RNG.random(60) < expit(SCORES[:60]))
    fold = Fold.of(1.0 * (np.arange(60) >= 20), np.arange(60) < 20)
    likelihood = Likelihood.of(rows_of(X[:60], y, losses.Logistic()), [fold])
    path = descend(single(basis), likelihood, 20)
    for rows, start in zip((slice(20, 60), slice(60)), likelihood.starts.ravel(), strict=True):
        coefs = [np.zeros(3)] * 2
        for step in range(20):
            ahead = coefs[-1] + step / (step + 3) * (coefs[-1] - coefs[-2])
            coefs.append(ahead - basis[:, rows] @ (expit(start + ahead @ basis) - y)[rows])
        kept = np.array(coefs[1:])[checkpoints(20)]
        if rows.start:
            assert_allclose(path.held_out[:, 0, :20], start + kept @ basis[:, :20], atol=1e-4)
    assert_allclose(path.coefs[:, -1, 0], kept, atol=1e-4)


def test_descent_shortens_steps_that_would_diverge():
    y = RNG.poisson(np.exp(SCORES[:300])).astype(float)
    basis = np.vstack([X[:300].T, np.ones(300)])
    likelihood = Likelihood.of(rows_of(X[:300], y / y.mean(), losses.Poisson()))
    best = sm.GLM(y / y.mean(), basis.T, sm.families.Poisson()).fit().params
    assert_allclose(descend(single(basis), likelihood, 400).coefs[-1, -1, 0], best, atol=0.01)


@pytest.mark.parametrize(("member", "gap"), [("linear", 0.008), ("additive", 0.02)])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_classes_come_out_as_in_logistic_regression(member, gap, n_classes):
    rng = np.random.default_rng(1)
    probabilities = softmax(X @ rng.normal(0, 1.5, (3, n_classes)), axis=1)
    y = (rng.random((4_000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    model, peer = TableClassifier(models=[member]).fit(X, y), LogisticRegression(C=1e4).fit(X, y)
    assert np.abs(model.predict_proba(X) - peer.predict_proba(X)).mean() < gap


@pytest.mark.parametrize(
    ("loss", "family"),
    [
        ("poisson", sm.families.Poisson()),
        (losses.Tweedie(1.5), sm.families.Tweedie(var_power=1.5)),
        ("gamma", sm.families.Gamma(sm.families.links.Log())),
    ],
    ids=["poisson", "tweedie", "gamma"],
)
def test_counts_and_amounts_come_out_as_in_a_glm(loss, family):
    rng, means = np.random.default_rng(2), np.exp(SCORES / 2)
    y = rng.gamma(2, means / 2) if loss == "gamma" else rng.poisson(means)
    model = TableRegressor(models=["linear"], loss=loss, target_transform=None).fit(X, y)
    expected = sm.GLM(y, sm.add_constant(X), family).fit().predict()
    assert np.abs(np.log(model.predict(X) / expected)).mean() < 0.02


def test_a_wide_table_of_classes_is_fitted_in_the_span_of_its_rows():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    rows = rng.normal(size=(600, 300)) + 0.3 * y[:, None]
    model = TableClassifier(models=["linear"]).fit(rows[:100], y[:100])
    assert model.score(rows[100:], y[100:]) > 0.93


@pytest.mark.parametrize("has_classes", [False, True])
def test_pairs_of_levels_are_learned(has_classes):
    rng = np.random.default_rng(0)
    roles, doors = rng.integers(40, size=6_000), rng.integers(8, size=6_000)
    y = 2 * rng.choice([-1, 1], (40, 8))[roles, doors] + rng.normal(size=6_000)
    table = pd.DataFrame(
        {"role": [f"r{own}x" for own in roles], "door": [f"d{own}x" for own in doors]}
    )
    if has_classes:
        model = TableClassifier(models=["additive", "pairs"]).fit(table[:4_000], y[:4_000] > 0)
        error = log_loss(y[4_000:] > 0, model.predict_proba(table[4_000:]))
    else:
        model = TableRegressor(models=["additive", "pairs"]).fit(table[:4_000], y[:4_000])
        error = mean_squared_error(y[4_000:], model.predict(table[4_000:]))
    assert error < (0.2 if has_classes else 1.25)
    assert model.held_out_loss_ == pytest.approx(error, rel=0.2)
    assert model.model_weights_["pairs"] > 0.7


def test_by_default_pairs_need_a_category_of_many_levels():
    rng = np.random.default_rng(0)
    for n_levels in 5, 40:
        table = pd.DataFrame(rng.integers(n_levels, size=(300, 2))).map("level{}x".format)
        model = TableRegressor().fit(table.assign(x=X[:300, 0]), X[:300, 0] + X[:300, 1])
        assert ("pairs" in model.leaderboard_.index) == (n_levels == 40)


def test_a_large_table_drops_the_kernels_that_add_nothing_to_a_sample(monkeypatch):
    monkeypatch.setattr(tryouts, "_TRYING_FROM", 1_000)
    monkeypatch.setattr(tryouts, "_TRYING_ROWS", 500)
    y = SCORES[:1_200] + 0.1 * np.random.default_rng(0).normal(size=1_200)
    model = TableRegressor().fit(X[:1_200], y)
    assert "laplacian" not in model.leaderboard_.index
    assert not model.diagnostics_
    assert (
        "laplacian"
        in model.set_params(models=["linear", "laplacian"]).fit(X[:1_200], y).leaderboard_.index
    )


def test_a_member_with_no_weight_is_listed_but_not_kept():
    y = np.sin(3 * X[:500, 0]) * X[:500, 1]
    model = TableRegressor(models=["linear", "additive", "matern"]).fit(X[:500], y)
    assert len(model.leaderboard_) == 3
    assert set(model.members_) == set(model.model_weights_[lambda own: own > 0].index)
    assert len(model.members_) < 3


@pytest.mark.parametrize("member", ["linear", "additive", "matern", "laplacian", "auto"])
def test_rates_that_span_five_powers_of_ten_are_learned(member):
    rows = X[:1_200].clip(-2.5, 2.5)
    y = np.random.default_rng(0).poisson(rates := np.exp(2.3 * rows[:, 0]))
    model = TableRegressor(models=member, loss="poisson").fit(rows[:600], y[:600])
    least = mean_poisson_deviance(y[600:], rates[600:])
    assert mean_poisson_deviance(y[600:], model.predict(rows[600:])) < 1.6 * least


@pytest.mark.filterwarnings("ignore:.*weight")
def test_one_huge_weight_does_not_silence_the_other_rows():
    y, model = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2], TableRegressor(models=["matern"])
    model.fit(X[:600], y[:600], np.append(1e6, np.ones(599)))
    assert model.score(X[:600], y[:600]) > 0.97
