"""Checking and converting the arrays that users pass to `fit` and `predict`."""

import math
from typing import Any

import array_api_compat as compat
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from stopwise._checks import ROW_FORMATS, check_labels, check_magnitude
from stopwise._engines.problem import Validation
from stopwise._estimators.classes import Classes
from stopwise._estimators.rows import (
    as_rows,
    beside,
    is_left_in_place,
    shape_of,
    vector,
)
from stopwise._estimators.sample import Chunk, Guides, Sample, by_target, check_range
from stopwise._estimators.weights import checked_weights, normalised
from stopwise._operators.arrays import float_type, within_range
from stopwise._operators.devices import device_of
from stopwise._operators.matrix_free import is_matrix_free
from stopwise._types import Array, Indices, Matrix

# as_rows checks the values, of every kind of X.
_CONVERSION = ROW_FORMATS | {"ensure_all_finite": False}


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

    @property
    def classes(self) -> Classes | None:
        """The labels, for a classifier."""
        return None

    def is_weighted(self, sample_weight: Any) -> bool:
        """Say whether rows with this argument have weights."""
        return sample_weight is not None

    def sample(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, X_val: Any, y_val: Any, X_target: Any
    ) -> Sample:
        """Check the training data, and learn its columns."""
        X, y, weights, _, groups = self.chunk(
            X, y, sample_weight, groups, reset=True, is_whole=True
        )
        guides = self.guides(X, y.size // len(y), groups, X_val, y_val, X_target)
        return Sample(X, y, *normalised(weights), float_type(X), device_of(X), guides, self.classes)

    def chunk(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        *,
        reset: bool = False,
        is_whole: bool = False,
    ) -> Chunk:
        """Check some training rows, or all of them. Learn their columns if told to `reset`."""
        X, y = self._labelled(X, vector(X, "y", y), reset=reset)
        check_range(X, y, is_whole=is_whole)
        weights = checked_weights(vector(X, "sample_weight", sample_weight), len(y))
        groups = _group_labels(vector(X, "groups", groups), len(y))
        return Chunk(X, y, weights, self.is_weighted(sample_weight), groups)

    def guides(
        self, X: Any, n_targets: int, groups: Any, X_val: Any, y_val: Any, X_target: Any
    ) -> Guides:
        """Check the rows that are not for training."""
        for name, rows in ("X_val", X_val), ("X_target", X_target):
            if compat.is_dask_array(beside(X, name, rows)):
                raise ValueError(
                    f"{name} must be in memory, and is a Dask array. Pass {name}.compute(), or "
                    "hold rows of X out with cv=PredefinedSplit(...)."
                )
        validation = self._validation(X_val, vector(X, "y_val", y_val), n_targets)
        return Guides(groups, validation, self._target_rows(X_target))

    def learn_columns(self, X: Any) -> None:
        """Learn the columns of an X whose values are checked later."""
        validate_data(self._holder, self._checkable(X, most_rows=1), **_CONVERSION)

    def rows(self, X: Any) -> Matrix:
        """Return checked rows to predict for."""
        checkable = self._checkable(X, most_rows=1)
        return as_rows(X, validate_data(self._holder, checkable, reset=False, **_CONVERSION))

    def _checked(self, X: Any, y: Any, **options: bool) -> tuple[Matrix, Any]:
        """Return rows that are ready for an engine, and y as scikit-learn has checked it."""
        checked, y = validate_data(self._holder, self._checkable(X), y, **options | _CONVERSION)
        return as_rows(X, checked), y

    def _checkable(self, X: Any, most_rows: float = math.inf) -> Any:
        """Return X or, if scikit-learn must not convert it, an empty matrix of its shape."""
        if not is_left_in_place(X):
            return X
        if is_matrix_free(X) and not self._holder._takes_operators:  # type: ignore[attr-defined]
            raise ValueError(
                "A kernel needs the rows of X, which is an operator. Use StopRegressor, or "
                "StopClassifier with loss='squared'."
            )
        n_rows, n_columns = shape_of(X)
        return sparse.csr_array((min(n_rows, most_rows), n_columns))

    def _labelled(self, X: Any, y: Any, *, reset: bool) -> tuple[Matrix, Array]:
        """Return checked rows, and a float64 copy of their targets."""
        X, y = self._checked(X, y, reset=reset, multi_output=True)
        if sparse.issparse(y) or y.dtype.kind not in "biuf":
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        return X, np.array(y, dtype=np.float64, order="F")

    def _validation(self, X_val: Any, y_val: Any, n_targets: int) -> Validation | None:
        """Return the user's validation set, if there is one."""
        if X_val is None and y_val is None:
            return None
        if X_val is None or y_val is None:
            raise ValueError("A validation set needs both X_val and y_val.")
        try:
            X, y, weights, *_ = self.chunk(X_val, y_val, None, None)
        except ValueError as error:
            raise ValueError(f"In X_val and y_val: {error}") from None
        if len(targets := by_target(y)) != n_targets:
            raise ValueError(f"y_val has {len(targets)} target(s), but y has {n_targets}.")
        if not weights.any():
            raise ValueError("Every class in y_val has a weight of zero.")
        return Validation(X, targets, weights)

    def _target_rows(self, X_target: Any) -> Matrix | None:
        """Return the user's unlabelled rows, if there are any."""
        if is_matrix_free(X_target):
            raise ValueError("X_target must hold rows, and cannot be an operator.")
        try:
            return None if X_target is None else within_range(self.rows(X_target))
        except ValueError as error:
            raise ValueError(f"In X_target: {error}") from None


class LabelSchema(Schema):
    """The columns and the classes seen in training."""

    def __init__(self, blank: BaseEstimator, class_weight: Any) -> None:
        super().__init__(blank)
        self._class_weight = class_weight

    @property
    def attributes(self) -> dict[str, Any]:
        """The fitted attributes that describe the columns and classes."""
        return super().attributes | {"classes_": self._classes.labels}

    @property
    def classes(self) -> Classes:
        """The labels."""
        return self._classes

    def chunk(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        *,
        reset: bool = False,
        is_whole: bool = False,
    ) -> Chunk:
        """Check some training rows, and weigh their classes. Learn those if told to `reset`."""
        chunk = super().chunk(X, y, sample_weight, groups, reset=reset, is_whole=is_whole)
        indices = self._classes.positions(chunk.y)
        if reset:
            self._weigh(indices, normalised(chunk.weights)[0])
        return chunk._replace(weights=chunk.weights * self._factors[indices])

    def is_weighted(self, sample_weight: Any) -> bool:
        """Say whether rows with this argument have weights, of their own or of their class."""
        return sample_weight is not None or self._class_weight is not None

    def learn_classes(self, totals: list[tuple[NDArray[Any], Array]]) -> None:
        """Learn the classes from `class_totals` of every chunk."""
        labels, weights = map(np.concatenate, zip(*totals, strict=True))
        labels, indices = np.unique(labels, return_inverse=True)
        self._classes = Classes(labels)
        self._weigh(indices, weights)

    def _weigh(self, indices: Indices, weights: Array) -> None:
        self._factors = self._classes.weights(self._class_weight, indices, weights)

    def _labelled(self, X: Any, y: Any, *, reset: bool) -> tuple[Matrix, Array]:
        """Return checked rows, and their labels as signs."""
        X, y = self._checked(X, y, reset=reset)
        if reset:
            self._classes = Classes.of(y)
        return X, self._classes.signs(y)


def class_totals(y: Any, sample_weight: Any) -> list[tuple[NDArray[Any], Array]]:
    """Return one chunk's labels with their total weights, in a list that adds to others."""
    labels = Classes.of(y := column_or_1d(y)).labels
    totals = np.bincount(labels.searchsorted(y), checked_weights(sample_weight, len(y)))
    return [(labels, totals.astype(np.float64))]


def _group_labels(groups: ArrayLike | None, n_rows: int) -> Any:
    """Return checked group labels, if there are any."""
    if groups is None:
        return None
    labels = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
    if labels.shape != (n_rows,):
        raise ValueError(
            f"groups must have one label for each of the {n_rows} rows; got shape {labels.shape}."
        )
    check_labels("groups", labels)
    return labels


def starting_coefs(coefs: ArrayLike, n_targets: int, n_coefs: int, *, targets_last: bool) -> Array:
    """Return a copy of `coef_init` as (targets, coefs). One vector serves all targets."""
    start = check_array(coefs, ensure_2d=False, dtype=np.float64, input_name="coef_init")
    check_magnitude("coef_init", np.abs(start).max(initial=1))
    full_shape = (n_coefs, n_targets) if targets_last else (n_targets, n_coefs)
    if start.shape not in [(n_coefs,), full_shape]:
        raise ValueError(
            f"coef_init must have shape {(n_coefs,)} or {full_shape}; got {start.shape}."
        )
    return np.broadcast_to(start.T if targets_last else start, (n_targets, n_coefs)).copy()
