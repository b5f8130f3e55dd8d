"""Skewed targets, counts, and the intervals and sets of the table estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_squared_error, mean_tweedie_deviance

import stopwise
from benchmarks.intervals import interval_score
from stopwise import StopRegressor, TableClassifier, TableRegressor
from stopwise._table import tryouts
from stopwise.losses import Huber, Tweedie
from tests.tables.houses import QUICK, houses, in_classes


def prices(n, seed=0):
    """Return rows, log-normal targets, and their true means."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (n, 3)), columns=["a", "b", "noise"])
    means = 1_000 * np.exp(1.5 * X["a"] + np.sin(3 * X["b"])).to_numpy()
    return X, means * rng.lognormal(-0.125, 0.5, n), means


NEW, TRUTH, MEANS = prices(4_000, seed=1)


@pytest.fixture(scope="module")
def logged():
    return TableRegressor(models=[*QUICK, "matern"]).fit(*prices(800)[:2])


def test_the_logarithm_is_chosen_and_its_bias_is_corrected(logged):
    """The median would be 12% below the mean."""
    assert logged.target_transform_ == "log"
    _, y, means = prices(800)  # whose noise happens to lower their mean by 4%
    assert logged.predict(NEW).mean() / MEANS.mean() == pytest.approx(
        y.sum() / means.sum(), rel=0.02
    )
    expected = mean_squared_error(prices(800)[1], logged.held_out_predictions_)
    assert logged.held_out_loss_ == pytest.approx(expected)
    assert logged.model_weights_.sum() == pytest.approx(1)


def test_explanations_of_a_logarithm_add_up_in_the_target_s_units(logged):
    reasons = logged.explain(NEW[:20])
    assert_allclose(logged.baseline_ + reasons.sum(axis=1), logged.predict(NEW[:20]))
    assert reasons["noise"].abs().mean() < 0.1 * reasons["a"].abs().mean()
    assert list(logged.importances_.index) == ["a", "b", "noise"]
    assert logged.effect("a")["effect"].iloc[-1] > 2_000


def test_bounds_are_positive_and_cover_cheap_and_dear_rows(logged, tmp_path):
    lower, upper = logged.predict_interval(NEW)
    is_inside = ((lower <= TRUTH) & (upper >= TRUTH))[np.argsort(MEANS)]
    assert lower.min() > 0
    assert all(0.84 < fifth.mean() < 0.95 for fifth in np.split(is_inside, 5))
    stopwise.save(logged, tmp_path / "model")
    loaded = stopwise.load(tmp_path / "model")
    assert loaded.target_transform_ == "log"
    assert_allclose(loaded.predict_interval(NEW), (lower, upper))


def test_a_constant_width_is_a_ratio_for_a_logarithm():
    model = TableRegressor(models=["linear"], intervals="constant", target_transform="log")
    lower, upper = model.fit(*prices(200)[:2]).predict_interval(NEW)
    assert_allclose(upper / lower, upper[0] / lower[0])
    lower, upper = (
        model.set_params(target_transform=None).fit(*prices(200)[:2]).predict_interval(NEW)
    )
    assert_allclose(upper - lower, upper[0] - lower[0])


@pytest.mark.parametrize("n_choosing", [2_000, 60])
def test_a_skewed_target_that_adds_up_keeps_its_units(monkeypatch, n_choosing):
    monkeypatch.setattr(tryouts, "_TRANSFORM_ROWS", n_choosing)
    X = np.random.default_rng(0).exponential(size=(300, 3))
    model = TableRegressor(models=["linear"]).fit(X[:, :2], X @ [1, 1, 0.1])
    assert model.target_transform_ is None
    assert np.isfinite(model.held_out_predictions_).all()
    assert model.fit(X[:, :2], np.exp(X @ [0.5, 0.5, 0.01])).target_transform_ == "log"


@pytest.mark.parametrize("models", [QUICK, ["laplacian"]])
def test_the_spread_follows_a_column_that_the_mean_ignores(models):
    def draw(n, seed):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, (n, 2))
        return X, 3 * X[:, 0] + rng.normal(0, 0.1 + np.abs(X[:, 1]))

    (X, y), (new, truth) = draw(1_000, 0), draw(4_000, 1)
    adaptive = TableRegressor(models=models).fit(X, y).predict_interval(new)
    constant = TableRegressor(models=models, intervals="constant").fit(X, y).predict_interval(new)
    assert 0.87 < np.mean((adaptive[0] <= truth) & (truth <= adaptive[1])) < 0.93
    assert interval_score(truth, *adaptive) < 0.9 * interval_score(truth, *constant)


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_a_deviance_fits_rates_with_exposures(power):
    rng, (X, _, means) = np.random.default_rng(0), prices(900)
    exposure = rng.uniform(0.2, 1, 900)
    counts = rng.poisson(exposure * means / 1_000)
    y = {1: counts / exposure, 1.5: rng.gamma(counts) / exposure, 2: rng.gamma(2, means / 2_000)}[
        power
    ]
    model = TableRegressor(models=[*QUICK, "matern"], loss=Tweedie(power)).fit(X, y, exposure)
    linear = StopRegressor(loss=Tweedie(power)).fit(X, y, exposure)
    ours, line = (
        mean_tweedie_deviance(MEANS / 1_000, m.predict(NEW), power=power) for m in (model, linear)
    )
    assert ours < 0.3 * line
    held_out = mean_tweedie_deviance(
        y, model.held_out_predictions_, sample_weight=exposure, power=power
    )
    assert model.held_out_loss_ == pytest.approx(held_out)
    assert model.importances_.index[-1] == "noise"
    assert model.predict_interval(NEW)[0].min() >= 0


