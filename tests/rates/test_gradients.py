"""The gradients that a kernel's rates follow, and the batches and steps that follow them."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from stopwise._features.kernel import Kernel
from stopwise._operators.arrays import as_dense
from stopwise._operators.kernels import KERNELS, kernel_function
from stopwise._solve.rates.gradient import Batches, Tuning, descend, leave_one_out
from stopwise._solve.rates.kernels import Objective
from stopwise._solve.rates.parameters import Groups


def cauchy(X, Z):
    return 1 / (1 + cdist(as_dense(X), as_dense(Z), "cityblock"))


def refitted_error(K, noise, targets):
    """Refit kernel ridge, with 1 added to the kernel, without each row in turn."""
    total = 0
    for row in range(len(K)):
        rest = np.delete(np.arange(len(K)), row)
        dual = np.linalg.solve(1 + K[np.ix_(rest, rest)] + noise * np.eye(len(rest)), targets[rest])
        total += np.sum((targets[row] - (1 + K[row, rest]) @ dual) ** 2)
    return total


def literal_objective(kernel, labels, X, targets, at):
    rates, X = np.exp(at.rates)[labels], X * np.exp(at.scale / 2)
    rates /= rates.mean()
    function = kernel_function(kernel.name, kernel.gamma, kernel.params)
    if kernel.name == "additive":
        K = function(X, X, rates=rates)
    else:
        K = function(X * np.sqrt(rates), X * np.sqrt(rates))
    return np.log(refitted_error(K / (K.diagonal().mean() - K.mean()), np.exp(at.noise), targets))


def test_the_error_is_that_of_literal_refits():
    rng = np.random.default_rng(0)
    X, targets = rng.normal(size=(15, 3)), rng.normal(size=(15, 2))
    error, _ = leave_one_out(cauchy(X, X), 0.1, targets)
    assert error == pytest.approx(refitted_error(cauchy(X, X), 0.1, targets), rel=1e-8)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        *((name, {}) for name in KERNELS),
        ("matern", {"nu": 0.5}),
        ("matern", {"nu": 1.2}),
        ("ntk", {"depth": 3}),
        (cauchy, {}),
    ],
)
def test_the_gradient_is_that_of_literal_refits(name, params, stored):
    rng = np.random.default_rng(0)
    X, targets = rng.normal(size=(20, 5)) * (rng.random((20, 5)) < 0.8), rng.normal(size=(20, 2))
    X[1] = X[0]  # where some kernels have a kink
    kernel, groups = Kernel(name, 0.3, params), Groups.of(list("aabcc"), 5)
    objective = Objective(kernel, stored(X), targets, groups, np.ones(len(X)))
    at = objective.start(noise=0.1, scale=0.7)
    at.rates[:] += 0.5 * rng.normal(size=3)
    gradient = objective.gradient(at, np.arange(20))
    # The additive kernel's scale is only there to be raised to 1, and is not learned.
    for field in at._fields[: 2 if name == "additive" else 3]:
        expected = []
        for step in 1e-4 * np.eye(len(values := getattr(at, field))):
            ends = (at._replace(**{field: values + sign * step}) for sign in (1, -1))
            up, down = (literal_objective(kernel, groups.labels, X, targets, end) for end in ends)
            expected.append((up - down) / 2e-4)
        # A callable's own differences take steps of 1e-3.
        rtol = 2e-3 if callable(name) else 1e-4
        assert_allclose(getattr(gradient, field), expected, rtol, atol=1e-6, err_msg=field)


def test_an_indefinite_matrix_has_no_error_to_follow():
    error, gradient = leave_one_out(-np.eye(3), 0.1, np.arange(3.0)[:, None])
    assert error == np.inf
    assert not gradient.any()


def test_the_steps_are_those_of_torchs_adam():
    slopes, values = np.random.default_rng(0).normal(size=(10, 3)), np.ones(3)
    descend([values], lambda step: [slopes[step]], [Tuning(0.3, penalty=0.05)], n_steps=10)
    expected = torch.ones(3, dtype=torch.float64)
    adam = torch.optim.Adam([expected], betas=(0.8, 0.9), weight_decay=0.1)
    for slope, share in zip(slopes, [1] * 6 + [0.8, 0.6, 0.4, 0.2], strict=True):
        expected.grad, adam.param_groups[0]["lr"] = torch.tensor(slope), 0.3 * share
        adam.step()
    assert_allclose(values, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("targets", "weights", "shares"),
    [([2, 3, 4], [1, 2, 5], [1, 2, 5]), ([1, 0, 0, 0, 0], [1, 1, 1, 1, 1], [2, 1, 1, 1, 1])],
    ids=["weights", "a rare class"],
)
def test_rows_are_drawn_in_their_shares(targets, weights, shares):
    batches = Batches(np.array(targets, float)[:, None], np.array(weights, float), size=1, seed=0)
    counts = np.bincount([batches.random()[0] for _ in range(5_000)])
    assert_allclose(counts / 5_000, np.divide(shares, sum(shares)), atol=0.02)
