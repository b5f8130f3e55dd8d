"""Counts over unequal exposures."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

from stopwise import StopRegressor, TableRegressor, evaluate, load, predict_frame, save


def policies(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(40, 10, n), "years": rng.uniform(0.2, 6, n)})
    means = X.years * np.exp(2 - 0.04 * X.age)
    return X, rng.poisson(means), means


(X, CLAIMS, _), (NEW, LATER, MEANS) = policies(800), policies(3_000, seed=1)


@pytest.mark.parametrize("models", [["linear"], [StopRegressor()]], ids=["stack", "single"])
def test_a_named_column_gives_totals_and_values_give_rates(models, tmp_path):
    save(named := TableRegressor(models=models).fit(X, CLAIMS, exposure="years"), tmp_path / "m")
    given = TableRegressor(models=models).fit(X[["age"]], CLAIMS, exposure=X.years.to_numpy())
    by_hand = TableRegressor(models=models, loss="poisson").fit(
        X[["age"]], CLAIMS / X.years, X.years
    )
    totals = load(tmp_path / "m").predict(NEW)
    assert np.mean(np.abs(totals / MEANS - 1)) < 0.04
    assert_allclose(totals, NEW.years * by_hand.predict(NEW))
    assert_allclose(totals, NEW.years * given.predict(NEW))
    assert_allclose(totals, given.predict(NEW, exposure="years"))
    assert_allclose(named.held_out_predictions_, X.years * given.held_out_predictions_)
    assert named.set_aside_ == {"years": "ignored"}
    assert_allclose(
        named.explain(NEW[:5]).sum(axis=1) + named.baseline_ * NEW.years[:5], totals[:5]
    )
    lower, upper = named.predict_interval(NEW)
    assert 0.87 < np.mean((lower <= LATER) & (upper >= LATER)) < 0.96


def test_rows_of_no_exposure_are_left_out():
    table, model = X.assign(years=X.years.mask(X.index < 9, 0)), TableRegressor(models=["linear"])
    with pytest.warns(UserWarning, match="where the exposure is 0"):
        model.fit(table, CLAIMS + (X.index == 0), exposure="years")
    rest = TableRegressor(models=["linear"]).fit(X[9:], CLAIMS[9:], exposure="years")
    assert_allclose(model.predict(NEW), rest.predict(NEW))
    assert not np.any([model.held_out_predictions_[:9], *model.predict_interval(table[:9])])


def test_mistakes():
    model = TableRegressor(models=["linear"])
    for arguments, clue in [
        ({"exposure": -X.years}, "an exposure cannot be negative"),
        ({"exposure": X.years.mask(X.index == 3)}, "row 3, but every row needs an exposure"),
        ({"exposure": [1, 2]}, "each of X's 800 rows"),
        ({"exposure": "yaers"}, "not a column of X"),
    ]:
        with pytest.raises(ValueError, match=clue):
            model.fit(X, CLAIMS, **arguments)
    with pytest.raises(ValueError, match="no column 'years'"):
        model.fit(X, CLAIMS, exposure="years").predict(NEW[["age"]])
    with pytest.raises(ValueError, match="model of rates"):
        model.fit(X, CLAIMS).predict(NEW, exposure="years")
    with pytest.raises(ValueError, match="needs the Poisson"):
        model.set_params(loss="squared").fit(X, CLAIMS, exposure="years")


def test_rates_are_not_scored_against_totals():
    model = TableRegressor(models=["linear"]).fit(X[["age"]], CLAIMS, exposure=X.years)
    assert_allclose(predict_frame(model, NEW).prediction, rates := model.predict(NEW))
    for score in model.score, partial(evaluate, model):
        with pytest.raises(ValueError, match="predicts rates"):
            score(NEW, LATER)
    expected = r2_score(LATER, rates * NEW.years, sample_weight=NEW.age)
    assert model.score(NEW, LATER, "age", exposure="years") == pytest.approx(expected)
    with pytest.raises(ValueError, match="index"):
        model.predict(NEW, exposure=NEW.years[::-1])
