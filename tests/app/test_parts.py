"""A long file is read a part at a time, and gives what it would if it were read whole."""

import io
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from stopwise._app import predicting
from stopwise._files import ReadOptions, delimited, read_parts
from tests.app.test_reading import SAME, text

PART = 700  # about ten of the homes


@pytest.fixture
def both_ways(command, monkeypatch):
    """Return a function that checks the output in parts, and returns both ways' warnings."""

    def compared(name, *options, may_read_whole=False):
        arguments = "predict", "model", name, *options
        whole, warned = command(*arguments), command.err
        monkeypatch.setattr(delimited, "PART_SIZE", PART)
        if not may_read_whole:
            monkeypatch.delattr(predicting, "read_table")
        in_parts = command(*arguments)
        assert_frame_equal(*(pd.read_csv(io.StringIO(own)) for own in (in_parts, whole)), rtol=1e-9)
        return warned, command.err

    return compared


@pytest.mark.parametrize("name", [own for own in SAME if own[:4] not in ("Parq", "work")])
def test_every_way_of_saving_gives_the_same_in_parts(command, both_ways, homes, name):
    command.fit(homes)
    path = SAME[name](homes)
    warnings = both_ways(path, "--keep", "Deed ID", "--interval", 0.8, "--explain")
    assert len(list(read_parts(Path(path), ReadOptions()))) > 4
    assert warnings[1].count("Warning") == warnings[0].count("Warning")


EDITS = {
    "empty rows at each place": lambda lines: [own for row in lines for own in (row, ",,,,,,,")],
    "blank lines": lambda lines: [own for row in lines for own in (row, "")],
    "a long gap": lambda lines: [*lines[:30], *[",,,,,,,"] * 45, *lines[30:]],
    "a spreadsheet's empty rows": lambda lines: [*lines, *[",,,,,,,"] * 300],
    "comments": lambda lines: [*lines[:20], "# a remark", *lines[20:70], "# one more", *lines[70:]],
    **{
        f"notes after {n}": lambda lines, n=n: [*lines[:n], "", "Source: a registry"]
        for n in range(70, 84)
    },
}


@pytest.mark.parametrize("edit", EDITS)
def test_rows_that_are_not_data_are_told_apart_in_any_part(command, both_ways, homes, edit):
    command.fit(homes)
    path = text(lambda content: "\n".join(EDITS[edit](content.splitlines())) + "\n")(homes)
    whole, in_parts = both_ways(path, "--keep", "Deed ID")
    assert in_parts.count("Warning") == whole.count("Warning")


def test_each_kind_of_warning_comes_once(command, both_ways, homes):
    command.fit(homes)
    homes.loc[[3, 80], "City"] = "Rome", "Bern"
    _, warned = both_ways(text()(homes))
    assert warned.count("Warning") == 1
    assert "'Rome'" in warned
    assert "Later rows have more" in warned


def test_dates_whose_order_only_later_rows_show_are_read_whole(command, both_ways, homes):
    command.fit(text(date_format="%m/%d/%Y")(homes))
    by_day = homes.iloc[np.argsort(homes["Sale Date"].dt.day)]
    both_ways(text(date_format="%d/%m/%Y")(by_day), may_read_whole=True)


def test_an_error_in_the_last_part_leaves_no_output(command, homes, monkeypatch):
    command.fit(homes)
    monkeypatch.setattr(delimited, "PART_SIZE", PART)
    path = text(lambda content: content + "A-1,2024-01-01,Oslo,1,2,True,3,4,5\n")(homes)
    assert "Row 92" in command.error("predict", "model", path, "--out", "out.csv")
    assert "Row 92" in command.error("predict", "model", path)
    assert not Path("out.csv").exists()


def test_a_missing_column_is_refused_without_reading_on(command, homes, monkeypatch):
    command.fit(homes)
    monkeypatch.setattr(delimited, "PART_SIZE", PART)
    monkeypatch.delattr(predicting, "read_table")
    assert "'Area'" in command.error("predict", "model", text()(homes.drop(columns="Area")))


def test_memory_does_not_grow_with_the_file(command, plain, monkeypatch):
    command.fit(plain)
    monkeypatch.setattr(delimited, "PART_SIZE", 200_000)
    monkeypatch.setattr(delimited.dialect, "_START_BYTES", 100_000)
    peaks = []
    for repeats in 100, 400:
        path = text()(pd.concat([plain] * repeats))
        tracemalloc.start()
        command("predict", "model", path, "--out", "out.csv", "--memory-limit", "3MB")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(pd.read_csv("out.csv")) == 400 * len(plain)
    assert peaks[1] < 1.2 * peaks[0]


def test_a_part_that_would_not_fit_is_refused(command, plain, monkeypatch):
    command.fit(plain)
    monkeypatch.setattr(delimited, "PART_SIZE", 5_000)
    path = text(lambda content: content + "\n" * 10**6)(plain)
    assert "--memory-limit" in command.error("predict", "model", path, "--memory-limit", "3MB")
