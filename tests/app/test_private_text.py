"""No text that fewer than three training rows share is in a model file, a pickle or a report."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stopwise import TableClassifier, TableRegressor, load, save

pytestmark = pytest.mark.filterwarnings("ignore:.*that training did not have")


def patients(first=0):
    """Each "secret" is in one row or in two."""
    rng, numbers = np.random.default_rng(0), range(first, first + 200)
    is_ill, ward = rng.random(200) < 0.5, rng.choice(["north", "south"], 200).astype(object)
    ward[:30] = [f"secret{n // 2}w" for n in numbers[:30]]
    ward[30:32] = "Secret0q", "secret0q"
    says = np.where(is_ill, "severe chest pain", "no complaints")
    return pd.DataFrame(
        {
            "notes": [f"secret{n // 2}n: {own}" for n, own in zip(numbers, says, strict=True)],
            "email": [f"secret{n}e@example.org" for n in numbers],
            "doctor_id": [f"secret{n // 2}d" for n in numbers],
            "ward": ward,
            "Price": 3 * is_ill + 2 * (ward == "north") + rng.normal(size=200),
        }
    )


def secrets_in(*contents):
    return re.findall(rb"(?i)secret[0-9]+[a-z]", b"".join(contents))


@pytest.mark.parametrize(
    "options",
    [[], ["--kernel", "rbf", "--categorical=email"], ["--model", "auto"], ["--group=doctor_id"]],
    ids=str,
)
def test_the_command_writes_none(command, options):
    command.fit(patients(), "--report", "fit.html", *options)
    patients(1_000).to_csv("new.csv", index=False)
    command("evaluate", "model", "new.csv", "--report", "new.html")
    assert "secret500w" in command.err  # the terminal is the user's own
    written = [Path(name).read_bytes() for name in ("model", "fit.html", "new.html")]
    assert not secrets_in(*written, pickle.dumps(load("model")))
    assert b"north" in written[1]


def test_a_report_does_not_quote_classes_that_the_model_lacks(command):
    table = patients()
    command.fit(table.assign(Price=np.where(table.Price > 2, "dear", "cheap")))
    table.assign(Price=["dear", "cheap"] * 99 + ["secret1c", "dear"]).to_csv("t.csv", index=False)
    command("evaluate", "model", "t.csv", "--report", "new.html")
    assert "secret1c" in command.err
    assert not secrets_in(Path("new.html").read_bytes())


@pytest.mark.parametrize("kind", [TableRegressor, TableClassifier])
def test_python_writes_none_and_saves_the_model_that_it_fitted(kind, tmp_path):
    X = patients()
    y = X.pop("Price") if kind is TableRegressor else X.pop("Price") > 2
    X["ward"] = pd.Categorical(X.ward, ordered=True)
    # Rows of no weight do not make a label common.
    model = kind(models=["linear", "additive"], categorical=["doctor_id"])
    model.fit(pd.concat([X] * 3), np.tile(y, 3), np.repeat([1, 0, 0], 200))
    save(model, tmp_path / "model")
    assert not secrets_in((tmp_path / "model").read_bytes(), pickle.dumps(model))
    assert_array_equal(load(tmp_path / "model").predict(X), model.predict(X))
    assert list(model.effect("ward")["ward"]) == ["north", "south", "(rare)"]
    words = model.effect("notes").set_index("notes")["effect"]
    assert words["pain"] > 0 > words["complaints"]


def test_rare_labels_are_learnt_together_and_new_ones_are_like_them():
    rng = np.random.default_rng(0)
    shops = np.array(["big"] * 100 + ["large"] * 100 + [f"small {n // 2}" for n in range(60)])
    X = pd.DataFrame({"shop": pd.Categorical(shops)})
    y = 5 * np.char.startswith(shops, "small") + rng.normal(0, 0.5, 260)
    model = TableRegressor(models=["linear"]).fit(X, y)
    assert_allclose(model.predict({"shop": ["big", "small 3", "new"]}), [0, 5, 5], atol=0.25)
