"""Cells and columns that would decide a kernel's width by themselves."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from stopwise import KernelStopClassifier, KernelStopRegressor

FORMS = {
    "dense": np.asarray,
    "sparse": sparse.csr_array,
    "torch": torch.tensor,
    "dask": lambda X: da.from_array(X, (100, -1)),
}


@pytest.fixture
def rows():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((1_300, 4))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + 0.1 * rng.standard_normal(1_300)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "matern"])
def test_extreme_cells_are_named_and_do_not_set_gamma(rows, kernel, form):
    (X, y), model = rows, KernelStopRegressor(kernel=kernel)
    clean = model.fit(X[:300], y[:300]).score(X[300:], y[300:])
    expected = model.fit(*(np.delete(a[:300], [7, 250], axis=0) for a in (X, y))).gamma_
    X[7, 0], X[250, 3] = 1e3, -1e6
    with pytest.warns(UserWarning, match=r"-1e\+06, in column 3 of row 250"):
        model.fit(FORMS[form](X[:300]), y[:300])
    assert [diagnostic.code for diagnostic in model.diagnostics_] == ["extreme_values"]
    assert model.gamma_ == pytest.approx(expected)
    assert model.score(X[300:], y[300:]) > clean - 0.03


@pytest.mark.parametrize("params", [{"n_centers": 100}, {"gamma": "search"}])
def test_a_classifier_names_the_column_of_a_data_frame(rows, params):
    X, labels = pd.DataFrame(rows[0], columns=list("abcd")), rows[1] > 1
    clean = KernelStopClassifier(**params).fit(X[:300], labels[:300]).score(X[300:], labels[300:])
    X.loc[0, "d"] = 1e4
    with pytest.warns(UserWarning, match="column 'd' of row 0"):
        model = KernelStopClassifier(**params).fit(X[:300], labels[:300])
    assert model.score(X[300:], labels[300:]) > clean - 0.02


@pytest.mark.parametrize("form", FORMS)
def test_skewed_columns_and_rows_without_weight_keep_the_usual_gamma(rows, form):
    X, weights = np.exp(rows[0][:300]), np.arange(300) % 3
    X[0, 0] = 1e9
    model = KernelStopRegressor(stop=1).fit(FORMS[form](X), rows[1][:300], weights)
    assert model.gamma_ == pytest.approx(1 / (4 * X.repeat(weights, axis=0).var()), rel=1e-12)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("column", [np.arange(300), 2020 + np.arange(300) % 3])
def test_a_column_of_identifiers_or_years_is_named(rows, column, form):
    X = rows[0][:300]
    X[:, 2] = column
    with pytest.warns(UserWarning, match="values in column 2 are far larger"):
        model = KernelStopRegressor(stop=1).fit(FORMS[form](X), rows[1][:300])
    assert [diagnostic.code for diagnostic in model.diagnostics_] == ["dominant_column"]


@pytest.mark.parametrize("form", FORMS)
def test_several_large_columns_are_all_named(rows, form):
    X = np.column_stack([rows[0][:300], np.arange(300), 2 * np.arange(300)[::-1]])
    with pytest.warns(UserWarning, match="values in column 5, column 4 are far larger"):
        model = KernelStopRegressor(stop=1).fit(FORMS[form](X), rows[1][:300])
    assert [diagnostic.code for diagnostic in model.diagnostics_] == ["dominant_column"]


def test_one_small_column_does_not_make_the_others_dominant(rows):
    X = rows[0][:300] * [1, 1, 1, 1e-3]
    assert not KernelStopRegressor(stop=1).fit(X, rows[1][:300]).diagnostics_
