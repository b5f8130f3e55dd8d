"""The displays of table estimators draw what the estimators say."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context

from stopwise import StopRegressor, TableClassifier, TableRegressor, load, plots, save

pytestmark = pytest.mark.usefixtures("figures")
RNG, ODD = np.random.default_rng(0), r"$\nosuch$ <b>"
X = pd.DataFrame(
    {
        "area": np.where(RNG.random(600) < 0.1, np.nan, RNG.random(600)),
        ODD: RNG.choice(["_a", ODD, "c"], 600),
        "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(300, size=600), "D"),
        "at": [f"{own:02}:30" for own in RNG.integers(24, size=600)],
        "note": RNG.choice(["big and bright", "small and dark", "needs work"], 600),
    }
)
Y = pd.Series(
    np.exp(X["area"].fillna(0) * (1 + (X[ODD] == "c")) + RNG.normal(0, 0.2, 600)), name=ODD
)
LABELS = np.where(Y.median() < Y, ODD, "low")


@pytest.fixture(scope="module")
def regressor():
    return TableRegressor(models=["network"], target_transform="log", text=["note"]).fit(X, Y)


@pytest.fixture(scope="module")
def classifier():
    return TableClassifier(models=["additive"]).fit(X, LABELS)


def drawn(display):
    display.figure_.canvas.draw()  # which would fail if the user's text were read as mathematics
    return display


def test_importances(regressor):
    ax = drawn(plots.ImportanceDisplay.from_estimator(regressor, n_shown=3)).ax_
    assert_allclose([bar.get_width() for bar in ax.patches], regressor.importances_[:3])
    assert [own.get_text() for own in ax.get_yticklabels()] == list(
        regressor.importances_.index[:3]
    )


def test_one_effect_is_in_factors_or_log_odds(regressor, classifier):
    line = drawn(plots.EffectDisplay.from_estimator(regressor, "area")).lines_[0]
    assert_allclose(line.get_xydata(), regressor.effect("area")[["area", "factor"]].dropna())
    display = drawn(plots.EffectDisplay.from_estimator(classifier, ODD, label=ODD))
    assert_allclose(display.lines_[0].get_xdata(), classifier.effect(ODD, ODD)["effect"])
    assert display.ax_.get_xlabel() == f"effect on log odds of {ODD}"[:31] + "…"


@pytest.mark.parametrize(
    "columns",
    ["sold", "at", "note", [ODD, "sold"], ["area", ODD], ["at", "area"], ["note", ODD]],
    ids=str,
)
def test_every_kind_of_column_and_pair(regressor, columns):
    display = drawn(plots.EffectDisplay.from_estimator(regressor, columns))
    shown = [*(own.get_array() for own in display.ax_.images)]
    shown += [own.get_data()[columns != "note"] for own in display.lines_]
    factors = regressor.effect(columns)["factor"]
    assert len(values := np.concatenate(shown, axis=None)) >= 0.9 * len(factors)
    assert np.isin(values, factors).all()


@pytest.mark.parametrize("row", [X[3:4], X.iloc[3], X.iloc[3].to_dict()], ids=type)
def test_an_explanation_ends_at_the_prediction(regressor, row):
    display = drawn(plots.ExplanationDisplay.from_estimator(regressor, row, n_shown=2))
    ends = [line.get_xdata()[0] for line in display.lines_]
    assert_allclose(ends, [regressor.baseline_, *regressor.predict(X[3:4])])
    assert display.ax_.get_yticklabels()[-1].get_text() == "3 other columns"


def test_predictions_are_of_held_out_or_of_given_rows(regressor):
    display = drawn(plots.PredictionDisplay.from_estimator(regressor))
    assert_allclose([display.actual, display.predicted], [Y, regressor.held_out_predictions_])
    display = plots.PredictionDisplay.from_estimator(regressor, X[:9], Y[:9])
    assert_allclose(display.predicted, regressor.predict(X[:9]))


def test_calibration_has_the_means_of_tenths(regressor, classifier):
    chances = classifier.predict_proba(X)[:, list(classifier.classes_).index(ODD)]
    for display, predicted, y in [
        (
            plots.CalibrationDisplay.from_estimator(classifier, X, LABELS, label=ODD),
            chances,
            LABELS == ODD,
        ),
        (plots.CalibrationDisplay.from_estimator(regressor), regressor.held_out_predictions_, Y),
    ]:
        means = pd.DataFrame({"x": predicted, "y": y}).groupby(pd.qcut(predicted, 10, False)).mean()
        assert_allclose(drawn(display).lines_[0].get_xydata(), means)


def test_mistakes_are_named(regressor, classifier, tmp_path):
    save(regressor, tmp_path / "model")
    for display, arguments, message in [
        (plots.PredictionDisplay, [load(tmp_path / "model")], "Give X and y"),
        (plots.PredictionDisplay, [regressor, X], "both X and y"),
        (plots.PredictionDisplay, [classifier], "use CalibrationDisplay"),
        (plots.CalibrationDisplay, [classifier, X, Y > 2], "labels that the model lacks"),
        (plots.ExplanationDisplay, [regressor, X[:2]], "one row; got 2"),
        (plots.ImportanceDisplay, [StopRegressor()], "Expected a TableRegressor"),
    ]:
        with pytest.raises(ValueError, match=message):
            display.from_estimator(*arguments)


def test_a_notebook_shows_the_score_members_and_columns(regressor):
    page = regressor._repr_mimebundle_()["text/html"]
    assert f"Held-out RMSE <b>{regressor.held_out_loss_**0.5:.4g}</b>" in page
    assert "network" in page
    assert r"$\nosuch$ &lt;b&gt;" in page
    assert ODD not in page
    assert "sk-" in TableRegressor()._repr_html_()
    with config_context(display="text"):
        assert list(regressor._repr_mimebundle_()) == ["text/plain"]


def test_a_notebook_shows_the_table_estimators_of_every_release():
    files = sorted(Path(__file__).parents[1].glob("storage/**/*.stopwise"))
    tables = [own for own in map(load, files) if isinstance(own, TableRegressor | TableClassifier)]
    assert len(tables) > 20
    assert all("Weight" in model._repr_html_() for model in tables)
