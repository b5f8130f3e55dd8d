"""What all four estimators share, which is everything but their operator and their targets."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from typing import Any, Self

import array_api_compat as compat
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from stopwise._checks import as_step_limit, check_number, check_option
from stopwise._component import Omitted
from stopwise._estimators.auto import Method, Shape, choose_method
from stopwise._estimators.driver import ENGINES
from stopwise._estimators.fitted_path import SavedPath
from stopwise._estimators.inputs import Schema
from stopwise._estimators.job import Fitted, Job
from stopwise._estimators.layout import read_only
from stopwise._estimators.rows import vector
from stopwise._estimators.rules import Stopping
from stopwise._estimators.sample import Sample
from stopwise._memory import Budget
from stopwise._operators.base import Operator
from stopwise._operators.devices import fetch
from stopwise._threads import blas_held
from stopwise._types import Array
from stopwise.losses import Loss, Squared
from stopwise.schedules import Schedule
from stopwise.theory._filters import Filters
from stopwise.theory._guarantee import Guarantee
from stopwise.theory._ridge import matching_ridge

# On data this small, waking BLAS's threads takes longer than any product does.
_SMALL = 30_000


class BaseStopEstimator(BaseEstimator, Fitted, ABC):
    """Gradient descent, stopped early."""

    loss: str | Loss
    stop: Any
    cv: Any
    scoring: Any
    schedule: Schedule | None
    momentum: bool | str
    average: bool | str
    ridge: float
    fit_intercept: bool
    max_steps: float | None
    engine: str
    memory_limit: float | None
    random_state: Any
    verbose: bool
    #: Whether X may be known only by its products.
    _takes_operators = False

    @abstractmethod
    def _schema(self) -> Schema:
        """Return what checks the rows and targets."""

    @abstractmethod
    def _loss(self, sample: Sample) -> Loss:
        """Return the loss, as it applies to these targets."""

    @abstractmethod
    def _is_per_target(self) -> bool:
        """Say whether each target may have its own stop."""

    @abstractmethod
    def _shape(self, sample: Sample) -> Shape:
        """Return the kind and size of the problem."""

    @abstractmethod
    def _operator(self, job: Job) -> tuple[Operator, dict[str, Any]]:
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
        X : {array-like, sparse matrix, LinearOperator} of shape (n_samples, n_features)
            Training rows. They are neither rescaled nor changed. A memory-mapped array is read in
            blocks, and a torch tensor stays on its device. With the squared loss, X may be a Dask
            array, and for a linear model also a SciPy or PyLops operator.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets; for a classifier, one label for each row.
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
        schema, coef_init = self._schema(), vector(X, "coef_init", coef_init)
        rows = {"y": y, "sample_weight": sample_weight, "groups": groups}
        others = {"X_val": X_val, "y_val": y_val, "X_target": X_target}
        sample, attributes = self._sample(schema, X, coef_init, **rows, **others)
        # Attributes change only now, so a fit that fails leaves the earlier one whole.
        self._adopt(self._solve(schema, sample, coef_init) | schema.attributes | attributes)
        return self

    def stability(self, kernel_bound: float | None = None) -> Guarantee:
        """Return how much replacing one training row could change the model, or why none can say.

        This is the theorem of `stopwise.theory.Stability`. It needs plain steps from zero on a
        Lipschitz loss, no intercept, and a stop, rates and kernel that were not chosen by looking
        at the rows. It cannot see a scaler or a search that did look at them.

        Parameters
        ----------
        kernel_bound : float, optional
            κ, such that K(x, x) ≤ κ² for every possible row; for a linear model, the largest
            possible length of a row. By default it is that of `StabilityBound`, or 1 for the RBF,
            Laplacian and Matérn kernels.

        Returns
        -------
        stopwise.theory.Guarantee
            With ``holds``. If that is true, ``bound`` on the change in any row's loss,
            ``distance`` on the change in the model, and ``norm`` on its size; otherwise
            ``reasons``. Print it to read it.
        """
        check_is_fitted(self)
        return self._premises.guarantee(kernel_bound)

    @property
    def intercept_(self) -> Any:
        """The constant term: a number, or one for each target."""
        check_is_fitted(self)
        return read_only(self._layout.intercept(self._model))

    @property
    def held_out_predictions_(self) -> Any:
        """The model's output for each training row, when refitted without it."""
        check_is_fitted(self)
        if isinstance(self.path_, SavedPath):
            raise AttributeError(
                "A model file does not hold held_out_predictions_. Refit for them."
            )
        held_out = self.path_._held_out
        return None if held_out is None else self._layout.per_row(held_out)

    @property
    def step_weights_(self) -> Array:
        """The weight of each of ``path_.steps`` in the model, for each target."""
        check_is_fitted(self)
        steps, blend = self.path_.steps, self.path_._blend
        weights = np.zeros((max(map(len, (blend.steps, blend.weights))), len(steps)))
        weights[np.arange(len(weights))[:, None], steps.searchsorted(blend.steps)] = blend.weights
        return np.asarray(self._layout.per_curve(weights))

    @property
    def effective_dof_(self) -> Any:
        """The model's effective degrees of freedom, for each target."""
        filters, eigenvalues = self._filters("effective_dof_")
        return self._layout.per_curve(filters.gain @ eigenvalues)

    @property
    def alpha_(self) -> Any:
        """The ``alpha`` at which ridge has as many degrees of freedom, for each target."""
        return self._layout.per_curve(self._total_weight * matching_ridge(*self._filters("alpha_")))

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.sparse = True
        return tags

    def _sample(
        self, schema: Schema, X: Any, coef_init: Any, **given: Any
    ) -> tuple[Sample, dict[str, Any]]:
        """Return the checked data of a fit, and any attributes that reading it has settled."""
        return schema.sample(X, **given), {}

    def _solve(self, schema: Schema, sample: Sample, coef_init: Any) -> dict[str, Any]:
        """Return the attributes of a model that is fitted to the sample."""
        summarised, stopping, loss = (
            sample.summarised,
            self._stopping(),
            deepcopy(self._loss(sample)),
        )
        shape = Shape("summary", len(sample.y), sample.X.shape[1], sample.n_targets)
        shape = shape if summarised else self._shape(sample)
        method = self._method(shape, stopping, stopping.rule_name(sample.guides), loss)
        job = Job(
            sample=sample,
            stopping=stopping,
            method=method,
            loss=loss,
            momentum=self._uses_momentum(method, loss),
            fit_intercept=self.fit_intercept,
            ridge=self.ridge,
            start=None if coef_init is None else self._start(coef_init, shape),
            budget=Budget.of(self.memory_limit),
            report=self._report,
        )
        self._report(f"{method.engine} engine, stop by {method.rule}")
        operator, attributes = (summarised.operator, {}) if summarised else self._operator(job)
        with blas_held() if shape.cells * shape.targets < _SMALL else nullcontext():
            fitted = job.solve(operator, schema, self._kernel_bound, self._obstacles(sample))
        return attributes | fitted

    def _adopt(self, attributes: dict[str, Any]) -> None:
        """Replace all that an earlier fit left."""
        for name in (*Fitted.__annotations__, "feature_names_in_", "_stream"):
            vars(self).pop(name, None)
        vars(self).update(attributes)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _score(self, metric: Callable[..., Any], X: Any, y: Any, sample_weight: Any) -> float:
        """Return a metric of scikit-learn's, which reads only what is in NumPy's memory."""
        predictions = fetch(self.predict(X))  # type: ignore[attr-defined]
        given = vector(X, "y", y), predictions, vector(X, "sample_weight", sample_weight)
        y, predictions, weights = (a.compute() if compat.is_dask_array(a) else a for a in given)
        return float(metric(y, predictions, sample_weight=weights))

    def _obstacles(self, sample: Sample) -> list[str]:
        """Return the conditions of the stability theorem that a subclass's own settings break."""
        return []

    @property
    def _kernel_bound(self) -> float | None:
        """The length that no row can exceed, if there is one."""
        return None

    def _filters(self, wanted: str) -> tuple[Filters, Array]:
        """Return the model's filters, and the eigenvalues that they belong to."""
        check_is_fitted(self)
        if (spectrum := self.path_._spectrum) is None:
            raise AttributeError(
                f"{wanted} needs the eigenvalues, which the {self.engine_.title()} engine does not "
                "compute. For the squared loss, refit with engine='spectral'."
            )
        return Filters.of_blend(self.schedule_, self.path_._blend, *spectrum), spectrum.eigenvalues

    def _blank(self) -> Self:
        """Return an unfitted copy, without `cv`, which may list every row."""
        blank = type(self)(**self.get_params(deep=False))  # type: ignore[no-untyped-call]
        blank.cv = None
        return blank

    def _method(self, shape: Shape, stopping: Stopping, rule: str, loss: Loss) -> Method:
        needs_steps = None
        if self.momentum not in ("auto", False):
            if rule == "stability":
                raise ValueError("stop='stability' counts plain steps. Set momentum=False.")
            needs_steps = "momentum=True"
        if not isinstance(loss, Squared):
            needs_steps = f"loss={self.loss!r}"
        needs_spectrum = stopping.needs_spectrum(rule)
        return choose_method(
            shape, self.engine, rule, needs_spectrum=needs_spectrum, needs_steps=needs_steps
        )

    def _uses_momentum(self, method: Method, loss: Loss) -> bool:
        if self.momentum != "auto":
            return bool(self.momentum)
        return method.holds_out and self.schedule is None and not isinstance(loss, Squared)

    def _stopping(self) -> Stopping:
        return Stopping(
            stop=self.stop,
            cv=self.cv,
            scoring=self.scoring,
            schedule=self.schedule,
            average=self.average,
            per_target=self._is_per_target(),
            max_steps=as_step_limit(self.max_steps),
            random_state=self.random_state,
        )

    def _check_params(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, Omitted):
                raise ValueError(
                    f"{name} was a {value.kind}, which a model file does not hold. To refit, "
                    f"first call set_params({name}=...)."
                )
        check_option("engine", self.engine, ["auto", *ENGINES])
        check_option("momentum", self.momentum, ["auto", True, False])
        check_option("average", self.average, ["auto", True, False])
        check_option("fit_intercept", self.fit_intercept, [True, False])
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
