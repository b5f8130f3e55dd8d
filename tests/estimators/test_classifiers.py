import itertools
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold, cross_val_predict
from sklearn.utils.class_weight import compute_sample_weight

from stopwise import KernelStopClassifier, StopClassifier, StopRegressor, losses
from stopwise._engines.descent import engine
from stopwise.schedules import Constant, Flow
from tests.oracles import assert_close, make_task

classifiers = pytest.mark.parametrize("estimator", [StopClassifier, KernelStopClassifier])
every_loss = pytest.mark.parametrize("loss", ["logistic", "smooth_hinge", "squared"])


@pytest.fixture
def three_classes():
    return make_task(losses.Multinomial())[:2]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, list])
def test_three_logistic_steps(form):
    model = StopClassifier(schedule=Constant(1.0), stop=3, fit_intercept=False)
    model.fit(form([[-1], [1]]), [0, 1])
    found = [model.path_.coef(k)[0, 0] for k in (1, 2, 3)]
    assert_allclose(found, [0.5, 0.877541, 1.171228], atol=5e-7)


def test_integer_weights_score_as_repeated_rows(three_classes):
    X, y = three_classes
    counts, folds = 1 + np.arange(40) % 3, np.arange(40) % 4
    rows = np.repeat(np.arange(40), counts)

    def splits(labels):
        return [(np.flatnonzero(labels != f), np.flatnonzero(labels == f)) for f in range(4)]

    weighted = StopClassifier(cv=splits(folds)).fit(X, y, counts)
    repeated = StopClassifier(cv=splits(folds[rows])).fit(X[rows], y[rows])
    assert_allclose(weighted.path_.losses, repeated.path_.losses, rtol=1e-10)
    assert_close(weighted.coef_, repeated.coef_, 1e-8)


@classifiers
@every_loss
@pytest.mark.parametrize("n_classes", [2, 3])
def test_shapes_follow_logistic_regression(estimator, loss, n_classes, three_classes):
    X, y = three_classes[0].astype(np.float32), three_classes[1] % n_classes
    model = estimator(loss=loss).fit(X, y)
    scores, n_scores = model.decision_function(X), 1 if n_classes == 2 else 3
    assert scores.shape == model.held_out_predictions_.shape == ((40, 3) if n_scores > 1 else (40,))
    assert scores.dtype == np.float32
    assert model.intercept_.shape == (n_scores,)
    if estimator is StopClassifier:
        assert_close((X @ model.coef_.T + model.intercept_).squeeze(), scores, 1e-5)
        assert model.coef_.shape == (n_scores, 7)
    else:
        assert model.dual_coef_.shape == scores.shape
    assert isinstance(model.stop_, int)
    assert model.path_.losses.shape == model.step_weights_.shape == model.path_.steps.shape
    assert hasattr(model, "predict_proba") == hasattr(clone(model), "predict_proba")
    assert hasattr(model, "predict_proba") == (loss == "logistic")


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["b", "c", "a"]),
        np.array(["b", "c", "a"], dtype=object),
        np.array([-7, 2**40, 0]),
        np.array([3.0, -1.0, 2.0]),
        np.array([True, False, False]),
        pd.Categorical(["low", "high", "mid"], categories=["unused", "low", "mid", "high"]),
        pd.array(["b", "c", "a"], dtype="string"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_any_label_type_gives_the_same_model(labels, three_classes):
    X, codes = three_classes
    y = pd.Series(labels[codes])
    model = StopClassifier().fit(X, y)
    assert list(model.classes_) == sorted(set(y))
    by_number = StopClassifier().fit(X, np.unique(np.asarray(y), return_inverse=True)[1])
    assert_array_equal(model.predict(X), model.classes_[by_number.predict(X)])
    assert_array_equal(model.path_.predict(X, 3), model.classes_[by_number.path_.predict(X, 3)])


@every_loss
@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0, 2: 0.5}])
def test_class_weights_multiply_row_weights(loss, class_weight, three_classes):
    X, y = three_classes
    model = StopClassifier(loss=loss, class_weight=class_weight).fit(X, y)
    weights = compute_sample_weight(class_weight, y)
    assert_close(model.coef_, StopClassifier(loss=loss).fit(X, y, weights).coef_, 1e-6)


@pytest.mark.parametrize("dtype", [str, object, float, "datetime64[D]"])
def test_class_weights_are_found_by_labels_of_any_kind(dtype, three_classes):
    X, y = three_classes
    labels = (y.astype(str) if dtype is object else y).astype(dtype)
    model = StopClassifier(loss="squared", class_weight={np.unique(labels).tolist()[1]: 3})
    expected = StopClassifier(loss="squared").fit(X, y, np.where(y == 1, 3, 1))
    assert_close(model.fit(X, labels).coef_, expected.coef_, 1e-6)


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_balanced_classes_count_row_weights_and_weigh_validation_rows(three_classes):
    X, y = three_classes
    model = StopClassifier(class_weight="balanced").fit(X, y, 1 + 5 * y, X_val=X + 1, y_val=y)
    assert_allclose(model.path_.predict_proba(X, 0), 1 / 3)
    weights = 1 / np.bincount(y, 1 + 5 * y)[y]
    values = model.loss_.value(y, model.path_.decision_function(X + 1, 2))
    assert_allclose(model.path_.losses[2], np.average(values, weights=weights))


