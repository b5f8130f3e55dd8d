"""Regression on a raw table."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from stopwise._alignment import require_aligned
from stopwise._checks import check_option
from stopwise._data.schema import Schema
from stopwise._estimators.docstrings import with_sections
from stopwise._progress import Listener
from stopwise._solve.intervals import KINDS, checked_levels
from stopwise._table.estimators.base import TableEstimator, ensemble_of
from stopwise._table.estimators.docstrings import SECTIONS
from stopwise._table.new_rows import NewRows
from stopwise._types import Array
from stopwise.losses import Loss


@with_sections(SECTIONS)
class TableRegressor(RegressorMixin, TableEstimator):
    """Regression on a raw table, by a stack of early-stopped models that explains itself.

    It takes the place of gradient boosting. The members are a linear model, an additive model,
    pairs of categories, small networks and two kernel models.

    Parameters
    ----------
    {parameters}
    loss : {{"auto", "squared", "poisson", "gamma"}} or Loss, default="auto"
        Any loss of `StopRegressor`. "auto" is the squared loss, or the Poisson loss if `fit` is
        given an exposure, or a loss that all of `models` have. An estimator whose loss is the
        default takes this one. With the Huber or quantile loss, each name in `models` stands for
        the estimator with that kernel, and "auto" for the linear one.
    target_transform : {{"auto", "log", None}}, default="auto"
        Whether the members fit the target's logarithm. Predictions are still of the mean, in the
        target's units. If a positive target is skewed or in time, "auto" tries both on a sample,
        and keeps the one with the lower held-out loss in those units. It tries none if a member is
        an estimator.
    keep_outliers : bool, default=False
        Whether to fit up to three targets that lie far beyond the tail of the others. By default
        they are left out as slips, with a warning. The Huber and quantile losses keep them.
    intervals : {{"adaptive", "constant"}}, default="adaptive"
        Whether `predict_interval` learns how far above and below its prediction each row may be,
        or gives all rows one width. If logarithms were fitted, that width is a ratio.

    Attributes
    ----------
    held_out_predictions_ : ndarray of shape (n_samples,)
        Each training row's prediction, by members and weights that were fitted without it. It is
        NaN for a row that `cv` or `times` never held out, or that `time_limit` left out.
    baseline_ : float
        The prediction for an average training row, from which explanations start.
    target_transform_ : "log" or None
        The transform that was used.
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
        target_transform: str | None = "auto",
        keep_outliers: bool = False,
        intervals: str = "adaptive",
        keep_rows: bool = False,
        cv: Any = None,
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
        self.target_transform = target_transform
        self.keep_outliers = keep_outliers
        self.intervals = intervals
        self.keep_rows = keep_rows
        self.cv = cv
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
        exposure: ArrayLike | str | None = None,
    ) -> Self:
        """Encode and check the table, fit each member, and weigh them on held-out rows.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_columns)
            A pandas, polars or pyarrow table, with its text, dates and gaps as they are.
        y : array-like of shape (n_samples,)
            Numbers.
        {arguments}
        exposure : array-like of shape (n_samples,) or str, optional
            The time or size that each y is a count or a total over. The model is then for the
            rate. Given a column's name, `predict` reads that column too, and returns totals.

        Returns
        -------
        self
        """
        check_option("intervals", self.intervals, KINDS)
        check_option("target_transform", self.target_transform, ["auto", "log", None])
        return self._fit(
            X, y, sample_weight=sample_weight, groups=groups, times=times, exposure=exposure
        )

    def predict(self, X: Any, *, exposure: ArrayLike | str | None = None) -> Array:
        """Predict each row's target.

        Parameters
        ----------
        X : data frame or array-like
            Columns are found by name, in any order. New categories and gaps are allowed. One row
            may be a dict of its values.
        exposure : array-like of shape (n_samples,) or str, optional
            What to multiply rates by, or the name of a column of that. By default it is the
            column that was named to `fit`, or else 1.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        require_aligned(X=X, exposure=exposure)

        def predicted(rows: NewRows, given: Any) -> Array:
            return rows.outputs[:, 0] * self._exposure(rows, given)

        return np.concatenate(self._by_block(predicted, X, exposure))

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, exposure: ArrayLike | str | None = None
    ) -> tuple[Array, Array]:
        """Return intervals that contain about `coverage` of new rows' targets.

        They come from held-out rows that were as new as each row is: of a known entity or a new
        one, later in time, or with the same gap.
        The coverage is an average over rows like those, not a promise for each.

        Parameters
        ----------
        X : data frame or array-like
        coverage : float, default=0.9
        exposure : array-like of shape (n_samples,) or str, optional
            As for `predict`. The intervals are for the totals.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,)
        """
        require_aligned(X=X, exposure=exposure)

        def bounds(rows: NewRows, given: Any) -> Array:
            return rows.bounds(coverage, self._for_counts(self._exposure(rows, given)))[:, :, 0].T

        lower, upper = np.vstack(self._by_block(bounds, X, exposure)).T.copy()
        return lower, upper

    def predict_quantile(
        self, X: Any, levels: ArrayLike, *, exposure: ArrayLike | str | None = None
    ) -> Array:
        """Return the values that each row's target stays below, with these probabilities.

        They come from the same held-out rows as `predict_interval`, so they need no refit. A higher
        level never has a lower quantile. Each probability is an average over rows.

        Parameters
        ----------
        X : data frame or array-like
        levels : float or array-like of shape (n_levels,)
            Between 0 and 1, such as ``[0.1, 0.5, 0.9]``.
        exposure : array-like of shape (n_samples,) or str, optional
            As for `predict`. The quantiles are of the totals.

        Returns
        -------
        ndarray of shape (n_samples, n_levels), or (n_samples,) for a float
        """
        require_aligned(X=X, exposure=exposure)
        wanted = checked_levels("levels", levels)

        def quantiles(rows: NewRows, given: Any) -> Array:
            return rows.quantiles(wanted, self._for_counts(self._exposure(rows, given)))[:, :, 0].T

        values = np.vstack(self._by_block(quantiles, X, exposure))
        return values if np.ndim(levels) else values[:, 0]

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | str | None = None,
        *,
        exposure: ArrayLike | str | None = None,
    ) -> float:
        """Return the R² of the predictions for X. The arguments are as for `fit`."""
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        predictions = self.predict(X, exposure=exposure)
        self._require_exposure(exposure)
        return float(r2_score(y, predictions, sample_weight=self._weights(X, sample_weight)))

    def explain(self, X: Any) -> pd.DataFrame:
        """Return what each column adds to each row's prediction.

        These are Shapley values, against the training rows. They are exact for linear and additive
        members. For kernels, and for a stack on a log scale, they are sampled, but still add up
        exactly.

        Parameters
        ----------
        X : data frame or array-like

        Returns
        -------
        DataFrame of shape (n_samples, n_features_in_)
            Each row adds up to its prediction minus `baseline_`. If the model reads a column of
            exposures, that is `baseline_` times the row's exposure.
        """

        def explained(rows: NewRows, _: None) -> pd.DataFrame:
            return self._explanation(rows, 0) * self._exposure(rows, None)[:, None]

        return pd.concat(self._by_block(explained, X))

    def effect(self, column: str | int | Sequence[str | int]) -> pd.DataFrame:
        """Return how the prediction depends on one column or two, on average over the others.

        Parameters
        ----------
        column : str or int, or a list of two
            The column's name or position.

        Returns
        -------
        DataFrame
            Its first column has up to 41 quantiles of the values in training, or up to 100 of the
            commonest labels. For free text it has words, each standing for the average text with
            that word. ``"(rare)"`` stands for the pooled labels. Ordered categories keep their
            order, times are in UTC, and durations are in seconds. Two columns have up to about 400
            pairs of such values, and no band or counts.

            - ``effect`` is the mean prediction if every training row had that value, minus
              `baseline_`.
            - ``lower`` and ``upper`` are a band of two standard errors, from the folds.
            - ``factor``, ``factor_lower`` and ``factor_upper`` are the same as multiples of
              `baseline_`. Only a model on a log scale has them.
            - ``rows`` counts the training rows that have the label, or are nearest the number.
        """
        return self._effect_frame(column, 0)

    @property
    def baseline_(self) -> float:
        """The prediction for an average training row."""
        return ensemble_of(self).baseline(0)

    def _schema(self) -> Schema:
        return Schema()

    def _for_counts(self, exposure: Array) -> Array:
        """Return the exposure, if intervals and quantiles can allow for it."""
        if not self._origin.has_exposure and (exposure != 1).any():
            raise ValueError(
                "This model's intervals are for rates at a typical exposure. For intervals on "
                "counts, fit it with exposure=."
            )
        return exposure
