"""Files that earlier releases wrote. They, and what is recorded of them, must never change."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import Pipeline

from stopwise import load, save
from stopwise._app.cli import run

FILES = sorted(Path(__file__).parent.glob("format_*/*.stopwise"))


def observed(model, folder, recorded):
    """Return what a user sees of a model: its outputs for four rows, and its fitted attributes."""
    rows = pd.read_csv(folder / "rows.csv")[:4]
    if not hasattr(model, "estimator_"):
        rows = rows[["a", "b", "c"]]
        rows = rows if hasattr(model, "feature_names_in_") else rows.to_numpy()
    methods = "predict", "predict_interval", "predict_proba", "decision_function"
    methods += ("predict_groups",)
    seen = {name: getattr(model, name)(rows) for name in methods if name in recorded}
    estimator = model[-1] if isinstance(model, Pipeline) else getattr(model, "estimator_", model)
    names = "coef_", "dual_coef_", "intercept_", "stop_", "alpha_", "rule_", "engine_"
    names += ("feature_rates_",)
    seen |= {name: getattr(estimator, name) for name in names if hasattr(estimator, name)}
    seen["least loss"] = np.fmin.reduce(estimator.path_.losses, axis=None)
    seen["averaged steps"] = estimator.path_.steps @ estimator.step_weights_
    seen["first rate"] = np.ravel(estimator.schedule_)[0].rates(1)
    seen["stability"] = estimator.stability().bound or 0.0
    return {name: np.asarray(value).tolist() for name, value in seen.items()}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_file_opens_whole(path, tmp_path, capsys):
    recorded = json.loads((path.parent / "recorded.json").read_text())[path.stem]
    save(load(path), again := tmp_path / "again")
    for file in path, again:
        seen = observed(load(file), path.parent, recorded)
        for name, value in recorded.items():
            if np.asarray(value).dtype.kind == "f":
                # A kernel's coefficients are large and cancel, in an order that BLAS chooses.
                assert_allclose(seen[name], value, rtol=1e-8, atol=1e-10, err_msg=name)
            else:
                assert seen[name] == value
    assert run(["inspect", str(path)]) == 0
    assert "Stop" in capsys.readouterr().out


def test_the_released_files_are_there():
    assert sum(path.parent.name == "format_1" for path in FILES) == 8
    assert sum(path.parent.name == "format_1_e2fb32e" for path in FILES) == 7
    assert sum(path.parent.name == "format_2" for path in FILES) == 4
