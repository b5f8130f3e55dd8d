"""Let the code on the pages write files and draw figures, as a reader would."""

import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    """Run each page in a temporary folder without a screen, and close its figures afterwards."""
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")
