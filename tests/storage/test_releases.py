"""The files that `release.py` wrote in each release. They must never change."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from stopwise import StopRegressor, TableRegressor, load, predict_frame, save
from stopwise._app.cli import run
from tests.storage.release import NUMBERS, observed

FILES = sorted(Path(__file__).parent.glob("release_*/*.stopwise"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_file_opens_whole(path, tmp_path):
    recorded = json.loads((path.parent / "recorded.json").read_text())[path.stem]
    save(load(path), again := tmp_path / "again")
    for file in path, again:
        seen = observed(load(file), pd.read_csv(path.parent / "rows.csv")[3:7])
        for name, value in recorded.items():
            if np.asarray(value).dtype.kind == "f":
                assert_allclose(seen[name], value, rtol=1e-7, atol=1e-9, err_msg=name)
            else:
                assert seen[name] == value, name
    assert run(["inspect", str(path)]) == 0


@pytest.mark.parametrize(("release", "count"), [("7a24910", 12), ("7ac2a8c", 12), ("0.3.0", 18)])
def test_the_files_are_there(release, count):
    assert sum(path.parent.name == f"release_{release}" for path in FILES) == count


@pytest.mark.parametrize("release", ["7ac2a8c", "0.3.0"])
def test_a_released_stream_goes_on(release):
    folder = Path(__file__).parent / f"release_{release}"
    rows, whole = pd.read_csv(folder / "rows.csv"), StopRegressor()
    resumed = load(folder / "stream.stopwise")
    for model, own in (whole, rows), (resumed, rows[30:]):
        model.partial_fit(own[NUMBERS], own.y, own.c, groups=own.day)
    assert_allclose(resumed.path_.coef(1_000), whole.path_.coef(1_000), rtol=1e-7)


def test_the_command_s_single_model_loads_as_a_stack_of_one():
    folder = Path(__file__).parent / "release_7a24910"
    model, rows = load(folder / "command.stopwise"), pd.read_csv(folder / "rows.csv")
    assert type(model) is TableRegressor
    assert_allclose(model.predict(rows), model.estimator_.predict(model.transform(rows)))
    assert_allclose(model.explain(rows).sum(axis=1) + model.baseline_, model.predict(rows))
    # The table still has the columns that the command was told to ignore, and the target.
    with pytest.warns(UserWarning, match="X has the target itself"):
        refit = clone(model).fit(rows, rows.y)
    assert {"grade", "count", "y"} <= set(refit.set_aside_)
    assert np.corrcoef(refit.predict(rows[3:]), model.predict(rows[3:]))[0, 1] > 0.95


def test_a_released_model_of_counts_predicts_rates_in_python_and_totals_in_a_frame():
    folder = Path(__file__).parent / "release_7a24910"
    model, rows = load(folder / "command_counts.stopwise"), pd.read_csv(folder / "rows.csv")
    assert_allclose(predict_frame(model, rows).prediction, model.predict(rows) * rows.c)
