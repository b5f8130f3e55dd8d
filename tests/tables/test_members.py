"""Estimators as members, every loss, and a member that is added from outside."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, mean_pinball_loss
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.preprocessing import scale

import stopwise
from stopwise import (
    KernelStopClassifier,
    KernelStopRegressor,
    StopClassifier,
    StopRegressor,
    TableClassifier,
    TableRegressor,
    losses,
)
from stopwise._records import RECORDS
from stopwise._table.members import RECIPES
from stopwise._table.members.base import Fitted, Member
from stopwise._table.training import pooled


def curved(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-2, 2, (n, 3)), columns=["a", "b", "c"])
    return X, X.a + 2 * np.sin(2 * X.b) + rng.normal(0, 0.5, n)


(X, Y), (NEW, TRUTH) = curved(240), curved(2_000, seed=1)
CLASSES = pd.qcut(Y, 3, labels=["low", "mid", "top"]).astype(str)


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (StopRegressor(), Y),
        (StopRegressor(stop="gcv"), Y),
        (StopRegressor(loss="poisson"), np.round(np.exp(Y / 2))),
        (KernelStopRegressor(loss=losses.Huber(1)), Y),
        (StopClassifier(), Y > 0),
        (StopClassifier(stop=30), CLASSES),
        (KernelStopClassifier(loss="smooth_hinge"), CLASSES),
    ],
    ids=lambda each: repr(each) if hasattr(each, "fit") else "",
)
def test_a_stack_of_one_is_its_estimator_on_standardised_columns(estimator, y, tmp_path):
    has_classes = hasattr(estimator, "class_weight")
    model = (TableClassifier if has_classes else TableRegressor)(
        models=[estimator], keep_rows=True
    ).fit(X, y)
    alone = clone(estimator).fit(scale(X), y)
    assert not hasattr(estimator, "stop_")
    assert [(each.stop_, each.rule_) for each in model.members_.values()] == [
        (alone.stop_, alone.rule_)
    ]
    assert hasattr(model, "predict_proba") == hasattr(alone, "predict_proba")
    method = "decision_function" if has_classes else "predict"
    assert_allclose(
        outputs := getattr(model, method)(X), getattr(alone, method)(scale(X)), atol=1e-7
    )

    stopwise.save(model, tmp_path / "model")
    for copy in stopwise.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(getattr(copy, method)(X), outputs)
        assert copy.importances_.index[-1] == "c"
        label = {"label": "low"} if outputs.ndim == 2 else {}
        baseline, own = (
            (copy.baseline_["low"], outputs[:, 0]) if label else (copy.baseline_, outputs)
        )
        assert_allclose(copy.explain(X[:4], **label).sum(axis=1) + baseline, own[:4])


def test_a_single_linear_model_extrapolates_and_names_its_coefficients():
    table = X.assign(kind=np.where(X.c > 0, "up", "down"))
    model = TableRegressor(models=[StopRegressor()]).fit(table, Y)
    coef = dict(zip(model.get_feature_names_out(), model.estimator_.coef_, strict=True))
    assert list(coef) == ["a", "b", "c", "kind = down", "kind = up"]
    with pytest.warns(UserWarning, match="far outside"):
        near, far = model.predict(table.iloc[[0, 0]].assign(a=[0, 100]))
    assert far - near == pytest.approx(100 * coef["a"] / X.a.std(ddof=0))


@pytest.mark.parametrize("stop", ["auto", "plugin"])
def test_an_estimator_is_weighed_with_the_named_members(stop):
    model = TableRegressor(models=["linear", KernelStopRegressor(stop=stop)]).fit(X, Y)
    assert list(model.model_weights_.index) == ["KernelStopRegressor", "linear"]
    assert not hasattr(model, "estimator_")
    assert model.held_out_loss_ == pytest.approx(
        np.mean((model.predict(NEW) - TRUTH) ** 2), rel=0.3
    )
    assert model.members_["KernelStopRegressor"].score(model.transform(NEW), TRUTH) > 0.8
    assert list(model.get_feature_names_out()) == ["a", "b", "c"]


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_a_classifier_of_any_loss_joins_a_stack_that_gives_probabilities(loss):
    mixed, linear = (
        TableClassifier(models=models).fit(X, Y > 0).predict_proba(NEW)
        for models in (["linear", KernelStopClassifier(loss=loss)], ["linear"])
    )
    assert log_loss(TRUTH > 0, mixed) < 0.7 * log_loss(TRUTH > 0, linear)


def test_groups_reach_an_estimator():
    twice, groups = pd.concat([X, X]), np.tile(np.arange(240), 2)
    model = TableRegressor(models=["linear", KernelStopRegressor(kernel="laplacian")])
    assert model.fit(twice, np.tile(Y, 2), groups=groups).held_out_loss_ > 0.25  # the noise
    assert model.members_["KernelStopRegressor"].cv is None


def test_the_quantile_loss_is_fitted_and_weighs_the_members():
    linear, curves = (
        TableRegressor(models=models, loss=losses.Quantile(0.8)).fit(X, Y)
        for models in ("auto", ["linear", "additive"])
    )
    assert type(linear.estimator_) is StopRegressor
    assert curves.model_weights_["additive"] > 0.8
    for model in linear, curves:
        assert np.mean(model.predict(NEW) >= TRUTH) == pytest.approx(0.8, abs=0.07)
        held_out = mean_pinball_loss(Y, model.held_out_predictions_, alpha=0.8)
        assert model.held_out_loss_ == pytest.approx(held_out, rel=0.01)
    assert curves.held_out_loss_ < 0.6 * linear.held_out_loss_


def test_a_refit_that_lacks_a_class_is_still_scored():
    labels = CLASSES.mask(np.arange(240) == 0, "once")
    model = TableClassifier(models=["linear", StopClassifier(stop=20)]).fit(X, labels)
    assert np.isfinite(model.held_out_predictions_).all()
    assert model.importances_.index[-1] == "c"


@pytest.mark.parametrize(
    ("models", "clue"),
    [
        ([Ridge()], "StopRegressor or a KernelStopRegressor; got a Ridge"),
        ([StopClassifier()], "got a StopClassifier"),
        ([StopRegressor], "Each name must be"),
        ([KernelStopRegressor(kernel="precomputed")], "precomputed"),
        ([], "Each name must be"),
    ],
)
def test_what_cannot_be_a_member(models, clue):
    with pytest.raises(ValueError, match=clue):
        TableRegressor(models=models).fit(X, Y)


@dataclass(frozen=True)
class Neighbours(Member):
    cost = 1
    rows: np.ndarray
    targets: np.ndarray

    @classmethod
    def fit(cls, training, features, progress):
        parts = (training.take(np.flatnonzero(part.train)) for part in training.parts)
        held_out = [cls(part.X, part.targets)(training.X) for part in parts]
        return Fitted(cls(training.X, training.targets), pooled(held_out, training.parts))

    def __call__(self, X):
        nearest = np.argsort(np.linalg.norm(X[:, None] - self.rows, axis=2), axis=1)[:, :5]
        return self.targets[nearest].mean(axis=1)

    def refit(self, training, features, part):
        return Neighbours(training.X, training.targets)


def test_a_new_member_needs_only_its_class_and_its_name(monkeypatch, tmp_path):
    monkeypatch.setitem(RECIPES, "neighbours", Neighbours)
    monkeypatch.setitem(RECORDS, "Neighbours", Neighbours)  # as the decorator `record` does
    stopwise.save(TableRegressor(models=["linear", "neighbours"]).fit(X, Y), tmp_path / "model")
    model = stopwise.load(tmp_path / "model")
    assert model.model_weights_["neighbours"] > 0.5
    assert model.importances_.index[-1] == "c"
    assert_allclose(model.explain(NEW[:2]).sum(axis=1) + model.baseline_, model.predict(NEW[:2]))
    assert "neighbours: weight" in str(stopwise.describe(model))


def test_groups_overrule_a_member_s_own_splitter():
    twice, groups = pd.concat([X, X]), np.tile(np.arange(240), 2)
    member = KernelStopRegressor(kernel="laplacian", cv=KFold(5, shuffle=True, random_state=0))
    model = TableRegressor(models=member).fit(twice, np.tile(Y, 2), groups=groups)
    assert model.held_out_loss_ > 0.25  # the noise
    with pytest.raises(ValueError, match="stop= must be auto or cv"):
        model.set_params(models__stop="loo").fit(X, Y, times=np.arange(240))


@pytest.mark.filterwarnings("ignore:The errors drift")
def test_intervals_in_time_come_from_refits_that_validate_forward():
    days, noise = pd.date_range("2020", periods=900), np.random.default_rng(0).normal(size=900)
    y = 5 * (days.day_of_week > 4) + 3 * np.sin(np.arange(900) / 20) + noise
    model = TableRegressor(models=StopRegressor(), intervals="constant")
    rows, errors = model.fit({"day": days}, y, times="day").transform({"day": days}), []
    for number, start in enumerate(range(450, 900, 150), start=1):  # which have seen a year
        refit = StopRegressor(cv=TimeSeriesSplit(5)).fit(rows[:start], y[:start])
        own = y[start:] - refit.predict(rows[start:])
        errors += number * [*np.abs(own), *np.abs(own - 2 * own.mean())]
    lower, upper = model.predict_interval({"day": days[-1:]})
    assert (upper - lower) / 2 == pytest.approx(np.quantile(errors, 0.9), rel=0.02)


@pytest.mark.filterwarnings("ignore:The model is hardly better")
def test_a_part_with_one_class_and_a_class_with_one_row():
    is_late = (Y > 0) & (X.index > 60)
    model = TableClassifier(models=["linear", StopClassifier(stop=50)])
    assert np.isfinite(model.fit(X, is_late, times=X.index).held_out_loss_)
    model = TableClassifier(models=StopClassifier()).fit(X, CLASSES.mask(X.index == 0, "once"))
    assert list(np.flatnonzero(np.isnan(model.held_out_predictions_[:, 0]))) == [0]


def test_an_estimator_takes_the_table_s_seed():
    model = TableClassifier(models=StopClassifier())
    assert (
        len({model.set_params(random_state=k).fit(X, Y > 0).held_out_loss_ for k in range(3)}) == 3
    )
