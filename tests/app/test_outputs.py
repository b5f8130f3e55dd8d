"""An output replaces only an earlier output of its own kind."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from stopwise import StopRegressor, load, save
from tests.storage.test_released_formats import FILES

FIT = "fit", "table.csv", "--target", "Price"
WRITERS = {
    "model": (*FIT, "--out"),
    "report": (*FIT, "--out", "model", "--report"),
    "evaluation": ("evaluate", "model", "table.csv", "--report"),
    "predictions": ("predict", "model", "table.csv", "--out"),
    "plot": ("plan", *FIT[1:], "--schedule", "0.1", "--steps", "20", "--plot"),
}


@pytest.fixture(autouse=True)
def fitted(command, plain):
    command.fit(plain.assign(name=[f"n{i}" for i in range(240)])[:60])


@pytest.mark.parametrize("kind", WRITERS)
def test_another_file_is_kept_unless_forced(command, kind):
    for content in Path("table.csv").read_bytes(), b"<!doctype html><p>Mine", b"\x89PNG\0\xff":
        (path := Path("mine.png")).write_bytes(content)
        assert "--force" in command.error(*WRITERS[kind], path)
        assert path.read_bytes() == content
    command(*WRITERS[kind], path, "--force")
    assert path.read_bytes() != content
    assert "is an input" in command.error(*WRITERS[kind], "table.csv", "--force")


def test_each_kind_replaces_its_own_and_no_other(command):
    for kind, words in WRITERS.items():
        Path(f"{kind}.png").touch()  # an empty file holds nothing to lose
        command(*words, f"{kind}.png")
    for kind, words in WRITERS.items():
        for earlier in WRITERS:
            shutil.copy(f"{earlier}.png", "out.png")
            is_alike = kind == earlier or {kind, earlier} == {"report", "evaluation"}
            (command if is_alike else command.error)(*words, "out.png")


@pytest.mark.parametrize("name", ["plot.svg", "plot.pdf"])
def test_plots_in_other_formats_replace_themselves(command, name):
    for _ in range(2):
        command(*WRITERS["plot"], name)
    assert Path(name).stat().st_size


def test_predictions_with_other_options_replace_each_other(command):
    for options in ["--keep", "a"], ["--keep=a", "--explain"], ["--keep=a", "--keep=name"]:
        command(*WRITERS["predictions"], "out.csv", *options)
    command(*WRITERS["predictions"], "out.csv", "--interval=0.8")
    assert list(pd.read_csv("out.csv")) == ["prediction", "lower", "upper"]


def test_every_column_that_a_classifier_writes_is_recognised(command, plain):
    command.fit(plain.assign(Price=plain.Price > 5.5))
    for _ in range(2):
        command(*WRITERS["predictions"], "out.csv", "--explain")
    assert "explained" in pd.read_csv("out.csv")


@pytest.mark.parametrize("header", ["prediction,actual", "a,b,c,prediction", "salary,prediction"])
def test_a_table_with_a_column_named_prediction_is_kept(command, header):
    Path("mine.csv").write_text(content := f"{header}\n1,2\n")
    assert "--force" in command.error(*WRITERS["predictions"], "mine.csv")
    assert Path("mine.csv").read_text() == content


def test_save_replaces_only_a_model(plain):
    model = StopRegressor().fit(plain[["a"]], plain.Price)
    with pytest.raises(FileExistsError, match="force=True"):
        save(model, "table.csv")
    assert len(pd.read_csv("table.csv")) == 60
    save(model, "table.csv", force=True)
    for file in FILES:
        Path("earlier").write_bytes(file.read_bytes()[:-5])  # even one that is damaged
        save(model, "earlier")
    assert load("earlier").coef_ == load("table.csv").coef_ == model.coef_
