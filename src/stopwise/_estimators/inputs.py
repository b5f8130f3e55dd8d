"""Checking and converting the arrays that users pass to `fit` and `predict`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from stopwise._checks import (
    ROW_FORMATS,
    as_steps,
    canonical,
    check_magnitude,
    check_per_target,
    training_rows,
)
from stopwise._engines.problem import Validation
from stopwise._estimators.classes import Classes
from stopwise._operators.matrix_free import Products, is_matrix_free
from stopwise._types import Array, Matrix


@dataclass(frozen=True)
class Sample:
    """The checked data of one call to `fit`."""

    X: Matrix
    y: Array  # shaped as the user gave it; for classes, signs that are shaped as scores
    weights: Array  # summing to one
    total_weight: float  # before they were normalised
    groups: Any
    validation: Validation | None
    target_rows: Matrix | None
    classes: Classes | None = None

    @property
    def targets(self) -> Array:
        """The targets as (targets, rows)."""
        return _by_target(self.y)

    @property
    def labels(self) -> NDArray[Any]:
        """The user's y."""
        return self.classes.decide(self.y) if self.classes else self.y

    @property
    def n_targets(self) -> int:
        """The number of targets."""
        return self.y.size // len(self.y)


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

    def sample(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, X_val: Any, y_val: Any, X_target: Any
    ) -> Sample:
        """Check the training data, and learn its columns."""
        X, y = self._labelled(X, y, reset=True)
        return Sample(
            X,
            y,
            *_normalised_weights(sample_weight, len(y)),
            _group_labels(groups, len(y)),
            self._validation(X_val, y_val, y.size // len(y)),
            self._target_rows(X_target),
        )

    def rows(self, X: Any) -> Matrix:
        """Return checked rows to predict for."""
        checked = validate_data(self._holder, self._checkable(X), reset=False, **ROW_FORMATS)
        return Products.of(X) if is_matrix_free(X) else canonical(checked)

    def _checked(self, X: Any, y: Any, **options: bool) -> tuple[Matrix, Any]:
        """Return rows that are ready for an engine, and y as scikit-learn has checked it."""
        checked, y = validate_data(self._holder, self._checkable(X), y, **options | ROW_FORMATS)
        return Products.of(X) if is_matrix_free(X) else training_rows(checked), y

    def _checkable(self, X: Any) -> Any:
        """Return X or, in an operator's place, an empty matrix of its shape."""
        if not is_matrix_free(X):
            return X
        if not self._holder._takes_operators:  # type: ignore[attr-defined]
            raise ValueError(
                "A kernel needs the rows of X, which is an operator. Use StopRegressor, or "
                "StopClassifier with loss='squared'."
            )
        return sparse.csr_array(X.shape)

    def _labelled(self, X: Any, y: Any, *, reset: bool) -> tuple[Matrix, Array]:
        """Return checked rows, and a float64 copy of their targets."""
        X, y = self._checked(X, y, reset=reset, multi_output=True)
        y = check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y")
        check_magnitude("y", np.abs(y).max(axis=0))
        return X, y

    def _validation(self, X_val: Any, y_val: Any, n_targets: int) -> Validation | None:
        """Return the user's validation set, if there is one."""
        if X_val is None and y_val is None:
            return None
        if X_val is None or y_val is None:
            raise ValueError("A validation set needs both X_val and y_val.")
        try:
            X, y = self._labelled(X_val, y_val, reset=False)
        except ValueError as error:
            raise ValueError(f"In X_val and y_val: {error}") from None
        if len(targets := _by_target(y)) != n_targets:
            raise ValueError(f"y_val has {len(targets)} target(s), but y has {n_targets}.")
        return Validation(X, targets, np.ones(len(y)))

    def _target_rows(self, X_target: Any) -> Matrix | None:
        """Return the user's unlabelled rows, if there are any."""
        if is_matrix_free(X_target):
            raise ValueError("X_target must hold rows, and cannot be an operator.")
        try:
            return None if X_target is None else training_rows(self.rows(X_target))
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

    def sample(self, *data: Any) -> Sample:
        """Check the training data, learn its columns and classes, and weigh the classes."""
        sample, classes = super().sample(*data), self._classes
        indices = classes.positions(sample.y)
        factors = classes.weights(self._class_weight, indices, sample.weights)
        weights, share = _normalised_weights(sample.weights * factors[indices], len(indices))
        if validation := sample.validation:
            signs = validation.targets[0] if sample.y.ndim == 1 else validation.targets.T
            validation = replace(validation, weights=factors[classes.positions(signs)])
            if not validation.weights.any():
                raise ValueError("Every class in y_val has a weight of zero.")
        total = share * sample.total_weight
        return replace(
            sample, weights=weights, total_weight=total, validation=validation, classes=classes
        )

    def _labelled(self, X: Any, y: Any, *, reset: bool) -> tuple[Matrix, Array]:
        """Return checked rows, and their labels as signs."""
        X, y = self._checked(X, y, reset=reset)
        if reset:
            self._classes = Classes.of(y)
        return X, self._classes.signs(y)


def _by_target(y: Array) -> Array:
    """Return (rows,) or (rows, targets) values as (targets, rows)."""
    return np.ascontiguousarray(y.reshape(len(y), -1).T)


def _normalised_weights(sample_weight: ArrayLike | None, n_rows: int) -> tuple[Array, float]:
    """Return row weights that sum to one, and what they summed to."""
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
    largest = float(weights.max())
    weights = weights / largest
    if 0 < np.delete(weights, weights.argmax()).sum() < 1e-14:
        raise ValueError(
            f"sample_weight at row {weights.argmax()} outweighs all other rows over 1e14-fold, "
            "so they are lost in rounding. Lower it, or give them 0."
        )
    return weights / weights.sum(), largest * float(weights.sum())


def _group_labels(groups: ArrayLike | None, n_rows: int) -> Any:
    """Return checked group labels, if there are any."""
    if groups is None:
        return None
    labels = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
    if labels.shape != (n_rows,):
        raise ValueError(
            f"groups must have one label for each of the {n_rows} rows; got shape {labels.shape}."
        )
    if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError("groups mixes text with other values. Give every row a label of one kind.")
    return labels


def target_steps(k: Any, name: str, n_targets: int) -> Array:
    """Return one step as shape (1,), or one for each target."""
    steps = as_steps(k, name)
    check_per_target(name, "step", steps.shape, n_targets)
    return np.atleast_1d(steps)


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
