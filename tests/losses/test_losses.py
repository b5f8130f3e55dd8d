import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_pinball_loss

from stopwise import losses
from tests.oracles import EVERY_LOSS, name_of

every_loss = pytest.mark.parametrize("loss", EVERY_LOSS, ids=name_of)


def draw(loss, seed, n=400, spread=2.0):
    rng = np.random.default_rng(seed)
    if isinstance(loss, losses.Multinomial):
        return np.arange(n) % 4, spread * rng.standard_normal((n, 4))
    is_binary = isinstance(loss, losses.Logistic | losses.SmoothHinge)
    return np.arange(n) % 2 if is_binary else np.sin(np.arange(n)), spread * rng.standard_normal(n)


def lengths(vectors):
    return np.linalg.norm(vectors.reshape(len(vectors), -1), axis=1)


@every_loss
def test_gradients_match_finite_differences(loss):
    y, at = draw(loss, 0)
    direction = draw(loss, 1)[1]
    slopes = (loss.value(y, at + 1e-6 * direction) - loss.value(y, at - 1e-6 * direction)) / 2e-6
    expected = (loss.gradient(y, at) * direction).reshape(len(y), -1).sum(axis=1)
    assert_allclose(slopes, expected, atol=1e-7)


@every_loss
def test_the_constants_are_bounds_and_are_nearly_attained(loss):
    y, at = draw(loss, 0, n=40_000, spread=5)
    move = 1e-3 * draw(loss, 1, n=40_000)[1]
    curvatures = lengths(loss.gradient(y, at + move) - loss.gradient(y, at)) / lengths(move)
    assert 0.95 < curvatures.max() / loss.smoothness < 1 + 1e-6
    if loss.lipschitz < math.inf:
        assert 0.99 < lengths(loss.gradient(y, at)).max() / loss.lipschitz < 1 + 1e-12


def test_values_match_scikit_learn():
    y, scores = draw(losses.Multinomial(), 0)
    probabilities = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    assert_allclose(losses.Multinomial().value(y, scores).mean(), log_loss(y, probabilities))
    y, scores = draw(losses.Logistic(), 0)
    assert_allclose(
        losses.Logistic().value(y, scores).mean(), log_loss(y, 1 / (1 + np.exp(-scores)))
    )
    assert_allclose(losses.Logistic().value(2 * y - 1, scores), losses.Logistic().value(y, scores))
    pinball = losses.Quantile(0.9, smoothing=1e-9).value(y, scores).mean()
    assert_allclose(pinball, mean_pinball_loss(y, scores, alpha=0.9))


@every_loss
def test_huge_predictions_give_finite_results_and_are_left_alone(loss):
    y, at = draw(loss, 0, spread=1e100)
    before = at.copy()
    assert np.isfinite(loss.value(y, at)).all()
    assert np.isfinite(loss.gradient(y, at)).all()
    assert (at == before).all()


@every_loss
def test_losses_print_pickle_and_clone(loss):
    copies = pickle.loads(pickle.dumps(loss)), clone(loss), eval(repr(loss), vars(losses))
    assert all(copy.get_params() == loss.get_params() for copy in copies)


@pytest.mark.parametrize("level", [0, 1, -0.1, 90, math.nan, "0.5", None, True])
def test_a_quantile_level_must_be_a_proper_fraction(level):
    with pytest.raises(ValueError, match="strictly between 0 and 1"):
        losses.Quantile(level)
    with pytest.raises(ValueError, match="strictly between 0 and 1"):
        losses.Quantile(0.5).set_params(level=level)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: losses.Huber(0), "threshold"),
        (lambda: losses.Quantile(0.5, smoothing=0), "smoothing"),
        (lambda: losses.Quantile(0.5).smoothness, "Give smoothing="),
        (lambda: losses.Logistic().value([2], [0.0]), "two classes"),
        (lambda: losses.Huber(1).value([1, 2], [[1], [2]]), "one prediction for each"),
        (lambda: losses.Multinomial().value([3], [[0, 0, 0]]), "counted from 0"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
