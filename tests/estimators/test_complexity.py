"""Effective degrees of freedom and the nearest alpha, against smoother matrices."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from stopwise import KernelStopRegressor, StopRegressor
from stopwise.schedules import Constant
from tests.oracles import descend, make_data


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("shape", ["tall", "wide", "deficient"])
@pytest.mark.parametrize("ridge", [0, 0.02])
def test_an_average_of_iterates_has_the_trace_of_its_smoother_as_does_its_ridge(shape, ridge):
    X, y, weights = make_data(shape)
    model = StopRegressor(schedule=Constant(0.5, relative=True), ridge=ridge).fit(X, y, weights)
    identity, rounding = np.eye(len(X)), len(X) ** 2 * np.finfo(float).eps
    for target, step_weights in enumerate(model.step_weights_.T):
        trace = 0
        for step, weight in zip(model.path_.steps, step_weights, strict=True):
            if weight:
                rates = model.schedule_.rates(step)
                coef, intercept = descend(X, identity, rates, weights, ridge)
                trace += weight * (np.trace(X @ coef + intercept) - 1)
        assert_allclose(model.effective_dof_[target], trace, atol=rounding)
        peer = Ridge(alpha=min(model.alpha_[target], 1e300), solver="svd").fit(X, identity, weights)
        assert_allclose(np.trace(peer.predict(X)) - 1, trace, atol=rounding)


def test_a_kernel_has_the_alpha_of_kernel_ridge():
    X, y, _ = make_data("tall", n_targets=1)
    model = KernelStopRegressor(stop=5000, gamma=0.5, fit_intercept=False).fit(X, y[:, 0])
    peer = KernelRidge(alpha=model.alpha_, kernel="rbf", gamma=0.5).fit(X, np.eye(len(X)))
    assert_allclose(np.trace(peer.predict(X)), model.effective_dof_)


@pytest.mark.parametrize(
    ("stop", "dof", "alpha"),
    [(0, 0, math.inf), (2, 0.75, 5 / 3), (100, 1, 5 * 0.5**100), (math.inf, 1, 0)],
)
def test_one_column_is_exactly_a_ridge(four_rows, stop, dof, alpha):
    model = StopRegressor(stop=stop, schedule=Constant(0.4)).fit(*four_rows)
    assert_allclose([model.effective_dof_, model.alpha_], [dof, alpha])


def test_the_limit_under_a_ridge_is_that_ridge():
    X, y, weights = make_data("wide")
    model = StopRegressor(stop=math.inf, ridge=0.3).fit(X, y, weights)
    assert_allclose(model.alpha_, [0.3 * weights.sum()] * 2)


def test_the_krylov_engine_says_that_it_cannot(four_rows):
    model = StopRegressor(engine="krylov").fit(*four_rows)
    for name in "alpha_", "effective_dof_":
        with pytest.raises(AttributeError, match=f"{name} needs.*engine='spectral'"):
            getattr(model, name)
