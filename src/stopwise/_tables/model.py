"""An estimator together with the encoding of the table that it was fitted on."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if

from stopwise._diagnostics import Diagnostic, warn
from stopwise._tables.encoders import Encoder, feature_matrix
from stopwise._tables.ranges import range_diagnostics
from stopwise._types import Matrix

if TYPE_CHECKING:  # so that loading a model does not import pandas
    from stopwise._tables.table import Table


@dataclass(frozen=True)
class Origin:
    """Facts about the training table, used to read and score new ones. Part of the file format."""

    target: str
    classes: list[str] | None  # the labels, as the table wrote them
    weight: str | None
    missing: list[str]  # the user's codes for a missing value
    decimal: str
    constant: Any  # the best constant output, which is the baseline for scores
    fingerprint: str  # a hash of the training rows, from `fingerprint`


def _if_estimator_has(name: str) -> Callable[[Any], Any]:
    return available_if(lambda model: hasattr(model.estimator_, name))  # type: ignore[no-any-return]


@dataclass(frozen=True, repr=False, eq=False)
class TableModel:
    """A model made by ``stopwise fit``. Its methods take data frames, and find columns by name.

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
    _summary: dict[str, Any]  # what the command printed as JSON, kept only to be shown again

    def __repr__(self) -> str:
        return f"<{type(self.estimator_).__name__} on a table of {len(self._encoders)} columns>"

    def __sklearn_tags__(self) -> Any:
        return self.estimator_.__sklearn_tags__()

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The columns that the model needs."""
        return np.array([encoder.column for encoder in self._encoders], dtype=object)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the probabilities."""
        if (labels := self._origin.classes) is None:
            raise AttributeError("A regression has no classes_.")
        if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", label) for label in labels):
            return np.array(labels, dtype=np.int64)
        is_boolean = [label.lower() for label in labels] == ["false", "true"]
        return np.array([False, True]) if is_boolean else np.array(labels, dtype=object)

    def get_feature_names_out(self) -> NDArray[Any]:
        """Return the names of the encoded features, in the order of ``estimator_.coef_``."""
        return np.array([name for each in self._encoders for name in each.names], dtype=object)

    def transform(self, X: Any) -> Matrix:
        """Return the features that `estimator_` takes.

        Parameters
        ----------
        X : pandas.DataFrame, or what makes one
            With the columns that the model needs, in any order, and any others.

        Returns
        -------
        {ndarray, sparse array} of shape (n_samples, n_features)
        """
        from stopwise._tables.column import CellFormat
        from stopwise._tables.table import Table

        cell_format = CellFormat(self._origin.decimal, missing=tuple(self._origin.missing))
        table = Table.from_user_frame(X, list(self.feature_names_in_), cell_format)
        features, diagnostics = self._features(table)
        warn(*diagnostics)
        return features

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's number or class. `X` is as for `transform`."""
        predictions = np.asarray(self.estimator_.predict(self.transform(X)))
        return self.classes_[predictions] if self._origin.classes else predictions

    @_if_estimator_has("predict_proba")
    def predict_proba(self, X: Any) -> NDArray[np.floating]:
        """Return the probability of each of `classes_`. `X` is as for `transform`."""
        return np.asarray(self.estimator_.predict_proba(self.transform(X)))

    @_if_estimator_has("predict_interval")
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """Return the lower and upper bounds, as a regressor does. `X` is as for `transform`."""
        return self.estimator_.predict_interval(self.transform(X), coverage)

    def _features(self, table: "Table") -> tuple[Matrix, list[Diagnostic]]:
        columns = table.select(list(self.feature_names_in_))
        X, diagnostics = feature_matrix(self._encoders, columns)
        return X, [*range_diagnostics(self.estimator_, self._encoders, columns, X), *diagnostics]


def fingerprint(X: Matrix, y: Any) -> str:
    """Return a hash of a sample of rows, by which `evaluate` recognises the training table."""
    rows = slice(None, None, 1 + len(y) // 1_000)
    sums = np.asarray(X[rows].sum(axis=1)) + y[rows]
    return hashlib.sha256(sums.astype("<f4").tobytes()).hexdigest()[:16]
