"""A column such as a patient is found, and known and new ones are each judged by their like."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

from stopwise import TableClassifier, TableRegressor, describe, load, predict_frame, save

SMALL = ["linear", "matern"]
TRAITS, LEVELS = np.split(np.random.default_rng(99).normal(size=(1_200, 3)), [2], axis=1)
TRAINED, KNOWN, NEW = np.arange(200).repeat(3), np.arange(200).repeat(8), np.arange(200, 1_200)


def visits(people, seed=0, level=1.0, form="P-{}"):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(TRAITS[people], columns=["age", "size"])
    X = X.assign(who=list(map(form.format, people)), dose=rng.normal(size=len(X)))
    return X, X.age + X.dose + level * LEVELS[people, 0] + rng.normal(0, 0.3, len(X))


def mse(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


def coverage(model, X, y):
    lower, upper = model.predict_interval(X)
    return np.mean((lower <= y) & (y <= upper))


@pytest.fixture(scope="module")
def model():
    return TableRegressor(models=SMALL).fit(*visits(TRAINED))


def test_known_ones_are_predicted_as_well_as_a_mixed_model_can(model):
    best = 0.09 + 1 / (1 + 3 / 0.09)  # the noise, and the posterior variance of a level
    assert mse(model, *visits(KNOWN, 1)) < 1.12 * best
    others = (TableRegressor(models=SMALL).fit(*visits(TRAINED, seed)) for seed in (2, 3, 4))
    assert 0.88 < np.mean([coverage(own, *visits(KNOWN, 1)) for own in (model, *others)]) < 0.93
    assert describe(model).record["easy_case"]["score"] ** 2 == pytest.approx(best, rel=0.3)


def test_the_score_and_the_intervals_are_honest_for_new_ones(model):
    assert model.entity_ == "who"
    assert "whole groups of 'who', because" in model.held_out_rows_
    assert model.held_out_loss_ == pytest.approx(mse(model, *visits(NEW, 1)), rel=0.15)
    X, y = visits(NEW, 1)
    assert 0.86 < coverage(model, X, y) < 0.94
    assert_allclose(model.predict(X[:9].assign(who=None)), model.predict(X[:9]))


def test_the_entity_is_explained_and_saved(model, tmp_path):
    X, _ = visits(np.arange(180, 220), 1)
    parts = model.explain(X)
    assert_allclose(parts.sum(axis=1) + model.baseline_, model.predict(X))
    assert np.corrcoef(parts.who[:20], LEVELS[180:200, 0])[0, 1] > 0.9
    assert_allclose(parts.who[20:], 0, atol=1e-9)
    effects = model.effect("who")
    assert np.corrcoef(effects.effect, LEVELS[effects.who.str[2:].astype(int), 0])[0, 1] > 0.9
    assert model.importances_["who"] > 0.5 * model.importances_["dose"]
    save(model, tmp_path / "model")
    frames = (
        predict_frame(own, X, coverage=0.9, reasons=2) for own in (model, load(tmp_path / "model"))
    )
    pd.testing.assert_frame_equal(*frames)


@pytest.mark.parametrize("kind", ["numbers", "pairs", "traits only", "large", "twice"])
def test_it_is_found_in_any_form(kind):
    people = {"pairs": np.arange(300).repeat(2), "large": np.arange(25).repeat(60)}.get(
        kind, TRAINED
    )
    X, y = visits(people)
    X = X.assign(who=people + 10**17) if kind == "numbers" else X
    X = X.drop(columns="who") if kind == "traits only" else X
    rows = np.tile(X.index, 2 if kind == "twice" else 1)
    model = TableRegressor(models=["linear"]).fit(X.iloc[rows], y[rows])
    assert model.entity_ in (["age", "size"] if kind == "traits only" else ["who"])
    assert 0.08 < describe(model).record["easy_case"]["score"] ** 2 < 0.2


def test_keys_whose_neighbours_are_alike_are_entities():
    X, y = visits(TRAINED)
    model = TableRegressor(models=["linear"]).fit(
        X.assign(who=TRAINED), y + LEVELS[TRAINED // 8, 0]
    )
    assert model.entity_ == "who"


@pytest.mark.parametrize("seed", range(4))
def test_labels_without_an_effect_and_smooth_effects_of_numbers_are_no_entities(seed):
    X, y = visits(TRAINED, seed, level=0)
    X["day"] = np.random.default_rng(seed).integers(120, size=len(X))
    assert TableRegressor(models=["linear"]).fit(X, y + np.sin(X.day / 2)).entity_ is None


def test_the_user_overrules():
    people = np.random.default_rng(0).permutation(TRAINED)
    (X, y), model = visits(people), TableRegressor(models=["linear"])
    assert model.fit(X, y, groups="who").entity_ is None
    assert_array_equal(model.predict(X), model.predict(X.assign(who="other")))
    assert model.set_params(ignore=["who"], numeric=["age", "size"]).fit(X, y).entity_ is None


def test_classes_and_counts():
    (X, y), (known, truth), rng = (
        visits(TRAINED.repeat(2), level=2),
        visits(KNOWN, 1, 2),
        np.random.default_rng(0),
    )
    model = TableClassifier(models=["linear"]).fit(X, y > 0)
    assert log_loss(truth > 0, model.predict_proba(known)) < 0.65 * model.held_out_loss_
    assert model.predict_set(known).mean() < model.predict_set(known.assign(who="new")).mean()
    X["years"] = rng.uniform(1, 3, len(X))
    model = TableRegressor(models=["linear"]).fit(
        X, rng.poisson(X.years * np.exp(y / 3)), exposure="years"
    )
    assert np.corrcoef(np.log(model.predict(known.assign(years=1))), truth)[0, 1] > 0.9
    assert 0.88 < coverage(model, known.assign(years=2), rng.poisson(2 * np.exp(truth / 3))) < 0.98
