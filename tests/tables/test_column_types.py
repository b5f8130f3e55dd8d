"""Each way of writing a column gives what its clean form does."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from stopwise import (
    KernelStopRegressor,
    StopRegressor,
    TableClassifier,
    TableRegressor,
    describe,
    load,
    save,
)
from stopwise._columns.quantities import read_quantities

N = 240
RNG = np.random.default_rng(28)
SIZES, OTHER, NOISE = RNG.integers(10, 900, N) / 10, RNG.normal(size=N), RNG.normal(0, 0.1, N)
DAYS = pd.date_range("2019-03-01", periods=4 * N)


def fitted(column, effect, name="c", **params):
    X = pd.DataFrame({name: column, "other": np.resize(OTHER, len(effect))})
    y = np.asarray(effect, dtype=float) + X.other + np.resize(NOISE, len(effect))
    return TableRegressor(**{"models": ["linear"]} | params).fit(X, y), X


def rmse(model):
    return np.sqrt(model.held_out_loss_)


@pytest.mark.parametrize(
    ("cell", "value", "form"),
    [
        ("12.5 kg", 12.5, "# kg"),
        ("-3°C", -3, "# °c"),
        ("80 m²", 80, "# m²"),
        ("80m2", 80, "# m²"),
        ("4x2", np.nan, "#x#"),
        ("$45/day", 45, "# $/day"),
        ("Rs. 62,86,000", 6_286_000, "# rs"),
        ("45.2 ± 0.2", 45.2, "#"),
        ("5'6\"", 5.5, "# '"),
        ("2h 15m", 2.25, "# h"),
        ("$3.1M", 3.1e6, "# $"),
        ("£2m", 2e6, "# £"),
        ("CHF 1'200", 1200, "# chf"),
        ("14K", 14_000, "#"),
        ("300 K", 300, "# k"),
        ("12B", 12, "# b"),
        ("<.05", 0.05, "< #"),
        ("20+", 20, "# +"),
        ("$100 or more", 100, "# $ or more"),
        ("approx.800", 800, "approx. #"),
        ("2-10", 6, "#-#"),
        ("-4 to -2", -3, "#-#"),
        ("10-20k", 15_000, "#-#"),
        ("500 g - 1 kg", 0.75, "#-# kg"),
        ("1:02:03", 3_723, "# s"),
        ("47:10", 2_830, "# s"),
        ("2 days 01:00:00", 176_400, "# s"),
        ("１２．５", 12.5, "#"),
        ("2019-20", np.nan, "#-#"),
        ("c33", np.nan, "c#"),
        ("1. Married", np.nan, "#. Married"),
        ("n.d.", np.nan, "n.d."),
    ],
)
def test_what_a_cell_says(cell, value, form):
    found = read_quantities(pd.Series([cell]), ".")
    assert_allclose(found.values, value)
    assert found.forms[found.codes[0]].text == form


@pytest.mark.parametrize(
    "write",
    [
        "{} kg".format,
        lambda size: f"{size} kg".replace(".", ","),
        lambda size: f"${size / 50:.3f}M" if size > 50 else f"${20 * size:.0f}K",
        lambda size: f"{size - 1:.1f} to {size + 1:.1f}",
        lambda size: f"{size - 40:.1f}°C",
        lambda size: f"{round(10 * size) // 6}:{round(10 * size) % 6}0",
    ],
)
def test_written_numbers_give_the_model_of_plain_ones(write):
    clean, X = fitted(SIZES, SIZES / 10)
    model, written = fitted(list(map(write, SIZES)), SIZES / 10)
    assert model.column_types_ == {"c": "number", "other": "number"}
    assert_allclose(model.predict(written), clean.predict(X))


@pytest.mark.parametrize(
    "labels",
    [
        ["4x2", "4x4", "6x4", "6x6"],
        ["10-60", "20-50", "30-40", "15-55"],
        ["1-0", "0-1", "2-1", "1-1"],
        ["18-24", "25-44", "45-64", "65+"],
        ["250.1", "250.10", "250.0", "V45"],
        ["2010-11", "2011-12", "2012-13", "2013-14"],
        ["2020-01-05", "2020-03-01", "never", "unknown"],
    ],
)
def test_common_labels_that_look_like_numbers_keep_their_own_effects(labels):
    cells = np.resize([*labels, *labels[:2]], N)
    effect = pd.Series([3, -2, 0, 4], labels)[cells].to_numpy()
    assert rmse(fitted(cells, effect)[0]) < 0.12


def test_mixed_units_are_converted_to_that_of_the_bare_numbers():
    feet = [f"{size / 0.3048:.3f} ft" for size in SIZES]
    cells = np.choose(np.arange(N) % 4, [SIZES.astype(str), [f"{s} m" for s in SIZES], feet, feet])
    model, _ = fitted(cells, SIZES / 10)
    assert rmse(model) < 0.11
    new = pd.DataFrame({"c": ["50", "0.05 km", "5000 cm"], "other": 0})
    assert_allclose(model.predict(new), 5, atol=0.05)


def test_common_words_have_effects_and_others_are_gaps():
    words = np.resize(["refused", "n.d.", *[""] * 6], N)
    effect = np.select([words == "refused", words == "n.d."], [12, -3], SIZES / 10)
    model, X = fitted(np.where(words == "", SIZES.astype(str), words), effect)
    assert rmse(model) < 0.11
    with pytest.warns(UserWarning, match="Column 'c' has 'lost' in row 0.*counts as a gap"):
        assert_allclose(model.predict(X.assign(c="lost")), model.predict(X.assign(c=None)))


@pytest.mark.parametrize("cell", ["Ann Smith", np.inf])
def test_a_stray_cell_is_a_gap_and_its_text_is_not_saved(cell, tmp_path):
    with pytest.warns(UserWarning, match="in row 0, which is not a number"):
        model, X = fitted([cell, *SIZES[1:]], SIZES / 10)
    clean, _ = fitted([np.nan, *SIZES[1:]], SIZES / 10)
    assert_allclose(model.predict(X[1:]), clean.predict(X[1:]))
    save(model, tmp_path / "model")
    assert b"Smith" not in (tmp_path / "model").read_bytes()


@pytest.mark.parametrize(
    ("training", "cells"),
    [
        ([f"{100 * size:,.0f}" for size in SIZES], ["1,234", "2,5", "3,75", "4,1"]),
        ([f"{size}".replace(".", ",") for size in SIZES], ["1,234", "2.5", "3.75", "4.1"]),
        ([f"{size}%" for size in SIZES], ["45%", "0.5", "0.25", "True"]),
        (DAYS[:N].strftime("%d/%m/%Y"), ["04/05/2019", "05/25/2019", "06/26/2019", "1/7/19"]),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_row_alone_is_read_as_it_is_among_any_others(training, cells):
    model, _ = fitted(training, SIZES / 10 + np.arange(N) / 50, models=StopRegressor())
    new = pd.DataFrame({"c": cells, "other": 0})
    assert_allclose(model.predict(new), [model.predict(new[k : k + 1])[0] for k in range(4)])


def test_a_cell_in_the_other_notation_is_pointed_out():
    model, X = fitted(SIZES, SIZES / 10)
    with pytest.warns(UserWarning, match="read with the other decimal mark"):
        assert_allclose(model.predict(X.assign(c="12,5")), model.predict(X.assign(c=12.5)))
    with pytest.warns(UserWarning, match="comma was taken to stand between thousands"):
        model, _ = fitted([f"{1_000 + 100 * size:,.0f}" for size in SIZES], SIZES / 10)
    assert model.effect("c")["c"].min() > 1_000


@pytest.mark.parametrize("first", ["float32", "float64", "str"])
@pytest.mark.parametrize("second", ["float32", "float64", "str", "category"])
def test_levels_survive_a_change_of_dtype(first, second):
    levels = pd.Series(np.resize([0.1, 0.7, 1.3e-5, 3], N))
    model, X = fitted(levels.astype(first), np.resize([0, 9, 2, 5], N), categorical=["c"])
    for cells in levels, levels.astype("float32").astype("float64"):
        assert_allclose(model.predict(X.assign(c=cells.astype(second))), model.predict(X))


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        lambda X: X.assign(c=X.c.map(lambda cell: str(cell.tolist()))),
        lambda X: pl.DataFrame({"c": np.stack(X.c), "other": X.other}),
        pa.Table.from_pandas,
    ],
)
def test_a_vector_is_its_numbers_and_is_explained_as_one_column(convert, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(N, 5))
    X, y = pd.DataFrame({"c": list(vectors), "other": OTHER}), vectors @ np.arange(5) + NOISE
    spread = pd.DataFrame(vectors).add_prefix("c").assign(other=OTHER)
    clean = TableRegressor(models=["linear"]).fit(spread, y)
    model = TableRegressor(models=["linear"]).fit(convert(X), y)
    describe(model).write_report(tmp_path / "report.html")
    save(model, tmp_path / "model")
    expected = clean.explain(spread).iloc[:, :5].sum(axis=1)
    assert_allclose(load(tmp_path / "model").explain(convert(X))["c"], expected, atol=1e-9)
    with pytest.raises(ValueError, match="but the model takes 5 numbers in each cell"):
        model.predict(pd.DataFrame({"c": [[1, 2]], "other": 0}))
    with pytest.raises(ValueError, match="no values to show an effect at"):
        model.effect("c")


@pytest.mark.parametrize("name", ["id", "No", "phone", "Unnamed: 0", "zip", "subject"])
def test_a_name_changes_no_prediction(name):
    for column in 10 * SIZES, [f"it was {size // 30} or {size}" for size in SIZES]:
        (plain, X), (named, Z) = (fitted(column, SIZES / 10, own) for own in ("c", name))
        assert_allclose(named.predict(Z), plain.predict(X))


def test_codes_get_their_own_effects_but_copies_of_rows_are_no_evidence():
    rng = np.random.default_rng(0)
    shops = rng.integers(30, size=N)
    model, _ = fitted(7 * shops, rng.normal(size=30)[shops])
    assert describe(model).record["easy_case"]["score"] < 0.13  # which is for the known shops
    X = pd.DataFrame({"c": 10 * SIZES, "other": OTHER}).iloc[np.tile(np.arange(N), 3)]
    model = TableRegressor(models=StopRegressor()).fit(X, X.other + np.tile(9 * NOISE, 3))
    assert model.get_feature_names_out().tolist() == ["c", "other"]


@pytest.mark.parametrize("count", [np.arange(N), 5_000 - np.arange(N)])
@pytest.mark.parametrize("kind", [TableRegressor, TableClassifier])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_count_is_set_aside_only_if_the_rows_were_sorted_by_the_target(count, kind):
    y = OTHER + NOISE if kind is TableRegressor else OTHER + 5 * NOISE > 0
    rows = pd.DataFrame({"other": OTHER, "y": y})
    ordered = rows.sort_values("y").assign(c=count)

    def type_of(table, **params):
        return (
            kind(models=["linear"], **params)
            .fit(table.drop(columns="y"), table.y)
            .column_types_["c"]
        )

    assert type_of(ordered) == type_of(ordered.sample(180, random_state=0)) == "set aside"
    assert type_of(rows.assign(c=count)) == type_of(ordered, numeric=["c"]) == "number"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_steady_growth_keeps_its_count_and_sorted_labels_do_not():
    X = pd.DataFrame({"day": np.arange(N), "other": OTHER})
    total = np.cumsum(np.random.default_rng(0).poisson(20, N))
    assert TableRegressor(models=["linear"]).fit(X, total).score(X, total) > 0.99
    X["day"] = [f"INV-{2023 + k // 100}-{k}" for k in range(N)]
    assert TableClassifier(models=["linear"]).fit(X, np.arange(N) < 90).set_aside_.keys() == {"day"}


def test_an_order_places_levels_that_training_never_had(tmp_path):
    levels = [f"Grade {name}" for name in np.random.default_rng(0).permutation(1_000)]
    codes = np.round(10 * SIZES).astype(int)
    model, _ = fitted(pd.Categorical.from_codes(codes, levels, ordered=True), codes / 100)
    save(model, tmp_path / "model")
    new = pd.DataFrame({"c": levels[::50], "other": 0})
    assert_allclose(load(tmp_path / "model").predict(new), np.arange(20) / 2, atol=0.1)
    assert (tmp_path / "model").read_bytes().count(b"Grade") < 10


def phrases(words, space=" "):
    filler = np.array(
        ["天気", "電車", "昨日", "部屋"] if not space else ["so", "it", "is", "quite", "now"]
    )
    rng = np.random.default_rng(0)
    return [space.join(rng.permutation([word, *rng.choice(filler, 5)])) for word in words]


def test_text_is_found_behind_a_stock_phrase_and_without_spaces():
    signs = np.resize([1, -1, *[0] * 14], 3 * N)
    cells = np.where(signs, phrases(np.where(signs > 0, "fine", "torn")), "Nothing to add")
    for column, effect in (
        (cells, 4 * signs),
        (phrases(np.resize(["良", "悪"], 3 * N), ""), np.resize([4, 0], 3 * N)),
    ):
        model, _ = fitted(column, effect, models="auto", numeric=["other"])
        assert model.column_types_["c"] == "text"
        assert model.entity_ is None
        assert rmse(model) < 0.15
    assert fitted(["a b", "a c"] * 60, [0, 1] * 60, text=["c"])[0].column_types_["c"] == "text"


def test_a_kernel_reads_text_only_if_it_is_related_to_the_target():
    notes, kernel = phrases(np.resize(["fine", "torn"], N)), KernelStopRegressor()
    assert fitted(notes, np.resize([2, 0], N), models=kernel)[0].column_types_["c"] == "text"
    assert fitted(notes, np.zeros(N), models=kernel)[0].column_types_["c"] == "set aside"


@pytest.mark.parametrize("n_classes", [20, 40])
def test_a_word_can_name_any_of_many_classes(n_classes):
    y = np.arange(20 * n_classes) % n_classes
    X = pd.DataFrame({"c": phrases([2 * chr(0x3B1 + k % 17) + chr(97 + k // 17) * 2 for k in y])})
    model = TableClassifier(models=["linear", "matern"]).fit(X[: len(y) // 2], y[: len(y) // 2])
    assert model.score(X[len(y) // 2 :], y[len(y) // 2 :]) > 0.95


@pytest.mark.parametrize(
    ("frequency", "form"),
    [("Q", None), ("W", None), ("Y", None), ("Q", "Q%q %Y"), ("M", "%YM%m"), ("W", "%G-W%V")],
)
def test_periods_are_their_first_days(frequency, form):
    periods = pd.period_range("2001-01-01", periods=30, freq=frequency)[np.arange(N) % 30]
    cells = (
        periods if form is None else (periods.start_time if "W" in form else periods).strftime(form)
    )
    model, X = fitted(cells, np.arange(N) % 30)
    clean, Z = fitted(periods.start_time, np.arange(N) % 30)
    assert model.column_types_["c"] == "date"
    assert_allclose(model.predict(X), clean.predict(Z))


@pytest.mark.parametrize(
    "is_special",
    [
        DAYS.is_month_start,
        DAYS.is_quarter_end,
        DAYS.isin(pd.date_range(DAYS[0], DAYS[-1], freq="BME")),
    ],
)
@pytest.mark.parametrize("zone", [None, "Pacific/Auckland", "America/Denver"])
@pytest.mark.filterwarnings("ignore:.*neighbours|.*adjacent|.*duplicate")
def test_the_calendar_is_the_local_one(is_special, zone):
    assert rmse(fitted(DAYS.tz_localize(zone), 5 * is_special)[0]) < 0.11


@pytest.mark.parametrize("cell", [pd.Timestamp("2021-06-01"), "09:30"])
def test_one_date_or_time_and_gaps(cell):
    assert rmse(fitted(pd.Series([cell] * N).where(SIZES > 50), 0.5 * (SIZES > 50))[0]) < 0.11


@pytest.mark.parametrize(
    ("first", "last", "is_clear"),
    [
        (1950, 1999, True),
        (1945, 1960, True),
        (1928, 2012, True),
        (1995, 2055, True),
        (1925, 1960, False),
        (1920, 2019, False),
    ],
)
def test_the_century_is_settled_by_the_column_or_the_user(first, last, is_clear):
    days = pd.date_range(f"{first}-01-20", f"{last}-12-20", periods=N).normalize()
    days = days[np.argsort(SIZES)]
    clean, X = fitted(days, effect := days.year / 10)
    if not is_clear:
        with pytest.raises(ValueError, match=r"has '.*' in row .*\n.*first_year="):
            fitted(days.strftime("%d/%m/%y"), effect)
    model, Z = fitted(days.strftime("%d/%m/%y"), effect, first_year=None if is_clear else first)
    assert_allclose(model.predict(Z), clean.predict(X))
    for each in model, clean:
        alone = [each.predict(Z[k : k + 1]) for k in np.flatnonzero(days.day > 12)[:9]]
        assert_allclose(np.ravel(alone), clean.predict(X[days.day > 12][:9]))


def test_numbers_that_could_be_serial_dates_are_pointed_out():
    with pytest.warns(UserWarning, match="could be a spreadsheet's dates"):
        fitted(45_000 + 10 * SIZES, SIZES / 10)
    assert (
        fitted(45_000 + 10 * SIZES, SIZES / 10, "sale date")[0].column_types_["sale date"] == "date"
    )
