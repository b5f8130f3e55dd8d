"""Regression on a raw table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from stopwise._alignment import require_aligned
from stopwise._checks import check_option
from stopwise._data.data import Data
from stopwise._data.schema import Schema
from stopwise._estimators.docstrings import with_sections
from stopwise._solve.intervals import KINDS
from stopwise._solve.settings import Settings
from stopwise._table.estimators.base import TableEstimator, ensemble_of
from stopwise._table.estimators.docstrings import SECTIONS
from stopwise._table.responses import Target
from stopwise._types import Array
from stopwise.losses import Loss, Squared
from stopwise.losses._deviances import Deviance
from stopwise.losses._names import as_loss


@with_sections(SECTIONS)
class TableRegressor(RegressorMixin, TableEstimator):
    """Regression on a raw table, by a stack of early-stopped models that explains itself.

    It takes the place of gradient boosting. The members are a linear model, an additive model and
    two kernel models. All but the first learn a rate for each column.

    Parameters
    ----------
    {parameters}
    loss : {{"squared", "poisson", "gamma"}} or Loss, default="squared"
        Or ``losses.Tweedie(power)``. All but the first model the logarithm of the mean. For counts
        over unequal exposures, fit the rate, with the exposure as `sample_weight`.
    target_transform : {{"auto", "log", None}}, default="auto"
        Whether the members fit the target's logarithm. Predictions are still of the mean, in the
        target's units. "auto" tries both on a positive, skewed target, and keeps the one with the
        lower held-out loss in those units.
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
        models: str | Sequence[str] = "auto",
        categorical: Sequence[str | int] | None = None,
        numeric: Sequence[str | int] | None = None,
        ignore: Sequence[str | int] | None = None,
        loss: str | Loss = "squared",
        target_transform: str | None = "auto",
        intervals: str = "adaptive",
        cv: Any = None,
        time_limit: float | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.models = models
        self.categorical = categorical
        self.numeric = numeric
        self.ignore = ignore
        self.loss = loss
        self.target_transform = target_transform
        self.intervals = intervals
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

        They come from the held-out residuals, or with `times`, from forecasts of all later rows.
        The coverage is an average over rows like those, not a promise for each.

        Parameters
        ----------
        X : data frame or array-like
        coverage : float, default=0.9

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,)
        """
        ensemble, (encoded, _) = ensemble_of(self), self._encoded(X)
        predictions, corrections = ensemble.outputs(encoded).T, ensemble.corrections(encoded)
        (lower,), (upper,) = ensemble.intervals.bounds(predictions, coverage, corrections)
        return lower, upper

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the R² of the predictions for X. The arguments are as for `fit`."""
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))  # type: ignore[no-untyped-call]

    def explain(self, X: Any) -> pd.DataFrame:
        """Return what each column adds to each row's prediction.

        These are Shapley values, against the training rows. They are exact for the linear and
        additive members. For the kernels, and for any model of a logarithm, they are sampled, but
        still add up exactly.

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
            value, minus `baseline_`. For free text it has words, each standing for the average
            text with that word. ``"(rare)"`` stands for the pooled labels. Ordered categories keep
            their order, times are in UTC, and durations are in seconds.
        """
        return self._effect(column, 0)

    @property
    def baseline_(self) -> float:
        """The prediction for an average training row."""
        return ensemble_of(self).baseline(0)

    def _schema(self) -> Schema:
        return Schema()

    def _target(self, data: Data) -> Target:
        check_option("intervals", self.intervals, KINDS)
        check_option("target_transform", self.target_transform, ["auto", "log", None])
        if not isinstance(loss := as_loss(self.loss), Squared | Deviance):
            raise ValueError(
                "TableRegressor takes the loss 'squared', 'poisson', 'gamma' or "
                f"losses.Tweedie(power); got {self.loss!r}."
            )
        Settings(loss=loss).loss_for(data)  # which checks the range
        y = data.targets[0]
        if self.target_transform == "log" and (is_outside := (y <= 0) & (data.weights > 0)).any():
            row = int(np.argmax(is_outside))
            raise ValueError(
                f"target_transform='log' needs targets above 0, but y is {y[row]:g} in row {row}. "
                "For targets that can be 0, use loss='poisson' or losses.Tweedie(1.5)."
            )
        return Target(power=loss._power, transform=self.target_transform, intervals=self.intervals)
