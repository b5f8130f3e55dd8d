"""Monotone columns, quantiles, rating tables and the report's segments, through the command."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import stopwise
from tests.app.pages import Page

FORMULA = "=1+<script>"


@pytest.fixture
def sales():
    rng, n = np.random.default_rng(0), 500
    table = pd.DataFrame({"Area": rng.random(n), "Age": rng.integers(40, size=n)})
    table[FORMULA] = rng.choice([FORMULA, "plain"], n)
    slopes = np.where(table[FORMULA] == "plain", 6, 1)
    mean = slopes * table["Area"] + np.sin(table["Age"] / 3) + 2
    return table.assign(Price=mean + 0.2 * rng.normal(size=n))


@pytest.mark.parametrize("loss", ["squared", "quantile:0.8"])
def test_directions_hold_and_are_described(command, sales, loss):
    sales.to_csv("sales.csv", index=False)
    options = "--increasing", "Area", "--decreasing", "Age", "--numeric", "Age", "--loss", loss
    out = command("fit", "sales.csv", "--target", "Price", "--out", "model", *options)
    assert re.search(r"Increasing +'Area'\nDecreasing +'Age'", out)
    assert command.json("inspect", "model")["monotone"] == {"Area": 1, "Age": -1}
    rows = sales.iloc[[0] * 60]
    assert command.predict(rows.assign(Age=range(60)))["prediction"].diff().max() <= 1e-12
    rises = command.predict(rows.assign(Area=np.linspace(0, 1, 60)))["prediction"].diff()
    assert rises.min() >= -1e-12
    assert rises.sum() > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--increasing", "Aria"], "Aria"),
        (["--increasing", FORMULA], "has no order"),
        (["--increasing", "Price"], "both --target and --increasing"),
        (["--increasing", "Age", "--decreasing", "Age"], "both --increasing and --decreasing"),
        (["--decreasing", "Age", "--categorical", "Age"], "both --categorical and --decreasing"),
    ],
)
def test_bad_directions(command, sales, options, message):
    assert message in command.fit_error(sales, *options, "--model", "linear")


def test_a_files_booleans_have_an_order(command, sales):
    command.fit(sales.assign(Big=sales["Area"] > 0.5), "--decreasing", "Big", "--model", "linear")
    assert stopwise.load("model").effect("Big")["effect"].diff()[1] <= 0


def test_quantiles_are_those_of_python_and_replace_their_own_output(command, sales):
    command.fit(sales, "--model", "additive")
    frame = command.predict(sales, "--quantile", "0.1,0.5", "--quantile", "0.9")
    expected = stopwise.load("model").predict_quantile(sales, [0.1, 0.5, 0.9])
    assert_allclose(frame[["quantile_0.1", "quantile_0.5", "quantile_0.9"]], expected)
    for _ in range(2):
        command("predict", "model", "table.csv", "--quantile", "0.9", "--out", "out.csv")
    for bad in "90", "high", "nan":
        assert "--quantile takes" in command.error(
            "predict", "model", "table.csv", "--quantile", bad
        )
    command.fit(sales, target=FORMULA)
    assert "--quantile is for numbers" in command.error(
        "predict", "model", "table.csv", "--quantile", "0.5"
    )


def test_the_rating_table_is_written_as_text_and_loses_no_file(command, sales):
    rows = sales.assign(Years=2.0, Price=np.random.default_rng(0).poisson(2 * sales["Price"]))
    command.fit(rows, "--model", "additive", "--exposure", "Years")
    for _ in range(2):
        command("inspect", "model", "--effects", "effects.csv")
    table, expected = pd.read_csv("effects.csv"), stopwise.effect_table(stopwise.load("model"))
    assert_allclose(table["factor"], expected["factor"])
    assert {*table["value"][table["column"] == f"'{FORMULA}"]} == {f"'{FORMULA}", "plain"}
    assert "not a table of effects" in command.error("inspect", "model", "--effects", "table.csv")
    assert "an input" in command.error("inspect", "model", "--effects", "model", "--force")


def test_python_writes_the_commands_pages(command, sales):
    command.fit(sales[:300], "--model", "network")
    sales[300:].to_csv("new.csv", index=False)
    command("evaluate", "model", "new.csv", "--report", "command.html")
    model, new = stopwise.load("model"), sales[300:]
    stopwise.report(model, "python.html", new, new["Price"])
    ours, theirs = (Page(name) for name in ("python.html", "command.html"))
    assert ours.section("Which columns", "What was scored") == theirs.section(
        "Which columns", "What was scored"
    )
    assert "script" not in ours.tags
    assert f"{FORMULA} and Area" in " ".join(ours.section("Columns that act", "The joint effect"))

    words, is_plain = (
        ours.section("Errors by segment", "Predicted against"),
        new[FORMULA] == "plain",
    )
    errors = np.abs(new["Price"] - (predictions := model.predict(new)))
    expected = [
        is_plain.sum(),
        *(own[is_plain].mean() for own in (new["Price"], predictions, errors)),
    ]
    row = re.search(
        r"plain</bdi></th><td>(\d+)</td>\s*<td>(.*?)</td><td>(.*?)</td><td>(.*?)</td>",
        Path("python.html").read_text("utf-8"),
    )
    assert_allclose(list(map(float, row.groups())), expected, atol=0.006)
    assert "from" in words

    with pytest.raises(FileExistsError):
        stopwise.report(model, "new.csv")
    with pytest.raises(ValueError, match="both X and y"):
        stopwise.report(model, "python.html", new)
