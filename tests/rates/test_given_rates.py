"""Rates that the user gives, against a literal loop and against scaling the columns by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.base import clone, is_classifier
from sklearn.gaussian_process.kernels import Matern

from stopwise import KernelStopClassifier, KernelStopRegressor, StopClassifier, StopRegressor
from stopwise.losses import Huber
from stopwise.schedules import Constant
from tests.oracles import outputs

RATES = np.array([2.0, 0.0, 0.3, 1.0, 5.0])
MODELS = [
    StopRegressor(),
    StopRegressor(engine="krylov", stop="cv"),
    StopRegressor(stop="gcv", ridge=0.1, fit_intercept=False),
    StopRegressor(loss=Huber(1.0)),
    StopClassifier(),
    KernelStopRegressor(),
    KernelStopRegressor(kernel="laplacian", gamma="search"),
    KernelStopRegressor(kernel="polynomial", n_centers=30),
    KernelStopClassifier(kernel="matern"),
]


def make(model=None, n_rows=80, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 5)) + np.array([0, 1, 3, 0, 0])
    y = X @ [1, 2, -1, 0, 0.5] + rng.standard_normal(n_rows)
    return X, np.digitize(y, [-2, 0]) if model is not None and is_classifier(model) else y


def test_each_coefficient_descends_at_its_own_rate():
    (X, y), coef = make(), np.array([0.5, 0, 0, -1, 0])
    model = StopRegressor(feature_rates=RATES, schedule=Constant(0.02), stop=40)
    model.fit(X, y, coef_init=coef)
    centred = X - X.mean(axis=0)
    for step in range(1, 41):
        coef = coef - 0.02 * RATES * (centred.T @ (centred @ coef - y)) / len(y)
        assert_allclose(model.path_.coef(step), coef, atol=1e-10)
    assert_allclose(model.coef_, coef, atol=1e-10)
    assert_allclose(model.intercept_, np.mean(y - X @ coef))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_rates_act_as_scaling_the_columns(model, form):
    (X, y), (new, _) = make(model), make(seed=1)
    rated = clone(model).set_params(feature_rates=RATES).fit(form(X), y)
    by_hand = clone(model).fit(form(X * RATES**0.5), y)
    assert_allclose(outputs(rated, form(new)), outputs(by_hand, new * RATES**0.5), atol=1e-7)
    assert_allclose(rated.held_out_predictions_, by_hand.held_out_predictions_, atol=1e-7)
    assert_array_equal(rated.feature_rates_, RATES)
    if hasattr(rated, "coef_"):
        assert_allclose(rated.coef_, by_hand.coef_ * RATES**0.5, atol=1e-7)
        assert not rated.coef_[..., 1].any()


def test_the_other_rows_of_a_fit_are_scaled_too():
    (X, y), (new, new_y), roots = make(), make(seed=1), RATES**0.5
    for name, others in ("X_val", {"y_val": new_y}), ("X_target", {}):
        rated = StopRegressor(feature_rates=RATES).fit(X, y, **{name: new}, **others)
        by_hand = StopRegressor().fit(X * roots, y, **{name: new * roots}, **others)
        assert_allclose(rated.predict(new), by_hand.predict(new * roots), atol=1e-8)


def test_an_operator_takes_rates():
    X, y = make()
    model = StopRegressor(feature_rates=RATES, stop=300, schedule=Constant(0.01))
    assert_allclose(clone(model).fit(aslinearoperator(X), y).coef_, model.fit(X, y).coef_, 1e-6)


def test_groups_are_ordered_by_first_appearance():
    X, y = make()
    grouped = StopRegressor(feature_rates=[3, 0.5, 1], feature_groups=list("zazma")).fit(X, y)
    by_column = StopRegressor(feature_rates=[3, 0.5, 3, 1, 0.5]).fit(X, y)
    assert_array_equal(grouped.coef_, by_column.coef_)
    assert_array_equal(grouped.feature_rates_, [3, 0.5, 1])
    assert_allclose(grouped.predict_groups(X)[1], X[:, [1, 4]] @ grouped.coef_[[1, 4]])


def test_without_rates_they_are_all_one():
    assert_array_equal(StopRegressor().fit(*make()).feature_rates_, np.ones(5))
    assert_array_equal(
        StopRegressor(feature_groups=[7, 7, 2, 2, 7]).fit(*make()).feature_rates_, [1, 1]
    )


def test_the_additive_kernel_is_a_weighted_sum_of_matern_kernels():
    (X, y), (new, _) = make(), make(seed=1)
    X[:, 3] = X[:, 3].round()

    def kernel(A, B):
        one = Matern(length_scale=(2 * 0.3) ** -0.5, nu=1.5)
        return sum(rate * one(A[:, [j]], B[:, [j]]) for j, rate in enumerate(RATES))

    model = KernelStopRegressor(kernel="additive", gamma=0.3, feature_rates=RATES).fit(X, y)
    peer = KernelStopRegressor(kernel="precomputed").fit(kernel(X, X), y)
    assert_allclose(model.predict(new), peer.predict(kernel(new, X)), atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_dropped_column_does_not_set_the_additive_kernels_gamma(form):
    X, y = make()
    wider = form(np.column_stack([X, 1000.0 * np.arange(len(X))]))
    model = KernelStopRegressor(kernel="additive", feature_rates=[1, 1, 1, 1, 1, 0]).fit(wider, y)
    without = KernelStopRegressor(kernel="additive").fit(X, y)
    assert model.gamma_ == pytest.approx(1 / X.var(axis=0).mean())
    assert_allclose(model.predict(wider), without.predict(X), atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_a_columns_mean_changes_nothing_for_the_additive_kernel():
    X, y = make()
    moved, model = X + np.array([2000, 0, 0, 0, 0]), KernelStopRegressor(kernel="additive")
    assert_allclose(model.fit(moved, y).predict(moved), model.fit(X, y).predict(X), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.float32])
@pytest.mark.parametrize(
    ("model", "n_targets"),
    [
        (StopRegressor(), 0),
        (StopRegressor(feature_rates="learn"), 2),
        (StopClassifier(feature_rates=[1, 2, 0]), 0),
        (KernelStopRegressor(kernel="additive", feature_rates="learn"), 2),
        (KernelStopRegressor(kernel="additive", n_centers=20), 0),
        (KernelStopClassifier(kernel="additive"), 0),
    ],
    ids=repr,
)
def test_the_groups_shares_add_up(model, n_targets, form):
    X, y = make(model)
    y = np.column_stack([y, X[:, 3] + y / 3]) if n_targets else y
    model = clone(model).set_params(feature_groups=[0, 1, 1, 2, 0]).fit(X := form(X), y)
    shares, whole = model.predict_groups(X), outputs(model, X)
    assert (shares.shape, shares.dtype) == ((3, *whole.shape), whole.dtype)
    assert_allclose(shares.sum(axis=0) + model.intercept_, whole, atol=1e-4)


def test_an_additive_models_curves_are_those_of_the_truth():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (300, 4))
    curves = np.array([np.sin(2 * X[:, 0]), np.abs(X[:, 1]), 0 * X[:, 2], 0 * X[:, 3]])
    y = curves.sum(axis=0) + rng.normal(0, 0.2, 300)
    model = KernelStopRegressor(kernel="additive", feature_rates="learn").fit(X, y)
    assert np.std(model.predict_groups(X) - curves, axis=1).max() < 0.06
    assert not hasattr(KernelStopRegressor(), "predict_groups")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"feature_rates": [1, 1, -1, 1, 1]}, "feature_rates must be finite and not negative"),
        ({"feature_rates": [1, 1, np.nan, 1, 1]}, "feature_rates .* at index 2"),
        ({"feature_rates": [1, 1, np.inf, 1, 1]}, "feature_rates must be finite"),
        ({"feature_rates": np.zeros(5)}, "feature_rates are all zero"),
        ({"feature_rates": [1, 2]}, "feature_rates .* each of the 5 columns"),
        ({"feature_rates": np.ones(5), "feature_groups": list("aabbb")}, "each of the 2 groups"),
        ({"feature_rates": "auto"}, "feature_rates must be None, 'learn'"),
        ({"feature_rates": [[1], [1, 2]]}, "feature_rates must be None, 'learn'"),
        ({"feature_rates": 2.0}, "feature_rates must be None, 'learn'"),
        ({"feature_groups": [0, 1]}, "feature_groups must have one label for each of the 5"),
        ({"feature_groups": [0, 1, None, 1, 1]}, "feature_groups must be text or numbers"),
        ({"feature_groups": [0, 1, np.nan, 1, 1]}, "got nan for column 2"),
        ({"feature_rates": "learn", "stop": "loo"}, "Use stop='auto', 'cv' or 'validation'"),
        ({"feature_rates": "learn", "stop": "gcv"}, "would judge the rates on the rows"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        StopRegressor(**params).fit(*make())


def test_rates_are_refused_where_they_cannot_work():
    X, y = make()
    with pytest.raises(ValueError, match="Pass the features with a named kernel"):
        KernelStopRegressor(kernel="precomputed", feature_rates="learn").fit(X @ X.T, y)
    with pytest.raises(ValueError, match="Give an array of rates, or X as a dense"):
        StopRegressor(feature_rates="learn").fit(aslinearoperator(X), y)
    with pytest.raises(ValueError, match="Leave coef_init out"):
        StopRegressor(feature_rates="learn").fit(X, y, coef_init=np.ones(5))
    with pytest.raises(ValueError, match="each of the 5 columns"):
        StopRegressor(feature_rates=[1, 2]).partial_fit(X, y)
