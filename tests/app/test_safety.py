"""Text stays text, and no file is lost."""

import csv
import io
import os
from pathlib import Path

import numpy as np
import pytest

from tests.app.pages import Page

NAMES = {"a": "<script>x</script>", "b": "[/bold]$\\frac{$", "c": "{{ 7 * 7 }}\x1b[2J"}
LABELS = ["=1+1", '"><img src=x>', "@SUM(A1)"]


@pytest.mark.parametrize("options", [[], ["--model", "linear"]], ids=["plain", "stack"])
@pytest.mark.parametrize("target", [NAMES["a"], NAMES["b"], "label"])
def test_names_stay_text_in_the_terminal_and_the_report(command, plain, target, options):
    plain = plain.assign(a=plain.a + np.arange(240) % 3, b=plain.b + 10 * (np.arange(240) % 3))
    plain.rename(columns=NAMES).assign(label=LABELS * 80).to_csv("<b>.csv", index=False)
    out = command(
        "fit", "<b>.csv", "--target", target, "--out", "model", "--report", "a.html", *options
    )
    out += command("evaluate", "model", "<b>.csv", "--report", "b.html")
    assert "[/bold]$" in out
    assert "\x1b" not in out + command.err
    for page in Page("a.html"), Page("b.html"):
        assert "script" not in page.tags
        assert page.links
        assert all(link.startswith("data:image/svg+xml;") for link in page.links)
        assert all(text in page.text for text in [*NAMES.values(), "<b>.csv"] if "\\" not in text)
        assert LABELS[1] in page.text


def test_the_report_shows_the_fit(command, plain):
    plain.loc[:30:3, "a"] = -999
    record = command.fit(plain, "--report", "page.html")
    text = Page("page.html").text
    assert record["warnings"][0] in text
    assert all(part in text for part in (f"{record['score']:.4g}", f"step {record['stop']:,}"))


def test_no_cell_of_the_predictions_is_a_formula(command, plain):
    notes = ["=A1", "+A1", "-A1", " @x", "\tx", "x\r=A1", "-5", "a-b"] * 30
    plain.assign(Price=LABELS * 80, **{"=note": notes}).to_csv("t.csv", index=False, quoting=1)
    command.fit("t.csv")
    out = command("predict", "model", "t.csv", "--keep", "=note")
    header, *rows = csv.reader(io.StringIO(out, newline=""))
    assert header[0] == "'=note"
    assert [row[0] for row in rows[:8]] == [*(f"'{n}" for n in notes[:5]), "x\n=A1", "-5", "a-b"]
    assert {row[1] for row in rows} <= {"'=1+1", LABELS[1], "'@SUM(A1)"}


def test_no_reason_is_a_formula(command, plain):
    table = plain.assign(**{"=kind": LABELS * 80})
    command.fit(table.assign(Price=plain.Price + 100 * (np.arange(240) % 3 == 0)))
    first = command.predict(table, "--explain").iloc[0]
    assert (first.reason_1, first.reason_1_value) == ("'=kind", "'=1+1")


@pytest.mark.parametrize("alias", ["table.csv", "./sub/../table.csv", "soft", "hard"])
def test_an_input_is_never_overwritten(command, plain, alias):
    command.fit(plain)
    os.mkdir("sub"), os.symlink("table.csv", "soft"), os.link("table.csv", "hard")
    before = {name: Path(name).read_bytes() for name in ("table.csv", "model")}
    fit, predict = ("fit", "table.csv", "--target", "Price"), ("predict", "model", "table.csv")
    assert "an input" in command.error(*fit, "--out", alias)
    assert "an input" in command.error(*fit, "--out", "model", "--report", alias)
    assert "an input" in command.error(*predict, "--out", alias)
    assert "an input" in command.error(*predict, "--out", "model")
    assert "an input" in command.error("evaluate", "model", "table.csv", "--report", alias)
    assert "same file" in command.error(*fit, "--out", "new", "--report", "new")
    assert "does not exist" in command.error(*fit, "--out", "model", "--report", "no/page.html")
    assert before == {name: Path(name).read_bytes() for name in before}


def test_the_same_table_gives_the_same_file(command, homes):
    command.fit(homes)
    first = Path("model").read_bytes()
    command.fit(homes.assign(Price=np.array(homes.Price)))
    assert Path("model").read_bytes() == first
