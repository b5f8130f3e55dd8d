"""Wide data that was centred beforehand, where each row is minus the sum of the others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.preprocessing import scale

from stopwise import KernelStopRegressor, StopClassifier, StopRegressor
from stopwise.schedules import Constant


def centred_noise(n_rows=100, n_columns=150, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((n_rows, n_columns))
    return scale(X), scale(generator.standard_normal(n_rows))


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("decimals", [16, 2])
@pytest.mark.parametrize(
    ("kind", "params", "form"),
    [
        (StopRegressor, {}, np.asarray),
        (StopRegressor, {}, np.float32),
        (StopRegressor, {}, sparse.csr_array),
        (StopRegressor, {"cv": 20}, aslinearoperator),
        (KernelStopRegressor, {"kernel": "linear"}, np.asarray),
        (KernelStopRegressor, {"kernel": "precomputed"}, lambda X: X @ X.T),
    ],
)
def test_noise_is_not_predicted(kind, params, form, decimals):
    X, y = (values.round(decimals) for values in centred_noise())
    model = kind(fit_intercept=False, **params).fit(form(X), y)
    assert 0.9 < model.path_.losses.min() < 1.1
    assert model.intercept_ == 0


def test_nor_is_it_with_one_column_fewer_than_rows():
    model = StopRegressor(fit_intercept=False).fit(*centred_noise(n_columns=99))
    assert model.path_.losses.min() > 0.8


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_nor_are_random_labels():
    X, _ = centred_noise(30, 200)
    model = StopClassifier(fit_intercept=False, cv=LeaveOneOut()).fit(X, np.arange(30) % 2)
    assert model.path_.losses.min() > 0.5


@pytest.mark.filterwarnings("ignore:The held-out .* was still falling")
@pytest.mark.parametrize("level", [0, 3])
@pytest.mark.parametrize(
    ("params", "splitter"),
    [
        ({"stop": "loo"}, LeaveOneOut()),
        *(({"engine": e, "cv": KFold(4)}, KFold(4)) for e in ("spectral", "krylov", "descent")),
    ],
)
def test_refits_centre_their_own_rows_and_the_full_fit_is_unchanged(params, splitter, level):
    X, y = centred_noise(20, 30)
    weights = np.random.default_rng(1).uniform(1, 2, 20)
    X, y = X - np.average(X, axis=0, weights=weights), y + X[:, 0] + level

    def descend(X, y, weights):
        coef = np.zeros(30)
        for _ in range(8):
            coef += 0.05 * X.T @ (weights * (y - X @ coef)) / weights.sum()
        return coef

    expected = np.empty(20)
    for train, test in splitter.split(X):
        rows = X - np.average(X[train], axis=0, weights=weights[train])
        expected[test] = rows[test] @ descend(rows[train], y[train], weights[train])
    model = StopRegressor(fit_intercept=False, schedule=Constant(0.05), max_steps=8, **params)
    path = model.fit(X, y, weights).path_
    assert_allclose(path.held_out(8), expected, atol=1e-6)
    assert_allclose(path.predict(X + 1, 8), (X + 1) @ descend(X, y, weights), atol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_rows_that_were_centred_together_are_held_out_together(fit_intercept):
    X, y = centred_noise()
    groups = np.arange(100) // 10
    same = (groups[:, None] == groups) / 10
    X, y = X - same @ X, y - same @ y
    model = StopRegressor(fit_intercept=fit_intercept)
    found = model.fit(X, y).path_.losses.min()
    assert found == pytest.approx(model.fit(X, y, groups=groups).path_.losses.min(), rel=0.05)
    assert found > 0.8 * y.var()
    with pytest.warns(UserWarning, match="linear combination of the other rows"):
        model.set_params(stop="loo").fit(X, y)
    assert [diagnostic.code for diagnostic in model.diagnostics_] == ["centred_rows"]


def test_so_is_centring_with_other_weights():
    weights = np.random.default_rng(1).uniform(1, 3, 100)
    with pytest.warns(UserWarning, match="linear combination of the other rows"):
        StopRegressor(fit_intercept=False).fit(*centred_noise(), weights)


@pytest.mark.parametrize("blur", [0, 1e-6, 1e-3, 0.1])
def test_an_exact_signal_in_a_few_factors_is_not_reported(blur):
    generator = np.random.default_rng(0)
    factors = generator.standard_normal((60, 4))
    X = factors @ generator.standard_normal((4, 2000)) + blur * generator.normal(size=(60, 2000))
    assert StopRegressor().fit(X, factors.sum(axis=1)).diagnostics_ == []
