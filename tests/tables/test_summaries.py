"""describe, evaluate and predict_frame, against scikit-learn's metrics and the models' methods."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, mean_absolute_error, root_mean_squared_error

import stopwise
from tests.app.pages import Page
from tests.tables.houses import QUICK, houses, in_classes

NEW, TRUTH = houses(300, seed=1)


def test_a_fit_is_described_by_its_held_out_rows(regressor, tmp_path):
    summary, (_, y) = stopwise.describe(regressor), houses(400)
    expected = mean_absolute_error(y, regressor.held_out_predictions_)
    assert summary.record["scores"]["mae"] == pytest.approx(expected)
    assert summary.record["baseline"] == pytest.approx(np.std(y))
    stopwise.save(regressor, tmp_path / "model")
    loaded = stopwise.describe(stopwise.load(tmp_path / "model"))
    assert (loaded.record, str(loaded)) == (summary.record, str(summary))
    for own, has_rows in (summary, True), (loaded, False):
        own.write_report(tmp_path / "page.html")
        assert ("Predicted against actual" in Page(tmp_path / "page.html").text) == has_rows
    with pytest.raises(FileExistsError, match="not a stopwise report"):
        summary.write_report(tmp_path / "model")


def test_new_rows_are_scored(regressor):
    weights, (lower, upper) = 1.0 + np.arange(300) % 3, regressor.predict_interval(NEW)
    record = stopwise.evaluate(regressor, NEW, TRUTH, weights).record
    expected = root_mean_squared_error(TRUTH, regressor.predict(NEW), sample_weight=weights)
    assert record["score"] == pytest.approx(expected)
    is_inside = (lower <= TRUTH) & (upper >= TRUTH)
    assert record["coverage_90"] == pytest.approx(np.average(is_inside, weights=weights))
    found = stopwise.evaluate(regressor, *houses(400)).diagnostics
    assert [each.code for each in found] == ["training_rows"]


@pytest.mark.filterwarnings("ignore:.* has no value in 1 row")
def test_classes_are_scored_and_tabulated(three_classes):
    y, chances = np.array(in_classes(TRUTH, 3), dtype=object), three_classes.predict_proba(NEW)
    scores = stopwise.evaluate(three_classes, NEW, y).record["scores"]
    assert scores["log_loss"] == pytest.approx(log_loss(list(y), chances))
    y[0] = "another"
    assert stopwise.evaluate(three_classes, NEW, y).diagnostics[-1].code == "unseen_classes"
    frame = stopwise.predict_frame(three_classes, rows := NEW[:3].set_axis([7, 5, 9]), reasons=1)
    assert list(frame.index) == [7, 5, 9]
    assert list(frame.prediction) == list(frame.explained) == list(three_classes.predict(rows))
    assert_allclose(frame.filter(like="probability"), chances[:3])


def test_a_single_estimator_s_columns_are_ranked_on_the_rows_that_score_it(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["idle", "key"])
    y = X.key + 0.3 * np.random.default_rng(1).normal(size=400)
    model = stopwise.KernelStopRegressor().fit(X[:200], y[:200])
    summary = stopwise.evaluate(model, X[200:], y[200:])
    expected = root_mean_squared_error(y[200:], model.predict(X[200:]))
    assert summary.record["score"] == pytest.approx(expected)
    summary.write_report(tmp_path / "page.html")
    assert Page(tmp_path / "page.html").section("their importance.", "What the leading")[0] == "key"
    with pytest.raises(ValueError, match="only a table estimator can fill a gap"):
        stopwise.predict_frame(model, X.mask(X > 2))


def test_a_function_is_told_of_the_progress():
    calls = []
    stopwise.TableRegressor(models=QUICK, verbose=lambda *call: calls.append(call)).fit(NEW, TRUTH)
    stages, shares = zip(*calls, strict=True)
    assert (stages[0], stages[-1]) == ("Encoding", "Fitting 300 rows, additive")
    assert list(shares) == sorted(shares)
    assert shares[-1] == pytest.approx(1)


def test_records_are_json_and_labels_match_by_value(tmp_path):
    X, y = NEW[["area"]], 1 * (np.median(TRUTH) < TRUTH)
    model = stopwise.TableClassifier(models=stopwise.StopClassifier()).fit(X, y)
    assert (
        json.loads(json.dumps(record := stopwise.describe(model).record, allow_nan=False)) == record
    )
    assert stopwise.evaluate(model, X, y == 1, "area").record["score"] == model.score(X, y, "area")
    several = stopwise.StopRegressor().fit(X, np.c_[TRUTH, y])
    stopwise.describe(several).write_report(tmp_path / "page.html")
    assert "How the model was made" in Page(tmp_path / "page.html").text
