"""Rows around and among the data give the clean file's model, or a message with the remedy."""

import datetime
import gzip
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet

from stopwise._files.reading import ReadOptions, read_table


@pytest.fixture
def table(plain):
    return plain[:60].round(3)


def rows_of(table):
    return [list(table.columns), *table.to_numpy(object).tolist()]


def as_text(rows, end="\n"):
    Path("saved.csv").write_bytes("".join(",".join(map(str, row)) + end for row in rows).encode())
    return "saved.csv"


def as_old_mac(rows):
    return as_text(rows, "\r")


def as_gzip(rows):
    content = Path(as_text(rows, "\r\n")).read_bytes().decode().encode("utf-16")
    Path("saved.gz").write_bytes(gzip.compress(content))
    return "saved.gz"


def as_workbook(rows, edit=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([None if cell == "" else cell for cell in row])
    edit(book)
    book.save("saved.xlsx")
    return "saved.xlsx"


def inserted(place, *extra):
    return lambda rows: [*rows[:place], *extra, *rows[place:]]


def headed(*header):
    return lambda rows: [*header, *rows[1:]]


UNITS = ["cm", "m2", "%", "EUR"]
LAYOUTS = {
    "title": (inserted(0, ["Survey"], []), [], "2 rows above"),
    "units": (inserted(1, UNITS), [], "row 2 as units"),
    "one unit": (inserted(1, ["", "-", "-", "$"]), [], "row 2 as units"),
    "questions": (inserted(1, ["Age?", "Size?", "Why?", "Cost?"], UNITS), [], "row 2 and 1 more"),
    "comment": (inserted(21, ["# new batch", " same scale"]), [], "row 22 as comments"),
    "first comment": (inserted(1, ["# new batch", " same scale"]), [], "row 2 as comments"),
    "wide comment": (inserted(9, ["# used", *"uvwxyz"]), [], "row 10 as comments"),
    "notes": (inserted(61, [], ["Prices exclude tax"], ["Source: ours"]), [], "row 63 and 1 more"),
    "groups": (headed(["Size", "", "", "Price"], ["a", "b", "c", ""]), [], "two rows"),
    "skipped": (inserted(2, [1, 2, 3, 4, 5], ["x"], [9] * 4), ["--skip-rows", "3,4-5"], "3 rows"),
    "late header": (inserted(0, *[["text"]] * 70), ["--header-row", 71], "70 rows above"),
}


@pytest.mark.parametrize("save", [as_text, as_old_mac, as_gzip, as_workbook])
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_gives_the_clean_result(command, table, name, save):
    edit, options, note = LAYOUTS[name]
    clean, expected = command.fit(table), command.predict(table).prediction
    path = save(edit(rows_of(table)))
    assert_allclose(command.predict(path, *options).prediction, expected)
    assert ("Set aside row" in command.err) == note.startswith("row")
    record = command.fit(path, *options)
    assert (record["rows"], record["columns"]) == (60, clean["columns"])
    assert record["score"] == pytest.approx(clean["score"])
    assert note in "; ".join(record["reading"])


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n"])
@pytest.mark.parametrize(
    "top", ["a,b,z", "Title$$a,b,z", 'a,b,"z$z"', 'a, b, "z$z"', 'a, b, "z,"', '5" pipes$a,b,z']
)
def test_each_row_is_read_once_whatever_is_above_it(tmp_path, top, end):
    path = tmp_path / "rows.csv"
    path.write_bytes(f"{top}$,1,7$1,2,7$1,3,7$".replace("$", end).encode())
    table = read_table(path, ReadOptions(separator=",", wanted=("a", "b")))
    assert_allclose([c.numbers() for c in table.select(["a", "b"])], [[np.nan, 1, 1], [1, 2, 3]])


def test_wide_rows_far_down_can_be_comments_or_skipped(command, table):
    rows = rows_of(pd.concat([table] * 20))
    path = as_text(inserted(1_100, ["# used", *"uvwxyz"], [], [1] * 6)(rows))
    assert "--skip-rows 1103" in command.fit_error(path)
    assert command.fit(path, "--skip-rows", 1_103)["rows"] == 1_200
    options = ReadOptions(skip_rows=(range(1_103, 1_104),))
    assert "skipped 1 empty row" in read_table(Path(path), options).notes


@pytest.mark.parametrize("save", [as_text, as_workbook])
def test_a_file_with_no_header_loses_no_row(command, table, save):
    clean, expected = command.fit(table), command.predict(table).prediction
    path = save(rows_of(table)[1:])
    for target in (table.Price[0], table.Price[7], "Price", 4):
        assert "--no-header" in command.fit_error(path, target=target)
    assert command.fit(path, "--no-header", target=4)["score"] == pytest.approx(clean["score"])
    assert_allclose(command.predict(path, "--no-header").prediction, expected)
    assert "--no-header" in command.error("predict", "model", path)


def test_a_first_row_of_labels_and_dates_is_not_a_header(command, homes):
    homes.to_csv("bare.csv", index=False, header=False)
    assert "--no-header" in command.fit_error("bare.csv", target=homes.City[0])


def test_numbers_can_be_names(command, table):
    for names in (
        range(4),
        range(400, 440, 10),
        [1990, 2005, 2019, 2021],
        [900.5, 902, 907, "Price"],
    ):
        assert command.fit(table.set_axis(names, axis=1), target=names[-1])["rows"] == 60
    uneven = table.set_axis([3, 1, 8, 2], axis=1)
    assert command.fit(uneven, "--header-row", 1, target=2)["rows"] == 60


def test_shared_names_take_their_group_s_name(command, table):
    path = as_text(headed(["Left", "", "Right", ""], ["w", "h", "w", "Price"])(rows_of(table)))
    assert list(command.fit(path)["columns"]) == ["Left w", "h", "Right w"]
    assert len(command.predict(path)) == 60


@pytest.mark.parametrize("label", ["#12", "# 12", "#ff0000", "#N/A", "New York"])
def test_rows_of_data_are_not_taken_for_comments_or_notes(command, table, label):
    command.fit(table)
    rows = [
        ["key", "a", "b", "c"],
        [label, "", "", ""],
        ["# x", 1, 2, 3],
        [label + "0", "", "", ""],
    ]
    assert len(command.predict(as_text(rows))) == 3


@pytest.mark.parametrize("end", ["\n", "\r"])
def test_a_quotation_mark_in_a_comment_hides_no_rows(command, table, end):
    rows = inserted(5, ["# she said", '"wait'])(inserted(9, ['# and go"'])(rows_of(table)))
    assert "row 6" in command.fit_error(as_text(rows, end))


def test_a_given_header_row_turns_off_the_guess_of_units(command, table):
    path = as_text(inserted(1, UNITS)(rows_of(table)))
    message = command.fit_error(path, "--header-row", 1)
    assert "row 2" in message
    assert "--skip-rows" in message


@pytest.mark.parametrize(
    "options",
    [
        ["--header-row", 0],
        ["--header-row", 999],
        ["--header-row", 1, "--no-header"],
        ["--skip-rows", "5-3"],
        ["--skip-rows", "x"],
        ["--memory-limit", "lots"],
        ["--memory-limit", "1kB"],
    ],
)
def test_an_option_that_cannot_hold_is_named(command, table, options):
    assert options[0] in command.fit_error(table, *options)


def test_cells_merged_downwards_have_their_value_in_each_row(command, table):
    table = table.assign(Site=np.repeat(list("xyz"), 20), Price=table.Price + np.arange(60) // 20)
    expected = command.fit(table)["score"]

    def merge(book):
        book.active.move_range("A1:E61", rows=2, cols=1)
        for row in (4, 24, 44):
            book.active.merge_cells(f"F{row}:F{row + 19}")

    assert command.fit(as_workbook(rows_of(table), merge))["score"] == pytest.approx(expected)
    exported = command.fit(table.assign(Site=table.Site.drop_duplicates()))["diagnostics"][0]
    assert (exported["code"], "row 3" in exported["fact"]) == ("unfilled_labels", True)


def test_stray_cells_do_not_spoil_a_workbook(command, table):
    def add_strays(book):
        book.active["G200000"] = 1
        other = book.create_sheet("Other")
        other["A1"] = other["XFD1048576"] = "x"

    expected = command.fit(table)["score"]
    assert command.fit(as_workbook(rows_of(table), add_strays))["score"] == pytest.approx(expected)
    assert len(command.predict("saved.xlsx")) == 60


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_visible_sheet_is_chosen_before_a_hidden_one(command, table, state):
    def add_hidden(book):
        sheet = book.create_sheet("Old", 0)
        for row in rows_of(table[:30]):
            sheet.append(row)
        sheet.sheet_state, book.active = state, 1

    assert command.fit(as_workbook(rows_of(table), add_hidden))["rows"] == 60
    assert command.fit("saved.xlsx", "--sheet", "Old")["rows"] == 30


def test_a_late_date_in_an_old_parquet_file_keeps_its_year(tmp_path):
    day, path = datetime.datetime(9999, 12, 31), tmp_path / "old.parquet"
    parquet.write_table(pa.table({"End": [day]}), path, use_deprecated_int96_timestamps=True)
    days = read_table(path, ReadOptions()).get("End").stored_days
    assert days == [(day - datetime.datetime(1970, 1, 1)).days]


@pytest.mark.parametrize("index", ["Deed ID", "Area", "Rooms", ["City", "Sale Date"]])
def test_an_index_that_is_a_column_too_is_read_once(command, homes, index):
    homes.set_index(index, drop=False).to_parquet("saved.parquet")
    assert command.fit("saved.parquet")["score"] == pytest.approx(command.fit(homes)["score"])


def test_parquet_is_sized_by_its_values_and_lack_of_memory_is_not_damage(command, monkeypatch):
    pd.DataFrame({"Price": 1.0, "Text": ["x" * 500] * 10_000}).to_parquet("small.parquet")
    assert Path("small.parquet").stat().st_size < 20_000
    assert "allowed by --memory-limit" in command.fit_error("small.parquet", "--memory-limit=5MB")

    def fail(*arguments, **keywords):
        raise pa.ArrowMemoryError("malloc of size 64 failed")

    monkeypatch.setattr(pd, "read_parquet", fail)
    assert "not enough memory" in command.fit_error("small.parquet")


@pytest.mark.parametrize("save", [as_text, as_workbook])
@pytest.mark.parametrize("title", [[], [["spam"]], [["Target", "", "", "", "", "spam"]]])
@pytest.mark.parametrize("names", [["", "from", "to", "spam"], ["spam", "1st", "2", "3"]])
def test_a_label_that_is_its_columns_name_is_not_the_header(command, names, title, save):
    labels = ["ham", "ham", "spam"] * 4
    rows = [[label if n == "spam" else f"w{i}" for i, n in enumerate(names)] for label in labels]
    table = read_table(Path(save([*title, [], names, *rows])), ReadOptions(wanted=("spam",)))
    assert table.names[:4] == names
    assert table.get("spam").cells.tolist() == labels
