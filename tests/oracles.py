"""Slow, literal computations that share no code with the library's engines."""

import math
import tracemalloc

import numpy as np
from scipy.optimize import minimize

from stopwise import (
    KernelStopClassifier,
    KernelStopRegressor,
    StopClassifier,
    StopRegressor,
    losses,
)
from stopwise import schedules as s


def every_schedule(rate=0.9):
    """One of each discrete schedule, relative to the curvature, with 200 steps or more."""
    cosine = s.Cosine(rate, 13, rate / 9, relative=True)
    warm_up = s.Explicit(np.linspace(rate / 10, rate, 10), relative=True)
    return [
        s.Constant(rate, relative=True),
        s.Polynomial(rate, 0.5, relative=True),
        s.Linear(rate, rate / 250, relative=True),
        s.Exponential(rate, 0.99, relative=True),
        s.Cosine(rate, 220, relative=True),
        s.Cyclic(cosine, 13),
        s.Chain([(warm_up, 10), (s.Polynomial(rate, 0.25, relative=True), math.inf)]),
        s.Explicit(np.random.default_rng(0).uniform(0, rate, 200), relative=True),
    ]


def name_of(schedule):
    return type(schedule).__name__


def make_data(shape, seed=0, n_targets=2):
    """Return X, y and uneven weights, for a "tall", "wide" or "deficient" X."""
    rng = np.random.default_rng(seed)
    n, p = {"tall": (40, 7), "wide": (15, 32), "deficient": (30, 12)}[shape]
    X = rng.standard_normal((n, p)) / np.arange(1, p + 1) + rng.uniform(-1, 1, p)
    if shape == "deficient":
        X = X[:, :4] @ rng.standard_normal((4, p))
    y = X @ rng.standard_normal((p, n_targets)) + 0.3 * rng.standard_normal((n, n_targets)) + 5
    return X, y, rng.lognormal(size=n)


def descend(X, y, rates, weights=None, ridge=0.0, start=None, intercept=True):
    """Take the steps one by one. Returns coefficients (features, targets) and intercepts."""
    weights = np.ones(len(y)) / len(y) if weights is None else weights / weights.sum()
    x_mean, y_mean = weights @ X * intercept, weights @ y * intercept
    X, y = X - x_mean, y - y_mean
    coef = np.zeros((X.shape[1], *y.shape[1:])) if start is None else start.T
    weighted = X.T * weights
    for rate in rates:
        coef = coef - rate * (weighted @ (X @ coef - y) + ridge * coef)
    return coef, y_mean - x_mean @ coef


def kernel_features(K):
    """Return explicit features whose inner products are K."""
    values, vectors = np.linalg.eigh(K)
    return vectors * np.sqrt(np.maximum(values, 0))


def refit_predictions(X, y, splits, rates, weights=None, **options):
    """Predict each split's test rows by literal descent on its training rows."""
    weights = np.ones(len(y)) if weights is None else weights
    totals, counts = np.zeros(y.shape), np.zeros(len(y))
    for train, test in splits:
        coef, intercept = descend(X[train], y[train], rates, weights[train], **options)
        totals[test] += X[test] @ coef + intercept
        counts[test] += 1
    return (totals.T / np.where(counts > 0, counts, np.nan)).T


def leave_one_out_by_svd(X, y, rate, steps, weights):
    """Refit without each row, at (steps,) constant steps, for runs too long to walk."""
    predictions = np.empty((len(steps), len(y)))
    for row in range(len(y)):
        w = np.where(np.arange(len(y)) == row, 0, weights)
        w = w / w.sum()
        centred, roots = X - w @ X, np.sqrt(w)
        left, values, right = np.linalg.svd(centred * roots[:, None], full_matrices=False)
        keep = values > 1e-13 * values[0]
        left, values, right = left[:, keep], values[keep], right[keep]
        learnt = -np.expm1(np.outer(steps, np.log1p(-rate * values**2)))
        limit = left.T @ (roots * (y - w @ y)) / values
        predictions[:, row] = w @ y + learnt @ (limit * (right @ centred[row]))
    return predictions


