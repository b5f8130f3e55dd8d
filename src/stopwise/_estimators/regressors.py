"""The regressors."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from stopwise._data.schema import Schema
from stopwise._estimators.base import BaseStopEstimator, solution_of
from stopwise._estimators.docstrings import with_shared_sections
from stopwise._estimators.fitted_path import read_only
from stopwise._estimators.streaming import PartialFitMixin
from stopwise._features import kernel_map
from stopwise._features.base import Columns, FeatureMap
from stopwise._solve.settings import Stop
from stopwise.losses import Loss
from stopwise.schedules import Schedule


class _Regressor(MultiOutputMixin, RegressorMixin, BaseStopEstimator):
    """What both regressors share."""

    def predict(
        self, X: ArrayLike, return_std: bool = False, *, offset: ArrayLike | None = None
    ) -> Any:
        """Predict with the chosen model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to predict for.
        return_std : bool, default=False
            Whether to also return the standard deviation of each row's target, noise included, as
            `BayesianRidge` does. It is for the squared loss, and assumes the Gaussian prior under
            which the model is the posterior mean. It does not allow for the choice of stop. If
            ``signal_var_`` is known, it is the model's expected error when each coefficient has
            that variance instead.
        offset : array-like, optional
            These rows' offsets, as for `fit`. By default, 0.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_targets)
        std : ndarray of the same shape
            Only if `return_std` is true.
        """
        means = solution_of(self).fit.predict(X, offset)
        return (means, self.path_._predictive_std(X)) if return_std else means

    def predict_interval(
        self, X: ArrayLike, coverage: float = 0.9, *, offset: ArrayLike | None = None
    ) -> tuple[Any, Any]:
        """Return intervals that contain about `coverage` of new rows' targets.

        They come from the held-out residuals, and `intervals` says whether their width varies. The
        coverage is an average over rows like the held-out ones, not a promise for each.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to predict for.
        coverage : float, default=0.9
            Above 0. For n held-out rows it is at most n / (n + 1), or if the intervals are
            adaptive, (n - 1) / (n + 1).
        offset : array-like, optional
            These rows' offsets, as for `fit`. By default, 0.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        solution = solution_of(self)
        intervals, fit = solution.intervals, solution.fit
        intervals.bounds(np.ones((fit.n_stops, 0)), coverage)  # so that a lazy X raises now too
        lower, upper = fit.bounds(
            X, partial(intervals.bounds, coverage=coverage), solution.spread, offset
        )
        return lower, upper

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return the R² of the predictions for X, averaged over the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional
        offset : array-like, optional
            These rows' offsets, as for `fit`. By default, 0.

        Returns
        -------
        float
        """
        return self._score(r2_score, X, y, sample_weight, offset)

    def _schema(self) -> Schema:
        return Schema(self._unfitted_copy(), takes_operators=self._takes_operators)


@with_shared_sections
class StopRegressor(_Regressor, PartialFitMixin):
    """Linear regression regularised by stopping gradient descent early.

    It takes the place of `RidgeCV`, with no grid to choose. Descent minimises the weighted mean
    loss, by default half the squared error, plus ``ridge * |coef|**2 / 2``. As with ridge, put
    the features on comparable scales first.

    Parameters
    ----------
    {rate_parameters}
    {regressor_parameters}
    {parameters}
    {linear_parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The model's coefficients.
    {regressor_attributes}
    {attributes}

    See Also
    --------
    KernelStopRegressor : The same in a kernel's feature space.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from stopwise import StopRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = StopRegressor().fit(X, y)
    >>> round(model.score(X, y), 1)
    0.5
    """

    _takes_operators = True

    def __init__(
        self,
        *,
        feature_rates: ArrayLike | str | None = None,
        feature_groups: ArrayLike | None = None,
        loss: str | Loss = "squared",
        per_target: bool = True,
        intervals: str = "constant",
        stop: Stop = "auto",
        cv: Any = None,
        scoring: str | Callable[..., float] | None = None,
        schedule: Schedule | None = None,
        momentum: bool | str = "auto",
        average: bool | str = "auto",
        ridge: float = 0.0,
        positive: bool = False,
        fit_intercept: bool = True,
        max_steps: float | None = None,
        engine: str = "auto",
        memory_limit: float | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.feature_rates = feature_rates
        self.feature_groups = feature_groups
        self.loss = loss
        self.per_target = per_target
        self.intervals = intervals
        self.stop = stop
        self.cv = cv
        self.scoring = scoring
        self.schedule = schedule
        self.momentum = momentum
        self.average = average
        self.ridge = ridge
        self.positive = positive
        self.fit_intercept = fit_intercept
        self.max_steps = max_steps
        self.engine = engine
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

    @property
    def coef_(self) -> Any:
        """The model's coefficients."""
        return read_only(solution_of(self).fit.coef)

    def _features(self) -> FeatureMap:
        return Columns()


@with_shared_sections
class KernelStopRegressor(_Regressor):
    """Kernel regression regularised by stopping gradient descent early.

    It takes the place of `KernelRidge` in a grid search over ``alpha``. Unlike that, it fits
    an intercept, by centring the kernel in feature space.

    Parameters
    ----------
    {kernel_parameters}
    {rate_parameters}
    {regressor_parameters}
    {parameters}

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_centers,) or (n_centers, n_targets)
        Predictions are ``kernel(X, centers) @ dual_coef_ + intercept_``.
    {kernel_attributes}
    {regressor_attributes}
    {attributes}

    See Also
    --------
    StopRegressor : The same for linear models.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from stopwise import KernelStopRegressor
    >>> X, y = make_friedman1(600, noise=1.0, random_state=0)
    >>> model = KernelStopRegressor().fit(X[:400], y[:400])
    >>> round(model.score(X[400:], y[400:]), 1)
    0.9
    """

    def __init__(
        self,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        gamma: float | str = "scale",
        kernel_params: Mapping[str, Any] | None = None,
        n_centers: int | str | None = "auto",
        feature_rates: ArrayLike | str | None = None,
        feature_groups: ArrayLike | None = None,
        loss: str | Loss = "squared",
        per_target: bool = True,
        intervals: str = "constant",
        stop: Stop = "auto",
        cv: Any = None,
        scoring: str | Callable[..., float] | None = None,
        schedule: Schedule | None = None,
        momentum: bool | str = "auto",
        average: bool | str = "auto",
        ridge: float = 0.0,
        fit_intercept: bool = True,
        max_steps: float | None = None,
        engine: str = "auto",
        memory_limit: float | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.kernel_params = kernel_params
        self.n_centers = n_centers
        self.feature_rates = feature_rates
        self.feature_groups = feature_groups
        self.loss = loss
        self.per_target = per_target
        self.intervals = intervals
        self.stop = stop
        self.cv = cv
        self.scoring = scoring
        self.schedule = schedule
        self.momentum = momentum
        self.average = average
        self.ridge = ridge
        self.fit_intercept = fit_intercept
        self.max_steps = max_steps
        self.engine = engine
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

    @property
    def dual_coef_(self) -> Any:
        """The model's coefficient for each centre."""
        return read_only(solution_of(self).fit.coef)

    def _features(self) -> FeatureMap:
        return kernel_map(self.kernel, self.gamma, self.kernel_params, self.n_centers)
