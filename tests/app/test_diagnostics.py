"""Each warning has a code, a fact and advice, and the advice suits the command."""

import json
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import stopwise
from stopwise import StopRegressor, _threads
from stopwise._app import diagnostics
from stopwise._diagnostics import Diagnostic
from stopwise._engines.path import Limit
from stopwise._storage import container

ROOT = Path(__file__).parents[2]
LIBRARY_CODES = set(
    re.findall(r"(?m)^\| `(\w+)` \|", (ROOT / "docs/diagnostics.md").read_text("utf-8"))
)


def codes(record):
    """Return a record's codes, after checking that its two lists say the same."""
    assert all(list(each) == ["code", "fact", "advice"] for each in record["diagnostics"])
    texts = [f"{each['fact']} {each['advice']}".strip() for each in record["diagnostics"]]
    assert texts == record["warnings"]
    return [each["code"] for each in record["diagnostics"]]


def with_copies(table):
    return pd.concat([table, table]).sample(frac=1, random_state=0)


FIT = {
    "missing_value_code": lambda t: t.assign(b=t.b.mask(t.index == 3, 9999)),
    "feature_outlier": lambda t: t.assign(a=t.a.mask(t.index == 3, 1234.5)),
    "target_outlier": lambda t: t.assign(Price=t.Price.mask(t.index == 3, 1e4)),
    "similar_labels": lambda t: t.assign(genotype=["AA", "Aa", "aa"] * 80),
    "na_label": lambda t: t.assign(Price=["NA", *["EU", "APAC"] * 119, "EU"], a=["NA", *t.a[1:]]),
    "no_pattern": lambda t: t.assign(Price=t.c, c=t.Price),
    "repeated_identifier": lambda t: t.assign(
        who=t.index // 4, Price=t.Price + 2 * t.Price[t.index // 4].values
    ),
    "serial_correlation": lambda t: t.assign(Price=t.Price + 3 * np.sin(t.index / 8)),
}
EVALUATE = {
    "out_of_range": {"Area": 1e6},
    "changed_symbol": {"Change": "45%"},
    "unseen_categories": {"City": "Lima"},
    "unexpected_missing": {"Rooms": np.nan},
    "training_rows": {},
}


@pytest.mark.parametrize("code", FIT)
def test_fit_gives_the_code_and_inspect_repeats_it(command, plain, code):
    record = command.fit(FIT[code](plain))
    assert code in codes(record)
    assert command.json("inspect", "model") == record


@pytest.mark.parametrize("code", EVALUATE)
def test_evaluate_gives_the_code(command, homes, code):
    assert codes(command.fit(homes)) == []
    homes.assign(**EVALUATE[code]).to_csv("new.csv", index=False)
    found = codes(command.json("evaluate", "model", "new.csv"))
    is_empty, is_far = code.startswith("un"), code == "out_of_range"
    assert found == [code] + ["no_known_values"] * is_empty + ["low_coverage"] * is_far


def test_guesses_about_a_file_and_unseen_classes(command, homes):
    with pd.ExcelWriter("years.xlsx") as book:
        homes.to_excel(book, sheet_name="2023", index=False)
        homes.to_excel(book, sheet_name="2024", index=False)
    assert codes(command.fit("years.xlsx", target="City"))[0] == "unread_sheets"
    homes.assign(City="Bogotá").to_csv("new.csv", index=False, encoding="cp1252")
    record = command.json("evaluate", "model", "new.csv")
    assert codes(record) == ["guessed_encoding", "unseen_classes"]


def test_the_library_s_fact_gets_the_command_s_advice(command, plain):
    record = command.fit(plain, "--schedule", "cosine:0.001,10")
    diagnostic = record["diagnostics"][codes(record).index("schedule_ended")]
    assert diagnostic["fact"].endswith("because the schedule ends there.")
    assert "--schedule" in diagnostic["advice"]