def assert_close(actual, expected, tolerance):
    """Compare in relation to the largest expected value."""
    assert np.shape(actual) == np.shape(expected)
    scale = np.nanmax(np.abs(expected))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def slopes_of(loss, y, scores):
    """Return a loss's derivatives from its textbook formula. Classes are counted from 0."""
    name = type(loss).__name__
    if name == "Multinomial":
        return np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True) - np.eye(len(scores.T))[y]
    if name == "Logistic":
        return 1 / (1 + np.exp(-scores)) - y
    if name == "SmoothHinge":
        signs = 2 * (y if scores.ndim == 1 else np.eye(len(scores.T))[y]) - 1
        margins = signs * scores
        return signs * np.select([margins > 1, margins > 0], [0, margins - 1], -1)
    errors = scores - y
    if name == "Huber":
        return np.where(np.abs(errors) < loss.threshold, errors, loss.threshold * np.sign(errors))
    if name == "Quantile":
        return np.interp(errors, [-loss.smoothing, loss.smoothing], [0, 1]) - loss.level
    return errors


def walk(X, y, loss, rates, start, weights=None, ridge=0.0, momentum=False):
    """Take plain or Nesterov steps on any loss, with no intercept, from (features[, outputs])."""
    weights = np.ones(len(y)) / len(y) if weights is None else weights / weights.sum()
    coef, landed, k = start, start, 0
    for rate in rates:
        gradient = (X.T * weights) @ slopes_of(loss, y, X @ coef) + ridge * coef
        stepped = coef - rate * gradient
        climb = np.sum(gradient * (stepped - landed), None if name_of(loss) == "Multinomial" else 0)
        k = np.where(climb > 0, 1, k + 1)
        inertia = momentum * (k - 1) / (k + 2)
        coef, landed = stepped + inertia * (stepped - landed), stepped
    return coef


def make_task(loss, shape="tall", seed=0):
    """Return X, y, uneven weights, and the linear and kernel estimators that take this loss."""
    X, y, weights = make_data(shape, seed, n_targets=3)
    y = y - y.mean(axis=0)
    if isinstance(loss, losses.Multinomial | losses.Logistic | losses.SmoothHinge):
        y = 1 * (y[:, 0] > 0) if isinstance(loss, losses.Logistic) else y.argmax(axis=1)
        return X, y, weights, StopClassifier, KernelStopClassifier
    return X, y[:, :2], weights, StopRegressor, KernelStopRegressor


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


EVERY_LOSS = [
    losses.Squared(),
    losses.Huber(0.4),
    losses.Quantile(0.8, smoothing=0.3),
    losses.Logistic(),
    losses.Multinomial(),
    losses.SmoothHinge(),
]


def awkward_rows(n_rows=600, seed=0):
    """Return X, two targets and weights: sorted, far from zero, and with a stretch of no weight."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 6)) / np.arange(1, 7)
    y = X @ rng.standard_normal((6, 2)) + 0.5 * rng.standard_normal((n_rows, 2))
    order, weights = np.argsort(X[:, 0]), rng.lognormal(size=n_rows)
    weights[40:60] = 0
    return X[order] + [1e9, 0, -1e6, 0, 3, 1e12], y[order] + [1e10, 0], weights


def assert_same_fit(actual, expected, X, tolerance=1e-6):
    """Compare two exact fits: along the path, in their held-out curves, and in the final model."""
    for step in 0, 30, 3_000, np.max(expected.stop_):
        ours, theirs = (np.asarray(model.path_.predict(X, step)) for model in (actual, expected))
        # Targets near 1e9 have few digits after the point, and a sum may lose several of those.
        np.testing.assert_allclose(ours, theirs, rtol=1e-14, atol=tolerance)
    assert_close(actual.path_.losses.min(axis=0), expected.path_.losses.min(axis=0), tolerance)
    np.testing.assert_allclose(actual.stop_, expected.stop_, rtol=1e-3)
    np.testing.assert_allclose(actual.predict(X), expected.predict(X), 1e-14, 100 * tolerance)


def peak_megabytes(task, *, warm_up=True):
    if warm_up:  # or whichever test comes first would be charged for loading Numba
        task()
    tracemalloc.start()
    try:
        task()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def best_average(residuals, weights, steps, stop, n_rows):
    """Return SLSQP's weights for iterates with these held-out residuals, and what they minimise."""
    best = residuals[np.searchsorted(steps, stop)]
    least = best**2 @ weights
    charges = (residuals - best) ** 2 @ weights / least * (steps > 10 * stop) * 20 / n_rows

    def cost(mix):
        return (mix @ residuals) ** 2 @ weights / least + (1 + mix @ charges / 2) ** 2

    result = minimize(
        cost,
        1.0 * (steps == stop),
        bounds=[(0, int(step <= 300 * stop)) for step in steps],
        constraints=[
            {"type": "eq", "fun": lambda mix: mix.sum() - 1},
            {"type": "ineq", "fun": lambda mix: 30 - mix @ steps / stop},
        ],
        tol=1e-12,
    )
    return result.x, cost