def test_default_folds_are_stratified(three_classes):
    model = StopClassifier().fit(*three_classes)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    assert_allclose(model.path_.losses, StopClassifier(cv=folds).fit(*three_classes).path_.losses)


def test_groups_are_held_out_whole(three_classes):
    X, y = three_classes
    model = StopClassifier().fit(X, y, groups=np.arange(40) // 4)
    # At step 0 a prediction depends on the fold alone.
    assert np.ptp(model.path_.held_out(0).reshape(10, 4, 3), axis=1).max() < 1e-12
    assert len(np.unique(model.path_.held_out(0).round(9), axis=0)) > 1


@classifiers
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_squared_loss_has_exact_leave_one_out(estimator, n_classes, three_classes):
    X, y = three_classes[0][:24], three_classes[1][:24] % n_classes
    model = estimator(loss="squared", **({"gamma": 0.2} if "Kernel" in str(estimator) else {}))
    model.fit(X, y)
    assert (model.engine_, model.rule_) == ("spectral", "loo")
    refit = clone(model).set_params(stop=model.stop_, schedule=model.schedule_)
    expected = cross_val_predict(refit, X, y, cv=LeaveOneOut(), method="decision_function")
    assert_close(model.path_.held_out(model.stop_), expected, 1e-6)


def test_the_squared_loss_ends_at_the_ridge_classifier(three_classes):
    model = StopClassifier(loss="squared", stop=math.inf, ridge=0.1).fit(*three_classes)
    assert_close(model.coef_, RidgeClassifier(alpha=4).fit(*three_classes).coef_, 1e-10)
    assert_allclose(model.alpha_, 4)


@classifiers
@pytest.mark.parametrize("loss", ["logistic", "smooth_hinge"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_separable_classes_end_quietly_and_finitely(estimator, loss, n_classes):
    X, y = make_blobs(60, 3, centers=n_classes, cluster_std=0.2, random_state=0)
    model = estimator(loss=loss).fit(X, y)
    assert model.score(X, y) == 1
    assert np.isfinite(model.decision_function(1e12 * X)).all()
    if loss == "logistic":
        assert np.isfinite(model.predict_log_proba(1e12 * X)).all()
        assert_allclose(model.predict_proba(1e12 * X).sum(axis=1), 1)


def test_separable_classes_have_no_limit():
    with pytest.warns(ConvergenceWarning, match="out of reach"):
        model = StopClassifier(stop=math.inf, max_steps=None).fit([[-1], [1]], [0, 1])
    assert model.stop_ == 10_000
    assert_allclose(model.coef_, math.log(4 * 10_000), rtol=1e-3)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@classifiers
@every_loss
@pytest.mark.parametrize("n_common", [1, 2])
def test_a_class_of_one_row_is_kept(estimator, loss, n_common, three_classes):
    X, y = three_classes[0], three_classes[1] % n_common
    y[7] = 5
    model = estimator(loss=loss).fit(X, y)
    assert model.classes_[-1] == 5
    assert np.isfinite(model.path_.losses).all()
    assert np.isfinite(model.held_out_predictions_).all()
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize("n_rows", range(20, 24))
def test_a_balanced_class_of_one_row_is_not_scored_where_it_was_not_seen(n_rows, three_classes):
    X, y = three_classes[0][:n_rows], np.arange(n_rows) == 0
    model = StopClassifier(class_weight="balanced").fit(X, y)
    expected = model.loss_.value(y[1:], model.path_.held_out(3)[1:]).mean()
    assert_allclose(model.path_.losses[3], expected)


@pytest.mark.parametrize("seed", range(4))
def test_a_fit_is_replayed_though_momentum_keeps_moving_where_the_hinge_is_flat(seed):
    X, y = np.random.default_rng(seed).standard_normal((12, 40)), np.arange(12) % 2
    X[:, :10] += y[:, None]
    cv = StratifiedKFold(3)
    model = StopClassifier(loss="smooth_hinge", fit_intercept=False, cv=cv).fit(X, y)
    last = model.path_.steps[-1]
    again = clone(model).set_params(stop=last, schedule=model.schedule_, momentum=model.momentum_)
    assert_close(again.fit(X, y).coef_, model.path_.coef(last), 1e-9)
    refits = cross_val_predict(again, X, y, cv=cv, method="decision_function")
    assert_close(refits, model.path_.held_out(last), 1e-9)


def test_the_probability_of_a_rare_class_is_calibrated():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8_000, 20))
    y = X[:, :4].sum(axis=1) + rng.logistic(size=8_000) > 6.5
    assert_allclose(StopClassifier().fit(X, y).predict_proba(X)[:, 1].mean(), y.mean(), rtol=0.1)


@classifiers
@every_loss
def test_folds_that_never_see_what_they_hold_out_are_refused(estimator, loss):
    with pytest.raises(ValueError, match="sorted by class"):
        estimator(loss=loss, cv=KFold(3)).fit(*load_iris(return_X_y=True))


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        ({}, {"y": ["a"] * 40}, "only one class, 'a'"),
        ({"stop": 3}, {"y": [0] + [1] * 39, "sample_weight": [0] + [1] * 39}, "only one class, 1"),
        ({"class_weight": {0: 0, 1: 0}}, {}, "only one class, 2 among"),
        ({}, {"y": np.linspace(0, 1, 40)}, "continuous"),
        ({}, {"y": np.array([1, "a"] * 20, dtype=object)}, "mixes text"),
        ({}, {"X_val": np.ones((1, 7)), "y_val": [9]}, "class 9 has no row"),
        ({"class_weight": "equal"}, {}, "'balanced' or a dict"),
        ({"class_weight": {0: -1}}, {}, r"class_weight\[0\]"),
        ({"class_weight": {"0": 2}}, {}, "not in class_weight"),
        ({"loss": "hinge"}, {}, "'smooth_hinge'"),
        ({"loss": losses.Huber(1)}, {}, "is for regressors"),
        ({"engine": "krylov"}, {}, "loss='logistic' needs engine='descent'"),
        ({"loss": "squared", "momentum": True, "engine": "spectral"}, {}, "momentum=True needs"),
        ({"stop": "loo"}, {}, r"cv=LeaveOneOut\(\)"),
        ({"stop": "gcv"}, {}, "squared loss"),
        ({"stop": [1, 2, 3]}, {}, "one step"),
        ({"momentum": 0.9}, {}, "momentum must be"),
        ({"momentum": True, "schedule": Flow(0.1)}, {}, "momentum=False"),
    ],
)
def test_bad_input_is_named(params, data, message, three_classes):
    X, y = three_classes
    with pytest.raises(ValueError, match=message):
        StopClassifier(**params).fit(X, **({"y": y} | data))


