import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from stopwise._table.members.metric import Objective
from stopwise._table.members.ramps import Ramps


def literal_objective(objective, at, X, targets):
    """Refit kernel ridge without each row in turn."""
    Z = objective.embedding(at)(X)
    if objective.kernel == "matern":
        K = 1 + (1 + cdist(Z, Z)) * np.exp(-cdist(Z, Z))
    else:
        K = 1 + np.exp(-cdist(Z, Z, "cityblock"))
    total = 0
    for row in range(len(X)):
        rest = np.delete(np.arange(len(X)), row)
        system = K[np.ix_(rest, rest)] + (np.exp(at.noise) + 1e-4) * np.eye(len(rest))
        total += np.sum((targets[row] - K[row, rest] @ np.linalg.solve(system, targets[rest])) ** 2)
    return np.log(total)


@pytest.mark.parametrize("kernel", ["matern", "laplacian"])
def test_the_gradient_is_that_of_literal_refits(kernel):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(20, 2)), rng.integers(0, 2, 20)])
    targets, ramps = rng.normal(size=(20, 2)), Ramps.in_bins(X, np.arange(3))
    objective = Objective(kernel, ramps, ramps.features)
    at = objective.start(X)
    for values in at:
        values += 0.2 * rng.normal(size=values.shape)
    for name, gradient in objective.gradient(at, ramps(X), targets)._asdict().items():
        step = 1e-5 * rng.normal(size=gradient.shape)
        ends = [at._replace(**{name: getattr(at, name) + sign * step}) for sign in (1, -1)]
        up, down = (literal_objective(objective, end, X, targets) for end in ends)
        assert np.sum(gradient * step) == pytest.approx((up - down) / 2, rel=1e-3), name


def test_ramps_add_up_to_their_feature():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=500), rng.poisson(0.3, 500), np.zeros(500)])
    ramps = Ramps.in_bins(X, np.arange(3))
    assert_allclose(ramps.sums(ramps(X)), X, atol=1e-12)
