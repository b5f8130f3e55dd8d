"""The command's model, loaded in Python, works with scikit-learn's tools and with other frames."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.inspection import permutation_importance
from sklearn.metrics import get_scorer, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict

import stopwise

FRAMES = {
    "polars": pl.from_pandas,
    "pyarrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
}


def loaded(command, table, *options, **keywords):
    command.fit(table, *options, **keywords)
    return stopwise.load("model")


def test_score_and_permutation_importance(command, homes):
    model, X, y = loaded(command, homes), homes.drop(columns="Price"), homes.Price
    expected = r2_score(y, model.predict(X), sample_weight=X.Rooms)
    scores = model.score(X, y, X.Rooms), model.score(X, list(y), list(X.Rooms))
    assert scores == pytest.approx((expected, expected), rel=1e-12)
    found = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert X.columns[found.argmax()] == "Area"
    assert found[X.columns.get_loc("Deed ID")] == 0


@pytest.mark.parametrize("target", ["City", "Lift"])
def test_a_classifier_s_score(command, homes, target):
    homes["Area"] += 2000 * pd.factorize(homes[target])[0]
    model, y = loaded(command, homes, "--loss", "squared", target=target), homes[target]
    assert model.score(homes, y) == np.mean(model.predict(homes) == y)
    refit = clone(model).fit(homes.drop(columns=target), y)
    assert_array_equal(refit.predict(homes), model.predict(homes))
    if target == "Lift":
        assert get_scorer("roc_auc")(model, homes, y) >= 0.5


@pytest.mark.parametrize("options", ["", "--kernel rbf", "--weight Rooms", "--group Rooms"])
def test_a_clone_is_unfitted_and_fits_as_the_command_does(command, homes, options):
    given = {"--weight Rooms": {"sample_weight": "Rooms"}, "--group Rooms": {"groups": "Rooms"}}
    model = loaded(command, homes, *options.split())
    before, copy = model.predict(homes), clone(model)
    with pytest.raises(NotFittedError):
        copy.predict(homes)
    part = homes[:80]
    expected = loaded(command, part, *options.split()).predict(part)
    copy.fit(part.drop(columns="Price"), part.Price, **given.get(options, {}))
    assert_allclose(copy.predict(part), expected, rtol=1e-8)
    assert_array_equal(model.predict(homes), before)


@pytest.mark.filterwarnings("ignore:X has the target itself")
def test_cross_validation_does_not_see_the_held_out_rows(command, plain):
    model = loaded(command, plain)
    found = cross_val_predict(model, plain, plain.Price, cv=KFold(2))
    assert_allclose(found[:120], loaded(command, plain[120:]).predict(plain[:120]))
    search = GridSearchCV(model, {"models__stop": [0, 50]}, cv=2).fit(plain, plain.Price)
    assert search.best_estimator_.estimator_.stop_ == 50


def test_the_command_reads_a_refitted_model(command, plain):
    model = loaded(command, plain).fit(plain[["a", "b"]][:100], plain.Price[:100])
    stopwise.save(model, "model")
    record = command.json("inspect", "model")
    assert (record["rows"], record["target"], "score" in record) == (100, "Price", True)
    assert "Stop" in command("inspect", "model")
    assert_allclose(command.predict(plain).prediction, model.predict(plain))
    record, y = command.json("evaluate", "model", "table.csv"), plain.Price
    assert record["baseline"] == pytest.approx(np.hypot(y.std(ddof=0), y.mean() - y[:100].mean()))


@pytest.mark.parametrize("kind", FRAMES)
def test_other_frames(command, homes, kind):
    codes = pd.array([2**60 + 1, 2**60 + 2, None] * 30, dtype="Int64")
    homes = homes.assign(code=codes).astype({"City": "category"})
    homes.to_parquet("homes.parquet")
    model = loaded(command, "homes.parquet", "--categorical", "code")
    frame = FRAMES[kind](homes.assign(**{"Sale Date": homes["Sale Date"].dt.date}))
    assert_array_equal(model.predict(frame), model.predict(homes))
    assert model.score(frame, frame["Price"]) == model.score(homes, homes.Price)
    refit = clone(model).fit(FRAMES[kind](homes.drop(columns="Price")), frame["Price"])
    assert_allclose(refit.predict(frame), model.predict(homes))


def test_refusals(command, plain):
    model, y = loaded(command, plain), plain.Price
    for call, clue in [
        (lambda: model.predict(plain.to_numpy()), "taken in order"),
        (lambda: model.predict(pl.from_pandas(plain).lazy()), "collect"),
        (lambda: model.score(plain, y[1:]), "239, 240"),
        (lambda: model.fit(plain, y.mask(y.index == 3)), "in row 3"),
        (lambda: model.fit(plain, y, -y), "sample_weight"),
    ]:
        with pytest.raises(ValueError, match=clue):
            call()
    assert model.score(plain, y) > 0.5


@pytest.mark.parametrize("options", [[], ["--model", "linear"]])
def test_a_refit_keeps_the_codes_and_the_loss(command, plain, options):
    table = plain.assign(
        b=plain.b.mask(plain.index < 9, -999), Price=plain.Price.round(), t=1 + plain.index % 3
    )
    model = loaded(command, table, "--missing", -999, "--exposure", "t", *options)
    y = table.pop("Price")
    rates = clone(model).fit(table, y / table.t, table.t).predict(table)
    assert_allclose(rates * table.t, model.predict(table), rtol=1e-5)
