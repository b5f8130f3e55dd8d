"""An estimator together with the encoding of the table that it was fitted on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stopwise._tables.encoders import Encoder, feature_matrix
from stopwise._types import Matrix

if TYPE_CHECKING:  # loading a model does not need pandas
    from stopwise._tables.table import Table


@dataclass(frozen=True, repr=False, eq=False)
class TableModel:
    """A model made by ``stopwise fit``. Its methods take data frames, and find columns by name.

    Attributes
    ----------
    estimator : fitted stopwise estimator
        The model of the encoded features. A classifier's labels are places in `classes_`.
    classes_ : ndarray of str, or None
        The target's labels, if they are classes.
    feature_names : list of str
        The names of those features, in the order of ``estimator.coef_``.
    """

    estimator: Any
    classes_: NDArray[Any] | None
    _encoders: list[Encoder]
    _missing: tuple[str, ...]  # the codes for no value
    _summary: dict[str, Any]  # what the command printed as JSON

    def __repr__(self) -> str:
        return f"<{type(self.estimator).__name__} on a table of {len(self._encoders)} columns>"

    @property
    def feature_names(self) -> list[str]:
        """The names of the encoded features."""
        return [name for encoder in self._encoders for name in encoder.names]

    def transform(self, X: Any) -> Matrix:
        """Return the features that `estimator` takes.

        Parameters
        ----------
        X : pandas.DataFrame, or what makes one
            With the columns that the model uses, in any order, and any others.

        Returns
        -------
        {ndarray, sparse array} of shape (n_samples, n_features)
        """
        from stopwise._tables.table import Table

        return self._features(Table.of_python(X, self._missing))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's number, or its class as text. `X` is as for `transform`."""
        predictions = np.asarray(self.estimator.predict(self.transform(X)))
        return predictions if self.classes_ is None else self.classes_[predictions]

    def predict_proba(self, X: Any) -> NDArray[np.floating]:
        """Return the probability of each of `classes_`. `X` is as for `transform`."""
        return np.asarray(self.estimator.predict_proba(self.transform(X)))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """Return the lower and upper bounds, as a regressor does. `X` is as for `transform`."""
        return self.estimator.predict_interval(self.transform(X), coverage)

    @property
    def _columns(self) -> list[str]:
        return [encoder.column for encoder in self._encoders]

    def _features(self, table: "Table") -> Matrix:
        return feature_matrix(self._encoders, table.select(self._columns))
