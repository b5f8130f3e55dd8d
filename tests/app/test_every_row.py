"""Every row of a file is used, or named in a message."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet

from stopwise import TableClassifier, TableRegressor, load, save

WRITERS = {
    "new.csv": lambda table, name: table.to_csv(name, index=False),
    "new.tsv.gz": lambda table, name: table.to_csv(name, index=False, sep="\t"),
    "new.parquet": lambda table, name: table.to_parquet(name),
    "new.xlsx": lambda table, name: table.to_excel(name, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("columns", [["a"], ["a", "b", "c"]])
@pytest.mark.parametrize("gaps", [[0], [0, 1], [2], [1, 4]])
def test_a_row_of_gaps_keeps_its_place(command, plain, name, columns, gaps):
    command.fit(plain[[*columns, "Price"]])
    new = plain[columns][:5].copy()
    new.iloc[gaps] = np.nan
    WRITERS[name](new, name)
    with pytest.warns(UserWarning, match="has no value"):
        expected = load("model").predict(new)
    # A sheet cannot show an empty last row.
    assert_allclose(command.predict(name).prediction, expected[: 5 - ("xl" in name and 4 in gaps)])


@pytest.mark.parametrize(
    ("text", "count", "named"),
    [
        ("a,b,c\n1,2,3\n\n", 1, None),
        ("a,b,c\n\n1,2,3\n\n4,5,6\n", 2, "2 empty rows got no row of output: rows 2, 4"),
        ("a,b,c\n1,2,3\n,,\n,,\n,,\n", 1, "3 empty rows got no row of output: rows 3, 4, 5"),
        ("a,b,c\n1,2,3\n,,\nSource: a survey,,\n", 1, "row 3"),
        ("a,b,c\n,,\n", 1, "Every cell is empty in row 2"),
        ("7,8,9\na,b,c\n1,2,3\n", 1, "row 1 of new.csv as being above the header"),
    ],
)
def test_a_row_without_output_is_named(command, plain, text, count, named):
    command.fit(plain[:40] - 5)
    Path("new.csv").write_text(text)
    assert len(command.predict("new.csv")) == count
    assert named in command.err if named else "empty" not in command.err


def test_rows_that_a_fit_sets_aside_are_named(command, plain):
    plain.loc[[3, 8], "Price"] = np.nan
    assert "set aside 2 rows with no 'Price' (rows 5, 10)" in command.fit(plain)["reading"]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("distance", [1, 3, 20])
@pytest.mark.parametrize(("opens", "closes"), [(0, 0), (0, 1), (0, 3), (2, 2), (2, 0), (3, 3)])
@pytest.mark.parametrize("first", [0, 5])
def test_stray_quotes_swallow_no_rows(command, separator, distance, opens, closes, first):
    rows = [
        [f"w{i % 3}", f"{i * 7 % 11}.5", f"{i * 7 % 11 + i % 2}.25", f"n{i}"] for i in range(30)
    ]
    rows.insert(0, ["kind", "x", "Price", "note"])
    rows[first][opens] = '"' + rows[first][opens]
    rows[first + distance][closes] += '"'
    Path("t.csv").write_text("".join(separator.join(row) + "\n" for row in rows))
    message = command.fit_error("t.csv", "--separator", separator)
    assert "quot" in message or (not first and opens < 3)  # which leaves no header to be found


@pytest.mark.parametrize("order", [["address", "a", "Price"], ["a", "Price", "address"]])
def test_real_line_breaks_are_not_taken_for_stray_quotes(command, plain, order):
    plain["address"] = [f"{i} High St, Flat {i}, East\nAyr, Scotland, UK" for i in range(240)]
    record = command.fit(plain[order])
    assert (record["rows"], record["warnings"]) == (240, [])


@pytest.mark.parametrize(
    ("order", "cell"),
    [
        (["text", "Price"], "It cost $1,200\nbut it is worth it"),
        (["a", "text", "Price"], "Bought on March 3, 2020\nGood, cheap"),
        (["Price", "text"], "Good value\n10, maybe 11 of them"),
        (["text", "Price"], "one, two\nthree, four\nfive, six\nseven, eight\nnine, ten"),
    ],
)
def test_prose_that_is_a_little_like_rows_is_read(command, plain, order, cell):
    plain["text"] = [f"{'good' if a > 5 else 'poor'} buy {i}" for i, a in enumerate(plain.a)]
    plain.loc[7, "text"] = cell
    assert command.fit(plain[order], "--model", "linear")["rows"] == 240


def test_swallowed_rows_may_have_labels_that_no_other_row_has(command):
    rows = [f"c{i // 3},s{i // 30},{i % 7}.5,{i % 5}.25,n{i}" for i in range(300)]
    rows[30], rows[60] = rows[30].replace("n", '"n'), rows[60] + '"'
    Path("t.csv").write_text("\n".join(["customer,shop,x,Price,note", *rows]))
    assert "stray quotation mark" in command.fit_error("t.csv")


def test_a_last_row_of_errors_in_a_sheet_is_a_row(command, plain):
    command.fit(plain[["a", "Price"]])
    pd.DataFrame({"a": [5.0, 6.0, "#N/A"]}).to_excel("new.xlsx", index=False)
    assert len(command.predict("new.xlsx")) == 3


def test_joined_lines_that_may_be_rows_are_named(command, plain):
    notes = [f"{'good' if a > 5 else 'poor'} visit {i}" for i, a in enumerate(plain.a)]
    command.fit(plain[["Price"]].assign(note=notes), "--model", "linear")
    Path("new.csv").write_text('note\ngood one\n"poor two\ngood three"\npoor four\n')
    assert len(command.predict("new.csv")) == 3
    assert "join several lines into one cell in row 3" in command.err


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("word", ["NA", "N/A", "null"])
def test_a_class_that_looks_like_a_gap_is_asked_about(command, plain, name, word):
    is_word = plain.Price > 5
    WRITERS[name](plain.assign(Price=np.where(is_word, word, ["EU", "US"] * 120)), name)
    assert f"--not-missing Price={word}" in command.fit_error(name)
    assert word in command.fit(name, "--not-missing", f"Price={word}")["classes"]
    assert command.json("evaluate", "model", name)["rows"] == 240
    assert command.fit(name, "--missing", f"Price={word}")["rows"] == np.sum(~is_word)


def test_na_is_asked_about_at_the_top_of_a_sorted_file_and_in_groups(command, plain):
    table = pd.concat([plain] * 5).assign(Price=["NA"] * 1_100 + ["EU", "US"] * 50)
    assert "could be a label" in command.fit_error(table)
    table = plain.assign(country=["NA", "ZA", "BW"] * 80)
    assert "country=NA" in command.fit_error(table, "--group", "country")


def test_a_file_that_writes_its_gaps_as_na_is_not_asked_about(command, plain):
    table = plain.assign(Price=np.where(plain.a > 5, "male", "female"))
    table.loc[[4, 9], ["b", "Price"]] = np.nan
    table.to_csv("from_r.csv", index=False, na_rep="NA")
    assert command.fit("from_r.csv")["rows"] == 238


def test_a_class_na_from_python_is_scored(command, plain):
    table = plain.assign(Price=np.where(plain.a > 5, "NA", "EU"))
    save(TableClassifier(models=["linear"]).fit(table[["a"]], table.Price), "model")
    table.to_csv("t.csv", index=False)
    assert command.json("evaluate", "model", "t.csv", "--target", "Price")["rows"] == 240


@pytest.mark.parametrize("index", [["a"], ["a", "b"], None])
def test_an_arrow_table_has_the_columns_that_it_lists(plain, index):
    X = plain[["a", "b", "c"]].sample(frac=1, random_state=0)
    (X.set_index(index) if index else X).to_parquet(file := io.BytesIO())
    y = plain.Price[X.index].to_numpy()
    model = TableRegressor(models=["linear"]).fit(table := parquet.read_table(file), y)
    assert sorted(model.feature_names_in_) == ["a", "b", "c"]
    assert_allclose(model.predict(table), TableRegressor(models=["linear"]).fit(X, y).predict(X))
