import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV

from stopwise import KernelStopRegressor, StopRegressor
from stopwise.losses import Huber, Quantile


def draw(n, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 5))
    return X, X @ [3, -2, 1, 0, 0] + noise * rng.standard_normal(n)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])
@pytest.mark.parametrize("size", [30, 1e6])
def test_huber_beats_the_squared_loss_on_gross_outliers(estimator, size):
    (X, y), (X_test, y_test) = draw(400), draw(2_000, seed=1)

    def error(loss, y):
        return np.mean((estimator(loss=loss).fit(X, y).predict(X_test) - y_test) ** 2)

    spoilt = y + size * (np.arange(400) % 10 == 0)
    assert error(Huber(1.35), spoilt) < min(error("squared", spoilt) / 3, 1.3 * error("squared", y))


@pytest.mark.parametrize(("noise", "unit"), [(3, 1), (1, 1e6), (0.02, 1e-6)])
def test_a_quantile_covers_its_level_in_any_units(noise, unit):
    (X, y), (X_test, y_test) = draw(3_000, noise), draw(10_000, noise, seed=1)
    model = StopRegressor(loss=Quantile(0.9)).fit(X, unit * (y + 100))
    assert 0.88 < np.mean(unit * (y_test + 100) <= model.predict(X_test)) < 0.92
    assert model.loss.smoothing is None
    assert_allclose(model.loss_.smoothing, 1e-3 * unit * np.median(abs(y - np.median(y))), 0.01)


@pytest.mark.parametrize("level", [0.1, 0.5])
def test_quantiles_match_linear_programming_on_uneven_noise(level):
    X, y = draw(4_000, 0)
    y += np.exp(X[:, 0] / 2) * np.random.default_rng(1).exponential(size=4_000)
    models = StopRegressor(loss=Quantile(level)), QuantileRegressor(quantile=level, alpha=0)
    predictions = (model.fit(X[:800], y[:800]).predict(X[800:]) for model in models)
    ours, theirs = (mean_pinball_loss(y[800:], each, alpha=level) for each in predictions)
    assert ours < 1.02 * theirs


@pytest.mark.parametrize("loss", [Huber(1.0), Quantile(0.5)])
def test_a_constant_target_is_predicted(loss):
    X, _ = draw(30)
    assert_allclose(StopRegressor(loss=loss).fit(X, np.full(30, 7.0)).predict(X), 7.0, rtol=1e-12)


@pytest.mark.parametrize("loss", [Huber(1.35), Quantile(0.5)])
def test_a_huge_fill_value_does_not_hide_the_other_rows(loss):
    X, y = draw(300)
    assert StopRegressor(loss=loss).fit(X, np.where(np.arange(300) < 5, 1e20, y)).score(X, y) > 0.9


def test_an_outlier_does_not_set_the_smoothing_where_most_of_y_is_zero():
    X, y = draw(300)
    y = np.maximum(y - 3, 0)
    y[3] = 1e9
    assert 1e-3 < StopRegressor(loss=Quantile(0.9)).fit(X, y).loss_.smoothing < 3e-3
    assert_allclose(StopRegressor(loss=Quantile(0.9)).fit(X, np.full(300, 2e-6)).predict(X), 2e-6)


def test_a_grid_search_reaches_the_loss():
    search = GridSearchCV(StopRegressor(loss=Quantile(0.9)), {"loss__level": [0.02, 0.5]}, cv=2)
    assert search.fit(*draw(200)).best_estimator_.loss_.level == 0.5


def test_a_classifier_loss_is_refused():
    with pytest.raises(ValueError, match="is for classifiers"):
        StopRegressor(loss="logistic").fit(*draw(10))
