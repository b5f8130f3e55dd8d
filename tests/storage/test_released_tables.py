"""Files of table estimators. They, and what is recorded of them, must never change."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stopwise import load

FOLDER = Path(__file__).parent / "tables_format_2"


def observed(model):
    rows, label = pd.read_csv(FOLDER / "rows.csv"), getattr(model, "classes_", [])[:1]
    seen = {
        "outputs": model.predict_proba(rows) if len(label) else model.predict_interval(rows),
        "reasons": model.explain(rows[:1], *label),
        "effect": model.effect("town", *label)["effect"],
        "importances": model.importances_,
        "weights": model.model_weights_,
    }
    return {name: np.asarray(value).tolist() for name, value in seen.items()}


@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_a_released_file_opens_whole(name):
    recorded = json.loads((FOLDER / "recorded.json").read_text())[name]
    for key, value in observed(load(FOLDER / f"{name}.stopwise")).items():
        assert_allclose(value, recorded[key], rtol=1e-7, atol=1e-9, err_msg=key)
