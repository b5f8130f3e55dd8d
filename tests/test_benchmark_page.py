import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor

from benchmarks import arena, boosting
from benchmarks.page import with_section, with_table
from benchmarks.summaries import REFUSED, Figure, Group, summary


@pytest.mark.parametrize("old", ["", "stale\n"])
def test_writing_a_table_leaves_the_rest_of_the_page(old):
    page = "<!-- a -->\n{}<!-- end -->\nprose\n<!-- b -->\n<!-- end -->\n"
    assert with_section(page.format(old), "a", "fresh\n") == page.format("fresh\n")


@pytest.mark.parametrize(
    ("setting", "note"),
    [
        (["12 cores", "numpy 2.4.6"], ""),
        (["2 cores", "numpy 2.4.6"], "Measured with 2 cores.\n"),
        (["12 cores", "scipy 1.17"], "Measured with scipy 1.17.\n"),
    ],
)
def test_a_table_notes_only_how_its_setting_differs_from_the_usual_one(setting, note):
    page = "On 12 cores and numpy\n2.4.6.\n\n## With scipy 1.17\n<!-- a -->\n{}<!-- end -->\n"
    assert with_table(page.format(""), "a", "| 1 |", setting) == page.format(f"| 1 |\n\n{note}")


def test_a_table_without_figures_has_no_summary():
    assert summary(("Model", "Seconds"), [("a", "1.0")]) is None


def test_each_half_is_summarised_and_then_both():
    header = "Data", Group("Half", total="Both"), Figure("Ratio")
    rows = [("a", "One", "0.250"), ("b", "One", "1.000"), ("c", "Two", "2.000")]
    title, reduced = summary(header, [*rows, ("d", "Two", REFUSED)])
    assert list(map(str, title)) == ["Half", "Sets", "Median", "Geometric mean", "Worst"]
    assert reduced == [
        ("One", "2", "0.625", "0.500", "1.000"),
        ("Two", "1, and 1 refused", "2.00", "2.00", "2.00"),
        ("Both", "3, and 1 refused", "1.000", "0.794", "2.00"),
    ]


def test_more_figures_than_groups_get_a_row_each():
    header = Group("Model"), Figure("Faster", min), Figure("Mean", part=1), Figure("Size")
    rows = [
        ("A", "2.0", "9 / 1", "1,000"),
        ("A", "8.0", "9 / 9", "9,000"),
        ("B", "1.0", "9 / 2", "5"),
    ]
    title, reduced = summary(header, rows)
    assert title == ("", "A, 2 sets", "B, 1 sets")
    assert [row[1] for row in reduced] == ["5.0 / 4.0 / 2.0", "5 / 3 / 9", "5,000 / 3,000 / 9,000"]


def test_the_bagged_benchmark_reads_its_reference_and_fits_the_peer_only_without_it(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(DummyRegressor, "held_out_loss_", 1.0, raising=False)
    monkeypatch.setattr(arena, "ours", lambda data: DummyRegressor())
    monkeypatch.setattr(
        boosting, "bagged_catboost", lambda data: DummyRegressor(strategy="constant", constant=0)
    )
    monkeypatch.setattr(boosting, "catboost", lambda data: DummyRegressor())
    (folder := tmp_path / "arena").mkdir()
    targets = {"known": [1, 1, 1, 3, 3, 3], "new": [1, 1, 1, 1, 2, 2], "bad": [np.inf] * 6}
    for name, y in targets.items():
        pd.DataFrame({"x": range(6), "y": y}).to_csv(folder / f"{name}.csv.gz", index=False)
    pd.DataFrame({"name": list(targets), "task": "regression"}).to_csv(folder / "index.csv")
    (folder / "reference.csv").write_text(
        "name,training_rows,bagged_catboost\nknown,3,8\nnew,4,\nbad,4,1\n"
    )
    assert [(row[0], row[3], row[4]) for row in arena.own_rows(tmp_path)] == [
        ("known", "Tuning", "0.500"),
        ("new", "Other", "0.250"),
        ("bad", "Other", REFUSED),
    ]
