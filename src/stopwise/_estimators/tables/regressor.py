"""Regression on a raw table."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from sklearn.base import RegressorMixin

from stopwise._data.schema import Schema
from stopwise._estimators.docstrings import with_sections
from stopwise._estimators.tables.base import TableEstimator, ensemble_of
from stopwise._estimators.tables.docstrings import SECTIONS
from stopwise._types import Array


@with_sections(SECTIONS)
class TableRegressor(RegressorMixin, TableEstimator):
    """Regression on a raw table, by a stack of early-stopped models that explains itself.

    It takes the place of gradient boosting. The members are a linear model, an additive model and
    two kernel models. All but the first learn a rate for each column.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    held_out_predictions_ : ndarray of shape (n_samples,)
        Each training row's prediction, by members and weights that were fitted without it. It is
        NaN for a row that `cv` or `times` never held out, or that `time_limit` left out.
    baseline_ : float
        The prediction for an average training row, from which explanations start.
    {attributes}

    See Also
    --------
    TableClassifier : The same for classes.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from stopwise import TableRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = TableRegressor(models=["linear", "additive"]).fit(X, y)
    >>> sorted(model.importances_.index[:2])
    ['bmi', 's5']
    """

    def __init__(
        self,
        *,
        models: str | Sequence[str] = "auto",
        categorical: Sequence[str | int] | None = None,
        numeric: Sequence[str | int] | None = None,
        ignore: Sequence[str | int] | None = None,
        cv: Any = None,
        time_limit: float | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.models = models
        self.categorical = categorical
        self.numeric = numeric
        self.ignore = ignore
        self.cv = cv
        self.time_limit = time_limit
        self.random_state = random_state
        self.verbose = verbose

    def predict(self, X: Any) -> Array:
        """Predict each row's target.

        Parameters
        ----------
        X : data frame or array-like
            Columns are found by name, in any order. New categories and gaps are allowed.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._predictions(self._outputs(X))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Return intervals that contain about `coverage` of new rows' targets.

        They are made from the held-out residuals, as in `StopRegressor.predict_interval`.

        Parameters
        ----------
        X : data frame or array-like
        coverage : float, default=0.9

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,)
        """
        residuals = ensemble_of(self).residuals
        assert residuals
        radius, centre = residuals.radius(coverage), self.predict(X)
        return centre - radius, centre + radius

    def explain(self, X: Any) -> pd.DataFrame:
        """Return what each column adds to each row's prediction.

        These are Shapley values, against the training rows. They are exact for the linear and
        additive members. For the kernels they are sampled, but still add up exactly.

        Parameters
        ----------
        X : data frame or array-like

        Returns
        -------
        DataFrame of shape (n_samples, n_features_in_)
            Each row adds up to its prediction minus `baseline_`.
        """
        return self._explanation(X, 0)

    def effect(self, column: str | int) -> pd.DataFrame:
        """Return how the prediction depends on one column, on average over the others.

        Parameters
        ----------
        column : str or int
            The column's name or position.

        Returns
        -------
        DataFrame
            Its first column has up to 41 quantiles of the values in training, or up to 100 of the
            commonest labels. ``effect`` is the mean prediction if every training row had that
            value, minus `baseline_`. Ordered categories keep their order, times are in UTC, and
            durations are in seconds.
        """
        return self._effect(column, 0)

    @property
    def baseline_(self) -> float:
        """The prediction for an average training row."""
        return ensemble_of(self).baseline(0)

    def _schema(self) -> Schema:
        return Schema()
