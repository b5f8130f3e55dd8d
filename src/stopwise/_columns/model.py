"""An estimator together with the encoding of the table that it was fitted on."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from stopwise._alignment import require_aligned
from stopwise._columns.column import CellFormat, Column
from stopwise._columns.encoders import Encoder, feature_matrix, source_columns
from stopwise._columns.frames import in_pandas
from stopwise._columns.kinds import classes_of
from stopwise._columns.ranges import range_diagnostics
from stopwise._columns.refitting import refitted
from stopwise._columns.table import Table
from stopwise._diagnostics import Diagnostic, warn
from stopwise._text import quote
from stopwise._types import Array, Indices, Matrix

# The keys of the summary that say how to read a table, and so stay true after a refit.
_KEPT = "group", "date_format", "has_header"


@dataclass(frozen=True)
class Origin:
    """Facts about the training table, used to read and score new ones. Part of the file format."""

    target: str
    classes: list[str] | None  # the labels, as the table wrote them
    weight: str | None
    missing: list[str]  # the user's codes for a missing value
    decimal: str
    constant: Any  # the best constant output, which is the baseline for scores; None after a refit
    fingerprint: str  # a hash of the training rows, from `fingerprint`
    #: If there is one, the model predicts rates, and its intervals are those of counts.
    exposure: str | None = None


class CommandRecord(NamedTuple):
    """What a table estimator keeps of ``stopwise fit``, until it is fitted again."""

    origin: Origin
    summary: dict[str, Any]  # what the command printed as JSON


def _if_estimator_has(name: str) -> Callable[[Any], Any]:
    return available_if(lambda model: hasattr(model.estimator_, name))  # type: ignore[no-any-return]


@dataclass(repr=False, eq=False)
class TableModel:
    """A model made by ``stopwise fit``. Its methods take data frames, and find columns by name.

    Its parameters are those of `estimator_`. A clone has the same columns and parameters, and is
    not fitted.

    Attributes
    ----------
    estimator_ : fitted stopwise estimator
        The model of the encoded features. A classifier's labels are indices in `classes_`.
    feature_names_in_ : ndarray of str
        The columns that it needs.
    classes_ : ndarray
        A classifier's labels: integers or booleans if they all are, and otherwise text.
    """

    estimator_: Any
    _encoders: list[Encoder]
    _origin: Origin
    # What the command printed as JSON. After a refit, only the keys of `_KEPT` are left.
    _summary: dict[str, Any]
    _means: Array | None  # of the training rows' features; None in an older file

    def __repr__(self) -> str:
        return f"<{type(self.estimator_).__name__} on a table of {len(self._encoders)} columns>"

    def __sklearn_tags__(self) -> Any:
        tags = self.estimator_.__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = tags.target_tags.multi_output = False
        return tags

    def __sklearn_clone__(self) -> Self:
        return replace(self, estimator_=clone(self.estimator_))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self.estimator_, "n_features_in_")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the estimator's parameters."""
        return dict(self.estimator_.get_params(deep))

    def set_params(self, **params: Any) -> Self:
        """Set the estimator's parameters, for the next `fit`."""
        self.estimator_.set_params(**params)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the encoding and the estimator again. The columns and their kinds stay the same.

        Parameters
        ----------
        X : data frame
            As for `transform`.
        y : array-like of shape (n_samples,)
            Numbers or labels.
        sample_weight : array-like of shape (n_samples,), optional
            By default, the column that was given to ``--weight``, if X has it.
        groups : array-like of shape (n_samples,), optional
            By default, the column that was given to ``--group``, which X must then have.

        Returns
        -------
        self
        """
        require_aligned(X=X, y=y, sample_weight=sample_weight, groups=groups)
        table, weight, group = self._table(X), self._origin.weight, self._summary.get("group")
        target = self._target(y, table)
        classes, y = classes_of(target) if is_classifier(self) else (None, target.numbers())
        if sample_weight is None and weight and table.has(weight):
            sample_weight = table.get(weight).numbers()
        weights = _checked_weights(sample_weight, y)
        if groups is None and group:
            if not table.has(group):
                raise ValueError(
                    f"This model holds out whole groups of {quote(group)}. Give X that column, "
                    "or give fit groups."
                )
            groups = table.get(group).labels.codes
        columns = table.select(list(self.feature_names_in_))
        encoders = [refitted(*pair, weights) for pair in zip(self._encoders, columns, strict=True)]
        features, _ = feature_matrix(encoders, columns)
        estimator = clone(self.estimator_)
        # If each column is a group, it stays one although its number of categories may change.
        if np.array_equal(estimator.feature_groups, source_columns(self._encoders)):
            estimator.set_params(feature_groups=source_columns(encoders))
        self.estimator_ = estimator.fit(features, y, weights, groups=groups)
        digest = fingerprint(features, y)
        facts: dict[str, Any] = {"classes": classes, "constant": None, "exposure": None}
        self._origin = replace(self._origin, fingerprint=digest, **facts)
        kept = {key: self._summary[key] for key in _KEPT if key in self._summary}
        self._encoders, self._summary, self._means = encoders, kept, mean_row(features, weights)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², or a classifier's accuracy. `X` is as for `transform`."""
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        table = self._table(X)
        target, predictions = self._target(y, table), self.estimator_.predict(self._encoded(table))
        if classes := self._origin.classes:
            indices, _ = target.indices_in(classes)
            return float(accuracy_score(indices, predictions, sample_weight=sample_weight))
        return float(r2_score(target.numbers(), predictions, sample_weight=sample_weight))

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model needs."""
        return len(self._encoders)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The columns that the model needs."""
        return np.array([encoder.column for encoder in self._encoders], dtype=object)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the probabilities."""
        if (labels := self._origin.classes) is None:
            raise AttributeError("A regression has no classes_.")
        return typed_labels(labels)

    def get_feature_names_out(self) -> NDArray[Any]:
        """Return the names of the encoded features, in the order of ``estimator_.coef_``."""
        return np.array([name for each in self._encoders for name in each.names], dtype=object)

    def transform(self, X: Any) -> Matrix:
        """Return the features that `estimator_` takes.

        Parameters
        ----------
        X : a pandas, polars or pyarrow frame, or what makes a pandas.DataFrame
            With the columns that the model needs, in any order, and any others.

        Returns
        -------
        {ndarray, sparse array} of shape (n_samples, n_features)
        """
        return self._encoded(self._table(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's number or class. `X` is as for `transform`."""
        predictions = np.asarray(self.estimator_.predict(self.transform(X)))
        return self.classes_[predictions] if self._origin.classes else predictions

    @_if_estimator_has("predict_proba")
    def predict_proba(self, X: Any) -> NDArray[np.floating]:
        """Return the probability of each of `classes_`. `X` is as for `transform`."""
        return np.asarray(self.estimator_.predict_proba(self.transform(X)))

    @_if_estimator_has("decision_function")
    def decision_function(self, X: Any) -> NDArray[np.floating]:
        """Return the scores of `classes_`, as a classifier does. `X` is as for `transform`."""
        return np.asarray(self.estimator_.decision_function(self.transform(X)))

    @_if_estimator_has("predict_interval")
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """Return the lower and upper bounds, as a regressor does. `X` is as for `transform`."""
        return self.estimator_.predict_interval(self.transform(X), coverage)

    @_if_estimator_has("predict_set")
    def predict_set(self, X: Any, coverage: float = 0.9) -> NDArray[np.bool_]:
        """Return sets of `classes_`, as a classifier does. `X` is as for `transform`."""
        return np.asarray(self.estimator_.predict_set(self.transform(X), coverage))

    def _read(self, frame: Any, wanted: list[str]) -> Table:
        codes, form = tuple(self._origin.missing), self._summary.get("date_format")
        cell_format = CellFormat(self._origin.decimal, missing=codes, date_format=form)
        return Table.from_user_frame(frame, wanted, cell_format)

    def _table(self, X: Any) -> Table:
        names = list(self.feature_names_in_)
        table = self._read(in_pandas(X), names)
        is_from_zero = not isinstance(X, dict) and "0" in map(str, getattr(X, "columns", [0]))
        if self._summary.get("has_header") is False and is_from_zero:
            raise ValueError(
                "This model was fitted with --no-header, which numbers columns from 1, but those "
                "of X are numbered from 0. Give it a data frame whose columns are named 1, 2, ..."
            )
        if isinstance(X, np.ndarray) and not X.dtype.names and not all(map(table.has, names)):
            raise ValueError(
                "This model finds its columns by name, but X is an array. Give it a data frame. "
                "permutation_importance keeps the names only of a pandas frame."
            )
        return table

    def _target(self, y: Any, table: Table) -> Column:
        name, cells = self._origin.target, in_pandas(y)
        if np.shape(cells) not in ((len(table),), (len(table), 1)):
            raise ValueError(
                f"y must have one value for each of X's {len(table):,} rows, but its shape is "
                f"{np.shape(cells)}."
            )
        (target,) = self._read({name: np.ravel(cells)}, [name]).columns
        is_missing = target.labels.codes < 0 if is_classifier(self) else np.isnan(target.numbers())
        if is_missing.any():
            target.raise_for_rows(is_missing, "but y must have a value in every row.")
        return target

    def _encoded(self, table: Table) -> Matrix:
        check_is_fitted(self)
        features, diagnostics = self._features(table)
        warn(*diagnostics)
        return features

    def _features(self, table: Table) -> tuple[Matrix, list[Diagnostic]]:
        columns = table.select(list(self.feature_names_in_))
        X, diagnostics = feature_matrix(self._encoders, columns)
        return X, [*range_diagnostics(self.estimator_, self._encoders, columns, X), *diagnostics]


