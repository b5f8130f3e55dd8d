import itertools
import pickle
import warnings

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse

from benchmarks import datasets
from benchmarks.forecasts import SHAPES, read, sgd
from stopwise import StopRegressor
from stopwise.plots import BiasVarianceDisplay, ScheduleComparisonDisplay
from stopwise.schedules import Constant, Cosine, Explicit, Flow, from_torch
from stopwise.theory import Risk, best_schedule, forecast


def draw(n=200, p=10, n_targets=None, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + 300, p)) * np.geomspace(1, 0.1, p)
    y = X @ rng.normal(size=(p, n_targets or 1)) + 0.5 * rng.normal(size=(n + 300, n_targets or 1))
    y = y if n_targets else y[:, 0]
    return datasets.Data(X[:n], y[:n], X[n:], y[n:])


def of(data, schedule, steps, **options):
    return forecast(
        data.X, data.y, schedule, steps, X_test=data.X_test, y_test=data.y_test, **options
    )


@pytest.mark.parametrize("shape", [(40, 6), (12, 30)])
@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": 0.9}, {"momentum": 0.7, "nesterov": True}, {"momentum": 0.5, "ridge": 0.03}],
)
def test_full_batches_are_those_of_pytorch(shape, options):
    data, schedule = draw(*shape, n_targets=2), Cosine(0.3, 3_000)
    start = np.random.default_rng(1).normal(size=(2, shape[1]))
    X, y, X_test, y_test, coef = (torch.tensor(values) for values in (*data, start))
    settings = {"weight_decay" if name == "ridge" else name: v for name, v in options.items()}
    optimizer, seen = torch.optim.SGD([coef], lr=7, **settings), []
    scheduler = schedule.to_torch(optimizer)
    for _ in range(1_501):
        errors = X @ coef.T - y
        seen.append([errors.square().mean(), (X_test @ coef.T - y_test).square().mean()])
        coef.grad = errors.T @ X / len(X)
        optimizer.step()
        scheduler.step()
    ours = of(data, schedule, 1_500, coef_init=start, **options)
    assert_allclose(
        np.transpose([ours.train, ours.test]), np.array(seen)[ours.steps], rtol=1e-9, atol=1e-11
    )
    assert ours.best_test == pytest.approx(np.array(seen)[:, 1].min(), rel=1e-4)
    assert ours.test[ours.steps == ours.best_step] == ours.best_test


def test_steps_come_back_as_given_and_long_runs_stay_exact():
    data = draw()
    steps, path = (
        [100_000, 0, 7],
        StopRegressor(schedule=Constant(1e-3), stop=0, fit_intercept=False),
    )
    path = path.fit(data.X, data.y).path_
    expected = [np.mean((path.predict(data.X_test, k) - data.y_test) ** 2) for k in steps]
    ours = of(data._replace(X=sparse.csr_array(data.X)), Constant(1e-3), steps, batch_size=200)
    assert list(ours.steps) == steps
    assert_allclose(ours.test, expected, rtol=1e-9)
    assert list(of(data, Constant(0.1), 3).steps) == [0, 1, 2, 3]


@pytest.mark.filterwarnings("ignore:At rates above")
@pytest.mark.parametrize(
    ("momentum", "reshuffle"), list(itertools.product([0, 0.9], [False, True]))
)
def test_minibatches_of_one_column_are_exact_over_every_draw(momentum, reshuffle):
    """With one column of signs, the forecast approximates nothing."""
    X, y = np.array([[1.0], [1.0], [-1.0], [-1.0]]), np.array([3.0, 1.0, 0.0, -4.0])
    orders = (
        itertools.permutations(range(4)) if reshuffle else itertools.product(range(4), repeat=4)
    )
    errors = []
    for order in list(orders):
        coef = velocity = 0.0
        for row in order:
            velocity = momentum * velocity + X[row, 0] * (X[row, 0] * coef - y[row])
            coef -= 0.2 * velocity
        errors.append(np.mean((X[:, 0] * coef - y) ** 2))
    options = {"momentum": momentum, "batch_size": 1, "reshuffle": reshuffle}
    assert forecast(X, y, Constant(0.2), [4], **options).train[0] == pytest.approx(np.mean(errors))


@pytest.mark.parametrize(
    ("shape", "momentum", "size", "reshuffle"),
    [
        ((200, 10), 0, 4, False),
        ((200, 10), 0.9, 16, False),
        ((200, 10), 0.9, 16, True),
        ((150, 60, 3), 0, 8, False),
    ],
)
def test_minibatches_follow_real_runs_where_full_batches_do_not(shape, momentum, size, reshuffle):
    data, steps = draw(*shape), [3, 10, 30, 60, 100]
    options = {"momentum": momentum, "batch_size": size, "reshuffle": reshuffle}
    rates = np.full(100, 0.25 * of(data, Constant(1), 0, **options).stable_rate)
    real = sgd(data, rates, steps, momentum, size, reshuffle=reshuffle, n_runs=1_500)
    assert_allclose(
        of(data, Explicit(rates), steps, **options).test, real, rtol=0.08 if reshuffle else 0.04
    )
    assert np.max(real / of(data, Explicit(rates), steps, momentum=momentum).test) > 1.1


