import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from stopwise import KernelStopClassifier, KernelStopRegressor, StopClassifier, StopRegressor
from stopwise._operators import multiply
from tests.oracles import assert_close

# Keep these tests on one xdist worker, since each worker would compile the loops again.
pytestmark = [
    pytest.mark.xdist_group("compiled"),
    pytest.mark.skipif(not find_spec("numba"), reason="Numba is optional"),
]


@pytest.fixture(autouse=True)
def no_fallback():
    """Fail if a loop fell back to SciPy's products, which would hide its failure."""
    yield
    assert multiply.has_compiled_loops()


LAYOUTS = {"rows": np.ascontiguousarray, "columns": np.asfortranarray, "sparse": sparse.csr_array}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_vectors", [2, 4, 5, 8])
@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (7, 3), (8, 8), (13, 1)])
def test_products_are_numpy_s(shape, n_vectors, layout):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal(shape) * (rng.random(shape) < 0.7)
    left, right = (rng.standard_normal((n_vectors, length)) for length in shape)
    by, block = multiply.multiplier(n_vectors, is_large=True), LAYOUTS[layout](matrix)
    assert_allclose(by.forward(right, block), right @ matrix.T, atol=1e-14)
    assert_allclose(by.adjoint(left, block), left @ matrix, atol=1e-14)


@pytest.mark.parametrize("n_vectors", [1, 6, 16])
@pytest.mark.parametrize("n_rows", [1, 4, 6, 7])
def test_both_products_are_added_in_one_pass(n_rows, n_vectors):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((n_rows, 5))
    by = multiply.multiplier(n_vectors, is_large=True, fewest=1)
    sides = [by.columns(rng.standard_normal((n_vectors, n))) for n in (5, n_rows, n_rows, 5)]
    right, by_right, left, by_left = sides
    expected = by_right + matrix @ right, by_left + matrix.T @ left
    by.add(matrix, *sides)
    assert_allclose(by_right, expected[0], atol=1e-14)
    assert_allclose(by_left, expected[1], atol=1e-14)


@pytest.mark.parametrize(
    ("model", "layout"),
    [
        *((StopRegressor(engine="krylov"), layout) for layout in LAYOUTS),
        (StopClassifier(), "rows"),
        (StopClassifier(), "sparse"),
        (KernelStopRegressor(engine="krylov"), "rows"),
        (KernelStopRegressor(engine="krylov", memory_limit=4 * 10**6), "rows"),
        (KernelStopClassifier(max_steps=30), "rows"),
    ],
)
def test_fits_are_the_same_with_compiled_loops(model, layout, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((603, 9)) + np.eye(1, 9) * 5
    y, weights = X[:, 1] + rng.standard_normal(603) > 0, rng.integers(0, 4, 603)
    X = LAYOUTS[layout](X)
    plain = model.fit(X, y, weights).path_
    monkeypatch.setattr(multiply, "_LARGE_DENSE", 0)
    monkeypatch.setattr(multiply, "_LARGE_SPARSE", 0)
    compiled, step = model.fit(X, y, weights).path_, model.stop_
    assert_close(compiled.coef(step), plain.coef(step), 1e-9)
    assert_close(compiled.held_out(step), plain.held_out(step), 1e-9)


def test_small_fits_and_large_predictions_do_not_load_numba():
    program = """
import sys, numpy as np, stopwise
X = np.random.default_rng(0).random((300, 5))
for estimator in stopwise.StopRegressor, stopwise.KernelStopRegressor:
    estimator(engine="krylov", stop=9).fit(X, X[:, 0])
stopwise.StopRegressor(stop=9).fit(X, X[:, :2]).predict(np.ones((10**6, 5)))
print("numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def test_with_numba_turned_off_blas_multiplies():
    program = """
from stopwise._operators import multiply
print(type(multiply.multiplier(4, is_large=True)).__name__)
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    output = subprocess.check_output([sys.executable, "-c", program], text=True, env=environment)
    assert output.strip() == "Multiplier"


# Fits a kernel and a sparse model as if they were large, and compares with a decomposition.
FITS = """
import numpy as np
from scipy import sparse
from stopwise import KernelStopRegressor, StopRegressor
from stopwise._operators import multiply
multiply._LARGE_DENSE = multiply._LARGE_SPARSE = 0
rng = np.random.default_rng(0)
X = rng.standard_normal((300, 5))
for kind, rows in (StopRegressor, sparse.csr_array(X)), (KernelStopRegressor, X):
    fits = [kind(engine=engine, stop=50).fit(rows, X[:, :2]) for engine in ("krylov", "spectral")]
    np.testing.assert_allclose(*(fit.predict(rows) for fit in fits), atol=1e-7)
print(multiply.has_compiled_loops())
"""
DISK_FULL = """
from numba.core.caching import IndexDataCacheFile
def save(*_):
    raise OSError(28, "No space left on device")
IndexDataCacheFile.save = save
"""


def fits_after(program, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-W", "error", "-c", program + FITS]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip(), result.stderr


def test_without_numba_fits_are_the_same_and_quiet(tmp_path):
    assert fits_after("import sys; sys.modules['numba'] = None", tmp_path) == ("False", "")


def test_a_full_disk_does_not_end_a_fit(tmp_path):
    is_compiled, log = fits_after(DISK_FULL, tmp_path)
    assert (is_compiled, log.count("No space left")) == ("False", 1)


def test_a_truncated_cache_does_not_end_a_fit(tmp_path):
    assert fits_after("", tmp_path) == ("True", "")
    for file in tmp_path.rglob("*.nb[ci]"):
        file.write_bytes(file.read_bytes()[:50])
    is_compiled, log = fits_after("", tmp_path)
    assert (is_compiled, log.count("Numba failed")) == ("False", 1)
