"""The files that `release.py` wrote in each release. They must never change."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stopwise import StopRegressor, load, save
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


@pytest.mark.parametrize("release", ["7a24910", "0.3.0"])
def test_the_files_are_there(release):
    assert sum(path.parent.name == f"release_{release}" for path in FILES) == 12


def test_a_released_stream_goes_on():
    folder = Path(__file__).parent / "release_0.3.0"
    rows, whole = pd.read_csv(folder / "rows.csv"), StopRegressor()
    resumed = load(folder / "stream.stopwise")
    for model, own in (whole, rows), (resumed, rows[30:]):
        model.partial_fit(own[NUMBERS], own.y, own.c, groups=own.day)
    assert_allclose(resumed.path_.coef(1_000), whole.path_.coef(1_000), rtol=1e-7)