@pytest.mark.filterwarnings("ignore:At rates above")
@pytest.mark.parametrize("size", [None, 10, 100])
@pytest.mark.parametrize("options", [{}, {"momentum": 0.9}, {"momentum": 0.8, "nesterov": True}])
def test_the_stable_rate_separates_bounded_runs_from_the_rest(options, size):
    data, options = draw(2_000), options | {"batch_size": size, "ridge": 0.01}
    limit = of(data, Constant(1), 0, **options).stable_rate
    below = of(data, Constant(0.98 * limit), [4_000, 5_000], **options)
    assert not below.diverges
    assert below.train[1] == pytest.approx(below.train[0], rel=0.01)
    # The limit from single rows leaves out the damping in Nesterov's steps, and so is cautious.
    margin = 1.1 if "nesterov" in options and size == 10 else 1.02
    with pytest.warns(UserWarning, match=f"diverges: .* limit, {limit:.4g}"):
        above = of(data, Constant(margin * limit), [5_000], **options)
    assert above.diverges
    assert above.train[0] > 100 * below.train[1]
    assert "it diverges" in repr(above)


def test_a_few_long_rows_lower_the_stable_rate_and_get_a_warning(data_folder):
    data, options = read(data_folder, "pol"), {"batch_size": 8}
    limit = of(data, Constant(1), 0, **options).stable_rate
    quiet, wild = (sgd(data, np.full(200, share * limit), [200], 0, 8) for share in (0.5, 1.4))
    assert_allclose(of(data, Constant(0.5 * limit), [200], **options).test, quiet, rtol=0.08)
    assert wild > 100
    with pytest.warns(UserWarning, match="This run diverges"):
        of(data, Constant(1.4 * limit), 200, **options)
    with pytest.warns(UserWarning, match="single rows have"):
        of(data, Constant(0.9 * limit), 200, **options)


def test_folds_give_the_error_on_new_rows_where_the_risk_is_in_sample():
    def measured(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1_100, 400))
        y = X @ rng.normal(size=400) / 10 + rng.normal(size=1_100)
        data = datasets.Data(X[:100], y[:100], X[100:], y[100:])
        return (
            forecast(*data[:2], Constant(0.05), 50).test[-1] / of(data, Constant(0.05), 50).test[-1]
        )

    assert np.mean(list(map(measured, range(10)))) == pytest.approx(1, abs=0.25)
    risk = Risk.from_data(*draw()[:2])
    assert repr(risk).startswith("<In-sample risk")
    assert "is_in_sample=True" in repr(risk.at(Constant(0.1), 3))
    assert not Risk.from_data(*draw()[:2], test_cov=np.eye(10)).of_ridge(1).is_in_sample


@pytest.mark.parametrize(("momentum", "size"), [(0, 4), (0.9, 32)])
def test_the_best_schedule_beats_tuned_ones_in_real_runs(momentum, size):
    data, options = draw(1_000), {"momentum": momentum, "batch_size": size}
    ours = best_schedule(data.X, data.y, 100, **options)
    limit = of(data, ours, 0, **options).stable_rate
    shapes = [SHAPES[name](np.arange(100) / 100) for name in ("constant", "cosine", "linear")]
    others = [limit * share * shape for shape in shapes for share in (1, 0.5, 0.25, 0.1)]
    own, *theirs = (sgd(data, rates, [100], momentum, size) for rates in (ours.rates(100), *others))
    assert own < 1.01 * min(theirs)


def test_a_schedule_stops_early_by_small_rates_and_serves_the_estimators():
    X, y = np.split(np.random.default_rng(0).normal(size=(60, 51)), [50], axis=1)
    schedule = best_schedule(X, y, 200)
    model = StopRegressor(schedule=schedule, stop=200, fit_intercept=False).fit(X, y)
    assert model.score(X, y) < 0.5 * model.set_params(schedule=Constant(0.1)).fit(X, y).score(X, y)


def test_a_scheduler_goes_there_and_back():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=5, momentum=0.9)
    scheduler = Explicit([0.0, 0.3, 0.1]).to_torch(optimizer)
    assert list(from_torch(scheduler, 5, momentum=0.9).values) == [0, 0.3, 0.1, 0, 0]
    with pytest.raises(ValueError, match="relative"):
        Constant(1, relative=True).to_torch(optimizer)


