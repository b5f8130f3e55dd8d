import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_digits, load_iris

from benchmarks import accuracy, classification, datasets, peers
from stopwise import KernelStopRegressor, StopClassifier, StopRegressor


def test_as_good_as_tuned_ridge_on_diabetes():
    X, y = load_diabetes(return_X_y=True)
    assert accuracy.error_ratios(X, y[:, None], 200, n_splits=10).max() < 1.02


@pytest.mark.parametrize("name", ["concrete", "eyedata", "gasoline", "riboflavin", "tecator"])
def test_as_good_as_tuned_ridge_on_public_sets(data_folder, name):
    X, y = datasets.read(data_folder, name)
    linear, _, rbf, _ = accuracy.error_ratios(X, y, min(200, 3 * len(y) // 4))
    assert max(linear, rbf) < 1.05


@pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])
def test_replicates_are_found_and_held_out_as_groups_are(data_folder, estimator):
    X, y = datasets.read(data_folder, "gasoline")
    reported, true = [], []
    for seed in range(10):
        data, rng = datasets.split(X, y, 45, seed), np.random.default_rng(seed)
        origins = np.arange(45).repeat(3)
        rows, targets = data.X[origins] + 0.01 * rng.standard_normal((135, 401)), data.y[origins]
        model = estimator().fit(rows, targets, groups=origins)
        reported.append(np.mean((model.held_out_predictions_ - targets) ** 2))
        true.append(data.error(model))
    assert 0.5 < np.mean(reported) / np.mean(true) < 2
    found = estimator().fit(rows, targets).held_out_predictions_
    assert_allclose(found, model.held_out_predictions_)


def test_repeated_categories_are_not_replicates():
    X = np.eye(10).repeat(10, axis=0)
    y = X @ np.arange(10) + 0.1 * np.random.default_rng(0).standard_normal(100)
    assert StopRegressor().fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("load", [load_diabetes, load_digits, load_iris])
def test_ordinary_data_raises_no_alarm_until_it_is_replicated(load):
    X, y = (values[:150] for values in load(return_X_y=True))
    assert KernelStopRegressor().fit(X, y).score(X, y) > 0.3
    noise = 1e-3 * X.std() * np.random.default_rng(0).standard_normal(X.shape)
    X, y = np.r_[X, X + noise], np.r_[y, y]
    found, given = (
        KernelStopRegressor(cv=5).fit(X, y, groups=own) for own in (None, np.r_[:150, :150])
    )
    assert found.path_.losses.min() == pytest.approx(given.path_.losses.min(), rel=0.2)
    with pytest.warns(UserWarning, match="near-duplicate"):
        KernelStopRegressor(stop="loo", ridge=1e-6).fit(X, y)


@pytest.mark.parametrize(("name", "n_splits"), [("sonar", 4), ("spambase", 3), ("sentiment", 1)])
def test_as_good_as_tuned_logistic_regression_on_public_sets(data_folder, name, n_splits):
    totals = np.zeros(3)
    for seed in range(n_splits):
        data = datasets.labelled(data_folder, name, seed)
        models = (
            model.fit(data.X, data.y) for model in (StopClassifier(), clone(peers.LOGISTIC_CV))
        )
        totals += classification.log_losses(data, *models)
    assert totals[1] < 1.03 * totals[0]
