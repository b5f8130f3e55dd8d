"""The Krylov engine on one-hot columns beside a few columns of far larger scale."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from stopwise import StopRegressor
from tests.oracles import assert_close, descend


def mixed_scales(n_rows, n_levels, scales):
    """Return sparse X and a y with noise of variance 0.01."""
    rng = np.random.default_rng(0)
    levels, numbers = rng.integers(n_levels, size=n_rows), rng.normal(size=(n_rows, len(scales)))
    one_hot = sparse.eye_array(n_levels, format="csr")[levels]
    y = rng.normal(size=n_levels)[levels] + numbers.sum(axis=1) + 0.1 * rng.normal(size=n_rows)
    return sparse.hstack([one_hot, sparse.csr_array(numbers * scales)], format="csr"), y


@pytest.mark.parametrize("scales", [[1e2], [5e4], [1e10], [5e4] * 5, [1e8, 1e5, 1e2]])
@pytest.mark.parametrize("groups", [None, np.arange(9_000) // 7], ids=["rows", "groups"])
def test_the_default_fit_learns_the_small_columns(scales, groups):
    X, y = mixed_scales(10_000, 1_100, scales)
    model = StopRegressor().fit(X[:9_000], y[:9_000], groups=groups)
    assert model.engine_ == "krylov"
    assert np.mean((model.predict(X[9_000:]) - y[9_000:]) ** 2) < 0.014


@pytest.mark.parametrize("n_levels", [4, 80])
@pytest.mark.parametrize("params", [{}, {"fit_intercept": False}, {"ridge": 1e-3}], ids=str)
@pytest.mark.parametrize("extra", ["none", "sum", "one cell", "timestamp"])
def test_the_path_is_that_of_the_decomposition(extra, params, n_levels):
    X, y = mixed_scales(600, n_levels, [5e4, 2e4])
    rng = np.random.default_rng(1)
    column = {
        "none": np.empty((600, 0)),
        "sum": X[:, -2:].sum(axis=1)[:, None],
        "one cell": 1e7 * np.eye(600, 1),  # which one fold lacks
        "timestamp": 1.7e9 + 1e7 * rng.random((600, 1)),
    }[extra]
    X = sparse.hstack([X, sparse.csr_array(column)], format="csr")
    targets, weights = np.column_stack([y, y + rng.normal(size=600)]), rng.uniform(0.5, 2, 600)
    krylov, spectral = (
        StopRegressor(engine=engine, stop="cv", **params).fit(X, targets, weights)
        for engine in ("krylov", "spectral")
    )
    for step in 1, 30, 1e6, 1e12, np.min(krylov.stop_):
        assert_close(krylov.path_.predict(X, step), spectral.path_.predict(X, step), 1e-6)
    assert_close(krylov.predict(X), spectral.predict(X), 1e-6)


def test_the_iterates_are_those_of_plain_steps_on_the_unscaled_columns():
    X, y = mixed_scales(300, 30, [5e4, 1e4])
    X, start = X.toarray(), np.full(32, 1e-5)
    model = StopRegressor(engine="krylov", stop=200, ridge=1e6).fit(X, y, coef_init=start)
    coef, _ = descend(X, y, model.schedule_.rates(200), ridge=1e6, start=start)
    np.testing.assert_allclose(model.coef_, coef, rtol=1e-8)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("scale", [5e4, 1e8, 1e16])
def test_too_many_large_columns_are_reported(scale):
    X, y = mixed_scales(600, 110, [scale] * 105)
    with pytest.warns(ConvergenceWarning, match="ill-conditioned"):
        StopRegressor(engine="krylov", feature_rates=np.ones(215)).fit(X, y)
