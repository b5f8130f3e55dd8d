"""A new value outside its range in training is judged by how far it moves the prediction."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stopwise


def reported(model, rows):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict(rows)
    found = [warning.message.diagnostic for warning in caught]
    return [each.fact for each in found if each.code == "out_of_range"]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0, 10, (400, 3)), columns=["size", "age", "idle"])
    return table.assign(Price=3 * table["size"] - table.age + rng.normal(size=400))


def rows(**changes):
    return pd.DataFrame({"size": [5.0, 5.0], "age": 5.0, "idle": 5.0}).assign(**changes)


@pytest.mark.parametrize(
    "options",
    ["", "--kernel rbf", "--kernel laplacian --loss huber:2", "--rule 500", "--rule gcv"],
)
def test_a_number_that_moves_far_is_reported(command, table, options):
    command.fit(table[:200], *options.split())
    command.predict(rows(size=[5, 35]))
    if "laplacian" not in options:  # whose prediction stays near that at the edge of the range
        assert "'size' has '35' in row 3, outside its range" in command.err
    model = stopwise.load("model")
    assert not reported(model, table[200:])
    assert not reported(model, rows(size=[-0.5, 11]))


def test_the_move_is_measured_from_the_edge_of_the_range(command, table):
    command.fit(table)
    model = stopwise.load("model")
    low, high = model.predict(rows(size=[0.5, 9.5]))
    move = (high - low) / 9 * (20 - table["size"].max())
    (fact,) = reported(model, rows(size=[15, 20], idle=25))
    assert "'size' has '20' in row 1" in fact
    assert f"prediction by {move:.2g}." in fact
    assert fact.endswith("of 'size' have a large effect in at least 1 other row.")
    assert not reported(model, rows(idle=25))
    assert "far outside" in reported(model, rows(idle=45))[0]


def test_two_values_that_hide_each_other_from_a_kernel(command, table):
    command.fit(table, "--kernel", "rbf", "--gamma", 0.5)
    assert reported(stopwise.load("model"), rows(size=35, age=-25))


@pytest.mark.parametrize("options", ["", "--loss squared", "--kernel rbf"])
def test_classes(command, table, options):
    is_dear = table.Price + 4 * np.random.default_rng(1).normal(size=400) > 18
    command.fit(table.assign(Price=is_dear), *options.split())
    model = stopwise.load("model")
    (fact,) = reported(model, rows(size=10, age=[5, 38]))
    assert "'age' has '38' in row 1" in fact
    assert "probability" in fact
    assert not reported(model, table)


@pytest.mark.parametrize("rule", ["auto", "500"])
def test_sparse_features_and_dates(command, table, rule):
    table = pd.concat([table] * 2, ignore_index=True)
    days = pd.Timestamp("2020") + pd.to_timedelta((30 * table["size"]).round(), "D")
    table = table.assign(day=days, shop=[f"shop {n % 220}" for n in range(800)])
    command.fit(table, "--categorical", "shop", "--ignore", "size", "--rule", rule)
    model = stopwise.load("model")
    assert not isinstance(model.transform(table), np.ndarray)
    assert "'day' has '2021-09-01'" in reported(model, table[:2].assign(day="2021-09-01"))[0]


@pytest.mark.parametrize(("folder", "has_effect"), [("format_1", 1), ("format_1_e2fb32e", 0)])
def test_released_files(folder, has_effect):
    folder = Path(__file__).parents[1] / "storage" / folder
    model, table = stopwise.load(folder / "table.stopwise"), pd.read_csv(folder / "rows.csv")
    assert not reported(model, table)
    # The second model stopped after five small steps, and is almost constant.
    facts = reported(model, table[:1].assign(a=table.a.max() + 2 * np.ptp(table.a)))
    assert ["'a'" in fact and "moves the prediction" in fact for fact in facts] == [1] * has_effect
    assert "far outside" in reported(model, table[:1].assign(a=1e3))[0]


def test_sparse_features_with_no_numbers(command, table):
    table = pd.concat([table[["Price"]]] * 2).assign(shop=[f"shop {n % 220}" for n in range(800)])
    command.fit(table, "--categorical", "shop")
    assert not reported(stopwise.load("model"), table)
