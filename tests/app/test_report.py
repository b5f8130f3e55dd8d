"""What the report says."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, precision_score, recall_score

from stopwise._summaries.report import classes
from stopwise._table.outcomes import Outcomes
from tests.app.pages import Page

REPORT = "--report", "page.html"
KINDS = {
    "plain": [],
    "kernel": ["--kernel", "rbf", "--keep-rows"],
    "stack": ["--model", "linear,additive"],
}
RELEASED = sorted((Path(__file__).parents[1] / "storage").glob("format_*/table*.stopwise"))


@pytest.mark.parametrize("kind", KINDS)
def test_columns_are_ranked_whole_and_before_the_method(command, plain, kind):
    is_lifted = np.random.default_rng(0).random(240) < 0.5
    table = plain.assign(lift=np.where(is_lifted, "yes", "no"), Price=plain.Price + 4 * is_lifted)
    command.fit(table, *REPORT, *KINDS[kind])
    command("evaluate", "model", "table.csv", "--report", "new.html")
    for page in Page("page.html"), Page("new.html"):
        headings = "Always guessing", "Which columns matter", "leading columns", "How the model was"
        assert sorted(headings, key=page.text.index) == list(headings)
        words = page.section("share their importance.", "What the leading")
        assert (words[0], words[-2], len(words)) == ("lift", "c", 8)
        # Shuffling 4 * is_lifted adds twice its variance of 4 to the squared error.
        assert float(words[1][:-1]) / 100 == pytest.approx(8 / table.Price.var(), rel=0.25)
        words = page.section("not causes.", "Predicted against")
        effects = {
            word: float(words[words.index(word) + 1].replace("−", "-")) for word in ("yes", "no")
        }
        assert effects["yes"] - effects["no"] == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [2, 6])
def test_a_classifier_s_sections(command, plain, kind, count):
    table = plain.assign(Price=pd.qcut(plain.Price, count, labels=list("uvwxyz"[:count])))
    command.fit(table, *REPORT, *KINDS[kind])
    table.astype({"Price": str}).replace({"u": "unknown"}).to_csv("new.csv", index=False)
    command("evaluate", "model", "new.csv", "--report", "new.html")
    for page in Page("page.html"), Page("new.html"):
        assert all(part in page.text for part in ("AUC", "Calibration", "Confusion matrix"))
        assert ("Choosing a threshold" in page.text) == (count == 2)
    assert "(others)" in page.text


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_column_has_a_panel(command, homes, kind):
    rng = np.random.default_rng(0)
    hours, days = rng.integers(24, size=90), homes["Sale Date"].rank()
    table = homes.assign(Hour=[f"{hour:02}:30" for hour in hours])
    table["Price"] += 1_500 * np.cos(np.pi * hours / 12) + 40 * days + 2_000 * (homes.City < "P")
    command.fit(table, *REPORT, *KINDS[kind])
    panels = " ".join(Page("page.html").section("not causes.", "Predicted against"))
    assert all(
        name in panels for name in ("Area", "A missing value", "Sale Date", "Hour", "Zürich")
    )
    table[:1].to_csv("one.csv", index=False)
    command("evaluate", "model", "one.csv", *REPORT)


@pytest.mark.parametrize("kind", KINDS)
def test_sparse_features(command, plain, kind):
    table = pd.concat([plain] * 3, ignore_index=True).assign(shop=np.arange(720) // 3)
    command.fit(table, "--categorical", "shop", *REPORT, *KINDS[kind])
    assert "shop" in Page("page.html").section("share their importance.", "What the leading")


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_file_has_a_report(command, path):
    shutil.copy(path, "model")
    rows, target = pd.read_csv(path.parent / "rows.csv"), command.json("inspect", "model")["target"]
    rows.assign(**{target: command.predict(rows).prediction}).to_csv("new.csv", index=False)
    command("evaluate", "model", "new.csv", *REPORT)
    assert "What the leading columns do" in Page("page.html").text


def test_thresholds_and_calibration_follow_their_definitions():
    rng = np.random.default_rng(0)
    scores, weights = 2 * rng.normal(size=5_000), rng.random(5_000)
    y = (rng.random(5_000) < (chances := 1 / (1 + np.exp(-scores)))).astype(int)
    outcomes = Outcomes(y, np.column_stack([0 * scores, scores]), weights)
    metrics = {"precision": precision_score, "recall": recall_score, "accuracy": accuracy_score}
    for row in classes.thresholds(outcomes):
        for name, metric in metrics.items():
            expected = metric(y, chances >= row["threshold"], sample_weight=weights)
            assert row[name] == pytest.approx(expected)
    predicted, observed, errors = outcomes.calibration(1)
    assert 0.4 < np.sqrt(np.mean(((observed - predicted) / errors) ** 2)) < 1.7
