"""The displays draw the numbers that the models and the theory hold."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stopwise import KernelStopRegressor, StopClassifier, StopRegressor, load, plots, save
from stopwise.schedules import Constant, Cosine, Exponential, Polynomial
from stopwise.theory import Risk
from tests.oracles import make_data

pytestmark = pytest.mark.usefixtures("figures")
X, Y, _ = make_data("tall")
RISK = Risk(X, noise_var=1, signal_var=1)


def legend_of(display):
    display.figure_.canvas.draw()
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


@pytest.mark.parametrize("stop", ["loo", "plugin", "gcv", "discrepancy"])
@pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])
def test_the_curve_and_its_stop(estimator, stop):
    pipeline = make_pipeline(StandardScaler(), estimator(stop=stop)).fit(X, Y[:, 0])
    display, model = plots.HeldOutCurveDisplay.from_estimator(pipeline), pipeline[-1]
    assert_array_equal(display.lines_[0].get_data(), [model.path_.steps, model.path_.losses])
    assert legend_of(display) == [f"stop: {model.stop_:,}"]
    assert ("held-out" in display.ax_.get_ylabel()) == (stop == "loo")
    low, high = display.ax_.get_ylim()
    assert low <= model.path_.losses[model.path_.steps == model.stop_] <= high


def test_each_target_has_a_curve():
    model = StopRegressor().fit(X, Y)
    display = plots.HeldOutCurveDisplay.from_estimator(model)
    assert legend_of(display) == ["target 0", "target 1", "stops"]
    assert_allclose(
        display.ax_.lines[-1].get_data(), [model.stop_, model.path_.losses.min(0)], 1e-6
    )


@pytest.mark.parametrize("params", [{}, {"engine": "krylov"}, {"stop": 0}, {"stop": np.inf}])
@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_coefficient_paths_are_the_iterates(shape, params):
    rows, y, _ = make_data(shape)
    model = StopRegressor(**params).fit(rows, y, coef_init=np.ones(rows.shape[1]))
    display = plots.CoefficientPathDisplay.from_estimator(model, target=1, n_named=2)
    assert_allclose(display.coefs, [model.path_.coef(k)[1] for k in display.steps], atol=1e-12)
    assert len(display.lines_) == rows.shape[1]
    assert len(legend_of(display)) == 2 + np.isfinite(display.stop)


def test_names_are_shown_as_they_are_written():
    names = ["_id", r"$\frac$", "cost $ in US$", "_child0", "e", "f", "g"]
    model = StopRegressor().fit(pd.DataFrame(X, columns=names), Y[:, 0])
    assert set(names) < set(legend_of(plots.CoefficientPathDisplay.from_estimator(model)))


def test_names_come_through_a_pipeline_and_a_search():
    pipeline = make_pipeline(StandardScaler(), StopRegressor())
    search = GridSearchCV(pipeline, {"stopregressor__ridge": [0]}, cv=2)
    search.fit(pd.DataFrame(X, columns=list("abcdefg")), Y[:, 0])
    assert set("abcdefg") < set(legend_of(plots.CoefficientPathDisplay.from_estimator(search)))


def test_two_models_share_axes():
    ax = None
    for name, scale in ("small", 1), ("large", 3):
        model = StopRegressor().fit(X, scale * Y[:, 0])
        display = plots.HeldOutCurveDisplay.from_estimator(model, name=name, ax=ax)
        ax = display.ax_
    assert legend_of(display)[::2] == ["small", "large"]
    low, high = ax.get_ylim()
    assert low < model.path_.losses.min() / 9 < model.path_.losses[0] < high
    assert display.plot(linewidth=7).lines_[0].get_linewidth() == 7


def test_the_filter_stands_beside_the_nearest_ridge():
    model = StopRegressor(stop=[3, 40], schedule=Constant(0.5)).fit(X, Y)
    display = plots.FilterDisplay.from_estimator(model, target=1)
    (points, descent), (_, ridge) = (line.get_data() for line in display.lines_)
    assert_allclose(descent, 1 - (1 - 0.5 * points) ** 40)
    assert_allclose(ridge, points / (points + model.alpha_[1] / len(X)))
    alone = plots.FilterDisplay.from_schedule(Constant(0.5), 40, [0, *display.eigenvalues])
    assert_allclose([alone.ridge, *alone.learnt], [display.ridge, *descent])


def test_a_loaded_model_has_its_filter(tmp_path):
    save(StopRegressor(stop=[3, 40], schedule=Constant(0.5)).fit(X, Y), tmp_path / "model")
    display = plots.FilterDisplay.from_estimator(load(tmp_path / "model"), target=1)
    assert_allclose(display.learnt, 1 - (1 - 0.5 * display.points) ** 40)


@pytest.mark.parametrize(
    "schedule", [Constant(0.1), Exponential(0.1, 0.5), Cosine(0.1, 1)], ids=repr
)
def test_bias_and_variance(schedule):
    display = plots.BiasVarianceDisplay.from_risk(RISK, schedule)
    curve = RISK.at(schedule, display.steps)
    drawn = [line.get_ydata() for line in display.lines_]
    assert_array_equal(drawn, [curve.total, curve.bias, curve.variance])
    assert display.steps[curve.total.argmin()] == min(display.stop, display.steps[-1])
    assert legend_of(display)[:3] == ["risk", "squared bias", "variance"]


def test_schedules_share_an_axis_of_steps_or_of_time(figures):
    contenders = [Constant(0.1), Polynomial(0.1, 0.5)]
    _, (left, right) = figures.subplots(1, 2)
    by_step = plots.ScheduleComparisonDisplay.from_risk(RISK, contenders, ax=left)
    by_time = plots.ScheduleComparisonDisplay.from_risk(RISK, contenders, against="time", ax=right)
    assert (by_step.ax_, by_time.ax_) == (left, right)
    assert legend_of(by_step)[0] == "1. Constant(rate=0.1)"
    for schedule, one, other in zip(contenders, by_step.lines_, by_time.lines_, strict=True):
        assert_allclose(other.get_xdata(), schedule.elapsed(one.get_xdata()))
        assert one.get_xdata()[one.get_markevery()] == RISK.optimal_stop(schedule)


@pytest.mark.parametrize(
    ("display", "model", "message"),
    [
        (plots.HeldOutCurveDisplay, StopRegressor(stop=5), "scored no curve"),
        (plots.HeldOutCurveDisplay, StandardScaler(), "Expected a stopwise estimator"),
        (plots.CoefficientPathDisplay, KernelStopRegressor(), "kernel model"),
        (plots.CoefficientPathDisplay, StopRegressor(), "target must.*0 to 1"),
        (plots.FilterDisplay, StopRegressor(engine="krylov"), "engine='spectral'"),
    ],
)
def test_what_cannot_be_drawn_is_an_error(display, model, message):
    with pytest.raises(ValueError, match=message):
        display.from_estimator(model.fit(X, Y))
    with pytest.raises(NotFittedError):
        display.from_estimator(StopRegressor())


@pytest.mark.parametrize(
    ("scoring", "label"), [(None, "held-out log loss"), ("accuracy", "minus the held-out accuracy")]
)
def test_a_classifier_is_drawn_at_its_checkpoints(scoring, label):
    model = StopClassifier(scoring=scoring).fit(X, np.digitize(Y[:, 0], np.sort(Y[:, 0])[[13, 26]]))
    curve = plots.HeldOutCurveDisplay.from_estimator(model)
    assert_array_equal(curve.lines_[0].get_ydata(), model.path_.losses)
    assert curve.ax_.get_ylabel() == label
    assert curve.ax_.get_ylim()[0] < model.path_.losses.min() < curve.ax_.get_ylim()[1]
    coefs = plots.CoefficientPathDisplay.from_estimator(model, target=2).coefs
    assert_array_equal(coefs, [model.path_.coef(k)[2] for k in model.path_.steps])


def test_no_extra_is_loaded_until_it_is_needed_and_a_missing_one_is_named():
    program = (
        "import sys, stopwise; assert not {'matplotlib', 'torch'} & set(sys.modules);"
        "sys.modules['matplotlib'] = None;"
        "stopwise.plots.FilterDisplay.from_schedule(stopwise.schedules.Flow(1), 1, [1])"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install 'stopwise[plot]'" in result.stderr


def test_the_largest_rates_are_drawn_in_order_under_their_names():
    frame = pd.DataFrame(X[:, :3], columns=["$a$", "_b", "c"])
    model = StopRegressor(feature_rates=[2, 5, 1]).fit(frame, Y)
    display = plots.FeatureRatesDisplay.from_estimator(model, n_shown=2)
    assert_array_equal(display.lines_[0].get_xdata(), [5, 2])
    labels = display.ax_.get_yticklabels()
    assert [(label.get_text(), label.get_parse_math()) for label in labels] == [
        ("_b", False),
        ("$a$", False),
    ]
    with pytest.raises(ValueError, match="names must name the 3 features or groups"):
        plots.FeatureRatesDisplay.from_estimator(model, names=["one"])


def test_targets_with_rates_of_their_own():
    y = X[:, [0, 2]] + 0.3 * np.random.default_rng(0).standard_normal((len(X), 2))
    model = StopRegressor(feature_rates="learn", feature_groups=list("pqq")).fit(X[:, :3], y)
    for target, rates in (None, model.feature_rates_.mean(axis=0)), (1, model.feature_rates_[1]):
        display = plots.FeatureRatesDisplay.from_estimator(model, target=target)
        names = [label.get_text() for label in display.ax_.get_yticklabels()]
        drawn = dict(zip(names, display.lines_[0].get_xdata(), strict=True))
        assert drawn == {"p": rates[0], "q": rates[1]}
    assert legend_of(plots.FeatureRatesDisplay.from_estimator(model)) == ["a target", "mean"]
    assert legend_of(plots.HeldOutCurveDisplay.from_estimator(model))[-1] == "stops"


def test_coefficient_paths_are_in_the_units_of_x_under_rates():
    model = StopRegressor(feature_rates="learn").fit(10 * X, Y[:, 0])
    display = plots.CoefficientPathDisplay.from_estimator(model)
    assert_allclose(display.coefs[20], model.path_.coef(display.steps[20]), atol=1e-12)
