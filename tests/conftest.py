import gc
import os
from pathlib import Path

import numpy as np
import pytest


def pytest_collection_finish():
    """Spare the garbage collector from scanning the libraries and tests, which are never freed."""
    gc.freeze()


@pytest.fixture
def data_folder():
    """The public data sets, which are not part of the repository."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("STOPWISE_DATA", beside))
    if not folder.is_dir():
        pytest.skip("set STOPWISE_DATA to the folder of benchmark data")
    return folder


@pytest.fixture
def four_rows():
    """With Constant(0.4), the slope at step k is 1.4 * (1 - 0.5**k)."""
    return np.arange(4.0)[:, None], np.array([1.0, 3, 2, 6])


@pytest.fixture
def figures():
    """pyplot without a screen, with its figures closed afterwards."""
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    yield pyplot
    pyplot.close("all")
