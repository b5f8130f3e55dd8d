"""Features whose inner products are a kernel's values, on which a run can then be forecast.

SGD from zero stays in the span of the training rows, and is the same in any orthonormal basis.
"""

from typing import Any

import numpy as np

from stopwise._engines.precision import EPSILON, check_semidefinite
from stopwise._features import kernel_map
from stopwise._features.base import Options
from stopwise._memory import Budget
from stopwise._operators.base import StoredOperator
from stopwise._operators.decompositions import eigenpairs
from stopwise._types import Array, Matrix


def in_features(
    X: Matrix, X_test: Matrix | None, kernel: Any, gamma: Any, kernel_params: Any
) -> tuple[Array, Array | None]:
    """Return the coordinates of the training rows and of any test rows."""
    if isinstance(gamma, str) and gamma == "search":
        raise ValueError("A forecast is for one kernel, so gamma must be a number or 'scale'.")
    weights, budget = np.full(n_rows := X.shape[0], 1 / n_rows), Budget.of(None)
    budget.require(16 * n_rows**2, f"A forecast with a kernel of {n_rows:,} rows", "Take fewer.")
    features = kernel_map(kernel, gamma, kernel_params, None).fitted(X, weights, 0)
    operator = features.operator(X, weights, Options(False, False, budget))
    assert isinstance(operator, StoredOperator)
    values, vectors = eigenpairs(operator.inner_products(np.arange(n_rows)))
    check_semidefinite(values, largest := np.abs(values).max(), n_rows * operator.entry_error)
    if not (is_kept := values > max(n_rows * EPSILON * largest, -values.min())).any():
        raise ValueError("The kernel is zero for every pair of rows, so nothing can be learned.")
    roots, vectors = np.sqrt(values[is_kept]), vectors[is_kept]
    test = None if X_test is None else operator.features.apply(vectors / roots[:, None], X_test).T
    return vectors.T * roots, test
