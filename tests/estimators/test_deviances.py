import math
import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_absolute_error, mean_tweedie_deviance
from sklearn.model_selection import GridSearchCV

import stopwise
from stopwise import KernelStopRegressor, StopClassifier, StopRegressor
from stopwise.losses import Gamma, Poisson, Tweedie
from stopwise.schedules import Constant

LOSSES = [Poisson(), Tweedie(1.3), Gamma()]


def draw(loss, n=400, n_columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_columns))
    means = np.exp(0.5 + 0.6 * X[:, 0] - 0.3 * X[:, 1])
    if loss.power == 2:
        return X, rng.gamma(3, means / 3)
    return X, rng.poisson(means) * (1.0 if loss.power == 1 else rng.gamma(5, 0.2, n))


@pytest.mark.parametrize("loss", [*LOSSES, Tweedie(1), Tweedie(2), Tweedie(1.999)], ids=repr)
def test_the_value_is_half_the_deviance_and_the_gradient_its_slope(loss):
    X, y = draw(loss)
    at, step = X[:, 2], 1e-6
    expected = mean_tweedie_deviance(y, np.exp(at), power=loss.power) / 2
    assert loss.value(y, at).mean() == pytest.approx(expected, rel=1e-10)
    slopes = (loss.value(y, at + step) - loss.value(y, at - step)) / (2 * step)
    assert_allclose(loss.gradient(y, at), slopes, atol=1e-6)


@pytest.mark.parametrize("momentum", [False, True])
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_the_limit_is_the_generalised_linear_model(loss, momentum):
    X, y = draw(loss)
    X, weights = X * [1, 3, 0.5, 1] + 2, np.random.default_rng(1).uniform(0.1, 2, len(y))
    families = {1: sm.families.Poisson(), 2: sm.families.Gamma(sm.families.links.Log())}
    family = families.get(loss.power, sm.families.Tweedie(var_power=1.3))
    peer = sm.GLM(y, sm.add_constant(X), family, var_weights=weights).fit(tol=1e-14)
    model = StopRegressor(loss=loss, stop=math.inf, momentum=momentum).fit(X, y, weights)
    assert_allclose([model.intercept_, *model.coef_], peer.params, atol=1e-7)
    assert_allclose(model.predict(X), peer.fittedvalues, rtol=1e-6)


def test_a_rate_weighted_by_its_exposure_is_a_count_with_an_offset():
    X, counts = draw(Poisson())
    exposure = np.random.default_rng(1).uniform(0.2, 3, len(X))
    peer = sm.GLM(counts, sm.add_constant(X), sm.families.Poisson(), exposure=exposure).fit()
    model = StopRegressor(loss="poisson", stop=math.inf).fit(X, counts / exposure, exposure)
    assert_allclose(model.coef_, peer.params[1:], atol=1e-7)


def test_a_schedule_gives_the_steps_of_a_literal_loop():
    X, y = draw(Poisson())
    coef = np.zeros(4)
    for _ in range(12):
        coef -= 0.1 * X.T @ (np.exp(X @ coef) - y) / len(y)
    model = StopRegressor(loss="poisson", stop=12, schedule=Constant(0.1), fit_intercept=False)
    assert_allclose(model.fit(X, y).coef_, coef, rtol=1e-10)


