import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import pairwise
from sklearn.svm import SVR

from stopwise import KernelStopRegressor, StopRegressor
from stopwise._operators import kernels
from tests.oracles import assert_close, make_data

GAMMA = 0.3
PEERS = [
    ("linear", {}, pairwise.linear_kernel),
    ("rbf", {}, lambda X, Z: pairwise.rbf_kernel(X, Z, GAMMA)),
    ("laplacian", {}, lambda X, Z: pairwise.laplacian_kernel(X, Z, GAMMA)),
    ("polynomial", {}, lambda X, Z: pairwise.polynomial_kernel(X, Z, 3, GAMMA)),
    ("poly", {"degree": 2, "coef0": 0}, lambda X, Z: pairwise.polynomial_kernel(X, Z, 2, GAMMA, 0)),
    *(
        ("matern", {"nu": nu}, Matern((2 * GAMMA) ** -0.5, nu=nu))
        for nu in (0.5, 1.5, 2.5, 0.9, 7.0)
    ),
]


@pytest.mark.parametrize(("name", "params", "peer"), PEERS)
@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_named_precomputed_and_callable_kernels_agree(name, params, peer, shape):
    X, y, _ = make_data(shape)
    X[np.abs(X) < 0.3] = 0
    new = np.vstack([X[:3], X[3:] / 2])
    reference = KernelStopRegressor(kernel="precomputed", stop=500).fit(peer(X, X), y)
    expected = reference.predict(peer(new, X))
    assert_close(KernelStopRegressor(kernel=peer, stop=500).fit(X, y).predict(new), expected, 1e-12)
    for container in np.array, sparse.csr_matrix:
        model = KernelStopRegressor(kernel=name, kernel_params=params, gamma=GAMMA, stop=500)
        model.fit(container(X), y)
        for rows in new, sparse.coo_array(new):
            assert_close(model.predict(rows), expected, 1e-10)
        assert_close(peer(new, X) @ model.dual_coef_ + model.intercept_, expected, 1e-10)


def test_tangent_kernel_is_that_of_a_wide_network():
    rng = np.random.default_rng(0)
    X, width = rng.standard_normal((4, 3)), 1_000_000
    inputs = np.c_[np.sqrt(GAMMA) * X, np.ones(4)]
    hidden, outer = inputs @ rng.standard_normal((4, width)), rng.standard_normal(width)
    # The gradients of sqrt(2 / width) * outer · relu(hidden) in the outer and inner weights.
    by_outer, by_inner = np.maximum(hidden, 0), (hidden > 0) * outer
    expected = 2 / width * (by_outer @ by_outer.T + by_inner @ by_inner.T * (inputs @ inputs.T))
    assert_close(kernels.ntk(X, X, GAMMA), expected, 0.01)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("angle", [0, 1e-9, 0.7, 3.0])
def test_deep_tangent_kernel_keeps_its_digits_at_any_angle(container, angle):
    with mp.workdps(50):
        cosine = tangent = mp.cos(angle)
        for _ in range(3):
            theta = mp.acos(cosine)
            cosine = (mp.sin(theta) + (mp.pi - theta) * cosine) / mp.pi
            tangent = tangent * (1 - theta / mp.pi) + cosine
    x, z = container([[1.0, 0]]), container([[np.cos(angle), np.sin(angle)]])
    assert_allclose(kernels.ntk(x, z, 1.0, depth=3, coef0=0), float(tangent), rtol=1e-13)


def test_close_pairs_far_from_the_origin_keep_their_distance():
    X = np.random.default_rng(0).integers(0, 9, (5, 40)) + 1e9
    expected = ((X[:, None] - X) ** 2).sum(axis=2)
    assert_allclose(kernels.squared_distances(X, X), expected)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_scale_is_that_of_svr_on_repeated_rows(container):
    X, y, _ = make_data("tall", n_targets=1)
    X[X < 0] = 0
    counts = np.arange(len(X)) % 3
    model = KernelStopRegressor(stop=1).fit(container(X), y, counts)
    repeated = X.repeat(counts, axis=0), y[:, 0].repeat(counts)
    assert_allclose(
        SVR(gamma=model.gamma_).fit(*repeated).predict(X), SVR().fit(*repeated).predict(X)
    )


@pytest.mark.parametrize("shape", ["tall", "wide", "deficient"])
def test_the_linear_kernel_is_the_linear_estimator(shape):
    X, y, weights = make_data(shape)
    X += 1e6
    kernel = KernelStopRegressor(kernel="linear").fit(X, y, weights)
    assert_close(kernel.predict(X + 1), StopRegressor().fit(X, y, weights).predict(X + 1), 1e-5)


def test_a_linear_kernel_starts_from_the_given_dual_coefficients():
    X, y, start = make_data("tall", n_targets=1)
    X += 10
    kernel = KernelStopRegressor(kernel="linear", stop=50).fit(X, y, coef_init=start)
    expected = StopRegressor(stop=50).fit(X, y, coef_init=start @ X).predict(X)
    assert_close(kernel.predict(X), expected, 1e-9)
    assert_close(X @ X.T @ kernel.dual_coef_ + kernel.intercept_, expected, 1e-9)


def test_a_linear_kernel_says_when_it_loses_small_columns():
    X, y, _ = make_data("tall")
    X[:, 0] *= 1e8
    with pytest.warns(UserWarning, match="use StopRegressor"):
        KernelStopRegressor(kernel="linear").fit(X, y)


def test_sparse_laplacian_with_wide_indices():
    X = sparse.csr_array(np.eye(3))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert_allclose(kernels.laplacian(X, X, 1.0), np.exp(2 * np.eye(3) - 2))


@pytest.mark.parametrize("n_columns", [3, 40])
def test_rbf_keeps_its_digits_near_the_origin_and_far_from_it(n_columns):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, n_columns)) / np.sqrt(n_columns)
    X += np.repeat([0, 0.3, 1, 9, 1e4, 1e12], 10)[:, None]
    expected = np.exp(-GAMMA * ((X[:, None] - X) ** 2).sum(axis=2))
    assert_allclose(kernels.rbf(X, X, GAMMA), expected, rtol=0, atol=1e-13)
