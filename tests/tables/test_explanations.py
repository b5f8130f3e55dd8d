import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

from stopwise import TableClassifier, TableRegressor
from tests.tables.houses import QUICK, TOWNS, houses, in_classes

X, Y = houses(400)
NEW = houses(6, seed=1)[0].set_axis(list("abcdef"))


def test_rows_add_up_to_the_prediction(regressor):
    reasons = regressor.explain(NEW)
    assert (list(reasons.index), list(reasons)) == (list(NEW.index), list(NEW))
    assert_allclose(reasons.sum(axis=1), regressor.predict(NEW) - regressor.baseline_, atol=1e-9)
    assert regressor.baseline_ == pytest.approx(Y.mean(), abs=0.1)
    assert_allclose(regressor.explain(NEW[2:3]), reasons[2:3], atol=1e-9)


def test_rows_add_up_to_the_log_odds(classifier, three_classes):
    odds = logit(classifier.predict_proba(NEW)[:, 1])
    assert_allclose(classifier.decision_function(NEW), odds, atol=1e-6)
    assert_allclose(classifier.explain(NEW).sum(axis=1) + classifier.baseline_, odds, atol=1e-6)
    assert_allclose(classifier.explain(NEW, "cheap"), -classifier.explain(NEW), atol=1e-9)
    for label, odds in zip(
        three_classes.classes_, logit(three_classes.predict_proba(NEW)).T, strict=True
    ):
        total = three_classes.explain(NEW, label).sum(axis=1) + three_classes.baseline_[label]
        assert_allclose(total, odds, atol=1e-6)
    with pytest.raises(ValueError, match="label must be one of the classes, 'cheap', 'dear'"):
        three_classes.explain(NEW)


@pytest.mark.parametrize("has_classes", [False, True])
def test_additive_members_are_explained_exactly(has_classes):
    if has_classes:
        model = TableClassifier(models=QUICK).fit(X, in_classes(Y, 2))
    else:
        model = TableRegressor(models=QUICK).fit(X, Y)
    output = model.decision_function if has_classes else model.predict
    assert model.baseline_ == pytest.approx(output(X).mean())
    reasons = model.explain(NEW)
    for column in X:
        change = output(X.assign(**{column: NEW.loc["a", column]})).mean() - model.baseline_
        assert reasons.loc["a", column] == pytest.approx(change, abs=1e-9)
        value, effect = model.effect(column).iloc[1, :2]
        assert effect == pytest.approx(output(X.assign(**{column: value})).mean() - model.baseline_)


@pytest.mark.parametrize("member", ["matern", "network"])
def test_sampled_values_are_within_five_percent_of_those_of_every_order_and_row(member):
    names = ["area", "east", "north", "town"]
    rows, model = X[names], TableRegressor(models=[member]).fit(X[names], Y)
    exact = pd.DataFrame(0.0, NEW.index, names)
    for index in NEW.index:
        mean = cache(
            lambda own, index=index: model.predict(rows.assign(**NEW.loc[index, list(own)])).mean()
        )
        for order in itertools.permutations(names):
            means = [mean(frozenset(order[:k])) for k in range(5)]
            exact.loc[index, list(order)] += np.diff(means) / 24
    errors = (model.explain(NEW) - exact).abs().max(axis=1)
    assert (errors < 0.05 * exact.abs().max(axis=1)).all()


def test_a_wide_table_is_explained_by_its_few_useful_columns():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 200))
    model = TableRegressor(models=["linear", "matern"]).fit(rows, rows[:, 7] ** 2 + 2 * rows[:, 9])
    assert set(model.importances_.index[:2]) == {7, 9}
    reasons = model.explain(rows[:10])
    assert set(reasons.abs().mean().nlargest(2).index) == {7, 9}
    assert_allclose(reasons.sum(axis=1) + model.baseline_, model.predict(rows[:10]), atol=1e-9)


def test_effects_show_the_truth(regressor):
    area = regressor.effect("area")
    assert list(area) == ["area", "effect", "lower", "upper", "rows"]
    assert_allclose(area["effect"][2:-2], 1.5 * (np.log(area["area"]) - 4)[2:-2], atol=0.35)
    towns = regressor.effect("town").set_index("town")["effect"]
    assert towns.to_dict() == pytest.approx(TOWNS, abs=0.2)
    assert regressor.effect("sold")["sold"].tolist() == sorted(X["sold"].unique())
    assert np.isnan(regressor.effect("noise")["noise"].iloc[-1])
    with pytest.raises(ValueError, match="'rooms', which is not a column"):
        regressor.effect("rooms")


def test_importances_rank_the_columns_and_give_noise_none(regressor, classifier):
    for model in regressor, classifier:
        importances, errors = model.importances_, model.importances_std_
        assert list(importances.index) == list(errors.index)
        assert importances.is_monotonic_decreasing
        assert importances.index[0] == "area"
        assert set(importances.index[-2:]) == {"noise", "sold"}
        assert (importances.abs() < 3 * errors)[["noise", "sold"]].all()
        assert errors[["noise", "sold"]].max() < 0.02
        assert (importances > 2 * errors)[:5].all()
    # Shuffling a term adds twice its variance to the squared error.
    assert regressor.importances_["town"] == pytest.approx(2 * (2 / 3) / Y.var(), rel=0.25)
