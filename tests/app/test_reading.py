"""A file as people save it gives the clean file's model, or a message that names the cause."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import stopwise
from stopwise._columns import dates
from stopwise._files import dialect


def text(edit=lambda content: content, encoding="utf-8", name="saved.csv", **style):
    def save(table):
        Path(name).write_bytes(edit(table.to_csv(**{"index": False} | style)).encode(encoding))
        return name

    return save


def cells(edits, **style):
    def save(table):
        columns = {name: table[name].map(edit, na_action="ignore") for name, edit in edits.items()}
        return text(**style)(table.assign(**columns))

    return save


def frame(edit):
    return lambda table: text()(edit(table))


def gzipped(table):
    Path("saved.TSV.GZ").write_bytes(gzip.compress(table.to_csv(index=False, sep="\t").encode()))
    return "saved.TSV.GZ"


def parquet(edit):
    def save(table):
        edit(table).to_parquet("saved.parquet")
        return "saved.parquet"

    return save


def workbook(table):
    with pd.ExcelWriter("saved.xlsx") as book:
        pd.DataFrame({"Notes": ["Price is in francs"]}).to_excel(book, sheet_name="Notes")
        pd.DataFrame(["Sales"]).to_excel(book, sheet_name="Data", header=False, index=False)
        mixed = table.assign(Area=[str(a) if i % 2 and a > 0 else a for i, a in table.Area.items()])
        mixed.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    return "saved.xlsx"


def with_totals(table):
    totals = {"Deed ID": "Total", **table[["Area", "Rooms", "Price"]].sum()}
    return pd.concat([table, pd.DataFrame([totals])])


def european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


SAME = {
    "semicolons": text(sep=";"),
    "decimal commas": text(sep=";", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "bars": text(sep="|"),
    "BOM": text(encoding="utf-8-sig"),
    "UTF-16": text(encoding="utf-16", sep="\t"),
    "Windows": text(encoding="cp1252", lineterminator="\r\n"),
    "old Mac": text(lineterminator="\r"),
    "separate accents": text(lambda content: content.replace("ü", "u\u0308")),
    "title": text(lambda content: "Price\nExported:,2024-01-31\n\n" + content),
    "separator line": text(lambda content: "sep=;\n" + content, sep=";"),
    "group names": text(lambda content: "Sale,,Home,,,,,Result\n" + content),
    "empty rows": text(
        lambda content: content.replace("\nA-1003", "\n\n,,,\n  \nA-1003") + ",\n\n"
    ),
    "empty columns": text(lambda content: content.replace("\n", ",,\n")),
    "spaces": text(lambda content: content.replace('",', '", ').replace(',"', ', "'), quoting=1),
    "row numbers": text(index=True),
    "NA": text(na_rep="NA"),
    "spreadsheet error": text(na_rep="#DIV/0!"),
    "capitals": frame(lambda table: table.rename(columns=lambda name: f" {name.upper()} ")),
    "reversed": frame(lambda table: table.iloc[:, ::-1]),
    "totals": frame(with_totals),
    "totals first": frame(lambda table: with_totals(table).iloc[np.roll(range(91), 1)]),
    "totals and a source": lambda table: text(lambda t: t + "Source: a registry\n")(
        with_totals(table)
    ),
    "day first": text(date_format="%d/%m/%Y"),
    "month first": text(date_format="%m/%d/%y"),
    "dotted dates": text(date_format="%d.%m.%Y %H.%M.%S"),
    "named months": text(date_format="%B %d, %Y"),
    "short months": text(date_format="%d-%b-%y"),
    "compact dates": text(date_format="%Y%m%d"),
    "zones": text(date_format="%Y-%m-%dT02:00:00+02:00"),
    "serial dates": cells({"Sale Date": lambda day: (day - pd.Timestamp("1899-12-30")).days}),
    "money": cells({"Price": "${:,.1f}".format, "Change": lambda x: f"{x}".replace("-", "−")}),
    "percentages": cells({"Change": "{:.0%}".format}),
    "thousands points": cells(dict.fromkeys(["Area", "Price", "Change"], european), sep=";"),
    "labels": cells({"Lift": lambda has: str(has).upper(), "City": lambda city: f"{city}\u00a0"}),
    "gzip": gzipped,
    "Parquet": parquet(lambda table: table),
    "Parquet types": parquet(
        lambda table: table.convert_dtypes().astype({"City": "category"}).set_index("Deed ID")
    ),
    "workbook": workbook,
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_saved_another_way_gives_the_same_model_and_predictions(command, homes, name):
    clean, other = command.fit(homes), SAME[name](homes)
    expected = command.predict(homes).prediction
    rows = command.predict(other).prediction[int(name == "totals first") :]
    assert_allclose(rows[: len(homes)], expected, rtol=1e-12)
    record = command.fit(other)
    assert (record["rows"], record["features"]) == (90, clean["features"])
    assert_allclose(command.predict(homes).prediction, expected, rtol=1e-9)


def test_the_clean_file_is_read_as_it_was_meant(command, homes):
    record = command.fit(homes)
    assert record["columns"] == {
        "Sale Date": "date",
        **dict.fromkeys(["City", "Lift"], "category"),
        **dict.fromkeys(["Area", "Rooms", "Change"], "number"),
    }
    assert (list(record["set_aside"]), record["imputed"]) == (["Deed ID"], {"Area": 1})
    model = stopwise.load("model")
    features = pd.DataFrame(model.transform(homes), columns=model.get_feature_names_out())
    area = (homes.Area - homes.Area.mean()) / homes.Area.std(ddof=0)
    assert_allclose(features["Area"], area.fillna(0), atol=1e-12)
    assert_allclose(features["Area is missing"], homes.Area.isna())
    assert_allclose(features["City = Zürich"], homes.City == "Zürich")
    assert np.corrcoef(features["Sale Date"], homes["Sale Date"].astype(int))[0, 1] > 1 - 1e-12
    weekly = features["Sale Date: sin over the week"].groupby(homes["Sale Date"].dt.day_of_week)
    assert weekly.std().max() < 1e-9 < weekly.mean().std()


def edited(column, row, cell):
    return frame(lambda table: table.astype({column: object}).pipe(_set, column, row, cell))


def _set(table, column, row, cell):
    table.loc[row, column] = cell
    return table


UNCLEAR = {
    "word in the target": (edited("Price", 3, "sold"), ["'Price'", "'sold'", "row 5"]),
    "huge": (edited("Area", 1, 1e300), ["too large", "row 3"]),
    "two currencies": (cells({"Price": lambda x: f"{'$€'[x > 6e3]}{x}"}), ["€", "not a number"]),
    "date order": (cells({"Sale Date": "01/{:%m/%Y}".format}), ["--day-first", "--month-first"]),
    "century": (cells({"Sale Date": lambda d: f"{d:%d/%m}/{30 + d.day}"}), ["--first-year"]),
    "two date orders": (
        edited("Sale Date", [4, 5, 6], ["1/13/2023", "13/1/2023", "14/1/2023"]),
        ["row 6"],
    ),
    "year first": (text(date_format="%y-%m-%d"), ["two digits"]),
    "units in the target": (cells({"Price": lambda x: f"{x % 7:.0f} days"}), ["--task"]),
    "stray quote": (
        text(lambda t: t.replace("A-1004", '"A').replace("A-1040", 'A"'), sep="\t"),
        ["row 6", "stray quotation mark"],
    ),
    "slid cells": (text(lambda t: t.replace("A-1004", "A,1004")), ["Row 6", "more cells"]),
    "short header": (text(lambda t: t.replace("Deed ID,", "")), ["Row 2", "more cells"]),
    "open quote": (text(lambda t: t + '"'), ["quotation mark"]),
    "twice": (text(lambda t: t.replace("Rooms", "Area")), ["2 columns named 'Area'"]),
    "header only": (frame(lambda table: table[:0]), ["no rows"]),
    "empty": (text(lambda t: ""), ["is empty"]),
    "blank": (text(lambda t: "\n\n"), ["no rows"]),
    "not gzip": (text(name="saved.csv.gz"), ["damaged"]),
    "not a workbook": (text(name="saved.xlsx"), ["damaged"]),
    "not Parquet": (text(name="saved.parquet"), ["damaged"]),
    "code page": (cells({"City": lambda _: "Москва"}, encoding="cp1251"), ["--encoding"]),
    "absent": (lambda table: "nowhere.csv", ["nowhere.csv", "No such file"]),
    "folder": (lambda table: ".", ["not a file"]),
}


@pytest.mark.parametrize("name", UNCLEAR)
def test_an_unclear_file_is_refused_by_its_cause(command, homes, name):
    save, clues = UNCLEAR[name]
    message = command.fit_error(save(homes))
    assert all(clue in message for clue in clues), message
    assert not Path("model").exists()


@pytest.mark.parametrize(
    ("separator", "mark", "decimal"), [(";", ".", ","), (";", ",", "."), ("\t", ",", ".")]
)
def test_a_mark_before_three_digits_needs_the_user_s_word(command, separator, mark, decimal):
    x = np.random.default_rng(0).integers(1_000, 9_000, 30)
    written = pd.DataFrame({"x": [f"{n // 1000}{mark}{n % 1000:03}" for n in x], "Price": x // 10})
    name = text(sep=separator)(written)
    assert "--decimal" in command.fit_error(name)
    command.fit(name, "--decimal", decimal)
    assert_allclose(command.predict(pd.DataFrame({"x": [5_000]})).prediction, 500, atol=1)


def test_overrides_settle_what_a_file_cannot(command, homes):
    homes["Sale Date"] = homes["Sale Date"].map(lambda day: day.replace(day=1 + day.day % 12))
    homes["City"] = homes.City.map({"Zürich": "Омск"}).fillna("Казань")
    command.fit(homes)
    expected = command.predict(homes).prediction
    name = text(encoding="cp1251", sep=":", date_format="%m/%d/%Y", na_rep="?")(homes)
    options = "--encoding", "cp1251", "--separator", ":"
    command.fit(name, *options, "--month-first", "--missing", "?")
    # The model remembers the order of its dates, and its codes for no value.
    assert_allclose(command.predict(name, *options).prediction, expected)


@pytest.mark.parametrize("spelling", ["-200", "-200,0", "-2e2"])
def test_a_code_for_no_value_matches_by_value(command, homes, spelling):
    expected = command.fit(homes)["score"]
    name = text(sep=";", decimal=",", na_rep=spelling)(homes)
    assert command.fit(name, "--missing=-200")["score"] == pytest.approx(expected)


@pytest.mark.parametrize("clock", ["%H:%M", "%H.%M.%S", "%I:%M %p"])
def test_times_of_day_are_a_cycle(command, clock):
    times = pd.date_range("2024-01-01", periods=96, freq="15min")
    table = pd.DataFrame({"At": times.strftime(clock), "Price": np.sin(np.arange(96) * np.pi / 48)})
    table["Price"] += np.random.default_rng(0).normal(0, 0.01, 96)
    assert command.fit(table)["columns"] == {"At": "time of day"}
    predictions = command.predict(pd.DataFrame({"At": ["6:00", "18:00"]})).prediction
    assert_allclose(predictions, [1, -1], atol=0.02)


@pytest.mark.parametrize(
    ("last", "clue"),
    [(b"1,2,3,x", "'x' in row 242"), (b"1,2,3,4,5", "Row 242"), (b"1,2,\xe9,4", "--encoding")],
)
def test_a_fault_far_down_a_file_is_found(command, plain, monkeypatch, last, clue):
    monkeypatch.setattr(dialect, "_START_BYTES", 1_000)
    Path("long.csv").write_bytes(plain.to_csv(index=False).encode() + last)
    assert clue in command.fit_error("long.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_start_of_a_long_file_is_cut_between_characters(command, homes, monkeypatch, encoding):
    name = text("\ufeff{}".format, encoding)(homes.assign(City="Κάτω Αχαΐα, " + homes.City))
    for size in range(3_001, 3_005):
        monkeypatch.setattr(dialect, "_START_BYTES", size)
        assert command.fit(name)["score"] == pytest.approx(command.fit(homes)["score"])


def test_guesses_are_not_silent(command, homes):
    assert "cp1252" in command.fit(text(encoding="cp1252")(homes))["warnings"][0]
    with pd.ExcelWriter("years.xlsx") as book:
        homes.to_excel(book, sheet_name="2023", index=False)
        homes[:50].to_excel(book, sheet_name="2024", index=False)
    assert "'2024'" in command.fit("years.xlsx")["warnings"][0]
    assert command.fit("years.xlsx", "--sheet", "2024")["rows"] == 50


def test_limits_are_refused_before_the_rows_are_read(command, homes, monkeypatch):
    monkeypatch.setattr(pd, "read_csv", None)
    assert "of memory" in command.fit_error(homes, "--memory-limit", "5kB")
    monkeypatch.setattr("stopwise._columns.table.MOST_COLUMNS", 7)
    assert "has 8 columns" in command.fit_error(homes)


def test_lists_between_commas_do_not_make_points_thousands(command, plain):
    table = plain.round(3).assign(Price=plain.Price.round(), b="1,2", c=["1,2", "2,3"] * 120)
    command.fit(text(float_format="%.3f")(table.astype({"Price": int})))
    assert stopwise.load("model")._ensemble.encoders[0].mean == pytest.approx(table.a.mean())


@pytest.mark.parametrize("year", [1969, 1970, 1999, 2000, 2031])
def test_short_years_have_one_century_however_they_are_spelt(year):
    day = pd.Timestamp(year, 3, 25, 14, 30)
    forms = ["%d/%m/%y %H:%M", "%d-%b-%y %H:%M", "%B %d, %y %H:%M:%S", "%d %b %Y %H:%M"]
    days = dates.read_dates(pd.Series([day.strftime(form) for form in forms]), day_first=True)
    assert_allclose(days, day.timestamp() / 86_400)


def test_a_few_later_rows_are_spelt_as_training_was(command):
    x = np.random.default_rng(0).uniform(1, 9, 30).round(2)
    command.fit(text(sep=";", decimal=",")(pd.DataFrame({"x": x, "z": 1, "Price": x})))
    Path("one.csv").write_text("z;x\n1;1,234\n")
    assert command.predict("one.csv").prediction[0] == pytest.approx(1.234, abs=1e-3)
    Path("one.csv").write_text("z,x\n1,1.234\n")
    assert "--decimal" in command.error("predict", "model", "one.csv")


def test_durations_are_numbers_and_repeated_names_can_be_ignored(command, plain):
    plain.assign(a=pd.to_timedelta(plain.a, "min")).to_parquet("table.parquet")
    expected = command.fit(plain)["score"]
    assert command.fit("table.parquet")["score"] == pytest.approx(expected)
    twice = pd.concat([plain, *[plain.a.rename("Other")] * 2], axis=1)
    assert command.fit(twice, "--ignore", "Other")["score"] == expected


@pytest.mark.parametrize(
    ("name", "cell", "kind"),
    [
        ("lines_of_code", lambda i: 7 * i % 1000, "number"),
        ("day", lambda i: i + 1, "number"),
        ("sales_to_date", lambda i: 20_000 + 37 * i, "number"),
        ("version", lambda i: f"1.{i % 3 + 1}.10", "category"),
        ("seat", lambda i: f"{i % 5 + 1}{'ABCDEF'[i % 6]}", "category"),
        ("month", lambda i: f"{i % 12 + 1:02}/{2000 + i % 5}", "date"),
        ("MRN", lambda i: 5000 + 7 * i, "number"),
    ],
)
def test_kinds_that_are_easy_to_mistake(command, plain, name, cell, kind):
    record = command.fit(plain.assign(**{name: list(map(cell, range(240)))}))
    assert record["columns"].get(name) == kind


@pytest.mark.parametrize("form", ["£{:.2f}", "{:.0f} €", "€{:.2f}", "{:.0f}°", "Río {:.0f}", "sí"])
def test_windows_text_is_read_as_the_same_text_in_unicode(command, plain, form):
    written = plain[:60].round(2).assign(a=plain.a.map(form.format))
    expected = command.fit(written)["score"]
    assert command.fit(text(encoding="cp1252")(written))["score"] == expected
