"""The lecture's lemmas and theorem, on random problems, and when a fit may claim them."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.preprocessing import normalize

from stopwise import KernelStopClassifier, StopClassifier, StopRegressor, losses
from stopwise.schedules import Constant, Polynomial
from stopwise.stopping import StabilityBound
from stopwise.theory import Stability
from tests.oracles import EVERY_LOSS, make_task, name_of, outputs

lipschitz_losses = pytest.mark.parametrize("loss", EVERY_LOSS[1:], ids=name_of)
seeds = pytest.mark.parametrize("seed", range(3))
KAPPA = 10.0


def bounded_task(loss, seed=0):
    """Return rows of length KAPPA, one target or one set of classes, and an estimator."""
    X, y, _, linear, _ = make_task(loss, seed=seed)
    y = y[:, 0] if y.ndim == 2 else y % 2 if isinstance(loss, losses.SmoothHinge) else y
    return KAPPA * normalize(X), y, linear(loss=loss, fit_intercept=False)


@lipschitz_losses
@seeds
def test_gradients_are_cocoercive_and_steps_do_not_expand(loss, seed):
    X, y, model = bounded_task(loss, seed)
    smoothness = Stability(loss, n_samples=40, kernel_bound=KAPPA).smoothness
    model.set_params(stop=1, schedule=Constant(2 / smoothness))
    rng, shape = np.random.default_rng(seed), model.fit(X, y).coef_.shape
    for size in 0.001, 0.03, 1:
        starts = size * rng.standard_normal((2, *shape))
        ends = np.array([model.fit(X, y, coef_init=start).coef_ for start in starts])
        apart, change = starts[1] - starts[0], np.diff(starts - ends, axis=0) * smoothness / 2
        assert np.sum(change * apart) >= np.sum(change**2) / smoothness * (1 - 1e-9)
        assert np.linalg.norm(ends[1] - ends[0]) <= np.linalg.norm(apart) * (1 + 1e-9)


@lipschitz_losses
@seeds
@pytest.mark.parametrize(("power", "steps"), [(0, 1), (0, 40), (0.5, 40)])
def test_replacing_a_row_stays_within_the_guarantee(loss, seed, power, steps):
    X, y, model = bounded_task(loss, seed)
    model.set_params(stop=steps, schedule=Polynomial(2 / (loss.smoothness * KAPPA**2), power))
    guarantee = model.fit(X, y).stability(kernel_bound=KAPPA)
    assert np.linalg.norm(model.coef_) <= guarantee.norm
    rng = np.random.default_rng(seed)
    probes, targets = KAPPA * normalize(rng.standard_normal((2_000, 7))), rng.choice(y, 2_000)
    other_X, other_y = X.copy(), y.copy()
    other_X[seed] *= (-1) ** seed
    other_y[seed] = y[np.argmax(np.abs(y - y[seed]))]
    changed = clone(model).fit(other_X, other_y)
    assert np.linalg.norm(changed.coef_ - model.coef_) <= guarantee.distance * (1 + 1e-9)
    before, after = (loss.value(targets, outputs(each, probes)) for each in (model, changed))
    assert np.abs(after - before).max() <= guarantee.bound * (1 + 1e-9)


def test_the_bound_is_attained_far_from_the_bend_of_the_loss():
    X, y = np.full((10, 1), 3.0), np.full(10, 1e6)
    model = StopRegressor(loss=losses.Huber(2), stop=7, schedule=Constant(0.1), fit_intercept=False)
    changed = clone(model).fit(X, y * np.where(np.arange(10), 1, -1))
    guarantee = model.fit(X, y).stability(kernel_bound=3)
    assert_allclose(model.coef_, guarantee.norm)
    assert_allclose(model.coef_ - changed.coef_, guarantee.distance)
    assert_allclose(
        np.ptp(model.loss_.value(y[:2], [*model.predict(X[:1]), *changed.predict(X[:1])])),
        guarantee.bound,
    )


@pytest.mark.parametrize("n", [1, 37, 10_000])
@pytest.mark.parametrize("norm_bound", [0.01, 3.0, 40.0])
def test_the_optimal_stop_and_ridge_minimise_their_bounds(n, norm_bound):
    bounds = Stability("logistic", n_samples=n, kernel_bound=2.0)
    steps = np.arange(1, 2_000)
    risks = bounds.excess_risk(steps, norm_bound)
    assert_allclose(risks, 2 * 4 * steps / n + norm_bound**2 / (2 * steps))
    assert_allclose(bounds.excess_risk(bounds.optimal_stop(norm_bound), norm_bound), risks.min())
    ridge = bounds.optimal_ridge(norm_bound)
    below, least, above = bounds.tikhonov_excess_risk(ridge * np.array([0.99, 1, 1.01]), norm_bound)
    assert_allclose(least, 2 * 2 * norm_bound / math.sqrt(n))
    assert least <= min(below, above, risks.min() * (1 + 1e-12))


def test_the_rule_stops_at_the_optimum_and_has_a_guarantee():
    X, y, _ = bounded_task(losses.Logistic())
    model = KernelStopClassifier(gamma=0.01, fit_intercept=False, stop="stability")
    assert model.fit(X[:36], y[:36]).stop_ == 6
    assert (model.schedule_.rate, model.momentum_, model.rule_) == (4, False, "stability")
    assert_allclose(model.stability().bound, 2 * 4 * 6 / 36)
    assert "no row's loss by more than 1.333" in str(model.stability())
    rule = StabilityBound(norm_bound=2.0, kernel_bound=KAPPA)
    model = StopClassifier(stop=rule, fit_intercept=False, schedule=Constant(0.01))
    assert model.fit(X[:36], y[:36]).stop_ == 2 * 6 / (2 * 0.01 * KAPPA)
    assert model.stability()


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize(
    ("params", "arguments", "reason"),
    [
        ({"stop": "cv"}, {}, "stop was chosen from the data"),
        ({"stop": "auto"}, {"X_val": np.eye(7), "y_val": [0] * 7}, "stop was chosen"),
        ({"stop": math.inf, "loss": "smooth_hinge", "gamma": 100}, {}, "infinite"),
        ({"momentum": True}, {}, "momentum"),
        ({"loss": "squared"}, {}, "not Lipschitz"),
        ({"fit_intercept": True}, {}, "intercept"),
        ({"schedule": None}, {}, "rates were scaled"),
        ({"schedule": Constant(0.01, relative=True)}, {}, "rates were scaled"),
        ({"schedule": Constant(8.1), "gamma": 1.0}, {}, "rates reach 8.1"),
        ({"gamma": "scale"}, {}, "gamma was scaled"),
        ({"kernel": "linear", "schedule": Constant(0.01)}, {}, "pass kernel_bound="),
        ({"class_weight": "balanced"}, {"y": np.arange(40) % 2}, "class_weight"),
        ({}, {"y": [0, 1] * 19 + [1, 2]}, "single row"),
        ({}, {"sample_weight": np.arange(40)}, "unequal weights"),
        ({}, {"coef_init": np.ones(40)}, "coef_init"),
        ({"ridge": 0.1}, {}, "ridge"),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_each_broken_condition_is_the_reason_given(params, arguments, reason):
    X, y, _ = bounded_task(losses.Logistic())
    model = KernelStopClassifier(gamma=0.01, stop=5, schedule=Constant(1.0), fit_intercept=False)
    assert model.fit(X, y).stability().holds
    guarantee = model.set_params(**params).fit(X, **({"y": y} | arguments)).stability()
    assert not guarantee
    assert guarantee.bound is None
    assert len(guarantee.reasons) == 1
    assert reason in str(guarantee)


def test_a_bound_or_smoothing_taken_from_the_rows_is_no_guarantee():
    X, y, model = bounded_task(losses.Huber(1.0))
    assert "longest row" in str(model.set_params(stop="stability").fit(X, y).stability(KAPPA))
    model.set_params(stop=3, schedule=Constant(1e-6)).fit(X, y)
    assert "has length 10, over kernel_bound=9" in str(model.stability(9))
    model.set_params(loss=losses.Quantile(0.5)).fit(X, y)
    assert "smoothing" in str(model.stability(KAPPA))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Stability("squared", n_samples=5), "Lipschitz"),
        (lambda: Stability("logistic", n_samples=0), "n_samples"),
        (lambda: Stability("logistic", n_samples=5, kernel_bound=10, rate=4), "at most 2 / "),
        (lambda: Stability("logistic", n_samples=5, rate=8).optimal_stop(1), "at most 1 / "),
        (lambda: Stability("logistic", n_samples=5).excess_risk(3, 0), "norm_bound"),
        (lambda: Stability("logistic", n_samples=5).tikhonov_excess_risk(0, 1), "ridge"),
        (lambda: StabilityBound(kernel_bound=-1), "kernel_bound"),
    ],
)
def test_bounds_refuse_what_they_do_not_cover(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"loss": "squared"}, "Lipschitz"),
        ({"momentum": True}, "plain steps"),
        ({"schedule": Polynomial(0.01, 0.5)}, "absolute rate"),
        ({"stop": StabilityBound(norm_bound=1e3), "max_steps": 10}, "past max_steps"),
    ],
)
def test_the_rule_refuses_what_it_does_not_cover(params, message):
    X, y, model = bounded_task(losses.Logistic())
    with pytest.raises(ValueError, match=message):
        model.set_params(**({"stop": "stability"} | params)).fit(X, y)