def test_duplicates_are_reported_once_by_fit_and_by_plan(command):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 30))).add_prefix("x")
    found = codes(command.fit(with_copies(table.assign(Price=table.sum(axis=1))), "--rule", "loo"))
    assert "duplicate_rows" in found
    assert "near_duplicates" not in found
    record = command.json("plan", "table.csv", "--target", "Price", "--schedule", "0.01")
    assert codes(record) == ["near_duplicates"]
    assert "groups=" not in record["warnings"][0]


def test_no_advice_for_python_reaches_the_command(command):
    advice = {
        code: diagnostics.advice_for(Diagnostic(code, "A fact.", "Set ridge=1.", value="-999"))
        for code in [*LIBRARY_CODES - set(diagnostics._SUITED), "a_new_code"]
    }
    assert not any(re.search(r"(?<![-\w])\w+=", text) for text in advice.values())
    assert {*diagnostics._ADVICE, *diagnostics._SUITED} <= LIBRARY_CODES
    flags = re.findall("--[a-z][a-z-]+", " ".join(advice.values()))
    assert all(flag in command("fit", "--help") + command("plan", "--help") for flag in flags)


def test_another_package_s_warning_is_kept_whole(command, plain, monkeypatch):
    def fit(*arguments, original=StopRegressor._solve, **keywords):
        monkeypatch.setattr(StopRegressor, "_solve", original)
        for category in UserWarning, UserWarning, DeprecationWarning:
            warnings.warn(f"A {category.__name__}. Use another.", category, stacklevel=1)
        return original(*arguments, **keywords)

    monkeypatch.setattr(StopRegressor, "_solve", fit)
    with warnings.catch_warnings(action="default"):
        record = command.fit(plain)
    assert (codes(record), record["warnings"]) == (["other"], ["A UserWarning. Use another."])


def test_a_file_with_only_the_text_of_its_warnings(command):
    path = ROOT / "tests/storage/format_1/table.stopwise"
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["stopwise"])
        tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
    del header["sha256"]
    header["content"]["table"]["summary"]["warnings"] = ["Some text."]
    header["sha256"] = container._checksum(header, tensors)
    save_file(tensors, "model", {"stopwise": json.dumps(header)})
    record = command.json("inspect", "model")
    assert (codes(record), record["warnings"]) == (["unrecorded"], ["Some text."])


@pytest.mark.parametrize("name", ["table", "table_classifier", "linear"])
def test_released_files_have_both_lists(command, name):
    record = command.json("inspect", ROOT / f"tests/storage/format_1/{name}.stopwise")
    assert set(codes(record)) <= {"unrecorded"}


@pytest.mark.parametrize("how", ["dense", "threads", "sparse"])
def test_a_table_model_warns_at_the_caller_s_line(command, homes, monkeypatch, how):
    if how == "sparse":
        homes = pd.concat([homes] * 3).assign(Shop=[f"shop {n}" for n in range(270)])
    command.fit(homes, *["--categorical", "Shop"] * (how == "sparse"))
    if how == "threads":
        monkeypatch.setattr(_threads, "_WORTH_THREADS", 0)
        monkeypatch.setattr(_threads, "n_threads", lambda: 2)
    with pytest.warns(UserWarning, match="training") as caught:
        stopwise.load("model").predict(homes.assign(Area=1e6, City="Lima"))
    expected = ["out_of_range", "unseen_categories", "no_known_values"]
    assert [w.message.diagnostic.code for w in caught] == expected
    assert {(w.category, w.filename) for w in caught} == {(UserWarning, __file__)}


def test_the_manual_lists_every_code():
    text = "".join(path.read_text("utf-8") for path in ROOT.glob("src/stopwise/**/*.py"))
    given = set(re.findall(r'(?:Diagnostic\(\s*|about_\w+\(\s*.*?,\s*|"code": )"(\w+)",?', text))
    assert given | {limit.name.lower() for limit in Limit} == LIBRARY_CODES
