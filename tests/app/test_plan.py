from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import scale

from stopwise.schedules import Constant
from stopwise.theory import Risk, best_schedule, forecast


@pytest.fixture
def wide(command):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 30))
    table = pd.DataFrame(X).add_prefix("x").assign(y=X.sum(axis=1) + 4 * rng.normal(size=60))
    table.to_csv("wide.csv", index=False)
    return Risk.from_data(scale(X), table.y)


@pytest.mark.parametrize(("steps", "verdict"), [(None, "beneficial"), (2, "not beneficial")])
def test_the_plan_is_the_theory_s(command, wide, steps, verdict):
    options = ["--target", "y", "--schedule", "0.01", *["--steps", steps] * bool(steps)]
    record = command.json("plan", "wide.csv", *options)
    assert record["verdict"] == verdict
    assert record["stop"] == wide.optimal_stop(Constant(0.01), max_steps=steps)
    assert_allclose(
        record["curve"]["risk"], wide.at(Constant(0.01), record["curve"]["steps"]).total
    )
    text = command("plan", "wide.csv", *options, "--plot", "risk.png")
    assert "full-batch gradient descent on squared loss" in text
    assert f"{record['risk']:.4g} # least" in text
    assert Path("risk.png").read_bytes().startswith(b"\x89PNG")


def test_rates_that_the_theorems_do_not_cover(command, wide):
    options = "plan", "wide.csv", "--target", "y", "--schedule"
    assert command.json(*options, "constant:1.5,relative=True")["verdict"] == "undecided"
    assert "diverge" in command.error(*options, "constant:3,relative=True")
    assert "--steps" in command.error(*options, "cosine:0.1,10", "--steps", 11)


def test_the_risk_is_labelled_as_in_sample(command, wide):
    options = "plan", "wide.csv", "--target", "y", "--schedule", "0.01"
    assert command.json(*options)["risk_kind"] == "in-sample"
    assert "in-sample excess risk" in command(*options, "--plot", "risk.svg")
    assert "in-sample excess risk" in Path("risk.svg").read_text(encoding="utf-8")


def test_a_forecast_is_the_library_s(command, wide):
    options = "plan", "wide.csv", "--target", "y", "--schedule", "0.005", "--steps", 200
    record = command.json(*options, "--momentum", 0.9, "--batch-size", 16)
    assert record.keys() == command.json(*options).keys()
    table = pd.read_csv("wide.csv")
    y = table.pop("y")
    arguments = scale(table), y - y.mean()
    expected = forecast(*arguments, Constant(0.005), 200, momentum=0.9, batch_size=16)
    assert_allclose(record["forecast"]["test"], expected.test)
    assert record["stop"] == expected.best_step
    rates = best_schedule(*arguments, 200, momentum=0.9, batch_size=16).values
    assert_allclose(record["forecast"]["suggested_rates"], rates, rtol=1e-6)
    text = command(*options, "--batch-size", 16, "--reshuffle", "--plot", "run.svg")
    assert "from shuffled epochs" in text
    assert "suggested schedule" in Path("run.svg").read_text(encoding="utf-8")


def test_a_forecast_that_diverges_or_is_no_run(command, wide):
    options = "plan", "wide.csv", "--target", "y", "--schedule", "9"
    record = command.json(*options, "--steps", 900, "--batch-size", 2, "--plot", "run.png")
    assert [each["code"] for each in record["diagnostics"]] == ["diverges"]
    assert record["forecast"]["test"][-1] == "inf"
    assert "Give --steps" in command.error(*options, "--momentum", 0.5)
    for option, value in ("--momentum", 1), ("--batch-size", 0), ("--batch-size", 61):
        assert f"{option} must be" in command.error(*options, "--steps", 5, option, value)
