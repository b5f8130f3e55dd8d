"""In onnxruntime, a model's graph gives what the model does."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stopwise as sw
from tests.onnx_runs import run
from tests.tables.houses import QUICK, houses, in_classes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RNG = np.random.default_rng(31)
X, Y = houses(400)
SMALL = ["linear", "additive", "laplacian"]


def check(model, rows, coverage=0.8, **options):
    if hasattr(model, "classes_"):
        outputs = run(model, rows)
        assert_array_equal(outputs["prediction"], model.predict(rows))
        if hasattr(model, "predict_proba"):
            assert_allclose(outputs["probabilities"], model.predict_proba(rows), atol=1e-8)
        return
    outputs, expected = run(model, rows, coverage=coverage), model.predict(rows)
    close = {"rtol": 1e-7, "atol": 1e-7 * np.std(expected), "strict": True} | options
    assert_allclose(outputs["prediction"], expected, **close)
    if coverage:
        bounds = np.array(model.predict_interval(rows, coverage))
        assert_allclose(np.array([outputs["lower"], outputs["upper"]]), bounds, **close)


def with_gaps(rows):
    """Each column has some gaps, and some rows are far out or of a new town."""
    rows = rows.mask(RNG.random(rows.shape) < 0.05)
    if "town" in rows:
        rows.loc[rows.index[:3], "town"], rows.loc[rows.index[3], "age"] = "Ünknown", 1e4
        rows.loc[rows.index[4], "east"] = np.inf
    return rows


NEW = with_gaps(houses(150, seed=1)[0])


@pytest.mark.parametrize("member", ["auto", "linear", "additive", "network", "matern", "laplacian"])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_each_member(member, n_classes):
    kind, y = (
        (sw.TableClassifier, in_classes(Y, n_classes)) if n_classes else (sw.TableRegressor, Y)
    )
    check(kind(models=member if member == "auto" else [member]).fit(X, y), NEW)


def test_many_leaves_and_any_number_of_rows():
    model = sw.TableRegressor(models=["matern"]).fit(*houses(2_400))
    check(model, NEW)
    check(model, NEW[:1])
    assert run(model, NEW[:0])["prediction"].shape == (0,)


def test_inputs_are_the_columns_that_are_used_under_their_own_names():
    rows = X.assign(same=1, zone=RNG.integers(3, size=400)).rename(columns={"age": " Âge  (y)"})
    model = sw.TableRegressor(models=QUICK, categorical=["zone"], ignore=["noise"]).fit(rows, Y)
    graph = sw.to_onnx(model)
    types = {own.name: own.type.tensor_type.elem_type for own in graph.graph.input}
    doubles = dict.fromkeys(["area", " Âge  (y)", "east", "north", "sold", "zone"], 11)
    assert types == doubles | {"town": 8}
    assert {own.domain for own in graph.opset_import} <= {"", "ai.onnx.ml"}
    check(model, rows.assign(zone=np.resize([0, 1, 2, 7, np.nan, 0.5], 400)))


DAYS = pd.Series(pd.Timestamp("2019") + pd.to_timedelta(RNG.integers(1_100 * 24, size=400), "h"))
SIZES = pd.cut(Y, [-9, -2, 0, 2, 9], labels=["S", "M", "L", "XL"])
ODD = ["New\xa0York  City", "Cafe\u0301", "a\tb\nc", " padded\x00 "]
COLUMNS = {
    "times": DAYS,
    "days": DAYS.dt.floor("D"),
    "times in a zone": DAYS.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo"),
    "booleans": pd.Series(Y > 0),
    "ordered": pd.Series(SIZES),
    "ordered numbers": pd.Series(SIZES.rename_categories([1, 2, 5, 9])),
    "labels that are numbers": pd.Series(np.round(Y).astype(int)).astype("category"),
    "many labels": pd.Series([f"n{own:.1f}" for own in Y]),
    "codes": pd.Series(RNG.permutation(40)[np.digitize(Y, np.linspace(-3, 3, 30))] * 7 + 100),
    "numbers as text": pd.Series([f"{own:.2f}" for own in Y]),
    "dates as numbers": DAYS.dt.strftime("%Y%m%d").astype(int),
    "odd spaces and accents": pd.Series(SIZES.rename_categories(ODD)).astype("str"),
    "the same, ordered": pd.Series(SIZES.rename_categories(ODD)),
    "a blank for a gap": pd.Series(SIZES).astype("str").replace("M", "\xa0"),
    "a number with gaps": pd.Series(Y).mask(Y > 1),
}


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("models", [SMALL, sw.StopRegressor()], ids=["named", "estimator"])
def test_each_kind_of_column(name, models):
    rows = pd.DataFrame({"c": COLUMNS[name], "x": X.east})
    y = Y + np.sin(DAYS.dt.hour / 4) + (DAYS.dt.day_of_week > 4) + 2 * DAYS.dt.is_month_end
    model = sw.TableRegressor(models=models).fit(rows[:300], y[:300])
    check(model, rows)
    check(model, with_gaps(rows.astype({"c": float}) if name == "booleans" else rows))


def test_dates_and_times_of_day_that_were_text_are_given_as_seconds():
    rows = pd.DataFrame({"day": DAYS.dt.strftime("%d/%m/%Y"), "hour": DAYS.dt.strftime("%H:30")})
    model = sw.TableRegressor(models=SMALL).fit(rows, Y + DAYS.dt.hour + DAYS.dt.month)
    seconds = pd.DataFrame({"day": DAYS.dt.floor("D"), "hour": 3_600 * DAYS.dt.hour + 1_800})
    assert_allclose(run(model, seconds)["prediction"], model.predict(rows), rtol=1e-9)


def test_labels_match_in_any_case_and_codes_for_gaps_are_gaps():
    rows = X.assign(age=X.age.mask(X.age > 90, -999), town=X.town.mask(X.age < 9, "?"))
    model = sw.TableRegressor(models=QUICK, missing=[-999, "?"]).fit(rows, Y)
    check(model, rows.assign(town=np.resize(["ayr", " BATH ", "?", "NA", "", "Cork"], 400)))


def test_numbers_as_text_may_be_written_as_programs_do():
    rows = X.assign(east=X.east.round(3).astype(str))
    model = sw.TableRegressor(models=QUICK).fit(rows, Y)
    cells = ["1e-1", ".5", "+0.5", "-2.5E+00", "1e-05"]
    check(model, new := rows[:5].assign(east=cells))
    expected = model.predict(new.assign(east=list(map(float, cells))))
    assert_allclose(model.predict(new), expected)
    assert_allclose(model.predict(pd.concat([new] * 5))[:5], expected)


def test_each_input_says_what_it_holds():
    rows = X.assign(code=COLUMNS["dates as numbers"], hour=DAYS.dt.strftime("%H:30"))
    graph = sw.to_onnx(sw.TableRegressor(models=QUICK).fit(rows, Y)).graph
    kinds = {own.name: own.doc_string for own in graph.input}
    assert [kinds[name] for name in ("code", "town", "sold", "hour")] == [
        *("doubles", "strings", "seconds since 1970", "seconds since midnight")
    ]


@pytest.mark.parametrize("n_labels", [4, 200])
def test_identifiers_that_are_equal_as_doubles_must_be_text(n_labels):
    who = RNG.permutation(400) % n_labels
    y, model = Y + RNG.normal(0, 3, n_labels)[who], sw.TableRegressor(models=["linear"])
    rows = X.assign(who=pd.Categorical(2**60 + who))
    with pytest.raises(ValueError, match="'who' has numbers with too many digits"):
        sw.to_onnx(model.fit(rows, y))
    rows = rows.astype({"who": str})
    check(model.set_params(categorical="who").fit(rows, y), rows)


def test_a_column_needs_a_name():
    with pytest.raises(ValueError, match="has no name"):
        sw.to_onnx(sw.TableRegressor(models=["linear"]).fit(X.rename(columns={"age": ""}), Y))


def test_pairs_of_categories():
    a, b = RNG.integers(40, size=(2, 3_000))
    rows = pd.DataFrame({"a": [f"a{own}" for own in a], "b": [f"b{own % 5}" for own in b]})
    y = RNG.normal(size=(40, 5))[a, b % 5] + RNG.normal(0, 0.3, 3_000)
    check(sw.TableRegressor(models=["pairs"]).fit(rows, y), with_gaps(rows[:200]))


@pytest.mark.parametrize("n_classes", [0, 2])
def test_remembered_copies(n_classes):
    rows = X.iloc[places := RNG.integers(400, size=600)]
    y = Y[places] + RNG.normal(0, 2, 400)[places]
    kind, y = (sw.TableClassifier, in_classes(y, 2)) if n_classes else (sw.TableRegressor, y)
    model = kind(models=SMALL).fit(rows, y)
    assert "Copies" in [type(own).__name__ for own in model._ensemble.cases]
    check(model, pd.concat([X, NEW]))


@pytest.mark.parametrize(
    "label", ["P-{}".format, "Jo  Ann\xa0{}\ne\u0301".format, lambda n: 1_000 + 7 * n]
)
def test_known_and_new_entities(label):
    who = RNG.permutation(400) % 120
    rows, y = X.assign(who=list(map(label, who))), Y + RNG.normal(0, 2, 120)[who]
    model = sw.TableRegressor(models=SMALL).fit(rows, y)
    assert "Entities" in [type(own).__name__ for own in model._ensemble.cases]
    check(model, with_gaps(rows.assign(who=list(map(label, who + 40)))))


@pytest.mark.parametrize("has_times", [False, True])
def test_later_rows(has_times):
    rows = pd.DataFrame({"day": pd.date_range("2021", periods=400), "x": X.east})
    y = X.east + RNG.normal(0, 0.4, 400).cumsum()
    model = sw.TableRegressor().fit(rows[:300], y[:300], times="day" if has_times else None)
    check(model, with_gaps(rows))


@pytest.mark.parametrize(
    "params",
    [
        {"target_transform": "log"},
        {"target_transform": "log", "intervals": "constant"},
        {"loss": "gamma"},
        {"loss": sw.losses.Quantile(0.8), "models": "auto"},
        {"models": sw.KernelStopRegressor(), "intervals": "constant"},
    ],
    ids=str,
)
def test_amounts(params):
    check(sw.TableRegressor(**{"models": SMALL} | params).fit(X, np.exp(Y / 2)), NEW)


def test_counts_over_an_exposure():
    rows = X.assign(years=RNG.uniform(0.5, 3, 400))
    counts = RNG.poisson(rows.years * np.exp(Y / 3))
    model = sw.TableRegressor(models=SMALL).fit(rows, counts, exposure="years")
    check(model, NEW.assign(years=np.resize([0, 0.5, 2], 150)))


A = RNG.normal(3, 2, size=(260, 4))
B = np.sin(A[:, 0]) + A[:, 1] / 2 + RNG.normal(0, 0.2, 260)
SINGLE = {
    "linear": (sw.StopRegressor(), B),
    "two targets": (sw.StopRegressor(), np.c_[B, A[:, 2] + B]),
    "learned rates": (sw.StopRegressor(feature_rates="learn"), B),
    "adaptive": (sw.StopRegressor(intervals="adaptive"), B),
    "Poisson": (sw.StopRegressor(loss="poisson"), np.round(np.exp(B / 2))),
    "two classes": (sw.StopClassifier(), B > 1),
    "three classes": (sw.StopClassifier(), in_classes(B - 1, 3)),
    "squared classes": (sw.StopClassifier(loss="squared"), np.digitize(B, [1, 2])),
    "kernel classes": (sw.KernelStopClassifier(), in_classes(B - 1, 3)),
    "kernel targets": (sw.KernelStopRegressor(), np.c_[B, A[:, 2] + B]),
    "kernel rates": (sw.KernelStopRegressor(feature_rates="learn"), B),
    "centres": (sw.KernelStopRegressor(n_centers=30), B),
    "pipeline": (make_pipeline(StandardScaler(), sw.KernelStopRegressor()), B),
    **{
        kernel: (sw.KernelStopRegressor(kernel=kernel), B)
        for kernel in ("rbf", "laplacian", "matern", "poly", "linear")
    },
}


@pytest.mark.parametrize("name", SINGLE)
def test_single_estimators_take_one_matrix(name):
    model, y = SINGLE[name]
    model.fit(A[:200], y[:200])
    assert [own.name for own in sw.to_onnx(model).graph.input] == ["X"]
    check(model, A[200:], coverage=None if name == "pipeline" else 0.8)


@pytest.mark.parametrize(
    "cells",
    [
        [f"a {'fine' if y > 0 else 'poor'} house, lot {n}" for n, y in enumerate(Y)],
        list(np.c_[Y, Y**2]),
        [f"{own:.1f} kg" for own in Y + 9],
        DAYS.dt.strftime("%Y-%m-%d").mask(Y > 1, "never"),
    ],
    ids=["text", "vectors", "units", "dates and words"],
)
def test_a_column_that_cannot_be_expressed_is_named(cells):
    model = sw.TableRegressor(models=QUICK).fit(X.assign(odd=cells), Y)
    with pytest.raises(ValueError, match=r"(?s)Column 'odd' .* ignore="):
        sw.to_onnx(model)


def test_other_refusals():
    with pytest.raises(ValueError, match="kernel"):
        sw.to_onnx(sw.KernelStopRegressor(kernel=lambda a, b: a @ b.T).fit(A, B))
    with pytest.raises(ValueError, match="'prediction' has no name, or that of an output"):
        sw.to_onnx(sw.TableRegressor(models=QUICK).fit(X.assign(prediction=X.age**2), Y))
    with pytest.raises(ValueError, match="coverage"):
        sw.to_onnx(sw.StopRegressor().fit(A, B), coverage=90)
    with pytest.raises(ValueError, match="not fitted"):
        sw.to_onnx(sw.TableRegressor())


FILES = sorted((Path(__file__).parents[1] / "storage").glob("release_*/*.stopwise"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_models_of_earlier_releases_are_exported_or_refused(path):
    model, rows = sw.load(path), pd.read_csv(path.with_name("rows.csv"))
    try:
        names = [own.name for own in sw.to_onnx(model).graph.input]
    except ValueError as error:
        assert "ONNX" in str(error)  # noqa: PT017
        return
    if names == ["X"]:
        rows = rows[["a", "b", "c"]]
        check(model, rows if hasattr(model, "feature_names_in_") else rows.to_numpy(), None)
    elif set(names) <= set(rows):
        check(model, rows.assign(day=pd.to_datetime(rows.day)), None)
