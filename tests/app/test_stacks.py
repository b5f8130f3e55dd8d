"""The default fit, --model, and the other subcommands on table estimators."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

import stopwise
from stopwise import TableClassifier, TableRegressor

QUICK, MEMBERS = ("--model", "linear,additive"), ["linear", "additive"]


def codes(record):
    return [each["code"] for each in record["diagnostics"]]


def test_auto_is_the_table_regressor(command, plain):
    table = plain.assign(Price=plain.Price + 3 * (plain.a - 5) * (plain.b - 5) / 10)
    linear, record = command.fit(table), command.fit(table, "--model", "auto")
    model = TableRegressor().fit(table[["a", "b", "c"]], table.Price)
    assert record["score"] == pytest.approx(np.sqrt(model.held_out_loss_), rel=1e-4)
    assert record["score"] < 0.6 * linear["score"]
    assert record.keys() >= linear.keys()
    assert [member["name"] for member in record["members"]] == list(model.leaderboard_.index)
    assert list(record["importances"])[2] == "c"
    assert command.json("inspect", "model") == record
    output = command.predict(table, "--interval", 0.8)
    assert_allclose(output.prediction, model.predict(table), atol=1e-3)
    assert_allclose(output[["lower", "upper"]].T, model.predict_interval(table, 0.8), atol=1e-3)
    assert codes(command.json("evaluate", "model", "table.csv")) == ["training_rows"]
    table.assign(c=np.nan).to_csv("new.csv", index=False)
    assert "no_known_values" in codes(command.json("evaluate", "model", "new.csv"))


def test_a_plain_fit_is_the_default_table_estimator(command, plain):
    plain.to_csv("table.csv", index=False)
    command("fit", "table.csv", "--target", "Price", "--out", "model")
    model, X = stopwise.load("model"), plain[["a", "b", "c"]]
    assert repr(model) == "TableRegressor()"
    assert_allclose(model.predict(X), TableRegressor().fit(X, plain.Price).predict(X), atol=1e-3)


@pytest.mark.parametrize("loss", ["huber:1", "quantile:0.8", "smooth_hinge"])
def test_a_loss_that_needs_descent_gives_a_single_linear_model(command, plain, loss):
    table = plain.assign(Price=plain.Price > 5.5) if loss == "smooth_hinge" else plain
    expected = command.fit(table, "--loss", loss)
    record = command.json("fit", "table.csv", "--target", "Price", "--out", "m", "--loss", loss)
    assert (record["kernel"], record["loss"]) == ("linear", loss)
    assert (record["stop"], record["scores"]) == (expected["stop"], expected["scores"])
    assert len(command.fit(table, "--loss", loss, *QUICK)["members"]) == 2


def test_weights_groups_and_times_reach_the_estimator(command, plain):
    X, y, rows = plain[["a", "b", "c"]], plain.Price, np.arange(240)
    order = np.random.default_rng(0).permutation(240) ** 2
    for option, values, frame, arguments in [
        ("--weight", 1.0 + rows % 3, X, {"sample_weight": 1.0 + rows % 3}),
        ("--group", rows // 8, X, {"groups": rows // 8}),
        ("--time", order, X.assign(z=order), {"times": "z"}),
    ]:
        record = command.fit(table := plain.assign(z=values), *QUICK, option, "z")
        model = TableRegressor(models=MEMBERS).fit(frame, y, **arguments)
        assert_allclose(command.predict(table).prediction, model.predict(frame), atol=1e-5)
        assert record["score"] == pytest.approx(np.sqrt(model.held_out_loss_), rel=1e-5)


def test_the_file_is_a_table_estimator_in_python(command, homes):
    table = homes.assign(w=1, Change=homes.Change.astype(object).mask(homes.index < 5, "?"))
    options = "--categorical", "rooms", "--ignore", "lift", "--weight", "w", "--missing", "?"
    record = command.fit(table, *QUICK, *options)
    model = stopwise.load("model")
    assert type(model) is TableRegressor
    assert record["columns"]["Rooms"] == "category"
    assert model.importances_.index[0] == "Area"
    assert_allclose(model.predict(table), command.predict(table).prediction)
    assert_allclose(model.explain(table).sum(axis=1) + model.baseline_, model.predict(table))
    with pytest.raises(ValueError, match="it is ignored"):
        model.effect("w")
    stopwise.save(model, "again")
    assert command.json("inspect", "again") == record

    assert (clone(model).categorical, clone(model).ignore) == (["Rooms"], ["Lift", "w"])
    stopwise.save(model.fit(homes.assign(w=1).drop(columns="Price"), homes.Price), "again")
    refitted = command.json("inspect", "again")
    assert (refitted["target"], "file" in refitted) == ("Price", False)
    assert refitted["score"] == pytest.approx(np.sqrt(model.held_out_loss_))
    stopwise.save(model.fit(homes.assign(w=1).drop(columns="Price"), list(homes.Price)), "again")
    assert "--target" in command.error("evaluate", "again", "table.csv")


@pytest.mark.parametrize("labels", [["no", "Yes"], ["2", "9", "10"], ["a", "B", "c"]])
def test_classes_keep_the_command_s_order(command, plain, labels):
    y = pd.qcut(plain.Price, len(labels), labels=False)
    table = plain.assign(Price=np.array(labels)[y])
    record = command.fit(table, *QUICK, "--task", "classification")
    model, output = stopwise.load("model"), command.predict(table)
    assert record["classes"] == labels
    assert record["score"] > record["baseline"] + 0.1
    assert list(model.classes_) == sorted(model.classes_)
    assert list(output.prediction) == list(model.predict(plain))
    assert_allclose(
        output[[f"probability_{c}" for c in model.classes_]], model.predict_proba(plain)
    )

    chances = output[[f"probability_{label}" for label in labels]].to_numpy()
    scores = command.json("evaluate", "model", "table.csv")["scores"]
    assert scores["log_loss"] == pytest.approx(log_loss(y, chances))
    ranked = chances[:, 1] if len(labels) == 2 else chances
    assert scores["auc"] == pytest.approx(roc_auc_score(y, ranked, multi_class="ovr"))


@pytest.mark.filterwarnings("ignore:.Area. gives away")
def test_estimators_from_python(command, homes, plain):
    X, y = homes.drop(columns="Price"), homes.Price > 4_000
    stopwise.save(model := TableClassifier(models=MEMBERS).fit(X, y), "model")
    output = command.predict(homes.assign(Price=y).iloc[:, ::-1], "--explain")
    assert_allclose(output.probability_True, model.predict_proba(X)[:, 1])
    assert "'Area'" in command("inspect", "model")
    evaluate = "evaluate", "model", "table.csv", "--target", "Price", "--report", "page.html"
    assert command.json(*evaluate)["score"] == model.score(X, y)

    X = plain[["a", "b", "c"]].to_numpy()
    stopwise.save(model := TableRegressor(models=MEMBERS).fit(X, plain.Price), "model")
    output = command.predict(plain, "--keep", "Price", "--explain")
    assert_allclose(output.prediction, model.predict(X))
    assert command.json(*evaluate)["coverage_90"] > 0.85
    assert "takes them in order" in command.error("predict", "model", "table.csv")


def test_text_and_many_labels_are_used(command):
    rng = np.random.default_rng(0)
    is_good, shops = rng.random(300) < 0.5, rng.integers(100, size=300)
    notes = [f"a {'fine' if good else 'poor'} lot {rng.integers(1e6)}" for good in is_good]
    price = 3 * is_good + 2 * rng.normal(size=100)[shops] + rng.normal(size=300)
    table = pd.DataFrame({"note": notes, "shop_id": shops, "x": rng.random(300), "Price": price})
    single = command.fit(table)["columns"]
    record = command.fit(table, *QUICK, "--report", "page.html")
    assert single == {"note": "text", "shop_id": "number", "x": "number"}
    assert record["columns"] == single | {"shop_id": "category"}
    assert record["easy_case"]["score"] < 0.6 * record["baseline"] < record["score"]
    assert (record["entity"], codes(record)) == ("shop_id", [])


def test_the_cautions_apply(command, plain):
    rng = np.random.default_rng(0)
    drift = np.cumsum(rng.normal(size=240))
    for code, table in [
        ("target_leak", plain.assign(copy=2 * plain.Price)),
        ("target_leak", plain.assign(Price=plain.a + plain.b / 10)),
        ("no_pattern", plain.assign(Price=rng.normal(size=240))),
        ("serial_correlation", plain.assign(Price=plain.Price + drift / 2)),
    ]:
        assert codes(command.fit(table, *QUICK)) == [code]


def test_the_time_limit_leaves_members_out(command, plain):
    record = command.fit(plain, "--model", "auto", "--time-limit", 1e-6)
    assert [member["name"] for member in record["members"]] == ["linear"]
    assert codes(record) == ["out_of_time"]


@pytest.mark.parametrize(
    "option",
    [
        "--kernel linear",
        "--gamma 1",
        "--rule cv",
        "--schedule 1",
        "--learn-rates",
    ],
)
def test_options_of_a_single_model_are_refused(command, plain, option):
    name, *_ = arguments = option.split()
    assert re.search(
        f"{name}.* is for a single model", command.fit_error(plain, *QUICK, *arguments)
    )


def test_mistakes(command, plain):
    assert "'linear', 'additive', 'recent'" in command.fit_error(plain, "--model", "forest")
    assert "--model must be" in command.fit_error(plain, "--model", "auto,linear")
    assert "above 0" in command.fit_error(plain, *QUICK, "--time-limit", 0)
    assert "two groups" in command.fit_error(plain.assign(g=1), *QUICK, "--group", "g")
