"""Searching for the rates whose forecast ends at the least test error."""

import math

import numpy as np
from scipy.optimize import minimize

from stopwise._types import Array
from stopwise.theory._sgd.experiment import Experiment

# The highest peak, as a share of the stable rate. Near it, a forecast with noise is too hopeful.
_SAFE, _SAFE_WITH_NOISE = 0.95, 0.8
_EVALUATIONS, _CHECKPOINTS = 40, 60


def best_rates(experiment: Experiment, n_steps: int) -> Array:
    """Scan the peak of a linear decay, and then refine it with the shape, by Nelder and Mead."""
    share = _SAFE_WITH_NOISE if experiment.optimiser.has_noise else _SAFE
    highest = min(share * experiment.stable_rate, experiment.spike_rate)
    if highest == math.inf:
        raise ValueError("X is all zeros, so no rate has any effect.")
    steps = np.unique(np.append(0, np.geomspace(1, n_steps, _CHECKPOINTS).round()).astype(np.intp))

    def rates(point: Array) -> Array:
        # The point has the log of the mean rate, the share at the peak, and the fall's log power.
        left = 1 - np.arange(n_steps) / n_steps
        shape = np.minimum(left / (1 - point[1]), 1) ** math.exp(point[2])
        return np.asarray(shape * highest * min(math.exp(point[0]) / shape.mean(), 1))

    def error(point: Array) -> float:
        return float(experiment.test_errors(rates(point), steps)[-1])

    # The scan ends where the whole run hardly moves the steepest direction.
    top = experiment.whole.curvatures.max() / (1 - experiment.optimiser.momentum)
    lowest = min(math.log(0.01 / (n_steps * highest * top)), -3)
    scan = np.arange(-0.7, lowest, -1.0)
    start = min((np.array([level, 0.0, 0.0]) for level in scan), key=error)
    simplex = start + np.array([[0, 0, 0], [0.5, 0, 0], [0, 0.5, 0], [0, 0, 0.7]])
    options = {"initial_simplex": simplex, "maxfev": _EVALUATIONS, "xatol": 0.01, "fatol": 0}
    bounds = (lowest - 1, 0), (0, 0.99), (-1, 2.5)
    return rates(minimize(error, start, method="Nelder-Mead", bounds=bounds, options=options).x)
