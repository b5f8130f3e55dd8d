import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.datasets import make_classification

from stopwise import StopClassifier, StopRegressor, losses
from tests.oracles import make_data


@pytest.fixture
def labelled():
    X, y = make_classification(150, 30, weights=[0.7], flip_y=0.1, random_state=0)
    return X, np.array(["ham", "spam"])[y], np.random.default_rng(0).integers(0, 3, 150)


def by_label(metric, **options):
    return lambda y, scores, **w: metric(y, np.where(scores > 0, "spam", "ham"), **options, **w)


@pytest.mark.parametrize("loss", ["logistic", "smooth_hinge", "squared"])
@pytest.mark.parametrize(
    ("scoring", "metric"),
    [
        ("accuracy", by_label(metrics.accuracy_score)),
        ("roc_auc", metrics.roc_auc_score),
        (
            metrics.make_scorer(metrics.precision_score, pos_label="spam"),
            by_label(metrics.precision_score, pos_label="spam", zero_division=0),
        ),
    ],
)
def test_a_classifier_stops_at_the_best_pooled_score(labelled, loss, scoring, metric):
    X, y, weights = labelled
    model = StopClassifier(loss=loss, scoring=scoring).fit(X, y, weights)
    path = model.path_
    intercepts = path.held_out(0) if scoring == "roc_auc" else 0
    expected = np.array(
        [metric(y, path.held_out(k) - intercepts, sample_weight=weights) for k in path.steps[::3]]
    )
    assert_allclose(path.losses[::3], -expected)
    assert model.stop_ == path.steps[np.argmin(path.losses.round(9))]
    assert_allclose(model.coef_, path.coef(model.stop_))


@pytest.mark.parametrize("params", [{}, {"engine": "krylov"}, {"loss": losses.Huber(0.3)}])
def test_a_regressor_scores_each_target_on_its_validation_rows(params):
    X, y, _ = make_data("tall")
    model = StopRegressor(scoring="neg_median_absolute_error", **params)
    path = model.fit(X[:20], y[:20], X_val=X[20:], y_val=y[20:]).path_
    errors = np.median([np.abs(path.predict(X[20:], k) - y[20:]) for k in path.steps], axis=1)
    assert_allclose(path.losses, errors)
    assert_allclose(errors[path.steps.searchsorted(model.stop_), [0, 1]], errors.min(axis=0), 1e-6)


def test_probabilities_of_many_classes_are_scored():
    X, y = make_classification(150, 10, n_informative=4, n_classes=3, random_state=0)
    path = StopClassifier(scoring="neg_brier_score").fit(X, y, X_val=X[:50] + 1, y_val=y[:50]).path_
    probabilities = path.predict_proba(X[:50] + 1, 5)
    assert_allclose(path.losses[5], metrics.brier_score_loss(y[:50], probabilities))


def test_the_name_of_the_loss_changes_nothing(labelled):
    X, y, _ = labelled
    named = StopClassifier(scoring="neg_log_loss").fit(X, y)
    assert_allclose(named.coef_, StopClassifier().fit(X, y).coef_)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"scoring": "acuracy"}, "not a valid scoring"),
        ({"scoring": ["accuracy"]}, "one name"),
        ({"scoring": "neg_log_loss", "loss": "smooth_hinge"}, "only the logistic loss"),
        ({"scoring": "accuracy", "average": True}, "would ignore"),
        ({"scoring": "accuracy", "stop": "stability"}, "holds none out"),
        ({"scoring": lambda model, X, y: np.nan}, "no finite score"),
    ],
)
def test_unusable_scoring_is_refused(labelled, params, message):
    with pytest.raises(ValueError, match=message):
        StopClassifier(**params).fit(*labelled[:2])
