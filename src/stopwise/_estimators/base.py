"""What the linear and kernel regressors share, which is everything but their operator."""

import math
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from stopwise._checks import as_step_limit, check_number, check_option
from stopwise._engines.problem import Problem
from stopwise._engines.replicates import warn_if_replicated
from stopwise._estimators.auto import Shape, choose_method
from stopwise._estimators.driver import ENGINES, descend
from stopwise._estimators.fitted_path import FittedPath, Layout, read_only
from stopwise._estimators.inputs import Sample, Schema
from stopwise._estimators.rules import Stopping
from stopwise._memory import Budget
from stopwise._operators.base import Operator
from stopwise._types import Array
from stopwise.schedules import Schedule
from stopwise.theory._filters import Filters
from stopwise.theory._ridge import matching_ridge


class BaseStopRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator, ABC):
    """Least squares by gradient descent, stopped early."""

    stop: Any
    cv: Any
    schedule: Schedule | None
    average: bool | str
    ridge: float
    fit_intercept: bool
    per_target: bool
    max_steps: float | None
    engine: str
    memory_limit: float | None
    random_state: Any
    verbose: bool

    @abstractmethod
    def _shape(self, sample: Sample) -> Shape:
        """Return the kind and size of the problem."""

    @abstractmethod
    def _operator(
        self, sample: Sample, start: Array | None, budget: Budget
    ) -> tuple[Operator, dict[str, Any]]:
        """Return the training rows' operator, and any fitted attributes that describe it."""

    @abstractmethod
    def _start(self, coef_init: ArrayLike, shape: Shape) -> Array:
        """Return the checked starting coefficients, (targets, coefs)."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        X_target: ArrayLike | None = None,
        coef_init: ArrayLike | None = None,
    ) -> Self:
        """Compute the path of gradient descent on all rows, and choose where to stop.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows. They are neither rescaled nor changed.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weights of the rows, in the fit and in the held-out error.
        groups : array-like of shape (n_samples,), optional
            Labels of rows that must be held out together.
        X_val, y_val : array-like, optional
            Rows on which to choose the stop. They are not trained on.
        X_target : {array-like, sparse matrix} of shape (n_rows, n_features), optional
            Unlabelled rows like those that the model will predict for. `PlugInRisk` chooses
            the stop that suits them.
        coef_init : array-like, optional
            Coefficients at step 0, shaped as ``coef_`` or ``dual_coef_``. Zero by default.

        Returns
        -------
        self
        """
        self._check_params()
        params = self.get_params(deep=False)  # type: ignore[no-untyped-call]
        schema = Schema(type(self)(**params))
        sample = schema.sample(X, y, sample_weight, groups, X_val, y_val, X_target)
        shape, stopping = self._shape(sample), self._stopping()
        name = stopping.rule_name(sample)
        method = choose_method(
            shape, self.engine, name, needs_spectrum=stopping.needs_spectrum(name)
        )
        budget = Budget.of(self.memory_limit)
        rule = stopping.rule(method, sample, budget)
        start = None if coef_init is None else self._start(coef_init, shape)

        self._report(f"{method.engine} engine, stop by {method.rule}")
        operator, attributes = self._operator(sample, start, budget)
        problem = Problem(
            operator, sample.targets, sample.weights, self.fit_intercept, self.ridge, start, budget
        )
        path, choice = descend(
            problem, method.engine, rule, self.schedule, stopping.max_steps, self._report
        )
        if stopping.assumes_independent_rows(method, sample):
            warn_if_replicated(problem)
        blend = rule.blend(path, choice)
        model, held_out = path.model(blend), path.held_out_predictions(blend)

        # Attributes change only now, so a fit that fails leaves the earlier one whole.
        vars(self).pop("feature_names_in_", None)
        vars(self).update(schema.attributes | attributes)
        self._layout = Layout(schema, sample.y.shape[1:], operator.is_dual, sample.X.dtype)
        self._blend, self._model, self._total_weight = blend, model, sample.total_weight
        per_target = self.per_target if method.rule != "fixed" else np.ndim(self.stop) > 0
        self.stop_ = self._layout.stop(choice.stop, per_target=per_target)
        self.path_ = FittedPath(path, choice, self._layout)
        self.held_out_predictions_ = self._layout.per_target(held_out)
        self.noise_var_, self.signal_var_ = map(self._layout.numbers, choice.variances)
        self.schedule_ = path.dynamics.schedule
        self.engine_, self.rule_ = method.engine, method.rule
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.floating]:
        """Predict with the chosen model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to predict for.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        check_is_fitted(self)
        return self._layout.predict(self._model, X)

    @property
    def intercept_(self) -> Any:
        """The constant term: a number, or one for each target."""
        check_is_fitted(self)
        return read_only(self._layout.intercept(self._model))

    @property
    def step_weights_(self) -> Array:
        """The weight of each of ``path_.steps`` in the model, for each target."""
        check_is_fitted(self)
        steps, blend = self.path_.steps, self._blend
        weights = np.zeros((len(self._model.coordinates), len(steps)))
        weights[np.arange(len(weights))[:, None], steps.searchsorted(blend.steps)] = blend.weights
        return self._layout.per_target(weights)

    @property
    def effective_dof_(self) -> Any:
        """The model's effective degrees of freedom, for each target."""
        filters, eigenvalues = self._filters("effective_dof_")
        return self._layout.numbers(filters.gain @ eigenvalues)

    @property
    def alpha_(self) -> Any:
        """The ``alpha`` at which ridge has as many degrees of freedom, for each target."""
        return self._layout.numbers(self._total_weight * matching_ridge(*self._filters("alpha_")))

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.sparse = True
        return tags

    def _filters(self, wanted: str) -> tuple[Filters, Array]:
        """Return the model's filters, and the eigenvalues that they belong to."""
        check_is_fitted(self)
        dynamics, eigenvalues = self.path_._path.dynamics, self.path_._path.eigenvalues
        if eigenvalues is None:
            raise AttributeError(
                f"{wanted} needs the eigenvalues, which the Krylov engine does not compute. "
                "Refit with engine='spectral'."
            )
        filters = Filters.of_blend(dynamics.schedule, self._blend, eigenvalues, dynamics.ridge)
        return filters, eigenvalues

    def _stopping(self) -> Stopping:
        return Stopping(
            stop=self.stop,
            cv=self.cv,
            schedule=self.schedule,
            average=self.average,
            per_target=self.per_target,
            max_steps=as_step_limit(self.max_steps),
            random_state=self.random_state,
        )

    def _check_params(self) -> None:
        check_option("engine", self.engine, ["auto", *ENGINES])
        check_option("average", self.average, ["auto", True, False])
        check_option("fit_intercept", self.fit_intercept, [True, False])
        check_option("per_target", self.per_target, [True, False])
        check_number("ridge", self.ridge)
        if self.memory_limit not in (None, math.inf):
            check_number("memory_limit, in bytes,", self.memory_limit, above=0)
        if not isinstance(self.schedule, Schedule | None):
            raise ValueError(
                "schedule must be None or one of stopwise.schedules, such as Constant(0.1); "
                f"got {self.schedule!r}."
            )

    def _report(self, message: str) -> None:
        if self.verbose:
            print(f"[{type(self).__name__}] {message}", flush=True)
