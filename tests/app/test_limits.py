"""Input past a limit is refused before the work begins."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax, logsumexp

from stopwise import StopClassifier, TableClassifier, TableRegressor
from stopwise._files import workbooks
from stopwise._memory import Budget
from stopwise._table.combiners import log_odds

LIMIT = "--memory-limit", "20MB"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("long.csv.gz", gzip.compress(b"a,Price\n") + gzip.compress(b"1,2\n3,5\n" * 10**5) * 300),
        ("one cell.csv.gz", gzip.compress(b"a,Price\n1,2\n" + b"x" * 2 * 10**7)),
        ("short cells.csv", b"a,Price\n" + b"1,2\n" * 10**6),
        (
            "short rows.csv",
            ",".join(["Price", *map("c{}".format, range(999))]).encode() + b"\n1" * 9_999,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_is_sized_by_what_it_expands_to(command, name, content, monkeypatch):
    monkeypatch.setattr(pd, "read_csv", None)
    Path(name).write_bytes(content)
    assert "allowed by --memory-limit" in command.fit_error(name, *LIMIT)


def test_parquet_is_sized_by_its_long_values(command, monkeypatch):
    pd.DataFrame({"note": ["x" * 20_000] * 1_000, "Price": 1.0}).to_parquet("t.parquet")
    monkeypatch.setattr(pd, "read_parquet", None)
    assert "allowed by --memory-limit" in command.fit_error("t.parquet", *LIMIT)


def test_a_sheet_is_sized_by_its_extent_before_it_is_read(command, plain, monkeypatch):
    with pd.ExcelWriter("book.xlsx") as writer:
        for name in "stray", "formatted":
            plain.to_excel(writer, sheet_name=name, index=False)
        writer.sheets["stray"]["ALL9000"] = "x"
        writer.sheets["formatted"]["ALL9000"].font = openpyxl.styles.Font(bold=True)
    read, opened = workbooks._read_sheet, []
    monkeypatch.setattr(workbooks, "_read_sheet", lambda *a: opened.append(a[1]) or read(*a))
    assert "memory" in command.fit_error("book.xlsx", "--sheet", "stray", *LIMIT)
    assert command.fit("book.xlsx", *LIMIT)["rows"] == 240
    assert opened == ["formatted"]


def test_a_workbook_is_sized_by_what_it_expands_to(command, plain):
    plain.to_excel("book.xlsx", index=False)
    with zipfile.ZipFile("book.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", b" " * 2 * 10**7)
    assert "allowed by --memory-limit" in command.fit_error("book.xlsx", *LIMIT)


def test_too_many_classes_suggest_regression(command):
    X, y = np.random.default_rng(0).normal(size=(3_003, 2)), np.arange(3_003) // 3
    with pytest.raises(ValueError, match=r"1,001 different labels.*TableRegressor"):
        TableClassifier().fit(X, y)
    table = pd.DataFrame({"a": X[:, 0], "Price": y})
    assert "--task regression" in command.fit_error(table, "--task", "classification")
    assert len(StopClassifier(stop=2).fit(X, y).classes_) == 1_001


@pytest.mark.parametrize("model", [StopClassifier(), TableClassifier()], ids=repr)
def test_classes_that_cannot_fit_in_memory_are_refused(model, monkeypatch):
    monkeypatch.setattr(Budget, "of", lambda limit: Budget(1e6))
    with pytest.raises(MemoryError, match=r"500 classes on 3,000 rows.*amounts"):
        model.fit(np.ones((3_000, 1)), np.arange(3_000) % 500)


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match=r"100,001 columns.*StopRegressor"):
        TableRegressor().fit(np.zeros((4, 100_001)), [1, 2, 3, 4])


def test_log_odds_in_one_pass_over_the_classes_keep_their_digits():
    logs = log_softmax(np.random.default_rng(0).normal(size=(4, 6)) * [[0], [1], [30], [900]], 1)
    others = [logsumexp(np.delete(logs, label, axis=1), axis=1) for label in range(6)]
    assert_allclose(log_odds(logs), logs - np.transpose(others), rtol=1e-12)
