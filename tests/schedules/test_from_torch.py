"""Schedules read from PyTorch, against real training with them."""

import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.optim import SGD, Adam, AdamW
from torch.optim import lr_scheduler as lr

from stopwise import theory
from stopwise.schedules import Cosine, Cyclic, Explicit, from_torch
from tests.oracles import assert_close, make_data

SCHEDULERS = {
    "cosine": lambda sgd: lr.CosineAnnealingLR(sgd, 60, eta_min=0.01),
    "warm restarts": lambda sgd: lr.CosineAnnealingWarmRestarts(sgd, 7, T_mult=2),
    "step": lambda sgd: lr.StepLR(sgd, 11, gamma=0.5),
    "one cycle": lambda sgd: lr.OneCycleLR(sgd, 0.3, total_steps=60, cycle_momentum=False),
    "lambda": lambda sgd: lr.LambdaLR(sgd, lambda k: min(k / 5, 1)),
    "warm-up": lambda sgd: lr.SequentialLR(
        sgd, [lr.LinearLR(sgd, 0.1, total_iters=9), lr.CosineAnnealingLR(sgd, 51)], [9]
    ),
    "chained": lambda sgd: lr.ChainedScheduler([lr.ExponentialLR(sgd, 0.99), lr.StepLR(sgd, 30)]),
}


def weights():
    return torch.ones(7, dtype=torch.float64, requires_grad=True)


def train(coef, scheduler, X, y, n_steps, loss_scale=0.5):
    for _ in range(n_steps):
        scheduler.optimizer.zero_grad()
        (loss_scale * torch.nn.MSELoss()(torch.tensor(X) @ coef, torch.tensor(y))).backward()
        scheduler.optimizer.step()
        scheduler.step()
    return coef.detach().numpy().copy()


@pytest.mark.parametrize("name", SCHEDULERS)
@pytest.mark.parametrize(("decay", "done"), [(0, 0), (0.05, 0), (0, 13)])
def test_the_trajectory_is_that_of_real_training(name, decay, done):
    X, y, _ = make_data("tall")
    coef, y = weights(), y[:, 0]
    scheduler = SCHEDULERS[name](SGD([coef], lr=0.2, weight_decay=decay))
    start = train(coef, scheduler, X, y, done)
    path = theory.trajectory(X, y, from_torch(scheduler, 60 - done, ridge=decay), decay, start)
    assert_close(path.coef(20), train(coef, scheduler, X, y, 20), 1e-12)
    assert_close(path.limit, train(coef, scheduler, X, y, 40 - done), 1e-12)


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("faster", [{}, {"foreach": True}, {"fused": True}])
@pytest.mark.parametrize("run", [{}, {"momentum": 0.8}, {"momentum": 0.8, "nesterov": True}])
def test_every_option_that_is_taken_is_forecast_as_torch_runs_it(n_outputs, faster, run):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 4)), rng.normal(size=(30, n_outputs))
    coef = torch.zeros((4, n_outputs), dtype=torch.float64, requires_grad=True)
    scheduler = SCHEDULERS["step"](SGD([coef], lr=0.1, weight_decay=0.2, **faster, **run))
    run = run | {"ridge": 0.1 * n_outputs}
    schedule = from_torch(scheduler, 12, mse_outputs=n_outputs, **run)
    errors = X @ train(coef, scheduler, X, y, 12, loss_scale=1) - y
    assert_allclose(theory.forecast(X, y, schedule, [12], **run).train, np.mean(errors**2), 1e-9)


def test_rates_for_the_mean_squared_error_go_there_and_back():
    scheduler = Explicit([0.4, 0.2]).to_torch(SGD([weights()]), mse_outputs=10)
    assert scheduler.get_last_lr() == pytest.approx([2.0])
    assert_allclose(from_torch(scheduler, 2, mse_outputs=10).values, [0.4, 0.2])


def test_the_error_gives_the_ridge_for_the_mean_squared_error():
    scheduler = stepped(SGD([weights()], weight_decay=0.0123456789))
    with pytest.raises(ValueError, match=r"Pass ridge=0\.0185185") as error:
        from_torch(scheduler, 5, mse_outputs=3)
    from_torch(scheduler, 5, mse_outputs=3, ridge=float(str(error.value).split("=")[-1].split()[0]))


def test_the_options_of_sgd_are_those_that_were_checked():
    changing = {"lr", "momentum", "dampening", "weight_decay", "nesterov", "maximize"}
    assert set(SGD([weights()]).defaults) == changing | {"foreach", "differentiable", "fused"}


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({"nesterov": True}, {}, "nesterov=True"),
        ({}, {"nesterov": True}, "nesterov=False"),
        ({"dampening": 0.5}, {}, "dampening"),
    ],
)
def test_other_momentum_than_was_given_is_refused(options, given, message):
    with pytest.raises(ValueError, match=message):
        from_torch(stepped(SGD([weights()], momentum=0.9, **options)), 5, momentum=0.9, **given)


def test_momentum_from_earlier_steps_is_refused():
    X, y, _ = make_data("tall")
    scheduler = stepped(SGD([coef := weights()], momentum=0.9))
    train(coef, scheduler, X, y[:, 0], 1)
    with pytest.raises(ValueError, match="earlier steps"):
        from_torch(scheduler, 5, momentum=0.9)


@pytest.mark.parametrize("name", SCHEDULERS)
@pytest.mark.parametrize("make_rate", [float, torch.tensor])
def test_the_scheduler_is_left_as_it_was(name, make_rate):
    coef = weights()
    coef.grad = torch.ones_like(coef)
    scheduler = SCHEDULERS[name](SGD([coef], lr=make_rate(0.2)))
    before = copy.deepcopy((scheduler.state_dict(), scheduler.optimizer.state_dict()))
    assert_array_equal(from_torch(scheduler, 40).values, from_torch(scheduler, 40).values)
    assert (scheduler.state_dict(), scheduler.optimizer.state_dict()) == before
    assert coef.tolist() == [1] * 7


def test_cosine_schedules_count_steps_as_torch_does():
    restarts = lr.CosineAnnealingWarmRestarts(SGD([weights()], lr=0.2), 7, eta_min=0.01)
    assert_allclose(from_torch(restarts, 30).values, Cyclic(Cosine(0.2, 7, 0.01), 7).rates(30))


def stepped(optimizer):
    return lr.StepLR(optimizer, 5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: stepped(Adam([weights()])), "optimiser is Adam,"),
        (lambda: stepped(AdamW([weights()])), "optimiser is AdamW"),
        (lambda: stepped(SGD([weights()], momentum=0.9)), "momentum=0.9"),
        (lambda: lr.OneCycleLR(SGD([weights()]), 0.1, 10), "cycle_momentum=False"),
        (
            lambda: lr.CyclicLR(SGD([weights()]), 0, 1, base_momentum=0.5, max_momentum=0),
            "momentum",
        ),
        (lambda: stepped(SGD([weights()], weight_decay=0.01)), "Pass ridge=0.01"),
        (lambda: stepped(SGD([weights()], maximize=True)), "maximize"),
        (lambda: stepped(SGD([{"params": weights()}, {"params": weights(), "lr": 1}])), "groups"),
        (lambda: lr.ReduceLROnPlateau(SGD([weights()])), "depend on the run"),
        (lambda: SGD([weights()]), "needs a scheduler"),
    ],
)
def test_what_is_not_plain_descent_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        from_torch(make(), 10)
