"""What "auto" picks, and that nothing huge is allocated unasked."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import LeaveOneOut

from stopwise import KernelStopRegressor, StopRegressor
from stopwise._operators.decompositions import _jacobi_svd, accurate_svd
from stopwise._solve.method import Shape, choose_method
from stopwise._solve.settings import Settings
from tests.oracles import assert_close, peak_megabytes


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (Shape("dense", 442, 10, 1), ("spectral", "loo")),
        (Shape("dense", 2_000, 20_000, 1), ("spectral", "loo")),
        (Shape("dense", 200_000, 500, 1), ("spectral", "cv")),
        (Shape("dense", 4_000, 1_000, 4_000), ("spectral", "cv")),
        (Shape("dense", 20_000, 10_000, 1), ("krylov", "cv")),
        (Shape("sparse", 100_000, 50_000, 1), ("krylov", "cv")),
        (Shape("sparse", 5_000, 2_000, 3), ("krylov", "cv")),
        (Shape("sparse", 5_000, 2_000, 100), ("spectral", "cv")),
        (Shape("sparse", 100_000, 1_200, 1), ("spectral", "cv")),
        (Shape("kernel", 600, 600, 1), ("spectral", "loo")),
        (Shape("kernel", 6_000, 6_000, 1), ("krylov", "cv")),
        (Shape("kernel", 6_000, 6_000, 500), ("spectral", "cv")),
        (Shape("nystrom", 600, 100, 1), ("spectral", "cv")),
    ],
)
def test_automatic_method(shape, expected):
    default, by_loo = (
        choose_method(shape, settings.rule(None), settings)
        for settings in (Settings(), Settings(stop="loo"))
    )
    assert (default.engine, default.rule._name) == expected
    assert by_loo.engine == "spectral"


@pytest.mark.filterwarnings("ignore:The held-out error was still falling")
@pytest.mark.parametrize("engine", ["spectral", "krylov"])
@pytest.mark.parametrize("shape", [(50_000, 10), (10, 50_000)])
def test_tall_sparse_matrices_fit_as_dense_ones_do(engine, shape):
    rng = np.random.default_rng(0)
    X = sparse.random_array(shape, density=0.001, rng=rng, format="csr")
    y = X @ rng.standard_normal(shape[1]) + 0.1 * rng.standard_normal(shape[0])
    model = StopRegressor(engine=engine)
    assert peak_megabytes(lambda: model.fit(X, y)) < 100
    dense = StopRegressor(engine=engine).fit(X.toarray(), y)
    assert_close(model.predict(X), dense.predict(X), 1e-5)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.filterwarnings("ignore:The held-out error was still falling")
@pytest.mark.parametrize(("shape", "n_targets"), [((200, 5), 500), ((20, 50_000), 2_000)])
def test_many_targets_store_neither_every_step_nor_every_coefficient(shape, n_targets):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal(shape), rng.standard_normal((shape[0], n_targets))
    y += X[:, :1]
    model = StopRegressor(max_steps=2_000)
    assert peak_megabytes(lambda: (model.fit(X, y).predict(X), model.intercept_)) < 160
    alone = StopRegressor(stop=model.stop_[7]).fit(X, y[:, 7])
    assert_close(model.predict(X + 1)[:, 7], alone.predict(X + 1), 1e-9)


def test_sparse_rows_stay_sparse_under_a_model_of_dense_ones():
    rng = np.random.default_rng(0)
    model = StopRegressor(stop=99).fit(5 + rng.random((30, 2_000)), rng.random(30))
    rows = sparse.random_array((3_000, 2_000), density=0.001, rng=rng, format="csr")
    assert peak_megabytes(lambda: model.predict(rows), warm_up=False) < 2
    assert_close(model.predict(rows), rows @ model.coef_ + model.intercept_, 1e-12)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (KernelStopRegressor(memory_limit=10**6), (2_000, 3)),
        (KernelStopRegressor(n_centers=10**6), (2_000_000, 1)),
        (StopRegressor(memory_limit=10**6), (600, 500)),
        (StopRegressor(memory_limit=10**6), (1_000, 50)),
        (StopRegressor(memory_limit=10**6, cv=LeaveOneOut()), (30_000, 1)),
        (StopRegressor(memory_limit=10**6, engine="krylov"), (600, 500)),
    ],
)
def test_too_large_a_problem_is_refused_with_its_need(model, shape):
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ [MG]B"):
        model.fit(np.ones(shape), np.ones(shape[0]))


def test_too_large_a_kernel_is_refused_before_any_of_it_is_allocated():
    model = KernelStopRegressor(n_centers=None, engine="spectral", memory_limit=10**10)

    def fit():
        with pytest.raises(MemoryError, match="Decomposing a 100,000 by 100,000 matrix"):
            model.fit(np.arange(100_000.0)[:, None], np.ones(100_000))

    assert peak_megabytes(fit) < 50


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_many_targets_are_copied_once():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((12_000, 20))
    y = (X @ rng.standard_normal((20, 1_000)) + rng.standard_normal((12_000, 1_000))).astype("f4")
    model = StopRegressor()
    assert peak_megabytes(lambda: model.fit(X, y), warm_up=False) < 1.5 * 8 * y.size / 1e6
    alone = StopRegressor(stop="cv").fit(X, y[:, 700])
    assert_close(model.path_.held_out(40)[:, 700], alone.path_.held_out(40), 1e-10)


def test_a_large_graded_matrix_with_dependent_columns_keeps_its_singular_values():
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((150, 120)) * np.geomspace(1, 1e-4, 120)
    matrix[:, -1] = matrix[:, -2] / 2
    values = accurate_svd(matrix)[1]
    assert values[-1] == 0
    np.testing.assert_allclose(values[:-1], _jacobi_svd(matrix)[1][:-1], rtol=1e-9)


def test_sparse_targets_are_decomposed_if_small_columns_hold_a_later_minimum():
    rng = np.random.default_rng(0)
    scales = sparse.diags_array(10 ** rng.uniform(-2, 2, 1_100))
    X = sparse.random_array((1_500, 1_100), density=0.01, rng=0, format="csr")
    y = X @ rng.normal(size=(1_100, 2)) + 0.5 * rng.normal(size=(1_500, 2))
    model = StopRegressor().fit(X @ scales, y)
    assert (model.engine_, model.rule_) == ("spectral", "loo")
