"""Fits when LAPACK's fast drivers do not converge, which they are made to do here."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import torch
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

from stopwise import KernelStopRegressor, StopRegressor, TableClassifier, theory
from stopwise._operators.decompositions import accurate_svd, eigenpairs
from stopwise.schedules import Constant


def break_fast_drivers(monkeypatch):
    """Return a list, to which each call that fails is added."""
    calls, tridiagonal = [], scipy.linalg.eigh_tridiagonal

    def fail(*arguments, **options):
        calls.append(arguments)
        raise np.linalg.LinAlgError("did not converge")

    def only_by_qr(*arguments, **options):
        return (tridiagonal if options == {"lapack_driver": "stev"} else fail)(
            *arguments, **options
        )

    monkeypatch.setattr(np.linalg, "svd", fail)
    monkeypatch.setattr(np.linalg, "eigh", fail)
    monkeypatch.setattr(scipy.linalg, "eigh_tridiagonal", only_by_qr)
    return calls


FITS = {
    "tall": lambda X, y: StopRegressor().fit(X, y).predict(X),
    "wide": lambda X, y: StopRegressor().fit(X[:20], y[:20]).predict(X),
    "collinear": lambda X, y: StopRegressor(stop=30).fit(Z := X.cumsum(1).cumsum(1), y).predict(Z),
    "krylov": lambda X, y: StopRegressor(engine="krylov", stop=30).fit(X, y).predict(X),
    "kernel": lambda X, y: KernelStopRegressor().fit(X, y).predict(X),
    "centres": lambda X, y: KernelStopRegressor(n_centers=30, stop=30).fit(X, y).predict(X),
    "stream": lambda X, y: StopRegressor().partial_fit(X, y).predict(X),
    "theory": lambda X, y: theory.trajectory(X, y, Constant(0.1)).coef(10),
}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_is_the_same_by_the_second_method(name, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 70))
    y = X[:, :5].sum(axis=1) + rng.normal(size=200)
    expected, calls = FITS[name](X, y), break_fast_drivers(monkeypatch)
    assert_allclose(FITS[name](X, y), expected, atol=1e-6)
    assert calls


@pytest.mark.parametrize("largest", [1, 1e8])
def test_an_svd_by_the_second_method_gives_back_its_matrix(largest, monkeypatch):
    matrix = np.random.default_rng(0).normal(size=(9, 4)) * [1, 1, 1, largest]
    break_fast_drivers(monkeypatch)
    monkeypatch.setattr(scipy.linalg.lapack, "dgejsv", lambda *_, **__: (None,) * 5 + (1,))
    left, values, right = accurate_svd(matrix)
    assert_allclose(left * values @ right, matrix, atol=1e-13 * largest)


def test_a_tensor_is_decomposed_by_lapack_if_torch_fails(monkeypatch):
    def fail(matrix):
        raise torch.linalg.LinAlgError("did not converge")

    monkeypatch.setattr("array_api_compat.torch.linalg.eigh", fail)
    assert_allclose(eigenpairs(torch.tensor([[2.0, 1], [1, 2]], dtype=torch.float64))[0], [3, 1])


def test_a_table_on_which_gesdd_fails_with_one_thread(data_folder):
    X = pd.read_csv(data_folder / "tables/bird_strikes.csv.gz", nrows=2_000)
    X, y = X.drop(columns=["remarks", "birds_struck", "affected"]), X["affected"]
    with threadpool_limits(1):
        assert TableClassifier().fit(X, y).score(X, y) >= y.value_counts(normalize=True).max()
