"""Columns and targets whose dtypes or labels could be misread."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

from stopwise import TableClassifier, TableRegressor, load, save
from stopwise._app.cli import run

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 90))
CODES = RNG.integers(0, 3, 90)
X, Y = pd.DataFrame({"a": A, "b": B}), 2 * A + CODES
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.round(100 * A), "D")


def line(**params):
    return TableRegressor(models=["linear"], **params)


@pytest.mark.parametrize("labels", [[1, 0], [2, 0]])
def test_integer_labels_are_names(labels):
    model = line().fit(frame := X.set_axis(labels, axis=1), Y)
    expected = model.predict(frame)
    assert_array_equal(model.predict(frame.reindex(columns=range(max(labels) + 1))), expected)
    assert_array_equal(model.predict(frame.to_numpy()), expected)


def test_a_dict_of_cells_is_one_row():
    model = line().fit(X, Y)
    assert_allclose(model.predict({"a": A[0], "b": B[0]}), model.predict(X[:1]))


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [(CODES > 0, "boolean"), (CODES, "Int64"), (CODES + 2**60, "int64[pyarrow]")],
)
@pytest.mark.filterwarnings("ignore:The model is hardly better")
def test_nullable_labels_keep_their_type(labels, dtype):
    model = TableClassifier(models=["linear"]).fit(X, pd.Series(labels, dtype=dtype))
    assert_array_equal(model.classes_, np.unique(labels), strict=True)


def test_booleans_serve_where_training_had_zeros_and_ones():
    model = line().fit(numbers := X.assign(flag=1 * (CODES > 0)), Y)
    assert_array_equal(model.predict(X.assign(flag=CODES > 0)), model.predict(numbers))


@pytest.mark.filterwarnings("ignore:.* the score is too good")
def test_na_is_a_label_in_a_column_that_has_real_gaps(tmp_path):
    frame = X.assign(region=np.array(["EU", "NA", None])[CODES])
    save(line().fit(frame, Y), tmp_path / "model")
    model = load(tmp_path / "model")
    assert_allclose(model.predict(frame), Y, atol=0.05)
    assert model.effect("region")["region"][:2].tolist() == ["EU", "NA"]
    frame.to_csv(rows := tmp_path / "rows.csv", index=False)
    out = tmp_path / "out.csv"
    assert run(["predict", str(tmp_path / "model"), str(rows), "--out", str(out)]) == 0
    assert_allclose(pd.read_csv(out)["prediction"], model.predict(frame))


@pytest.mark.filterwarnings("ignore:.* the score is too good")
def test_an_ordered_category_shows_its_effect_in_order(tmp_path):
    levels = ["low", "medium", "high"]
    frame = X.assign(grade=pd.Categorical.from_codes(CODES, levels, ordered=True))
    save(line().fit(frame, Y), tmp_path / "model")
    effect = load(tmp_path / "model").effect("grade")
    assert effect["grade"].tolist() == levels
    assert_allclose(np.diff(effect["effect"]), 1, atol=0.05)


def test_a_lost_time_zone_or_an_empty_date_is_reported():
    model = line().fit(X.assign(day=(zoned := DAYS.tz_localize("Asia/Tokyo"))), Y)
    expected = model.predict(X.assign(day=zoned))
    assert_array_equal(model.predict(X.assign(day=zoned.tz_convert("UTC"))), expected)
    with pytest.warns(UserWarning, match="'day' have a time zone only in training"):
        model.predict(X.assign(day=DAYS))
    with pytest.warns(UserWarning, match="In 'day', every value is missing"):
        model.predict(X.assign(day=None))


def test_a_trend_is_followed_or_reported():
    model = line().fit({"t": (t := np.linspace(0, 1, 50))}, 3 * t)
    with pytest.warns(UserWarning, match="moves the prediction by 3"):
        assert_allclose(model.predict({"t": [-0.99, 1.99]}), [-2.97, 5.97], atol=0.01)
    with pytest.warns(UserWarning, match="does not follow a trend that far"):
        model.predict({"t": [2.1]})


def test_periods_are_made_of_the_rows_that_have_weight():
    times = np.arange(90)
    weighted = line().fit(X, Y, 1.0 * (times >= 30), times=times)
    alone = line().fit(X[30:], Y[30:], times=times[30:])
    assert_allclose(weighted.held_out_predictions_[30:], alone.held_out_predictions_)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (line(), {"y": DAYS}, "y holds dates or durations"),
        (line(), {"y": pd.to_timedelta(Y, "D")}, "y holds dates or durations"),
        (line(), {"y": np.where(Y > 0, "yes", "no")}, "use TableClassifier"),
        (line(), {"y": "b"}, r"Pass X.pop\('b'\)"),
        (line(), {"X": X.assign(a=1e300)}, "replace it with NaN"),
        (line(), {"times": ["10:00", "09:00"] * 45}, "Convert times to numbers or dates"),
        (TableClassifier(), {"y": pd.cut(Y, 3)}, "y holds intervals"),
        (TableClassifier(), {"y": CODES, "groups": CODES}, r"two groups or more\.$"),
        (TableClassifier(cv=KFold(3)), {"y": np.arange(90) // 30}, r"as by default\.$"),
    ],
)
def test_advice_applies_to_a_table_estimator(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y} | arguments)


def test_advice_at_prediction_does_not_name_parameters():
    with pytest.raises(ValueError, match="to what it held in training"):
        line().fit(X, Y).score(X.assign(w="many"), Y, sample_weight="w")


@pytest.mark.parametrize("options", [[], ["--model", "auto"]])
def test_the_command_names_the_cause_of_unseen_classes(tmp_path, capsys, options):
    X.assign(site=CODES, kind=np.array(list("uvw"))[CODES]).to_csv(tmp_path / "t.csv", index=False)
    files = [str(tmp_path / "t.csv"), "--out", str(tmp_path / "model")]
    assert run(["fit", *files, "--target", "kind", "--group", "site", *options]) == 1
    assert " ".join(capsys.readouterr().err.split()).endswith("two groups or more.")
