import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold

from stopwise import KernelStopRegressor, StopRegressor
from stopwise.schedules import Constant, Cosine, Cyclic, Explicit, Polynomial
from tests.oracles import make_data

X, Y, WEIGHTS = make_data("tall")
for array in X, Y, WEIGHTS:
    array.setflags(write=False)


def spoilt(array, value):
    copy = array.copy()
    copy[3] = value
    return copy


@pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])
@pytest.mark.parametrize(
    ("params", "arguments", "cause"),
    [
        ({}, {"X": spoilt(X, np.nan)}, "X contains NaN"),
        ({}, {"X": sparse.csr_array(spoilt(X, np.inf))}, "X contains infinity"),
        ({}, {"y": spoilt(Y, np.nan)}, "y contains NaN"),
        ({}, {"X": X[:0], "y": Y[:0]}, "0 sample"),
        ({}, {"X": X[:1], "y": Y[:1]}, "1 sample"),
        ({}, {"y": Y[1:]}, "inconsistent numbers of samples"),
        ({}, {"y": Y * 1e200}, "Rescale"),
        ({}, {"X": X * 1e200}, "Rescale"),
        ({}, {"X": X * 1e-200}, "Rescale"),
        ({}, {"sample_weight": spoilt(WEIGHTS, -1)}, "negative at row 3"),
        ({}, {"sample_weight": spoilt(WEIGHTS, np.nan)}, "sample_weight contains NaN"),
        ({}, {"sample_weight": spoilt(WEIGHTS, 1e20)}, "row 3 outweighs"),
        ({}, {"sample_weight": 0 * WEIGHTS}, "zero"),
        ({}, {"sample_weight": WEIGHTS[1:]}, "each of the 40 rows"),
        ({}, {"groups": ["a", None] * 20}, "mixes text"),
        ({}, {"coef_init": np.full(7, 1e200)}, "Rescale"),
        ({"stop": [1, 2], "per_target": False}, {}, "one stop for all"),
        ({"max_steps": np.array([3, 4])}, {}, "max_steps"),
        ({}, {"groups": [1, 2]}, "each of the 40 rows"),
        ({}, {"groups": np.zeros(40)}, "single group"),
        ({}, {"X_val": X}, "both X_val and y_val"),
        ({}, {"X_val": X, "y_val": Y[:, 0]}, "y_val has 1 target"),
        ({}, {"X_val": spoilt(X, np.nan), "y_val": Y}, "X_val.*NaN"),
        ({}, {"coef_init": np.zeros(3)}, "coef_init must have shape"),
        ({"stop": "validation"}, {}, "needs X_val"),
        ({"stop": "loo"}, {"groups": np.arange(40) % 2}, "groups is for stop='cv'"),
        ({"cv": 3}, {"X_val": X, "y_val": Y}, "one way of choosing the stop"),
        ({"stop": "loo", "engine": "krylov"}, {}, "use stop='cv'"),
        ({"stop": "best"}, {}, "'auto', 'loo', 'cv', 'validation'"),
        ({"stop": -1}, {}, "stop must count steps"),
        ({"stop": 2.5}, {}, "stop must count steps"),
        ({"stop": None}, {}, "stop must count steps"),
        ({"stop": [1, 2, 3]}, {}, "each of the 2 target"),
        ({"stop": 9, "max_steps": 8}, {}, "past max_steps"),
        ({"stop": 9, "average": True}, {}, "average=True weighs"),
        ({"stop": 9, "schedule": Cosine(0.1, 8)}, {}, "last step is 8"),
        ({"schedule": 0.1}, {}, "Constant"),
        ({"schedule": Constant(2.0, relative=True), "stop": 5}, {}, "diverges"),
        ({"schedule": Polynomial(100, 1, relative=True)}, {}, "diverges"),
        ({"schedule": Cyclic(Explicit([9, 0.1], relative=True), 2)}, {}, "diverges"),
        ({"cv": 41}, {}, "greater than the number of samples"),
        ({"cv": [([], [1])]}, {}, "no training row"),
        ({"cv": [([0], [40])]}, {}, "40 rows"),
        ({"cv": KFold(2)}, {"sample_weight": np.arange(40) < 20}, "no training row"),
        ({"cv": []}, {}, "holds out no row"),
        ({"engine": "svd"}, {}, "'auto', 'spectral', 'krylov'"),
        ({"ridge": -1}, {}, "ridge"),
        ({"max_steps": 0}, {}, "max_steps"),
        ({"average": "yes"}, {}, "average"),
        ({"memory_limit": "1GB"}, {}, "in bytes"),
    ],
)
def test_the_cause_is_named_and_the_earlier_fit_survives(estimator, params, arguments, cause):
    model = estimator(stop=3).fit(X[:, :2], Y)
    before = model.predict(X[:, :2])
    with pytest.raises(ValueError, match=cause):
        model.set_params(**{"stop": "auto"} | params).fit(**{"X": X, "y": Y} | arguments)
    assert_array_equal(model.predict(X[:, :2]), before)


@pytest.mark.parametrize(
    ("params", "rows", "cause"),
    [
        ({"kernel": "gauss"}, X, "'rbf'"),
        ({"gamma": 0}, X, "gamma"),
        ({"kernel_params": {"nu": 1}}, X, "takes none"),
        ({"kernel": "matern", "kernel_params": {"nu": -1}}, X, "nu"),
        ({"kernel": "poly", "kernel_params": {"degree": 900}}, X * 9, "overflow"),
        ({"kernel": "precomputed"}, X, "square"),
        ({"kernel": "precomputed"}, np.triu(X @ X.T), "not symmetric"),
        ({"kernel": lambda a, b: np.sum(a * b)}, X, "every pair of rows"),
        ({"kernel": lambda a, b: np.nan * a @ b.T}, X, "NaN"),
        ({"kernel": lambda a, b: np.tanh(a @ b.T)}, X, "indefinite"),
        ({"kernel": lambda a, b: np.tanh(a @ b.T), "engine": "krylov"}, X, "indefinite"),
    ],
)
def test_bad_kernels(params, rows, cause):
    with pytest.raises(ValueError, match=cause):
        KernelStopRegressor(**params).fit(rows, Y)


@pytest.mark.parametrize("engine", ["spectral", "krylov"])
def test_one_huge_value_is_refused_wherever_it_is(engine):
    rows = np.random.default_rng(0).standard_normal((200, 3))
    rows[1, 0] = 1e100
    with pytest.raises(ValueError, match="Rescale"):
        StopRegressor(engine=engine).fit(rows, rows[:, 1])


def test_editing_the_coefficients_fails_rather_than_does_nothing():
    with pytest.raises(ValueError, match="read-only"):
        StopRegressor().fit(X, Y).coef_[0] = 0


def test_steps_past_the_path_are_refused():
    path = StopRegressor(stop=5, schedule=Cosine(0.1, 8)).fit(X, Y).path_
    with pytest.raises(ValueError, match="horizon, 8, because the schedule ends"):
        path.coef(9)


@pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])
def test_a_non_canonical_sparse_matrix_is_not_modified(estimator):
    data, columns = np.arange(1.0, 13), np.tile([2, 0, 2], 4)
    untidy = sparse.csr_matrix((data.copy(), columns.copy(), 3 * np.arange(5)))
    y = [1, 4, 2, 8]
    predictions = estimator(stop=99).fit(untidy, y).predict(untidy)
    assert_array_equal(untidy.data, data)
    assert_array_equal(untidy.indices, columns)
    dense = untidy.toarray()
    np.testing.assert_allclose(predictions, estimator(stop=99).fit(dense, y).predict(dense))
