"""Scores that compare rows from different refits, and classes that have no held-out row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import spearmanr
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.model_selection import KFold, LeaveOneOut

from stopwise import KernelStopClassifier, StopClassifier, StopRegressor
from stopwise._classes import Classes
from stopwise._engines.path import ScoredRows
from stopwise.losses import Logistic, Squared
from stopwise.stopping._scorer import Scorer

SPEARMAN = metrics.make_scorer(lambda y, predictions: spearmanr(y, predictions).statistic)
PEARSON = metrics.make_scorer(lambda y, predictions: np.corrcoef(y, predictions)[0, 1])


def noise(seed=0, n_classes=2):
    return np.random.default_rng(seed).standard_normal((40, 3)), np.arange(40) % n_classes


@pytest.mark.parametrize("kind", [StopClassifier, KernelStopClassifier])
@pytest.mark.parametrize(
    "params",
    [
        {"loss": "squared", "stop": "loo"},
        {"loss": "squared", "cv": LeaveOneOut(), "engine": "krylov"},
        {"loss": "squared", "cv": KFold(8)},
        {"cv": LeaveOneOut()},
    ],
)
@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision"])
def test_the_constant_model_ranks_as_chance_does(kind, params, scoring):
    X, y = noise()
    assert kind(scoring=scoring, **params).fit(X + y[:, None], y).path_.losses[0] == -0.5


@pytest.mark.parametrize("scoring", ["roc_auc_ovr", "roc_auc_ovo"])
def test_so_it_does_with_many_classes(scoring):
    X, y = noise(n_classes=4)
    model = StopClassifier(scoring=scoring, cv=LeaveOneOut()).fit(X + y[:, None], y)
    assert_allclose(model.path_.losses[0], -0.5)


def test_a_start_keeps_its_own_ranking():
    X, y = noise()
    start = np.array([[1e-3, 0, 0]])
    X += y[:, None]
    model = StopClassifier(loss="squared", scoring="roc_auc").fit(X, y, coef_init=start)
    assert_allclose(model.path_.losses[0], -metrics.roc_auc_score(y, X[:, 0]))


@pytest.mark.parametrize("scoring", [SPEARMAN, PEARSON])
def test_an_early_correlation_is_that_of_refits_without_their_intercepts(scoring):
    X, _ = noise()
    y = X[:, 0] + np.random.default_rng(1).standard_normal(40)
    path = StopRegressor(scoring=scoring).fit(X, y).path_
    others = [np.delete(np.arange(40), row) for row in range(40)]
    first = [
        (x - X[rows].mean(axis=0)) @ X[rows].T @ (y[rows] - y[rows].mean())
        for x, rows in zip(X, others, strict=True)
    ]
    assert_allclose(-path.losses[1], scoring._score_func(y, first), rtol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_only_ranking_scores_are_taken_for_such(n_classes):
    _, y = noise(n_classes=n_classes)
    classes = Classes.of(y)
    rows = ScoredRows(None, np.full(40, 1 / 40), np.atleast_2d(classes.signs(y).T))
    ranking = ["roc_auc" if n_classes == 2 else "roc_auc_ovr", "average_precision"]
    others = ["accuracy", "f1_macro", "recall_macro", "neg_brier_score", "matthews_corrcoef"]
    others += ["recall", "precision"] if n_classes == 2 else ["top_k_accuracy"]
    for name in ranking + others:
        assert Scorer(name, classes, Logistic()).is_ranking(rows) == (name in ranking)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    "name", ["r2", "explained_variance", "neg_median_absolute_error", "neg_mean_gamma_deviance"]
)
def test_errors_are_not_ranking_scores(name, unit):
    rows = ScoredRows(None, np.full(40, 1 / 40), np.arange(1.0, 41)[None] * unit)
    assert not Scorer(name, None, Squared()).is_ranking(rows)


@pytest.mark.parametrize("kind", [StopClassifier, KernelStopClassifier])
@pytest.mark.parametrize("scoring", ["neg_brier_score", "roc_auc_ovr", "roc_auc_ovo"])
def test_a_class_of_one_row_is_left_out_of_the_score(kind, scoring):
    X, y = load_iris(return_X_y=True)
    y[0] = 3
    model = kind(scoring=scoring).fit(X, y)
    assert model.predict_proba(X).shape == (150, 4)
    assert model.score(X, y) > 0.8


def test_the_brier_score_counts_the_probability_of_a_class_with_no_row():
    X, y = load_iris(return_X_y=True)
    model = StopClassifier(scoring="neg_brier_score", max_steps=5)
    with pytest.warns(UserWarning, match="still falling"):
        path = model.fit(X, y, X_val=X[50:], y_val=y[50:]).path_
    errors = path.predict_proba(X[50:], 3) - np.eye(3)[y[50:]]
    assert_allclose(path.losses[3], np.sum(errors**2, axis=1).mean())


def test_auc_is_that_of_the_classes_that_have_rows():
    X, y = load_iris(return_X_y=True)
    model = StopClassifier(scoring="roc_auc_ovr", max_steps=5)
    with pytest.warns(UserWarning, match="still falling"):
        path = model.fit(X, y, X_val=X[50:], y_val=y[50:]).path_
    _, first, second = path.predict_proba(X[50:], 3).T
    assert_allclose(-path.losses[3], metrics.roc_auc_score(y[50:], second / first))


@pytest.mark.parametrize("engine", ["spectral", "krylov"])
@pytest.mark.parametrize("start", [None, [0.1]])
def test_rounding_does_not_rank_equal_rows_by_their_targets(engine, start):
    rng = np.random.default_rng(3)
    X = rng.integers(0, 2, (300, 1)).astype(float)
    y = rng.random(300) + 0.3 * X[:, 0]
    model = StopRegressor(cv=KFold(3), engine=engine)
    first = model.fit(X, y, coef_init=start).path_.held_out(50)[:100]
    assert len(np.unique(first)) <= 2 * 2  # BLAS may round the last rows of a block differently
