"""The classifiers."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from stopwise._classes import Classes
from stopwise._data.schema import LabelSchema
from stopwise._estimators.base import BaseStopEstimator, solution_of
from stopwise._estimators.docstrings import with_shared_sections
from stopwise._estimators.fitted_path import read_only
from stopwise._features import kernel_map
from stopwise._features.base import Columns, FeatureMap
from stopwise._solve.residuals import class_sets
from stopwise._solve.settings import Stop
from stopwise._types import Array, Mask
from stopwise.losses import Loss
from stopwise.losses._names import as_loss
from stopwise.schedules import Schedule


def _has_probabilities(model: Any) -> bool:
    if not as_loss(getattr(model, "loss_", model.loss))._gives_probabilities:
        raise AttributeError(
            "Only loss='logistic' gives probabilities. Use it, or use decision_function, or wrap "
            "the model in CalibratedClassifierCV."
        )
    return True


def _sets(classes: Classes, radii: Array, scores: Any) -> Mask:
    return class_sets(radii, classes.log_probabilities(scores))


_if_probabilistic: Callable[[Any], Any] = available_if(_has_probabilities)


class _Classifier(ClassifierMixin, BaseStopEstimator):
    """What both classifiers share. All classes have one stop, so their scores are comparable."""

    class_weight: Mapping[Any, float] | str | None

    def predict(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> Any:
        """Predict each row's class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        offset : array-like, optional
            These rows' offsets, as for `fit`. By default, 0.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        return solution_of(self).fit.predict(X, offset)

    def decision_function(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> Any:
        """Return each row's scores.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        offset : array-like, optional
            These rows' offsets, as for `fit`. By default, 0.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, one score, which is positive for ``classes_[1]``.
        """
        return solution_of(self).fit.outputs(X, offset=offset)

    @_if_probabilistic
    def predict_proba(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> Any:
        """Return each class's probability. Only the logistic loss gives them.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        offset : array-like, optional
            These rows' offsets, as for `fit`. By default, 0.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        fit = solution_of(self).fit
        return fit.outputs(X, fit.classes.probabilities, offset)

    @_if_probabilistic
    def predict_log_proba(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> Any:
        """Return the logarithms of the probabilities, which are finite even where those are 0.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        offset : array-like, optional
            These rows' offsets, as for `fit`. By default, 0.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        fit = solution_of(self).fit
        return fit.outputs(X, fit.classes.log_probabilities, offset)

    def predict_set(
        self, X: ArrayLike, coverage: float = 0.9, *, offset: ArrayLike | None = None
    ) -> Any:
        """Return sets of classes that contain the true one for about `coverage` of each class.

        A set has the likeliest class, and each class whose probability is at least its threshold.
        That is the one that covers this share of the class's held-out rows. Classes with too few
        rows, under nine for 90%, share a threshold. A loss without probabilities uses the softmax
        of its scores.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        coverage : float, default=0.9
            Above 0, and at most n / (n + 1) for n held-out rows.
        offset : array-like, optional
            These rows' offsets, as for `fit`. By default, 0.

        Returns
        -------
        ndarray of bool, of shape (n_samples, n_classes)
            Whether each of ``classes_`` is in the row's set.
        """
        solution = solution_of(self)
        fit, residuals = solution.fit, solution.residuals("Sets of classes")
        radii = residuals.class_radii(coverage, len(fit.classes.labels))
        return fit.outputs(X, partial(_sets, fit.classes, radii), offset)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return the accuracy of the predictions for X.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
        offset : array-like, optional
            These rows' offsets, as for `fit`. By default, 0.

        Returns
        -------
        float
        """
        return self._score(accuracy_score, X, y, sample_weight, offset)

    def _schema(self) -> LabelSchema:
        holder = self._unfitted_copy()
        return LabelSchema(holder, self.class_weight, takes_operators=self._takes_operators)


@with_shared_sections
class StopClassifier(_Classifier):
    """Linear classification regularised by stopping gradient descent early.

    It takes the place of `LogisticRegressionCV`, with no grid to choose. Descent minimises the
    weighted mean loss, plus ``ridge * |coef|**2 / 2``. As with any L2 penalty, the features'
    scales change the model. Here they change the run time too, so comparable ones are quickest.

    Parameters
    ----------
    {rate_parameters}
    {classifier_parameters}
    {parameters}
    {linear_parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The model's coefficients: one row for two classes.
    {classifier_attributes}
    {attributes}

    See Also
    --------
    KernelStopClassifier : The same in a kernel's feature space.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from stopwise import StopClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = StopClassifier().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.94
    True
    """

    _takes_operators = True

    def __init__(
        self,
        *,
        feature_rates: ArrayLike | str | None = None,
        feature_groups: ArrayLike | None = None,
        loss: str | Loss = "logistic",
        class_weight: Mapping[Any, float] | str | None = None,
        stop: Stop = "auto",
        cv: Any = None,
        scoring: str | Callable[..., float] | None = None,
        schedule: Schedule | None = None,
        momentum: bool | str = "auto",
        average: bool | str = "auto",
        ridge: float | str | None = None,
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
        self.class_weight = class_weight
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
class KernelStopClassifier(_Classifier):
    """Kernel classification regularised by stopping gradient descent early.

    It takes the place of `SVC` in a grid search over ``C``, and with the default loss gives
    probabilities at no further cost.

    Parameters
    ----------
    {kernel_parameters}
    {rate_parameters}
    {classifier_parameters}
    {parameters}

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_centers,) or (n_centers, n_classes)
        Scores are ``kernel(X, centers) @ dual_coef_ + intercept_``.
    {kernel_attributes}
    {classifier_attributes}
    {attributes}

    See Also
    --------
    StopClassifier : The same for linear models.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from stopwise import KernelStopClassifier
    >>> X, y = make_moons(600, noise=0.3, random_state=0)
    >>> model = KernelStopClassifier().fit(X[:400], y[:400])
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
        loss: str | Loss = "logistic",
        class_weight: Mapping[Any, float] | str | None = None,
        stop: Stop = "auto",
        cv: Any = None,
        scoring: str | Callable[..., float] | None = None,
        schedule: Schedule | None = None,
        momentum: bool | str = "auto",
        average: bool | str = "auto",
        ridge: float | str = 0.0,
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
        self.class_weight = class_weight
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
