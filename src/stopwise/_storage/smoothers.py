"""What a file keeps for the statistics of least squares. The keys are part of the format."""

from typing import Any

import numpy as np

from stopwise._engines.eigenbasis import Eigenbasis
from stopwise._engines.model import Model
from stopwise._operators.base import Features
from stopwise._operators.kernel_matrix import KernelFeatures
from stopwise._solve.smoother import Smoother


def describe(smoother: Smoother) -> dict[str, Any]:
    """Return a solution's `saved_smoother` as data for `encode`."""
    weights, source, basis = smoother.weights, smoother.source, None
    if isinstance(source, Eigenbasis):
        basis = [source.eigenvalues, source.model.coef, source.model.offset, source.factors]
    # Without the eigenvectors, nothing reads the weights.
    is_weighted = weights is not None and np.ptp(weights) > 0 and source is not None
    return {
        "n_rows": smoother.n_rows,
        "has_rows": weights is not None,
        "weights": weights if is_weighted else None,
        "has_intercept": smoother.has_intercept,
        "has_all_rows": isinstance(source, KernelFeatures),
        "eigenbasis": basis,
        "coef_std": smoother.saved_coef_std,
    }


def restore(saved: dict[str, Any], features: Features) -> Smoother:
    """Return the smoother that `describe` was given, for a model with these features."""
    n_rows, weights = saved["n_rows"], saved["weights"]
    if weights is None and saved["has_rows"]:
        weights = np.broadcast_to(1 / n_rows, n_rows)
    source: Any = features if saved["has_all_rows"] else None
    if saved["eigenbasis"]:
        eigenvalues, coef, offset, factors = saved["eigenbasis"]
        source = Eigenbasis(eigenvalues, Model(features, coef, offset), factors)
    return Smoother(
        n_rows, weights, saved["has_intercept"], source, saved_coef_std=saved["coef_std"]
    )
