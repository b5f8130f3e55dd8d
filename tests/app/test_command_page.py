"""The examples in docs/command.md run, and print what the page shows."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

from examples import diabetes_table

PAGE = (Path(__file__).parents[2] / "docs/command.md").read_text(encoding="utf-8")


def rounded(text):
    """Predictions are written with all their digits, and the last ones depend on the machine."""
    return re.sub(r"-?[0-9]+\.[0-9]{2,}", lambda number: f"{float(number[0]):.4f}", text)


def test_each_example_prints_what_the_page_shows(command):
    diabetes_table.write(Path())
    examples = re.findall(r"(?m)^\$ stopwise (.+)\n([^$`]*)", PAGE)
    assert {line.split()[0] for line, _ in examples} == {"fit", "predict", "evaluate", "plan"}
    assert not re.search(r"(?m)^stopwise \w+ ", PAGE), "Start an example with $, so that it is run."
    for line, shown in examples:
        printed = command(*shlex.split(line))
        assert not command.err
        is_shown = doctest.OutputChecker().check_output
        assert is_shown(rounded(shown), rounded(printed), doctest.ELLIPSIS), printed


@pytest.mark.parametrize(("row", "options"), [("None", []), ("`--time Date`", ["--time", "Date"])])
def test_the_table_of_air_quality_scores(command, data_folder, row, options):
    header, *lines = (data_folder / "raw" / "AirQualityUCI.csv").read_text().splitlines(True)
    Path("early.csv").write_text("".join([header, *lines[:7_018]]))
    Path("late.csv").write_text("".join([header, *lines[7_018:]]))
    options = "--missing=-200", "--kernel", "rbf", *options
    reported = command.fit("early.csv", *options, target="CO(GT)")["score"]
    later = command.json("evaluate", "model", "late.csv")["score"]
    assert f"| {row} | {reported:.2f} | {later:.2f} |" in PAGE
