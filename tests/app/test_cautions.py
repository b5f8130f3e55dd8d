"""Each warning comes when it should, and goes when its advice is taken."""

import numpy as np
import pandas as pd
import pytest


def warned(record, clue):
    return any(clue in warning for warning in record["warnings"])


@pytest.mark.parametrize(("repeated", "noise"), [(80, 0), (240, 0.001)])
def test_duplicates(command, plain, repeated, noise):
    table = pd.concat([plain, plain[:repeated]]).sample(frac=1, random_state=0)
    table += noise * table.std().to_numpy() * np.random.default_rng(0).normal(size=table.shape)
    assert warned(command.fit(table), "near-duplicate")
    assert not command.fit(table.assign(origin=table.index), "--group", "origin")["warnings"]


@pytest.mark.parametrize("seed", range(5))
def test_rows_that_are_alike_by_chance_are_not_duplicates(command, seed):
    rng = np.random.default_rng(seed)
    for x in rng.normal(size=300), rng.integers(100, size=300) / 30:
        table = pd.DataFrame({"x": x, "Price": x + 0.3 * rng.normal(size=300)})
        assert command.fit(table)["warnings"] == []


@pytest.mark.parametrize(("name", "form"), [("patient_id", "{}"), ("who", "P{}")])
def test_a_repeated_identifier(command, plain, name, form):
    table = plain.assign(**{name: [form.format(i // 4) for i in range(240)]})
    assert warned(command.fit(table), f"--group '{name}'")
    assert not command.fit(table, "--group", name)["warnings"]


@pytest.mark.parametrize("has_classes", [False, True])
def test_drift(command, plain, has_classes):
    y = plain.Price + 3 * np.sin(np.arange(240) / 8)
    table = plain.assign(
        Day=pd.date_range("2024", periods=240), Price=y > 5.5 if has_classes else y
    )
    assert warned(command.fit(table), "--time 'Day'")
    assert not warned(command.fit(table, "--time", "Day"), "neighbouring")


def test_a_file_sorted_by_its_target_is_not_drift(command, plain):
    assert not command.fit(plain.sort_values("Price"))["warnings"]


@pytest.mark.parametrize(
    ("column", "code", "count"), [("a", -1, 9), ("b", 9999, 1), ("Price", -200, 5)]
)
def test_a_code_for_no_value(command, plain, column, code, count):
    plain.loc[7 * np.arange(count), column] = code
    assert warned(command.fit(plain), f"--missing={code}")
    assert not command.fit(plain, f"--missing={code}")["warnings"]


def test_labels_that_differ_by_case_stay_apart_with_a_warning(command, plain):
    record = command.fit(plain.assign(genotype=["AA", "Aa", "aa"] * 80))
    assert record["features"] == 6
    assert warned(record, "both 'AA' and 'Aa'")


def test_no_pattern_and_no_convergence(command, plain):
    assert warned(command.fit(plain, target="c"), "hardly better than a constant")
    record = command.fit(plain, "--schedule", "cosine:0.001,10")
    assert warned(record, "still falling")
    assert not warned(record, "schedule=None")