@pytest.mark.filterwarnings("ignore:The model is hardly better")
def test_counts_of_pure_noise_are_not_flattered():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 10)), rng.poisson(0.3, 400)
    model = TableRegressor(models=[*QUICK, "laplacian"], loss="poisson").fit(X, y)
    assert model.held_out_loss_ > 0.98 * mean_tweedie_deviance(y, np.full(400, y.mean()), power=1)


def test_intervals_in_time_allow_for_drift_and_say_when_it_grows():
    rng, times = np.random.default_rng(0), np.arange(1_200)
    X = rng.normal(size=(1_200, 2))
    y = X[:, 0] + 0.1 * rng.normal(size=1_200)
    assert not TableRegressor(models=QUICK).fit(X, y, times=times).diagnostics_
    drifting = y + times / 600 * X[:, 1]
    with pytest.warns(UserWarning, match="errors drift over time"):
        model = TableRegressor(models=QUICK, intervals="constant").fit(X, drifting, times=times)
    lower, upper = model.predict_interval(X[:1])
    next_period = np.nanquantile(np.abs(drifting - model.held_out_predictions_), 0.9)
    assert (upper - lower)[0] / 2 > 1.2 * next_period


@pytest.mark.parametrize("count", [2, 3])
def test_sets_of_classes_cover(count, tmp_path):
    (X, y), (new, truth) = houses(600), houses(3_000, seed=1)
    model = TableClassifier(models=QUICK).fit(X, in_classes(y, count))
    stopwise.save(model, tmp_path / "model")
    sets = stopwise.load(tmp_path / "model").predict_set(new, 0.95)
    assert sets.shape == (3_000, count)
    assert 0.93 < sets[model.classes_ == in_classes(truth, count)[:, None]].mean() < 0.97


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"loss": "gamma"}, "'0' in row 4, but the Gamma deviance needs targets above 0"),
        ({"target_transform": "log"}, "'0' in row 4, but the logarithm needs targets above 0"),
        ({"loss": "logistic"}, "is for classifiers"),
        ({"loss": Huber(1), "target_transform": "log"}, "cannot be 'log' for a single model"),
        ({"target_transform": "sqrt"}, "target_transform must be one of 'auto', 'log', None"),
        ({"intervals": None}, "intervals must be one of"),
    ],
)
def test_mistakes(params, message):
    X, y, _ = prices(30)
    y[4] = 0
    with pytest.raises(ValueError, match=message):
        TableRegressor(**params).fit(X, y)


@pytest.mark.parametrize("has_factors", [True, False])
@pytest.mark.filterwarnings("ignore:The model is hardly better")
def test_intervals_cover_a_table_of_factors_and_one_of_noise(has_factors):
    """One model's coverage varies by two points, as its quantiles are of 200 rows."""
    shares = []
    for rng in map(np.random.default_rng, range(6)):
        X, noise = rng.integers(2, size=(4_000, 2)), rng.normal(size=4_000)
        X, y = (X, X @ [5, 2] + noise) if has_factors else (rng.normal(size=X.shape), noise)
        lower, upper = TableRegressor(models=QUICK).fit(X[:800], y[:800]).predict_interval(X[800:])
        shares.append(np.mean((lower <= y[800:]) & (y[800:] <= upper)))
    assert min(shares) > 0.86
    assert 0.885 < np.mean(shares) < 0.925


def test_a_logarithm_that_is_clearly_worse_is_not_chosen_by_chance(data_folder):
    table = pd.read_csv(data_folder / "arena" / "bike_sharing.csv.gz", nrows=3_000)
    y, members = table.pop(table.columns[-1]), ["linear", "matern"]
    plain, logged = (
        TableRegressor(models=members, target_transform=own).fit(table, y) for own in (None, "log")
    )
    assert plain.held_out_loss_ < 0.95 * logged.held_out_loss_
    for seed in 2, 3:
        model = TableRegressor(models=members, random_state=seed).fit(table, y)
        assert model.target_transform_ is None
