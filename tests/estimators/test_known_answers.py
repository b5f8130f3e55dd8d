"""Small inputs whose answers can be worked out by hand, in every engine and input form."""

import math
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut

from stopwise import KernelStopRegressor, StopRegressor
from stopwise.schedules import Constant, Explicit, Flow

pytestmark = pytest.mark.filterwarnings("ignore:The held-out error was still falling")


@pytest.fixture(params=["spectral", "krylov"])
def engine(request):
    return request.param


@pytest.fixture(params=[np.asarray, sparse.csr_array])
def form(request):
    return request.param


@pytest.fixture(params=[StopRegressor, partial(KernelStopRegressor, kernel="linear")])
def linear(request, engine):
    return partial(request.param, engine=engine, schedule=Constant(0.4), average=False)


def kernels(*names):
    return [partial(KernelStopRegressor, kernel=name) for name in names]


def line(model):
    """Return the intercept and slope of a fit to one column."""
    at_zero, at_one = model.predict([[0.0], [1.0]])
    return at_zero, at_one - at_zero


def test_weights_are_repeated_rows(linear, form, four_rows):
    (X, y), counts = four_rows, [1, 2, 0, 3]
    for data in (form(X), y, counts), (form(X.repeat(counts, axis=0)), y.repeat(counts)):
        assert_allclose(line(linear(stop=2).fit(*data)), [16751 / 9720, 2159 / 1620])


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])
def test_a_row_of_zero_weight_changes_nothing(estimator, engine, form, four_rows):
    X, y = four_rows
    plain = estimator(engine=engine).fit(form(X), y)
    padded = estimator(engine=engine).fit(form(np.r_[[[100]], X]), [1e6, *y], [0, 1, 1, 1, 1])
    assert padded.stop_ == plain.stop_
    assert_allclose(padded.schedule_.rate, plain.schedule_.rate)
    assert_allclose(padded.predict(X), plain.predict(X), rtol=1e-6)


@pytest.mark.parametrize("level", [0, 100])
def test_held_out_predictions_are_in_the_units_of_y(linear, form, four_rows, level):
    X, y = four_rows
    expected = np.array([2.28, 2.142716, 4.272263, 2.462222]) + level
    for params in {"cv": LeaveOneOut()}, {"stop": "loo", "engine": "spectral"}:
        path = linear(**params).fit(form(X), y + level).path_
        assert_allclose(path.held_out(2), expected, rtol=0, atol=1e-6)
        assert_allclose(path.losses[:3], [6.222222, 5.467215, 5.013097], rtol=1e-6)


def test_groups(linear, form, four_rows):
    X, y = four_rows
    for cv in LeaveOneGroupOut(), None, 2:
        model = linear(cv=cv).fit(form(X), y, groups=["a", "a", "b", "b"])
        assert_allclose(model.path_.losses[:3], [6.5, 4.125, 2.71425])


def test_a_validation_set_returns_its_best_iterate(linear, form, four_rows):
    X, y = four_rows
    for average in False, True:
        model = linear(average=average)
        model.fit(form(X), y, X_val=form([[0.0], [3]]), y_val=[1.425, 4.575])
        assert model.stop_ == 2
        assert_allclose(line(model), [1.425, 1.05])
        assert np.isnan(model.held_out_predictions_).all()


@pytest.mark.parametrize(("stop", "expected"), [(2, 0.525), (1e15, 0.7), (10**30, 0.7)])
def test_collinear_columns_share_the_slope(engine, form, four_rows, stop, expected):
    X, y = four_rows
    model = StopRegressor(stop=stop, schedule=Constant(0.2), engine=engine)
    assert_allclose(model.fit(form(np.c_[X, X]), y).coef_, [expected] * 2)


@pytest.mark.parametrize("convert", [np.int64, np.uint8, np.ndarray.tolist])
def test_integers_and_lists(linear, four_rows, convert):
    assert_allclose(line(linear(stop=2).fit(*map(convert, four_rows))), [1.425, 1.05])


@pytest.mark.parametrize("offset", [np.float64(1e9), np.float32(1e7)])
def test_large_offsets(linear, form, four_rows, offset):
    X, y = four_rows
    model = linear(stop=2).fit(form(X.astype(offset.dtype) + offset), y)
    assert_allclose(model.predict(form(X + offset)), 1.425 + 1.05 * X[:, 0], rtol=1e-12)


@pytest.mark.parametrize("offset", [np.float64(1e9), np.float32(1e4)])
def test_kernel_offsets(engine, form, four_rows, offset):
    X = form(four_rows[0].astype(offset.dtype) + offset)
    # One step of size n towards the first unit vector predicts the kernel's first row.
    model = KernelStopRegressor(gamma=1, stop=1, schedule=Constant(4.0), fit_intercept=False)
    row = model.set_params(engine=engine).fit(X, [1, 0, 0, 0]).predict(X)
    assert_allclose(row, [1, 0.367879, 0.018316, 0.000123], atol=1e-6)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize(
    "estimator", [StopRegressor, *kernels("rbf", "laplacian", "matern", "ntk")]
)
@pytest.mark.parametrize("unit", [1e3, 1e-6])
def test_feature_units(estimator, engine, form, four_rows, unit):
    X, y = four_rows
    plain, scaled = (estimator(engine=engine).fit(form(X * u), y) for u in (1, unit))
    assert scaled.stop_ == plain.stop_
    assert_allclose(scaled.predict(X * unit), plain.predict(X), rtol=1e-6)


