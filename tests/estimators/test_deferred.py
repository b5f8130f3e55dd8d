"""A sparse fit that a Krylov trial gave, against the decomposition that it put off."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from stopwise import StopRegressor, load, save
from tests.oracles import assert_close


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = sparse.random_array((2_000, 1_010), density=0.02, rng=rng, format="csr")
    return X, X @ rng.standard_normal((1_010, 2)) + 2 * rng.standard_normal((2_000, 2))


@pytest.mark.parametrize("rates", [None, np.linspace(0.5, 2, 1_010)])
def test_it_has_its_statistics(table, rates, tmp_path):
    X, y = table
    model = StopRegressor(feature_rates=rates, average=False).fit(rows := X.copy(), y)
    rows.data[:] = 0
    assert model.engine_ == "krylov"
    exact = StopRegressor(feature_rates=rates, stop=model.stop_, schedule=model.schedule_)
    exact.set_params(engine="spectral").fit(X, y)
    assert_close(model.alpha_, exact.alpha_, 1e-9)
    assert_close(model.path_.leverage(), exact.path_.leverage(X=X), 1e-9)
    save(model, tmp_path / "model")
    assert_close(load(tmp_path / "model").effective_dof_, exact.effective_dof_, 1e-9)


@pytest.mark.parametrize("has_validation_set", [False, True])
def test_it_has_the_iterates_past_its_horizon(table, has_validation_set):
    X, y = table
    X = X @ sparse.diags_array(np.geomspace(1, 0.3, 1_010))
    options = {"coef_init": np.full(1_010, 0.1)}
    if has_validation_set:
        options |= {"X_val": X[:500], "y_val": 0.5 * y[:500]}
    model = StopRegressor().fit(X, y, **options)
    assert model.engine_ == "krylov"
    later = 10 * model.path_.horizon
    assert later < np.inf
    exact = StopRegressor(engine="spectral", stop=model.rule_, schedule=model.schedule_)
    exact.fit(X, y, **options)
    assert_close(model.path_.predict(X, later), exact.path_.predict(X, later), 1e-9)
    np.testing.assert_allclose(model.path_.held_out(later), exact.path_.held_out(later))
    least_squares = np.linalg.lstsq(np.column_stack([X.toarray(), np.ones(len(y))]), y)[0]
    assert_close(model.path_.coef(np.inf), least_squares[:-1].T, 1e-8)


def test_showing_or_compacting_it_decomposes_nothing(table):
    model = StopRegressor().fit(*table)
    assert "coef_" in dir(model)
    assert model._repr_html_()
    assert not hasattr(model.compact(), "alpha_")
    assert len(pickle.dumps(model.compact())) < 1.2 * model.coef_.nbytes + 12_000
    assert len(pickle.dumps(model)) < 8 * 1_010**2


def test_it_is_saved_although_the_decomposition_would_not_fit(table, tmp_path):
    X, y = table
    save(model := StopRegressor(memory_limit=4e7).fit(X, y), tmp_path / "model")
    assert not hasattr(model, "alpha_")
    assert_close(load(tmp_path / "model").predict(X), model.predict(X), 1e-12)
