"""The command fits what the library would, given the same decisions."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import accuracy_score, log_loss, root_mean_squared_error
from sklearn.model_selection import TimeSeriesSplit
from sklearn.preprocessing import StandardScaler

import stopwise
from stopwise import KernelStopRegressor, StopClassifier, StopRegressor, losses, schedules
from stopwise._columns.encoders import category


def scaled(table, weights=None):
    return StandardScaler().fit_transform(table[["a", "b", "c"]], sample_weight=weights)


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("", StopRegressor()),
        ("--kernel rbf --gamma 0.1", KernelStopRegressor(gamma=0.1)),
        ("--kernel rbf --gamma search", KernelStopRegressor(gamma="search")),
        ("--learn-rates", StopRegressor(feature_rates="learn")),
        (
            "--kernel additive --learn-rates",
            KernelStopRegressor(kernel="additive", feature_rates="learn"),
        ),
        ("--loss huber:1.5", StopRegressor(loss=losses.Huber(1.5))),
        (
            "--loss Quantile(0.9,smoothing=0.1)",
            StopRegressor(loss=losses.Quantile(0.9, smoothing=0.1)),
        ),
        ("--rule gcv", StopRegressor(stop="gcv")),
        ("--stop inf", StopRegressor(stop=np.inf)),
        ("--stop 7 --schedule 0.1", StopRegressor(stop=7, schedule=schedules.Constant(0.1))),
        (
            "--stop 9 --schedule cyclic:cosine(0.5,4,relative=true),4",
            StopRegressor(
                stop=9, schedule=schedules.Cyclic(schedules.Cosine(0.5, 4, relative=True), 4)
            ),
        ),
    ],
)
def test_options_reach_the_estimator(command, plain, options, model):
    record = command.fit(plain, *options.split(), "--keep-rows", "--report", "report.html")
    model.fit(scaled(plain), plain.Price)
    assert_allclose(command.predict(plain).prediction, model.predict(scaled(plain)), rtol=1e-6)
    assert (record["rows"], record["features"]) == (240, 3)
    assert float(record["stop"]) == model.stop_
    assert (record["score"] is None) == (model.rule_ in ("gcv", "fixed"))
    assert command.json("inspect", "model") == record
    assert "Stop" in command("inspect", "model")


def test_the_score_is_held_out_and_beside_a_constant(command, plain):
    record, model = command.fit(plain), StopRegressor().fit(scaled(plain), plain.Price)
    tuned = root_mean_squared_error(plain.Price, model.held_out_predictions_)
    assert tuned <= record["score"] < 1.01 * tuned
    assert record["baseline"] == pytest.approx(plain.Price.std(ddof=0))
    assert record["warnings"] == []


def test_weights_groups_and_times(command, plain):
    weights, order = 1.0 + np.arange(240) % 3, np.random.default_rng(0).permutation(240)
    X, y = scaled(plain), plain.Price

    command.fit(plain.assign(w=weights), "--weight", "w")
    model = StopRegressor().fit(weighted := scaled(plain, weights), y, weights)
    assert_allclose(command.predict(plain).prediction, model.predict(weighted), rtol=1e-6)

    command.fit(plain.assign(g=np.arange(240) // 8), "--group", "g")
    model = StopRegressor().fit(X, y, groups=np.arange(240) // 8)
    assert_allclose(command.predict(plain).prediction, model.predict(X), rtol=1e-6)

    # The file need not be in time order.
    command.fit(
        plain.assign(t=np.arange(240)).iloc[order], "--time", "t", "--kernel", "rbf", "--keep-rows"
    )
    model = KernelStopRegressor(cv=TimeSeriesSplit(5)).fit(X, y)
    assert_allclose(command.predict(plain).prediction, model.predict(X), rtol=1e-4)


@pytest.mark.parametrize("others", [{}, {"constant": 1}])
def test_a_kernel_gets_no_elapsed_time_even_from_the_only_column(command, others):
    days = pd.date_range("2024-01-01", periods=147)
    noise = 0.1 * np.random.default_rng(0).normal(size=147)
    table = pd.DataFrame({"Day": days, "Price": 5.0 * (days.day_of_week > 4) + noise, **others})
    command.fit(table, "--time", "Day", "--kernel", "rbf")
    later = table.assign(Day=days + pd.Timedelta(weeks=52))
    assert_allclose(command.predict(later).prediction, table.Price, atol=0.5)
    arguments = table.assign(Day=range(147)), "--time", "Day", "--kernel", "rbf"
    if others:
        assert "Leave out --kernel" in command.fit_error(*arguments)
    else:
        assert "time_only" in [each["code"] for each in command.fit(*arguments)["diagnostics"]]


def test_a_model_remembers_the_format_of_its_dates(command):
    days = pd.date_range("2010-01-01", periods=300, freq="5D")
    table = pd.DataFrame({"Day": days.strftime("%y/%m/%d"), "Price": np.arange(300.0)})
    command.fit(table, "--date-format", "%y/%m/%d")
    few = table[[2 < day.day < 9 and day.day != day.month for day in days]]
    assert_allclose(command.predict(few).prediction, few.Price, atol=1)
    assert_allclose(stopwise.load("model").predict(few), few.Price, atol=1)


def test_columns_numbered_from_0_are_not_taken_for_those_numbered_from_1(command):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)))
    table[0] += 9 * table[1]
    table[[1, 2, 0]].to_csv("bare.csv", index=False, header=False)
    command("fit", "bare.csv", "--no-header", "--target", "3", "--out", "model")
    model, frame = stopwise.load("model"), pd.read_csv("bare.csv", header=None)
    for rows in frame, frame.to_numpy():
        with pytest.raises(ValueError, match="taken in order"):
            model.predict(rows)
    assert model.score(frame.set_axis([1, 2, 3], axis=1), table[0]) > 0.95


def test_rows_of_one_time_are_held_out_together(command, plain):
    days = np.arange(240) // 80
    table = plain.assign(Day=[f"2024-01-0{day + 1}" for day in days], Price=100.0 * (days == 1))
    record = command.fit(table, "--time", "Day", "--task", "regression")
    # No earlier row tells of the second day's level.
    assert record["score"] > 100 / np.sqrt(2)


@pytest.mark.parametrize("labels", [["no", "yes"], ["2", "9", "10"], ["Mild", "None", "Severe"]])
def test_classes(command, plain, labels):
    y = pd.qcut(plain.Price, len(labels), labels=False)
    table = plain.assign(Price=np.array(labels)[y])
    record = command.fit(table, "--task", "classification", "--report", "report.html")
    model, ours = StopClassifier().fit(scaled(plain), y), stopwise.load("model")
    assert record["classes"] == labels
    chances = command.predict(plain)[[f"probability_{label}" for label in labels]]
    assert_allclose(chances, model.predict_proba(scaled(plain)), atol=1e-6)
    assert_allclose(ours.predict_proba(plain), chances)
    as_read = pd.read_csv(io.StringIO(table.to_csv()), keep_default_na=False).Price
    assert list(ours.predict(plain) == as_read) == list(model.predict(scaled(plain)) == y)

    table[:100].to_csv("new.csv", index=False)
    scores = command.json("evaluate", "model", "new.csv")["scores"]
    assert scores["log_loss"] == pytest.approx(log_loss(y[:100], chances[:100]))
    assert scores["accuracy"] == accuracy_score(y[:100], chances[:100].to_numpy().argmax(axis=1))


@pytest.mark.parametrize(
    ("name", "values", "task"),
    [
        ("y", lambda rng: rng.choice(["a", "b", "c"], 240), "classification"),
        ("y", lambda rng: rng.choice([-1, 1], 240), "classification"),
        ("y", lambda rng: rng.integers(4, size=240), "classification"),
        ("wine_type", lambda rng: rng.integers(1, 4, 240), "classification"),
        ("y", lambda rng: rng.integers(1, 6, 240), "regression"),
        ("y", lambda rng: rng.poisson(2, 240), "regression"),
    ],
)
def test_the_task_follows_the_target(command, plain, name, values, task):
    table = plain.assign(**{name: values(np.random.default_rng(0))})
    assert command.fit(table, target=name)["task"] == task


def test_what_is_set_aside(command, plain):
    rng = np.random.default_rng(0)
    table = plain.assign(
        instant=np.arange(1, 241),
        customerID=rng.permutation(10_000)[:240],
        ticket=[f"T-{i}" for i in range(240)],
        site="one",
        nothing=np.nan,
        secret=plain.Price,
        year=np.arange(1780, 2020),
        zip=rng.choice([2134, 90210, 10001], 240),
    )
    table.Price += 3 * (table.zip == 10001)
    table.loc[:2, "Price"] = np.nan
    record = command.fit(table, "--ignore", "secret")
    assert record["rows"] == 237
    assert set(record["set_aside"]) == {"ticket", "site", "nothing", "secret"}
    assert record["score"] < 1.1  # which takes an effect for each zip
    ordered = table.dropna(subset="Price").sort_values("Price").assign(instant=np.arange(237))
    assert command.fit(ordered)["set_aside"]["instant"].startswith("a count of the rows")
    record = command.fit(table, "--numeric", "zip", "--categorical", "year")
    assert record["set_aside"]["year"] == "an identifier"
    record = command.fit(
        table.assign(year=table.year // 10), "--numeric", "zip", "--categorical", "year"
    )
    assert (record["columns"]["year"], record["columns"]["zip"]) == ("category", "number")


def test_many_categories_stay_sparse_up_to_a_limit(command, monkeypatch):
    rng = np.random.default_rng(0)
    shops, effects = rng.permutation(3_000) % 300, rng.normal(size=300)
    table = pd.DataFrame({"shop": [f"shop {n}" for n in shops], "x": rng.normal(size=3_000)})
    table["Price"] = effects[shops] + table.x + 0.1 * rng.normal(size=3_000)
    assert command.fit(table)["score"] < 0.12
    assert sparse.issparse(stopwise.load("model").transform(table))
    monkeypatch.setattr(category, "MOST_CATEGORIES", 290)
    assert command.fit(table)["features"] == 290 + 1 + 1  # with the rare ones, and x


@pytest.mark.parametrize(
    ("options", "clue"),
    [
        ("--ignore Aera", "nearest name is 'Area'"),
        ("--ignore price", "both --target and --ignore"),
        ("--weight Change", "cannot be negative"),
        ("--time City", "not a date"),
        ("--time Area --group City", "Choose one"),
        ("--group City --rule loo", "auto or cv"),
        ("--rule loo --loss huber:1", "needs --loss squared"),
        ("--missing Aera=0", "'Aera'"),
        ("--sheet 2", "workbook"),
        ("--rule soon", "--rule takes"),
        ("--loss huber", "threshold"),
        ("--loss quantile:2", "between 0 and 1"),
        ("--loss logistic --task regression", "is for classification"),
        ("--task classification", "90 different labels"),
        ("--schedule __import__('os')", "The names are"),
        ("--schedule 100", "diverge"),
        ("--gamma 1", "--kernel"),
        ("--kernel rbf --gamma wide", "scale or search"),
        ("--kernel rbf --gamma search --rule 9", "--rule must be"),
        ("--kernel sigmoid", "rbf"),
        ("--separator ::", "one mark"),
        ("--encoding klingon", "--encoding takes"),
        ("--colour", "--colour"),
    ],
)
def test_a_wrong_option_is_named(command, homes, options, clue):
    assert clue in command.fit_error(homes, *options.split())


def test_tables_with_nothing_to_learn(command, homes):
    assert "4 rows" in command.fit_error(homes[:4])
    assert "same in every row" in command.fit_error(homes.assign(Price=1))
    assert "only rows with no 'Price'" in command.fit_error(homes.assign(Price=np.nan))
    assert "'Deed ID' is an identifier" in command.fit_error(homes[["Deed ID", "Price"]])


def test_the_features_of_a_column_share_a_learned_rate(command, homes):
    rates = command.fit(homes, "--learn-rates", "--report", "report.html")["rates"]
    assert list(rates)[:3] == ["Area", "City", "Rooms"]
    assert sum(rates.values()) == pytest.approx(1)
    assert f"Rates       'Area' {rates['Area']:.0%}, " in command("inspect", "model")
    model = stopwise.load("model")
    assert len(model.estimator_.feature_rates_) == len(rates) == 6
    fewer_cities = homes[homes.City != "São Paulo"]
    assert (
        model.fit(fewer_cities, fewer_cities.pop("Price")).estimator_.feature_groups.count("City")
        == 2
    )
    assert "--rule must be" in command.fit_error(homes, "--learn-rates", "--rule", "loo")
    assert command.fit(homes)["rates"] is None
