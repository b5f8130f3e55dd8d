"""What the linear and kernel regressors share, which is everything but their operator."""

import math
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from stopwise._checks import check_count, check_number, check_option
from stopwise._engines.problem import Problem, Splits, Validation
from stopwise._estimators.auto import Kind, Method, Shape, choose_method
from stopwise._estimators.driver import ENGINES, descend
from stopwise._estimators.fitted_path import FittedPath, Layout, target_steps
from stopwise._estimators.inputs import Schema, by_target, group_labels, normalised_weights
from stopwise._estimators.replicates import warn_if_replicated
from stopwise._memory import Budget
from stopwise._operators.base import Operator
from stopwise._types import Array, Matrix
from stopwise.schedules import Schedule
from stopwise.stopping._fixed import Fixed
from stopwise.stopping._folds import make_folds
from stopwise.stopping._held_out import LeastHeldOutError
from stopwise.stopping._rule import Rule

_MOST_TARGETS_AVERAGED = 10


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
    def _kind(self, X: Matrix) -> Kind: ...

    @abstractmethod
    def _operator(
        self, X: Matrix, weights: Array, budget: Budget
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
        coef_init : array-like, optional
            Coefficients at step 0, shaped as ``coef_`` or ``dual_coef_``. Zero by default.

        Returns
        -------
        self
        """
        self._check_params()
        schema = Schema(type(self)())
        rows, labels = schema.labelled(X, y, reset=True)
        targets, weights = by_target(labels), normalised_weights(sample_weight, len(labels))
        groups = group_labels(groups, len(labels))
        validation = schema.validation(X_val, y_val, len(targets))
        kind = self._kind(rows)
        shape = Shape(kind, len(labels), rows.shape[kind != "kernel"], len(targets))
        method = choose_method(shape, self.engine, self._rule_name(groups, validation))
        rule = self._rule(method, rows, labels, weights, groups, validation)
        start = None if coef_init is None else self._start(coef_init, shape)

        self._report(f"{method.engine} engine, stop by {method.rule}")
        budget = Budget.of(self.memory_limit)
        operator, attributes = self._operator(rows, weights, budget)
        problem = Problem(operator, targets, weights, self.fit_intercept, self.ridge, start, budget)
        path, choice = descend(
            problem, method.engine, rule, self.schedule, self._max_steps, self._report
        )
        blend = rule.blend(path, choice)
        is_shuffled = method.rule == "cv" and groups is None and not hasattr(self.cv, "split")
        if method.rule == "loo" or (is_shuffled and not np.iterable(self.cv)):
            warn_if_replicated(problem)

        # Nothing below can fail, so a fit that does leaves the earlier one whole.
        vars(self).pop("feature_names_in_", None)
        vars(self).update(schema.attributes | attributes)
        self._layout = Layout(schema, labels.ndim == 1, operator.is_dual, rows.dtype)
        self._blend, self._model = blend, path.model(blend)
        is_one_stop = labels.ndim == 1 or len(choice.stop) < len(targets) or not self.per_target
        self.stop_ = (
            _as_count(choice.stop[0]) if is_one_stop and len(choice.stop) == 1 else choice.stop
        )
        self.path_ = FittedPath(path, choice.steps, self._layout)
        self.held_out_predictions_ = self._layout.per_target(path.held_out_predictions(blend))
        self.schedule_, self.engine_, self.rule_ = (
            path.dynamics.schedule,
            method.engine,
            method.rule,
        )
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
        return self._layout.intercept(self._model)

    @property
    def step_weights_(self) -> Array:
        """The weight of each of ``path_.steps`` in the model, for each target."""
        check_is_fitted(self)
        steps, blend = self.path_.steps, self._blend
        weights = np.zeros((len(self._model.coordinates), len(steps)))
        weights[np.arange(len(weights))[:, None], steps.searchsorted(blend.steps)] = blend.weights
        return self._layout.per_target(weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _max_steps(self) -> float:
        return math.inf if self.max_steps is None else float(self.max_steps)

    def _check_params(self) -> None:
        check_option("engine", self.engine, ["auto", *ENGINES])
        check_option("average", self.average, ["auto", True, False])
        check_option("fit_intercept", self.fit_intercept, [True, False])
        check_option("per_target", self.per_target, [True, False])
        check_number("ridge", self.ridge)
        if self.max_steps not in (None, math.inf):
            check_count("max_steps", self.max_steps)
        if self.memory_limit not in (None, math.inf):
            check_number("memory_limit, in bytes,", self.memory_limit, above=0)
        if not isinstance(self.schedule, Schedule | None):
            raise ValueError(
                "schedule must be None or one of stopwise.schedules, such as Constant(0.1); "
                f"got {self.schedule!r}."
            )

    def _rule_name(self, groups: Any, validation: Validation | None) -> str:
        """Return the rule that `stop` names or the other arguments imply, else "auto"."""
        if not isinstance(self.stop, str):
            return "fixed"
        check_option("stop, if not a step count,", self.stop, ["auto", "loo", "cv", "validation"])
        given = {"cv": self.cv, "groups": groups, "X_val": validation}
        name = self.stop
        for argument, rule in {"cv": "cv", "groups": "cv", "X_val": "validation"}.items():
            if given[argument] is not None:
                name = rule if name == "auto" else name
                if name != rule:
                    raise ValueError(
                        f"{argument} is for stop={rule!r}, but this fit would use stop={name!r} "
                        "and ignore it. Give one way of holding rows out."
                    )
        if name == "validation" and validation is None:
            raise ValueError("stop='validation' needs X_val and y_val as arguments of fit.")
        return name

    def _rule(
        self,
        method: Method,
        X: Matrix,
        y: Array,
        weights: Array,
        groups: Any,
        validation: Validation | None,
    ) -> Rule:
        n_targets = y.size // len(y)
        if method.rule == "fixed":
            return self._fixed_rule(n_targets)
        if method.rule == "validation":
            splits = Splits(validation=validation)
        elif np.count_nonzero(weights) < 2:
            raise ValueError(
                "No row can be held out of 1 sample of positive weight. "
                "Give more rows, a validation set, or a step count as stop."
            )
        elif method.rule == "loo":
            splits = Splits(leave_one_out=True)
        else:
            options = {"default_count": method.folds, "random_state": self.random_state}
            splits = Splits(make_folds(self.cv, X, y, weights, groups, **options))
        average = n_targets <= _MOST_TARGETS_AVERAGED if self.average == "auto" else self.average
        return LeastHeldOutError(splits, self.per_target, bool(average))

    def _fixed_rule(self, n_targets: int) -> Fixed:
        steps = target_steps(self.stop, "stop", n_targets)
        if self.average not in ("auto", False):
            raise ValueError(
                "average=True weighs iterates by their held-out error, which a fixed stop does "
                "not compute. Use stop='auto', with max_steps to bound it."
            )
        if steps.max() > self._max_steps:
            raise ValueError(f"stop={self.stop!r} is past max_steps={self.max_steps!r}.")
        if self.schedule is not None:
            self.schedule._check_reaches(steps.max())
        return Fixed(steps)

    def _report(self, message: str) -> None:
        if self.verbose:
            print(f"[{type(self).__name__}] {message}", flush=True)


def _as_count(step: float) -> float:
    return int(step) if math.isfinite(step) else math.inf
