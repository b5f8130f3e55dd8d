"""Exposures, skewed targets and intervals in the command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_poisson_deviance

import stopwise

QUICK = "--model", "linear,additive"


def policies(n, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.normal(40, 10, n), "area": rng.choice(["town", "farm"], n)})
    table["years"] = rng.uniform(0.2, 6, n)
    means = table["years"] * np.exp(2 - 0.04 * table["age"] + 0.5 * (table["area"] == "town"))
    return table.assign(claims=rng.poisson(means)), means


def codes(record):
    return [each["code"] for each in record["diagnostics"]]


@pytest.mark.parametrize("options", [(), QUICK, ("--kernel", "rbf")])
def test_an_exposure_gives_counts(command, options):
    (table, _), (new, means) = policies(900), policies(2_000, seed=1)
    record = command.fit(table, "--exposure", "years", *options, target="claims")
    assert (record["loss"], record["exposure"], record["metric"]) == (
        "poisson",
        "years",
        "deviance",
    )
    assert list(record["columns"]) == ["age", "area"]
    rate = table["claims"].sum() / table["years"].sum()
    assert record["baseline"] == pytest.approx(
        mean_poisson_deviance(table["claims"], rate * table["years"])
    )
    assert codes(command.json("evaluate", "model", "table.csv")) == ["training_rows"]

    found = command.predict(new, "--interval", 0.9)
    assert np.mean(np.abs(found["prediction"] / means - 1)) < 0.08
    assert_allclose(found["prediction"], stopwise.load("model").predict(new))
    is_inside = new["claims"].between(found["lower"], found["upper"])
    assert is_inside.groupby(pd.qcut(new["years"], 3)).mean().between(0.84, 0.96).all()
    scored = command.json("evaluate", "model", "table.csv")
    assert scored["coverage_90"] == pytest.approx(is_inside.mean())
    assert scored["score"] == pytest.approx(
        mean_poisson_deviance(new["claims"], found["prediction"])
    )
    renamed = command.predict(new.rename(columns={"years": "t"}), "--exposure", "t")
    assert_allclose(renamed["prediction"], found["prediction"])


@pytest.mark.parametrize("options", [(), QUICK])
def test_reasons_add_up_to_the_count_and_no_exposure_has_none(command, options):
    table, _ = policies(300)
    command.fit(table, "--exposure", "years", "--report", "page.html", *options, target="claims")
    assert "for each unit of exposure" in (page := Path("page.html").read_text("utf-8"))
    assert ("This error is that of the rates" in page) == ("Where it stopped" in page)
    found = command.predict(table[:3].assign(years=[0, 1, 4]), "--reasons", 1, "--interval", 0.9)
    parts = found[["baseline", "reason_1_contribution", "other_contributions"]]
    assert_allclose(parts.sum(axis=1), found["prediction"])
    assert list(found.loc[0, ["prediction", "lower", "upper"]]) == [0, 0, 0]


def test_a_model_of_rates_from_python_takes_an_exposure(command):
    table, _ = policies(200)
    model = stopwise.StopRegressor(loss="poisson")
    stopwise.save(
        model.fit(table[["age"]], table["claims"] / table["years"], table["years"]), "model"
    )
    found = command.predict(table, "--exposure", "years")
    assert_allclose(found["prediction"], model.predict(table[["age"]]) * table["years"])
    options = "model", "table.csv", "--exposure", "years"
    assert "at a typical exposure" in command.error("predict", *options, "--interval", 0.9)
    assert command.json("evaluate", *options, "--target", "claims")["coverage_90"] is None


@pytest.mark.parametrize("options", [(), (*QUICK, "--time", "age")])
def test_intervals_widen_past_the_exposures_in_training(command, options):
    table, _ = policies(900)
    command.fit(table, "--exposure", "years", *options, target="claims")
    (found,) = command.predict(table[:1].assign(years=2_000), "--interval", 0.9).itertuples()
    assert 1 < (found.upper - found.prediction) / found.prediction**0.5 < 4


def test_a_count_without_an_exposure_is_reported(command):
    table, _ = policies(60)
    table.loc[3, ["years", "claims"]] = 0, 2
    record = command.fit(table, "--exposure", "years", "--rule", 20, target="claims")
    assert (codes(record), record["rows"]) == (["zero_exposure"], 59)


def test_mistakes_with_counts(command):
    table, _ = policies(60)

    def error(*options, **cells):
        changed = table.copy()
        changed.loc[7, list(cells)] = list(cells.values())
        return command.fit_error(changed, *options, target="claims")

    assert "row 9, and an exposure cannot be negative" in error("--exposure", "years", years=-1)
    assert "row 9, but the Poisson deviance needs targets of 0" in error(
        "--loss", "poisson", claims=-1
    )
    assert "needs targets above 0" in error(*QUICK, "--target-transform", "log", claims=0)
    assert "--exposure needs the Poisson" in error("--exposure", "years", "--loss", "squared")
    assert "is for regression" in error("--intervals", "adaptive", "--task", "classification")
    assert "--target-transform cannot be" in error("--target-transform", "log")
    assert "need held-out rows" in error("--intervals", "adaptive", "--rule", 10)
    command.fit(table, "--exposure", "years", target="claims")
    table.drop(columns="years").to_csv("new.csv", index=False)
    assert "Name it with --exposure" in command.error("predict", "model", "new.csv")
    table.assign(years=table["years"].mask(table.index == 3)).to_csv("new.csv", index=False)
    assert "every row needs an exposure" in command.error("predict", "model", "new.csv")
    command.fit(table, target="age")
    assert "model of rates" in command.error("predict", "model", "new.csv", "--exposure", "years")


@pytest.mark.parametrize(
    "options", [("--intervals", "adaptive"), (*QUICK, "--target-transform", "log")]
)
def test_adaptive_intervals_cover_each_fifth(command, options):
    rng = np.random.default_rng(0)
    size = rng.uniform(1, 10, 4_000)
    table = pd.DataFrame({"size": size, "Price": 100 * size * rng.lognormal(0, 0.3, 4_000)})
    table[1_500:].to_csv("new.csv", index=False)
    assert command.fit(table[:1_500])["intervals"] == "constant"
    assert min(command.json("evaluate", "model", "new.csv")["coverage_90_by_fifth"]) < 0.8
    assert command.fit(table[:1_500], *options, "--report", "fit.html")["intervals"] == "adaptive"
    shares = command.json("evaluate", "model", "new.csv", "--report", "new.html")[
        "coverage_90_by_fifth"
    ]
    assert min(shares) > 0.84
    assert "Coverage of the 90% intervals" in Path("fit.html").read_text("utf-8")
    assert all(f">{share:.0%}<" in Path("new.html").read_text("utf-8") for share in shares)
    assert command.predict("new.csv", "--interval", 0.9)["lower"].min() > 0


@pytest.mark.parametrize("options", [(), ("--intervals", "adaptive")])
def test_intervals_in_time_hold_later_air_quality(command, data_folder, options):
    header, *lines = (data_folder / "raw/AirQualityUCI.csv").read_text().splitlines()[:9_358]
    Path("early.csv").write_text("\n".join([header, *lines[:7_017]]))
    Path("late.csv").write_text("\n".join([header, *lines[7_017:]]))
    record = command.fit(
        "early.csv", "--time", "Date", "--missing", -200, *options, target="CO(GT)"
    )
    assert "drift" in codes(record)
    assert command.json("evaluate", "model", "late.csv")["coverage_90"] > 0.85
