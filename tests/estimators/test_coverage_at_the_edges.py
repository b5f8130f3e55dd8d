"""Intervals where targets have ties or a limit, and sets where a class is rare."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stopwise import StopClassifier, StopRegressor, TableClassifier, TableRegressor, load, save
from stopwise._solve.calibration import Forecasts
from stopwise._solve.residuals import Residuals


def claims(n_rows, seed, limit, sign):
    """Three quarters of the targets are at the limit."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    amounts = (X[:, 0] + rng.normal(0, 0.3, n_rows) > 0.7) * rng.gamma(4, 50, n_rows)
    return X, limit + sign * amounts


@pytest.mark.parametrize(("limit", "sign"), [(0, 1), (0.1, 1), (1 / 3, -1)])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("model", "dtype"),
    [
        (TableRegressor(models=["linear"]), float),
        (StopRegressor(intervals="adaptive"), float),
        (StopRegressor(intervals="adaptive"), np.float32),
    ],
    ids=repr,
)
def test_rows_at_the_limit_are_covered(model, dtype, seed, limit, sign):
    (X, y), (new, truth) = claims(400, seed, limit, sign), claims(2_000, 9, limit, sign)
    lower, upper = model.fit(X.astype(dtype), y).predict_interval(new.astype(dtype))
    bound = (lower if sign > 0 else upper).astype(float)
    is_near = np.abs(bound - limit) < 1e-6
    assert is_near.mean() > 0.2
    assert np.all(sign * bound[is_near] <= sign * limit)
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.85


def test_a_file_of_format_2_gets_its_limit_back():
    """Commit 7a24910 wrote this model of `claims`, with a lowest target just above zero."""
    model = load(Path(__file__).parents[1] / "storage" / "rounded_limit.stopwise")
    assert model.predict_interval([[0.5, 0, 0]])[0] == 0


def test_a_limit_beside_a_round_number_is_loaded_as_it_was_saved(tmp_path):
    X, y = claims(400, 0, 0.1 + 0.2, -1)
    model = TableRegressor(models=["linear"]).fit(X, y)
    save(model, tmp_path / "model")
    lower, upper = load(tmp_path / "model").predict_interval(X)
    assert 0.1 + 0.2 in upper
    assert np.array_equal((lower, upper), model.predict_interval(X))


def test_counts_come_back_exactly_from_rates():
    counts, exposure = np.arange(1.0, 500), np.full(499, 0.7)
    rates = Forecasts.of((counts / exposure)[None], counts[None], exposure)
    assert np.array_equal(rates.in_counts(exposure).targets[0], counts)


def test_a_bound_that_equals_many_targets_holds_them():
    """With validation rows, every row of a category has the same prediction as a new one."""
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.integers(2, size=(900, 1))
        y = 0.7 * X[:, 0] + 0.1 * rng.integers(3, size=900)
        model = StopRegressor(average=False).fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])
        lower, upper = model.predict_interval(X[300:], 0.75)
        assert np.mean((lower <= y[300:]) & (y[300:] <= upper)) >= 0.75


@pytest.mark.parametrize(
    "model",
    [StopClassifier(), StopClassifier(class_weight="balanced"), TableClassifier(models=["linear"])],
    ids=repr,
)
def test_sets_cover_every_class_and_none_is_empty(model, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(24_000, 3)))
    y = np.argmax(X.to_numpy() + np.array([3, 2, 0]) + rng.gumbel(size=X.shape), axis=1)
    assert np.mean(y == 2) < 0.07
    save(model.fit(X[:4_000], y[:4_000]), tmp_path / "model")
    sets = load(tmp_path / "model").predict_set(X[4_000:])
    for label in range(3):
        error = np.sqrt(0.09 / np.sum(y[:4_000] == label))
        assert 0.9 - 3 * error < sets[y[4_000:] == label, label].mean() < 0.97
    assert model.predict_set(X, 0.2).any(axis=1).all()


def test_classes_with_too_few_rows_share_a_threshold():
    def radii(*sizes):
        classes = np.repeat(range(len(sizes)), list(map(len, sizes)))
        own = Residuals(np.concatenate(sizes)[None], None, len(classes), classes)
        return own.class_radii(0.9, len(sizes)).tolist()

    common = np.arange(1.0, 100)
    assert radii(common, np.arange(200.0, 205), np.arange(300.0, 315) - 100) == [90, 204, 214]
    assert radii(common, np.arange(200.0, 205), np.arange(300.0, 305), []) == [90, 304, 304, 304]
    assert radii(common, [1.0, 2.0]) == [90, 90]
