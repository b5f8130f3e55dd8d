"""What a file keeps for the statistics of least squares. The keys are part of the format."""

from typing import Any

import numpy as np

from stopwise._engines.eigenbasis import Decomposition, Eigenbasis
from stopwise._engines.model import Model
from stopwise._operators.base import Features
from stopwise._operators.kernel_matrix import KernelFeatures
from stopwise._solve.smoother import Smoother
from stopwise._solve.solution import Solution

# Eigenvectors are saved if they have no more values than this, or than the model and its residuals.
_FEW_VALUES = 10_000


def describe(solution: Solution, model: Model) -> dict[str, Any] | None:
    """Return the smoother of a solution, whose plain model this is, as data for `encode`."""
    if (smoother := solution.smoother) is None:
        return None
    weights, deviations, basis = smoother.weights, smoother.saved_coef_std, None
    is_kernel = isinstance(model.features, KernelFeatures)
    has_all_rows = is_kernel and solution.feature_attributes["n_centers_"] is None
    if isinstance(smoother.source, Decomposition | Eigenbasis) and not has_all_rows:
        assert solution.eigenvalues is not None
        room = max(model.coef.size + len(model.coef) * smoother.n_rows, _FEW_VALUES)
        if len(solution.eigenvalues) * model.coef.shape[1] <= room:
            own = smoother.eigenbasis
            basis = [own.eigenvalues, own.model.coef, own.model.offset, own.factors]
        elif not (model.features.has_centres or np.isnan(solution.noise_var).any()):
            variances = smoother.coef_variances(solution.filter)
            deviations = np.sqrt(np.reshape(solution.noise_var, (-1, 1)) * variances)
    # Without the eigenvectors, nothing reads the weights.
    is_weighted = weights is not None and np.ptp(weights) > 0 and (has_all_rows or basis)
    return {
        "n_rows": smoother.n_rows,
        "has_rows": weights is not None,
        "weights": weights if is_weighted else None,
        "has_intercept": smoother.has_intercept,
        "has_all_rows": has_all_rows,
        "eigenbasis": basis,
        "coef_std": deviations,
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
