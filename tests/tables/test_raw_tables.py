"""Tables as they are: other libraries' frames, odd columns, and bad input."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from stopwise import TableClassifier, TableRegressor, load, save
from tests.tables.houses import QUICK, houses

X, Y = houses(150)


def quick(**params):
    return TableRegressor(**{"models": QUICK} | params)


@pytest.mark.filterwarnings("ignore::UserWarning")  # their tables are noise, or are exact
@parametrize_with_checks(
    [TableRegressor(models=QUICK), TableClassifier(models=["linear", "laplacian"])],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "As in a forest, rows are drawn at random."
    },
    xfail_strict=False,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.astype({"town": "category"}),
        lambda frame: frame.astype(str),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.iloc[:, ::-1],
    ],
)
def test_every_form_of_a_table_gives_the_same_model(convert):
    expected = quick().fit(X, Y).predict(X)
    assert_allclose(quick().fit(convert(X), pl.Series(Y)).predict(X), expected, atol=1e-6)
    assert_allclose(quick().fit(X, Y).predict(convert(X)), expected, atol=1e-6)


def test_arrays_are_taken_by_position():
    model = quick(ignore=[6]).fit(X.to_numpy(), Y)
    assert model.importances_.index[0] == 0
    assert model.set_aside_ == {"6": "ignored"}
    assert not hasattr(model, "feature_names_in_")
    assert_array_equal(model.predict(X), model.predict(X.to_numpy()))


def test_new_categories_and_gaps_are_predicted(regressor):
    rows = X[:3].assign(town=["Derry", None, "Bath"], area=[50, 50, np.nan], sold=pd.NaT, extra=1)
    assert np.abs(regressor.predict(rows)).max() < 5
    with pytest.raises(ValueError, match="X has no column named 'town'") as error:
        regressor.predict(X.drop(columns="town"))
    assert "--" not in str(error.value)
    with pytest.warns(UserWarning, match="In 'town', every value is missing, or is one that"):
        regressor.predict(X.assign(town="Derry"))
    with pytest.warns(UserWarning, match="'age' has .* far outside its range"):
        regressor.predict(X[:1].assign(age=1e6))


@pytest.mark.parametrize("name", ["shop", "customer_id"])
def test_a_category_with_thousands_of_levels_contributes(name):
    rng = np.random.default_rng(0)
    levels, effects = rng.integers(0, 1_500, 8_000), rng.normal(size=1_500)
    table = pd.DataFrame({name: levels if name == "customer_id" else [f"s{n}" for n in levels]})
    table["x"] = rng.normal(size=8_000)
    y = effects[levels] + table["x"] + rng.normal(0, 0.5, 8_000)
    model = quick().fit(table[:6_000], y[:6_000])
    error = np.mean((model.predict(table[6_000:]) - y[6_000:]) ** 2)

    # The noise, and the error of a level's shrunk mean. Without the category it would be 1.25.
    counts = np.bincount(levels[:6_000], minlength=1_500)[levels[6_000:]]
    assert error < 1.05 * (0.25 + np.mean(0.25 / (counts + 0.25)))
    assert model.held_out_loss_ == pytest.approx(1.25, rel=0.05)  # which is for new levels


def test_free_text_contributes():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefgh"), 5)) for _ in range(50)]
    is_good = rng.random(400) < 0.5
    notes = [" ".join([*rng.choice(words, 4), "Lovely!" if good else "damp"]) for good in is_good]
    table = pd.DataFrame({"note": notes, "id": [f"N{n}" for n in range(400)]})
    model = TableClassifier(models=QUICK).fit(table[:300], is_good[:300])
    assert model.score(table[300:], is_good[300:]) > 0.95
    assert model.set_aside_ == {"id": "an identifier"}
    new = pd.DataFrame({"note": ["a lovely view", "dampness", None]})
    assert model.predict(new).tolist()[:2] == [True, False]
    assert (model.explain(new)["id"] == 0).all()


def test_a_wild_cell_does_not_ruin_the_fit():
    new, truth = houses(500, seed=1)
    model = TableRegressor(models=["additive", "laplacian"])
    clean = model.fit(X, Y).score(new, truth)
    assert model.fit(X.assign(age=np.append(1e9, X["age"][1:])), Y).score(new, truth) > clean - 0.03


def test_arguments_set_the_kinds_of_columns():
    table = pd.DataFrame({"level": np.arange(90) % 3, "zip": np.arange(90) % 30, "one": 1})
    y = np.array([0, 5, 1])[table["level"]] + np.random.default_rng(0).normal(0, 0.1, 90)
    model = TableRegressor(models=["linear"], categorical="level", numeric=["zip"]).fit(table, y)
    assert model.score(table, y) > 0.99
    assert model.effect("zip")["zip"].dtype == float
    with pytest.raises(ValueError, match="'one' has no effect: it is constant"):
        model.effect("one")


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"models": ["forest"]}, {}, "Each name must be one of 'linear'.*got 'forest'"),
        ({"models": []}, {}, "models must be 'auto' alone"),
        ({"time_limit": 0}, {}, "time_limit, in seconds, must be"),
        ({"ignore": ["rooms"]}, {}, "ignore names 'rooms', which is not a column"),
        ({"ignore": ["age"], "numeric": ["age"]}, {}, "'age' is in both numeric and ignore"),
        ({"ignore": list(X)}, {}, "no column to predict from: 'area' is ignored"),
        ({"numeric": ["town"]}, {}, "numeric= names 'town', which has no number"),
        ({}, {"y": "price"}, "y must hold the targets"),
        ({}, {"y": np.append(Y[1:], np.nan)}, "y is missing .* in row 149"),
        ({}, {"y": Y[1:]}, "one value for each of X's 150 rows, but has 149"),
        ({}, {"X": X.assign(age=1e60)}, "'age' has '1e.60' in row 0"),
        ({}, {"X": pd.concat([X, X["age"]], axis=1)}, "2 columns named 'age'"),
        ({}, {"groups": X["noise"]}, "groups is missing"),
        ({}, {"times": np.ones(150)}, "times= must have two different values"),
        ({"cv": 3}, {"times": "sold"}, "leave out groups and cv"),
    ],
)
def test_bad_input_is_named(params, arguments, message):
    with pytest.raises(ValueError, match=message):
        quick(**params).fit(**{"X": X, "y": Y} | arguments)


def test_a_saved_model_is_whole(regressor, three_classes, tmp_path):
    for model, label in (regressor, ()), (three_classes, ("fair",)):
        save(model, tmp_path / "model")
        loaded = load(tmp_path / "model")
        assert loaded.get_params() == model.get_params()
        assert_array_equal(loaded.predict(X), model.predict(X))
        assert loaded.explain(X[:2], *label).equals(model.explain(X[:2], *label))
        for column in X:
            assert loaded.effect(column, *label).equals(model.effect(column, *label))
        for name in "leaderboard_", "importances_", "importances_std_":
            assert getattr(loaded, name).equals(getattr(model, name))
        assert not hasattr(loaded, "held_out_predictions_")
    save(regressor, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_interval(X), regressor.predict_interval(X))


def test_a_frame_of_no_rows_has_no_predictions(regressor, classifier):
    empty = houses(5)[0][:0]
    assert regressor.predict(empty).shape == regressor.predict_interval(empty)[0].shape == (0,)
    assert classifier.predict_proba(empty).shape == (0, 2)
    assert list(regressor.explain(empty)) == list(empty)
