"""The warning that the rule chose step 0."""

import numpy as np
import pytest

from stopwise import (
    KernelStopClassifier,
    KernelStopRegressor,
    StopClassifier,
    StopRegressor,
    losses,
)

# Both targets occur equally often at each x, so x says nothing.
X, Y = np.repeat(np.arange(10.0), 2)[:, None], np.arange(20) % 2


def codes(model):
    return [diagnostic.code for diagnostic in model.diagnostics_]


def test_the_count_is_that_of_the_targets_with_no_coefficient():
    generator = np.random.default_rng(0)
    X = generator.standard_normal((300, 100))
    y = 0.025 * X.sum(axis=1, keepdims=True) + generator.standard_normal((300, 200))
    with pytest.warns(UserWarning, match="constant for 37 of 200 targets"):
        model = StopRegressor().fit(X, y)
    assert np.count_nonzero(~model.coef_.any(axis=1)) == 37


@pytest.mark.parametrize(
    "model",
    [
        StopRegressor(),
        StopRegressor(engine="krylov"),
        StopRegressor(stop="plugin"),
        StopRegressor(loss=losses.Huber(1.0)),
        KernelStopRegressor(),
        StopClassifier(cv=4),
        KernelStopClassifier(),
    ],
)
def test_every_estimator_and_engine_says_so(model):
    with pytest.warns(UserWarning, match="The model is a constant: "):
        model.fit(X, Y)
    assert codes(model) == ["constant_model"]
    assert np.ptp(model.predict(X)) == 0


def test_a_shared_stop_counts_every_target():
    with pytest.warns(UserWarning, match="constant for 2 of 2 targets"):
        StopRegressor(per_target=False).fit(X, np.column_stack([Y, -Y]))


def test_a_stream_says_so_when_it_is_solved():
    model = StopRegressor().partial_fit(X, Y)
    with pytest.warns(UserWarning, match="The model is a constant"):
        model.predict(X)


def test_nothing_is_said_of_a_chosen_step_a_start_or_a_constant_target():
    assert codes(StopRegressor(stop=0).fit(X, Y)) == []
    assert codes(StopRegressor().fit(X, Y + X[:, 0], coef_init=[1.0])) == []
    assert codes(StopRegressor().fit(X, np.full(20, 0.1))) == []
