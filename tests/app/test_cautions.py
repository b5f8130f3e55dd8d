"""Each warning comes when it should, and goes when its advice is taken."""

import shlex

import numpy as np
import pandas as pd
import pytest


def warned(record, clue):
    return any(clue in warning for warning in record["warnings"])


@pytest.mark.parametrize(("repeated", "noise"), [(80, 0), (240, 0.001)])
def test_duplicates(command, plain, repeated, noise):
    table = pd.concat([plain, plain[:repeated]]).sample(frac=1, random_state=0)
    table += noise * table.std().to_numpy() * np.random.default_rng(0).normal(size=table.shape)
    record = command.fit(table)
    assert ("copies" in record["held_out"], record["warnings"]) == (True, [])
    assert warned(command.fit(table, "--rule", "loo"), "Leave out --rule")
    assert not command.fit(table.assign(origin=table.index), "--group", "origin")["warnings"]


@pytest.mark.parametrize("seed", range(5))
def test_rows_that_are_alike_by_chance_are_not_duplicates(command, seed):
    rng = np.random.default_rng(seed)
    for x in rng.normal(size=300), rng.integers(100, size=300) / 30:
        table = pd.DataFrame({"x": x, "Price": x + 0.3 * rng.normal(size=300)})
        assert command.fit(table)["held_out"] == "each row in turn"


@pytest.mark.parametrize(("name", "form"), [("patient_id", "{}"), ("who", "P{}")])
def test_a_repeated_identifier(command, plain, name, form):
    table = plain.assign(**{name: [form.format(i // 4) for i in range(240)]})
    assert not command.fit(table)["warnings"]
    table["Price"] += 2 * np.random.default_rng(0).normal(size=60).repeat(4)
    assert warned(command.fit(table), f"--group '{name}'")
    assert not command.fit(table, "--group", name)["warnings"]


@pytest.mark.parametrize("has_classes", [False, True])
def test_drift(command, plain, has_classes):
    y = plain.Price + 3 * np.sin(np.arange(240) / 8)
    table = plain.assign(
        Day=pd.date_range("2024", periods=240), Price=y > 5.5 if has_classes else y
    )
    assert warned(command.fit(table.drop(columns="Day")), "neighbouring")
    assert not warned(command.fit(table), "neighbouring")
    assert not warned(command.fit(table, "--time", "Day"), "neighbouring")


def test_drift_that_a_kernel_follows_is_reported_once(command):
    walks = np.random.default_rng(0).normal(size=(300, 6)).cumsum(axis=0)
    record = command.fit(pd.DataFrame(walks, columns=[*"abcde", "Price"]), "--kernel", "laplacian")
    [found] = [each for each in record["diagnostics"] if each["code"] == "serial_correlation"]
    assert "--time COLUMN" in found["advice"]


def test_drift_over_uneven_dates(command, plain):
    days = pd.to_timedelta(np.random.default_rng(0).integers(9, size=240).cumsum(), unit="D")
    y = plain.Price + 3 * np.sin(np.arange(240) / 8)
    table = plain.assign(Day=pd.Timestamp("2020") + days, Price=y)
    assert command.fit(table)["held_out"].startswith("later rows, by 'Day'")


def test_a_file_sorted_by_its_target_is_not_drift(command, plain):
    assert not command.fit(plain.sort_values("Price"))["warnings"]


@pytest.mark.parametrize(
    ("column", "code", "count"),
    [("a", -1, 9), ("b", 9999, 1), ("c", -999.9, 2), ("Price", -200, 5)],
)
def test_a_code_for_no_value(command, plain, column, code, count):
    plain.loc[7 * np.arange(count), column] = code
    advice = command.fit(plain)["warnings"][0].split(" add ")[1].removesuffix(".")
    assert str(code) in advice
    assert not command.fit(plain, *shlex.split(advice))["warnings"]


def test_labels_that_differ_by_case_stay_apart_with_a_warning(command, plain):
    record = command.fit(plain.assign(genotype=["AA", "Aa", "aa"] * 80))
    assert record["features"] == 6
    assert warned(record, "both 'AA' and 'Aa'")


def test_no_pattern_and_no_convergence(command, plain):
    assert warned(command.fit(plain, target="c"), "hardly better than a constant")
    record = command.fit(plain, "--schedule", "cosine:0.001,10")
    assert warned(record, "still falling")
    assert not warned(record, "schedule=None")


def test_a_code_can_be_for_one_column(command, plain):
    table = plain.assign(Price=np.where(plain.Price > 5.5, 1, -1), a=plain.a.mask(plain.a > 6, -1))
    record = command.fit(table, "--missing", "A=-1")
    assert (record["rows"], list(record["imputed"])) == (240, ["a"])


def test_a_date_that_is_a_code(command, plain):
    days = (
        pd.date_range("2024", periods=240).strftime("%Y-%m-%d").where(plain.a < 6.5, "9999-12-31")
    )
    assert warned(command.fit(plain.assign(end=days)), "--missing=9999-12-31")
    plain.assign(end=days.to_numpy("M8[D]")).to_parquet("stored.parquet")
    advice = command.fit("stored.parquet")["warnings"][0].split(" add ")[1].removesuffix(".")
    expected = command.fit(plain.assign(end=days), "--missing=9999-12-31")["score"]
    assert command.fit("stored.parquet", *shlex.split(advice))["score"] == pytest.approx(expected)


def test_a_wild_target(command, plain):
    plain.loc[100, "Price"] = 1e4
    record = command.fit(plain)
    assert warned(record, "row 102, far beyond all other targets")
    assert warned(record, "add --keep-outliers")
    assert record["score"] == pytest.approx(command.fit(plain.drop(100))["score"])
    assert warned(command.fit(plain, "--keep-outliers"), "row 102, which outweighs")


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("rows", "others"), [([7], ","), ([7, 20, 90], " (and 2 more),")])
def test_extreme_cells_of_a_feature_are_named(command, plain, rows, others, kernel):
    plain.loc[rows, "b"] = 1234.5
    plain.loc[100:, "b"] = plain.b.mask(plain.index % 4 == 0)
    assert warned(command.fit(plain, "--kernel", kernel), f"'b' has '1234.5' in row 9{others}")
    skipped = ",".join(str(row + 2) for row in rows)
    assert not command.fit(plain, "--kernel", kernel, "--skip-rows", skipped)["warnings"]


def test_a_rare_flag_and_a_skewed_column_have_no_outlier(command, plain):
    skewed = np.random.default_rng(0).lognormal(size=240)
    assert not command.fit(plain.assign(flag=(plain.index == 7) * 1, size=skewed))["warnings"]


def test_the_top_of_a_geometric_scale_is_not_a_code(command, plain):
    assert not command.fit(plain.assign(staff=[1, 10, 100, 1_000, 5_000, 10_000] * 40))["warnings"]
    assert warned(command.fit(plain.assign(answer=[1, 2, 3, 4, 5, 88] * 40)), "--missing")
