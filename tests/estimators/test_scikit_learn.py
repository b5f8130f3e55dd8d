import copy
import gc
import pickle
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.kernel_approximation import RBFSampler
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from stopwise import KernelStopClassifier, KernelStopRegressor, StopClassifier, StopRegressor
from stopwise.losses import Huber
from stopwise.schedules import Constant
from tests.oracles import assert_close, make_data

estimators = pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])


# The checks' random targets can be noise-free, or their rows repeated.
@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:Most rows have a near-duplicate")
@parametrize_with_checks(
    [
        StopRegressor(),
        StopRegressor(engine="krylov"),
        KernelStopRegressor(),
        KernelStopRegressor(engine="krylov"),
        KernelStopRegressor(n_centers=500),
        # Without a limit, descent fits those targets exactly, and rounding then decides the stop.
        StopRegressor(loss=Huber(1.0), max_steps=100),
        StopClassifier(),
        StopClassifier(loss="squared"),
        KernelStopClassifier(),
        KernelStopClassifier(loss="smooth_hinge"),
        StopRegressor(feature_rates="learn"),
        KernelStopClassifier(kernel="additive", feature_rates="learn", loss="squared"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_grid_search_reaches_the_schedule_inside_a_pipeline():
    X, y, _ = make_data("tall")
    model = StopRegressor(stop=50, schedule=Constant(1.0, relative=True))
    pipeline = make_pipeline(StandardScaler(), RBFSampler(gamma=0.02, random_state=0), model)
    search = GridSearchCV(pipeline, {"stopregressor__schedule__rate": [1e-6, 0.9]}).fit(X, y)
    assert search.best_estimator_[-1].schedule.rate == 0.9
    assert model.schedule.rate == 1.0


@pytest.mark.filterwarnings("ignore:The model is a constant")
@estimators
@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("params", [{}, {"cv": 3}, {"engine": "krylov"}, {"loss": Huber(1.0)}])
def test_a_fit_owns_its_data_and_survives_pickling(estimator, shape, params):
    X, y, weights = make_data(shape)
    X -= X.mean(axis=0)
    new, reference = X + 0.1, weakref.ref(X)
    model = estimator(**params).fit(X, y, weights)
    assert_array_equal(clone(model).fit(X, y, weights).predict(new), model.predict(new))
    before, unpickled = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    X[:] = y[:] = weights[:] = np.nan
    del X
    gc.collect()
    assert reference() is None
    assert_allclose(model.predict(new), before.predict(new))
    assert_allclose(model.path_.held_out(8), before.path_.held_out(8))
    assert_allclose(model.predict(new), unpickled.predict(new))
    assert_allclose(model.path_.losses, unpickled.path_.losses)


@estimators
def test_data_frames_are_checked_by_column_name(estimator):
    X, y, _ = make_data("tall")
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    model = estimator().fit(frame, pd.DataFrame(y))
    assert list(model.feature_names_in_) == list("abcdefg")
    assert_close(model.predict(frame), estimator().fit(X, y).predict(X), 1e-6)
    for call in (
        model.predict,
        lambda rows: model.path_.predict(rows, 1),
        lambda rows: model.fit(frame, y, X_val=rows, y_val=y),
    ):
        with pytest.raises(ValueError, match="feature names"):
            call(frame.iloc[:, ::-1])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@estimators
@pytest.mark.parametrize("engine", ["spectral", "krylov"])
def test_float32_is_returned_but_not_computed_in(estimator, engine):
    X, y, _ = make_data("tall")
    X = X.astype(np.float32) + 100
    single, double = (estimator(engine=engine).fit(rows, y) for rows in (X, X.astype(float)))
    assert single.predict(X).dtype == single.path_.coef(3).dtype == np.float32
    assert_close(single.predict(X), double.predict(X.astype(float)), 2e-7)


@pytest.mark.parametrize("targets", [(), (1,), (3,)])
def test_shapes_follow_y(targets):
    X, y, _ = make_data("tall", n_targets=3)
    y = y[:, : targets[0]] if targets else y[:, 0]
    linear, kernel = StopRegressor().fit(X, y), KernelStopRegressor().fit(X, y)
    assert linear.coef_.shape == (*targets, 7)
    assert kernel.dual_coef_.shape == kernel.predict(X).shape == y.shape
    assert linear.held_out_predictions_.shape == y.shape
    assert np.shape(linear.intercept_) == np.shape(linear.stop_) == targets
    assert linear.path_.losses.shape == linear.step_weights_.shape
    assert linear.path_.losses.shape == (len(linear.path_.steps), *targets)
    assert isinstance(StopRegressor(per_target=False).fit(X, y).stop_, int)


def test_each_target_may_have_its_own_fixed_stop():
    X, y, _ = make_data("tall")
    model = StopRegressor(stop=[900, 5]).fit(X, y)
    for target, stop in enumerate([900, 5]):
        assert_allclose(model.coef_[target], StopRegressor(stop=stop).fit(X, y[:, target]).coef_)
    assert_array_equal(model.step_weights_, [[0, 1], [1, 0]])


def test_a_subclass_may_require_arguments(four_rows):
    class Stopped(StopRegressor):
        def __init__(self, stop):
            super().__init__(stop=stop)

    assert Stopped(3).fit(*four_rows).stop_ == 3


def test_verbose_says_what_runs(four_rows, capsys):
    StopRegressor(verbose=True).fit(*four_rows)
    assert "spectral engine, stop by loo" in capsys.readouterr().out


def test_a_subclass_may_give_parameters_as_class_attributes(four_rows):
    class Stopped(KernelStopRegressor):
        kernel, stop = "precomputed", 7

        def __init__(self):
            super().__init__()
            del self.kernel, self.stop

    X, y = four_rows
    assert Stopped().fit(X @ X.T, y).stop_ == 7
    assert Stopped().__sklearn_tags__().input_tags.pairwise


@pytest.mark.parametrize(
    "kind", [StopRegressor, KernelStopRegressor, StopClassifier, KernelStopClassifier]
)
def test_with_routing_on_groups_reach_the_fit_without_a_request(kind):
    rng = np.random.default_rng(0)
    groups = np.arange(100) // 5
    X, y = rng.standard_normal((20, 30))[groups] + 0.3 * rng.standard_normal((100, 30)), groups < 10
    direct = kind(max_steps=50)
    with config_context(enable_metadata_routing=True), warnings.catch_warnings(action="ignore"):
        expected = direct.fit(X, y, groups=groups).held_out_predictions_
        pipeline = make_pipeline("passthrough", clone(direct))
        search = GridSearchCV(pipeline, {}, cv=GroupKFold(2)).fit(X, y, groups=groups)
    np.testing.assert_array_equal(search.best_estimator_[-1].held_out_predictions_, expected)
