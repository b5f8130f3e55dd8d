"""The examples in docs/command.md run, and print what the page shows."""

import doctest
import re
import shlex
from pathlib import Path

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
