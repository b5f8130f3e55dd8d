"""Checking rows and targets against the columns and classes that were seen in training."""

import math
from typing import Any, NamedTuple

import array_api_compat as compat
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from stopwise._alignment import require_aligned
from stopwise._checks import ROW_FORMATS
from stopwise._classes import Classes
from stopwise._data.arrays import (
    as_rows,
    by_target,
    check_range,
    checked_groups,
    checked_weights,
    in_numpy,
    is_left_in_place,
    normalised,
    on_same_device,
    shape_of,
)
from stopwise._engines.problem import Validation
from stopwise._operators.arrays import within_range
from stopwise._operators.matrix_free import is_matrix_free
from stopwise._types import Array, Matrix

# Skip scikit-learn's check for NaN and infinity: `as_rows` does that, for every kind of X.
_CONVERSION = ROW_FORMATS | {"ensure_all_finite": False}


class Chunk(NamedTuple):
    """Some of the training rows, checked."""

    X: Matrix
    y: Array
    weights: Array  # on the user's scale, and possibly all zero
    is_weighted: bool
    groups: Any


class Schema:
    """The columns seen in training, against which later rows are checked.

    `validate_data` records them on an estimator, and names that estimator in its messages. It is
    given `holder`, an unfitted copy, so that a failed fit leaves the earlier model unchanged.
    """

    classes: Classes | None = None

    def __init__(
        self, holder: Any = None, class_weight: Any = None, *, takes_operators: bool = True
    ) -> None:
        self._holder = BaseEstimator() if holder is None else holder
        self.class_weight, self._takes_operators = class_weight, takes_operators

    @property
    def attributes(self) -> dict[str, Any]:
        """The fitted attributes that describe the columns and classes."""
        columns = {key: value for key, value in vars(self._holder).items() if key.endswith("_in_")}
        return columns | ({"classes_": self.classes.labels} if self.classes else {})

    def restore(self, attributes: dict[str, Any]) -> None:
        """Take the columns and classes from saved `attributes`."""
        names = attributes.keys() & {"n_features_in_", "feature_names_in_"}
        vars(self._holder).update({name: attributes[name] for name in sorted(names)})
        self.classes = Classes(attributes["classes_"]) if "classes_" in attributes else None

    def is_weighted(self, sample_weight: Any) -> bool:
        """Say whether the rows have weights, from this argument or from class weights."""
        return sample_weight is not None or self.class_weight is not None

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
        """Check some training rows, or all of them. With `reset`, record their columns."""
        require_aligned(X=X, y=y, sample_weight=sample_weight, groups=groups)
        X, y = self._labelled(X, in_numpy(X, "y", y), reset=reset)
        check_range(X, y, is_whole=is_whole)
        weights = checked_weights(in_numpy(X, "sample_weight", sample_weight), len(y))
        groups = checked_groups(in_numpy(X, "groups", groups), len(y))
        return Chunk(X, y, weights, self.is_weighted(sample_weight), groups)

    def held_out_rows(
        self, X: Any, n_targets: int, X_val: Any, y_val: Any, X_target: Any
    ) -> tuple[Validation | None, Matrix | None]:
        """Return the checked validation set and unlabelled rows, each if it was given."""
        for name, rows in ("X_val", X_val), ("X_target", X_target):
            if compat.is_dask_array(on_same_device(X, name, rows)):
                raise ValueError(
                    f"{name} must be in memory, and is a Dask array. Pass {name}.compute(), or "
                    "hold rows of X out with cv=PredefinedSplit(...)."
                )
        y_val = in_numpy(X, "y_val", y_val)
        validation = None if X_val is None and y_val is None else self._validation(X_val, y_val)
        if validation and (count := len(validation.targets)) != n_targets:
            raise ValueError(f"y_val has {count} target(s), but y has {n_targets}.")
        return validation, None if X_target is None else self._target_rows(X_target)

    def learn_columns(self, X: Any) -> None:
        """Record the columns of an X whose values are checked later."""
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
        if is_matrix_free(X) and not self._takes_operators:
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

    def _validation(self, X_val: Any, y_val: Any) -> Validation:
        if X_val is None or y_val is None:
            raise ValueError("A validation set needs both X_val and y_val.")
        require_aligned(X_val=X_val, y_val=y_val)
        try:
            X, y, weights, *_ = self.chunk(X_val, y_val, None, None)
        except ValueError as error:
            raise ValueError(f"In X_val and y_val: {error}") from None
        if not weights.any():
            raise ValueError("Every class in y_val has a weight of zero.")
        return Validation(X, by_target(y), weights)

    def _target_rows(self, X_target: Any) -> Matrix:
        if is_matrix_free(X_target):
            raise ValueError("X_target must hold rows, and cannot be an operator.")
        try:
            return within_range(self.rows(X_target))
        except ValueError as error:
            raise ValueError(f"In X_target: {error}") from None


class LabelSchema(Schema):
    """The columns and the classes seen in training."""

    classes: Classes
    is_compact = False  # whether the fit can take signs that are not floats

    def chunk(self, *arguments: Any, **options: Any) -> Chunk:
        """Check rows as `Schema.chunk` does, and multiply their weights by the class weights."""
        chunk = super().chunk(*arguments, **options)
        indices = self.classes.positions(chunk.y)
        if options.get("reset"):
            weights, _ = normalised(chunk.weights)
            self._factors = self.classes.weights(self.class_weight, indices, weights)
        return chunk._replace(weights=chunk.weights * self._factors[indices])

    def learn_classes(self, totals: list[tuple[NDArray[Any], Array]]) -> None:
        """Learn the classes from `class_totals` of every chunk."""
        labels, weights = map(np.concatenate, zip(*totals, strict=True))
        labels, indices = np.unique(labels, return_inverse=True)
        self.classes = Classes(labels)
        self._factors = self.classes.weights(self.class_weight, indices, weights)

    def _labelled(self, X: Any, y: Any, *, reset: bool) -> tuple[Matrix, Array]:
        """Return checked rows, and their labels as signs."""
        X, y = self._checked(X, y, reset=reset)
        if reset:
            self.classes = Classes.of(y)
        return X, self.classes.signs(y, is_compact=self.is_compact)


def class_totals(y: Any, sample_weight: Any) -> list[tuple[NDArray[Any], Array]]:
    """Return one chunk's labels with their total weights, in a list so that `+` concatenates."""
    labels = Classes.of(y := column_or_1d(y)).labels
    totals = np.bincount(labels.searchsorted(y), checked_weights(sample_weight, len(y)))
    return [(labels, totals.astype(np.float64))]
