"""predict --explain and --threshold."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import stopwise

KINDS = pytest.mark.parametrize("options", [[], ["--model", "linear"]], ids=["plain", "stack"])


def total(output):
    return output.baseline + output.filter(like="contribution").sum(axis=1)


@KINDS
def test_reasons_add_up_to_the_prediction(command, homes, options):
    homes = homes.ffill().bfill()  # since the corrections for gaps are no part of the baseline
    command.fit(homes, *options)
    output = command.predict(homes, "--explain")
    assert_allclose(total(output), output.prediction)
    assert output.baseline[0] == pytest.approx(output.prediction.mean())
    sizes = output.filter(regex=r"\d_contribution").abs().to_numpy()
    assert sizes.shape == (90, 3)
    assert np.all(np.diff(sizes) <= 0)
    is_area = output.reason_1 == "Area"
    assert is_area.mean() > 0.7
    assert_allclose(output.reason_1_value[is_area].astype(float), homes.Area[is_area])
    assert not command.predict(homes, "--reasons", 99).other_contributions.any()


def test_a_linear_reason_is_the_column_s_whole_term(command, plain):
    table = plain.assign(lift=np.where(is_lifted := np.arange(240) % 4 == 0, "yes", "no"))
    command.fit(table := table.assign(Price=plain.Price + 100 * is_lifted))
    output = command.predict(table, "--reasons", 1)
    assert list(output.reason_1_value) == list(table.lift)
    assert_allclose(output.reason_1_contribution, np.where(is_lifted, 75, -25), atol=0.5)


def test_a_stack_s_reasons_are_those_of_explain(command, plain):
    command.fit(plain[:100], "--model", "linear,laplacian")
    output, values = command.predict(plain, "--explain"), stopwise.load("model").explain(plain)
    assert list(output.reason_1) == list(values.abs().idxmax(axis=1))
    assert_allclose(output.reason_1_contribution.abs(), values.abs().max(axis=1))


@KINDS
def test_of_two_classes_the_second_is_explained_and_thresholded(command, plain, options):
    command.fit(plain.assign(Price=np.where(plain.Price > 6, "Yes", "no")), *options)
    output = command.predict(plain, "--explain", "--threshold", 0.2)
    assert set(output.explained) == {"Yes"}
    assert_allclose(total(output), logit(output.probability_Yes), atol=1e-8)
    assert list(output.prediction == "Yes") == list(output.probability_Yes >= 0.2)
    assert "a probability" in command.error("predict", "model", "table.csv", "--threshold", 20)


@KINDS
def test_of_more_classes_the_predicted_one_is_explained(command, plain, options):
    command.fit(plain.assign(Price=pd.qcut(plain.Price, 3, labels=["a", "B", "c"])), *options)
    output = command.predict(plain, "--explain")
    assert list(output.explained) == list(output.prediction)
    assert_allclose(total(output), stopwise.load("model").decision_function(plain).max(axis=1))
    assert "3 classes" in command.error("predict", "model", "table.csv", "--threshold", 0.2)


def test_a_released_linear_file_is_explained(command):
    folder = Path(__file__).parents[1] / "storage/format_1"
    shutil.copy(folder / "table.stopwise", "model")
    output = command.predict(folder / "rows.csv", "--explain")
    assert_allclose(total(output), output.prediction)


def test_what_cannot_be_asked(command, plain):
    predict = "predict", "model", "table.csv"
    command.fit(plain, "--kernel", "rbf")
    output = command.predict(plain[:5], "--explain")
    assert_allclose(total(output), output.prediction)
    stopwise.save(stopwise.StopRegressor().fit(plain[["a"]], plain.Price), "alone")
    assert "no explanations" in command.error("predict", "alone", "table.csv", "--explain")
    assert "predicts numbers" in command.error(*predict, "--threshold", 0.5)
    command.fit(plain.assign(Price=plain.Price > 6, baseline=1), "--loss", "smooth_hinge")
    assert "needs probabilities" in command.error(*predict, "--threshold", 0.5)
    assert "--reasons must be" in command.error(*predict, "--reasons", 0)
    assert "has the name" in command.error(*predict, "--explain", "--keep", "baseline")
