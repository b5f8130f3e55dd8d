"""Checking and converting the arrays that users pass to `fit` and `predict`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from stopwise._engines.problem import Validation
from stopwise._types import Array, Matrix

_FORMATS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
# Squares of targets outside this range overflow or vanish.
_TARGET_RANGE = 1e-140, 1e140


class Schema:
    """The columns seen in training, against which later rows are checked.

    scikit-learn keeps them on an estimator. A blank one holds them here, so that a fit that
    fails, or a later one, leaves earlier results as they were.
    """

    def __init__(self, blank: BaseEstimator) -> None:
        self._holder = blank

    @property
    def attributes(self) -> dict[str, Any]:
        """The fitted attributes that describe the columns."""
        return {name: value for name, value in vars(self._holder).items() if name.endswith("_in_")}

    def labelled(self, X: Any, y: Any, *, reset: bool) -> tuple[Matrix, Array]:
        """Return checked rows, and a float64 copy of their targets."""
        X, y = validate_data(self._holder, X, y, reset=reset, multi_output=True, **_FORMATS)
        y = check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y")
        largest = np.abs(y).max(axis=0)
        if np.any((largest > _TARGET_RANGE[1]) | ((largest > 0) & (largest < _TARGET_RANGE[0]))):
            raise ValueError("y is so large or so small that it cannot be squared. Rescale it.")
        return _canonical(X), y

    def rows(self, X: Any) -> Matrix:
        """Return checked rows to predict for."""
        return _canonical(validate_data(self._holder, X, reset=False, **_FORMATS))

    def validation(self, X_val: Any, y_val: Any, n_targets: int) -> Validation | None:
        """Return the user's validation set, if there is one."""
        if X_val is None and y_val is None:
            return None
        if X_val is None or y_val is None:
            raise ValueError("A validation set needs both X_val and y_val.")
        try:
            X, y = self.labelled(X_val, y_val, reset=False)
        except ValueError as error:
            raise ValueError(f"In X_val and y_val: {error}") from None
        if len(targets := by_target(y)) != n_targets:
            raise ValueError(f"y_val has {len(targets)} target(s), but y has {n_targets}.")
        return Validation(X, targets)


def by_target(y: Array) -> Array:
    """Return (rows,) or (rows, targets) values as (targets, rows)."""
    return np.ascontiguousarray(y.reshape(len(y), -1).T)


def normalised_weights(sample_weight: ArrayLike | None, n_rows: int) -> Array:
    """Return row weights that sum to one."""
    given = 1 if sample_weight is None else sample_weight
    if np.isscalar(given):
        given = np.full(n_rows, given)
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have one weight for each of the {n_rows} rows; "
            f"got shape {weights.shape}."
        )
    if weights.min() < 0:
        raise ValueError(
            f"sample_weight is negative at row {weights.argmin()}. To ignore a row, give it 0."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least one must be positive.")
    weights = weights / weights.max()
    return np.asarray(weights / weights.sum())


def group_labels(groups: ArrayLike | None, n_rows: int) -> Any:
    """Return checked group labels, if there are any."""
    if groups is None:
        return None
    labels = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
    if labels.shape != (n_rows,):
        raise ValueError(
            f"groups must have one label for each of the {n_rows} rows; got shape {labels.shape}."
        )
    return labels


def starting_coefs(coefs: ArrayLike, n_targets: int, n_coefs: int, *, targets_last: bool) -> Array:
    """Return a copy of `coef_init` as (targets, coefs). One vector serves all targets."""
    start = check_array(coefs, ensure_2d=False, dtype=np.float64, input_name="coef_init")
    full_shape = (n_coefs, n_targets) if targets_last else (n_targets, n_coefs)
    if start.shape not in [(n_coefs,), full_shape]:
        raise ValueError(
            f"coef_init must have shape {(n_coefs,)} or {full_shape}; got {start.shape}."
        )
    return np.broadcast_to(start.T if targets_last else start, (n_targets, n_coefs)).copy()


def _canonical(X: Matrix) -> Matrix:
    """Return sparse rows in a form that SciPy will not tidy in place, in the caller's memory."""
    if not sparse.issparse(X):
        return X
    X = sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