def test_an_indefinite_kernel_is_reported():
    with pytest.raises(ValueError, match="indefinite"):
        KernelStopClassifier(kernel="precomputed", stop=3).fit([[1, 2], [2, 1]], [0, 1])


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (StopClassifier(), True),
        (StopClassifier(stop=5), False),
        (StopClassifier(schedule=Constant(1, relative=True)), False),
        (StopClassifier(loss="squared"), False),
        (StopRegressor(loss=losses.Huber(1)), True),
        (StopRegressor(engine="descent"), False),
    ],
)
def test_when_momentum_is_automatic(model, expected, three_classes):
    assert model.fit(*three_classes).momentum_ is expected


def test_a_long_descent_reports_its_progress(three_classes, capsys, monkeypatch):
    monkeypatch.setattr(engine, "monotonic", itertools.count(step=0.1).__next__)
    StopClassifier(stop=100).fit(*three_classes)
    assert not capsys.readouterr().out
    StopClassifier(stop=100, verbose=True).fit(*three_classes)
    assert 8 <= capsys.readouterr().out.count("] step ") <= 10


def test_an_interrupt_leaves_the_earlier_fit_whole(three_classes, monkeypatch):
    X, y = three_classes
    model = StopClassifier().fit(X, y)
    before, calls = model.predict_proba(X), itertools.count()

    def interrupt(self, targets, predictions):
        if next(calls) == 5:
            raise KeyboardInterrupt
        return predictions

    with monkeypatch.context() as patch:
        patch.setattr(losses.Logistic, "_gradient", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y > 0)
    assert_array_equal(model.predict_proba(X), before)
    assert_array_equal(model.fit(X, y).predict_proba(X), before)


def test_replicated_rows_are_noticed_among_classes(three_classes):
    X, y = three_classes
    rows = np.tile(np.arange(len(y)), 3)
    found, given = (
        KernelStopClassifier().fit(X[rows], y[rows], groups=own) for own in (None, rows)
    )
    assert_allclose(found.predict_proba(X), given.predict_proba(X))


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("n_rows", range(38, 44))
def test_a_constant_kernel_predicts_the_classes_shares(n_rows):
    y = np.arange(n_rows) % 2
    model = KernelStopClassifier().fit(np.ones((n_rows, 2)), y)
    assert model.predict_proba([[1, 1]])[0, 1] == pytest.approx(y.mean())
