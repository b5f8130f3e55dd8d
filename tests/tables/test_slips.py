"""Targets that cannot be meant: mistyped numbers, and a survey's row of questions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stopwise import TableClassifier, TableRegressor, load, losses
from stopwise._app.cli import run
from stopwise._columns.subheaders import count_subheaders
from stopwise._table.slips import mistyped

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 2)), columns=["a", "b"])
Y = 3 + X.a.to_numpy() + RNG.normal(0, 0.3, 200)


@pytest.mark.parametrize("slips", [[5e3], [-300], [1e9], [900, 4e4]])
def test_a_mistyped_target_is_as_if_it_had_no_weight(slips):
    y = np.append(Y[: -len(slips)], slips)
    with pytest.warns(UserWarning, match=f"in row {200 - len(slips)}.*far beyond all other"):
        model = TableRegressor(models=["linear"]).fit(X, y)
    clean = TableRegressor(models=["linear"]).fit(X[: -len(slips)], Y[: -len(slips)])
    assert_allclose(model.predict(X), clean.predict(X))


@pytest.mark.parametrize("params", [{"keep_outliers": True}, {"loss": losses.Huber(1.0)}])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_far_target_can_be_kept(params):
    model = TableRegressor(models=["linear"], **params).fit(X, np.append(Y[1:], 5e3))
    assert any("outweighs" in each.fact for each in model.diagnostics_)
    assert model.held_out_loss_ > 10


@pytest.mark.parametrize("size", [30, 300, 10_000])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.pareto(1.1, n),
        lambda rng, n: rng.lognormal(0, 2.5, n),
        lambda rng, n: rng.standard_cauchy(n),
        lambda rng, n: rng.lognormal(8, 1.5, n) * (rng.random(n) < 0.1),
        lambda rng, n: rng.poisson(0.1, n) * 1.0,
    ],
)
def test_heavy_tails_are_kept(draw, size):
    rng = np.random.default_rng(size)
    assert sum(mistyped(draw(rng, size), np.ones(size)).any() for _ in range(300)) <= 3


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("column", [np.append(X.a[3:], [900] * 3), ["shop"] * 197 + ["mall"] * 3])
def test_far_targets_that_a_column_explains_are_kept(column):
    table, y = X.assign(c=column), np.append(Y[3:], [3e3, 3.1e3, 2.9e3])
    assert_allclose(TableRegressor(models=["linear"]).fit(table, y).predict(table[-1:]), 3e3, 0.05)


@pytest.mark.parametrize("first", [["fish", "gold", "wet"], ["", "", "Prefer not to say"]])
def test_rare_answers_are_not_questions(first):
    assert not count_subheaders([first, *[["cat", "red", "no"], ["dog", "tan", "yes"]] * 20], {""})


def test_a_regressor_leaves_out_the_questions_above_numbers():
    rows = X.assign(w=1.0, y=Y)
    survey = pd.concat(
        [
            pd.DataFrame([["Age?", "Height?", "Weight", "Pay?"]], columns=rows.columns),
            rows.astype(str),
        ]
    )
    with pytest.warns(UserWarning, match="Left out row 0"):
        model = TableRegressor(models=["linear"]).fit(survey.iloc[:, :3], survey.y, "w")
    assert_allclose(model.predict(X), TableRegressor(models=["linear"]).fit(X, Y).predict(X))


def test_a_high_rate_over_a_short_exposure_is_kept():
    exposure = np.append(np.ones(199), 1e-4)
    rates = np.append(np.random.default_rng(0).poisson(3, 199), 1) / exposure
    assert not mistyped(rates, exposure).any()


@pytest.mark.parametrize("n_rows", [1, 2])
def test_a_survey_s_questions_are_not_answers(tmp_path, n_rows):
    liked = np.where(X.a > 0, "Agree", "Disagree")
    answers = pd.DataFrame({"Q1": liked, "Q2": np.where(X.a + X.b > 0, "Yes", "No")})
    questions = [
        ["The staff were kind", "Would you come again"],
        ['{"Id":"QID1"}', '{"Id":"QID2"}'],
    ]
    survey = pd.concat([pd.DataFrame(questions[:n_rows], columns=["Q1", "Q2"]), answers])
    expected = TableClassifier(models=["linear"]).fit(answers[["Q1"]], answers.Q2)
    with pytest.warns(UserWarning, match="Left out rows? 0.* as questions"):
        model = TableClassifier(models=["linear"]).fit(survey[["Q1"]], survey.Q2)
    survey.to_csv(path := tmp_path / "survey.csv", index=False)
    options = f"--target Q2 --model linear --out {tmp_path / 'model'}".split()
    assert run(["fit", str(path), *options]) == 0
    for each in model, load(tmp_path / "model"):
        assert each.classes_.tolist() == ["No", "Yes"]
        assert_allclose(each.predict_proba(answers), expected.predict_proba(answers), atol=0.01)
