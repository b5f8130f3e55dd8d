"""The commands that read a saved model."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stopwise
from stopwise import StopClassifier, StopRegressor


def test_rows_come_out_in_order_with_what_is_kept(command, homes):
    command.fit(homes)
    model, new = stopwise.load("model"), homes.iloc[::-1, ::-1].drop(columns="Price")
    keys = ["007", "1.50", "NA", "", "12345678901234567890"] * 18
    new.assign(key=keys).to_csv("new.csv", index=False)
    assert not command(
        "predict", "model", "new.csv", "--keep", "KEY", "--interval", 0.8, "--out", "o"
    )
    header, *rows = csv.reader(io.StringIO(Path("o").read_text()))
    assert header == ["key", "prediction", "lower", "upper"]
    assert [row[0] for row in rows] == keys
    expected = np.transpose([model.predict(new), *model.predict_interval(new, 0.8)])
    assert_allclose(np.array([row[1:] for row in rows], dtype=float), expected, rtol=1e-12)


def test_a_row_of_missing_values_is_a_row(command, plain):
    command.fit(plain)
    Path("new.csv").write_text("a,b,c\n5,5,5\nNA,NA,NA\n\n6,5,5\n")
    predictions = command.predict("new.csv").prediction
    assert len(predictions) == 3
    assert predictions[1] == pytest.approx(plain.Price.mean())
    assert "1 empty row" in command.err


def test_an_unseen_category_is_the_average_of_the_known(command, homes):
    command.fit(homes)
    cities = ["Zürich", "são  paulo", "Oslo, East", "Lima"]
    *known, unseen = command.predict(homes.iloc[[0] * 4].assign(City=cities)).prediction
    assert unseen == pytest.approx(np.mean(known))
    assert "1 category that training did not have: 'Lima'" in command.err


@pytest.mark.parametrize(
    ("change", "clue"),
    [
        ({"Area": 1e6}, "'Area' has '1000000' in row 2"),
        ({"Sale Date": "0202-01-05"}, "far outside"),
        ({"Change": "45%"}, "but most training rows had no unit"),
        ({"City": np.nan}, "'City' has no value in 90 rows"),
        ({"Rooms": np.nan}, "'Rooms' has no value"),
    ],
)
def test_rows_unlike_training_are_pointed_out(command, homes, change, clue):
    command.fit(homes)
    command.predict(homes.assign(**change))
    assert clue in command.err


def test_a_loaded_table_model_is_at_home_in_scikit_learn(command, homes):
    command.fit(homes, target="Lift")
    model = stopwise.load("model")
    expected = np.mean(model.predict(homes) == homes.Lift)
    assert get_scorer("accuracy")(model, homes, homes.Lift) == expected > 0.4
    assert not hasattr(model, "predict_interval")
    assert set(model.feature_names_in_) == set(homes) - {"Lift"}
    assert model.predict(homes[:0]).shape == (0,)


def test_booleans_match_as_numbers_too(command, homes):
    command.fit(homes)
    assert_allclose(command.predict(homes.astype({"Lift": int})), command.predict(homes))


def test_refusals(command, homes):
    command.fit(homes)
    homes.drop(columns=["Area", "Deed ID"]).to_csv("less.csv", index=False)
    assert "no column named 'Area'." in command.error("predict", "model", "less.csv")
    assert "table.csv is damaged" in command.error("predict", "table.csv", "model")
    for options, clue in [
        ("--interval 90", "between 0 and 1"),
        ("--interval 0.999", "999 held-out rows"),
        ("--keep Owner", "'Owner'"),
        ("--out o.xlsx", "CSV"),
    ]:
        assert clue in command.error("predict", "model", "table.csv", *options.split())
    command.fit(homes, target="City")
    assert "classes" in command.error("predict", "model", "table.csv", "--interval", 0.9)


def test_names_that_differ_by_case_do_not_stand_in_for_each_other(command, plain):
    table = plain.rename(columns={"b": "A"})
    command.fit(table)
    table.drop(columns="A").to_csv("less.csv", index=False)
    assert "no column named 'A'" in command.error("predict", "model", "less.csv")


def test_evaluate(command, plain):
    train, test = plain[:120], plain[120:]
    command.fit(train)
    assert "fitted on" in command.json("evaluate", "model", "table.csv")["warnings"][0]
    output = command.predict(test, "--interval", 0.9)
    record, y = command.json("evaluate", "model", "table.csv"), test.Price.to_numpy()
    assert record["score"] == pytest.approx(root_mean_squared_error(y, output.prediction))
    assert record["baseline"] == pytest.approx(np.sqrt(np.mean((y - train.Price.mean()) ** 2)))
    assert record["coverage_90"] == pytest.approx(
        np.mean((output.lower <= y) & (y <= output.upper))
    )
    assert (record["rows"], record["warnings"]) == (120, [])
    assert "In training" in command("evaluate", "model", "table.csv")


def test_an_unknown_class_counts_as_wrong(command, homes):
    command.fit(homes, target="City")
    homes.assign(City="Lima").to_csv("new.csv", index=False)
    record = command.json("evaluate", "model", "new.csv")
    assert record["score"] == 0
    assert "'Lima'" in record["warnings"][0]


def test_a_program_s_models_work_too(command, plain):
    X, y = plain[["c", "a", "b"]], plain.Price
    stopwise.save(model := make_pipeline(StandardScaler(), StopRegressor()).fit(X, y), "model")
    assert_allclose(command.predict(plain).prediction, model.predict(X))
    assert "--target" in command.error("evaluate", "model", "table.csv")
    score = command.json("evaluate", "model", "table.csv", "--target", "Price")["score"]
    assert score == pytest.approx(root_mean_squared_error(y, model.predict(X)))
    assert "'c', 'a', 'b'" in command("inspect", "model")

    stopwise.save(model := StopClassifier().fit(X.to_numpy(), y > 5), "model")
    assert list(command.predict(X).prediction) == list(model.predict(X.to_numpy()))
    plain.to_csv("more.csv", index=False)
    assert "takes them in order" in command.error("predict", "model", "more.csv")

    stopwise.save(model := StopRegressor().fit(X, plain[["Price"]]), "model")
    assert_allclose(command.predict(X)[["prediction"]], model.predict(X))
    stopwise.save(model := StopRegressor().fit(X, np.column_stack([y, -y])), "model")
    assert_allclose(command.predict(X)[["prediction_1", "prediction_2"]], model.predict(X))
    assert "Stop" in command("inspect", "model")


def test_a_streamed_model_counts_the_rows_of_its_stream(command, plain):
    stopwise.save(StopRegressor().partial_fit(plain[["a", "b"]], plain.Price), "model")
    assert command.json("inspect", "model")["rows"] == len(plain)
