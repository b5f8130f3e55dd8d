"""The rules that hold no rows out, against their definitions applied to a literal loop."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

from examples.figure_1 import SETTINGS
from stopwise import KernelStopRegressor, StopRegressor, theory
from stopwise.schedules import Chain, Constant, Cosine, Cyclic, Explicit, Exponential, Polynomial
from stopwise.stopping import GCV, Discrepancy, MeanEigenvalue, PlugInRisk, Rademacher
from stopwise.theory import Risk
from tests.oracles import assert_close, descend, kernel_features, make_data

NAMES = ["plugin", "gcv", "discrepancy", "mean_eigenvalue", "rademacher"]
SCHEDULE = Polynomial(0.9, 0.25, relative=True)
every_rule = pytest.mark.parametrize("name", NAMES)
shapes = pytest.mark.parametrize("shape", ["tall", "wide", "deficient"])


def smoothers(X, rates, weights, ridge=0.0):
    """Yield the matrix that maps y to the fitted values, at each step."""
    centring = np.eye(len(X)) - weights / weights.sum()
    centred, coefs = centring @ X, np.zeros(X.T.shape)
    for rate in [0, *rates]:
        gradient = (centred.T * weights / weights.sum()) @ (centred @ coefs - centring)
        coefs = coefs - rate * (gradient + ridge * coefs)
        yield centred @ coefs + np.eye(len(X)) - centring


@shapes
@pytest.mark.parametrize("ridge", [0, 0.01])
@pytest.mark.filterwarnings("ignore:The GCV score was still falling")
def test_gcv_minimises_its_score(shape, ridge):
    X, y, weights = make_data(shape)
    model = StopRegressor(stop=GCV(), schedule=SCHEDULE, ridge=ridge, max_steps=3000)
    model.fit(X, y, weights)
    scores = np.array(
        [
            np.average((y - hat @ y) ** 2, 0, weights)
            / np.average(1 - hat.diagonal(), 0, weights) ** 2
            for hat in smoothers(X, model.schedule_.rates(3000), weights, ridge)
        ]
    )
    assert_allclose(model.path_.losses, scores[model.path_.steps.astype(int)], rtol=1e-8)
    assert_allclose(scores[model.stop_.astype(int), [0, 1]], scores.min(axis=0), rtol=2e-7)


@shapes
@pytest.mark.parametrize("engine", ["spectral", "krylov"])
@pytest.mark.parametrize("has_start", [False, True])
def test_discrepancy_stops_when_the_training_error_meets_the_noise(shape, engine, has_start):
    X, y, weights = make_data(shape)
    start, ridge = (np.ones((2, X.shape[1])), 1e-4) if has_start else (None, 0)
    rule = Discrepancy(noise_var=[0.1, 0.2], factor=1.5)
    model = StopRegressor(stop=rule, schedule=SCHEDULE, engine=engine, ridge=ridge)
    model.fit(X, y, weights, coef_init=start)
    for target, stop in enumerate(model.stop_.astype(int)):
        errors = []
        for k in stop - 1, stop:
            coef, intercept = descend(X, y, model.schedule_.rates(k), weights, ridge, start)
            errors.append(np.average((y - X @ coef - intercept)[:, target] ** 2, weights=weights))
        assert errors[0] > 1.5 * rule.noise_var[target] >= errors[1]
        assert_allclose(model.path_.losses[model.path_.steps == stop, target], errors[1], rtol=1e-5)
    assert np.isnan(model.held_out_predictions_).all()


def test_discrepancy_extends_a_krylov_path_as_far_as_it_must():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 300)) / np.arange(1, 301)
    y = X @ rng.standard_normal(300) + 0.003 * rng.standard_normal(400)
    spectral, krylov = (
        StopRegressor(stop=Discrepancy(noise_var=9e-6), engine=engine).fit(X, y)
        for engine in ("spectral", "krylov")
    )
    assert krylov.stop_ == pytest.approx(spectral.stop_, rel=1e-5)


@shapes
@pytest.mark.parametrize("radius", [1.0, 30.0])
def test_rademacher_stops_a_step_before_the_complexity_is_too_great(shape, radius):
    X, y, _ = make_data(shape, n_targets=1)
    rule = Rademacher(noise_var=0.09, radius=radius)
    model = StopRegressor(stop=rule, schedule=SCHEDULE, fit_intercept=False).fit(X, y[:, 0])
    eigenvalues = np.maximum(np.linalg.eigvalsh(X @ X.T / len(X)), 0)
    times = np.cumsum(model.schedule_.rates(model.stop_ + 5))
    complexity = np.sqrt(np.minimum(eigenvalues, 1 / times[:, None]).mean(axis=1))
    assert model.stop_ == np.argmax(complexity > radius / (2 * math.e * 0.3 * times))


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("name", SETTINGS)
def test_given_the_variances_the_rules_are_the_theory(name):
    setting = SETTINGS[name]
    X, risk = setting.rows(), setting.risk()
    y = setting.draw(1, np.random.default_rng(0))[1][:, 0]
    given = {"noise_var": risk.noise_var, "signal_var": risk.signal_var}
    model = StopRegressor(stop=MeanEigenvalue(**given), schedule=SCHEDULE, fit_intercept=False)
    assert model.fit(X, y).stop_ == risk.estimated_stop(SCHEDULE)
    model.set_params(stop=PlugInRisk(**given))
    model.fit(X, y, X_target=np.diag(np.sqrt(setting.p * setting.variances)))
    ours, best = risk.at(SCHEDULE, [model.stop_, risk.optimal_stop(SCHEDULE)]).total
    assert best <= ours * (1 + 1e-12) <= best * (1 + 2e-7)


@shapes
@pytest.mark.parametrize("ridge", [0, 0.05])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_plug_in_curve_is_the_risk_on_target_rows_centred_as_the_training_rows(
    shape, ridge, form
):
    X, y, _ = make_data(shape, n_targets=1)
    target_rows, mean = 2 * make_data(shape, seed=1)[0][:9], X.mean(axis=0)
    model = StopRegressor(stop=PlugInRisk(noise_var=0.5, signal_var=2), ridge=ridge)
    model.fit(form(X), y[:, 0], X_target=form(target_rows))
    test_cov = (target_rows - mean).T @ (target_rows - mean) / 9
    risk = Risk(X - mean, noise_var=0.5, signal_var=2, test_cov=test_cov, ridge=ridge)
    exact = risk.at(model.schedule_, model.path_.steps).total
    assert_close(model.path_.losses - model.path_.losses[0], exact - exact[0], 1e-9)


@shapes
def test_with_weights_the_plug_in_curve_is_the_weighted_risk_under_equal_noise(shape):
    X, y, weights = make_data(shape, n_targets=1)
    model = StopRegressor(stop=PlugInRisk(noise_var=0.5, signal_var=2), schedule=SCHEDULE)
    steps = model.fit(X, y[:, 0], weights).path_.steps[:20].astype(int)
    shares = weights / weights.sum()
    risks = [
        shares
        @ (2 * np.sum((hat @ X - X) ** 2, axis=1) + 0.5 * np.sum((hat - shares) ** 2, axis=1))
        for hat in smoothers(X, model.schedule_.rates(steps[-1]), weights)
    ]
    assert_allclose(model.path_.losses[:20], np.take(risks, steps))


@every_rule
def test_rows_of_negligible_weight_count_for_nothing(name):
    X, y, _ = make_data("tall")
    without, negligible = (
        StopRegressor(stop=name).fit(X, y, np.where(np.arange(40) < 15, 1, rest))
        for rest in (0, 1e-12)
    )
    assert_allclose(negligible.stop_, without.stop_, rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_the_linear_kernel_stops_as_the_linear_model_does(name):
    X, y, _ = make_data("tall")
    kernel = KernelStopRegressor(stop=name, kernel="linear").fit(X, y)
    assert_allclose(kernel.stop_, StopRegressor(stop=name).fit(X, y).stop_, rtol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("last", [260, 331, 400])
def test_no_step_of_a_jagged_curve_is_missed(last):
    X, y, _ = make_data("tall", n_targets=1)
    X, y = X * np.r_[1, [0.1] * 6], y[:, 0]
    cycle = Cyclic(Explicit([0.3, 0.3, 3], relative=True), 3)
    model = StopRegressor(stop="gcv", schedule=cycle, max_steps=last).fit(X, y)
    hats = np.array(list(smoothers(X, model.schedule_.rates(last), np.ones(40))))
    errors = np.mean((hats @ y - y) ** 2, axis=1)
    assert model.stop_ == np.argmin(errors / (40 - np.trace(hats, axis1=1, axis2=2)) ** 2)
    model.set_params(stop=Discrepancy(noise_var=errors[last - 20])).fit(X, y)
    assert model.stop_ == np.argmax(errors <= errors[last - 20])


@pytest.mark.parametrize("name", ["plugin", "gcv", "discrepancy", "rademacher"])
def test_a_kernel_stops_as_its_explicit_features_do(name):
    X, y, weights = make_data("tall")
    features = kernel_features(rbf_kernel(X, gamma=0.3))
    targets = ({"X_target": rows[30:]} if name == "plugin" else {} for rows in (X, features))
    kernel = KernelStopRegressor(stop=name, gamma=0.3).fit(
        X[:30], y[:30], weights[:30], **next(targets)
    )
    linear = StopRegressor(stop=name).fit(features[:30], y[:30], weights[:30], **next(targets))
    assert_allclose(kernel.stop_, linear.stop_, rtol=1e-4)
    assert_allclose(kernel.noise_var_, linear.noise_var_, rtol=1e-6)


@every_rule
@shapes
def test_the_stop_ignores_units_offsets_and_rows_of_no_weight(name, shape):
    X, y, weights = make_data(shape)
    plain = StopRegressor(stop=name).fit(X, y, weights)
    X, y = np.vstack([1e3 * X + 1e6, X[:2]]), np.vstack([1e-4 * y + 7, y[:2]])
    moved = StopRegressor(stop=name).fit(X, y, np.append(9 * weights, [0, 0]))
    assert_allclose(moved.stop_, plain.stop_, rtol=1e-4)
    assert_allclose(moved.noise_var_, 1e-8 * plain.noise_var_, rtol=1e-6)
    assert moved.rule_ == name


@every_rule
def test_each_target_stops_as_it_would_alone_unless_they_share(name):
    X, y, _ = make_data("tall", n_targets=3)
    y[:, 1] = 4
    together = StopRegressor(stop=name).fit(X, y)
    assert_allclose(together.stop_, [StopRegressor(stop=name).fit(X, c).stop_ for c in y.T], 1e-5)
    assert together.stop_[1] == 0
    assert together.path_.losses.shape == together.step_weights_.shape
    shared = StopRegressor(stop=name, per_target=False).fit(X, y[:, [0, 2]])
    assert min(together.stop_[[0, 2]]) <= shared.stop_ <= max(together.stop_[[0, 2]])


@pytest.mark.parametrize("name", ["plugin", "gcv", "discrepancy", "rademacher"])
def test_data_without_noise_is_fitted_exactly(name):
    X = make_data("tall")[0]
    model = StopRegressor(stop=name).fit(X, X @ np.arange(7.0))
    assert_close(model.coef_, np.arange(7.0), 1e-8)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@every_rule
@pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])
def test_rows_that_are_all_alike_give_the_mean(name, estimator):
    model = estimator(stop=name).fit(np.ones((4, 2)), [1.0, 2, 3, 6])
    assert_allclose(model.predict(np.ones((1, 2))), 3)


def noisy_wide_data():
    rng = np.random.default_rng(3)
    X = rng.standard_normal((40, 100)) / np.arange(1, 101)
    return X, X @ rng.standard_normal(100) + 0.5 * rng.standard_normal(40)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("name", ["plugin", "gcv", "discrepancy"])
@pytest.mark.parametrize("estimator", [StopRegressor, KernelStopRegressor])
@pytest.mark.parametrize("decimals", [20, 7, 4])
@pytest.mark.parametrize("copied", [[0], [1, 1, 5, 9]])
def test_a_row_entered_twice_is_no_proof_that_there_is_no_noise(name, estimator, decimals, copied):
    X, y = noisy_wide_data()
    once = estimator(stop=name).fit(X, y)
    # A second target, which differs on the copies, must not change how the first is judged.
    targets = np.c_[np.append(y, y[copied].round(decimals)), np.arange(40 + len(copied))]
    twice = estimator(stop=name).fit(np.vstack([X, X[copied].round(decimals)]), targets)
    assert twice.effective_dof_[0] == pytest.approx(once.effective_dof_, rel=0.25)


@pytest.mark.parametrize("name", ["plugin", "gcv", "discrepancy"])
@pytest.mark.parametrize("decimals", [20, 4])
def test_centring_by_hand_is_no_proof_that_there_is_no_noise(name, decimals):
    X, y = noisy_wide_data()
    centred = ((values - values.mean(axis=0)).round(decimals) for values in (X, y))
    by_hand = StopRegressor(stop=name, fit_intercept=False).fit(*centred)
    assert by_hand.stop_ == pytest.approx(StopRegressor(stop=name).fit(X, y).stop_, rel=0.1)


def test_mostly_replicated_rows_are_a_warning():
    X, y = (values.repeat(3, axis=0) for values in noisy_wide_data())
    for call in StopRegressor(stop="plugin").fit, Risk.from_data:
        with pytest.warns(UserWarning, match="near-duplicate"):
            call(X, y)
    StopRegressor(stop=PlugInRisk(noise_var=0.25)).fit(X, y)


def test_given_all_its_settings_a_rule_estimates_nothing():
    model = StopRegressor(stop=Rademacher(noise_var=1, radius=0)).fit([[1.0]], [2.0])
    assert np.isnan(model.signal_var_)


@pytest.mark.filterwarnings("ignore:Most rows have a near-duplicate")
@pytest.mark.parametrize("noise", [0, 1])
def test_equal_rows_of_a_discrete_design_all_count(noise):
    X = np.eye(20).repeat(4, axis=0)
    y = X @ np.arange(20.0) + noise * (np.arange(80) % 4 == 0)
    model = StopRegressor(stop="plugin").fit(X, y)
    assert_allclose(model.noise_var_, noise / 4, rtol=0.02, atol=1e-20)


@pytest.mark.filterwarnings("ignore:The model is a constant")
@pytest.mark.parametrize("name", ["plugin", "discrepancy", "mean_eigenvalue", "rademacher"])
def test_no_signal_means_no_step(name):
    y = np.random.default_rng(0).standard_normal((40, 30))
    model = StopRegressor(stop=name, fit_intercept=False).fit(make_data("tall")[0], y)
    assert np.count_nonzero(is_noise := model.signal_var_ == 0) > 20
    assert not model.stop_[is_noise].any()


def test_target_rows_choose_the_rule_and_move_the_stop():
    X, y, _ = make_data("tall", n_targets=1)
    frame = pd.DataFrame(X - X.mean(axis=0), columns=list("abcdefg"))
    along = [pd.DataFrame([v], columns=frame.columns) for v in np.linalg.svd(frame)[2]]
    steep, shallow = (StopRegressor().fit(frame, y, X_target=along[j]) for j in (0, 6))
    assert steep.rule_ == "plugin"
    assert shallow.stop_ > 5 * steep.stop_
    with pytest.raises(ValueError, match=r"(?s)In X_target.*feature names"):
        steep.fit(frame, y, X_target=frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"stop": Discrepancy(noise_var=1e-4)}, "never met.*nothing moves after that"),
        ({"stop": "mean_eigenvalue", "max_steps": 3}, "never met.*max_steps"),
        ({"stop": "mean_eigenvalue", "schedule": Exponential(0.01, 0.5)}, "never met"),
        ({"stop": "rademacher", "schedule": Cosine(0.01, 5)}, "never met.*schedule ends"),
        ({"stop": "plugin", "max_steps": 3}, "estimated risk was still falling"),
    ],
)
def test_a_stop_that_never_comes_is_a_warning(params, message):
    X, y, _ = make_data("tall")
    with pytest.warns(ConvergenceWarning, match=message):
        model = StopRegressor(**params).fit(X, y)
    assert_array_equal(model.stop_, model.path_.steps[-1])


RISING = [
    Explicit([0.01, 0.02] * 5000),
    Cyclic(Cosine(0.1, 2), 2),
    Chain([(Constant(0.01), 1), (Constant(0.02), math.inf)]),
    Chain([(Constant(0.1), 1), (Explicit([0.01, 0.02] * 5000), 10000)]),
]


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"stop": "gcv", "cv": 3}, {}, "cv is for stop='cv'"),
        ({"stop": GCV()}, {"X_target": np.ones((1, 7))}, "X_target is for stop='plugin'"),
        ({"cv": 3}, {"X_target": np.ones((1, 7))}, "X_target is for stop='plugin'"),
        ({}, {"X_target": np.ones((1, 6))}, "In X_target.*6 features"),
        ({"stop": "plugin", "average": True}, {}, "average=True"),
        ({"stop": "plugin", "engine": "krylov"}, {}, "needs the decomposition"),
        ({"stop": "discrepancy", "engine": "krylov"}, {}, r"Discrepancy\(noise_var"),
        ({"stop": "gcv", "ridge": 1}, {"coef_init": np.ones(7)}, "both coef_init and a ridge"),
        ({"stop": PlugInRisk(noise_var=[1, 2, 3])}, {}, r"each of the 2 target\(s\)"),
        ({"stop": "mean_eigenvalue", "ridge": 1}, {}, "needs ridge=0"),
        ({"stop": "rademacher", "ridge": 1}, {}, "needs ridge=0"),
        ({"stop": "rademacher", "schedule": Constant(1.5, relative=True)}, {}, "1 / curvature"),
        *(({"stop": "rademacher", "schedule": rising}, {}, "never grow") for rising in RISING),
        ({"stop": GCV}, {}, r"GCV\(\)"),
    ],
)
def test_what_a_rule_cannot_do_is_an_error(params, arguments, message):
    X, y, _ = make_data("tall")
    with pytest.raises(ValueError, match=message):
        StopRegressor(**params).fit(X, y, **arguments)


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_rules_are_parameters_like_any_other():
    rule = Discrepancy(noise_var=0.3)
    assert repr(pickle.loads(pickle.dumps(clone(rule)))) == "Discrepancy(noise_var=0.3)"
    for bad in -1, "high", [1, math.nan], [[1]]:
        with pytest.raises(ValueError, match="noise_var must be a finite number"):
            rule.set_params(noise_var=bad)
    X, y, _ = make_data("tall")
    search = GridSearchCV(StopRegressor(stop=rule), {"stop__factor": [100, 1]}).fit(X, y)
    assert search.best_params_ == {"stop__factor": 1}
    assert_array_equal(search.best_estimator_.noise_var_, [0.3, 0.3])


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("is_shifted", [False, True])
def test_the_plug_in_risk_allows_for_a_ridge_that_shrinks_the_start(shape, is_shifted):
    X, y, _ = make_data(shape)
    start, new = np.linspace(-1, 2, X.shape[1]), np.random.default_rng(5).normal(size=X.shape)
    variances, rows = {"noise_var": 0.5, "signal_var": 0.1}, new if is_shifted else X
    model = StopRegressor(stop=PlugInRisk(**variances), ridge=0.2, fit_intercept=False)
    model.fit(X, y[:, 0], coef_init=start, X_target=new if is_shifted else None)
    risk = theory.Risk(X, **variances, ridge=0.2, coef_init=start, test_cov=rows.T @ rows / len(X))
    expected = risk.at(model.schedule_, model.path_.steps).total
    # The rule leaves out the prior's part in the null space, which no step changes.
    assert_allclose(model.path_.losses - model.path_.losses[0], expected - expected[0], atol=1e-9)