def test_divergence_names_the_largest_stable_rate(linear, four_rows):
    with pytest.raises(ValueError, match=r"diverges.*below 1\.6\b"):
        linear(stop=2, schedule=Constant(2.0)).fit(*four_rows)
    for rate in 2.0, 1.5:
        for params in {"cv": LeaveOneOut()}, {"stop": "loo", "engine": "spectral"}:
            with pytest.raises(ValueError, match=r"diverges.*below 1\.285714"):
                linear(schedule=Constant(rate), **params).fit(*four_rows)
    model = linear(stop=2, schedule=Constant(1.5)).fit(*four_rows)
    assert_allclose(line(model)[1], 1.4 * (1 - 0.875**2))


def test_one_heavy_row_lowers_the_default_rate(linear, four_rows):
    model = linear(schedule=None, cv=None).fit(*four_rows, [1, 1, 1, 1e4])
    assert model.schedule_.rate * np.var([0, 1, 2]) < 1
    assert_allclose(model.path_.held_out(math.inf)[3], 3.0)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("stop", [2, "auto"])
def test_kernel_intercept(engine, four_rows, stop):
    X, y = four_rows
    low, high = (KernelStopRegressor(stop=stop, engine=engine).fit(X, y + c) for c in (0, 1000))
    assert_allclose(high.predict([[1.5], [100]]) - low.predict([[1.5], [100]]), 1000)


@pytest.mark.parametrize("stop", [1, 3, 1e15, math.inf])
def test_singular_kernel(engine, stop):
    model = KernelStopRegressor(
        kernel="precomputed", stop=stop, schedule=Constant(0.5), fit_intercept=False, engine=engine
    )
    K = np.ones((3, 3))
    assert_allclose(model.fit(K, [1, 2, 3]).predict(K), 2 * (1 - 0.5**stop))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("y", [[1, 2], [1, 1]])
def test_indefinite_kernel(engine, intercept, y):
    model = KernelStopRegressor(kernel="precomputed", fit_intercept=intercept, engine=engine)
    with pytest.raises(ValueError, match="indefinite"):
        model.fit([[1, 2], [2, 1]], y)


def test_listed_steps_and_flow(linear, four_rows):
    slopes = [
        line(linear(stop=k, schedule=Explicit([0.4, 0.2, 0.8])).fit(*four_rows)) for k in (1, 2, 3)
    ]
    assert_allclose(np.array(slopes)[:, 1], [0.7, 0.875, 1.4])
    assert_allclose(
        line(linear(stop=2, schedule=Flow(0.4)).fit(*four_rows))[1], 0.884969, rtol=1e-6
    )


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("estimator", [StopRegressor, *kernels("rbf", "linear")])
@pytest.mark.parametrize("stop", ["auto", "cv", math.inf])
@pytest.mark.parametrize("n_columns", [2, 9])
class TestDegenerateInput:
    def test_constant_columns(self, estimator, engine, form, stop, n_columns):
        X, y = np.full((7, n_columns), 0.1), np.arange(7.0)
        for ridge in 0, 1e-3:
            model = estimator(stop=stop, engine=engine, ridge=ridge)
            assert_allclose(model.fit(form(X), y, np.arange(1, 8)).predict(X + 1), 4)
            assert model.stop_ == (stop if stop == math.inf else 0)

    def test_one_constant_target_among_others(self, estimator, engine, form, stop, n_columns):
        X = 1e-3 * np.random.default_rng(0).random((7, n_columns))
        y = np.c_[X[:, 0], np.ones(7)]
        model = estimator(stop=stop, engine=engine, per_target=False)
        together = model.fit(form(X), y).predict(X)
        assert_allclose(together, np.c_[model.fit(form(X), y[:, 0]).predict(X), y[:, 1]], rtol=1e-5)

    def test_constant_target(self, estimator, engine, form, stop, n_columns):
        X = np.random.default_rng(0).random((7, n_columns))
        model = estimator(stop=stop, engine=engine).fit(form(X), np.full(7, 0.1))
        assert model.stop_ == (stop if stop == math.inf else 0)
        assert_allclose(model.predict(X + 1), 0.1, rtol=0)

    def test_two_rows(self, estimator, engine, form, stop, n_columns):
        X = np.random.default_rng(0).random((2, n_columns))
        model = estimator(stop=stop, engine=engine).fit(form(X), [1, 3])
        assert_allclose(model.predict(X), [1, 3] if stop == math.inf else [2, 2])


@pytest.mark.parametrize("schedule", [None, Constant(1.5, relative=True)])
def test_a_ridge_shrinks_a_start_that_constant_columns_leave_alone(engine, schedule):
    model = StopRegressor(engine=engine, ridge=0.1, schedule=schedule)
    path = model.fit(np.ones((6, 2)), np.arange(6), coef_init=[1, 2]).path_
    assert_allclose(path.coef(3), (1 - 0.1 * model.schedule_.rate) ** 3 * np.array([1, 2]))


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_a_path_on_which_no_time_passes(engine, four_rows):
    model = StopRegressor(engine=engine, schedule=Explicit([0, 0.4]), max_steps=1)
    assert_allclose(model.fit(*four_rows).predict([[9]]), 3)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("seed", range(5))
def test_a_fold_of_identical_rows_learns_nothing(engine, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((2, 2))[[0, 0, 0, 1]], rng.standard_normal(4)
    model = StopRegressor(engine=engine, cv=[([0, 1, 2], [3])])
    assert_allclose(
        model.fit(X, y, [1, 2, 3, 9]).path_.held_out(math.inf)[3], y[:3] @ [1, 2, 3] / 6
    )
