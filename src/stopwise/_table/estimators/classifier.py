"""Classification on a raw table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from stopwise._alignment import require_aligned
from stopwise._classes import log_softmax, softmax
from stopwise._data.schema import LabelSchema, Schema
from stopwise._estimators.docstrings import with_sections
from stopwise._progress import Listener
from stopwise._table.estimators.base import TableEstimator, ensemble_of
from stopwise._table.estimators.docstrings import SECTIONS
from stopwise._table.plan import Plan
from stopwise._text import quote_list
from stopwise._types import Array
from stopwise.losses import Loss


def _has_probabilities(model: Any) -> bool:
    if not (getattr(model, "_ensemble", None) or Plan.of(model)).loss._gives_probabilities:
        raise AttributeError("Only the logistic loss gives probabilities. Use decision_function.")
    return True


_if_probabilistic: Callable[[Any], Any] = available_if(_has_probabilities)


@with_sections(SECTIONS)
class TableClassifier(ClassifierMixin, TableEstimator):
    """Classification on a raw table, by a stack of early-stopped models that explains itself.

    The members are those of `TableRegressor`, fitted with the logistic loss. A softmax of their
    weighted scores gives calibrated probabilities.

    Parameters
    ----------
    {parameters}
    loss : {{"auto", "logistic", "smooth_hinge", "squared"}} or Loss, default="auto"
        "auto" is the logistic loss, or a loss that all of `models` have. An estimator whose loss is
        the default takes this one. The other losses give scores and no probabilities. With them,
        each name in `models` stands for the estimator with that kernel, and "auto" for the linear
        one.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows. The probabilities are then calibrated for the
        weighted rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    held_out_predictions_ : ndarray of shape (n_samples, n_classes)
        Each training row's probabilities, by members and weights that were fitted without it.
        They are NaN for a row that `cv` or `times` never held out, or that `time_limit` left out.
        If the loss gives no probabilities, they are scores as `decision_function` gives them.
    baseline_ : float or Series
        The mean log odds of the training rows, from which explanations start. With two classes it
        is that of the second. With more, there is one for each label.
    {attributes}

    See Also
    --------
    TableRegressor : The same for numbers.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from stopwise import TableClassifier
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = TableClassifier(models=["linear"]).fit(X, y)
    >>> model.explain(X.head(2), label=0).shape
    (2, 13)
    """

    classes_: NDArray[Any]

    def __init__(
        self,
        *,
        models: Any = "auto",
        categorical: Sequence[str | int] | None = None,
        numeric: Sequence[str | int] | None = None,
        text: Sequence[str | int] | None = None,
        ignore: Sequence[str | int] | None = None,
        missing: Sequence[Any] | None = None,
        date_format: str | None = None,
        first_year: int | None = None,
        monotone: Mapping[Any, int] | None = None,
        loss: str | Loss = "auto",
        keep_rows: bool = False,
        cv: Any = None,
        class_weight: Mapping[Any, float] | str | None = None,
        time_limit: float | None = None,
        random_state: Any = 0,
        verbose: bool | Listener = False,
    ) -> None:
        self.models = models
        self.categorical = categorical
        self.numeric = numeric
        self.text = text
        self.ignore = ignore
        self.missing = missing
        self.date_format = date_format
        self.first_year = first_year
        self.monotone = monotone
        self.loss = loss
        self.keep_rows = keep_rows
        self.cv = cv
        self.class_weight = class_weight
        self.time_limit = time_limit
        self.random_state = random_state
        self.verbose = verbose

    @with_sections(SECTIONS)
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | str | None = None,
        *,
        groups: ArrayLike | str | None = None,
        times: ArrayLike | str | None = None,
    ) -> Self:
        """Encode and check the table, fit each member, and weigh them on held-out rows.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_columns)
            A pandas, polars or pyarrow table, with its text, dates and gaps as they are.
        y : array-like of shape (n_samples,)
            Labels.
        {arguments}

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight=sample_weight, groups=groups, times=times)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's most probable class.

        Parameters
        ----------
        X : data frame or array-like
            Columns are found by name, in any order. New categories and gaps are allowed. One row
            may be a dict of its values.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        positions = self._of_outputs(lambda outputs: outputs.argmax(axis=1), X)
        return np.asarray(self.classes_[positions])

    @_if_probabilistic
    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each of `classes_`, with shape (n_samples, n_classes)."""
        return self._of_outputs(self._predictions, X)

    @_if_probabilistic
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        return self._of_outputs(log_softmax, X)

    def predict_set(self, X: Any, coverage: float = 0.9) -> NDArray[np.bool_]:
        """Return sets of classes that contain the true one for about `coverage` of each class.

        They are made as in `StopClassifier.predict_set`, and none is empty.

        Parameters
        ----------
        X : data frame or array-like
        coverage : float, default=0.9

        Returns
        -------
        ndarray of bool, of shape (n_samples, n_classes)
            Whether each of `classes_` is in the row's set.
        """
        return np.vstack(self._by_block(lambda rows, _: rows.sets(coverage), X))

    def decision_function(self, X: Any) -> Array:
        """Return the log odds, ``log(p / (1 - p))``: of each class or, of two, the second.

        A single estimator, and a loss that gives no probabilities, give their own scores instead.
        """
        return self._of_outputs(self._scores, X)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | str | None = None) -> float:
        """Return the accuracy of the predictions for X. The arguments are as for `fit`."""
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, self._weights(X, sample_weight)))  # type: ignore[no-untyped-call]

    def explain(self, X: Any, label: Any = None) -> pd.DataFrame:
        """Return what each column adds to each row's log odds of a class.

        These are Shapley values, against the training rows. With two classes, they are exact for
        the linear and additive members. The rest is sampled, but still adds up exactly.

        Parameters
        ----------
        X : data frame or array-like
        label : one of `classes_`
            With two classes, it is the second by default.

        Returns
        -------
        DataFrame of shape (n_samples, n_features_in_)
            Each row adds up to its log odds minus the class's `baseline_`.
        """
        position = self._position(label)
        return pd.concat(self._by_block(lambda rows, _: self._explanation(rows, position), X))

    def effect(self, column: str | int | Sequence[str | int], label: Any = None) -> pd.DataFrame:
        """Return how a class's log odds depend on one column or two, on average over the others.

        Parameters
        ----------
        column : str or int, or a list of two
            The column's name or position.
        label : one of `classes_`
            With two classes, it is the second by default.

        Returns
        -------
        DataFrame
            As for `TableRegressor.effect`.
        """
        return self._effect_frame(column, self._position(label))

    @property
    def baseline_(self) -> Any:
        """The mean log odds of the training rows."""
        baseline = ensemble_of(self).baseline
        if len(self.classes_) == 2:
            return baseline(1)
        return pd.Series(map(baseline, range(len(self.classes_))), self.classes_, name="baseline")

    def _schema(self) -> Schema:
        return LabelSchema(class_weight=self.class_weight)

    def _of_outputs(self, function: Callable[[Array], NDArray[Any]], X: Any) -> NDArray[Any]:
        return np.concatenate(self._by_block(lambda rows, _: function(rows.outputs), X))

    def _scores(self, outputs: Array) -> Array:
        values = self._ensemble.stack.combiner.explained(outputs)
        return values[:, 1] if len(self.classes_) == 2 else values

    def _predictions(self, outputs: Array) -> Array:
        is_logistic = self._ensemble.loss._gives_probabilities
        return softmax(outputs) if is_logistic else self._scores(outputs)

    def _quantity(self, position: int) -> str:
        ensemble = self._ensemble
        are_odds = ensemble.loss._gives_probabilities and (
            len(self.classes_) == 2 or not ensemble.stack.estimator
        )
        return f"{'log odds' if are_odds else 'score'} of {self.classes_[position]}"

    def _position(self, label: Any) -> int:
        ensemble_of(self)
        labels = self.classes_.tolist()
        if label is None and len(labels) == 2:
            return 1
        if label not in labels:
            raise ValueError(
                f"label must be one of the classes, {quote_list(labels)}; got {label!r}."
            )
        return int(labels.index(label))