DATA = draw(20, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"momentum": value}, "momentum must") for value in (-0.1, 1, np.nan, "a")),
        *(({"batch_size": value}, "batch_size must") for value in (0, 21, 2.5)),
        ({"X_test": DATA.X_test[:, :2], "y_test": DATA.y_test}, "X_test must have the 3 columns"),
        ({"X_test": DATA.X_test, "y_test": DATA.y}, "y_test must have shape"),
        ({"X_test": DATA.X_test}, "both X_test and y_test"),
        ({"coef_init": [1, 2]}, "coef_init must have shape"),
        ({"steps": -1}, "steps"),
        ({"steps": np.inf}, "steps"),
    ],
)
def test_mistakes_name_the_argument(options, message):
    with pytest.raises(ValueError, match=message):
        forecast(DATA.X, DATA.y, Constant(0.1), **{"steps": 5} | options)
    with pytest.raises(ValueError, match=message):
        best_schedule(DATA.X, DATA.y, **{"steps": 5} | options)


def test_schedules_that_are_not_runs_of_sgd():
    for schedule, message in (Flow(0.1), "Flow"), (Cosine(0.1, 4), "past the end"), (0.1, "one of"):
        with pytest.raises(ValueError, match=message):
            forecast(DATA.X, DATA.y, schedule, 5)


def test_each_of_several_targets_has_the_risk_that_it_has_alone():
    data, schedule = draw(60, 5, n_targets=3), Constant(0.5, relative=True)
    coefs = np.random.default_rng(0).normal(size=(3, 5))
    for every, last in [
        (Risk.from_data(data.X, data.y), Risk.from_data(data.X, data.y[:, 2])),
        (Risk(data.X, noise_var=[1, 2, 3], coef=coefs), Risk(data.X, noise_var=3, coef=coefs[2])),
    ]:
        assert_allclose(every.at(schedule, [1, 9]).total[:, 2], last.at(schedule, [1, 9]).total)
        assert every.optimal_stop(schedule)[2] == last.optimal_stop(schedule)
        stops = [risk.optimal_direction_stops(schedule) for risk in (every, last)]
        assert_allclose(
            every.at(schedule, stops[0], per_direction=True).total[2],
            last.at(schedule, stops[1], per_direction=True).total,
        )
        shown = BiasVarianceDisplay.from_risk(every, schedule, target=2, ax=Figure().subplots())
        assert shown.stop == last.optimal_stop(schedule)
        with pytest.raises(ValueError, match="target must say which"):
            ScheduleComparisonDisplay.from_risk(every, schedule)
        assert every.verdict(schedule)[2].conclusion == last.verdict(schedule).conclusion
        assert_allclose(
            [every.noise_var[2], every.lower_bound()[2]], [last.noise_var, last.lower_bound()]
        )
    with pytest.raises(ValueError, match="noise_var is for 2 target"):
        Risk(data.X, noise_var=[1, 2], coef=coefs)


@pytest.mark.parametrize("options", [{}, {"momentum": 0.9}, {"batch_size": 8}])
def test_folds_do_not_diverge_in_a_stable_run(options):
    X, y, X_test, y_test = draw(100, 400)
    schedule = Constant(0.9 * forecast(X, y, Constant(1), 0, **options).stable_rate)
    with warnings.catch_warnings(action="ignore"):
        by_folds = forecast(X, y, schedule, [300], **options)
        true = forecast(X, y, schedule, [300], X_test=X_test, y_test=y_test, **options)
    assert not by_folds.diverges
    assert_allclose(by_folds.train, true.train, atol=1e-12)
    assert_allclose(by_folds.test, true.test, rtol=0.5)


def test_a_scheduler_follows_a_warm_up_and_can_be_saved():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.5)
    warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=2)
    ours = Explicit([0.4, 0.3]).to_torch(optimizer)
    both, seen = torch.optim.lr_scheduler.SequentialLR(optimizer, [warm_up, ours], [2]), []
    for _ in range(4):
        seen.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        both.step()
    assert_allclose(seen, [0.05, 0.275, 0.4, 0.3])
    assert pickle.loads(pickle.dumps(ours)).state_dict() == ours.state_dict()


def test_one_target_may_be_a_column_or_flat():
    X, y, X_test, y_test = draw(20, 3)
    start, y, y_test = np.ones(3), y.ravel(), y_test.ravel()
    flat = of(datasets.Data(X, y, X_test, y_test), Constant(0.1), 5, coef_init=start)
    mixed = of(
        datasets.Data(X, y, X_test, y_test[:, None]), Constant(0.1), 5, coef_init=start[None]
    )
    assert_allclose(mixed.test, flat.test)
