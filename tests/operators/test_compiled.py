import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from stopwise import KernelStopClassifier, KernelStopRegressor, StopClassifier, StopRegressor
from stopwise._operators import multiply
from tests.oracles import assert_close

# Each worker would compile the loops again.
pytestmark = pytest.mark.xdist_group("compiled")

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
def test_both_products_are_added_from_one_reading(n_rows, n_vectors):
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
def test_fits_do_not_depend_on_who_multiplies(model, layout, monkeypatch):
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
