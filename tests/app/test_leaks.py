"""A column that gives the target away is named, and a column that only predicts well is not."""

import numpy as np
import pandas as pd
import pytest


def leaks(record):
    return [f"{d['fact']} {d['advice']}" for d in record["diagnostics"] if "leak" in d["code"]]


def line(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=n_rows)
    noise, other = rng.normal(size=(2, n_rows))
    return pd.DataFrame({"a": a, "b": other, "Price": 2 * a + 0.3 * noise}).round(3)


FROM_NUMBER = {
    "multiple": lambda y: 100 * y,
    "decreasing": lambda y: np.exp(-y),
    "rounded": lambda y: y.round(),
    "rounded to halves": lambda y: (2 * y).round() / 2,
    "rounded to thirds": lambda y: (3 * y).round() / 3,
    "with gaps": lambda y: y.mask(y.index % 3 == 0),
    "with wrong cells": lambda y: y.mask(y.index % 70 == 9, -y),
    "bands": lambda y: pd.qcut(y, 3, labels=["low", "middle", "high"]),
    "flag": lambda y: (y > 1) * 1,
    "filled if high": lambda y: pd.Series(np.sin(y.index)).where(y > 0),
    "date": lambda y: pd.Timestamp("2020") + pd.to_timedelta((100 * y).round(), "D"),
}
FROM_CLASS = {
    "recoded": lambda y: np.where(y > 0, "kept", "lost"),
    "coded": lambda y: (y > 0) * 7,
    "finer": lambda y: [f"reason {'abcd'[2 * (v > 0) + i % 2]}" for i, v in enumerate(y)],
    "its source": lambda y: y,
    "filled for one": FROM_NUMBER["filled if high"],
}


@pytest.mark.parametrize("n_rows", [60, 2_500])
@pytest.mark.parametrize("kind", [*FROM_NUMBER, *FROM_CLASS])
def test_a_column_made_from_the_target_is_named(command, kind, n_rows):
    table = line(n_rows)
    table["made"] = (FROM_NUMBER | FROM_CLASS)[kind](table.Price)
    if kind in FROM_CLASS:
        table["Price"] = np.where(table.Price > 0, "yes", "no")
    (text,) = leaks(command.fit(table, "--rule", 5))
    assert text.startswith("'made' gives away 'Price'")
    assert text.endswith("--ignore 'made'.")
    assert not leaks(command.fit(table, "--rule", 5, "--ignore", "made"))


def test_with_a_kernel_and_in_a_plan(command):
    table = line(300).eval("square = Price ** 2").eval("cents = 100 * Price")
    assert "'cents', 'square' each give" in leaks(command.fit(table, "--kernel", "rbf"))[0]
    assert leaks(command.json("plan", "table.csv", "--target", "Price", "--schedule", "0.1"))


def test_words_for_a_rating(command):
    table = line(200).assign(Price=lambda t: t.Price.clip(-2, 2).round())
    table["word"] = table.Price.map(dict(zip(range(-2, 3), "eadbc", strict=True)))
    assert "'word'" in leaks(command.fit(table))[0]


def test_a_class_that_a_plain_sample_would_miss(command):
    table = line(30_000).assign(Price=np.arange(30_000) % 1_500 == 7)
    assert "'paid'" in leaks(command.fit(table.assign(paid=table.Price * 5), "--rule", 1))[0]


def test_a_total_names_its_parts(command, plain):
    (text,) = leaks(command.fit(plain.assign(Price=(plain.a + plain.b).round(2))))
    assert "exactly from 'b', 'a'." in text


@pytest.mark.parametrize("n_rows", [60, 900])
@pytest.mark.parametrize("sites", [["north", "east", "west"], [1, 2, 3]])
def test_a_category_with_a_large_effect_is_no_leak(command, n_rows, sites):
    table, site = line(n_rows), np.arange(n_rows) % 3
    table = table.assign(site=np.array(sites)[site], Price=table.Price + 30 * site)
    assert not leaks(command.fit(table))


@pytest.mark.parametrize("n_rows", [8, 20, 30])
def test_chance_in_a_small_wide_table_is_no_leak(command, n_rows):
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(n_rows, 150)), rng.random((n_rows, 150)) < 0.1])
    for y in rng.normal(size=n_rows), np.arange(n_rows) % 2, np.arange(n_rows) < 2:
        assert not leaks(command.fit(pd.DataFrame(X).add_prefix("x").assign(Price=y), "--rule", 1))


def test_a_running_total_is_not_given_away_by_its_time(command):
    table = line(100).assign(t=np.arange(100), Price=lambda t: t.Price.abs().cumsum())
    assert not leaks(command.fit(table, "--time", "t"))


def test_two_groups_that_overlap_a_little_are_no_leak(command):
    table, is_tall = line(600), np.arange(600) % 2
    rng = np.random.default_rng(0)
    table = table.assign(tall=is_tall, Price=rng.uniform(0, 10, 600) + 9.6 * is_tall)
    assert not leaks(command.fit(table))
