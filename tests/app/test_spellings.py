"""Amounts, dates and labels as accounts and spreadsheets spell them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stopwise._columns import dates, quantities


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("($55.60)", ".", -55.6),
        ("$ (1,055.60)", ".", -1055.6),
        ("(55,60 €)", ",", -55.6),
        ("(55,60) €", ",", -55.6),
        ("(5%)", ".", -0.05),
        ("(7)", ".", -7),
        ("55.60-", ".", -55.6),
        *((cell, ".", np.nan) for cell in ("(-5)", "(5", "5-", "-5.0-", "(5)(6)")),
    ],
)
def test_negative_amounts(cell, decimal, value):
    assert_allclose(quantities.read_numbers(pd.Series([cell]), decimal), value)


def test_amounts_in_brackets_give_the_same_model(command, plain):
    table = plain.assign(b=plain.b.round(2))
    written = table.assign(b=[f"${b:.2f}" if b >= 0 else f"(${-b:.2f})" for b in table.b])
    assert command.fit(written)["score"] == pytest.approx(command.fit(table)["score"])
    assert command.fit(plain.assign(b=["(1)", "(2)"] * 120))["columns"]["b"] == "category"


@pytest.mark.parametrize(
    ("start", "form", "is_clear"),
    [
        ("1995", "%b-%y", True),
        ("2005", "%b-%y", False),
        ("2005", "%B %y", False),
        ("2005", "%Y M%m", None),
        ("2005", "%y/%m/%d", None),
        ("2005", "%y%m%d", None),
    ],
)
def test_months_are_dates_or_ask_for_their_format(command, plain, start, form, is_clear):
    months = pd.date_range(start, periods=240, freq="MS")
    table = plain.assign(Date=months, Price=plain.Price + np.arange(240) / 50)
    clean, expected = command.fit(table), command.predict(table).prediction
    written, options = table.assign(Date=months.strftime(form)), ["--date-format", form]
    if is_clear is False:
        assert "--date-format" in command.fit_error(written)
    options = [] if is_clear else options
    assert command.fit(written, *options)["score"] == pytest.approx(clean["score"])
    assert_allclose(command.predict(written, *options).prediction, expected)


@pytest.mark.parametrize("form", ["", "mixed", "dd/mm/yyyy", "%Y-%Q", "%Y%Y", "%b-%d"])
def test_a_format_that_gives_no_date_is_refused(command, plain, form):
    assert "--date-format" in command.fit_error(plain, "--date-format", form)


def test_a_cell_in_another_format_is_a_gap(command, plain):
    table = plain.assign(When=["Jan-12", "Feb-12", "today", *["Mar-12"] * 237])
    assert "'today' in row 4" in command.fit(table, "--date-format", "%b-%y")["warnings"][0]


@pytest.mark.parametrize("code", ["NA", "Price=NA"])
def test_na_can_be_a_label_and_the_model_remembers(command, plain, code):
    table = plain.assign(Price=np.where(plain.a > 5, "NA", "EU"))
    record = command.fit(table, "--not-missing", code)
    assert (record["rows"], record["classes"]) == (240, ["EU", "NA"])
    assert command.json("evaluate", "model", "table.csv")["rows"] == 240


def test_na_in_one_column_is_a_label_and_in_another_is_missing(command, plain):
    table = plain.assign(Region=["NA", "EU"] * 120, c=["NA", *plain.c[1:]])
    assert command.fit(table, "--not-missing", "Region=NA")["imputed"] == {"c": 1}
    command.predict(table[::2])
    assert not command.err


@pytest.mark.parametrize(
    "spelling", ["%d %b %Y %H:%M:%S", "%B %d, %Y %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S +0000"]
)
def test_timestamps_with_month_names_are_read_whichever_cell_sets_the_format(spelling):
    times = pd.Series(pd.date_range("2021-01-01 00:30:05", periods=200, freq="43h"))
    text = times.dt.strftime(spelling)
    text[::3], text[5] = text[::3].str.lower(), "31 Feb 2021 10:00:00"
    expected = dates.as_days(times.mask(times.index == 5))
    np.testing.assert_array_equal(dates.read_dates(text, day_first=False), expected)


@pytest.mark.parametrize(
    "odd",
    ["5 Jan 2020 00:30 PM", "5 Jan 0020 10:00:00", "5 Jan 2020 10:00:61", "5 Jan 2020 13:00 PM"],
)
@pytest.mark.parametrize("usual", ["5 Jan 2020 10:30 PM", "5 Jan 2020 22:30:00"])
def test_an_odd_timestamp_is_read_as_it_is_alone_and_changes_no_other(usual, odd):
    for cells in [usual, odd, usual], [odd, usual, odd]:
        alone = [pd.to_datetime(cell, format="mixed", errors="coerce") for cell in cells]
        found = dates.read_dates(pd.Series(cells), day_first=False)
        np.testing.assert_array_equal(found, dates.as_days(pd.Series(alone)))


def test_month_names_with_the_year_first_or_after_the_time():
    cells = {
        "2006-Jan-02": "2006-01-02",
        "2006 March 12 15:04": "2006-03-12 15:04",
        "Mon Jan  2 15:04:05 2006": "2006-01-02 15:04:05",
        "Tue Dec 12 01:02:03 1972": "1972-12-12 01:02:03",
        "2006-Jan-32": None,
    }
    expected = dates.as_days(pd.to_datetime(pd.Series(cells.values()), format="ISO8601"))
    found = dates.read_dates(pd.Series(list(cells)), day_first=False)
    np.testing.assert_array_equal(found, expected)
