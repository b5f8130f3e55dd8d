"""Lower bounds on a fit's time. Each function returns one method's unavoidable work, to time."""

import numpy as np
from sklearn.utils import check_X_y

from stopwise._estimators.base import solution_of


def gram(data, model):
    """Return the smaller Gram product and the product with the targets, in float64."""
    X, y = (np.asarray(values, dtype=np.float64) for values in data[:2])
    return lambda: (X.T @ X if len(X) > X.shape[1] else X @ X.T, X.T @ y)


def kernel_passes(data, model):
    """Return one reading of half the kernel matrix for each Lanczos step."""
    return _readings(len(data.X) ** 2 // 2 * 8, _n_lanczos_steps(model))


def sparse_passes(data, model):
    """Return two readings of the entries and their indices for each Lanczos step."""
    return _readings(data.X.data.nbytes + data.X.indices.nbytes, 2 * _n_lanczos_steps(model))


def descent_steps(data, model):
    """Return the two products of each step, for the full fit and three folds."""
    coefs = np.ones((4 * len(model.classes_), data.X.shape[1]))
    return lambda: [coefs @ data.X.T @ data.X for _ in range(int(model.path_.steps[-1]))]


def input_check(data, model):
    """Return scikit-learn's check of the input, which on small data outweighs any product."""
    return lambda: check_X_y(data.X, data.y)


def _n_lanczos_steps(model):
    return solution_of(model).curve.path.coef_path.change.basis.shape[-2]


def _readings(n_bytes, count):
    memory = np.ones((n_bytes // 8_000, 1_000))
    return lambda: [memory @ memory[0] for _ in range(count)]