@pytest.mark.parametrize("momentum", [False, True])
def test_the_recorded_schedule_repeats_steps_that_were_shortened(momentum):
    X, y = draw(Poisson())
    params = {"loss": "poisson", "stop": 15, "momentum": momentum}
    model = StopRegressor(**params).fit(X**3, y**2)
    again = StopRegressor(schedule=model.schedule_, **params).fit(X**3, y**2)
    assert_allclose(again.coef_, model.coef_, rtol=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_the_loss_never_rises_above_its_start(seed):
    """Columns are Cauchy, and targets span many powers of ten."""
    rng, loss, momentum = np.random.default_rng(seed), LOSSES[seed % 3], seed % 2 == 0
    X = rng.standard_cauchy((60, 3)) * 10.0 ** rng.integers(-3, 4)
    y = np.exp(3 * X[:, 0] / X[:, 0].std() + 3 * rng.normal(size=60)) * 10.0 ** rng.integers(-8, 9)
    model = StopRegressor(loss=loss, stop=100, momentum=momentum, fit_intercept=seed % 4 < 3)
    path = model.fit(X, y).path_
    means = [loss.value(y, X @ path.coef(k) + path.intercept(k)).mean() for k in path.steps]
    assert max(means[1:]) < means[0]
    assert momentum or np.all(np.diff(means) <= 1e-12 * means[0])


@pytest.mark.parametrize("momentum", [False, True])
@pytest.mark.parametrize("rate", [1.9, 100])
def test_a_schedule_that_diverges_is_refused(rate, momentum):
    X, y = draw(Poisson())
    schedule = Constant(rate, relative=True)
    model = StopRegressor(loss="poisson", stop=200, schedule=schedule, momentum=momentum)
    with pytest.raises(ValueError, match=r"diverges .* use schedule=None"):
        model.fit(X, y**2)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_the_default_matches_a_tuned_penalty(loss):
    (X, y), (new, truth) = draw(loss, 400, 40), draw(loss, 4_000, 40, seed=1)
    glm = TweedieRegressor(power=loss.power, link="log")
    peer = GridSearchCV(glm, {"alpha": np.logspace(-3, 1, 9)}, cv=3)
    ours, theirs = (
        mean_tweedie_deviance(truth, model.fit(X, y).predict(new), power=loss.power)
        for model in (StopRegressor(loss=loss), peer)
    )
    assert ours < 1.01 * theirs


@pytest.mark.parametrize(
    "model",
    [
        StopRegressor(loss="poisson"),
        StopRegressor(loss="poisson", feature_rates="learn"),
        KernelStopRegressor(loss="poisson"),
    ],
    ids=repr,
)
def test_every_prediction_is_of_the_mean(model, tmp_path):
    X, y = draw(Poisson(), 200)
    model.set_params(average=False).fit(X, y)
    for values in model.predict(X), model.held_out_predictions_, model.path_.held_out(model.stop_):
        assert values.min() > 0
        assert values.mean() == pytest.approx(y.mean(), rel=0.1)
    assert_allclose(model.path_.predict(X, model.stop_), model.predict(X))
    deviance = mean_tweedie_deviance(y, model.held_out_predictions_, power=1)
    assert model.path_.losses.min() == pytest.approx(deviance)
    stopwise.save(model, tmp_path / "model")
    assert_allclose(stopwise.load(tmp_path / "model").predict(X), model.predict(X))


def test_a_scorer_is_given_the_mean():
    X, y = draw(Poisson())
    model = StopRegressor(loss="poisson", scoring="neg_mean_absolute_error").fit(X, y)
    expected = mean_absolute_error(y, model.held_out_predictions_)
    assert model.path_.losses.min() == pytest.approx(expected)


def test_one_event_in_all_the_rows_gives_a_finite_model():
    X, y = draw(Poisson(), 50)[0], np.eye(50)[7]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        assert np.isfinite(StopRegressor(loss="poisson").fit(X, y).predict(X)).all()


@pytest.mark.parametrize(
    ("loss", "value", "message"),
    [("poisson", -1, "0 or more"), ("gamma", 0, "above 0"), (Tweedie(1.5), -2, "0 or more")],
)
def test_a_target_out_of_range_is_named(loss, value, message):
    X, y = draw(Gamma(), 30)
    bad = y.copy()
    bad[[11, 20]] = value
    with pytest.raises(ValueError, match=f"{message}, but y is {value} in row 11"):
        StopRegressor(loss=loss).fit(X, np.column_stack([y, bad]))
    with pytest.raises(ValueError, match=f"y_val is {value} in row 11"):
        KernelStopRegressor(loss=loss).fit(X, y, X_val=X, y_val=bad)


def test_what_cannot_work_is_refused():
    X, y = draw(Poisson(), 30)
    for power in 0, 0.5, 3, "1.5":
        with pytest.raises(ValueError, match="must be from 1 to 2"):
            Tweedie(power)
    with pytest.raises(ValueError, match="y is always 0"):
        StopRegressor(loss="poisson").fit(X, 0 * y)
    with pytest.raises(ValueError, match="is for regressors"):
        StopClassifier(loss="poisson").fit(X, y > 1)
    with pytest.raises(ValueError, match=r"need a Lipschitz loss, and Poisson\(\) is not"):
        StopRegressor(loss="poisson", stop="stability").fit(X, y)
    reasons = StopRegressor(loss="poisson").fit(X, y).stability().reasons
    assert "the Poisson loss is not Lipschitz" in reasons


def test_rows_of_no_weight_may_be_out_of_range_and_far_rows_stay_finite():
    X, y = draw(Gamma(), 60)
    model, weights = StopRegressor(loss="gamma", stop=math.inf), np.arange(60) % 3
    expected = model.fit(X, y, weights).coef_
    assert_allclose(model.fit(X, np.where(weights > 0, y, [0, -1] * 30), weights).coef_, expected)
    assert all(np.isfinite(model.predict(1e9 * X.astype(kind))).all() for kind in ("f4", "f8"))
