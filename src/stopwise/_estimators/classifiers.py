"""The classifiers."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from stopwise._estimators.base import BaseStopEstimator
from stopwise._estimators.docstrings import with_shared_sections
from stopwise._estimators.inputs import LabelSchema
from stopwise._estimators.kernel import KernelModel
from stopwise._estimators.layout import ClassLayout
from stopwise._estimators.linear import LinearModel
from stopwise._estimators.rules import Stop
from stopwise._estimators.sample import Sample
from stopwise.losses import Huber, Logistic, Loss, Multinomial, Quantile
from stopwise.losses._names import as_loss
from stopwise.schedules import Schedule


def _has_probabilities(model: Any) -> bool:
    if not as_loss(getattr(model, "loss_", model.loss))._gives_probabilities:
        raise AttributeError(
            "Only loss='logistic' gives probabilities. Use it, or use decision_function, or wrap "
            "the model in CalibratedClassifierCV."
        )
    return True


_if_probabilistic: Callable[[Any], Any] = available_if(_has_probabilities)


class _Classifier(ClassifierMixin, BaseStopEstimator):
    """Labels as targets. All classes share one stop, so that their scores are comparable."""

    class_weight: Mapping[Any, float] | str | None
    _layout: ClassLayout

    def predict(self, X: ArrayLike) -> Any:
        """Predict each row's class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        check_is_fitted(self)
        return self._layout.predict(self._model, X)

    def decision_function(self, X: ArrayLike) -> Any:
        """Return each row's scores.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, one score, which is positive for ``classes_[1]``.
        """
        check_is_fitted(self)
        return self._layout.outputs(self._model, X)

    @_if_probabilistic
    def predict_proba(self, X: ArrayLike) -> Any:
        """Return each class's probability. Only the logistic loss gives them.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self)
        return self._layout.probabilities(self._model, X)

    @_if_probabilistic
    def predict_log_proba(self, X: ArrayLike) -> Any:
        """Return the logarithms of the probabilities, which are finite even where those are 0.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self)
        return self._layout.outputs(self._model, X, self._layout.classes.log_probabilities)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of the predictions for X.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        return self._score(accuracy_score, X, y, sample_weight)

    def _schema(self) -> LabelSchema:
        return LabelSchema(self._blank(), self.class_weight)

    def _loss(self, sample: Sample) -> Loss:
        if isinstance(loss := as_loss(self.loss), Huber | Quantile):
            raise ValueError(
                f"loss={self.loss!r} is for regressors. A classifier takes 'logistic', "
                "'smooth_hinge' or 'squared'."
            )
        if loss._gives_probabilities:
            return Logistic() if sample.n_targets == 1 else Multinomial()
        return loss

    def _obstacles(self, sample: Sample) -> list[str]:
        obstacles = ["class_weight makes a row's weight follow its label"] * bool(self.class_weight)
        counts = np.unique_counts(sample.labels[sample.weights > 0]).counts
        if counts.min() == 1 and not sample.summarised:
            obstacles.append("a class has a single row, so replacing it would change the classes")
        return obstacles

    def _is_per_target(self) -> bool:
        return False


@with_shared_sections
class StopClassifier(LinearModel, _Classifier):
    """Linear classification regularised by stopping gradient descent early.

    It takes the place of `LogisticRegressionCV`, with no grid to choose. Descent minimises the
    weighted mean loss, plus ``ridge * |coef|**2 / 2``. Put the features on comparable scales
    first: that matters to the model, as it does with any L2 penalty, and to the time as well.

    Parameters
    ----------
    {classifier_parameters}
    {parameters}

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

    def __init__(
        self,
        *,
        loss: str | Loss = "logistic",
        class_weight: Mapping[Any, float] | str | None = None,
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


@with_shared_sections
class KernelStopClassifier(KernelModel, _Classifier):
    """Kernel classification regularised by stopping gradient descent early.

    It takes the place of `SVC` in a grid search over ``C``, and with the default loss gives
    probabilities at no further cost.

    Parameters
    ----------
    {kernel_parameters}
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
        loss: str | Loss = "logistic",
        class_weight: Mapping[Any, float] | str | None = None,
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