def _checked_weights(sample_weight: Any, y: Any) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != y.shape or not (np.isfinite(weights.sum()) and weights.min() >= 0):
        raise ValueError("sample_weight must have a finite number >= 0 for each row.")
    if not weights.any():
        raise ValueError("sample_weight is zero in every row.")
    return weights


def typed_labels(labels: list[str]) -> NDArray[Any]:
    """Return a table's labels as integers or booleans if they all are, and otherwise as text."""
    if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", label) for label in labels):
        return np.array(labels, dtype=np.int64)
    is_boolean = [label.lower() for label in labels] == ["false", "true"]
    return np.array([False, True]) if is_boolean else np.array(labels, dtype=object)


def class_positions(labels: list[str]) -> Indices:
    """Return each label's place in a table estimator's `classes_`, where capitals sort first."""
    return np.unique(typed_labels(labels), return_inverse=True)[1]


def mean_row(X: Matrix, weights: Array | None) -> Array:
    """Return the weighted mean of each feature."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    return np.asarray(weights / weights.sum() @ X)


def fingerprint(X: Matrix, y: Any) -> str:
    """Return a hash of a sample of rows, by which `evaluate` recognises the training table."""
    rows = slice(None, None, 1 + len(y) // 1_000)
    sums = np.asarray(X[rows].sum(axis=1)) + y[rows]
    return hashlib.sha256(sums.astype("<f4").tobytes()).hexdigest()[:16]
