import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, RepeatedKFold, StratifiedKFold, TimeSeriesSplit

import stopwise
from benchmarks.intervals import interval_score
from stopwise import KernelStopClassifier, KernelStopRegressor, StopClassifier, StopRegressor
from stopwise.losses import Huber


def draw(n, seed=0):
    """The noise is skewed. It grows with one column that the mean ignores, and with the mean."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, 3 * X[:, 0] + np.exp(0.3 * X[:, 0] + 0.6 * X[:, 1]) * (rng.exponential(size=n) - 1)


NEW, TRUTH = draw(6_000, seed=1)


def covered(bounds, y=TRUTH):
    return (bounds[0] <= y) & (y <= bounds[1])


def by_fifth(values, key):
    return np.array([own.mean() for own in np.array_split(values[np.argsort(key)], 5)])


@pytest.mark.parametrize(
    "model",
    [
        StopRegressor(),
        StopRegressor(cv=RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)),
        StopRegressor(loss=Huber(1.0)),
        StopRegressor(feature_rates="learn"),
        KernelStopRegressor(gamma=0.05, n_centers=100),
    ],
    ids=repr,
)
def test_they_cover_every_kind_of_row_and_are_lopsided(model):
    X, y = draw(2_000)
    constant = model.fit(X, y).predict_interval(NEW)
    predictions = model.predict(NEW)
    lower, upper = model.set_params(intervals="adaptive").fit(X, y).predict_interval(NEW)
    assert_allclose(model.predict(NEW), predictions)
    assert 0.88 < covered((lower, upper)).mean() < 0.93
    assert min(by_fifth(covered((lower, upper)), key).min() for key in NEW.T) > 0.8
    assert by_fifth(covered((lower, upper)), predictions).min() > 0.84
    assert by_fifth(covered(constant), NEW[:, 1]).min() < 0.8
    assert interval_score(TRUTH, lower, upper) < 0.8 * interval_score(TRUTH, *constant)
    assert np.median((upper - predictions) / (predictions - lower)) > 1.5


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("n", [40, 100, 300])
def test_a_spread_that_could_be_overfitted_still_covers(n):
    def measured(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n + 300, 25))
        y = 2 * X[:, 0] + rng.normal(size=len(X))
        model = StopRegressor(intervals="adaptive").fit(X[:n], y[:n])
        return covered(model.predict_interval(X[n:]), y[n:]).mean()

    assert 0.87 < np.mean(list(map(measured, range(25)))) < 0.94


def test_any_coverage_can_be_asked_for_and_more_is_wider():
    model = StopRegressor(intervals="adaptive").fit(*draw(1_500))
    inner = (model.predict(NEW),) * 2
    for coverage in 0.5, 0.8, 0.95, 0.99:
        outer = model.predict_interval(NEW, coverage)
        assert covered(outer).mean() == pytest.approx(coverage, abs=0.03)
        assert np.all((outer[0] <= inner[0]) & (inner[1] <= outer[1]))
        inner = outer
    with pytest.raises(ValueError, match="needs 1,999 held-out rows or more, but this model has"):
        model.predict_interval(NEW, 0.999)


@pytest.mark.parametrize(
    ("params", "arguments"),
    [
        ({}, {"X_val": NEW[:900], "y_val": TRUTH[:900]}),
        ({}, {"groups": np.arange(900) // 3}),
        ({}, {"sample_weight": np.arange(900) % 3}),
        ({"cv": TimeSeriesSplit()}, {}),
        ({"cv": KFold(3).split(np.zeros(900))}, {}),
    ],
)
def test_every_way_of_holding_rows_out(params, arguments):
    X, y = draw(900)
    model = StopRegressor(intervals="adaptive", **params).fit(sparse.csr_array(X), y, **arguments)
    lower, upper = model.predict_interval(NEW)
    assert 0.87 < covered((lower, upper)).mean() < 0.94
    assert np.std(upper - lower) > 0.1 * np.mean(upper - lower)


@pytest.mark.parametrize("rates", [None, "learn"])
def test_each_target_has_its_own_in_any_units(rates, tmp_path):
    X, y = draw(500)
    model = StopRegressor(intervals="adaptive", feature_rates=rates)
    lower, upper = model.fit(X, np.column_stack([y, 1e6 * y])).predict_interval(NEW)
    assert_allclose(1e6 * upper[:, 0], upper[:, 1], rtol=1e-3, atol=1e3)
    stopwise.save(model, tmp_path / "model")
    assert_allclose(stopwise.load(tmp_path / "model").predict_interval(NEW), (lower, upper))
    lazy = model.predict_interval(da.from_array(NEW, chunks=(2_500, 3)))
    assert_allclose([side.compute() for side in lazy], (lower, upper))


def test_a_precomputed_kernel_is_the_named_one():
    (X, y), params = draw(300), {"intervals": "adaptive"}
    named = KernelStopRegressor(gamma=0.1, **params).fit(X, y)
    given = KernelStopRegressor(kernel="precomputed", **params).fit(rbf_kernel(X, gamma=0.1), y)
    values = rbf_kernel(NEW[:50], X, gamma=0.1)
    assert_allclose(given.predict_interval(values), named.predict_interval(NEW[:50]), atol=1e-4)


@pytest.mark.parametrize("kind", ["constant", "adaptive"])
def test_counts_have_bounds_of_zero_or_more(kind):
    counts = np.random.default_rng(0).poisson(np.exp(NEW[:, 0] - 0.5))
    model = StopRegressor(loss="poisson", intervals=kind).fit(NEW[:2_000], counts[:2_000])
    lower, upper = model.predict_interval(NEW[2_000:])
    assert not lower[model.predict(NEW[2_000:]) < 1].any()
    assert lower.min() == 0
    assert 0.88 < covered((lower, upper), counts[2_000:]).mean() < 0.93


def test_exact_and_constant_targets_and_refusals():
    X, y = draw(100)
    for exact in X[:, 0], np.full(100, 3.0):
        model = StopRegressor(intervals="adaptive").fit(X, exact)
        assert_allclose(model.predict_interval(X), [exact, exact], atol=1e-6)
    with pytest.raises(ValueError, match="intervals must be one of 'constant', 'adaptive'"):
        StopRegressor(intervals=True).fit(X, y)
    with pytest.raises(ValueError, match="held none out"):
        StopRegressor(intervals="adaptive", stop=5).fit(X, y).predict_interval(X)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "model", [StopClassifier(), StopClassifier(loss="squared"), KernelStopClassifier()], ids=repr
)
def test_sets_of_classes_cover(model, n_classes, tmp_path):
    X, y = make_classification(4_600, 8, n_informative=5, n_classes=n_classes, random_state=0)
    model.fit(X[:600], np.array(list("abcd"))[y[:600]])
    for coverage in 0.7, 0.9, 0.97:
        sets = model.predict_set(X[600:], coverage)
        assert (sets.dtype, sets.shape) == (bool, (4_000, n_classes))
        errors = 3 * np.sqrt(coverage * (1 - coverage) * n_classes / 600)
        is_likeliest = model.predict(X[600:])[:, None] == model.classes_
        assert sets[is_likeliest].all()
        for label in range(n_classes):
            covered, alone = (own[y[600:] == label, label].mean() for own in (sets, is_likeliest))
            assert covered == pytest.approx(max(coverage, alone), abs=errors)
    stopwise.save(model, tmp_path / "model")
    assert np.array_equal(stopwise.load(tmp_path / "model").predict_set(X[600:], 0.97), sets)


def test_the_threshold_of_a_set_is_a_held_out_probability():
    X, y = make_classification(99, 6, random_state=0)
    model = StopClassifier(average=False).fit(X, y)
    own = 1 / (1 + np.exp((1 - 2 * y) * model.held_out_predictions_))
    new = np.random.default_rng(0).normal(size=(2_000, 6))
    thresholds = [np.sort(own[y == label])[4] for label in (0, 1)]  # of 49 and 50 rows
    chances = model.predict_proba(new)
    assert np.array_equal(model.predict_set(new), (chances >= thresholds) | (chances > 0.5))
    with pytest.raises(ValueError, match="Sets of classes come from held-out rows"):
        StopClassifier(stop=3).fit(X, y).predict_set(X)


@pytest.mark.filterwarnings("ignore:The model is a constant", "ignore:Most rows have a near")
@pytest.mark.parametrize("n", [150, 2_000])
@pytest.mark.parametrize(("n_levels", "signal"), [(2, 10), (5, 10), (30, 10), (0, 0)])
def test_equal_predictions_are_not_ordered_by_their_rows_own_targets(n_levels, signal, n):
    """Within a category, the leave-one-out prediction falls as the row's target rises."""

    def measured(seed):
        rng = np.random.default_rng(seed)
        levels = rng.integers(n_levels or 1, size=n + 2_000)
        X = np.eye(n_levels)[levels] if n_levels else rng.normal(size=(len(levels), 3))
        y = signal * levels + rng.normal(0, 1 + levels % 2)
        model = StopRegressor(intervals="adaptive").fit(X[:n], y[:n])
        return covered(model.predict_interval(X[n:]), y[n:]).mean()

    assert 0.88 < np.mean(list(map(measured, range(8)))) < 0.93


def test_an_operator_and_a_splitter_that_reads_y():
    X, y = draw(300)
    counts, cv = np.digitize(y, [-2, 0, 2]), StratifiedKFold(3)
    model = StopRegressor(intervals="adaptive", cv=cv, engine="krylov")
    expected = model.fit(X, counts).predict_interval(X)
    assert_allclose(model.fit(aslinearoperator(X), counts).predict_interval(X), expected, atol=1e-3)


def test_an_interval_reaches_back_to_a_limit_that_its_prediction_has_passed():
    x = np.random.default_rng(0).uniform(0, 10, (500, 2))
    model = StopRegressor(intervals="adaptive").fit(x[:, :1], np.minimum(x @ [12, 1], 100))
    assert_allclose(model.predict_interval([[15]]), [[100], model.predict([[15]])])
