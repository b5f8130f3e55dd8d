"""pandas arguments whose index has the same labels as that of X, in another order."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from stopwise import (
    KernelStopClassifier,
    StopRegressor,
    TableClassifier,
    TableRegressor,
    schedules,
    theory,
)

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(60, 2)), columns=["a", "b"])
Y = (X.a + RNG.normal(0, 0.3, 60) > 0).astype(int)
OTHERS = {"y": Y, "sample_weight": X.b.abs() + 1, "groups": pd.Series(np.arange(60) % 6)}
MODELS = [
    StopRegressor(),
    KernelStopClassifier(),
    TableRegressor(models=["linear"]),
    TableClassifier(models=["linear"]),
]
SCHEDULE = schedules.Constant(0.1)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("name", OTHERS)
def test_fit_and_score_name_the_argument_and_both_remedies(model, name):
    given, message = (
        OTHERS | {name: OTHERS[name][::-1]},
        rf"index of {name}.*loc\[X.index\].*to_numpy",
    )
    with pytest.raises(ValueError, match=message):
        model.fit(X, **given)
    if given.pop("groups") is OTHERS["groups"]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, Y).score(X, **given)


@pytest.mark.parametrize(
    "call",
    [
        lambda y: StopRegressor().partial_fit(X, y),
        lambda y: StopRegressor().fit(X, y.to_frame()),
        lambda y: StopRegressor().fit(X, Y, X_val=X, y_val=y),
        lambda y: StopRegressor().fit(X.to_numpy(), Y, y + 1),
        lambda y: StopRegressor().fit(X.set_axis(range(100, 160)), Y, y + 1),
        lambda y: TableRegressor().fit(dict(X.items()), y),
        lambda y: TableRegressor().fit(X, Y, times=y),
        lambda y: theory.trajectory(X, y, SCHEDULE),
        lambda y: theory.Risk.from_data(X, y),
        lambda y: theory.forecast(X, y, SCHEDULE, 5),
        lambda y: theory.forecast(X, Y, SCHEDULE, 5, X_test=X, y_test=y),
    ],
)
def test_every_other_way_in_refuses_it(call):
    with pytest.raises(ValueError, match="another order"):
        call(Y[::-1])


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(60) // 2),
        pd.Index([*range(58), "x", None]),
        pd.date_range("2024", periods=60),
        pd.MultiIndex.from_product([range(6), range(10)]),
        pd.CategoricalIndex(list("abc") * 20),
    ],
    ids=lambda index: type(index).__name__,
)
def test_only_the_same_labels_in_another_order_are_refused(index):
    rows, expected = X.set_axis(index), StopRegressor().fit(X, Y).coef_
    with pytest.raises(ValueError, match="another order"):
        StopRegressor().fit(rows, Y.set_axis(index[::-1]))
    for y in Y.set_axis(index), Y.set_axis(range(100, 160)), Y.to_numpy():
        assert_array_equal(StopRegressor().fit(rows, y).coef_, expected)


def test_values_for_the_columns_in_another_order_are_refused():
    values = pd.Series({"b": 1.0, "a": 2.0})
    for params in {"feature_rates": values}, {"feature_groups": values}:
        for fit in StopRegressor(**params).fit, StopRegressor(**params).partial_fit:
            with pytest.raises(ValueError, match="columns in another order"):
                fit(X, Y)
    with pytest.raises(ValueError, match=r"coef_init\[X.columns\]"):
        StopRegressor().fit(X, Y, coef_init=values)
